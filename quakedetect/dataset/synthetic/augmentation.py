"""New examples from old ones and from simulation: other distances, noise, sensors and gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from scipy import fft

from quakedetect.config import FRAME_SAMPLES
from quakedetect.core.spans import runs, union
from quakedetect.dataset.examples import Example
from quakedetect.dataset.synthetic import disturbances, simulation
from quakedetect.dataset.synthetic.alterations import brought_closer, clipped, stretched
from quakedetect.dataset.synthetic.signals import Synthesiser, unit_peak
from quakedetect.waveforms.recording import Recording

_STRETCH_DENOMINATOR = 16  # stretches are simple fractions, so that few resampling filters are needed
_RINGING_SAMPLES = 30  # dropped from each end of stretched noise
_EDGE_SAMPLES = 10  # and of a stretched event
_CALM_END_S = 0.3  # before an onset, as its pick may be late
_FEWEST_CALM_SAMPLES, _MOST_CALM_SAMPLES = 64, 1024  # from which to estimate the spectrum of the noise
_FADE_IN_SAMPLES, _FADE_OUT_SAMPLES = 100, 2000  # at most, between a record and the noise that continues it
_START_MARGIN_S, _END_MARGIN_S = 1, 15  # an added event must begin this far inside the scene
_LEAST_RATIO_TO_CLIP = 100  # only events this far above the noise are clipped
_PEAK_COUNTS = 2**20  # the size of a logger's numbers, whose squares float32 holds with ease
_GRID_SHIFT_FRAMES = 640  # a scene starts anywhere within this, as the grids of windows and bins are absolute


@dataclass
class Augmenter:
    """Makes random labelled scenes. `events` and `noises` must come from one side of the split."""

    synth: Synthesiser
    events: Sequence[Example]
    noises: Sequence[np.ndarray]  # steps without gaps

    def copy_of_event(self) -> Example:
        """One of `events`, stretched and given other noise, another sensor and perhaps more events."""
        return self._with_events_and_noise(self._staged_event(self._first_onset_time()), simulated=False)

    def copy_of_noise(self) -> Example:
        """One of `noises`, perhaps stretched, as another sensor would record it."""
        return self._only_noise(self._noise(real=True))

    def simulated(self) -> Example:
        """A simulated swarm, earthquake or disturbance, in recorded or simulated noise."""
        synth = self.synth
        if synth.chance(0.09):
            return self._with_events_and_noise(simulation.swarm(synth), simulated=True)
        if synth.chance(0.47):
            return self._with_events_and_noise(
                simulation.earthquake(synth, self._first_onset_time()), simulated=True
            )
        noise = self._noise(real=synth.chance(0.6))
        for _ in range(synth.rng.choice([0, 1, 2, 3], p=[0.05, 0.4, 0.35, 0.2])):
            noise = self._disturbed(noise, synth.log_uniform(2, 60 if synth.chance(0.7) else 5000))
        return self._only_noise(noise)

    def _first_onset_time(self) -> float:
        return self.synth.length_s * self.synth.rng.uniform(0.27, 0.36)

    def _only_noise(self, steps: np.ndarray) -> Example:
        everything = [(0.0, self.synth.length_s)]
        return self._as_recorded(Example(self.synth.recording(steps), [], everything, everything))

    def _noise(self, real: bool) -> np.ndarray:
        synth, rng = self.synth, self.synth.rng
        if not (real and self.noises):
            return disturbances.background(synth)
        steps = self.noises[int(rng.integers(len(self.noises)))]
        if synth.chance(0.5):
            steps = stretched(steps, Fraction(int(rng.integers(10, 24)), _STRETCH_DENOMINATOR))
            steps = steps[:, _RINGING_SAMPLES:-_RINGING_SAMPLES]
        steps = np.pad(steps, ((0, 0), (0, max(0, 2 * synth.n_samples - steps.shape[1]))), "reflect")
        first = rng.integers(steps.shape[1] - synth.n_samples + 1)
        return unit_peak(steps[:, first : first + synth.n_samples])

    def _disturbed(self, noise: np.ndarray, ratio: float) -> np.ndarray:
        synth = self.synth
        steps, peak_time = disturbances.disturbance(synth)
        levels = synth.band_levels(steps, peak_time - 0.4)
        return noise + steps * synth.gain_for(ratio, levels, synth.band_levels(noise))

    def _staged_event(self, start: float) -> Example:
        """A recorded event, stretched in time and set into a scene of full length."""
        synth, rng = self.synth, self.synth.rng
        example = self.events[int(rng.integers(len(self.events)))]
        if synth.chance(0.35):
            example = brought_closer(example, synth.log_uniform(0.15, 0.8))
        original, onset = example.recording, example.arrivals[0].start
        stretch = np.clip(synth.log_normal(1.2, 0.45), 0.5, 3.5)
        scale = Fraction(round(_STRETCH_DENOMINATOR * stretch), _STRETCH_DENOMINATOR)
        steps = stretched(unit_peak(original.steps), scale)
        shift = round((start - (onset - original.start) * scale) * synth.rate_hz)
        present = runs(np.logical_or.reduce(original.valid)) * FRAME_SAMPLES * float(scale) + shift
        first = max(0, int(present.min()) + _EDGE_SAMPLES)
        end = min(synth.n_samples, int(present.max()) - _EDGE_SAMPLES)
        scene = synth.recording(np.zeros((3, synth.n_samples), np.float32))
        scene.steps[:, first:end] = steps[:, first - shift : end - shift]
        source_frames = (np.arange(scene.n_frames) - shift / FRAME_SAMPLES + 0.5) / float(scale)
        inside = source_frames.astype(int).clip(
            2 + original.valid.any(axis=0).argmax(), original.n_frames - 3
        )
        scene.valid[:] = original.valid.take(inside, axis=1, mode="clip")
        example = example.moved(scene, original.start, float(scale), shift / synth.rate_hz)
        calm_end = min(round((start - _CALM_END_S) * synth.rate_hz), end)
        if calm_end - first > _FEWEST_CALM_SAMPLES:
            self._extend(scene.steps, first, calm_end, end)
            if example.quiet:  # the labels vouch for the time before the event
                added = [(0, min(first / synth.rate_hz + 1, start - simulation.QUIET_BEFORE_S))]
                example = replace(
                    example, quiet=union(example.quiet + added), complete=union(example.complete + added)
                )
        else:
            scene.valid[:, : first // FRAME_SAMPLES + 1] = scene.valid[:, end // FRAME_SAMPLES :] = False
        # The same event at another azimuth would split its energy differently between P, S and coda.
        scene.steps *= synth.drifting_gain(0.2, synth.log_uniform(0.7, 8))
        arrival = example.arrivals[0]
        if arrival.s is not None and synth.chance(0.5):
            lag = synth.times - np.float32(arrival.s)
            swell = (lag / synth.log_uniform(0.1, 1)).clip(0, 1) * np.exp(-lag.clip(0, 100) / 15)
            scene.steps *= 1 + (min(2, max(0.6, synth.log_normal(1, 0.4))) - 1) * swell
        if synth.chance(0.35):  # softer ground
            ground = synth.ringing() if synth.chance(0.55) else synth.low_pass(synth.log_uniform(3, 15), 0.8)
            scene.steps[:] = fft.irfft(fft.rfft(scene.steps) * ground)
        return example

    def _extend(self, steps: np.ndarray, first: int, calm_end: int, end: int) -> None:
        """Continue a short record both ways, in place, with noise like that before its event."""
        synth = self.synth
        calm = steps[:, max(first, calm_end - _MOST_CALM_SAMPLES) : calm_end]
        taper = np.hanning(calm.shape[1])
        power = np.abs(fft.rfft(calm * taper)) ** 2 / np.square(taper).sum()
        known_hz = fft.rfftfreq(calm.shape[1], 1 / synth.rate_hz)
        spectra = np.sqrt(
            [np.interp(synth.frequencies_hz, known_hz, row * synth.n_samples / 2) for row in power]
        )
        filler = fft.irfft(synth.white_spectrum() * spectra.astype(np.float32))
        fade = min(_FADE_OUT_SAMPLES, max(1, (end - calm_end) // 3))
        knots = [first, first + min(_FADE_IN_SAMPLES, (calm_end - first) // 2), end - fade, end]
        share = np.interp(np.arange(synth.n_samples), knots, [0, 1, 1, 0]).astype(np.float32)
        steps *= share
        steps += filler * np.sqrt(1 - share * share)

    def _with_events_and_noise(self, example: Example, simulated: bool) -> Example:
        """Add other events and noise to a scene, and pass it through a sensor."""
        synth, rng = self.synth, self.synth.rng

        def levels_at_onset(event: Example) -> np.ndarray:
            arrival = event.arrivals[0]
            if arrival.onsets:
                _, first_onset = arrival.onsets[0]
                return synth.band_levels(event.recording.steps, first_onset)
            times = np.linspace(max(arrival.start, 0), min(arrival.end, synth.length_s), 12)
            return np.max([synth.band_levels(event.recording.steps, time) for time in times], axis=0) / 4

        main = example.arrivals[0]
        levels = levels_at_onset(example)
        for _ in range(
            rng.choice([0, 1, 2, 4], p=[0.6, 0.26, 0.09, 0.05])
            if main.onsets and len(example.arrivals) == 1
            else 0
        ):
            start = main.start + synth.log_uniform(1.8, 40) * rng.choice([-1, 1, 1])
            if not _START_MARGIN_S < start < synth.length_s - _END_MARGIN_S:
                continue
            # Aftershocks come from much the same distance.
            s_minus_p = synth.log_normal(main.end - main.start, 0.15) if synth.chance(0.6) else None
            other = simulation.earthquake(synth, start, s_minus_p) if simulated else self._staged_event(start)
            if other.arrivals[0].onsets:
                gain = synth.log_normal(1, 1.6) * np.exp(np.log(levels / levels_at_onset(other)).mean() / 2)
                example = example.overlaid(other, float(gain))

        noise = self._noise(real=synth.chance(0.6))
        if synth.chance(0.15):  # one component is much noisier than the others
            noise = noise * rng.lognormal(0, 0.8, (3, 1)).astype(np.float32)
        ratio = (
            synth.log_uniform(1.8, 30)
            if synth.chance(0.7 if simulated else 0.6)
            else synth.log_uniform(30, 3000)
        )
        if simulated and synth.chance(0.2):
            noise = self._disturbed(noise, synth.log_uniform(2, 20))
        steps = example.recording.steps + noise / synth.gain_for(ratio, levels, synth.band_levels(noise))
        if ratio > _LEAST_RATIO_TO_CLIP and synth.chance(0.25):
            steps = clipped(steps, synth.log_uniform(0.02, 0.6))
        return self._as_recorded(replace(example, recording=replace(example.recording, steps=steps)))

    def _as_recorded(self, example: Example) -> Example:
        """Pass a scene through a random sensor and logger."""
        synth, rng = self.synth, self.synth.rng
        response = np.ones(len(synth.frequencies_hz), np.complex64)
        if synth.chance(0.15):  # an accelerometer
            response = response * synth.difference
        if synth.chance(0.2):  # a geophone
            response = response * synth.high_pass(synth.log_uniform(0.5, 8))
        if synth.chance(0.5):
            response = response * (1 + rng.exponential(1) * synth.site())
        elif synth.chance(0.2):  # noise rings too, or ringing would come to mean an earthquake
            response = response * synth.ringing()
        if synth.chance(0.17):
            logger_hz = rng.choice([20, 25, 40, 40, 50, 50, 80])
            response = response / (1 + np.minimum(synth.frequencies_hz / (0.43 * logger_hz), 1.5) ** 24)
        # Components may come from different sensors, or have been scaled one by one.
        mismatched = synth.chance(0.2)
        horizontal = synth.log_normal(1, 2.2 if mismatched else 0.3)
        gains = np.array([1, *horizontal * rng.lognormal(0, 0.5 if mismatched else 0.1, 2)], np.float32)
        steps = fft.irfft(fft.rfft(unit_peak(example.recording.steps)) * response) * gains[:, None]

        valid = example.recording.valid.copy()
        lost = ([], [1, 2], [2], [0], [0, 2])[rng.choice(5, p=[0.74, 0.19, 0.03, 0.02, 0.02])]
        if np.delete(valid, lost, axis=0).any():
            valid[lost] = False
        if synth.chance(0.015):  # a dead channel still gives the logger's own noise
            dead = [[0], [1], [1, 2]][rng.integers(3)]
            steps[dead] = (
                np.diff(synth.white(), prepend=0)[dead]
                * np.median(np.abs(steps))
                * synth.log_uniform(0.01, 1)
            )
        self._cut_gaps(valid, example)
        steps = unit_peak(steps) * np.repeat(valid * np.float32(_PEAK_COUNTS), FRAME_SAMPLES, axis=1)
        first_frame = int(rng.integers(_GRID_SHIFT_FRAMES))
        recording = Recording(synth.rate_hz, first_frame, steps.astype(np.float32), valid)
        return example.moved(recording, 0, 1, recording.start)

    def _cut_gaps(self, valid: np.ndarray, example: Example) -> None:
        """Events and noise are cut short alike, or an edge would come to mean an earthquake."""
        synth, frame_s = self.synth, self.synth.settings.frame_s
        start = self._first_onset_time()
        start, end = (
            example.arrivals[0].span if example.arrivals else (start, start + synth.log_uniform(1, 50))
        )
        if synth.chance(0.35):
            valid[:, : max(0, round((start - synth.log_uniform(0.8, 35)) / frame_s))] = False
        if synth.chance(0.25):
            valid[:, round((end + synth.log_uniform(1.5, 40)) / frame_s) :] = False
        for _ in range(synth.rng.poisson(1.5) * synth.chance(0.1)):
            first = synth.rng.integers(valid.shape[1])
            rows = slice(3) if synth.chance(0.6) else synth.rng.integers(3)
            valid[rows, first : first + round(synth.log_uniform(2, 300))] = False
