"""One instrument on the model's time grid, with a validity mask."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from quakedetect.config import FRAME_SAMPLES
from quakedetect.core.segments import Damage, Segment
from quakedetect.core.spans import Run, Span, subtract, union
from quakedetect.waveforms import cleaning
from quakedetect.waveforms.dead_sensors import digitiser_noise
from quakedetect.waveforms.gridding import place
from quakedetect.waveforms.resampling import resample
from quakedetect.waveforms.strip import Strip

# Squares of data in very small or large units would leave float32's range, so they are rescaled.
_LARGEST_PEAK, _RESCALED_PEAK_BITS = 2**33, 20
_FRAME_SLACK = 0.05  # half a sample, in frames, so that rounding cannot decide whether a frame is valid


@dataclass
class Recording:
    """One instrument's conditioned data. Rows are the vertical and two horizontals.

    Frame f starts f frames after 1970; such a number is an absolute frame.
    """

    rate_hz: int
    first_frame: int
    steps: np.ndarray  # (3, samples) float32: differences of successive samples, zero where missing
    valid: np.ndarray  # (3, frames)
    gain: float = 1.0  # by which the data were multiplied

    @property
    def frame_s(self) -> float:
        """The duration of a frame."""
        return FRAME_SAMPLES / self.rate_hz

    @property
    def n_frames(self) -> int:
        """The number of frames, valid or not."""
        return self.valid.shape[1]

    @property
    def start(self) -> float:
        """The start of the first frame, in seconds since 1970."""
        return self.first_frame * self.frame_s

    @property
    def end(self) -> float:
        """The end of the last frame, in seconds since 1970."""
        return (self.first_frame + self.n_frames) * self.frame_s

    def has_data(self, frames: np.ndarray) -> np.ndarray:
        """Whether any component is valid in these absolute frames."""
        local = frames - self.first_frame
        return (
            (local >= 0) & (local < self.n_frames) & self.valid.take(local, axis=1, mode="clip").any(axis=0)
        )

    def cut(self, start: float, end: float) -> Recording:
        """The frames that a span in seconds touches. `steps` is copied; `valid` is a view."""
        first = min(max(0, math.floor(start / self.frame_s) - self.first_frame), self.n_frames)
        stop = max(first, math.ceil(end / self.frame_s) - self.first_frame)
        steps = self.steps[:, first * FRAME_SAMPLES : stop * FRAME_SAMPLES].copy()
        return Recording(self.rate_hz, self.first_frame + first, steps, self.valid[:, first:stop], self.gain)


@dataclass
class ChannelState:
    """What conditioning found in one channel."""

    usable: list[Span] = field(default_factory=list)
    filled: list[Span] = field(default_factory=list)
    dead: list[Span] = field(default_factory=list)  # usable, but only the digitiser's noise
    bridged: list[float] = field(default_factory=list)  # times of the short gaps
    damage: list[Damage] = field(default_factory=list)


def condition(
    components: Sequence[Sequence[Segment]],
    start: float,
    end: float,
    rate_hz: int,
    bridge_s: float,
    find_dead: bool = False,
) -> tuple[Recording, list[ChannelState]]:
    """Grid, clean, difference and resample the segments of the vertical and the two horizontals.

    Return the recording, over the part of the span that they reach, and each component's state. `start` and
    `end` are seconds since 1970. Gaps of up to `bridge_s` are interpolated. The states' `dead` spans are
    looked for only with `find_dead`.
    """
    frame_s = FRAME_SAMPLES / rate_hz
    everything = [segment for segments in components for segment in segments]
    start = max(start, min((segment.start for segment in everything), default=start))
    end = min(end, max((segment.end for segment in everything), default=start))
    first_frame = math.floor(start / frame_s)
    n_frames = max(1, math.ceil(end / frame_s) - first_frame)
    steps = np.empty((3, n_frames * FRAME_SAMPLES), np.float32)
    recording = Recording(rate_hz, first_frame, steps, np.zeros((3, n_frames), bool))
    states = [ChannelState() for _ in components]
    for row, (segments, state) in enumerate(zip(components, states)):
        strips = place(segments, start, end, rate_hz)
        written = [
            span for strip in strips for span in _add_strip(recording, row, strip, bridge_s, find_dead, state)
        ]
        for gap in subtract([(0, steps.shape[1])], written):
            steps[row, slice(*gap)] = 0
        _mark_valid(recording, row, state.usable, bridge_s)
    if any(segment.samples.dtype.kind == "f" for segment in everything):
        peak = max(float(steps.max()), -float(steps.min()))
        if peak and not 1 <= peak <= _LARGEST_PEAK:
            _, exponent = math.frexp(peak)
            np.ldexp(steps, _RESCALED_PEAK_BITS - exponent, out=steps)  # a power of two is exact
            recording.gain = math.ldexp(1, _RESCALED_PEAK_BITS - exponent)
    return recording, states


def _add_strip(
    recording: Recording, row: int, strip: Strip, bridge_s: float, find_dead: bool, state: ChannelState
) -> list[Run]:
    """Return the spans of the row's samples that were written."""

    def times(indices: ArrayLike) -> np.ndarray:
        return (strip.first + np.array(indices)) / float(strip.rate_hz) + strip.lag_s

    state.filled += map(tuple, times(cleaning.drop_fills(strip)).tolist())
    state.bridged += times(cleaning.bridge(strip, round(bridge_s * strip.rate_hz))).tolist()
    usable = times(strip.present)
    state.usable += map(tuple, usable.tolist())
    if find_dead:
        state.dead += map(tuple, times(digitiser_noise(strip)).tolist())

    steps = cleaning.differences(strip)
    cleaning.remove_spikes(steps, strip.first)
    steps, first = resample(steps, strip.first, recording.rate_hz / strip.rate_hz)
    first += round(strip.lag_s * recording.rate_hz) - recording.first_frame * FRAME_SAMPLES
    bounds = np.rint((usable - recording.start) * recording.rate_hz).astype(int)
    written = bounds.clip(max(first, 0), min(first + len(steps), recording.steps.shape[1])).tolist()
    for begin, stop in written:
        recording.steps[row, begin:stop] = steps[begin - first : stop - first]
    return written


def _mark_valid(recording: Recording, row: int, usable: list[Span], bridge_s: float) -> None:
    usable[:] = union(usable, slack=bridge_s)
    for start, end in usable:
        first = math.ceil((start - recording.start) / recording.frame_s + _FRAME_SLACK)
        stop = math.floor((end - recording.start) / recording.frame_s + _FRAME_SLACK)
        recording.valid[row, max(first, 0) : max(stop, 0)] = True
