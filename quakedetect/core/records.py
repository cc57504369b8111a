"""What scanning finds at a station.

Picks and triggers travel and are stored as tables. `Pick` and `Trigger` declare their columns.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from quakedetect.core.codes import Channel, Site
from quakedetect.core.tables import Table, from_rows

LONGEST_S_MINUS_P_S = 40.0  # some 350 km away; a later S is not taken to belong to the P before it
NORMAL_90 = 1.645  # half-width of a 90% interval, in standard deviations
LOUD = "unknown"  # the type of a trigger that amplitude alone raised
DEAD_SENSOR = "only digitiser noise; another sensor was scanned"  # a reason in the coverage


class Pick(NamedTuple):
    """The onset of a P or S wave. Its station, phase and first time identify it for good."""

    network: str
    station: str
    location: str
    channel: str
    phase: str
    time: float
    probability: float
    lower_s: float
    upper_s: float
    # On an S that follows a P: the 90% interval of the time between them.
    s_minus_p_low_s: float | None = None
    s_minus_p_high_s: float | None = None
    is_weak: bool = False  # below the threshold, and kept only to support a located event
    moved_s: float = 0.0  # since it was first made, as late data may shift it
    node: str = ""
    # Of the onset's mixture: how far its mean lies after `time`, and its standard deviation.
    mean_s: float | None = None
    deviation_s: float | None = None

    @property
    def site(self) -> Site:
        return Site(self.network, self.station, self.node)

    @property
    def first_time(self) -> float:
        return self.time - self.moved_s


def first_times_ms(picks: Table) -> np.ndarray:
    """Each pick's first time in whole milliseconds, by which an arrival refers to it."""
    return np.rint((picks["time"] - picks["moved_s"]) * 1000).astype(np.int64)


class Trigger(NamedTuple):
    """A detector window above the threshold, or a great rise in amplitude."""

    network: str
    station: str
    time: float  # the window's centre
    onset: float | None  # None when the energy does not rise, as in the midst of a long event
    end: float
    probability: float | None  # None when amplitude alone raised it
    type: str
    node: str = ""

    @property
    def site(self) -> Site:
        return Site(self.network, self.station, self.node)


NO_PICKS, NO_TRIGGERS = from_rows(Pick), from_rows(Trigger)


class Coverage(NamedTuple):
    """A span of a channel that was scanned, or skipped for a reason."""

    channel: Channel
    start: float
    end: float
    reason: str  # blank when scanned


@dataclass
class ScanResult:
    """All that scanning made of a span of one station."""

    picks: Table = field(default_factory=NO_PICKS.copy)
    triggers: Table = field(default_factory=NO_TRIGGERS.copy)
    coverage: list[Coverage] = field(default_factory=list)
    n_bridged_gaps: int = 0
    damaged_paths: set[str] = field(default_factory=set)
