"""What each file holds and where, so that later reads touch only the bytes they need."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from quakedetect.core.codes import Channel
from quakedetect.core.segments import DAMAGED, MAX_RATE_HZ, MIN_RATE_HZ, TRUNCATED, Segment, Sensor
from quakedetect.core.spans import DAY_S, cells

UNUSABLE_RATE = "sampling rate outside 20-1000 Hz"
FAULTS = ("", UNUSABLE_RATE, DAMAGED, TRUNCATED)  # stores keep the position, so only append
SLAB_BYTES = 1 << 18  # of miniSEED, roughly: some minutes of one channel
_WILD_DATE_S = 366 * DAY_S  # a record dated this far ahead has a broken header, not a wrong clock


class Slab(NamedTuple):
    """A byte range of a file that can be decoded on its own."""

    offset: int
    size: int
    digest: int


class Extent(NamedTuple):
    """A span of one channel, and the slab that holds it."""

    start: float
    end: float
    rate_hz: float
    offset: int
    size: int
    digest: int
    fault: int = 0  # counts into FAULTS

    @classmethod
    def of(cls, segment: Segment, slab: Slab) -> Extent:
        if MIN_RATE_HZ <= segment.rate_hz <= MAX_RATE_HZ:
            return cls(segment.start, segment.end, segment.rate_hz, *slab)
        # A wild rate can stretch one record over years.
        end = min(segment.end, segment.start + DAY_S)
        return cls(segment.start, end, segment.rate_hz, *slab, FAULTS.index(UNUSABLE_RATE))

    @property
    def slab(self) -> Slab:
        return Slab(self.offset, self.size, self.digest)


EXTENT = np.dtype(list(zip(Extent._fields, ("<f8", "<f8", "<f8", "<i8", "<i8", "<u8", "u1"))))


def each_extent(extents: np.ndarray) -> Iterator[Extent]:
    return map(Extent._make, extents.tolist())


class Holding(NamedTuple):
    """One channel's extents in one file that touch one day."""

    path: str
    format: str  # how the source decodes them
    channel: Channel
    day: int
    extents: np.ndarray  # of EXTENT


@dataclass
class FileIndex:
    path: str
    holdings: list[Holding] = field(default_factory=list)
    problem: str = ""  # why some or all of the file could not be read
    retry: bool = False  # the problem may pass without the file changing
    sensors: list[Sensor] = field(default_factory=list)  # as its headers describe them

    @classmethod
    def of(
        cls,
        path: str,
        file_format: str,
        extents: Iterable[tuple[Channel, Extent]],
        problem: str = "",
        sensors: Iterable[Sensor] = (),
    ) -> FileIndex:
        """Sort a file's extents into holdings, by channel and day."""
        days = defaultdict(list)
        latest = time.time() + _WILD_DATE_S
        for channel, extent in extents:
            if extent.end > latest:
                problem = "has records dated more than a year ahead"
                continue
            end = min(extent.end, extent.start + DAY_S) if extent.fault else extent.end
            for day in cells(extent.start, end, DAY_S):
                days[channel, day].append(extent)
        holdings = [Holding(path, file_format, *key, np.array(rows, EXTENT)) for key, rows in days.items()]
        return cls(path, holdings, problem, sensors=list(sensors) if holdings else [])

    @classmethod
    def joined(cls, path: str, parts: Sequence[FileIndex]) -> FileIndex:
        """One index from those of a file's parts. The first problem stands for them all."""
        problems = list(dict.fromkeys(part.problem for part in parts if part.problem))
        others = f" (and {len(problems) - 1} more problems)" if len(problems) > 1 else ""
        holdings = [holding for part in parts for holding in part.holdings]
        sensors = [sensor for part in parts for sensor in part.sensors]
        return cls(path, holdings, "".join(problems[:1]) + others, sensors=sensors)


def extents_of(holdings: Iterable[Holding], start: float, end: float) -> Iterator[tuple[Holding, np.ndarray]]:
    """The holdings that reach into a span, each with its extents that do."""
    for holding in holdings:
        extents = holding.extents
        inside = extents[(extents["start"] < end) & (extents["end"] > start)]
        if len(inside):
            yield holding, inside
