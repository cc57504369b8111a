"""Changes to a recorded waveform that need no random numbers."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from quakedetect.config import FRAME_SAMPLES
from quakedetect.core.spans import Span
from quakedetect.dataset.examples import Example, LabelledArrival
from quakedetect.waveforms.resampling import resample

_SHORTEST_S_MINUS_P_S = 0.3  # three frames: the picker cannot part closer onsets
_S_FADE_IN_S = 0.12  # before its pick, which may be late


def brought_closer(example: Example, share: float) -> Example:
    """A recorded event whose S, and all that follows it, comes after only `share` of its S-P time.

    An event that lacks either pick, or would have them too close to tell apart, is returned unchanged.
    """
    recording, arrival = example.recording, example.arrivals[0]
    if arrival.p is None or arrival.s is None or share * (arrival.s - arrival.p) < _SHORTEST_S_MINUS_P_S:
        return example
    cut_frames = int((1 - share) * (arrival.s - arrival.p) / recording.frame_s)
    cut, cut_s = cut_frames * FRAME_SAMPLES, cut_frames * recording.frame_s
    if not cut:
        return example
    s = arrival.s - cut_s
    lag_s = recording.start + np.arange(recording.steps.shape[1] - cut) / recording.rate_hz - s
    # The P's coda dies away under the S.
    late = np.interp(lag_s, [-_S_FADE_IN_S, 0], [0, 1]).astype(np.float32)
    early = np.interp(lag_s, [-_S_FADE_IN_S, 0, max(cut_s - _S_FADE_IN_S, 0.01)], [1, 0.8, 0])
    steps = recording.steps[:, :-cut] * early.astype(np.float32) + recording.steps[:, cut:] * late
    before = lag_s[::FRAME_SAMPLES] < 0
    valid = np.where(before, recording.valid[:, :-cut_frames], recording.valid[:, cut_frames:])

    def moved(spans: list[Span]) -> list[Span]:
        return [(min(a, max(s, a - cut_s)), min(b, max(s, b - cut_s))) for a, b in spans]

    return Example(
        replace(recording, steps=steps, valid=valid),
        [LabelledArrival.picked(arrival.type, arrival.p, s)],
        moved(example.quiet),
        moved(example.complete),
    )


def stretched(steps: np.ndarray, scale: Fraction) -> np.ndarray:
    """Steps (3, samples) that take `scale` times as long."""
    return np.stack([resample(row, 0, scale)[0][: int(len(row) * scale)] for row in steps])


def clipped(steps: np.ndarray, share_of_peak: float) -> np.ndarray:
    """Steps (3, samples) whose samples stop at a share of their peak, but well above the usual level."""
    samples = np.cumsum(steps - steps.mean(axis=1, keepdims=True), axis=1, dtype=np.float64)
    samples -= np.median(samples, axis=1, keepdims=True)
    rail = max(share_of_peak * np.abs(samples).max(), 3 * np.percentile(np.abs(samples), 60, axis=1).max())
    return np.diff(samples.clip(-rail, rail), prepend=samples[:, :1]).astype(np.float32)
