"""The adapt step: fine-tune the picker on what the network confirms, and scan again if that helps."""

import operator
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from quakedetect.core.codes import Site
from quakedetect.core.events import BLOCK_S, Event, padded
from quakedetect.core.records import NO_PICKS
from quakedetect.core.spans import Span, intersect, union
from quakedetect.core.tables import Table, between, in_order, stacked
from quakedetect.dataset.extract import write_simulated
from quakedetect.dataset.feature_file import writing_features
from quakedetect.models.model import Model, model_bytes
from quakedetect.pipeline.context import Context
from quakedetect.pipeline.refine.run import Declined, Run
from quakedetect.refining.adaptation.guard import Showing, scrambled
from quakedetect.refining.adaptation.lessons import LessonJob, is_held_out, lessons_of
from quakedetect.refining.catalog import event_columns
from quakedetect.refining.learnt import Adapted
from quakedetect.runtime.progress import counted
from quakedetect.scanning.job import ScanJob
from quakedetect.scanning.scanner import Scanner
from quakedetect.store.database import ADAPTED_FILE
from quakedetect.training.batches import BagStream, reading_features
from quakedetect.training.fit_network import Streams
from quakedetect.training.fit_picker import train_picker
from quakedetect.traveltimes import TravelTimes
from quakedetect.waveforms.station import StationData

_FEWEST_EVENTS = 20  # located; with fewer, the held-out quarter can show no gain
_SAMPLE_EVENTS, _MOST_BLOCKS = 600, 150  # the sample is scanned in every round, so these bound the cost
_QUIET_BLOCKS = 6  # without located events, where a picker that has grown too eager would show
_ROUNDS = 4  # each learns from the events that the one before found
_UPDATES = 200  # more fit the labels better, and find fewer events on held-out time
_MOST_REPLAY = 2000  # simulated records; so few updates can rehearse no more
# Loose bags teach faint onsets, which triples the picks in real noise. These log odds take that back.
_CAUTION = 0.5
_SCRAMBLES = 2
_TRAINING_CPU_S = 90.0


def adapt(run: Run) -> None:
    if run.state.n_parts_done == 0:
        blocks = _sample(run)
        hours = len(blocks) * BLOCK_S / 3600
        trial_cpu_s = (_ROUNDS + 2) * run.scan_cpu_s() * len(blocks) / len(run.scanned_blocks())
        run.announce(
            f"adapt: up to {_ROUNDS} rounds of training on {hours:.1f} hours, and then a new scan",
            _TRAINING_CPU_S + trial_cpu_s + run.scan_cpu_s(),
        )
        model, line = _Adaptation(run, run.context, blocks).best()
        with run.keeping(line, f"the adapted model is in {ADAPTED_FILE}"):
            run.store.refinement.put(Adapted(model_bytes(model)))
            run.rescan()
    run.settle()


def _sample(run: Run) -> list[int]:
    """Blocks with located events from all through the catalog, and a few without."""
    events, rng = event_columns(run.store, "time", "latitude", "found_by"), np.random.default_rng(0)
    times = events["time"][np.isfinite(events["latitude"]) & (events["found_by"] == "picks")]
    times = times[run.plain.is_in_archive(times)]
    if len(times) < _FEWEST_EVENTS:
        raise Declined(f"it needs {_FEWEST_EVENTS} located events with their waveforms, and has {len(times)}")
    blocks, counts = np.unique(times // BLOCK_S, return_counts=True)
    order = rng.permutation(len(blocks))
    busy = blocks[order][np.cumsum(counts[order]) - counts[order] < _SAMPLE_EVENTS][:_MOST_BLOCKS]
    quiet = np.setdiff1d(run.scanned_blocks(), blocks)
    quiet = rng.permutation(quiet[run.plain.is_in_archive(quiet * BLOCK_S)])[:_QUIET_BLOCKS]
    return np.union1d(busy, quiet).astype(int).tolist()


def _picks(scanner: Scanner, task: tuple[Site, Span, StationData]) -> Table:
    return ScanJob(*task, scanner)().picks


@dataclass(frozen=True)
class _Adaptation:
    run: Run
    context: Context
    blocks: Sequence[int]

    def best(self) -> tuple[Model, str]:
        """The model that locates most, and a line on how it did on held-out time. Raises Declined."""
        context, start = self.context, self.run.plain.scanner.model
        picks = self._scanned(context.scanner.model)
        events = self._events(picks)
        before = self._showing(picks, events)
        rounds = []
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            settings = msgspec.structs.replace(context.settings, features=start.features)
            write_simulated(
                folder / "replay.h5", min(settings.train.replay, _MOST_REPLAY), settings, context.workers
            )
            replay = stack.enter_context(reading_features([folder / "replay.h5"])).stream(
                "picker", held_out=False
            )
            for _ in range(_ROUNDS):
                model = self._taught(start, events, picks, replay, folder / "lessons.h5")
                picks = self._scanned(model)
                events = self._events(picks)
                rounds.append((sum(map(len, events)), model))
                if rounds[-1][0] <= before.n_located:
                    break
        model = _cautious(max(rounds, key=operator.itemgetter(0))[1])
        picks = self._scanned(model)
        after = self._showing(picks, self._events(picks))
        if not after.is_better_than(before):
            raise Declined(f"a fine-tuned picker did no better: {after.since(before)}")
        return model, f"a fine-tuned picker did better: {after.since(before)}"

    def _spans(self) -> list[Span]:
        return union(padded(block, block) for block in self.blocks)

    def _scanned(self, model: Model) -> Table:
        """The picks of the sample."""
        scanner, context = Scanner(model, self.context.settings.scan), self.context
        spans = [
            (site, span) for site, own in self.run.scanned().items() for span in intersect(own, self._spans())
        ]
        tasks = (
            (
                site,
                (start, end),
                context.station_data(site, start - scanner.padding_s, end + scanner.padding_s),
            )
            for site, (start, end) in spans
        )
        found = context.workers.run_in_order(partial(_picks, scanner), tasks)
        return in_order(
            stacked([NO_PICKS, *counted(found, "scanning on trial", len(spans), "pieces")]), "time"
        )

    def _events(self, picks: Table) -> list[list[Event]]:
        return list(
            self.run.associated([(block, picks) for block in self.blocks], self.context.settings.catalog)
        )

    def _showing(self, picks: Table, events: list[list[Event]]) -> Showing:
        trials = [
            (block, scrambled(between(picks, *padded(block, block)), np.random.default_rng([seed, number])))
            for seed in range(_SCRAMBLES)
            for number, block in enumerate(self.blocks)
        ]
        by_chance = self.run.associated(trials, self.context.settings.catalog)
        held_out = [is_held_out(event.origin.time) for own in events for event in own]
        return Showing(sum(held_out), len(held_out), sum(map(len, by_chance)))

    def _taught(
        self, start: Model, events: list[list[Event]], picks: Table, replay: BagStream, path: Path
    ) -> Model:
        """Always from the folder's own model, so that only labels pass from one round to the next."""
        assert start.picker, "only picks locate events"
        train, rng = self.context.settings.train, np.random.default_rng(self.context.settings.train.seed)
        with writing_features(path, start.features) as writer:
            for group in self.context.workers.run_in_order(
                operator.call, self._jobs(start, events, picks, rng)
            ):
                writer.add(group)
        brief = msgspec.structs.replace(train.picker, updates=min(train.picker.updates, _UPDATES))
        with reading_features([path]) as lessons:
            if not (taught := lessons.stream("picker", held_out=False)):
                raise Declined("no event outside the held-out time has waveforms to learn from")
            streams = Streams(taught, BagStream([]), replay)
            picker, _ = train_picker(
                streams, start.features, msgspec.structs.replace(train, picker=brief), start.picker, rng
            )
        return replace(start, picker=picker)

    def _jobs(
        self, start: Model, events: list[list[Event]], picks: Table, rng: np.random.Generator
    ) -> Iterator[LessonJob]:
        context, sites = self.context, sorted({Site(*codes) for codes in picks[list(Site._fields)].tolist()})
        settings = msgspec.structs.replace(context.settings, features=start.features)
        travel_times = TravelTimes.of(settings.catalog.velocity)
        for block, own in zip(self.blocks, events):
            span, wide = (block * BLOCK_S, (block + 1) * BLOCK_S), padded(block, block)
            places = {
                site: place for site in sites if own and (place := context.stations.position(site, *span))
            }
            lessons = lessons_of(own, between(picks, *wide), places, travel_times, rng) if places else {}
            for site, lesson in lessons.items():
                if data := context.node_data(site, *wide):
                    yield LessonJob(site, data, span, lesson, settings, int(rng.integers(1 << 32)))


def _cautious(model: Model) -> Model:
    assert model.picker
    return replace(
        model, picker=replace(model.picker, network=model.picker.network.favouring_noise(_CAUTION))
    )
