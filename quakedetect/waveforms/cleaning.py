"""Finding gaps in disguise, and mending what can be mended."""

import numpy as np

from quakedetect.spans import runs
from quakedetect.waveforms.placing import Strip

FILL_S = 0.5  # a constant or a straight line this long is a filled gap
_SPIKE_BLOCK, _SPIKE_RATIO, _SPIKE_REACH = 16, 6.0, 3


def find_fills(strip: Strip) -> np.ndarray:
    """Mark the samples that stand in for missing data: NaN, -2^31, a constant or a straight line."""
    samples = strip.samples
    filled = np.zeros(len(samples), bool)
    if not (samples.min() > 1 - 2**31 and samples.max() < 1e30):
        filled = ~(np.abs(samples, dtype=np.float64) < 1e30) | (samples == -(2**31)) | (samples == 1 - 2**31)
        samples[filled] = 0
    block = max(12, round(FILL_S * strip.rate_hz / 2))
    skip = -strip.first % block
    blocks = samples[skip : skip + (len(samples) - skip) // block * block].reshape(-1, block)
    # Three probes in each block rule out nearly all real data cheaply.
    half = (block - 1) // 2
    left, middle, right = (blocks[:, column].astype(np.float64) for column in (0, half, 2 * half))
    counts = samples.dtype.kind == "i" or bool((middle == np.rint(middle)).all())
    rounding = np.maximum(np.maximum(np.abs(left), np.abs(right)) * _precision(samples), counts)
    suspects = np.flatnonzero(np.abs(left - 2 * middle + right) <= 2 * rounding)
    straight = np.zeros(len(blocks), bool)
    straight[suspects] = np.ptp(np.diff(blocks[suspects].astype(np.float64)), axis=1) <= rounding[suspects]
    straight &= strip.present[skip::block][: len(blocks)] | strip.present[skip + block - 1 :: block]
    for first_block, end_block in runs(straight).tolist():
        span = skip + first_block * block, skip + end_block * block
        for first, end in _straight_runs(samples, *span, block, rounding[first_block:end_block].max()):
            filled[first:end] |= not _is_real(strip, first, end)
    return filled & strip.present


def _precision(samples: np.ndarray) -> float:
    return 0.0 if samples.dtype.kind == "i" else 4 * float(np.finfo(samples.dtype).eps)


def _straight_runs(samples: np.ndarray, first: int, end: int, block: int, rounding: float) -> list[list[int]]:
    """The exact ends of the straight stretches that whole blocks have pointed to."""
    first = max(0, first - block)
    bends = np.abs(np.diff(samples[first : end + block].astype(np.float64), 2))
    found = runs(bends <= rounding) + np.array([first, first + 2])
    return found[found[:, 1] - found[:, 0] >= 2 * block].tolist()


def _is_real(strip: Strip, first: int, end: int) -> bool:
    """Whether a short flat stretch is a clipped peak, or the stillness of a coarse digitiser."""
    reach = round(2 * strip.rate_hz)
    around = np.r_[max(0, first - reach) : first, end : min(len(strip.samples), end + reach)]
    nearby = strip.samples[around[strip.present[around]]].astype(np.float64)
    if end - first > 3 * reach or len(nearby) < reach / 2:
        return False
    level = float(strip.samples[(first + end) // 2])
    clipped = level != 0 and level in (nearby.min(), nearby.max()) and np.ptp(nearby) > abs(level)
    steps = np.abs(np.diff(nearby))
    coarse = steps.any() and np.median(steps) <= steps[steps > 0].min()
    return bool(clipped or coarse)


def bridge(strip: Strip, longest: int) -> np.ndarray:
    """Interpolate inner gaps of up to `longest` samples, in place; return where each begins."""
    gaps = runs(~strip.present)
    gaps = gaps[(gaps[:, 1] - gaps[:, 0] <= longest) & (gaps[:, 0] > 0) & (gaps[:, 1] < len(strip.present))]
    if len(gaps):
        missing = np.concatenate([np.arange(first, end) for first, end in gaps.tolist()])
        shores = np.unique(gaps - np.array([1, 0]))
        strip.samples[missing] = np.interp(missing, shores, strip.samples[shores])
        strip.present[missing] = True
    return gaps[:, 0]


def differences(strip: Strip) -> np.ndarray:
    """Each sample minus the one before, and zero where either is missing.

    Differencing before the cast to float32 removes any offset exactly, and leaves no step at a gap.
    """
    steps = np.empty(len(strip.samples), np.float32)
    np.subtract(strip.samples[1:], strip.samples[:-1], out=steps[1:], casting="unsafe")
    valid = np.concatenate(([False], strip.present[1:] & strip.present[:-1]))
    np.copyto(steps, 0, where=~valid)
    return steps


def remove_spikes(steps: np.ndarray, first: int) -> None:
    """Flatten, in place, jumps that tower over both their past and their future: spikes and offsets."""
    skip = -first % _SPIKE_BLOCK
    blocks = steps[skip : skip + (len(steps) - skip) // _SPIKE_BLOCK * _SPIKE_BLOCK].reshape(-1, _SPIKE_BLOCK)
    sizes = np.abs(blocks) @ np.ones(_SPIKE_BLOCK, np.float32)
    suspects = 3 + np.flatnonzero(sizes[3:-3] > 1.5 * np.maximum(sizes[1:-5], sizes[5:-1]))
    magnitudes = np.abs(blocks[suspects])
    peaks = magnitudes.argmax(axis=1)
    heights = magnitudes[np.arange(len(peaks)), peaks]
    tall = heights * _SPIKE_BLOCK > _SPIKE_RATIO * np.maximum(sizes[suspects - 2], sizes[suspects + 2])
    centres = (skip + suspects * _SPIKE_BLOCK + peaks)[tall]
    flank = np.arange(_SPIKE_REACH + 1, 3 * _SPIKE_BLOCK)
    around = np.abs(steps[centres[:, None] + np.r_[-flank, flank]])
    lone = (heights[tall] > _SPIKE_RATIO * around.max(axis=1, initial=0)) & around.any(axis=1)
    for centre in centres[lone].tolist():
        shores = [centre - _SPIKE_REACH - 1, centre + _SPIKE_REACH + 1]
        core = np.arange(shores[0] + 1, shores[1])
        line = np.interp(core, shores, steps[shores])
        outlying = np.abs(steps[core] - line) > 3 * np.abs(steps[centre + flank] - steps[shores[1]]).mean()
        steps[core[outlying]] = line[outlying]
