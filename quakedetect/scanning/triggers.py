"""Triggers: where the detector fires, traced back to the onset and on to the end of the shaking."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quakedetect.features.onsets import LOUDNESS_STRIDE, LOUDNESS_WIDTH, loudness
from quakedetect.features.windows import Windows

# In bins of loudness, 0.8 s apart at 100 Hz.
_BEFORE, _AFTER = 64, 112  # how far from its peak an event's onset and end are sought
_PEAK_WITHIN = 5  # of the window that fired
_LOUD_BINS = 12  # for which a loud event must stay high
REACH_FRAMES = (_AFTER + 16) * LOUDNESS_STRIDE  # with room for the search for the peak and a bin's width
# In natural-log energy.
_ABOVE_CALM = 0.55  # less than this is calm
_CLEAR_PEAK = 1.5 * _ABOVE_CALM  # a lower peak has no onset to trace
_FRESH_RISE = 3.0  # a trough this deep on both sides parts two events
_LOUD_RISE, _LOUD_SUSTAINED = 6.0, 4.5  # above calm: the leap of a loud event, and the level that it keeps

_CALM_QUANTILES = 5  # calm is the top of the quietest fifth of the time before a peak
_ONSET_DELAY_FRAMES = 2.0  # the last calm bin ends about this long before the shaking begins


@dataclass(frozen=True)
class Envelope:
    """A recording's loudness, in which the extent of an event is traced."""

    first_frame: int
    levels: np.ndarray  # (bins,) of natural-log energy, LOUDNESS_STRIDE frames apart; NaN without data

    @classmethod
    def of(cls, windows: Windows) -> Envelope:
        """The envelope of the recording that `windows` cuts, padded with NaN for `trace`."""
        levels = np.pad(loudness(windows.pyramid), _AFTER + _BEFORE, constant_values=np.nan)
        return cls(windows.pyramid.first_frame - (_AFTER + _BEFORE) * LOUDNESS_STRIDE, levels)

    def trace(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The onset and end (n,) of the shaking near each centre, all in absolute frames.

        Onsets are NaN where nothing rises.
        """
        bins = (centres - self.first_frame) // LOUDNESS_STRIDE - 1
        near = sliding_window_view(self.levels, 2 * _PEAK_WITHIN + 1)[bins - _PEAK_WITHIN]
        peaks = bins - _PEAK_WITHIN + np.nan_to_num(near, nan=-np.inf).argmax(axis=1)
        past = sliding_window_view(self.levels, _BEFORE)[peaks - _BEFORE + 1][:, ::-1]
        future = sliding_window_view(self.levels, _AFTER)[peaks]
        known = np.isfinite(past).sum(axis=1)
        calm = np.sort(past, axis=1)[np.arange(len(past)), known // _CALM_QUANTILES, None]

        # Going back, the event ends at calm, at a gap, or in the trough behind an earlier event's coda.
        trough = np.fmin.accumulate(past, axis=1)
        earlier = (past > trough + _FRESH_RISE) & (trough < past[:, :1] - _FRESH_RISE)
        quiet = ~(past > calm + _ABOVE_CALM)
        stop = _first(earlier | (quiet & np.roll(quiet, -1, axis=1)))
        lengths = np.where(
            quiet[np.arange(len(past)), stop],
            stop,
            (past == trough[np.arange(len(past)), stop, None]).argmax(axis=1),
        )
        onsets = self.first_frame + (peaks - lengths) * LOUDNESS_STRIDE + LOUDNESS_WIDTH + _ONSET_DELAY_FRAMES
        onsets[past[:, 0] <= calm[:, 0] + _CLEAR_PEAK] = np.nan

        quiet = ~(future > calm + _ABOVE_CALM)
        duration = _first(quiet & np.roll(quiet, -1, axis=1) & np.roll(quiet, -2, axis=1))
        return onsets, np.maximum(self.first_frame + (peaks + duration) * LOUDNESS_STRIDE, centres)

    def loud_frames(self) -> np.ndarray:
        """The absolute frames where energy leaps several hundredfold and, unlike a spike, stays high."""
        levels, lag = self.levels, 2 * _LOUD_BINS
        calm = np.fmax(levels[:-lag], np.roll(levels, _LOUD_BINS)[:-lag])
        leaps = np.flatnonzero(levels[lag:] - calm > _LOUD_RISE) + lag
        held = sliding_window_view(levels, _LOUD_BINS)[leaps].min(axis=1, initial=np.inf)
        leaps = leaps[held - calm[leaps - lag] > _LOUD_SUSTAINED]
        return self.first_frame + (leaps[np.diff(leaps, prepend=-2) > 1] + 1) * LOUDNESS_STRIDE


def _first(mask: np.ndarray) -> np.ndarray:
    """The first True in each row, or else the last column."""
    return np.where(mask.any(axis=1), mask.argmax(axis=1), mask.shape[1] - 1)
