"""Channel codes, and how channels group into instruments."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from quakedetect.config import WaveformSettings

MIN_RATE_HZ, MAX_RATE_HZ = 19.9, 1001.0
_COMPASS_CODES = {"UD": "Z", "NS": "N", "EW": "E"}
_HORIZONTAL_PAIRS = ("NE", "12", "23", "13", "RT", "XY", "VW")
_SEISMIC_SENSORS = "HLNGPX"


class Channel(NamedTuple):
    network: str
    station: str
    location: str
    code: str

    @classmethod
    def of(cls, network: str, station: str, location: str, code: str) -> "Channel":
        location = location.strip()
        return cls(network.strip(), station.strip(), "" if location == "--" else location, code.strip())

    def __str__(self) -> str:
        return ".".join(self)

    @property
    def site(self) -> "Site":
        return Site(self.network, self.station)

    def matches(self, patterns: Iterable[str]) -> bool:
        name = str(self).upper()
        return any(fnmatchcase(name, pattern.upper().replace(".--.", "..")) for pattern in patterns)

    def is_selected(self, settings: WaveformSettings) -> bool:
        return self.matches(settings.include) and not self.matches(settings.exclude)

    def sensor_and_component(self) -> tuple[str, str]:
        code = self.code.upper()
        if compass := re.fullmatch(r"(UD|NS|EW)(\d?)", code):
            return compass[2], _COMPASS_CODES[compass[1]]
        return code[:-1], code[-1:] or "Z"


class Site(NamedTuple):
    """A station, with all its sensors."""

    network: str
    station: str

    def __str__(self) -> str:
        return ".".join(self)


class Instrument(NamedTuple):
    """The channels of one sensor; any may be missing."""

    vertical: Channel | None
    first_horizontal: Channel | None
    second_horizontal: Channel | None

    def channel_for(self, phase: str, has_data: Iterable[bool]) -> Channel:
        """The channel that a pick is credited to: P to the vertical and S to a horizontal, if present."""
        present = [
            (row == 0, channel) for row, (channel, ok) in enumerate(zip(self, has_data)) if channel and ok
        ]
        return max(present, key=lambda entry: entry[0] == (phase == "P"))[1]


def group_instruments(
    channels: Iterable[Channel], settings: WaveformSettings, dips_deg: Mapping[Channel, float]
) -> tuple[list[Instrument], dict[Channel, str]]:
    """One station's instruments, best first, and the reason why each other channel is not used."""
    sensors: dict[tuple[int, str, str], dict[str, Channel]] = defaultdict(dict)
    unused = {}
    for channel in sorted(channels):
        sensor, component = channel.sensor_and_component()
        ranks = [rank for rank, code in enumerate(settings.priority) if fnmatchcase(sensor, code.upper())]
        if not ranks and len(sensor) == 2 and sensor[1] not in _SEISMIC_SENSORS:
            unused[channel] = "not a seismic sensor"
        else:
            sensors[min(ranks, default=len(settings.priority)), sensor, channel.location][component] = channel
    instruments = []
    for _, components in sorted(sensors.items()):
        vertical = components.pop(_vertical_component(components, settings, dips_deg), None)
        pair = max(_HORIZONTAL_PAIRS, key=lambda pair: len(components.keys() & set(pair)))
        instrument = Instrument(vertical, components.pop(pair[0], None), components.pop(pair[1], None))
        if any(instrument):
            instruments.append(instrument)
        unused |= dict.fromkeys(components.values(), "spare or unrecognised component")
    return instruments, unused


def _vertical_component(
    components: Mapping[str, Channel], settings: WaveformSettings, dips_deg: Mapping[Channel, float]
) -> str:
    told = [name for name, channel in components.items() if channel.matches(settings.vertical)]
    steep = [name for name, channel in components.items() if abs(dips_deg.get(channel, 0)) > 60]
    usual = [name for name in "ZU3" if name in components]
    # Metadata that call every component flat are a placeholder, unless they say so of a "3".
    usual = [name for name in usual if name != "3" or components[name] not in dips_deg]
    return [*told, *sorted(steep, reverse=True), *usual, ""][0]
