"""Calibration on held-out bags: the detector's threshold, and the width of the picker's intervals."""

from dataclasses import dataclass, replace

import numpy as np

from quakedetect.config import FeatureSettings
from quakedetect.core.spans import DAY_S
from quakedetect.dataset.bags import BagSource
from quakedetect.models.model import ONSET_UNIT_FRAMES, PHASES, Picker
from quakedetect.network.layers import Network
from quakedetect.network.selection import bag_probabilities
from quakedetect.scanning.looks import mixture_of
from quakedetect.scanning.picker import (
    CENTRED_FRAMES,
    S_MINUS_P,
    IntervalScales,
    mode_and_interval,
)
from quakedetect.training.batches import BagStream
from quakedetect.training.views import View, pair_bags, to_float32

DEFAULT_THRESHOLD = 0.5  # even odds; no detector is given less
_HIGHEST_THRESHOLD = 0.999  # so that events among the noise cannot make a detector deaf
_TOLERATED_NOISE_BAGS = 3  # so few may be unlabelled earthquakes, and must not set the threshold
_JUST_ABOVE = 1e-6  # a score equal to the threshold passes it

_COVERAGE = 0.9  # the share of reference picks that the intervals should hold
# Other regions and analysts agree less than held-out stations do.
_LEAST_SCALE = 1.2  # about what data sets that were left out of training needed
DEFAULT_SCALES = IntervalScales(_LEAST_SCALE, _LEAST_SCALE, _LEAST_SCALE)
_FEWEST_TO_CALIBRATE = 40  # with fewer onsets, one or two would decide the quantile
_HIT_FRAMES = 5.0  # further from its reference, a pick is another onset and not an imprecise one
_CALIBRATION_BLOCKS = 400  # bounds the time that calibrating the intervals takes


@dataclass(frozen=True)
class BagPredictions:
    """A detector's class probabilities for some bags, beside their labels. Class 0 is noise."""

    table: np.ndarray  # (bags,) of dtype BAG
    probabilities: np.ndarray  # (bags, classes)
    scores: np.ndarray  # (bags,): the scaled C_k, which the threshold is compared with
    hop_s: float  # the time that one window stands for

    @classmethod
    def of(cls, network: Network, stream: BagStream, features: FeatureSettings) -> BagPredictions:
        """Run a detector over a stream of bags."""
        parts = [
            np.empty((0, len(network.preference))),
            *(bag_probabilities(network, to_float32(bags)) for bags in stream.parts()),
        ]
        probabilities = np.concatenate(parts)
        return cls(
            stream.table, probabilities, network.scores(probabilities), features.hop_frames * features.frame_s
        )

    @property
    def is_noise(self) -> np.ndarray:
        """Whether each bag is labelled as noise."""
        return self.table["label"] == 0

    @property
    def noise_days(self) -> float:
        """The station-days that the noise bags cover."""
        return float(self.table["size"][self.is_noise].sum() * self.hop_s / DAY_S)

    def threshold_for(self, false_alarms_per_day: float) -> float:
        """The lowest threshold that lets no more than that many noise bags a day through."""
        ranked = np.append(np.sort(self.scores[self.is_noise])[::-1], 0)
        allowed = min(
            max(int(false_alarms_per_day * self.noise_days), _TOLERATED_NOISE_BAGS), len(ranked) - 1
        )
        return float(np.clip(ranked[allowed] + _JUST_ABOVE, DEFAULT_THRESHOLD, _HIGHEST_THRESHOLD))

    def recall(self, threshold: float, label: int | None = None) -> float:
        """The share of event bags that pass. With `label`, of that class, and also named rightly."""
        found = self.scores >= threshold
        if label is None:
            return float(found[~self.is_noise].mean())
        named = self.probabilities[:, 1:].argmax(axis=1) + 1 == label
        return float((found & named)[self.table["label"] == label].mean())

    def false_alarms_per_day(self, threshold: float) -> float:
        """The noise bags that pass, per station-day. There must be some noise."""
        return float((self.scores[self.is_noise] >= threshold).sum() / self.noise_days)

    def trade_off(self) -> np.ndarray:
        """Rows of false alarms per day and recall, as the threshold falls; none unless both are known."""
        if self.is_noise.all() or not self.is_noise.any():
            return np.empty((0, 2))
        thresholds = 1 / (1 + np.exp(np.linspace(-16, 8, 200)))
        return np.array([(self.false_alarms_per_day(t), self.recall(t)) for t in thresholds])


def choose_threshold(predictions: BagPredictions, false_alarms_per_day: float, previous: float) -> float:
    """The detector's threshold for a false-alarm rate per station-day; `previous` if there is no noise."""
    if not predictions.noise_days:
        return previous
    chosen = predictions.threshold_for(false_alarms_per_day)
    # Too little noise to expect a few false alarms can raise a known threshold, but not lower it.
    enough = predictions.noise_days * false_alarms_per_day >= _TOLERATED_NOISE_BAGS
    return chosen if enough else max(chosen, previous)


def calibrate_intervals(
    picker: Picker, validation: BagStream, view: View, rng: np.random.Generator, use_copies: bool
) -> Picker:
    """The picker with the scales at which its P, S and S-P intervals hold 90% of the held-out onsets.

    Each scale comes from recorded onsets if there are enough, else with `use_copies` from augmented ones
    too, and else stays as it is.
    """
    recorded, with_copies = [BagSource.RECORDED], [BagSource.RECORDED, BagSource.AUGMENTED]
    scales = picker.interval_scales
    for sources in [with_copies, recorded] if use_copies else [recorded]:
        needed = _needed_scales(picker, validation.of_source(*sources).sample(_CALIBRATION_BLOCKS, rng), view)
        scales = tuple(map(_covering_scale, needed, scales))
    return replace(picker, interval_scales=scales)


def _covering_scale(needed: np.ndarray, previous: float) -> float:
    if len(needed) < _FEWEST_TO_CALIBRATE:
        return previous
    return max(_LEAST_SCALE, float(np.quantile(needed, _COVERAGE)))


def _needed_scales(picker: Picker, stream: BagStream, view: View) -> list[np.ndarray]:
    """For P, S and S-P: by what factor each interval would have to grow to reach its reference."""

    def factors(mode: np.ndarray, interval: np.ndarray, truth: np.ndarray) -> np.ndarray:
        errors = truth * ONSET_UNIT_FRAMES - mode
        before, after = interval.T
        return np.maximum(-errors / before, errors / after)[np.abs(errors) < _HIT_FRAMES]

    network, by_phase = picker.network, {"P": [np.empty(0)], "S": [np.empty(0)]}
    for bags in map(view, stream.parts()):
        raw, labels = network.forward(bags.windows)[-1], np.repeat(bags.labels, bags.sizes)
        confident = np.exp(network.log_probabilities(raw)[np.arange(len(raw)), labels]) > picker.threshold
        mode, interval = mode_and_interval(mixture_of(network, raw))
        for phase, found in by_phase.items():
            # As in scanning, the windows are those that seem centred, whatever the truth is.
            rows = confident & (labels == PHASES.index(phase)) & (np.abs(mode) <= CENTRED_FRAMES)
            found.append(factors(mode[rows], interval[rows], bags.targets[rows, 0]))
    pairs = pair_bags(network, stream, view)
    joint = mixture_of(picker.pair, picker.pair.forward(pairs.windows)[-1])
    p_offsets, s_offsets = pairs.targets.T
    s_minus_p = factors(*mode_and_interval(joint, S_MINUS_P), s_offsets - p_offsets)
    return [np.concatenate(by_phase["P"]), np.concatenate(by_phase["S"]), s_minus_p]
