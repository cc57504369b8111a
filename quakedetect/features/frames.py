"""Energy per frame and band, for the vertical and for the horizontals together."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from quakedetect.config import FRAME_SAMPLES, FeatureSettings
from quakedetect.waveforms.filtering import BlockFilter
from quakedetect.waveforms.recording import Recording

_DECIMATION = 5
_BLOCK_FRAMES = 8


def band_kernel(low: float, high: float) -> np.ndarray:
    """A causal complex band-pass, oldest tap first; corners in cycles per sample.

    The squared magnitude of its output is the band's energy, free of the wave's own oscillation.
    """
    length = max(4, round(2 / (high - low)))
    age = (np.arange(length) + 0.5) / length
    envelope = age**1.3 * (1 - age) ** 2.5  # a steep front keeps onsets sharp
    wave = np.exp(1j * np.pi * (low + high) * np.arange(length))
    wave -= np.average(wave, weights=envelope)  # no response to microseisms
    return (envelope * wave / envelope.sum())[::-1]


@dataclass(frozen=True)
class _Stage:
    """The bands that are computed at one sampling rate."""

    rows: slice
    filter: BlockFilter
    sums: np.ndarray  # (frames of a block, bands, outputs): adds squared outputs into frames

    @classmethod
    def of(cls, bands: list[tuple[float, float]], rows: slice, frame_samples: int, n_frames: int) -> "_Stage":
        kernels, cells = [], []
        for band, corners in enumerate(bands[rows]):
            kernel = band_kernel(*corners)
            per_frame = math.ceil(1.6 * frame_samples / len(kernel))
            for output in range(n_frames * per_frame):
                first = round((output + 1) * frame_samples / per_frame) - len(kernel)
                kernels += [(first, kernel.real), (first, kernel.imag)]
                cells += [(output // per_frame, band, 1 / per_frame)] * 2
        sums = np.zeros((n_frames, len(bands[rows]), len(kernels)), np.float32)
        for column, (frame, band, weight) in enumerate(cells):
            sums[frame, band, column] = weight
        return cls(rows, BlockFilter.of(kernels, n_frames * frame_samples), sums)

    def add_energy(self, signal: np.ndarray, energy: np.ndarray) -> None:
        outputs = self.filter(signal)
        np.square(outputs, out=outputs)
        per_block, n_bands, _ = self.sums.shape
        by_frame = (self.sums.reshape(per_block * n_bands, -1) @ outputs.T).reshape(per_block, n_bands, -1)
        for frame, values in enumerate(by_frame):
            target = energy[self.rows, frame::per_block]
            target += values[:, : target.shape[1]]


@cache
def _filter_bank(settings: FeatureSettings) -> tuple[_Stage | None, BlockFilter, _Stage | None]:
    bands = [(low / settings.sampling_rate_hz, high / settings.sampling_rate_hz) for low, high in settings.bands_hz]
    n_slow = next((index for index, (_, high) in enumerate(bands) if high > 0.3 / _DECIMATION), len(bands))
    slowed = [(low * _DECIMATION, high * _DECIMATION) for low, high in bands]
    # The boxcar puts nulls on the frequencies that would fold onto the lowest bands.
    taps = np.convolve(np.sinc(np.arange(-14, 15) * 0.18) * np.kaiser(29, 5), np.ones(_DECIMATION))
    ends = range(_DECIMATION, _BLOCK_FRAMES * FRAME_SAMPLES + 1, _DECIMATION)
    decimator = BlockFilter.of([(end - len(taps), taps * _DECIMATION / taps.sum()) for end in ends], ends[-1])
    fast = _Stage.of(bands, slice(n_slow, None), FRAME_SAMPLES, 2) if n_slow < len(bands) else None
    slow = _Stage.of(slowed, slice(n_slow), FRAME_SAMPLES // _DECIMATION, _BLOCK_FRAMES) if n_slow else None
    return fast, decimator, slow


def band_energy(recording: Recording, settings: FeatureSettings, out: np.ndarray) -> None:
    """Add the energies into `out`, shape (2, bands, frames). Summing the horizontals hides their azimuth."""
    fast, decimator, slow = _filter_bank(settings)
    for row, (steps, valid) in enumerate(zip(recording.steps, recording.valid)):
        if not valid.any():
            continue
        if fast:
            fast.add_energy(steps, out[min(row, 1)])
        if slow:
            slow.add_energy(decimator(steps).ravel(), out[min(row, 1)])
