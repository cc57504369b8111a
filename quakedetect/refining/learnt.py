"""What `refine` puts in place of the user's model and settings. Every run of `detect` looks for these."""

from dataclasses import dataclass

import msgspec
import numpy as np

from quakedetect.config import CatalogSettings, StationTerm, VelocityLayer

_CONFIG_HEAD = """\
# The velocity model and the station terms that `quakedetect refine` fitted to this folder's events.
# To use them in another folder, run `quakedetect detect -c` with this file. Edits here are not kept.
"""


class Ground(msgspec.Struct, frozen=True):
    """The settings that describe the ground."""

    velocity: tuple[VelocityLayer, ...] | None
    station_terms: tuple[StationTerm, ...]
    travel_time_error: float

    @classmethod
    def of(cls, settings: CatalogSettings) -> Ground:
        return cls(settings.velocity, settings.station_terms, settings.travel_time_error)

    def applied(self, settings: CatalogSettings) -> CatalogSettings:
        return msgspec.structs.replace(settings, **msgspec.structs.asdict(self))

    def as_config(self) -> str:
        """The text of a config file that gives these settings."""
        import yaml  # slow to import, and most folders have no calibration

        tree = {"catalog": msgspec.json.decode(msgspec.json.encode(self))}
        return _CONFIG_HEAD + yaml.safe_dump(tree, default_flow_style=None, sort_keys=False, width=200)


@dataclass(frozen=True)
class Calibration:
    """The ground as relocation fitted it, and by station what seems to be wrong there."""

    ground: Ground
    findings: dict[str, str]


@dataclass(frozen=True)
class Anchors:
    """A sample of the relocated events, against which later ones are placed. The fields are `Picked`'s."""

    hypocentres: np.ndarray
    picks: np.ndarray


@dataclass(frozen=True)
class Adapted:
    """The folder's model with a picker that was fine-tuned on its own events."""

    model_file: bytes
