"""P and S onsets: the scout finds places worth a look, and the picker closes in on each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quakedetect.core.records import LONGEST_S_MINUS_P_S
from quakedetect.features.windows import Windows
from quakedetect.models.model import ONSET_UNIT_FRAMES, Picker
from quakedetect.network.layers import Network
from quakedetect.network.mixture import Mixture
from quakedetect.scanning.partners import with_partners

HOP_FRAMES = 6  # between the scout's windows
INTERVAL = (0.05, 0.95)  # the quantiles that bound a pick's interval
S_MINUS_P = (-1.0, 1.0)  # the direction of S-P in the pair network's (P, S) output
CENTRED_FRAMES = 2.0  # an onset further from its window's centre gets a second look
_SCOUT_THRESHOLD = 0.1  # low, as the picker never sees what the scout passes over
_SAME_PLACE_FRAMES = np.array([[3.0]])  # between two of the scout's estimates
_EDGE_FRAMES = (-5, -2, 0, 3)  # a pick needs data here, so that the end of a gap is no onset
_SAME_ONSET_FRAMES = np.array([[10, 1.5], [1.5, 12]])  # between P and P, P and S, S and S
_FARTHEST_OFFSET_FRAMES = 8  # training shows no onset this far from a window's centre
_OFF_CENTRE_PENALTY = 0.02  # probability per frame: of several looks at one onset, the best centred wins
_LEAST_REACH_FRAMES = 0.02  # keeps each side of an interval positive, even if the mode lies outside it
_BATCH = 512  # windows at a time, to stay in the processor's cache


class IntervalScales(NamedTuple):
    """The factors that widen the mixtures' intervals, in the order of `Picker.interval_scales`."""

    p: float
    s: float
    s_minus_p: float


@dataclass(frozen=True)
class Onsets:
    """The onsets of one recording, as arrays of n rows in time order.

    Times are in frames, and `position` counts from 1970.
    """

    is_s: np.ndarray
    position: np.ndarray
    probability: np.ndarray
    interval: np.ndarray  # (n, 2): before and after the position
    s_minus_p: np.ndarray  # (n, 2): low and high; NaN unless an S follows its P
    moments: np.ndarray  # (n, 2): the mixture's mean, counted from the position, and its standard deviation


def run_batched(
    network: Network, cut: Callable[[np.ndarray], np.ndarray], centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The last hidden layer and the raw output for the windows that `cut` makes at the centres."""
    parts = np.split(centres, range(_BATCH, len(centres), _BATCH))
    hidden, raw = zip(*(network.forward(cut(part))[-2:] for part in parts))
    return np.concatenate(hidden), np.concatenate(raw)


def mixture_of(network: Network, raw: np.ndarray) -> Mixture:
    """The mixture of onset offsets in a network's raw output (windows, outputs)."""
    assert network.mixture
    return network.mixture.mixture(raw)


def pair_inputs(p_hidden: np.ndarray, s_hidden: np.ndarray) -> np.ndarray:
    """The pair network's input (n, 2 * width), from the picker's last hidden layer at each P and S."""
    return np.hstack([p_hidden, s_hidden])


def mode_and_interval(
    mixture: Mixture, direction: tuple[float, ...] = (1.0,)
) -> tuple[np.ndarray, np.ndarray]:
    """The mode (n,) along a direction, and the uncalibrated 90% interval (n, 2) before and after it.

    Both are in frames, and the mode counts from the window's centre.
    """
    mode = mixture.mode() @ np.array(direction)
    reach = (mixture.quantiles(INTERVAL, direction) - mode[:, None]) * np.array([-1, 1])
    return mode * ONSET_UNIT_FRAMES, np.maximum(reach * ONSET_UNIT_FRAMES, _LEAST_REACH_FRAMES)


def find_onsets(
    windows: Windows, picker: Picker, gate: np.ndarray, lowest: float, threshold: float
) -> Onsets:
    """The onsets of probability `lowest` or more; those that pass `threshold` are also paired.

    `gate` holds the centres to search, on the absolute grid of HOP_FRAMES.
    """

    def clear_of_edges(centres: np.ndarray) -> np.ndarray:
        return centres[windows.recording.has_data(centres + np.array(_EDGE_FRAMES)[:, None]).all(axis=0)]

    def nearest(positions: np.ndarray) -> np.ndarray:
        return clear_of_edges(np.unique(np.rint(positions).astype(int)))

    network = picker.network
    centres = nearest(_scouted(windows, picker.scout, clear_of_edges(gate), min(_SCOUT_THRESHOLD, lowest)))
    hidden, raw = run_batched(network, windows.for_picker, centres)
    likely = network.scores(np.exp(network.log_probabilities(raw))) >= lowest
    centres, hidden, raw = centres[likely], hidden[likely], raw[likely]
    offsets = _rough_offsets(network, raw)
    again = nearest((centres + offsets)[np.abs(offsets) > CENTRED_FRAMES])
    new_hidden, new_raw = run_batched(network, windows.for_picker, again)
    centres, hidden, raw = np.r_[centres, again], np.r_[hidden, new_hidden], np.r_[raw, new_raw]
    offsets = np.r_[offsets, _rough_offsets(network, new_raw)]

    probabilities = np.exp(network.log_probabilities(raw))[:, 1:].round(3)
    is_s, probability = probabilities.argmax(axis=1), probabilities.max(axis=1)
    # Of several looks at one onset, trust the confident one that was best centred.
    merit = probability - _OFF_CENTRE_PENALTY * np.abs(offsets) + (probability >= threshold)
    merit = np.where(probability >= lowest, merit, -np.inf)
    rows = _suppress_non_maxima(centres + offsets, is_s, merit, _SAME_ONSET_FRAMES)
    probability = with_partners(
        (centres + offsets)[rows], is_s[rows], probability[rows], picker.partner_odds
    ).round(3)
    rows, probability = rows[probability >= lowest], probability[probability >= lowest]
    onsets = _timed(picker, centres[rows], is_s[rows], probability, raw[rows])
    strong = np.flatnonzero(onsets.probability >= threshold)
    _add_s_minus_p(onsets, strong, picker, centres[rows], hidden[rows], windows.recording.frame_s)
    return onsets


def _timed(
    picker: Picker, centres: np.ndarray, is_s: np.ndarray, probability: np.ndarray, raw: np.ndarray
) -> Onsets:
    """Onsets with the times and calibrated spreads that the picker's raw output gives, but not yet paired."""
    mixture, scales = mixture_of(picker.network, raw), IntervalScales(*picker.interval_scales)
    modes, interval = mode_and_interval(mixture)
    means, deviations = (
        mixture.mean()[:, 0] * ONSET_UNIT_FRAMES,
        np.sqrt(mixture.variance()) * ONSET_UNIT_FRAMES,
    )
    widening = np.where(is_s, scales.s, scales.p)[:, None]
    moments = np.column_stack([means - modes, deviations]) * widening
    unpaired = np.full_like(interval, np.nan)
    return Onsets(is_s, centres + _within_reach(modes), probability, interval * widening, unpaired, moments)


def _rough_offsets(network: Network, raw: np.ndarray) -> np.ndarray:
    return _within_reach(mixture_of(network, raw).tallest_mean()[:, 0] * ONSET_UNIT_FRAMES)


def _within_reach(offsets: np.ndarray) -> np.ndarray:
    return offsets.clip(-_FARTHEST_OFFSET_FRAMES, _FARTHEST_OFFSET_FRAMES)


def _scouted(windows: Windows, scout: Network, centres: np.ndarray, lowest: float) -> np.ndarray:
    """The positions at which the scout suspects an onset."""
    _, raw = run_batched(scout, windows.for_scout, centres)
    scores = scout.log_probabilities(raw)[:, 1]
    hits = scores > np.log(lowest)
    positions = centres[hits] + _rough_offsets(scout, raw[hits])
    return positions[
        _suppress_non_maxima(positions, np.zeros(len(positions), int), scores[hits], _SAME_PLACE_FRAMES)
    ]


def _suppress_non_maxima(
    position: np.ndarray, kind: np.ndarray, merit: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """In time order, the rows that no better one outranks within `reach[kind, its kind]`."""
    order = np.argsort(position, kind="stable")
    position, kind, merit = position[order], kind[order], merit[order]
    beaten = np.isinf(merit)
    for lag in range(1, len(order)):
        apart = position[lag:] - position[:-lag]
        if apart.min() >= reach.max():
            break
        rivals = apart < reach[kind[lag:], kind[:-lag]]
        beaten[lag:] |= rivals & (merit[lag:] <= merit[:-lag])
        beaten[:-lag] |= rivals & (merit[lag:] > merit[:-lag])
    return order[~beaten]


def _add_s_minus_p(
    onsets: Onsets, rows: np.ndarray, picker: Picker, centres: np.ndarray, hidden: np.ndarray, frame_s: float
) -> None:
    """Fill in `onsets.s_minus_p` for each S among `rows` that directly follows a P."""
    follows = (np.diff(onsets.is_s[rows]) == 1) & (
        np.diff(onsets.position[rows]) < LONGEST_S_MINUS_P_S / frame_s
    )
    p, s = rows[:-1][follows], rows[1:][follows]
    raw = picker.pair.forward(pair_inputs(hidden[p], hidden[s]))[-1]
    mode, interval = mode_and_interval(mixture_of(picker.pair, raw), S_MINUS_P)
    interval *= IntervalScales(*picker.interval_scales).s_minus_p
    before, after = interval.T
    likeliest = centres[s] - centres[p] + mode
    # The bounds must hold the time between the two picks, which the pair network did not make.
    picked = onsets.position[s] - onsets.position[p]
    onsets.s_minus_p[s] = np.column_stack(
        [(likeliest - before).clip(0, picked), np.maximum(likeliest + after, picked)]
    )
