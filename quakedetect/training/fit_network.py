"""Fitting one network to streamed bags, as the settings ask."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from quakedetect.config import NetworkSettings
from quakedetect.dataset.bags import BagSource
from quakedetect.errors import InputError, QuakeDetectError
from quakedetect.models.model import Model
from quakedetect.network.fitting import Check, Schedule, fit
from quakedetect.network.layers import Network, default_preference, prefers_an_event
from quakedetect.network.optimisers import Adam, GradientDescent
from quakedetect.network.selection import Bags, Objective, bag_probabilities
from quakedetect.network.whitening import Whitening
from quakedetect.runtime.progress import progress
from quakedetect.training.batches import BagStream
from quakedetect.training.views import View

_FINE_TUNING_RATE = 0.2  # of the learning rate, so that pretrained weights are adjusted and not replaced
_HARDEST_SHARE = 0.03  # of simulated noise bags: about those that come near a threshold
_SUREST = 1e-6  # keeps log odds finite
_VALIDATION_BLOCKS = 200  # bounds the time that each check of the validation loss takes
_WHITENING_BLOCKS = 40  # bounds the memory that the covariance of the inputs takes
_NOISE_TABLE_SIZE = 1 << 22  # drawing fresh input noise for every batch would cost as much as the gradient


class Streams(NamedTuple):
    """The bags that one network learns from, and those that tell when to stop."""

    training: BagStream
    validation: BagStream
    replay: BagStream = BagStream([])  # rehearsed while fine-tuning

    @property
    def taught(self) -> BagStream:
        """The training bags and the replay."""
        return self.training + self.replay


class Initialisation(Enum):
    """Where a network's weights come from."""

    RANDOM = auto()
    PRETRAINED = auto()
    NEW_CLASSES = auto()  # pretrained, but with classes that it has yet to learn

    @property
    def rate_share(self) -> float:
        """The share of the learning rate that suits this beginning."""
        return _FINE_TUNING_RATE if self is Initialisation.PRETRAINED else 1

    @classmethod
    def of_detector(cls, start: Model | None, classes: Sequence[str]) -> Initialisation:
        """How a detector of `classes` begins, if `start` is the model to fine-tune."""
        if start is None:
            return cls.RANDOM
        return cls.PRETRAINED if set(classes) <= set(start.classes) else cls.NEW_CLASSES


def by_class(
    values: dict[str, float], classes: Sequence[str], defaults: Sequence[float], key: str
) -> list[float]:
    """One value for each class, from the setting named `key` or else from `defaults`. Case is ignored."""
    given = {name.lower(): value for name, value in values.items()}
    if unknown := given.keys() - {name.lower() for name in classes}:
        raise InputError(f"{key} names the class {min(unknown)}; use one of {', '.join(classes)}")
    return [given.get(name.lower(), default) for name, default in zip(classes, defaults)]


def preference_of(
    settings: NetworkSettings, classes: Sequence[str], start: Network | None, key: str
) -> list[float]:
    """The selection vector a: from the setting named `key`, else the starting network's, else the default."""
    known = start.preference.tolist() if start else []
    preference = by_class(
        settings.preference, classes, known + default_preference(len(classes))[len(known) :], key
    )
    if not prefers_an_event(preference):
        raise InputError(
            f"{key} ranks no class above noise, so nothing could be found; raise an event's entry"
        )
    return preference


def train_network(
    name: str,
    network: Network,
    streams: Streams,
    view: View,
    settings: NetworkSettings,
    objective: Objective,
    rng: np.random.Generator,
    initialisation: Initialisation,
    teacher: Network | None = None,
) -> tuple[Network, list[Check]]:
    """Fit a network on whitened inputs; return one that takes plain inputs, and its learning curve.

    `view` turns stored bags into this network's input. `name` is for messages. A pretrained network is left
    unchanged. With a `teacher`, the replay teaches that network's own answers and not the labels, which holds
    the new one where the old one was.
    """
    training, validation = streams.taught, streams.validation.sample(_VALIDATION_BLOCKS, rng)
    if set(training.table["label"].tolist()) - set(validation.table["label"].tolist()):
        # Stopping early on it would throw away what is learnt of the classes that it lacks.
        validation = BagStream([])
    whitening = Whitening.of(view(Bags.join(list(training.sample(_WHITENING_BLOCKS, rng).parts()))).windows)
    if initialisation != Initialisation.RANDOM:
        network = whitening.unfold(network)

    def prepared(bags: Bags) -> Bags:
        bags = view(bags)
        return replace(bags, windows=whitening.apply(bags.windows))

    noise = rng.standard_normal(_NOISE_TABLE_SIZE, np.float32) * np.float32(settings.input_noise)

    def with_input_noise(bags: Bags) -> Bags:
        bags = prepared(bags)
        shape = bags.windows.shape
        drawn = np.resize(noise[rng.integers(len(noise) // 2) :][: bags.windows.size], shape)
        return replace(bags, windows=bags.windows + drawn)

    def rehearsed(bags: Bags) -> Bags:
        if teacher is None:
            return prepared(bags)
        known = teacher.probabilities(view(bags).windows)
        n_new_classes = len(network.preference) - len(teacher.preference)
        return replace(prepared(bags), remembered=np.pad(known, ((0, 0), (0, n_new_classes))))

    batches: Iterator[Iterable[Bags]]
    if settings.optimiser == "adam":
        # However much new data there is, it and the replay are half of each batch.
        sources = [(streams.training, with_input_noise)] + [(streams.replay, rehearsed)] * bool(
            streams.replay
        )
        size = max(1, settings.batch_bags // len(sources))
        batches = zip(*(map(prepare, stream.shuffled(size, rng)) for stream, prepare in sources))
    else:
        batches = (
            chain(map(prepared, streams.training.parts()), map(rehearsed, streams.replay.parts()))
            for _ in count()
        )
    rate = settings.learning_rate * initialisation.rate_share
    history = run_fit(
        name,
        network,
        objective,
        settings.optimiser,
        Schedule(settings.updates, rate, settings.weight_decay, patience=settings.patience),
        batches,
        (lambda: map(prepared, validation.parts())) if validation else None,
    )
    network = whitening.fold(network)
    if teacher and streams.replay and not settings.class_weights:
        # The user's balance of events and noise is an accident of the labels, and must not move the odds.
        rehearsal = (streams.replay + streams.validation.of_source(BagSource.SIMULATED)).sample(
            _VALIDATION_BLOCKS, rng
        )
        new, old = (_hardest_noise_log_odds(own, rehearsal, view) for own in (network, teacher))
        network = network.favouring_noise(new - old)
    return network, history


def _hardest_noise_log_odds(network: Network, stream: BagStream, view: View) -> float:
    """The mean log odds of an event in the noise bags that look most like one; 0 if there are none."""
    noise = np.concatenate(
        [bag_probabilities(network, view(bags))[bags.labels == 0, 0] for bags in stream.parts()]
    )
    hardest = np.sort(noise)[: math.ceil(_HARDEST_SHARE * len(noise))].clip(_SUREST, 1 - _SUREST)
    return float(np.log((1 - hardest) / hardest).sum() / max(len(hardest), 1))


def run_fit(
    name: str,
    network: Network,
    objective: Objective,
    optimiser: str,
    schedule: Schedule,
    batches: Iterator[Iterable[Bags]],
    validation: Callable[[], Iterator[Bags]] | None,
) -> list[Check]:
    """Call `fit` with a progress bar, and turn divergence into an error for the user."""
    with progress(f"training the {name}", schedule.updates, "updates") as advance, np.errstate(all="ignore"):
        try:
            return fit(
                network,
                objective,
                Adam() if optimiser == "adam" else GradientDescent(),
                schedule,
                batches,
                validation,
                advance,
            )
        except FloatingPointError as error:
            raise QuakeDetectError(f"training the {name} failed: {error}; lower its learning_rate") from None
