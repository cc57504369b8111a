"""The feature vectors that the networks see. extract and detect both come through here.

A window is a row of bins that widen away from its centre. Every energy is divided by the energy of its
band at the centre, so that gain, units and most of the instrument response drop out.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from quakedetect.config import FRAME_SAMPLES, FeatureSettings
from quakedetect.features.bins import FINE_BINS, FINE_WIDTH, copy_snippets, fill_bins, fill_fine_bins
from quakedetect.features.frames import band_kernel
from quakedetect.features.pyramid import N_EXTRA_ROWS, Pyramid
from quakedetect.waveforms.filtering import BlockFilter
from quakedetect.waveforms.recording import Recording

_FINE_START = -33  # samples from the picker's centre
_FINE_BAND = (0.02, 0.16)  # of the low-passed fine bins, in cycles per sample
_N_FINE_FEATURES = 4 * FINE_BINS  # vertical and horizontal, each low-passed and broad-band


@dataclass(frozen=True)
class Layout:
    """Bins in frames from the centre. The last one is the reference and is not a feature."""

    widths: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(
        cls, inner: list[int], repeats: int, reach: float, reference_width: int, reference_start: int
    ) -> Layout:
        """Bins of the `inner` widths on each side, then doubling every `repeats` out to `reach`."""
        side = list(inner)
        while sum(side) + (width := inner[-1] * 2 ** (1 + (len(side) - len(inner)) // repeats)) / 2 < reach:
            side.append(width)
        widths = np.array(side[::-1] + side)
        starts = np.cumsum(widths) - widths - sum(side)
        return cls(np.append(widths, reference_width), np.append(starts, reference_start))

    def size(self, n_bands: int) -> int:
        """The number of features that the bins give."""
        return (2 * n_bands + N_EXTRA_ROWS) * (len(self.widths) - 1) + n_bands

    @property
    def reach_frames(self) -> int:
        """How far from the centre a window can look."""
        return int(self.widths.max() // 2 - self.starts.min())


class Layouts(NamedTuple):
    """The layout of each network's window."""

    detector: Layout
    scout: Layout
    picker: Layout


@cache
def layouts(settings: FeatureSettings) -> Layouts:
    """The layouts for a window length. The scout's does not depend on it."""
    reach = settings.window_s / settings.frame_s / 2
    return Layouts(
        detector=Layout.of([4] * 4, repeats=2, reach=reach, reference_width=64, reference_start=-32),
        scout=Layout.of([2] * 3, repeats=1, reach=70, reference_width=16, reference_start=-4),
        picker=Layout.of([1] * 4 + [2] * 2, repeats=3, reach=reach, reference_width=16, reference_start=-4),
    )


def reach_frames(settings: FeatureSettings) -> int:
    """How far from its centre any network's window can look."""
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
        """The detector's features (centres, features), float32, at absolute frames."""
        return self._binned(self._detector, centres, 0).T

    def for_scout(self, centres: np.ndarray) -> np.ndarray:
        """The scout's features (centres, features), float32, at absolute frames."""
        return self._binned(self._scout, centres, 0).T

    def for_picker(self, centres: np.ndarray) -> np.ndarray:
        """The picker's features (centres, features), float32, at absolute frames; fine bins last."""
        features = self._binned(self._picker, centres, _N_FINE_FEATURES)
        features[-_N_FINE_FEATURES:] = self._fine(centres).T
        return features.T

    def _binned(self, layout: Layout, centres: np.ndarray, spare_rows: int) -> np.ndarray:
        """Shape (features, windows), which gives NumPy long inner loops."""
        pyramid = self.pyramid
        columns = pyramid.columns(layout.widths, layout.starts, centres)
        features = np.empty((layout.size(pyramid.n_bands) + spare_rows, len(centres)), np.float32)
        fill_bins(pyramid.table, columns, layout.widths.astype(np.float32), features)
        return features

    def _fine(self, centres: np.ndarray) -> np.ndarray:
        """Energy in bins of a few samples, broad-band and low-passed, for timing the onset."""
        recording, low_pass = self.recording, _fine_filter()
        local = centres - recording.first_frame
        snippets = np.zeros((len(centres), 3, len(low_pass.matrix)), np.float32)
        copy_snippets(recording.steps, local * FRAME_SAMPLES + _FINE_START - low_pass.lead, snippets)
        low = (snippets.reshape(-1, len(low_pass.matrix)) @ low_pass.matrix).reshape(-1, 3, 2 * FINE_BINS)
        features = np.zeros((len(centres), 2, 2, FINE_BINS), np.float32)
        fill_fine_bins(snippets, low, recording.valid.take(local, axis=1, mode="clip"), features)
        return features.reshape(len(centres), _N_FINE_FEATURES)


@cache
def _fine_filter() -> BlockFilter:
    kernel = band_kernel(*_FINE_BAND)
    ends = [FINE_WIDTH * number for number in range(1, FINE_BINS + 1)]
    return BlockFilter.of(
        [(end - len(kernel), part) for part in (kernel.real, kernel.imag) for end in ends], 1
    )


def scout_size(settings: FeatureSettings) -> int:
    """The number of features in a scout's window."""
    return layouts(settings).scout.size(len(settings.bands_hz))
