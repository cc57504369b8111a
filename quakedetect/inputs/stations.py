"""Station metadata, looked up by the data's codes and time."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from quakedetect.core.codes import Channel, Site, SiteIndex
from quakedetect.core.geography import distance_km
from quakedetect.core.spans import Span
from quakedetect.inputs.responses import Response

# Sensors of one station that stand further apart than this are the nodes of an array, and each has a vote.
_NODE_KM = 0.2  # a vault and the free-field accelerometer beside it are one site
_DENSE_NODE_KM = 0.01  # but nobody puts three like sensors side by side, except to make an array
_FEWEST_DENSE_NODES = 3
_SAME_ELEVATION_M = 1.0


def buried_elevation_m(listed_m: float, ground_m: float, depth_m: float) -> float:
    """A sensor's elevation. The standard lists that, but many files repeat the ground's beside a depth."""
    is_the_grounds = abs(listed_m - ground_m) < _SAME_ELEVATION_M
    is_the_waters = abs(listed_m + depth_m) < _SAME_ELEVATION_M  # the depth of the sea, not of a borehole
    return listed_m - depth_m if is_the_grounds and not is_the_waters else listed_m


class Epoch(NamedTuple):
    """A station, or one of its channels, over a span of time. A channel's position is that of its sensor."""

    channel: Channel  # with a blank code for the station, or one of its locations, as a whole
    start: float
    end: float
    latitude: float
    longitude: float
    elevation_m: float
    dip_deg: float | None = None
    response: Response | None = None

    @property
    def is_placed(self) -> bool:
        """Files give 0, 0 for a position that nobody entered, and some formats have none."""
        return bool(self.latitude or self.longitude)

    def unplaced(self) -> Epoch:
        return self._replace(latitude=0.0, longitude=0.0, elevation_m=0.0)

    def apart_km(self, other: Epoch) -> float:
        return float(distance_km(self.latitude, self.longitude, other.latitude, other.longitude))


class Conflict(NamedTuple):
    """Two positions for one station at one time."""

    site: Site
    span: Span
    problem: str  # says where they were read


class Stations:
    """Where epochs overlap, the one that began last holds."""

    def __init__(self, epochs: Iterable[Epoch] = (), conflicts: Iterable[Conflict] = ()) -> None:
        self.epochs = list(epochs)
        self.conflicts = list(conflicts)  # found in reading, and not stored; their epochs have no position
        self._by_site: dict[Site, list[Epoch]] = defaultdict(list)
        for epoch in sorted(self.epochs, key=lambda epoch: (epoch.channel.code, epoch.channel, -epoch.start)):
            self._by_site[Site(epoch.channel.network.upper(), epoch.channel.station.upper())].append(epoch)
        self._sites = SiteIndex(self._by_site)

    def __bool__(self) -> bool:
        return bool(self.epochs)

    def to_json(self) -> str:
        return json.dumps(self.epochs, default=lambda root: [root.real, root.imag])

    @classmethod
    def from_json(cls, text: str) -> Stations:
        epochs = (Epoch._make(fields) for fields in json.loads(text))
        return cls(
            epoch._replace(
                channel=Channel(*epoch.channel),
                response=epoch.response and Response.from_json(epoch.response),
            )
            for epoch in epochs
        )

    def at(self, site: Site, start: float, end: float | None = None) -> list[Epoch]:
        """A station's epochs at a time or in a span, the station's own first."""
        listed = self._sites.find(site.network, site.station)
        return [
            epoch
            for epoch in (self._by_site[listed] if listed else ())
            if epoch.start <= (start if end is None else end) and start < epoch.end
        ]

    def only(self, sites: Iterable[Site], start: float, end: float) -> Stations:
        """The part that concerns some stations in a span, to send to a worker."""
        return Stations(dict.fromkeys(epoch for site in sites for epoch in self.at(site, start, end)))

    def position(self, site: Site, start: float, end: float | None = None) -> Epoch | None:
        """Where a station, or a node of an array, is. None if it is not listed then."""
        return self.sensor_position(Channel(site.network, site.station, site.node, ""), start, end)

    def sensor_position(self, channel: Channel, start: float, end: float | None = None) -> Epoch | None:
        """Where a channel's sensor is, by the entry that names it most nearly. None if there is none."""

        def likeness(epoch: Epoch) -> tuple[bool, ...]:
            listed = epoch.channel
            is_same_sensor = listed.code[:-1].upper() == channel.code[:-1].upper() != ""
            is_same_place = listed.location == channel.location
            return (
                is_same_place and is_same_sensor,
                is_same_place and bool(listed.location),
                is_same_sensor,
                is_same_place,
            )

        placed = [epoch for epoch in self.at(channel.site, start, end) if epoch.is_placed]
        return max(placed, key=likeness, default=None)

    def nodes(self, site: Site, start: float, end: float) -> dict[str, str]:
        """For an array that shares one station code, the node of each location code; else nothing."""
        places: dict[str, Epoch] = {}
        locations_of_code = defaultdict(set)
        for epoch in self.at(site, start, end):
            if epoch.is_placed and (epoch.channel.code or epoch.channel.location):
                places.setdefault(epoch.channel.location, epoch)
                locations_of_code[epoch.channel.code].add(epoch.channel.location)
        if len(places) < 2:
            return {}
        is_dense = max(map(len, locations_of_code.values())) >= _FEWEST_DENSE_NODES
        reach_km, nodes = _DENSE_NODE_KM if is_dense else _NODE_KM, dict[str, str]()
        latitudes, longitudes = zip(*((place.latitude, place.longitude) for place in places.values()))
        for location, place in sorted(places.items()):
            apart_km = distance_km(place.latitude, place.longitude, latitudes, longitudes)
            beside = (nodes[other] for other, km in zip(places, apart_km) if km < reach_km and other in nodes)
            nodes[location] = next(beside, location)
        return nodes if len(set(nodes.values())) > 1 else {}

    def dips_deg(self, site: Site, start: float, end: float) -> dict[Channel, float]:
        """The dips that are known in a span, under the data's own network and station codes."""
        return {
            Channel(site.network, site.station, epoch.channel.location, epoch.channel.code): epoch.dip_deg
            for epoch in reversed(self.at(site, start, end))
            if epoch.dip_deg is not None
        }

    def response(self, channel: Channel, time: float) -> Response | None:
        """A channel's response.

        A blank location, in the data or the metadata, fits if only one other does.
        """
        listed = [e for e in self.at(channel.site, time) if e.channel.code.upper() == channel.code.upper()]
        exact = [epoch for epoch in listed if epoch.channel.location == channel.location]
        found = exact or [epoch for epoch in listed if not (epoch.channel.location and channel.location)]
        if len({epoch.channel.location for epoch in found}) != 1:
            return None
        return next((epoch.response for epoch in found if epoch.response), None)
