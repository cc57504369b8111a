"""Training the detector, and choosing its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quakedetect.config import FeatureSettings, NetworkSettings
from quakedetect.model import Model
from quakedetect.network.fitting import Check
from quakedetect.network.layers import Network, default_preference
from quakedetect.network.selection import Objective, judge
from quakedetect.spans import DAY_S
from quakedetect.training.feature_file import BagStream
from quakedetect.training.learning import Origin, by_class, learn, widen

_LAYERS = [(64, "relu"), (48, "relu")]
_NAMING_WEIGHT = 1.0
_THRESHOLD_RANGE = (0.5, 0.999)
STRAYS = 3  # so few noise bags may be unlabelled earthquakes, and must not set the threshold


def train_detector(
    streams: tuple[BagStream, BagStream],
    classes: Sequence[str],
    settings: NetworkSettings,
    start: Model | None,
    rng: np.random.Generator,
) -> tuple[Network, list[Check]]:
    weights = by_class(settings.class_weights, classes, [1] * len(classes), "train.detector.class_weights")
    preference = by_class(
        settings.preference, classes, default_preference(len(classes)), "train.detector.preference"
    )
    if start:
        network = widened_detector(start, classes, preference)
        origin = Origin.WIDENED if len(classes) > len(start.classes) else Origin.TRAINED
    else:
        origin = Origin.RANDOM
        layers = (
            _LAYERS
            if settings.layers is None
            else [(layer.width, layer.activation) for layer in settings.layers]
        )
        network = Network.random(streams[0].blocks[0].windows.shape[1], layers, preference, rng)
    objective = Objective(np.array(weights), naming_weight=_NAMING_WEIGHT)
    return learn("detector", network, streams, widen, settings, objective, rng, origin)


def widened_detector(model: Model, classes: Sequence[str], preference: Sequence[float]) -> Network:
    """New classes start out as the model's first kind of event."""
    parents = [model.classes.index(name) if name in model.classes else 1 for name in classes]
    return model.detector.with_classes(parents, preference)


@dataclass(frozen=True)
class Verdicts:
    """What a detector makes of some bags."""

    table: np.ndarray
    probabilities: np.ndarray  # (bags, classes)
    hop_s: float

    @classmethod
    def of(cls, network: Network, stream: BagStream, features: FeatureSettings) -> "Verdicts":
        parts = [
            np.empty((0, len(network.preference))),
            *(judge(network, widen(bags)) for bags in stream.parts()),
        ]
        return cls(stream.table, np.concatenate(parts), features.hop_frames * features.frame_s)

    @property
    def is_noise(self) -> np.ndarray:
        return self.table["label"] == 0

    @property
    def scores(self) -> np.ndarray:
        return 1 - self.probabilities[:, 0]

    @property
    def noise_days(self) -> float:
        return float(self.table["size"][self.is_noise].sum() * self.hop_s / DAY_S)

    def threshold_for(self, false_alarms_per_day: float) -> float:
        """The lowest threshold that lets no more than that many noise bags a day through."""
        ranked = np.append(np.sort(self.scores[self.is_noise])[::-1], 0)
        allowed = min(max(int(false_alarms_per_day * self.noise_days), STRAYS), len(ranked) - 1)
        return float(np.clip(ranked[allowed] + 1e-6, *_THRESHOLD_RANGE))

    def recall(self, threshold: float, label: int | None = None) -> float:
        """Of all events, or of one class, which must then also be named rightly."""
        found = self.scores >= threshold
        if label is None:
            return float(found[~self.is_noise].mean())
        named = self.probabilities[:, 1:].argmax(axis=1) + 1 == label
        return float((found & named)[self.table["label"] == label].mean())

    def false_alarms_per_day(self, threshold: float) -> float:
        return float((self.scores[self.is_noise] >= threshold).sum() / self.noise_days)

    def trade_off(self) -> np.ndarray:
        """Rows of false alarms per day and recall, as the threshold falls; none unless both are known."""
        if self.is_noise.all() or not self.is_noise.any():
            return np.empty((0, 2))
        thresholds = 1 / (1 + np.exp(np.linspace(-16, 8, 200)))
        return np.array([(self.false_alarms_per_day(t), self.recall(t)) for t in thresholds])
