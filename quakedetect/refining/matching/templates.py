"""Making templates of a catalog's best-recorded events, without any that another already stands for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quakedetect.core.codes import Channel, Site
from quakedetect.core.tables import Table
from quakedetect.events.origins import DISTANT, POOR_FIT
from quakedetect.refining import correlation
from quakedetect.refining.correlation import MARGIN, WINDOW, Cuts

BEFORE, AFTER = WINDOW, WINDOW + MARGIN  # samples to cut round each pick's window: its noise, and its coda
MOST_PICKS = 16  # of an event, the earliest; a faint event shows at no more, so later ones add only noise
_MOST_WINDOWS = 24  # as many as those picks give on the vertical at P and the horizontals at S
_LEAST_PICK_SHARE = 1 / 2  # of what the network can give; a template with no more fits events from anywhere
_FEWEST_WINDOWS = 2  # one is too short to tell an earthquake from any other jolt
_LEAST_RATIO = 2.0  # of signal to noise in a window
_CLEAN_RATIO = 5.0  # beyond this a window is no better as a template
LARGEST_MAGNITUDE = 4.0  # a larger rupture is too long to look like a small one
_UNFIT_FLAGS = ("clipped", DISTANT, POOR_FIT)
_DECOY_STEP, _DECOY_SPAN = 97, 251  # samples; being prime, they give every site another delay
_REDUNDANT = 0.7  # an event that correlates so well with a template would find little that it does not


class TemplatePick(NamedTuple):
    channel: Channel
    node: str
    phase: str
    time: float
    half_width_s: float


@dataclass(frozen=True)
class Template:
    """Windows of one event's waves. The arrays have a row for each window."""

    event_id: str
    picks: list[TemplatePick]
    channels: list[Channel]
    pick: np.ndarray  # the one that it goes with
    starts: np.ndarray  # in samples since 1970
    shapes: np.ndarray  # (windows, WINDOW), each of unit length
    sizes: np.ndarray  # their lengths as recorded, less the noise

    @property
    def site_numbers(self) -> np.ndarray:
        """For each window, a number that those of one site share."""
        numbers: dict[tuple[Site, str], int] = {}
        sites = [numbers.setdefault((pick.channel.site, pick.node), len(numbers)) for pick in self.picks]
        return np.array(sites)[self.pick]

    @property
    def decoy_delays(self) -> np.ndarray:
        """Samples by which its decoy has each window late: site by site, or one by one at a lone site."""
        groups = self.site_numbers if self.site_numbers.any() else np.arange(len(self.pick))
        return groups * _DECOY_STEP % _DECOY_SPAN


@dataclass(frozen=True)
class Templates:
    """A folder's templates. `thresholds` is by event id, and None until the decoys have been counted."""

    rate_hz: int
    templates: list[Template]
    thresholds: dict[str, float] | None = None


def may_serve(events: Table) -> np.ndarray:
    """Whether each event could be a template, by what the catalog says of it.

    One that a template found cannot, or a single false match could breed more.
    """
    is_flagged = np.any([np.strings.find(events["flags"], flag) >= 0 for flag in _UNFIT_FLAGS], axis=0)
    is_large = events["magnitude"] > LARGEST_MAGNITUDE
    is_fit = (events["found_by"] == "picks") & (events["n_picks"] > 0) & ~is_flagged & ~is_large
    best = np.minimum(events["n_picks"][is_fit], MOST_PICKS).max(initial=0)
    return is_fit & (events["n_picks"] > _LEAST_PICK_SHARE * best)


class _Window(NamedTuple):
    rank: int  # a pick's own components come first, then its others, then its coda
    start: int
    pick: int
    channel: Channel
    ratio: float  # of signal to noise
    gain: float
    samples: np.ndarray  # with MARGIN on each side


class Candidate(NamedTuple):
    template: Template
    merit: float
    with_margins: np.ndarray  # its windows, for other templates to be slid along


def candidate(event_id: str, picks: Table, cuts: Cuts, rate_hz: int) -> Candidate | None:
    """From an event's picks in time order and what was cut round them. None if too little of it is clear."""
    chosen: list[_Window] = []
    taken: dict[Channel, list[int]] = defaultdict(list)
    for window in sorted(_clear_windows(picks, cuts, rate_hz), key=lambda own: own[:2]):
        is_new = all(abs(window.start - start) >= WINDOW for start in taken[window.channel])
        if len(chosen) < _MOST_WINDOWS and (is_new or window.rank == 0):
            chosen.append(window)
            taken[window.channel].append(window.start)
    if len(chosen) < _FEWEST_WINDOWS:
        return None
    _, starts, rows, channels, ratios, gains, samples = zip(*chosen)
    used, numbers = np.unique(rows, return_inverse=True)
    own = [
        TemplatePick(Channel(*codes), node, phase, time, max(lower_s, upper_s))
        for *codes, node, phase, time, lower_s, upper_s in picks[used][
            ["network", "station", "location", "channel", "node", "phase", "time", "lower_s", "upper_s"]
        ].tolist()
    ]
    with_margins = np.array(samples)
    windows = with_margins[:, MARGIN:-MARGIN]
    sizes = np.linalg.norm(windows, axis=1)
    clean = sizes * np.sqrt(1 - np.array(ratios) ** -2)
    template = Template(
        event_id, own, list(channels), numbers, np.array(starts), windows / sizes[:, None], clean / gains
    )
    return Candidate(template, float(np.log(np.minimum(ratios, _CLEAN_RATIO)).sum()), with_margins)


def _clear_windows(picks: Table, cuts: Cuts, rate_hz: int) -> Iterable[_Window]:
    starts = correlation.start_of(picks["time"], rate_hz).tolist()
    sizes = np.linalg.norm(cuts.samples[..., : 3 * WINDOW].reshape(len(picks), 3, 3, WINDOW), axis=3).tolist()
    noises: dict[Channel, float] = {}  # before the channel's first pick
    for row, (instrument, is_s) in enumerate(zip(cuts.instruments, picks["phase"] == "S")):
        for component, channel in enumerate(instrument):
            before, at, after = sizes[row][component]
            if not channel or not noises.setdefault(channel, before) > 0:
                continue
            is_own = (component > 0) == is_s or not any(instrument[1:] if is_s else instrument[:1])
            for rank, lag, size in ((0 if is_own else 1, 0, at), (2, WINDOW, after)):
                samples = cuts.samples[row, component, BEFORE + lag - MARGIN :][: WINDOW + 2 * MARGIN]
                ratio = size / noises[channel]
                if ratio >= _LEAST_RATIO and np.isfinite(samples).all():
                    yield _Window(rank, starts[row] + lag, row, channel, ratio, cuts.gains[row], samples)


def distinct(candidates: Sequence[Candidate], count: int) -> list[Template]:
    """Up to `count` templates, best first, of which no two are much alike."""
    chosen: list[Template] = []
    # The chosen ones' windows at their picks, by channel and phase.
    shapes: dict[tuple[Channel, str], list[tuple[int, np.ndarray]]] = defaultdict(list)
    for template, _, with_margins in sorted(candidates, key=lambda own: -own.merit):
        keys = [
            (channel, template.picks[row].phase) for channel, row in zip(template.channels, template.pick)
        ]
        rows = {key: row for row, key in reversed(list(enumerate(keys)))}
        likeness = np.zeros(len(chosen))
        for key, row in rows.items():
            if shapes[key]:
                owners, others = zip(*shapes[key])
                likeness[list(owners)] += correlation.correlations(np.array(others), with_margins[row])[
                    0
                ].max(axis=1)
        if likeness.max(initial=0) < _REDUNDANT * len(rows):
            for key, row in rows.items():
                shapes[key].append((len(chosen), template.shapes[row]))
            chosen.append(template)
        if len(chosen) == count:
            break
    return chosen
