"""Waveforms of earthquakes that share their shapes, with hypocentres, sizes and delays that we choose."""

from dataclasses import dataclass

import numpy as np
from helpers import KM_PER_DEGREE, LAYOUT_KM, Quake, burst, recording, rows, seconds
from obspy import Stream

RATE_HZ, NOISE_COUNTS = 100, 20


@dataclass(frozen=True)
class Repeater(Quake):
    """Those of one family have the same waves at each station."""

    family: int = 0


def _waves(station, family):
    rng = np.random.default_rng([family, ord(station)])
    p_wave = burst(rng, RATE_HZ, (2, 18), 0.4) * [[2], [0.7], [0.7]]
    s_wave = burst(rng, RATE_HZ, (1.5, 14), 0.6) * [[1.2], [3], [3]]
    return [
        np.pad(wave[:, :1400] * np.linspace(1, 0, 1400), ((0, 0), (100, 100))) for wave in (p_wave, s_wave)
    ]


def add(stream, station, quake, delays_s=(0, 0)):
    """Add an earthquake to one station's traces, timed to a fraction of a sample."""
    traces = stream.select(station=station)
    for onset, delay_s, wave in zip(quake.onsets(station), delays_s, _waves(station, quake.family)):
        first, fraction = divmod((onset + delay_s - traces[0].stats.starttime.timestamp) * RATE_HZ - 100, 1)
        turn = np.exp(-2j * np.pi * np.fft.rfftfreq(wave.shape[1]) * fraction)
        for trace, row in zip(traces, np.fft.irfft(np.fft.rfft(wave) * turn)):
            part = trace.data[int(first) :][: len(row)]
            part += np.rint(NOISE_COUNTS * quake.size * row[: len(part)]).astype(np.int32)


def sequence(start, length_s, quakes, delays_s=None, stations=LAYOUT_KM):
    """`delays_s` has some stations' delays of P and S."""
    stream = sum((recording(station, start, length_s) for station in stations), Stream())
    for station in stations:
        for quake in quakes:
            add(stream, station, quake, (delays_s or {}).get(station, (0, 0)))
    return stream


def beside(folder, quakes, reach_s=2.0):
    """For each earthquake, the listed events that are near its time."""
    events = rows(folder / "events.csv")
    return [[e for e in events if abs(seconds(e["time"]) - quake.time) < reach_s] for quake in quakes]


def errors_km(folder, quakes):
    """East, north and down, from each earthquake to the one event that is listed for it."""
    found = [
        [
            (float(e["longitude"]) - 10) * KM_PER_DEGREE,
            float(e["latitude"]) * KM_PER_DEGREE,
            float(e["depth_km"]),
        ]
        for [e] in beside(folder, quakes)
    ]
    return np.subtract(found, [(quake.east_km, quake.north_km, quake.depth_km) for quake in quakes])
