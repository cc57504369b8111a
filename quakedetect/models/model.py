"""A model: its networks, thresholds and feature settings, and the HDF5 file that holds them."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import msgspec
import numpy as np
import xxhash

from quakedetect.config import FeatureSettings
from quakedetect.errors import InputError
from quakedetect.network.layers import ACTIVATIONS, Network, default_preference, prefers_an_event
from quakedetect.network.mixture import MixtureHead
from quakedetect.runtime.files import replacing
from quakedetect.runtime.hdf5 import FileKind

BUNDLED = Path(__file__).with_name("bundled.h5")
MODEL_FORMAT = FileKind("model", version=2, command="train")
PHASES = ("noise", "P", "S")
ONSET_UNIT_FRAMES = 2.0  # the mixture heads count time in these, which keeps their targets near one


@dataclass(frozen=True)
class Picker:
    scout: Network  # small and quick: is any onset near?
    network: Network  # classes PHASES; its mixture gives the onset's offset from the window's centre
    pair: Network  # the joint offsets of a P and its S, from both windows' last hidden layers
    threshold: float
    interval_scales: tuple[float, ...]  # for P, S and S-P: what makes the intervals hold 90%
    partner_odds: float = 1.0  # of an onset that completes a pair, over a lone one; 1 in version 1 files
    averages_looks: bool = False  # an onset's probability is the mean of several looks, and not the best

    def blended(self, other: Picker, share: float) -> Picker:
        """The picker that is `share` of the way from this one to another of its shape."""
        scales = (
            own + share * (theirs - own) for own, theirs in zip(self.interval_scales, other.interval_scales)
        )
        return replace(
            other,
            scout=self.scout.blended(other.scout, share),
            network=self.network.blended(other.network, share),
            pair=self.pair.blended(other.pair, share),
            interval_scales=tuple(scales),
        )


@dataclass(frozen=True)
class Model:
    features: FeatureSettings
    classes: tuple[str, ...]  # noise first
    detector: Network
    detection_threshold: float
    picker: Picker | None = None

    def networks(self) -> dict[str, Network]:
        """Each network, under the name of its group in the file."""
        picker = self.picker
        picking = {"scout": picker.scout, "picker": picker.network, "pair": picker.pair} if picker else {}
        return {"detector": self.detector} | picking

    def digest(self) -> str:
        """Equal for models that give equal results."""
        preferences = [network.preference.tolist() for network in self.networks().values()]
        if all(own == default_preference(len(own)) for own in preferences if own):
            return self.checksum()
        return xxhash.xxh3_64_hexdigest(msgspec.json.encode([self.checksum(), preferences]))

    def checksum(self) -> str:
        """Of the settings, thresholds and weights. The file keeps it, to show damage."""
        picking = self.picker and [self.picker.threshold, self.picker.interval_scales]
        if self.picker and picking and (self.picker.partner_odds != 1 or self.picker.averages_looks):
            picking += [self.picker.partner_odds, self.picker.averages_looks]  # version 1 digests lack these
        digest = xxhash.xxh3_64(
            msgspec.json.encode([self.features, self.classes, self.detection_threshold, picking])
        )
        for network in self.networks().values():
            digest.update(" ".join(network.activations).encode())
            for parameter in network.parameters:
                digest.update(parameter.astype("<f4").tobytes())
        return digest.hexdigest()


def save_model(model: Model, path: Path) -> None:
    """Write a model file; a failure leaves any earlier one as it was."""
    with replacing(path) as partial:
        partial.write_bytes(model_bytes(model))


def model_bytes(model: Model) -> bytes:
    """The content of the model's file."""
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        MODEL_FORMAT.mark(file, model.features)
        file.attrs["digest"] = model.checksum()
        for name, network in model.networks().items():
            group = file.create_group(name)
            group.attrs.update(activations=" ".join(network.activations), preference=network.preference)
            if network.mixture:
                group.attrs["mixture"] = msgspec.json.encode(network.mixture).decode()
            for layer, (weight, bias) in enumerate(zip(network.weights, network.biases)):
                group[f"weight_{layer}"], group[f"bias_{layer}"] = weight, bias
        file["detector"].attrs.update(classes=list(model.classes), threshold=model.detection_threshold)
        if picker := model.picker:
            file["picker"].attrs.update(
                threshold=picker.threshold,
                interval_scales=picker.interval_scales,
                partner_odds=picker.partner_odds,
                averages_looks=picker.averages_looks,
            )
    return content.getvalue()


def load_model(name: Path | str, content: bytes | None = None) -> Model:
    """Load a model file, or the model that ships with the package if the name is 'bundled'.

    With `content`, the bytes of a model file, the name serves only for messages.
    """
    path = BUNDLED if str(name) == "bundled" else Path(name)
    with MODEL_FORMAT.opened(path, content) as (file, features):
        picker = None
        if "picker" in file:
            notes = file["picker"].attrs
            scout, network, pair = (_load_network(file[name]) for name in ("scout", "picker", "pair"))
            threshold, scales = float(notes["threshold"]), tuple(notes["interval_scales"].tolist())
            since_version_2 = float(notes.get("partner_odds", 1)), bool(notes.get("averages_looks", False))
            picker = Picker(scout, network, pair, threshold, scales, *since_version_2)
        notes = file["detector"].attrs
        detector = _load_network(file["detector"])
        model = Model(features, tuple(notes["classes"]), detector, float(notes["threshold"]), picker)
        if "digest" in file.attrs and file.attrs["digest"] != model.checksum():
            raise ValueError("damaged weights")
        if not all(prefers_an_event(n.preference) for n in model.networks().values() if len(n.preference)):
            raise InputError(f"{path} prefers no class to noise; train it again with another preference")
        return model


def _load_network(group: h5py.Group) -> Network:
    activations = tuple(group.attrs["activations"].split())
    weights, biases = (
        [group[f"{kind}_{layer}"][()] for layer in range(len(activations) + 1)] for kind in ("weight", "bias")
    )
    if not (
        set(activations) <= ACTIVATIONS.keys() and all(np.isfinite(p).all() for p in (*weights, *biases))
    ):
        raise ValueError("damaged network")
    head = msgspec.json.decode(group.attrs["mixture"], type=MixtureHead) if "mixture" in group.attrs else None
    return Network(weights, biases, activations, group.attrs["preference"], head)
