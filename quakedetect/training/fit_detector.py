"""Training the detector."""

from collections.abc import Sequence

import numpy as np

from quakedetect.config import TrainSettings
from quakedetect.models.model import Model
from quakedetect.network.fitting import Check
from quakedetect.network.layers import Network
from quakedetect.network.selection import Objective
from quakedetect.training import shapes
from quakedetect.training.fit_network import Initialisation, Streams, by_class, preference_of, train_network
from quakedetect.training.views import to_float32


def train_detector(
    streams: Streams,
    classes: Sequence[str],
    settings: TrainSettings,
    start: Model | None,
    rng: np.random.Generator,
) -> tuple[Network, list[Check]]:
    """Fit a detector of `classes`, noise first, from random weights or from those of `start`.

    Return it with its learning curve. Classes that `start` lacks begin as copies of its first event class.
    """
    own = settings.detector
    weights = by_class(own.class_weights, classes, [1] * len(classes), "train.detector.class_weights")
    preference = preference_of(own, classes, start.detector if start else None, "train.detector.preference")
    if start:
        parents = [start.classes.index(name) if name in start.classes else 1 for name in classes]
        network = start.detector.with_classes(parents, preference)
    else:
        layers = shapes.layers(own, shapes.DETECTOR_LAYERS)
        network = Network.random(streams.training.n_features, layers, preference, rng)
    objective = Objective(np.array(weights), event_type_weight=settings.event_type_weight)
    initialisation = Initialisation.of_detector(start, classes)
    return train_network(
        "detector",
        network,
        streams,
        to_float32,
        own,
        objective,
        rng,
        initialisation,
        start.detector if start else None,
    )
