"""The shapes of the networks: the standard ones, and those that the settings ask for."""

from quakedetect.config import NetworkSettings, TrainSettings
from quakedetect.errors import InputError
from quakedetect.models.model import Model
from quakedetect.network.layers import Network
from quakedetect.network.mixture import MixtureHead

Layers = list[tuple[int, str]]  # the width and activation of each hidden layer
DETECTOR_LAYERS = [(64, "relu"), (48, "relu")]
PICKER_LAYERS = [(192, "relu"), (128, "relu"), (96, "relu"), (64, "relu")]
SCOUT_LAYERS = [(64, "relu"), (32, "relu")]
PAIR_LAYERS = [(32, "tanh")]
ONSET_HEAD = MixtureHead(components=3, dimensions=1)
SCOUT_HEAD = MixtureHead(components=1, dimensions=1)
PAIR_HEAD = MixtureHead(components=2, dimensions=2, covariance="full")


def layers(settings: NetworkSettings, otherwise: Layers) -> Layers:
    """The hidden layers that the settings give, if they give any."""
    given = settings.layers
    return otherwise if given is None else [(layer.width, layer.activation) for layer in given]


def onset_head(settings: TrainSettings, otherwise: MixtureHead = ONSET_HEAD) -> MixtureHead:
    """The picker's mixture. In one dimension, both forms of covariance are the same."""
    return MixtureHead(settings.onset_components or otherwise.components, otherwise.dimensions)


def pair_head(settings: TrainSettings, otherwise: MixtureHead = PAIR_HEAD) -> MixtureHead:
    """The pair network's mixture."""
    components = settings.pair_components or otherwise.components
    return MixtureHead(components, otherwise.dimensions, settings.pair_covariance or otherwise.covariance)


def check_shapes(start: Model, settings: TrainSettings, name: str) -> None:
    """Raise InputError if the settings ask for another shape than that of the model to fine-tune."""

    def has_layers(network: Network, own: NetworkSettings) -> bool:
        present = list(zip(map(len, network.biases), network.activations))
        return layers(own, present) == present

    fits = {"detector.layers": has_layers(start.detector, settings.detector)}
    if (picker := start.picker) and (onset := picker.network.mixture) and (pair := picker.pair.mixture):
        fits |= {
            "picker.layers": has_layers(picker.network, settings.picker),
            "onset_components": onset_head(settings, onset) == onset,
            "pair_components": pair_head(settings, pair).components == pair.components,
            "pair_covariance": pair_head(settings, pair).covariance == pair.covariance,
        }
    for key, is_same in fits.items():
        if not is_same:
            raise InputError(
                f"train.{key} differs from the model {name}, "
                "and fine-tuning cannot change a network's shape; "
                "leave the setting out, or train without --init"
            )
