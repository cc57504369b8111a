"""Building blocks of made-up and altered waveforms: random numbers, causal filters and envelopes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from quakedetect.config import FRAME_SAMPLES, FeatureSettings
from quakedetect.features.pyramid import TINY
from quakedetect.waveforms.recording import Recording

_SCENE_UNIT_SAMPLES, _FEWEST_SCENE_UNITS = 2560, 5  # a whole number of frames, and quick to transform
_HIGHEST_CORNER = 0.45  # of the sampling rate: the bilinear transform fails at the Nyquist frequency
# Band levels come from short spectra.
_LEVEL_SAMPLES = 128
_LEVEL_LEAD_SAMPLES = 24  # before the time asked for, so that the taper does not hide an onset
_OCTAVE_STARTS, _OCTAVES_END = [2, 4, 8, 16, 32], 58  # in frequency bins


@dataclass
class Synthesiser:
    """Random numbers and filters for scenes: three-component signals of one length, from time zero.

    Filters are complex responses at `frequencies_hz`, to be multiplied with a signal's spectrum.
    """

    settings: FeatureSettings
    rng: np.random.Generator

    @cached_property
    def n_samples(self) -> int:
        """A scene's length: at least two windows, so that its middle sees no edge."""
        units = math.ceil(2 * self.settings.window_s * self.rate_hz / _SCENE_UNIT_SAMPLES)
        return _SCENE_UNIT_SAMPLES * max(_FEWEST_SCENE_UNITS, units)

    @property
    def rate_hz(self) -> int:
        """The sampling rate."""
        return self.settings.sampling_rate_hz

    @property
    def length_s(self) -> float:
        """A scene's duration."""
        return self.n_samples / self.rate_hz

    @cached_property
    def times(self) -> np.ndarray:
        """The time of each sample (samples,), in seconds."""
        return np.arange(self.n_samples, dtype=np.float32) / self.rate_hz

    @cached_property
    def frequencies_hz(self) -> np.ndarray:
        """The frequencies of a scene's real FFT."""
        return fft.rfftfreq(self.n_samples, 1 / self.rate_hz).astype(np.float32)

    @cached_property
    def difference(self) -> np.ndarray:
        """The spectrum of taking each sample minus the one before."""
        return (1 - np.exp(-2j * np.pi * self.frequencies_hz / self.rate_hz)).astype(np.complex64)

    @cached_property
    def _laplace_hz(self) -> np.ndarray:
        # The bilinear transform keeps analogue filters causal up to the Nyquist frequency.
        angles = np.pi * self.frequencies_hz.astype(np.float64) / self.rate_hz * 0.99999
        return (1j * self.rate_hz / np.pi * np.tan(angles)).astype(np.complex64)

    def recording(self, steps: np.ndarray) -> Recording:
        """Wrap steps (3, samples) as a recording without gaps."""
        valid = np.ones((3, self.n_samples // FRAME_SAMPLES), bool)
        return Recording(self.rate_hz, 0, steps.astype(np.float32, copy=False), valid)

    def chance(self, probability: float) -> bool:
        """Draw True with this probability."""
        return self.rng.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        """Draw a number between two positive bounds, uniformly in the logarithm."""
        return math.exp(self.rng.uniform(math.log(low), math.log(high)))

    def log_normal(self, median: float, log_spread: float) -> float:
        """Draw a number whose natural logarithm has the standard deviation `log_spread`."""
        return median * math.exp(self.rng.normal(0, log_spread))

    def white(self, length: int | None = None) -> np.ndarray:
        """Gaussian white noise (3, length) of unit variance; by default a scene long."""
        return self.rng.standard_normal((3, length or self.n_samples), np.float32)

    def white_spectrum(self) -> np.ndarray:
        """The complex spectrum (3, frequencies) of white noise."""
        return self.white(2 * len(self.frequencies_hz)).view(np.complex64)

    def drifting_gain(self, log_spread: float, period_s: float, length: int | None = None) -> np.ndarray:
        """A gain (length,) about one, log-normal and drawn afresh every `period_s`."""
        length = length or self.n_samples
        step = max(2, round(period_s * self.rate_hz))
        knots = self.rng.normal(0, log_spread, length // step + 2).astype(np.float32)
        ramps = np.diff(knots)[:, None] * (np.arange(step, dtype=np.float32) / step)
        return np.exp((knots[:-1, None] + ramps).ravel()[:length])

    def _scaled(self, corner_hz: float) -> np.ndarray:
        warped_hz = (
            self.rate_hz / math.pi * math.tan(math.pi * min(corner_hz / self.rate_hz, _HIGHEST_CORNER))
        )
        return self._laplace_hz * np.float32(1 / warped_hz)

    def low_pass(self, corner_hz: float, damping: float = 1.0) -> np.ndarray:
        """The response of a causal two-pole low-pass."""
        s = self._scaled(corner_hz)
        return 1 / (1 + s * (2 * damping + s))

    def band_pass(self, centre_hz: float, damping: float) -> np.ndarray:
        """The response of a causal two-pole resonator, with a gain of one at its centre."""
        s = self._scaled(centre_hz)
        return 2 * damping * s / (1 + s * (2 * damping + s))

    def high_pass(self, corner_hz: float, damping: float = 0.7) -> np.ndarray:
        """The response of a causal two-pole high-pass, such as a geophone."""
        return self._scaled(corner_hz) ** 2 * self.low_pass(corner_hz, damping)

    def site(self) -> np.ndarray:
        """A random site response (3, frequencies): a vertical resonance and a horizontal one."""
        vertical, horizontal = (
            1
            + self.rng.exponential(1.5)
            * self.band_pass(self.log_uniform(1.5, 30), self.log_uniform(0.06, 0.6))
            for _ in range(2)
        )
        return np.stack([vertical, horizontal, horizontal])

    def ringing(self) -> np.ndarray:
        """The response (3, frequencies) of soft or fluid-filled ground: a few modes that outlast a pulse."""
        centre_hz = self.log_uniform(1.7, 14)
        response = np.full((3, 1), self.log_uniform(0.03, 1), np.complex64)
        for _ in range(self.rng.integers(1, 4)):
            mode = self.band_pass(self.log_normal(centre_hz, 0.35), self.log_uniform(0.03, 0.4))
            response = response + mode * self.rng.lognormal(0, 0.4, (3, 1)).astype(np.float32)
        return response

    def band_levels(self, steps: np.ndarray, time: float | None = None) -> np.ndarray:
        """The power (5,) by octave of steps (3, samples): just after `time`, or else their median."""
        size = _LEVEL_SAMPLES
        if time is None:
            pieces = steps[:, : steps.shape[1] // size * size].reshape(3, -1, size)[:, ::4]
        else:
            first = min(max(0, round(time * self.rate_hz) - _LEVEL_LEAD_SAMPLES), steps.shape[1] - size)
            pieces = steps[:, None, first : first + size]
        power = np.square(np.abs(fft.rfft(pieces * np.hanning(size)))).sum(axis=0)
        return np.median(np.add.reduceat(power[:, :_OCTAVES_END], _OCTAVE_STARTS, axis=1), axis=0) + TINY

    def gain_for(self, ratio: float, signal_levels: np.ndarray, noise_levels: np.ndarray) -> float:
        """The gain that puts a signal `ratio` times above the noise, in amplitude, in its best band."""
        return ratio / math.sqrt((signal_levels / noise_levels).max())


def unit_peak(steps: np.ndarray) -> np.ndarray:
    """A copy scaled so that its largest absolute value is one; zeros stay zeros."""
    return steps / (np.abs(steps).max() or 1)
