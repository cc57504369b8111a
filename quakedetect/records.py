"""What scanning finds at a station, and what the catalog makes of it."""

from typing import NamedTuple

from quakedetect.waveforms.channels import Channel, Site

LOUD = "unknown"  # the type of a trigger that amplitude alone raised


class Pick(NamedTuple):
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

    @property
    def site(self) -> Site:
        return Site(self.network, self.station)


class Trigger(NamedTuple):
    """A detector window above the threshold, or a great rise in amplitude."""

    network: str
    station: str
    time: float  # the window's centre
    onset: float | None  # None when the energy does not rise, as in the midst of a long event
    end: float
    probability: float | None  # None when amplitude alone raised it
    type: str

    @property
    def site(self) -> Site:
        return Site(self.network, self.station)


class Coverage(NamedTuple):
    channel: Channel
    start: float
    end: float
    reason: str  # blank when scanned
