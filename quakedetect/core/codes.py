"""The codes that name stations and channels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from quakedetect.config import WaveformSettings

_COMPASS_CODES = {"UD": "Z", "NS": "N", "EW": "E"}
_CHANNEL_LENGTH = 3  # in an id, a shorter code after the station is a location, and a longer one is neither
_JOINERS = "._"  # between network and station, where a format has one field for both


class Channel(NamedTuple):
    """One component of one sensor."""

    network: str
    station: str
    location: str
    code: str

    @classmethod
    def of(cls, network: str, station: str, location: str, code: str) -> Channel:
        """From codes as files write them: padded, or with -- for a blank location."""
        location = location.strip()
        return cls(network.strip(), station.strip(), "" if location == "--" else location, code.strip())

    def __str__(self) -> str:
        return ".".join(self)

    @property
    def site(self) -> Site:
        return Site(self.network, self.station)

    def matches(self, patterns: Iterable[str]) -> bool:
        """Whether NET.STA.LOC.CHA fits any of some shell patterns."""
        name = str(self).upper()
        return any(fnmatchcase(name, pattern.upper().replace(".--.", "..")) for pattern in patterns)

    def is_selected(self, settings: WaveformSettings) -> bool:
        return self.matches(settings.include) and not self.matches(settings.exclude)

    def sensor_and_component(self) -> tuple[str, str]:
        """HH and Z for HHZ. Japanese codes such as UD2 give 2 and Z."""
        code = self.code.upper()
        if compass := re.fullmatch(r"(UD|NS|EW)(\d?)", code):
            return compass[2], _COMPASS_CODES[compass[1]]
        return code[:-1], code[-1:] or "Z"


class Site(NamedTuple):
    """A station with all its sensors, or one node of an array that shares a station code."""

    network: str
    station: str
    node: str = ""  # a location code

    def __str__(self) -> str:
        return ".".join(self).removesuffix(".")


def split_id(network: str, name: str) -> tuple[str, str, str]:
    """Network, station and location, from a table's network and its station code or id such as CI.CCC..HH.

    A station code may itself hold a dot, as Hi-net's N.ABCH does. Alone it splits like an id, and
    `SiteIndex` finds it all the same.
    """
    codes = name.split(".")
    if len(codes) == 1 or (len(codes) == 2 and network and network.upper() != codes[0].upper()):
        return network, name, ""
    if len(codes) > len(Channel._fields) or len("".join(codes[2:3])) > _CHANNEL_LENGTH:
        codes[1:3] = [".".join(codes[1:3])]
    location = "".join(codes[2:3])
    return codes[0], codes[1], location if len(location) < _CHANNEL_LENGTH else ""


class SiteIndex:
    """Finds which of some stations a table's codes mean. Letter case does not matter."""

    def __init__(self, sites: Iterable[Site]) -> None:
        self._by_code: dict[str, set[Site]] = defaultdict(set)
        for site in sites:
            self._by_code[site.station.upper()].add(site)

    def find(self, network: str, station: str, any_network: bool = False) -> Site | None:
        """The station with both codes, else the only one whose network, or ours, is blank; else None.

        Labels often carry a placeholder network. With `any_network`, a unique station code is enough.
        Either side may have both codes in one, as NET.STA or NET_STA.
        """
        network, station = network.upper(), station.upper()
        namesakes = self._by_code.get(station, set())
        found = (
            self._exactly(network, station)
            or [site for joiner in _JOINERS for site in self._by_code.get(network + joiner + station, ())]
            or [site for site in namesakes if any_network or not (site.network and network)]
            or [
                site
                for joiner in _JOINERS
                for site in self._exactly(*station.partition(joiner)[::2])
                if site.station
            ]
        )
        return min(found) if len({site.network.upper() for site in found}) == 1 else None

    def _exactly(self, network: str, station: str) -> list[Site]:
        return [site for site in self._by_code.get(station, ()) if site.network.upper() == network]
