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
    sums: np.ndarray  # (bands, outputs of a frame): adds squared outputs into bands

    @classmethod
    def of(cls, bands: list[tuple[float, float]], rows: slice, frame_samples: int, n_frames: int) -> "_Stage":
        """One block of the filter spans `n_frames`."""
        kernels, owners = [], []
        for band, corners in enumerate(bands[rows]):
            kernel = band_kernel(*corners)
            per_frame = math.ceil(1.6 * frame_samples / len(kernel))
            for output in range(per_frame):
                first = round((output + 1) * frame_samples / per_frame) - len(kernel)
                kernels += [(first, part / math.sqrt(per_frame)) for part in (kernel.real, kernel.imag)]
                owners += [band, band]
        block = [
            (first + frame * frame_samples, taps) for frame in range(n_frames) for first, taps in kernels
        ]
        sums = np.arange(len(bands[rows]))[:, None] == owners
        return cls(rows, BlockFilter.of(block, n_frames * frame_samples), sums.astype(np.float32))

    def write_energy(self, signals: list[np.ndarray], energy: np.ndarray) -> None:
        total, *others = (np.square(outputs, out=outputs) for outputs in map(self.filter, signals))
        for squares in others:
            total += squares
        np.matmul(
            self.sums, total.reshape(-1, self.sums.shape[1])[: energy.shape[1]].T, out=energy[self.rows]
        )


@cache
def _filter_bank(settings: FeatureSettings) -> tuple[_Stage | None, BlockFilter, _Stage | None]:
    bands = [
        (low / settings.sampling_rate_hz, high / settings.sampling_rate_hz) for low, high in settings.bands_hz
    ]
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
    """Write the energies to `out`, shape (2, bands, frames). Summing the horizontals hides their azimuth."""
    fast, decimator, slow = _filter_bank(settings)
    for energy, rows in zip(out, ((0,), (1, 2))):
        signals = [recording.steps[row] for row in rows if recording.valid[row].any()]
        if signals and fast:
            fast.write_energy(signals, energy)
        if signals and slow:
            slow.write_energy([decimator(signal).ravel() for signal in signals], energy)
