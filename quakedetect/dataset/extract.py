"""The extract command: waveforms and labels in, a feature file out."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from quakedetect.config import Settings
from quakedetect.core.codes import Site
from quakedetect.core.spans import DAY_S, Span, intersect, split, subtract
from quakedetect.dataset import seisbench
from quakedetect.dataset.feature_file import FEATURE_FORMAT, FeatureWriter, writing_features
from quakedetect.dataset.jobs import (
    LONGEST_PIECE_S,
    EventJob,
    JobResult,
    NoiseJob,
    NoisePart,
    Observation,
    SeedStream,
    in_pieces,
    margin_s,
    measure_prominence,
)
from quakedetect.dataset.labelling import REACH_S, LabelledEvent, Labelling
from quakedetect.dataset.pool import COPIES_PER_JOB, MAX_EVENTS, MAX_NOISES, ExamplePool
from quakedetect.dataset.split import SPLIT_BLOCK_S, is_held_out
from quakedetect.dataset.synthetic.simulation import QUIET_BEFORE_S
from quakedetect.dataset.visibility import VISIBLE_PROMINENCE
from quakedetect.errors import InputError
from quakedetect.inputs.event_types import IGNORE, NOISE
from quakedetect.inputs.labels import read_labels, read_onsets
from quakedetect.inputs.station_files import StationPaths, check_conflicts, read_stations, station_files
from quakedetect.inputs.stations import Stations
from quakedetect.runtime.executors import Workers
from quakedetect.runtime.progress import log, progress, some
from quakedetect.sources.archive import Archive
from quakedetect.sources.local import LocalSource, sds_day
from quakedetect.sources.survey import Survey, index_files, no_waveforms
from quakedetect.waveforms.station import StationData

_NOISE_PIECE_S = 600.0  # read by one job
_LEAST_UNLISTED_S = 90.0  # less is not worth a line, and may be only the fringes of listed events
_CLEAR_PROMINENCE = 2 * VISIBLE_PROMINENCE  # noise alone should not reach this
_LEAST_CLEAR_SHARE = 0.5  # if fewer labels show clearly, the catalog may be in local time
# The search for such a shift, which is kept small because it reads data for every hour tried.
_SHIFTS_H = range(-14, 15)  # every time zone
_SHIFT_EVENTS, _SHIFT_STATIONS = 12, 3
_SHIFT_TAIL_S = 5  # after an arrival's span, as the peak comes later than a pick
_SHIFT_LEAD = 1.5  # the best shift must show this many times as many events as the next


@dataclass(frozen=True)
class Labels:
    """Where the labels are, and what the time without a label is."""

    catalog: Path | None = None
    picks: Path | None = None
    stations: StationPaths = None
    only_noise: bool = False  # the waveforms hold no events
    background: bool = True  # unlabelled time is noise, as far as it looks like noise


def extract(
    inputs: Sequence[str], labels: Labels, output: Path, settings: Settings, workers: Workers
) -> list[str]:
    """Write the feature file. Return the waveform files that could not be read, each with its cause."""
    data_sets = [path for path in map(Path, inputs) if seisbench.is_data_set(path)]
    waveforms = [given for given in inputs if Path(given) not in data_sets]
    if labels.only_noise and (labels.catalog or labels.picks):
        raise InputError("--noise says that there are no events; leave out --catalog and --picks, or --noise")
    if waveforms and not (labels.only_noise or labels.catalog or labels.picks):
        raise InputError(
            "the waveforms have no labels; give --catalog or --picks, or --noise if they hold no events"
        )
    if not waveforms and (labels.catalog or labels.picks):
        raise InputError("a SeisBench data set has its own labels; leave out --catalog and --picks")
    FEATURE_FORMAT.check_output(
        output, [*inputs, labels.catalog, labels.picks, *station_files(labels.stations)]
    )
    with writing_features(output, settings.features) as writer:
        run = _Extraction(settings, workers, writer, ExamplePool(settings))
        if waveforms:
            run.add_waveforms(waveforms, labels)
        for folder in data_sets:
            jobs = seisbench.jobs(folder, settings, labels.background, labels.only_noise)
            run.collect(f"reading {folder.name}", jobs)
        if not writer.counts:
            raise InputError(
                f"no window could be cut from {some(list(inputs))}; check the waveforms and the labels"
            )
        if settings.extract.mix_noise:
            survey = run.survey(settings.extract.mix_noise)
            spans = survey.spans()
            run.collect("reading noise to mix in", list(run.noise_jobs(survey, spans, spans, cut_bags=False)))
        copies = settings.extract.augmented + settings.extract.simulated
        run.collect("making copies", run.pool.jobs(), math.ceil(copies / COPIES_PER_JOB))
        writer.add_held_out(run.pool.held_out)
    for network in ("detector", "picker"):
        counts = [
            f"{count} {label}" for (kind, label), count in sorted(writer.counts.items()) if kind == network
        ]
        log.info("%s bags, with copies: %s", network, ", ".join(counts) or "none")
    log.info("wrote %s", output)
    return sorted(run.problems)


def write_simulated(output: Path, count: int, settings: Settings, workers: Workers) -> None:
    """Write a feature file of `count` simulated records, seeded by the training seed."""
    wanted = msgspec.structs.replace(settings.extract, augmented=0, simulated=count, seed=settings.train.seed)
    settings = msgspec.structs.replace(settings, extract=wanted)
    with writing_features(output, settings.features) as writer:
        run = _Extraction(settings, workers, writer, ExamplePool(settings))
        run.collect("simulating", run.pool.jobs(), math.ceil(count / COPIES_PER_JOB))


class _JobSummary(NamedTuple):
    has_bags: bool
    prominence: float
    unlisted_s: float = 0.0


@dataclass
class _Extraction:
    settings: Settings
    workers: Workers
    writer: FeatureWriter
    pool: ExamplePool
    stations: Stations = field(default_factory=Stations)
    problems: set[str] = field(default_factory=set)

    def collect(
        self, activity: str, jobs: Iterable[Callable[[], JobResult]], count: int = 0
    ) -> list[_JobSummary]:
        """Run the jobs into the file. Return for each whether it found data, and its prominence."""
        outcomes = []
        with progress(activity, count or operator.length_hint(jobs), "jobs") as advance:
            for result in self.workers.run_in_order(operator.call, jobs):
                for group in result.groups:
                    self.writer.add(group)
                self.pool.add(result)
                self.problems |= {f"{path}: has damaged records" for path in result.damaged_paths}
                outcomes.append(_JobSummary(result.has_bags, result.prominence, result.unlisted_s))
                advance()
        return outcomes

    def survey(self, inputs: Sequence[str], days: set[int] | None = None) -> Survey:
        """Index the waveform files. With `days`, those whose SDS names give other days stay unopened."""
        source = LocalSource()
        stamps, problems = source.list_files(inputs)
        paths = [path for path in stamps if days is None or sds_day(path) is None or sds_day(path) in days]
        batches = index_files(source, ((path, ()) for path in paths), len(paths), self.workers)
        indexes = [index for batch in batches for index in batch]
        problems += sorted(f"{index.path}: {index.problem}" for index in indexes if index.problem)
        survey = Survey(source, indexes, self.settings.waveforms)
        if not survey.sites and len(paths) == len(stamps):
            raise no_waveforms(inputs, problems)
        self.problems.update(problems)
        return survey

    def add_waveforms(self, inputs: Sequence[str], given: Labels) -> None:
        """Read the labels, and write the bags of the events and then of the noise."""
        labels = read_labels(given.catalog, self.settings.labels) if given.catalog else []
        onsets = read_onsets(given.picks, self.settings.labels) if given.picks else []
        self.stations = read_stations(given.stations, self.settings, explain_plain=True)
        spans = [(label.time, label.end or label.time) for label in labels] + [
            (o.time, o.time) for o in onsets
        ]
        days = {day for start, end in spans for day in range(int(start // DAY_S) - 1, int(end // DAY_S) + 2)}
        survey = self.survey(inputs, None if given.only_noise else days)
        data_spans = survey.spans()
        check_conflicts(self.stations, data_spans)
        labelling = Labelling(labels, onsets, survey.sites, self.stations, self.settings)
        if labelling.unknown_stations:
            log.warning(
                "picks at stations without data, or with a code in several networks: %s",
                some(sorted(labelling.unknown_stations)),
            )
        noise = labelling.noise_spans(data_spans, given.background or given.only_noise)
        if not given.only_noise:
            self._add_events(survey, labelling, given, noise)
        is_all_known = given.only_noise or self.settings.labels.complete
        vouched = noise if is_all_known else labelling.noise_spans(data_spans, background=False)
        outcomes = self.collect("reading noise", list(self.noise_jobs(survey, noise, vouched, cut_bags=True)))
        if (unlisted_s := sum(outcome.unlisted_s for outcome in outcomes)) > _LEAST_UNLISTED_S:
            log.info(
                "%.0f minutes of background seem to hold events that the labels lack, "
                "and are not taken as noise",
                unlisted_s / 60,
            )

    def _station_data(self, site: Site, archive: Archive, time: float) -> StationData:
        return StationData(archive, self.settings.waveforms, self.stations.dips_deg(site, time, time))

    def _add_events(
        self, survey: Survey, labelling: Labelling, given: Labels, noise: dict[Site, list[Span]]
    ) -> None:
        events = [event for event in labelling.events if event.label.type not in (IGNORE, NOISE)]
        sizes = Counter(event.label.type for event in events)
        rng = np.random.default_rng(self.settings.extract.seed)
        owners: list[int] = []  # the number of each job's event

        def jobs() -> Iterator[EventJob]:
            settings, features = self.settings.extract, self.settings.features
            for number, event in enumerate(events):
                n_kept = int(MAX_EVENTS / sizes[event.label.type] + rng.random())
                observations = list(self._observations(survey, labelling, event, given.background))
                for piece, own in enumerate(in_pieces(observations, features)):
                    owners.append(number)
                    seed = (settings.seed, SeedStream.EVENTS, number, piece)
                    yield EventJob(own, self.settings, n_kept, seed)

        outcomes = [_JobSummary(False, -np.inf)] * len(events)
        for outcome, number in zip(self.collect("reading events", jobs(), len(events)), owners):
            outcomes[number] = max(outcomes[number], outcome)
        missed = [event.name for event, outcome in zip(events, outcomes) if not outcome.has_bags]
        hint = ""
        if events and np.mean([o.prominence > _CLEAR_PROMINENCE for o in outcomes]) < _LEAST_CLEAR_SHARE:
            hint = self._shift_hint(survey, labelling, events)
        told_noise = any(event.label.type == NOISE for event in labelling.events) and any(noise.values())
        if len(missed) == len(events) and not told_noise:
            remedy = hint or "check their dates, time zone and station codes"
            raise InputError(f"no label in {given.catalog or given.picks} meets any data; {remedy}")
        log.info("%d of %d labels found data", len(events) - len(missed), len(events))
        if missed:
            log.warning("labels without data, or marked ignore: %s", some(missed, 50))
        if hint:
            log.warning("%s", hint)

    def _observations(
        self, survey: Survey, labelling: Labelling, event: LabelledEvent, background: bool
    ) -> Iterator[Observation]:
        label, margin = event.label, margin_s(self.settings.features)
        for site, archive in survey.archives(
            label.time - REACH_S, (label.end or label.time) + REACH_S
        ).items():
            placed = labelling.place(event, site)
            if placed is None or (arrival := labelling.without_ignored(placed.arrival, site)) is None:
                continue
            start, end = arrival.start - margin, arrival.end + margin
            complete = labelling.fully_picked(event, site, background) if site in event.picked else []
            guards = [labelling.guard(other) for other in labelling.near(start, end)]
            quiet = subtract([(start, end)], guards) if background else []
            data = self._station_data(site, archive.within(start, end), label.time)
            if data.archive.holdings:
                held_out = is_held_out(site, label.time, self.settings.extract)
                yield Observation(site, data, arrival, placed.own_bag, held_out, complete, quiet)

    def _shift_hint(self, survey: Survey, labelling: Labelling, events: Sequence[LabelledEvent]) -> str:
        """Try the largest labels at other whole hours, as a catalog in local time would need."""
        brief = [e for e in events if (e.label.end or e.label.time) - e.label.time <= LONGEST_PIECE_S]
        largest = sorted(brief, key=lambda event: -(event.label.magnitude or 0))[:_SHIFT_EVENTS]

        def seen(event: LabelledEvent, hours: int) -> bool:
            label, margin = event.label, margin_s(self.settings.features)
            shift_s = 3600 * hours
            start = label.time + shift_s
            archives = list(survey.archives(start - margin, start + REACH_S).items())
            for site, archive in archives[:: -(-len(archives) // _SHIFT_STATIONS) or 1]:
                if placed := labelling.place(event, site):
                    arrival = placed.arrival
                    span = (arrival.start + shift_s, arrival.end + shift_s + _SHIFT_TAIL_S)
                    data, shifted = self._station_data(site, archive, start), arrival._replace(span=span)
                    if measure_prominence(data, shifted, self.settings.features) > _CLEAR_PROMINENCE:
                        return True
            return False

        hits = {hours: sum(seen(event, hours) for event in largest) for hours in _SHIFTS_H}
        best, second, *_ = sorted(hits, key=lambda hours: -hits[hours])
        if best and hits[best] >= len(largest) / 2 and hits[best] > _SHIFT_LEAD * hits[second]:
            return (
                f"the labels look shifted: the waveforms show them {abs(best)} h "
                f"{'later' if best > 0 else 'earlier'}; if they are in local time, set labels.time_zone"
            )
        return ""

    def noise_jobs(
        self, survey: Survey, spans: dict[Site, list[Span]], vouched: dict[Site, list[Span]], cut_bags: bool
    ) -> Iterator[NoiseJob]:
        """Jobs for a random choice of the noise, as much as the settings and the pool can take.

        `vouched` is the part of `spans` that is known to be noise.
        """
        settings, margin = self.settings.extract, margin_s(self.settings.features)
        pieces = [(site, piece) for site, own in spans.items() for piece in split(own, _NOISE_PIECE_S)]
        order = np.random.default_rng(settings.seed).permutation(len(pieces))
        lengths_s = np.array([end - start for _, (start, end) in pieces])[order]
        elapsed_s = np.cumsum(lengths_s) - lengths_s
        kept = set(order[elapsed_s < MAX_NOISES * SPLIT_BLOCK_S].tolist())
        for number in sorted(
            order[elapsed_s < settings.background_hours * 3600].tolist() if cut_bags else kept
        ):
            site, (start, end) = pieces[number]
            if end - start <= 2 * SPLIT_BLOCK_S:
                # A short piece before an event goes to the side of that event.
                parts = [NoisePart(start, end, is_held_out(site, end + QUIET_BEFORE_S, settings))]
            else:
                parts = [
                    NoisePart(first, last, is_held_out(site, first, settings))
                    for first, last in split([(start, end)], SPLIT_BLOCK_S)
                ]
            data = self._station_data(site, survey.archives(start - margin, end + margin, site)[site], start)
            unscreened = intersect([(start, end)], vouched[site])
            seed = (settings.seed, SeedStream.NOISE, number)
            yield NoiseJob(site, data, parts, self.settings, unscreened, number in kept, cut_bags, seed)
