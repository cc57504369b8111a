"""Judging a model by what users get from it: the picks and detections of a scan of labelled recordings."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from quakedetect.config import FeatureSettings, ScanSettings
from quakedetect.core.spans import contains
from quakedetect.core.tables import Table
from quakedetect.dataset.examples import Example
from quakedetect.dataset.jobs import SeedStream
from quakedetect.dataset.synthetic.augmentation import Augmenter
from quakedetect.dataset.synthetic.signals import Synthesiser
from quakedetect.events.detections import Detection, all_detections
from quakedetect.inputs.event_types import EARTHQUAKE
from quakedetect.models.model import Model
from quakedetect.runtime.executors import Workers
from quakedetect.scanning.scanner import Scanner

_HIT_S = 0.5  # a pick this near a labelled onset of its phase has found it
_RECORDS_PER_TASK = 50
# Any change of weights moves a few marginal results either way. These say how much is more than that.
_CHANCE_COUNT, _CHANCE_SHARE = 1, 0.01  # the share is of what the old model found
_MORE_FALSE_SHARE = 0.1  # of the old model's false results, on the simulated records
Records = Callable[[], Iterable[Example]]  # made or read by the worker that scans them


class Tally(NamedTuple):
    """How a model fared with picks or with detections."""

    labelled: int
    found: int  # of those labelled
    false: int  # where the labels say that there is nothing
    unlisted: int  # in background that seemed to hold events, so that more is better


class Outcome(NamedTuple):
    """A model's results on one set of recordings."""

    picks: Tally
    detections: Tally


@dataclass(frozen=True)
class Trial:
    """Labelled recordings on which an old and a new model are compared."""

    name: str
    parts: Sequence[Records]
    is_fixed: bool  # it shows what the old model knew, so no gain here makes up for a loss

    @classmethod
    def held_out(cls, parts: Sequence[Records]) -> Trial:
        """The user's own recordings that were kept out of training."""
        return cls("held-out recordings", parts, is_fixed=False)

    @classmethod
    def simulated(cls, count: int, features: FeatureSettings) -> Trial:
        """Earthquakes, swarms and disturbances that are the same in every run, and in no replay."""
        firsts = range(0, count, _RECORDS_PER_TASK)
        parts = [
            partial(_simulated, first, min(_RECORDS_PER_TASK, count - first), features) for first in firsts
        ]
        return cls("simulated check", parts, is_fixed=True)

    def run(self, models: Sequence[Model], workers: Workers) -> list[Outcome]:
        """Scan the recordings with each model, at its own thresholds."""
        parts = list(workers.run_in_order(partial(_count, models), self.parts))
        totals = [
            sum((part[number] for part in parts), Counter[tuple[str, str]]()) for number in range(len(models))
        ]
        return [
            Outcome(*(Tally(*(total[kind, name] for name in Tally._fields)) for kind in Outcome._fields))
            for total in totals
        ]

    def is_worse(self, old: Outcome, new: Outcome) -> bool:
        """Whether the new picks or the new detections are worse than the old by more than chance."""
        return any(map(self._is_worse, old, new))

    def is_better(self, old: Outcome, new: Outcome) -> bool:
        """Whether the picks or the detections have gained more than chance would give."""
        return any(_net(after) - _net(before) > _chance(before.found) for before, after in zip(old, new))

    def _is_worse(self, old: Tally, new: Tally) -> bool:
        if self.is_fixed:
            more_false = new.false - old.false > _CHANCE_COUNT + _MORE_FALSE_SHARE * old.false
            return more_false or old.found - new.found > _chance(old.found)
        lost_unlisted = old.unlisted - new.unlisted > _chance(old.unlisted)
        return lost_unlisted or _net(old) - _net(new) > _chance(old.found)

    def describe(self, old: Outcome, new: Outcome) -> list[str]:
        """Lines for the user that give each count before and after."""
        lines = [f"{self.name}, old model -> new model:"]
        for kind, before, after in zip(Outcome._fields, old, new):
            unlisted = f", {before.unlisted} -> {after.unlisted} of unlisted events"
            lines.append(
                f"  {kind}: {before.found} -> {after.found} of {before.labelled} found, "
                f"{before.false} -> {after.false} false{unlisted if before.unlisted else ''}"
            )
        return lines


def _net(tally: Tally) -> int:
    return tally.found - tally.false


def _chance(count: int) -> float:
    return _CHANCE_COUNT + _CHANCE_SHARE * count


def _simulated(first: int, count: int, features: FeatureSettings) -> list[Example]:
    augmenter = Augmenter(Synthesiser(features, np.random.default_rng([0, SeedStream.CHECK, first])), [], [])
    return [augmenter.simulated() for _ in range(count)]


def _count(models: Sequence[Model], records: Records) -> list[Counter[tuple[str, str]]]:
    """For each model, the counts by the fields of Outcome and of Tally."""
    counts = [Counter[tuple[str, str]]() for _ in models]
    for example in records():
        for model, count in zip(models, counts):
            picks, triggers = Scanner(model, ScanSettings()).scan(example.recording)
            hop_s = model.features.hop_frames * model.features.frame_s
            detections = all_detections(picks, triggers, model.picker is not None, hop_s)
            outcome = Outcome(
                _tally_picks(picks[~picks["is_weak"]], example),
                _tally_detections(
                    [detection for detection in detections if detection.is_confirmed], example, hop_s
                ),
            )
            for kind, tally in outcome._asdict().items():
                count.update({(kind, name): number for name, number in tally._asdict().items()})
    return counts


def _tally_picks(picks: Table, example: Example) -> Tally:
    onsets = [onset for arrival in example.arrivals for onset in arrival.onsets]
    hits = [(picks["phase"] == phase) & (np.abs(picks["time"] - time) <= _HIT_S) for phase, time in onsets]
    stray = picks["time"][~np.any([np.zeros(len(picks), bool), *hits], axis=0)]
    false, unlisted = (int(contains(spans, stray).sum()) for spans in (example.complete, example.unlisted))
    return Tally(len(onsets), sum(bool(hit.any()) for hit in hits), false, unlisted)


def _tally_detections(detections: Sequence[Detection], example: Example, hop_s: float) -> Tally:
    found = sum(
        any(
            (detection.type or EARTHQUAKE) == arrival.type
            and detection.onset < arrival.end + hop_s
            and detection.end > arrival.start
            for detection in detections
        )
        for arrival in example.arrivals
    )
    onsets = np.array([detection.onset for detection in detections])
    false, unlisted = (int(contains(spans, onsets).sum()) for spans in (example.quiet, example.unlisted))
    return Tally(len(example.arrivals), found, false, unlisted)
