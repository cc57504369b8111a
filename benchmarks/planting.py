"""Inputs with known answers for `refine`: real events planted in real noise, and simulated picks."""

from collections import defaultdict
from pathlib import Path

import inputs
import numpy as np
import obspy
from kit import Kit, read_rows, seconds, write_rows

from quakedetect.config import Settings
from quakedetect.core.codes import Channel
from quakedetect.core.geography import KM_PER_DEGREE
from quakedetect.core.records import Coverage, Pick, ScanResult
from quakedetect.core.spans import DAY_S, split
from quakedetect.core.tables import between, from_rows
from quakedetect.inputs.stations import Epoch, Stations
from quakedetect.models.model import load_model, model_bytes
from quakedetect.store.opening import writing

RATE_HZ, SLOT_S, CUT_S, QUIET_S = 100, 40, (-3, 22), 3600
SIZES = np.arange(-1.4, 1.3, 0.2)  # log10 of the peak at the fourth-loudest station, over its noise's rms
N_EVENTS = 10


def _noise(kit: Kit) -> np.ndarray:
    """Real urban noise on three components, differenced so that its records join, and of unit size."""
    files = map(obspy.read, inputs.files_in(kit.data / "train/noise-wellington/waveforms"))
    records, parts = defaultdict(list), []
    for trace in sum(files, obspy.Stream()).sort():
        records[trace.stats.station, str(trace.stats.starttime)].append(trace.data)
    for steps in map(np.diff, records.values()):
        parts.append(steps / np.median(np.abs(steps)))
    return np.hstack(parts)


def planted_archive(kit: Kit, waveforms: Path, events: Path) -> Path:
    """The recordings, and a day later their largest events at many sizes in noise, and then noise alone.

    Every station has another stretch of the noise. planted.csv lists each copy's time and size.
    """

    def make(out: Path) -> None:
        stream = sum(map(obspy.read, inputs.files_in(waveforms)), obspy.Stream()).sort()
        names, noise = sorted({trace.stats.station for trace in stream}), _noise(kit)
        start = stream[0].stats.starttime + DAY_S
        listed = [e for e in read_rows(events) if stream[0].stats.endtime.timestamp > seconds(e["time"]) + 30]
        chosen = sorted(listed, key=lambda event: -int(event["n_picks"]))[:N_EVENTS]
        length = (N_EVENTS * len(SIZES) * SLOT_S + QUIET_S) * RATE_HZ
        cuts = [_cut(stream, names, obspy.UTCDateTime(event["time"])) for event in chosen]
        steps = np.array(
            [noise.take(np.arange(length) + n * 90_001, axis=1, mode="wrap") for n in range(len(names))]
        )
        copies = []
        for slot in np.random.default_rng(0).permutation(N_EVENTS * len(SIZES)):
            cut, size = cuts[slot % N_EVENTS], SIZES[slot // N_EVENTS]
            first = (len(copies) * SLOT_S + 10) * RATE_HZ
            gain = 10**size * noise.std() / np.sort(np.abs(cut).max(axis=(1, 2)))[-4]
            steps[..., first : first + cut.shape[2]] += gain * cut
            copies.append({"time": start + first / RATE_HZ - CUT_S[0], "size": round(size, 1)})
        (out / "waveforms").mkdir()
        for name, own in zip(names, steps):
            _save_like(stream.select(station=name), own, start, out / "waveforms" / f"{name}.later")
            inputs.save(stream.select(station=name), out / "waveforms" / f"{name}.first")
        write_rows(out / "planted.csv", copies)

    return kit.made("planted", make)


def quiet_day(kit: Kit, waveforms: Path) -> Path:
    """A later day of noise alone at the stations of some recordings, drawn anew for each hour."""

    def make(out: Path) -> None:
        stream = sum(map(obspy.read, inputs.files_in(waveforms)), obspy.Stream()).sort()
        noise, rng, hour = _noise(kit), np.random.default_rng(1), np.arange(3600 * RATE_HZ)
        for name in sorted({trace.stats.station for trace in stream}):
            steps = noise.take(
                (rng.integers(noise.shape[1], size=(24, 1)) + hour).ravel(), axis=1, mode="wrap"
            )
            _save_like(stream.select(station=name), steps, stream[0].stats.starttime + 2 * DAY_S, out / name)

    return kit.made("quiet-day", make)


def _save_like(stream: obspy.Stream, steps: np.ndarray, start: obspy.UTCDateTime, path: Path) -> None:
    """Save differences, shape (3, samples), under the codes of one station's traces."""
    later = stream.copy()
    for trace, row in zip(later, steps):
        trace.data = np.cumsum(100 * (row - row.mean())).round().astype(np.int32)
        trace.stats.starttime = start
    inputs.save(later, path)


def _cut(stream: obspy.Stream, names: list[str], time: obspy.UTCDateTime) -> np.ndarray:
    """An event's differences, shape (stations, 3, samples)."""
    part = stream.slice(time + CUT_S[0], time + CUT_S[1]).copy().detrend().taper(0.05)
    length = min(map(len, part))
    return np.diff([[trace.data[:length] for trace in part.select(station=name)] for name in names])


def simulated_folder(folder: Path, n_events: int) -> np.ndarray:
    """A folder of picks without waveforms or events: 20 stations, and an event a minute on six faults.

    The rays are straight, and each station has a delay. Return each event's time, latitude, longitude, depth.
    """
    rng = np.random.default_rng(0)
    places_km, delays_s = rng.uniform(-30, 30, (20, 2)), rng.exponential(0.1, (20, 1)) * [1, 1.75]
    ends_km = rng.uniform([-20, -20, 3], [20, 20, 14], (2, 6, 3))[:, rng.integers(6, size=n_events)]
    sources_km = ends_km[0] + rng.random((n_events, 1)) * (ends_km[1] - ends_km[0])
    sources_km += rng.normal(0, 0.3, sources_km.shape)
    times = inputs.FIRST_DAY.timestamp + 60 * np.arange(n_events) + rng.uniform(0, 40, n_events)
    ranges_km = np.linalg.norm(sources_km[:, None] - np.pad(places_km, ((0, 0), (0, 1))), axis=2)
    is_seen = ranges_km < np.sort(ranges_km)[np.arange(n_events), rng.integers(6, 20, n_events), None]
    sigmas_s = np.array([0.03, 0.06])
    onsets = times[:, None, None] + ranges_km[..., None] / [5.8, 3.3] + delays_s
    onsets += rng.normal(0, sigmas_s, onsets.shape)
    channels, model = [Channel("XX", f"S{n:02}", "", "HHZ") for n in range(20)], load_model("bundled")
    span = (inputs.FIRST_DAY.timestamp, times[-1] + 60)
    with writing(folder) as store, store.transaction():
        store.set_settings(Settings())
        store.set_model(model.digest(), model_bytes(model))
        degrees = (places_km[:, ::-1] / KM_PER_DEGREE + [0, 10]).tolist()
        store.set_stations(Stations(Epoch(c, -np.inf, np.inf, *at, 0) for c, at in zip(channels, degrees)))
        for number, channel in enumerate(channels):
            rows = [
                Pick(*channel, phase, round(time, 3), 0.9, 1.645 * sigma_s, 1.645 * sigma_s)
                for pair in onsets[is_seen[:, number], number].tolist()
                for phase, time, sigma_s in zip("PS", pair, sigmas_s)
            ]
            picks = from_rows(Pick, rows)
            for day in split([span], DAY_S):
                result = ScanResult(between(picks, *day), coverage=[Coverage(channel, *day, "")])
                store.events.make_stale(store.scans.replace(channel.site, day, result, {}))
    return np.column_stack([times, sources_km[:, 1::-1] / KM_PER_DEGREE + [0, 10], sources_km[:, 2]])
