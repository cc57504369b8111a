"""Cutting an example into bags of windows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from quakedetect.config import ExtractSettings, FeatureSettings, Settings
from quakedetect.core.spans import Span, contains
from quakedetect.dataset.examples import Example, LabelledArrival
from quakedetect.dataset.visibility import visible_part
from quakedetect.features.onsets import rises
from quakedetect.features.windows import Windows
from quakedetect.inputs.event_types import EARTHQUAKE, NOISE
from quakedetect.models.model import ONSET_UNIT_FRAMES

NOISE_BAG_WINDOWS = 10  # the detector learns from the hardest of this many noise windows
_PICKER_NOISE_BAG_WINDOWS = 3
_LONG_EVENT_BAG_WINDOWS = 5
_BAG_HOPS_AFTER_ONSET = 1.5  # with half a hop before it, a pick's detector bag has two windows
_ONSET_REACH_FRAMES = 5.5  # windows this near an onset belong to it
_ONSET_GUARD_FRAMES = 7.5  # and those this far from it are noise
_INNER_FRAMES = 1.5  # windows this near an onset are on it; as near the end of its reach, at its edge
_LOOSE_HOP_FRAMES = 2  # so that one window of a loose bag is on its onset
_NEEDED_FRAMES = (-4, 3)  # an onset needs data here too, so that the end of a gap is none
# How much of the picker's noise is taken, so that onsets are not swamped by it.
_MINUTE_FRAMES = 640  # roughly, at 100 Hz
_RISES_PER_MINUTE, _RISES_PER_MINUTE_BY_ONSETS = 6, 3
_SWARM_ONSETS = 8  # a scene with this many gets the full number of rises again
_MOST_FLANKED_ONSETS = 12


class BagSource(IntEnum):
    """Where a bag's waveform came from. Feature files store these numbers."""

    RECORDED = 0
    AUGMENTED = 1
    SIMULATED = 2


class Bag(NamedTuple):
    """Windows that share one label: a class for the detector, or noise, P or S for the picker."""

    label: str
    time: float  # of the first window's centre, in seconds
    windows: np.ndarray  # (windows, features) float16
    offsets: np.ndarray | None = None  # from each window's centre to the onset, in ONSET_UNIT_FRAMES
    paired: bool = False  # a P whose S is the next bag


@dataclass
class BagGroup:
    """The bags of some examples that share a source and a side of the validation split."""

    source: BagSource
    held_out: bool
    station: str = ""
    detector: list[Bag] = field(default_factory=list)
    picker: list[Bag] = field(default_factory=list)

    def add(self, example: Example, settings: Settings, rng: np.random.Generator) -> Windows:
        """Cut an example into detector and picker bags and keep them. Return its Windows for reuse."""
        features = settings.features
        windows = Windows(example.recording, features)
        arrivals, complete = example.arrivals, contains(example.complete, _frame_times(windows))
        if self.source != BagSource.RECORDED:
            arrivals = [kept for arrival in arrivals if (kept := visible_part(arrival, windows))]
        plan = _detector_plan(windows, example, arrivals, settings.extract)
        self.detector += _cut(windows.for_detector, plan, features)
        plan = _onset_plan(windows, example, arrivals, rng) + _picker_noise_plan(
            windows, example, complete, rng
        )
        self._add_for_picker(windows, plan)
        return windows

    def add_loose(self, windows: Windows, spans: Iterable[tuple[str, Span]]) -> None:
        """For each label that holds somewhere in a span, a picker's bag of the windows all through it."""
        recording, plans = windows.recording, []
        for label, span in spans:
            first, last = (round(time / recording.frame_s) for time in span)
            centres = np.arange(first, last + 1, _LOOSE_HOP_FRAMES)
            plans += [_BagPlan(label, centres)] if recording.has_data(centres).all() else []
        self._add_for_picker(windows, plans)

    def _add_for_picker(self, windows: Windows, plans: Sequence[_BagPlan]) -> None:
        self.picker += _cut(
            lambda at: np.hstack([windows.for_picker(at), windows.for_scout(at)]), plans, windows.settings
        )


class _BagPlan(NamedTuple):
    """A bag before its features are computed. Positions are absolute frames."""

    label: str
    centres: np.ndarray
    onset_frame: float | None = None
    paired: bool = False


def _cut(
    features: Callable[[np.ndarray], np.ndarray], plans: Sequence[_BagPlan], settings: FeatureSettings
) -> list[Bag]:
    plans = [plan for plan in plans if len(plan.centres)]
    if not plans:
        return []
    rows = features(np.concatenate([plan.centres for plan in plans])).astype(np.float16, order="C")
    return [
        Bag(
            plan.label,
            plan.centres[0] * settings.frame_s,
            part,
            None if plan.onset_frame is None else (plan.onset_frame - plan.centres) / ONSET_UNIT_FRAMES,
            plan.paired,
        )
        for plan, part in zip(plans, np.split(rows, np.cumsum([len(plan.centres) for plan in plans])))
    ]


def _frame_times(windows: Windows) -> np.ndarray:
    recording = windows.recording
    return (recording.first_frame + np.arange(recording.n_frames)) * recording.frame_s


def _in_groups(label: str, centres: np.ndarray, size: int) -> list[_BagPlan]:
    return [_BagPlan(label, centres[first : first + size]) for first in range(0, len(centres), size)]


def _detector_plan(
    windows: Windows, example: Example, arrivals: Iterable[LabelledArrival], settings: ExtractSettings
) -> list[_BagPlan]:
    """Bags of the quiet time, and one bag for each arrival unless the settings ask for more."""
    grid, features = windows.detector_grid(), windows.settings
    times, hop_s = grid * features.frame_s, features.hop_frames * features.frame_s
    plans = _in_groups(NOISE, grid[contains(example.quiet, times)], NOISE_BAG_WINDOWS)
    for arrival in arrivals:
        spans = [(time - hop_s / 2, time + _BAG_HOPS_AFTER_ONSET * hop_s) for _, time in arrival.onsets]
        # In one bag the easier phase alone need be learnt, and the picker's gate may shut on the other.
        if spans and not settings.bag_per_phase:
            spans = [(spans[0][0], spans[-1][1])]
        for start, end in spans or [(arrival.start - hop_s / 2, arrival.end + hop_s / 2)]:
            inside = (times >= start) & (times < end)
            midst = (times > start + features.window_s) & (times < end - features.window_s)
            # A long label on an earthquake is loose, whatever the settings say.
            if settings.split_long_events and arrival.type != EARTHQUAKE and midst.any():
                plans += _in_groups(arrival.type, grid[midst], _LONG_EVENT_BAG_WINDOWS)
                plans.append(_BagPlan(arrival.type, grid[inside & (times < times[midst][0])]))
                inside &= times > times[midst][-1]
            plans.append(_BagPlan(arrival.type, grid[inside]))
    return plans


def _onset_frames(windows: Windows, example: Example) -> np.ndarray:
    return np.array([time for a in example.arrivals for _, time in a.onsets]) / windows.recording.frame_s


def _onset_plan(
    windows: Windows, example: Example, arrivals: Iterable[LabelledArrival], rng: np.random.Generator
) -> list[_BagPlan]:
    """For each onset a bag of the windows round it, and single windows on it and at the edge of its reach.

    Selection never teaches the weakest window of a bag, and the last look of a search must be reliable.
    The windows spread evenly, or the mixture would learn that onsets lie at the centre.
    """
    recording, every_onset = windows.recording, _onset_frames(windows, example)
    reach = math.ceil(_ONSET_REACH_FRAMES)
    on, round_it = [], []
    for arrival in arrivals:
        own = []
        for phase, time in arrival.onsets:
            frame = time / recording.frame_s
            near = round(frame) + np.arange(-reach, reach + 1)
            distances = np.abs(near - frame)
            # Selection cannot tell P from S, so windows nearer to another onset stay out.
            mine = distances <= np.minimum(
                np.abs(near[:, None] - every_onset).min(axis=1), _ONSET_REACH_FRAMES
            )
            mine &= recording.has_data(near)
            if (
                round(frame) not in near[mine]
                or not recording.has_data(round(frame) + np.array(_NEEDED_FRAMES)).all()
            ):
                continue
            inner, outer = distances <= _INNER_FRAMES, distances > _ONSET_REACH_FRAMES - _INNER_FRAMES
            own.append(_BagPlan(phase, rng.permutation(near[mine & inner])[:1], frame))
            round_it.append(
                _BagPlan(phase, np.sort(rng.permutation(near[mine & ~inner & ~outer])[:2]), frame)
            )
            round_it.append(_BagPlan(phase, rng.permutation(near[mine & outer])[:1], frame))
        on += [own[0]._replace(paired=True), own[1]] if len(own) == 2 else own
    return on + round_it


def _picker_noise_plan(
    windows: Windows, example: Example, complete: np.ndarray, rng: np.random.Generator
) -> list[_BagPlan]:
    """Mostly where the energy rises although no onset is there, and on the flanks of true onsets."""
    recording, onsets = windows.recording, _onset_frames(windows, example)
    frames = recording.first_frame + np.arange(recording.n_frames)
    allowed = complete & recording.valid.any(axis=0)
    if len(onsets):
        allowed &= np.abs(frames[:, None] - onsets).min(axis=1) > _ONSET_GUARD_FRAMES
    if not allowed.any():
        return []

    def permitted(centres: np.ndarray) -> np.ndarray:
        local = centres - recording.first_frame
        return (local >= 0) & (local < len(allowed)) & allowed.take(local, mode="clip")

    peaks, heights = rises(windows.pyramid)
    order = np.argsort(-heights * rng.uniform(0.6, 1, len(peaks)))
    minutes = -(-int(allowed.sum()) // _MINUTE_FRAMES)
    per_minute = _RISES_PER_MINUTE_BY_ONSETS if 0 < len(onsets) < _SWARM_ONSETS else _RISES_PER_MINUTE
    strongest = peaks[order][permitted(peaks[order])][: per_minute * minutes]
    # The scout's places are a little off the rises, so the picker's noise must be too.
    looks = np.concatenate(
        [strongest + rng.integers(-1, 2, len(strongest)), strongest + rng.integers(-4, 5, len(strongest))]
    )
    looks = looks[: len(strongest) + 2] if len(onsets) else looks
    flanked = rng.permutation(onsets)[:_MOST_FLANKED_ONSETS, None]
    # One window just before each onset's guard, one just after it, and one in its coda.
    flanks = (
        (flanked + rng.exponential(12, (len(flanked), 3)) * [-0.5, 1, 3] + [-7, 7, 7]).astype(int).ravel()
    )
    centres = np.concatenate([looks, flanks, rng.choice(frames[allowed], minutes)])
    return _in_groups(NOISE, np.sort(centres[permitted(centres)]), _PICKER_NOISE_BAG_WINDOWS)
