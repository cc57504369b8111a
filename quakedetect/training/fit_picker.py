"""Training the scout, the picker and the pair network."""

from copy import deepcopy
from dataclasses import replace
from itertools import count

import msgspec
import numpy as np

from quakedetect.config import FeatureSettings, TrainSettings
from quakedetect.features.windows import scout_size
from quakedetect.models.model import PHASES, Picker
from quakedetect.network.fitting import Check, Schedule
from quakedetect.network.layers import Network, default_preference
from quakedetect.network.selection import Bags, Objective
from quakedetect.training import shapes
from quakedetect.training.calibration import DEFAULT_SCALES, calibrate_intervals
from quakedetect.training.fit_network import (
    Initialisation,
    Streams,
    by_class,
    preference_of,
    run_fit,
    train_network,
)
from quakedetect.training.views import pair_bags, pair_width, picker_view, to_float32

_MIXTURE_WEIGHT = 0.15  # of the onset's timing in the loss, beside 1 for its phase
_SCOUT_TARGET_PROBABILITY = 0.3  # the scout learns to flag windows that the picker rates above this
# The scout and the pair network are small, and need less training than the picker may be given.
_MOST_SCOUT_UPDATES, _MOST_PAIR_UPDATES = 12000, 2000
_SCOUT_NOISE_SHARE = 0.25  # of the picker's input noise
_PAIR_BLOCKS = 600  # bounds memory, as the pairs are all held at once
_PAIR_BATCH = 256
_PAIR_LEARNING_RATE, _PAIR_WEIGHT_DECAY = 0.003, 0.1


def train_picker(
    streams: Streams,
    features: FeatureSettings,
    settings: TrainSettings,
    start: Picker | None,
    rng: np.random.Generator,
) -> tuple[Picker, list[Check]]:
    """Fit the three networks, from random weights or from those of `start`, and calibrate their intervals.

    Return them with the learning curve of the picker's main network.
    """
    own, n_scout, view = settings.picker, scout_size(features), picker_view(features)
    weights = by_class(own.class_weights, PHASES, [1] * len(PHASES), "train.picker.class_weights")
    teacher = start.network if start else None
    preference = preference_of(own, PHASES, teacher, "train.picker.preference")
    begun = start or _random_picker(streams.training.n_features - n_scout, n_scout, settings, rng)
    network, scout = replace(begun.network, preference=np.array(preference, np.float32)), begun.scout
    initialisation = Initialisation.PRETRAINED if start else Initialisation.RANDOM
    objective = Objective(np.array(weights), _MIXTURE_WEIGHT)
    network, history = train_network(
        "picker", network, streams, view, own, objective, rng, initialisation, teacher
    )

    def scout_view(bags: Bags) -> Bags:
        """The scout learns, window by window, where the picker would find something."""
        wanted = network.probabilities(view(bags).windows)[:, 0] < 1 - _SCOUT_TARGET_PROBABILITY
        targets = np.where(wanted[:, None], bags.targets, np.nan)
        windows = to_float32(bags, slice(-n_scout, None)).windows
        return Bags(windows, sizes=np.ones(len(wanted), int), labels=wanted.astype(int), targets=targets)

    brief = msgspec.structs.replace(
        own, updates=min(own.updates, _MOST_SCOUT_UPDATES), input_noise=own.input_noise * _SCOUT_NOISE_SHARE
    )
    scout, _ = train_network(
        "scout", scout, streams, scout_view, brief, Objective(None, _MIXTURE_WEIGHT), rng, initialisation
    )
    pairs = pair_bags(network, streams.taught.sample(_PAIR_BLOCKS, rng), view)
    rate = _PAIR_LEARNING_RATE * initialisation.rate_share
    pair = _train_pair(begun.pair, pairs, min(own.updates, _MOST_PAIR_UPDATES), rate, rng)
    picker = replace(begun, scout=scout, network=network, pair=pair)
    return calibrate_intervals(picker, streams.validation, view, rng, use_copies=start is None), history


def _random_picker(
    n_inputs: int, n_scout_inputs: int, settings: TrainSettings, rng: np.random.Generator
) -> Picker:
    layers, head = shapes.layers(settings.picker, shapes.PICKER_LAYERS), shapes.onset_head(settings)
    network = Network.random(n_inputs, layers, default_preference(len(PHASES)), rng, head)
    scout = Network.random(n_scout_inputs, shapes.SCOUT_LAYERS, default_preference(2), rng, shapes.SCOUT_HEAD)
    pair = Network.random(pair_width(network), shapes.PAIR_LAYERS, [], rng, shapes.pair_head(settings))
    threshold, partner_odds = settings.pick_threshold, settings.partner_odds
    return Picker(scout, network, pair, threshold, DEFAULT_SCALES, partner_odds, averages_looks=True)


def _train_pair(pair: Network, pairs: Bags, updates: int, rate: float, rng: np.random.Generator) -> Network:
    """A copy of the network, fitted to the pairs if there are any."""
    pair = deepcopy(pair)
    if len(pairs):
        batches = (iter([pairs.take(rng.integers(len(pairs), size=_PAIR_BATCH))]) for _ in count())
        schedule = Schedule(updates, rate, _PAIR_WEIGHT_DECAY)
        run_fit("pair network", pair, Objective(), "adam", schedule, batches, None)
    return pair
