"""An event, with its origin and magnitude. Errors are at 90%, and what is not known is None."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from quakedetect.core.codes import Site
from quakedetect.core.records import Pick
from quakedetect.core.spans import DAY_S, Span

# Events are made in blocks on an absolute grid, so that the order in which data came does not matter.
BLOCK_S = 1200.0
BLOCK_PADDING_S = 300.0  # longer than the waves of an event take to cross the stations that pick it
LONGEST_EVENT_S = DAY_S  # tremor that goes on for longer is cut
MATCH = "match"  # the `found_by` of an event that a template found
SIGMAS_PER_MAD = 1.4826


def padded(first_block: int, last_block: int) -> Span:
    """The time whose picks and triggers can bear on the events of some consecutive blocks."""
    return first_block * BLOCK_S - BLOCK_PADDING_S, (last_block + 1) * BLOCK_S + BLOCK_PADDING_S


class Arrival(NamedTuple):
    """A pick that serves an origin, and how it fits if the origin has a location."""

    site: Site
    phase: str
    first_time: float
    residual_s: float | None = None
    distance_km: float | None = None
    azimuth_deg: float | None = None  # from the epicentre to the station

    @classmethod
    def of(cls, pick: Pick, *fit: float) -> Arrival:
        return cls(pick.site, pick.phase, pick.first_time, *fit)


class Origin(NamedTuple):
    """One estimate of when and where an event began. Without a location, its time is the first onset."""

    time: float
    located_by: str = ""  # the method; blank without a location
    latitude: float | None = None
    longitude: float | None = None
    depth_km: float | None = None
    horizontal_error_km: float | None = None  # the ellipse's major semi-axis
    minor_error_km: float | None = None
    error_azimuth_deg: float | None = None
    depth_error_km: float | None = None
    time_error_s: float | None = None
    rms_s: float | None = None
    azimuthal_gap_deg: float | None = None
    distance_km: float | None = None  # from S-P, when one station alone has both
    distance_low_km: float | None = None
    distance_high_km: float | None = None
    flags: str = ""  # words that warn, with spaces between
    # Against the events beside it, when it was located relative to them.
    relative_horizontal_error_km: float | None = None
    relative_depth_error_km: float | None = None


class StationMagnitude(NamedTuple):
    """One station's measure of an event. It is kept so that a magnitude outlives its waveforms."""

    site: Site
    amplitude: float  # for ML in nm on a Wood-Anderson of gain one; for Mw the spectrum's level in nm s
    magnitude: float | None = None
    magnitude_type: str = "ML"
    location: str = ""
    sensor: str = ""  # the channel code without its component
    period_s: float | None = None  # of the swing, or of the spectrum's corner
    time: float | None = None
    start: float | None = None  # of the window
    end: float | None = None


def network_magnitude(readings: Sequence[StationMagnitude]) -> tuple[float, float | None]:
    """The median of some stations' magnitudes and, from two up, their robust standard deviation."""
    sizes = [reading.magnitude or 0 for reading in readings]
    middle = median(sizes)
    spread = SIGMAS_PER_MAD * median(abs(size - middle) for size in sizes)
    return round(middle, 2), round(spread, 2) if len(sizes) > 1 else None


class Magnitude(NamedTuple):
    magnitude: float | None = None
    magnitude_type: str = ""
    magnitude_error: float | None = None
    n_magnitude_stations: int = 0
    moment_magnitude: float | None = None  # also where ML is the magnitude


class Event(NamedTuple):
    """An event as one pass over the picks sees it.

    The store gives it an id, and keeps its earlier origins.
    """

    origin: Origin
    arrivals: Sequence[Arrival]
    onsets: dict[Site, float]  # each station's first, by which the event is known again in a later run
    end_time: float
    type: str
    probability: float | None
    n_stations: int
    found_by: str = "picks"
    magnitude: Magnitude = Magnitude()
    station_magnitudes: Sequence[StationMagnitude] = ()

    @property
    def first_onset(self) -> float:
        """An event belongs to the block of this time."""
        return min(self.onsets.values())
