"""Samples as a file holds them."""

from typing import Any, NamedTuple

import numpy as np

from quakedetect.core.codes import Channel

MIN_RATE_HZ, MAX_RATE_HZ = 19.9, 1001.0  # 20 to 1000 Hz, with room for a drifting clock
DAMAGED, TRUNCATED = "damaged record", "truncated record"


class Segment(NamedTuple):
    """A run of samples. Times are seconds since 1970; `end` is one sample after the last."""

    channel: Channel
    start: float
    end: float
    rate_hz: float
    samples: np.ndarray

    @classmethod
    def from_trace(cls, trace: Any) -> Segment:
        """From an ObsPy trace, whose masked samples become NaN."""
        stats, samples = trace.stats, trace.data
        if np.ma.isMaskedArray(samples):
            samples = np.ma.filled(samples.astype(np.float64), np.nan)
        channel = Channel.of(stats.network, stats.station, stats.location, stats.channel)
        start = stats.starttime.timestamp
        return cls(channel, start, start + stats.npts * stats.delta, stats.sampling_rate, samples)


class Sensor(NamedTuple):
    """Where a waveform's header puts its sensor. Zero latitude and longitude mean that it does not say."""

    channel: Channel
    start: float  # of the waveform
    latitude: float
    longitude: float
    elevation_m: float
    dip_deg: float | None


class Damage(NamedTuple):
    """Something unreadable. The channel is None, and the times zero, when not even those can be told."""

    channel: Channel | None
    start: float
    end: float
    reason: str
