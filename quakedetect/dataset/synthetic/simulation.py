"""Simulated earthquakes: a Brune source seen through attenuation, scattering and a site.

Each phase is a direct pulse followed by random scattered waves under an envelope. The spreads are wide on
purpose, so that real earthquakes of any region fall inside them.
"""

import math

import numpy as np
from scipy import fft

from quakedetect.dataset.examples import Example, LabelledArrival
from quakedetect.dataset.synthetic.signals import Synthesiser, unit_peak
from quakedetect.inputs.event_types import EARTHQUAKE

QUIET_BEFORE_S = 5.0  # noise ends this long before an event, so that no noise window is centred on its onset
_FEWEST_S_SAMPLES = 200  # that must fit in the scene after the S onset
_TAPER_SAMPLES = 1000  # at the end of a scene, or filtering would wrap the coda round to its start


def earthquake(
    synth: Synthesiser, p_time: float, s_minus_p: float | None = None, large: bool = False
) -> Example:
    """A scene of one earthquake, without noise and with a peak of one.

    `p_time` and `s_minus_p` are in seconds; the latter is drawn if not given. `large` forces a long rupture.
    """
    rng, log_normal = synth.rng, synth.log_normal
    s_minus_p = s_minus_p or (
        synth.log_uniform(0.22, 32) if synth.chance(0.45) else min(30, max(0.3, log_normal(2.3, 0.9)))
    )
    large = large or synth.chance(0.08)
    # In old crust, frequency falls and pulses spread with distance; in volcanoes and basins, at any range.
    # `path_s` is the S-P time at which old crust would scatter the waves as much.
    is_crustal = synth.chance(0.55)
    path_s = s_minus_p * log_normal(1 if is_crustal else 1.6, 0.25 if is_crustal else 0.7)
    corner_hz = log_normal(14 * s_minus_p**-0.3, 0.75) if is_crustal else synth.log_uniform(2, 25)
    loss_hz = log_normal(42 * (1 + s_minus_p) ** -0.5, 0.5) if is_crustal else synth.log_uniform(3.5, 35)
    corner_hz = synth.log_uniform(0.12, 1.5) if large else corner_hz
    rupture_s = log_normal(0.8 / corner_hz, 0.4) if large else 0.0
    p_first = round(p_time * synth.rate_hz)
    s_first = p_first + round(s_minus_p * synth.rate_hz)
    if s_first > synth.n_samples - _FEWEST_S_SAMPLES:
        return earthquake(synth, p_time, s_minus_p / 2)

    horizontal_gain = log_normal(1.15, 0.3)
    p_waves = _p_waves(synth, synth.n_samples - p_first, s_minus_p, path_s, rupture_s)
    s_waves = _s_waves(synth, synth.n_samples - s_first, path_s, rupture_s) * log_normal(2.5, 0.65)
    # High frequencies die first, so the coda passes to a duller wavelet.
    late = 1 - _decay(synth, s_waves.shape[1], log_normal(1.5 + 0.8 * path_s + rupture_s, 0.6))
    series = np.zeros((3, 3, synth.n_samples), np.float32)
    series[0, :, p_first:], series[1, :, s_first:], series[2, :, s_first:] = (
        p_waves,
        s_waves * (1 - late),
        s_waves * late,
    )
    series[:, 1:] *= horizontal_gain
    series[..., -_TAPER_SAMPLES:] *= np.linspace(1, 0, _TAPER_SAMPLES, dtype=np.float32) ** 2

    s_corner_hz, s_loss_hz = corner_hz * rng.uniform(0.55, 1), loss_hz * rng.uniform(0.45, 1)
    p_wavelet, s_wavelet = _wavelet(synth, corner_hz, loss_hz), _wavelet(synth, s_corner_hz, s_loss_hz)
    dull_wavelet = s_wavelet * synth.low_pass(
        min(s_corner_hz + 3, s_loss_hz) * synth.log_uniform(0.6, 3), 0.8
    )
    p_spectrum, s_spectrum, coda_spectrum = fft.rfft(series)
    spectrum = p_spectrum * p_wavelet + s_spectrum * s_wavelet + coda_spectrum * dull_wavelet
    ground = synth.ringing() if synth.chance(0.1 if is_crustal else 0.45) else synth.site()
    steps = fft.irfft(spectrum * (ground * synth.difference))

    # An analyst marks the first visible motion, which comes a moment after the first nonzero sample.
    p, s = (p_first + 0.5) / synth.rate_hz, (s_first + 1) / synth.rate_hz
    arrival = LabelledArrival.picked(EARTHQUAKE, p, s)
    return Example(
        synth.recording(unit_peak(steps)), [arrival], [(0, p - QUIET_BEFORE_S)], [(0, synth.length_s)]
    )


def swarm(synth: Synthesiser) -> Example:
    """A scene without noise of many events from one place, often in the coda of a mainshock."""
    rng, s_minus_p = synth.rng, min(14, max(0.4, synth.log_normal(3.2, 0.8)))
    shapes = [earthquake(synth, 0.1, synth.log_normal(s_minus_p, 0.2)) for _ in range(4)]
    sources = [
        (shapes[rng.integers(4)], time, synth.log_normal(1, 1.2))
        for time in rng.uniform(-10, synth.length_s - 10, rng.integers(6, 18))
    ]
    if synth.chance(0.4):
        sources.append(
            (earthquake(synth, 0.1, s_minus_p, large=True), rng.uniform(-30, 20), synth.log_uniform(3, 60))
        )
    steps, arrivals = np.zeros((3, synth.n_samples), np.float32), []
    for shape, time, gain in sources:
        shift = round(time * synth.rate_hz)
        steps[:, max(shift, 0) : synth.n_samples + min(shift, 0)] += (
            gain * shape.recording.steps[:, max(-shift, 0) : synth.n_samples - max(shift, 0)]
        )
        arrivals += shape.moved(shape.recording, 0, 1, shift / synth.rate_hz).arrivals
    # The first arrival is the one that noise and gaps are set by.
    arrivals.sort(key=lambda arrival: abs(arrival.start - synth.length_s / 3))
    return Example(synth.recording(steps), arrivals, [], [(0, synth.length_s)])


def _wavelet(synth: Synthesiser, corner_hz: float, loss_hz: float) -> np.ndarray:
    """Ground velocity of unit energy."""
    spectrum = synth.band_pass(corner_hz, synth.rng.uniform(0.6, 1)) * synth.low_pass(
        loss_hz, synth.rng.uniform(0.6, 1)
    )
    return spectrum / np.linalg.norm(spectrum[synth.frequencies_hz > 1])


def _decay(synth: Synthesiser, length: int, time_s: float) -> np.ndarray:
    # The cap keeps float32 out of its slow subnormal range.
    return np.exp(-np.minimum(synth.times[:length] * np.float32(1 / time_s), 20))


def _burst(synth: Synthesiser, length: int, rise_s: float, fall_s: float) -> np.ndarray:
    envelope = (1 - synth.rng.uniform(0.6, 1) * _decay(synth, length, rise_s)) * _decay(synth, length, fall_s)
    return envelope / envelope.max()


def _add_later_phase(
    synth: Synthesiser, envelopes: np.ndarray, delay_s: float, gains: tuple[float, float], width_s: float
) -> None:
    first = round(delay_s * synth.rate_hz)
    if first < envelopes.shape[1] - 10:
        burst = _burst(synth, envelopes.shape[1] - first, width_s * synth.log_uniform(0.1, 1), width_s)
        envelopes[:, first:] = np.hypot(envelopes[:, first:], np.array(gains, np.float32)[:, None] * burst)


def _p_waves(
    synth: Synthesiser, length: int, s_minus_p: float, path_s: float, rupture_s: float
) -> np.ndarray:
    rng, log_normal = synth.rng, synth.log_normal
    rise_s = log_normal(0.02 + 0.03 * path_s**0.7, 1.0) + rupture_s
    fall_s = log_normal(0.1 + 0.25 * path_s**0.6, 0.6) + rupture_s
    coda = min(1, log_normal(0.4, 0.6)) * _burst(
        synth, length, rise_s + 0.1, log_normal(1.5 * path_s + 0.5 + rupture_s, 0.6)
    )
    direct = _burst(synth, length, rise_s, fall_s)
    leak = min(1.3, log_normal(0.38, 0.55))
    mixed = leak + (log_normal(0.85, 0.25) - leak) * (
        1 - _decay(synth, length, log_normal(0.4 + 0.1 * path_s, 0.7))
    )
    envelopes = np.stack([np.hypot(direct, coda), np.hypot(direct * leak, coda * mixed)])
    if synth.chance(0.3):  # P turned into S below the station
        _add_later_phase(
            synth,
            envelopes,
            min(log_normal(0.3, 0.7), s_minus_p / 2),
            (0.1, log_normal(0.5, 0.4)),
            fall_s / 2,
        )
    if synth.chance(0.3):  # S turned into P there, which runs just ahead of S
        _add_later_phase(
            synth,
            envelopes,
            max(s_minus_p - log_normal(0.5, 0.7), s_minus_p / 2),
            (log_normal(0.6, 0.4), 0.2),
            fall_s,
        )
    if synth.chance(0.15 + 0.02 * s_minus_p):  # a reflection, or Pg after a weak Pn
        gain = log_normal(0.7 + 0.06 * s_minus_p, 0.5)
        _add_later_phase(
            synth, envelopes, s_minus_p * rng.uniform(0.03, 0.3), (gain, gain * 0.6), fall_s * 1.5
        )
    waves = _scatter(synth, envelopes, path_s)
    azimuth = rng.uniform(0, 2 * math.pi)
    pulse = log_normal(2.0, 0.9) / (1 + 3 * rupture_s)
    waves[:, 0] += pulse * np.array([1, 1.4 * leak * math.cos(azimuth), 1.4 * leak * math.sin(azimuth)])
    return waves


def _s_waves(synth: Synthesiser, length: int, path_s: float, rupture_s: float) -> np.ndarray:
    rng, log_normal = synth.rng, synth.log_normal
    rise_s = log_normal(0.025 + 0.025 * path_s, 0.9) + rupture_s
    fall_s = log_normal(0.15 + 0.33 * path_s**0.7, 0.55) + rupture_s
    spreading = (1 + synth.times[:length] * np.float32(1 / (2.4 * path_s + rupture_s))) ** np.float32(
        -rng.uniform(0.7, 1.7)
    )
    coda = (
        min(0.8, log_normal(0.25, 0.55))
        * spreading
        * _burst(synth, length, rise_s + 0.2, log_normal(6 + 1.5 * path_s + 5 * rupture_s, 0.6))
    )
    direct = _burst(synth, length, rise_s, fall_s)
    on_vertical = min(1.2, log_normal(0.45, 0.4)) * _burst(
        synth, length, rise_s * synth.log_uniform(1, 4), fall_s * 1.3
    )
    envelopes = np.stack([np.hypot(on_vertical, coda * log_normal(0.75, 0.2)), np.hypot(direct, coda)])
    for _ in range(rng.poisson(0.7)):  # reflections and surface waves
        gain = log_normal(0.55, 0.5)
        delay_s = (0.3 + path_s**0.7) * synth.log_uniform(0.15, 1.5)
        _add_later_phase(
            synth, envelopes, delay_s, (gain * log_normal(0.7, 0.3), gain), fall_s * synth.log_uniform(0.6, 2)
        )
    waves = _scatter(synth, envelopes, path_s)
    azimuth = rng.uniform(0, 2 * math.pi)
    pulse = log_normal(2.5, 0.9) / (1 + 3 * rupture_s)
    waves[:, 0] += pulse * np.array([rng.normal(0, 0.25), 1.4 * math.cos(azimuth), 1.4 * math.sin(azimuth)])
    return waves


def _scatter(synth: Synthesiser, envelopes: np.ndarray, path_s: float) -> np.ndarray:
    length = envelopes.shape[1]
    lumps = synth.drifting_gain(
        synth.rng.uniform(0.05, 0.35), synth.log_normal(0.15 + 0.06 * path_s, 0.6), length
    )
    return synth.white(length) * (envelopes * lumps)[[0, 1, 1]]
