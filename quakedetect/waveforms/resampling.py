"""Changing the sampling rate with a windowed-sinc filter."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from quakedetect.waveforms.filtering import BlockFilter

_HALF_WIDTH = 10  # in samples of the slower rate
_CUTOFF = 0.44  # of the slower rate: what folds back below it is down by more than 60 dB


@lru_cache(maxsize=64)
def _resampler(ratio: Fraction) -> BlockFilter:
    repeats = max(1, 16 // ratio.numerator)
    n_in, n_out = ratio.denominator * repeats, ratio.numerator * repeats
    stretch = max(1.0, n_in / n_out)
    half_width = _HALF_WIDTH * stretch
    kernels = []
    for output in range(n_out):
        # A difference belongs half a sample before the sample that it is stored with.
        centre = (output - 0.5) * n_in / n_out + 0.5
        taps = np.arange(math.ceil(centre - half_width), math.floor(centre + half_width) + 1)
        distance = taps - centre
        window = np.i0(6.5 * np.sqrt(np.maximum(0, 1 - (distance / half_width) ** 2)))
        weights = np.sinc(2 * _CUTOFF * distance / stretch) * window
        kernels.append((int(taps[0]), weights * (n_in / n_out / weights.sum())))
    return BlockFilter.of(kernels, n_in)


def resample(steps: np.ndarray, first: int, ratio: Fraction) -> tuple[np.ndarray, int]:
    """Resample differences that begin at grid index `first`; return them with their new first index."""
    if ratio == 1:
        return steps, first
    resampler = _resampler(ratio)
    lead = first % resampler.step
    aligned = np.concatenate([np.zeros(lead, np.float32), steps])
    return resampler(aligned).ravel(), int((first - lead) * ratio)
