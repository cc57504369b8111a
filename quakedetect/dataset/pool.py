"""A bounded store of recorded events and noise, from which copies and simulations are planned."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from quakedetect.config import Settings
from quakedetect.dataset.bags import BagSource
from quakedetect.dataset.examples import Example
from quakedetect.dataset.jobs import AugmentationJob, JobResult, SeedStream

MAX_EVENTS, MAX_NOISES = 1500, 1500  # kept for each class and side, which bounds memory
_MOST_HELD_OUT = 300  # events, and minutes of noise, that are stored whole: some 40 MB of each
COPIES_PER_JOB = 100
_EVENTS_PER_JOB, _NOISES_PER_JOB = 60, 40  # bounds what is sent to a worker
_NOISE_SHARE = 0.2  # of the copies, so that being altered is no sign of an event
_HELD_OUT_SHARE = 0.05  # of the copies and simulations: most are better spent on training


class ExamplePool:
    """A random sample of the events and noise read so far, kept apart by side of the split."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rng = np.random.default_rng([settings.extract.seed, SeedStream.POOL])
        self._held_out_events: list[Example] = []
        self._held_out_noise: list[Example] = []
        self._events: dict[tuple[bool, str], list[Example]] = defaultdict(list)
        self._noises: dict[bool, list[np.ndarray]] = defaultdict(list)
        self._offered: dict[int, int] = defaultdict(int)
        self._n_jobs = 0
        self.has_own_noise = False

    def add(self, result: JobResult) -> None:
        """Offer a job's events and noise to the pool."""
        settings = self._settings.extract
        for held_out, example in result.events:
            if settings.augmented:
                self._offer(self._events[held_out, example.arrivals[0].type], example, MAX_EVENTS)
            if held_out:
                self._offer(self._held_out_events, example, _MOST_HELD_OUT)
        for example in result.held_out_noise:
            self._offer(self._held_out_noise, example, _MOST_HELD_OUT)
        for held_out, steps in result.noises if settings.augmented + settings.simulated else ():
            self._offer(self._noises[held_out], steps, MAX_NOISES)
        self.has_own_noise |= bool(result.noises and result.groups)

    @property
    def held_out(self) -> list[Example]:
        """A sample of the held-out recordings, as they were read."""
        return [e for e in self._held_out_events + self._held_out_noise if e.recording.valid.any()]

    def _offer[Item](self, kept: list[Item], item: Item, limit: int) -> None:
        """Reservoir sampling: every item offered is equally likely to stay."""
        self._offered[id(kept)] += 1
        if len(kept) < limit:
            kept.append(item)
        elif (place := self._rng.integers(self._offered[id(kept)])) < limit:
            kept[place] = item

    def jobs(self) -> Iterator[AugmentationJob]:
        """Plan the copies and simulations. Classes share equally; a copy stays on its original's side."""
        settings = self._settings.extract
        for held_out, share in ((False, 1 - _HELD_OUT_SHARE), (True, _HELD_OUT_SHARE)):
            classes = [events for (side, _), events in sorted(self._events.items()) if side == held_out]
            noise_share = (
                (_NOISE_SHARE if classes else 1) if self.has_own_noise and self._noises[held_out] else 0
            )
            for events in classes:
                count = settings.augmented * share * (1 - noise_share) / len(classes)
                yield from self._jobs(BagSource.AUGMENTED, held_out, count, events)
            yield from self._jobs(BagSource.AUGMENTED, held_out, settings.augmented * share * noise_share, [])
            yield from self._jobs(BagSource.SIMULATED, held_out, settings.simulated * share, [])

    def _jobs(
        self, source: BagSource, held_out: bool, count: float, events: Sequence[Example]
    ) -> Iterator[AugmentationJob]:
        for first in range(0, round(count), COPIES_PER_JOB):
            self._n_jobs += 1
            size = min(COPIES_PER_JOB, round(count) - first)
            some_events = self._some(events, _EVENTS_PER_JOB)
            some_noises = self._some(self._noises[held_out], _NOISES_PER_JOB)
            seed = (self._settings.extract.seed, SeedStream.AUGMENTATION, self._n_jobs)
            yield AugmentationJob(source, held_out, size, some_events, some_noises, self._settings, seed)

    def _some[Item](self, items: Sequence[Item], count: int) -> list[Item]:
        return [items[n] for n in self._rng.permutation(len(items))[:count]]
