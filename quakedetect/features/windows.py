"""The feature vectors that the networks see. extract and detect both come through here.

A window is a row of bins that widen away from its centre. Every energy is divided by the energy of its
band at the centre, so that gain, units and most of the instrument response drop out.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quakedetect.config import FRAME_SAMPLES, FeatureSettings
from quakedetect.features.frames import band_kernel
from quakedetect.features.pyramid import TINY, Pyramid
from quakedetect.waveforms.filtering import BlockFilter
from quakedetect.waveforms.recording import Recording

_BITS_OF_ONE = 127 << 23
_LOG_RANGE = 24 << 23  # 72 dB each way
_LOG_SCALE = 0.28 / (1 << 23)
_FINE_BINS, _FINE_WIDTH, _FINE_START = 24, 3, -33  # samples round the picker's centre


@dataclass(frozen=True)
class Layout:
    """Bins in frames from the centre. The last one is the reference and is not a feature."""

    widths: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, inner: list[int], repeats: int, reach: float, reference: tuple[int, int]) -> "Layout":
        side = list(inner)
        while sum(side) + (width := inner[-1] * 2 ** (1 + (len(side) - len(inner)) // repeats)) / 2 < reach:
            side.append(width)
        widths = np.array(side[::-1] + side)
        starts = np.cumsum(widths) - widths - sum(side)
        return cls(np.append(widths, reference[0]), np.append(starts, reference[1]))

    @property
    def reach_frames(self) -> int:
        """How far from the centre a window can look."""
        return int(self.widths.max() // 2 - self.starts.min())


@cache
def layouts(settings: FeatureSettings) -> tuple[Layout, Layout, Layout]:
    """The layouts of the detector, the scout and the picker."""
    reach = settings.window_s / settings.frame_s / 2
    return (
        Layout.of([4] * 4, 2, reach, (64, -32)),
        Layout.of([2] * 3, 1, 70, (16, -4)),
        Layout.of([1] * 4 + [2] * 2, 3, reach, (16, -4)),
    )


def reach_frames(settings: FeatureSettings) -> int:
    return max(layout.reach_frames for layout in layouts(settings))


class Windows:
    """Cuts windows from one recording. A window's centre is the start of an absolute frame inside it."""

    def __init__(self, recording: Recording, settings: FeatureSettings) -> None:
        self.recording, self.settings = recording, settings
        self._detector, self._scout, self._picker = layouts(settings)
        widest = max(int(layout.widths.max()) for layout in layouts(settings))
        self.pyramid = Pyramid(recording, settings, widest, reach_frames(settings))

    def detector_grid(self) -> np.ndarray:
        """The centres on the absolute grid of hops that have data within half a hop."""
        hop, first = self.settings.hop_frames, self.recording.first_frame
        centres = np.arange(-(-first // hop) * hop, first + self.recording.n_frames, hop)
        near = [self.recording.has_data(centres + shift) for shift in (0, -hop // 2, hop // 2)]
        return centres[np.any(near, axis=0)]

    def for_detector(self, centres: np.ndarray) -> np.ndarray:
        return self._binned(self._detector, centres, 0).T

    def for_scout(self, centres: np.ndarray) -> np.ndarray:
        return self._binned(self._scout, centres, 0).T

    def for_picker(self, centres: np.ndarray) -> np.ndarray:
        features = self._binned(self._picker, centres, 4 * _FINE_BINS)
        features[-4 * _FINE_BINS :] = self._fine(centres).T
        return features.T

    def _binned(self, layout: Layout, centres: np.ndarray, spare_rows: int) -> np.ndarray:
        """Shape (features, windows), which gives NumPy long inner loops."""
        pyramid, n_bins = self.pyramid, len(layout.widths) - 1
        gathered = pyramid.table.take(
            pyramid.columns(layout.widths, layout.starts[:, None] + centres), axis=1
        )
        n_binned = len(gathered) * n_bins
        features = np.empty((n_binned + pyramid.n_bands + spare_rows, len(centres)), np.float32)
        binned = features[:n_binned].reshape(len(gathered), n_bins, len(centres))

        energy, shares = pyramid.split(gathered[:, -1])
        reference = energy.sum(axis=0) / np.maximum(shares.sum(axis=0), 0.5) + TINY
        energy, shares = pyramid.split(gathered[:, :-1])
        ratios, missing = pyramid.split(binned)
        widths = layout.widths[:-1, None].astype(np.float32)
        with np.errstate(over="ignore"):
            np.multiply(energy, 1 / reference[:, None], out=ratios)
        ratios *= (1 / np.maximum(shares, 0.5))[:, None]
        ratios += (shares == 0).astype(np.float32)[:, None]
        _compress(ratios)
        np.multiply(widths - shares, 0.5 / widths, out=missing)

        # Mean against root-mean-square amplitude tells footsteps and rattles from steady shaking.
        total = energy[:, pyramid.n_bands // 2 :].sum(axis=(0, 1)) * np.ceil(shares.max(axis=0))
        binned[-1] = 3 * (1 - (gathered[-1, :-1] + TINY**0.5) / np.sqrt(total + TINY))
        spectrum = np.log(reference)
        features[n_binned:][: pyramid.n_bands] = 0.2 * (spectrum - spectrum.mean(axis=0)).clip(-12, 12)
        return features

    def _fine(self, centres: np.ndarray) -> np.ndarray:
        """Energy in bins of a few samples, broad-band and low-passed, for timing the onset."""
        recording, low_pass = self.recording, _fine_filter()
        length = len(low_pass.matrix)
        local = centres - recording.first_frame
        steps = recording.steps
        if steps.shape[1] < length:
            steps = np.pad(steps, ((0, 0), (0, length)))
        firsts = local * FRAME_SAMPLES + _FINE_START - low_pass.lead
        snippets = sliding_window_view(steps, length, axis=1)[:, firsts.clip(0, steps.shape[1] - length)]
        for row in np.flatnonzero((firsts < 0) | (firsts > steps.shape[1] - length)):
            indices = firsts[row] + np.arange(length)
            snippets[:, row] = steps.take(indices, axis=1, mode="clip") * (
                indices == indices.clip(0, steps.shape[1] - 1)
            )
        low = np.square(snippets.reshape(-1, length) @ low_pass.matrix).reshape(3, -1, 2, _FINE_BINS)
        broad = np.square(snippets[..., low_pass.lead :]).reshape(-1, _FINE_WIDTH) @ np.ones(
            _FINE_WIDTH, np.float32
        )
        energy = np.stack([low[:, :, 0] + low[:, :, 1], broad.reshape(3, -1, _FINE_BINS)], axis=2)
        valid = recording.valid.take(local, axis=1, mode="clip").astype(np.float32)[..., None, None]
        counts = np.stack([valid[0], valid[1] + valid[2]], axis=1)
        groups = np.stack([energy[0], energy[1] + energy[2]], axis=1) / np.maximum(counts, 1)
        groups /= groups.mean(axis=(1, 3), keepdims=True) + TINY
        _compress(groups)
        return (groups * np.minimum(counts, 1)).reshape(len(centres), 4 * _FINE_BINS)


def _compress(ratios: np.ndarray) -> None:
    """Replace float32 ratios by their clipped and scaled logarithms.

    A float's bits, read as an integer, are its binary logarithm with straight lines between the powers of
    two. That serves a network as well as the true logarithm, at a fifth of the cost.
    """
    bits = ratios.view(np.int32)
    bits -= _BITS_OF_ONE
    np.maximum(bits, -_LOG_RANGE, out=bits)
    np.minimum(bits, _LOG_RANGE, out=bits)
    np.multiply(bits.astype(np.float32), _LOG_SCALE, out=ratios)


@cache
def _fine_filter() -> BlockFilter:
    kernel = band_kernel(0.02, 0.16)
    ends = _FINE_WIDTH * np.arange(1, _FINE_BINS + 1)
    return BlockFilter.of(
        [(end - len(kernel), part) for part in (kernel.real, kernel.imag) for end in ends], 1
    )


def scout_size(settings: FeatureSettings) -> int:
    n_bands = len(settings.bands_hz)
    return (2 * n_bands + 3) * (len(layouts(settings)[1].widths) - 1) + n_bands
