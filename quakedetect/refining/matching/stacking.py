"""Sliding templates along continuous data, and stacking their correlations across the network.

To measure the false rate, each template has a decoy: the same windows upside down and out of step. No
earthquake fits that but by chance, and it costs no second correlation.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quakedetect.core.codes import Channel
from quakedetect.core.events import SIGMAS_PER_MAD
from quakedetect.core.spans import Run, runs
from quakedetect.refining.correlation import WINDOW, Trace
from quakedetect.refining.matching.templates import Template
from quakedetect.runtime.compiling import compiled

_CHUNK = 1024  # samples that are correlated at once, which keeps them in the processor's cache
_STACK_SAMPLES = 1 << 23  # of all the templates in a batch, which bounds memory
# Every so many samples of a stack tell its spread, given so many.
_SPREAD_STEP, _FEWEST_SPREAD_SAMPLES = 13, 40


class _Channel:
    """A trace that is ready to be correlated from sample `first` on."""

    def __init__(self, trace: Trace | None, first: int, length: int) -> None:
        samples = (
            trace.cut(first, length + WINDOW - 1)
            if trace
            else np.full(length + WINDOW - 1, np.nan, np.float32)
        )
        self.scales = _inverse_lengths(samples)  # zero for a window that is not whole, or is flat
        self.live = runs(self.scales > 0)
        self.samples = np.where(np.isnan(samples), 0, samples)


def peaks(
    templates: Sequence[Template], traces: Mapping[Channel, Trace], span: Run, least: float, with_decoys: bool
) -> Iterator[tuple[Template, int, float]]:
    """Each template with each sample in a span at which its first window fits best, and the stack there.

    That is in standard deviations. It is `least` or more, and has a minus sign if the decoy fitted.
    """
    first, length, signs = span[0], span[1] - span[0], (1, -1) if with_decoys else (1,)
    size = max(1, _STACK_SAMPLES // length)
    for batch in (templates[n : n + size] for n in range(0, len(templates), size)):
        delays = [
            np.array([own.starts, own.starts + own.decoy_delays])[: len(signs)].T - own.starts.min()
            for own in batch
        ]
        reach = length + max(own.max() for own in delays) + 2
        needed = sorted({channel for template in batch for channel in template.channels})
        channels = {channel: _Channel(traces.get(channel), first - 1, reach) for channel in needed}
        for template, own, stacks in zip(batch, delays, _stacks(batch, delays, channels, length)):
            for sign, lags, stack in zip(signs, own.T, stacks):
                live = [channels[channel].live - 1 - lag for channel, lag in zip(template.channels, lags)]
                for sample, score in _peaks(stack, np.concatenate(live).clip(0, length), least):
                    yield template, first + sample, sign * score


def _stacks(
    templates: Sequence[Template],
    delays: Sequence[np.ndarray],
    channels: Mapping[Channel, _Channel],
    length: int,
) -> np.ndarray:
    """The summed correlations, shape (templates, own and any decoy's, length)."""
    members = defaultdict(list)
    for row, template in enumerate(templates):
        for channel, delay, shape in zip(template.channels, delays[row], template.shapes):
            members[channel].append((row, delay, shape))
    work = [
        (own, sliding_window_view(own.samples, len(own.scales)), list(map(np.array, zip(*members[channel]))))
        for channel, own in channels.items()
        if len(own.live)
    ]
    stacks = np.zeros((len(templates), delays[0].shape[1], length), np.float32)
    for start in range(0, max((len(own.scales) - 2 for own, _, _ in work), default=0), _CHUNK):
        part = slice(start, start + _CHUNK + 2)
        for own, shifted, (rows, lags, shapes) in work:
            if (scales := own.scales[part]).any():
                _add(stacks, shapes @ shifted[:, part].copy(), scales, rows, start - lags)
    return stacks


@compiled
def _add(
    stacks: np.ndarray, products: np.ndarray, scales: np.ndarray, rows: np.ndarray, starts: np.ndarray
) -> None:
    """Each sample counts as the best of three, so that an event beside the template still stacks."""
    coefficients = np.empty(len(scales), np.float32)
    for window in range(len(rows)):
        for side in range(stacks.shape[1]):
            sign, start, own = np.float32(1 - 2 * side), starts[window, side], products[window]
            for index in range(len(scales)):
                coefficients[index] = sign * scales[index] * own[index]
            skipped = max(0, -start)
            early, middle, late = (
                coefficients[skipped:],
                coefficients[skipped + 1 :],
                coefficients[skipped + 2 :],
            )
            stack = stacks[rows[window], side, start + skipped :]
            for index in range(min(len(late), len(stack))):
                best = early[index] if early[index] > middle[index] else middle[index]
                stack[index] += best if best > late[index] else late[index]


def _inverse_lengths(samples: np.ndarray) -> np.ndarray:
    """Of every window. Sums are doubled in width, as a running sum would never recover from a loud burst."""
    energies = samples * samples
    for width in 2 ** np.arange(WINDOW.bit_length() - 1):
        energies = energies[:-width] + energies[width:]
    return 1 / np.sqrt(np.where(energies > 0, energies, np.inf))


def _peaks(stack: np.ndarray, live: np.ndarray, least: float) -> Iterator[tuple[int, float]]:
    """`live` has a run of samples for each stretch in which one of the template's windows has data."""
    edges, numbers = np.unique(np.append(live, (0, len(stack))), return_inverse=True)
    levels = np.cumsum(np.bincount(numbers[:-2], np.tile([1, -1], len(live)), len(edges)))[:-1]
    counts = levels[edges.searchsorted(np.arange(0, len(stack), _SPREAD_STEP), "right") - 1]
    some, counts = stack[::_SPREAD_STEP][counts > 0], counts[counts > 0]
    if len(some) < _FEWEST_SPREAD_SAMPLES:
        return
    mean = np.median(some / counts)  # of one window, as the best of three is above zero
    sigma = SIGMAS_PER_MAD * np.median(np.abs(some - mean * counts) / np.sqrt(counts))
    means, scales = mean * levels, np.where(sigma * levels > 0, sigma * np.sqrt(levels), np.inf)
    for start, end in runs(
        stack > np.repeat((means + least * scales).astype(np.float32), np.diff(edges))
    ).tolist():
        best = start + int(stack[start:end].argmax())
        part = edges.searchsorted(best, "right") - 1
        yield best, float((stack[best] - means[part]) / scales[part])
