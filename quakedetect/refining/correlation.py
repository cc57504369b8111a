"""Cutting windows of filtered waveforms, and timing one against another to a fraction of a sample.

Lengths are in samples and the band is a share of the sampling rate, so one choice of rate scales them all.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quakedetect.config import FRAME_SAMPLES
from quakedetect.core.codes import Channel, Site
from quakedetect.core.events import BLOCK_S
from quakedetect.core.spans import Span, cells, union
from quakedetect.core.tables import Table, in_order
from quakedetect.waveforms.instruments import Instrument
from quakedetect.waveforms.station import StationData

WINDOW, LEAD = 64, 10  # a window's length, which is a power of two, and how much of it comes before its pick
MOST_LAG = 5  # to either side, within which the best fit is looked for
# Resampling ends the band at 0.44 of the rate. This cuts off what is below 0.08 of it.
_TAPS = np.arange(-16, 17)
_LOW_PASS = np.sinc(2 * 0.08 * _TAPS) * np.kaiser(len(_TAPS), 5)
_HIGH_PASS = ((_TAPS == 0) - _LOW_PASS / _LOW_PASS.sum()).astype(np.float32)
_RUN_IN_S = 10.0  # for the filters, and for telling fills from data
_SKIPPED_S = 60.0  # windows that are closer than this are read in one piece
# A correlation is as narrow in band as its waves, so a windowed sinc interpolates it between samples.
_KERNEL, _FINE_STEPS = 5, 32
MARGIN = MOST_LAG + _KERNEL  # of data on each side of a window, for `fit`
_FINE_LAGS = np.linspace(-MOST_LAG, MOST_LAG, 2 * MOST_LAG * _FINE_STEPS + 1)
_APART = np.arange(-MARGIN, MARGIN + 1)[:, None] - _FINE_LAGS
_INTERPOLATION = (np.sinc(_APART) * np.cos(np.pi / 2 * (_APART / (_KERNEL + 1)).clip(-1, 1))).astype(
    np.float32
)
_LEAST_SIGMA, _NOISE_SIGMA = 0.05, 0.4  # of a lag: for equal waves, and more when noise is as strong as they
LOWEST_RATE_HZ, _USUAL_S_MINUS_P_S = 25, 3.0
# Closer earthquakes are seen at higher frequencies. Columns: the least S-P time, and the rate for it.
_RATES_HZ = ((8.0, LOWEST_RATE_HZ), (1.5, 50), (-np.inf, 100))
_OVERSAMPLING = 1.25  # at most, or much of the band would be empty


def rate_for(picks: Table, recorded_hz: float) -> int:
    """The sampling rate at which to match the events of some picks, if their data have `recorded_hz`."""
    picks = in_order(picks, "event", *Site._fields, "phase")
    pairs = picks[["event", *Site._fields]]
    lags_s = np.diff(picks["time"])[pairs[1:] == pairs[:-1]]
    usual_s = np.median(lags_s) if len(lags_s) else _USUAL_S_MINUS_P_S
    wanted_hz = next(rate_hz for least_s, rate_hz in _RATES_HZ if usual_s >= least_s)
    possible = [rate_hz for _, rate_hz in _RATES_HZ if rate_hz <= min(wanted_hz, _OVERSAMPLING * recorded_hz)]
    return max(possible, default=LOWEST_RATE_HZ)


def start_of(time: np.ndarray, rate_hz: int) -> np.ndarray:
    """The sample, counted from 1970, at which the window of each pick begins."""
    return np.rint(time * rate_hz).astype(np.int64) - LEAD


@dataclass(frozen=True)
class Trace:
    """One channel in the band. Samples that a gap has touched are NaN."""

    first: int  # counted from 1970
    samples: np.ndarray
    gain: float  # by which they were multiplied, to keep their squares in range

    def cut(self, start: int, length: int) -> np.ndarray:
        """Some samples, which are NaN beyond the data."""
        index, part = start - self.first, np.full(length, np.nan, np.float32)
        inside = self.samples[max(index, 0) : max(index + length, 0)]
        part[max(-index, 0) :][: len(inside)] = inside
        return part


def read_traces(
    data: StationData, channels: Collection[Channel], span: Span, rate_hz: int
) -> dict[Channel, Trace]:
    """Those of a station's `channels` that the archive has in a span."""
    traces = {}
    for instrument in data.instruments()[0]:
        wanted = Instrument(*(channel if channel in channels else None for channel in instrument))
        if any(wanted):
            recording, _ = data.read(wanted, span[0] - _RUN_IN_S, span[1] + _RUN_IN_S, rate_hz)
            for channel, steps, valid in zip(wanted, recording.steps, recording.valid):
                if channel and valid.any():
                    marked = np.where(valid.repeat(FRAME_SAMPLES), steps, np.float32(np.nan))
                    samples = np.convolve(
                        np.pad(marked, _TAPS[-1], constant_values=np.nan), _HIGH_PASS, "valid"
                    )
                    traces[channel] = Trace(recording.first_frame * FRAME_SAMPLES, samples, recording.gain)
    return traces


class Cuts(NamedTuple):
    """The three components round each of one station's picks."""

    instruments: list[Instrument]  # that made the picks
    samples: np.ndarray  # (picks, 3, length), NaN where there are no data
    gains: np.ndarray


def cut_round(data: StationData, picks: Table, rate_hz: int, before: int, after: int) -> Cuts:
    """Each pick's window with some samples before and after it. `picks` are those of one station."""
    known = {channel: own for own in data.instruments()[0] for channel in own if channel}
    codes = picks[["network", "station", "location", "channel"]].tolist()
    instruments = [known.get(Channel(*code), Instrument(None, None, None)) for code in codes]
    starts, length = start_of(picks["time"], rate_hz) - before, before + WINDOW + after
    cuts = Cuts(instruments, np.full((len(picks), 3, length), np.nan, np.float32), np.ones(len(picks)))
    order = np.argsort(starts)
    times = starts[order] / rate_hz
    for start, end in union(((time, time + 1) for time in times.tolist()), _SKIPPED_S):
        for block in cells(start, end, BLOCK_S):
            first, last = times.searchsorted((max(start, block * BLOCK_S), min(end, (block + 1) * BLOCK_S)))
            if first < last:
                rows, span = order[first:last], (times[first], times[last - 1] + length / rate_hz)
                channels = {channel for row in rows for channel in instruments[row] if channel}
                _fill(cuts, rows, starts, read_traces(data, channels, span, rate_hz))
    return cuts


def _fill(cuts: Cuts, rows: np.ndarray, starts: np.ndarray, traces: Mapping[Channel, Trace]) -> None:
    for row in rows.tolist():
        for component, channel in enumerate(cuts.instruments[row]):
            if channel and (trace := traces.get(channel)):
                cuts.samples[row, component] = trace.cut(int(starts[row]), cuts.samples.shape[2])
                cuts.gains[row] = trace.gain


def correlations(windows: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each window (..., WINDOW) against its own row of data, which has MARGIN more samples on each side.

    Return at every lag the correlation coefficient, and the factor that best scales the window to the data.
    Both are NaN where a sample is.
    """
    shifted = sliding_window_view(data, WINDOW, axis=-1)
    products, energies = np.matvec(shifted, windows), np.vecdot(windows, windows)[..., None]
    with np.errstate(invalid="ignore", divide="ignore"):
        return products / np.sqrt(energies) / np.sqrt(np.vecdot(shifted, shifted)), products / energies


class Fit(NamedTuple):
    """Where some correlations peak. Lags and their standard errors are in samples."""

    lags: np.ndarray
    heights: np.ndarray  # zero if the peak lies beyond the lags that were tried
    sigmas: np.ndarray


def fit(coefficients: np.ndarray, n_windows: Sequence[int] | np.ndarray) -> Fit:
    """From rows of `correlations`, each the mean over some windows."""
    fine = coefficients.astype(np.float32) @ _INTERPOLATION
    best = fine.argmax(axis=1)
    heights = np.where((best > 0) & (best < len(_FINE_LAGS) - 1), fine.max(axis=1).clip(0, 1), 0).astype(
        float
    )
    noise = np.sqrt((1 - heights**2) / np.maximum(n_windows, 1)) / np.maximum(heights, 0.01)
    return Fit(_FINE_LAGS[best], heights, _LEAST_SIGMA + _NOISE_SIGMA * noise)
