"""The work that extract hands to its workers: reading examples, altering them, and cutting their bags."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from quakedetect.config import FRAME_SAMPLES, FeatureSettings, Settings
from quakedetect.core.codes import Site
from quakedetect.core.spans import Span, intersect, runs, subtract
from quakedetect.dataset.bags import Bag, BagGroup, BagSource
from quakedetect.dataset.examples import Example, LabelledArrival
from quakedetect.dataset.screening import screened
from quakedetect.dataset.synthetic.augmentation import Augmenter
from quakedetect.dataset.synthetic.signals import Synthesiser
from quakedetect.dataset.visibility import VISIBLE_PROMINENCE, loudest_moment
from quakedetect.features.windows import Windows, reach_frames
from quakedetect.inputs.event_types import EARTHQUAKE
from quakedetect.waveforms.recording import Recording
from quakedetect.waveforms.station import StationData

LONGEST_PIECE_S = 3600.0  # of a label that is read at once, which bounds memory
_ROUNDING_S = 1e-3  # so that a piece is not cut again
_RUN_IN_FRAMES = 100  # for the filters to settle
_SHORTEST_NOISE_FRAMES = 200  # less would repeat too plainly when it is padded to fill a scene
_NOISE_EDGE_FRAMES = 5  # dropped next to a gap, where resampling rings


class SeedStream(IntEnum):
    """Follows the user's seed, so that no two kinds of job draw the same random numbers."""

    POOL = 1
    AUGMENTATION = 2
    EVENTS = 3
    NOISE = 4
    SEISBENCH = 5
    CHECK = 6


def margin_s(features: FeatureSettings) -> float:
    """The data needed on each side of a window's centre, with the filters' run-in."""
    return (reach_frames(features) + _RUN_IN_FRAMES) * features.frame_s


@dataclass
class JobResult:
    """One job's bags for the feature file, and its waveforms for augmentation."""

    groups: list[BagGroup] = field(default_factory=list)
    events: list[tuple[bool, Example]] = field(default_factory=list)  # to augment, each with its side
    noises: list[tuple[bool, np.ndarray]] = field(default_factory=list)  # likewise; steps (3, samples)
    held_out_noise: list[Example] = field(default_factory=list)  # to compare models on
    unlisted_s: float = 0.0  # of background that was left out, as it seems to hold events
    prominence: float = -np.inf  # of the event, at the station that shows it best
    damaged_paths: set[str] = field(default_factory=set)

    @property
    def has_bags(self) -> bool:
        """Whether the job found data to cut."""
        return any(group.detector or group.picker for group in self.groups)


def read_best(data: StationData, span: Span, margin_s: float, rate_hz: int) -> Recording | None:
    """The best instrument that has data in a span, with a margin on each side."""
    start, end = span
    recordings = data.recordings(start - margin_s, end + margin_s, rate_hz)
    return next((r for r in recordings if r.cut(start, max(end, start + r.frame_s)).valid.any()), None)


class Observation(NamedTuple):
    """One event at one station: its labels, and the data to read."""

    site: Site
    data: StationData
    arrival: LabelledArrival
    own_bag: bool  # else its windows join those of other stations
    held_out: bool
    complete: list[Span]  # as in Example
    quiet: list[Span]


def _pieces(observation: Observation, features: FeatureSettings) -> dict[int, Observation]:
    """The equal parts of a long label that have data, by their numbers. A short label is one part."""
    arrival, margin = observation.arrival, margin_s(features)
    count = math.ceil((arrival.end - arrival.start) / LONGEST_PIECE_S)
    if arrival.end - arrival.start <= LONGEST_PIECE_S + _ROUNDING_S or arrival.onsets:
        return {0: observation}
    pieces = {}
    for number, (start, end) in enumerate(pairwise(np.linspace(*arrival.span, count + 1).tolist())):
        archive = observation.data.archive.within(start - margin, end + margin)
        if archive.within(start, end).holdings:
            data = replace(observation.data, archive=archive)
            pieces[number] = observation._replace(data=data, arrival=arrival._replace(span=(start, end)))
    return pieces


def in_pieces(observations: Sequence[Observation], features: FeatureSettings) -> list[list[Observation]]:
    """One event's observations, shared among as many jobs as its length calls for.

    An earthquake is somewhere in its label, not all through it, so its one job looks for the loudest piece.
    """
    jobs = defaultdict(list)
    for observation in observations:
        is_loose = observation.arrival.type == EARTHQUAKE
        for number, piece in ({0: observation} if is_loose else _pieces(observation, features)).items():
            jobs[number].append(piece)
    return [jobs[number] for number in sorted(jobs)] or [[]]


class _JointMember(NamedTuple):
    """A station whose windows may join those of others in one bag."""

    prominence: float
    group: BagGroup
    example: Example


@dataclass(frozen=True)
class EventJob:
    """Reads one event at all its stations and cuts its bags."""

    observations: Sequence[Observation]
    settings: Settings
    n_kept: int  # records to hand back for augmentation
    seed: tuple[int, ...]

    def __call__(self) -> JobResult:
        rng, result = np.random.default_rng(self.seed), JobResult()
        joint: list[_JointMember] = []
        for observation in filter(None, map(self._loudest_piece, self.observations)):
            example = self._read(observation)
            result.damaged_paths |= observation.data.archive.damaged_paths
            if example is None:
                continue
            group = BagGroup(BagSource.RECORDED, observation.held_out, str(observation.site))
            # The background's own jobs cut the quiet time; it is marked here for the copies.
            windows = group.add(replace(example, quiet=[]), self.settings, rng)
            prominence, peak_time = loudest_moment(windows, observation.arrival)
            result.prominence = max(result.prominence, prominence)
            example = self._trimmed(example, peak_time)
            if observation.own_bag and (observation.arrival.onsets or prominence > VISIBLE_PROMINENCE):
                result.groups.append(group)
                result.events.append((group.held_out, example))
            elif group.detector:
                joint.append(_JointMember(prominence, group, example))
        if joint and not result.groups:
            self._add_joint_bag(joint, result)
        result.events = [result.events[n] for n in rng.permutation(len(result.events))[: self.n_kept]]
        return result

    def _loudest_piece(self, observation: Observation) -> Observation | None:
        pieces = list(_pieces(observation, self.settings.features).values())
        if len(pieces) < 2:
            return next(iter(pieces), None)
        return max(
            pieces, key=lambda piece: measure_prominence(piece.data, piece.arrival, self.settings.features)
        )

    def _read(self, observation: Observation) -> Example | None:
        features = self.settings.features
        read = partial(read_best, observation.data, observation.arrival.span, margin_s(features))
        if (recording := read(features.sampling_rate_hz)) is None:
            return None
        example = Example(recording, [observation.arrival], observation.quiet, observation.complete)
        return example if self.settings.labels.complete else screened(example, read)

    def _trimmed(self, example: Example, peak_time: float) -> Example:
        """Keep the loudest minute of a long bag, which is all that fits in a scene."""
        arrival, window_s = example.arrivals[0], self.settings.features.window_s
        if not arrival.onsets:
            [span] = intersect([arrival.span], [(peak_time - window_s / 4, peak_time + window_s / 4)]) or [
                arrival.span
            ]
            arrival = arrival._replace(span=span)
        part = example.recording.cut(arrival.start - window_s, arrival.end + window_s)
        quiet = intersect(example.quiet, [(part.start, part.end)])
        return replace(example, arrivals=[arrival], recording=part, quiet=quiet, unlisted=[])

    def _add_joint_bag(self, members: list[_JointMember], result: JobResult) -> None:
        """One bag for all stations, so that those which saw nothing do no harm."""
        prominence, loudest, example = max(members, key=lambda member: member.prominence)
        same_side = [member.group for member in members if member.group.held_out == loudest.held_out]
        bags = [
            Bag(
                bag.label,
                bag.time,
                np.concatenate([g.detector[n].windows for g in same_side if n < len(g.detector)]),
            )
            for n, bag in enumerate(loudest.detector)
        ]
        result.groups.append(replace(loudest, detector=bags))
        if prominence > VISIBLE_PROMINENCE:
            result.events.append((loudest.held_out, example))


class NoisePart(NamedTuple):
    """A span of noise in seconds, and its side of the validation split."""

    start: float
    end: float
    held_out: bool


@dataclass(frozen=True)
class NoiseJob:
    """Reads a stretch of one station's noise, to cut into bags or to mix into copies."""

    site: Site
    data: StationData
    parts: Sequence[NoisePart]  # in time order
    settings: Settings
    unscreened: Sequence[Span]  # where the user vouches for the noise; the rest may hold unlisted events
    keep: bool  # hand back the samples, to be mixed into copies and to compare models on
    cut_bags: bool
    seed: tuple[int, ...]

    def __call__(self) -> JobResult:
        rng, result, features = np.random.default_rng(self.seed), JobResult(), self.settings.features
        span = (self.parts[0].start, self.parts[-1].end)
        read = partial(read_best, self.data, span, margin_s(features))
        recording = read(features.sampling_rate_hz)
        result.damaged_paths = self.data.archive.damaged_paths
        if recording is None:
            return result
        unlisted = screened(Example(recording, quiet=subtract([span], self.unscreened)), read).unlisted
        result.unlisted_s = sum(end - start for start, end in unlisted)
        for held_out in (False, True):
            own = [(part.start, part.end) for part in self.parts if part.held_out == held_out]
            # Each part by itself, as joining them would hand back stretches of any length.
            quiet = [span for part in own for span in subtract([part], unlisted)]
            if self.cut_bags and quiet:
                result.groups.append(BagGroup(BagSource.RECORDED, held_out, str(self.site)))
                result.groups[-1].add(Example(recording, [], quiet, quiet), self.settings, rng)
            if self.keep:
                cuts = (recording.cut(*span) for span in quiet)
                result.noises += [(held_out, steps) for cut in cuts for steps in gapless_stretches(cut, rng)]
            if self.keep and self.cut_bags and held_out:
                for start, end in own:
                    cut = recording.cut(start - features.window_s / 2, end + features.window_s / 2)
                    calm, busy = (intersect([(start, end)], spans) for spans in (quiet, unlisted))
                    result.held_out_noise.append(Example(cut, [], calm, calm, busy))
        return result


def gapless_stretches(recording: Recording, rng: np.random.Generator) -> list[np.ndarray]:
    """The steps (3, samples) of each long stretch without gaps. A missing component is made up.

    It is another component's steps, mirrored and shifted at random.
    """
    present = np.flatnonzero(recording.valid.sum(axis=1) > recording.n_frames / 2)
    stretches = []
    for first, end in runs(np.logical_and.reduce(recording.valid[present])).tolist() if len(present) else ():
        if end - first >= _SHORTEST_NOISE_FRAMES:
            first, end = first + _NOISE_EDGE_FRAMES, end - _NOISE_EDGE_FRAMES
            steps = recording.steps[:, first * FRAME_SAMPLES : end * FRAME_SAMPLES].copy()
            for row in {0, 1, 2} - set(present):
                mirrored = np.concatenate([steps[present[-1]], steps[present[-1], ::-1]])
                steps[row] = np.roll(mirrored, rng.integers(len(mirrored)))[: steps.shape[1]]
            stretches.append(steps)
    return stretches


@dataclass(frozen=True)
class AugmentationJob:
    """Makes and cuts `count` simulations, or copies of `events` if any are given, else of `noises`."""

    source: BagSource
    held_out: bool
    count: int
    events: Sequence[Example]
    noises: Sequence[np.ndarray]
    settings: Settings
    seed: tuple[int, ...]

    def __call__(self) -> JobResult:
        rng = np.random.default_rng(self.seed)
        augmenter = Augmenter(Synthesiser(self.settings.features, rng), self.events, self.noises)
        copy = augmenter.copy_of_event if self.events else augmenter.copy_of_noise
        make = augmenter.simulated if self.source == BagSource.SIMULATED else copy
        group = BagGroup(self.source, self.held_out)
        for _ in range(self.count):
            group.add(make(), self.settings, rng)
        return JobResult([group])


def measure_prominence(data: StationData, arrival: LabelledArrival, features: FeatureSettings) -> float:
    """Read the station's best sensor; return the arrival's prominence, or -inf without data."""
    start, end = arrival.start - margin_s(features), arrival.end + margin_s(features)
    recording = next(data.recordings(start, end, features.sampling_rate_hz), None)
    return loudest_moment(Windows(recording, features), arrival).prominence if recording else -np.inf
