"""Whether a labelled arrival can be seen above the noise."""

from typing import NamedTuple

import numpy as np

from quakedetect.dataset.examples import LabelledArrival
from quakedetect.features.onsets import LOUDNESS_STRIDE, loudness
from quakedetect.features.pyramid import LEAST_SHARE, TINY
from quakedetect.features.windows import Windows

VISIBLE_PROMINENCE = 0.8  # at which a station plainly shows something
_VISIBLE_RATIOS = (16.0, 2.5)  # of energy over the calm before, in the lowest and the highest band
_CALM_FRAMES, _CALM_LEAD_FRAMES = 32, 36  # the calm's length, and its start before the first onset
_ONSET_FRAMES = 8  # after an onset, in which its energy is measured
_CALM_PERCENTILE = 25  # of a recording's loudness: low enough to stay clear of the event itself
_SLACK_S = 1  # round an arrival's span, which may be a single instant


class Peak(NamedTuple):
    """The loudest moment of an arrival."""

    prominence: float  # above the calm round it, in natural-log energy; -inf without data
    time: float


def loudest_moment(windows: Windows, arrival: LabelledArrival) -> Peak:
    """Find the peak of loudness within the arrival's span, in the recording that `windows` cuts."""
    start, end = arrival.span
    levels = loudness(windows.pyramid)
    frames = windows.pyramid.first_frame + (np.arange(len(levels)) + 1) * LOUDNESS_STRIDE
    times = frames * windows.recording.frame_s
    known = np.isfinite(levels)
    inside = np.flatnonzero(known & (times > start - _SLACK_S) & (times < end + _SLACK_S))
    if not len(inside):
        return Peak(-np.inf, start)
    peak = inside[levels[inside].argmax()]
    return Peak(float(levels[peak] - np.percentile(levels[known], _CALM_PERCENTILE)), float(times[peak]))


def visible_part(arrival: LabelledArrival, windows: Windows) -> LabelledArrival | None:
    """The arrival without the onsets that noise or a lost component hides, which could only teach guessing.

    Return None if no onset can be seen.
    """
    if not arrival.onsets:
        return arrival  # it may fill the whole scene, which leaves no calm to compare with
    recording, pyramid = windows.recording, windows.pyramid
    frames = np.rint(np.array([time for _, time in arrival.onsets]) / recording.frame_s).astype(int)
    starts = np.clip(
        [frames[0] - _CALM_LEAD_FRAMES, *frames + 1],
        recording.first_frame,
        recording.first_frame + recording.n_frames,
    )
    widths = np.array([_CALM_FRAMES] + [_ONSET_FRAMES] * len(frames))
    bins = pyramid.columns(widths, starts, np.zeros(1, int))[:, 0]
    energy, shares = pyramid.split(pyramid.table[:, bins])
    calm, at_onsets = np.split(energy / np.maximum(shares, LEAST_SHARE)[:, None], [1], axis=-1)
    # Narrow bands scatter more by chance, so they must rise further.
    needed = np.geomspace(*_VISIBLE_RATIOS, pyramid.n_bands)[:, None]
    ratios = (at_onsets / (needed * calm + TINY)).max(axis=(0, 1)) * recording.has_data(frames)
    seen = {phase: time for (phase, time), ratio in zip(arrival.onsets, ratios) if ratio > 1}
    return arrival._replace(p=seen.get("P"), s=seen.get("S")) if seen else None
