"""Station metadata from StationXML, FDSN station text or CSV, looked up by the data's time."""

import json
import math
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from quakedetect.config import LabelSettings
from quakedetect.errors import InputError
from quakedetect.geography import distance_km
from quakedetect.tables.dates import read_times
from quakedetect.tables.text import Table
from quakedetect.waveforms.channels import Channel, Site

_ALIASES = {
    "network": "network net networkcode",
    "station": "station sta stationcode code stationid id stationname name",
    "location": "locationcode loc location",
    "channel": "channel cha chan channelcode",
    "latitude": "latitude lat stla",
    "longitude": "longitude lon long lng stlo",
    "elevation_m": "elevationm elevation elevm elev altitudem altitude alt heightm height stel",
    "elevation_km": "elevationkm elevkm",
    "dip": "dip",
    "start": "starttime start startdate ondate",
    "end": "endtime end enddate offdate",
}
_METRES_PER_UNIT = {"M": 1.0, "CM": 1e-2, "MM": 1e-3, "UM": 1e-6, "NM": 1e-9}
_DERIVATIVES = {"": 0, "S": 1, "SEC": 1, "S**2": 2, "S^2": 2, "S2": 2, "S/S": 2, "SEC**2": 2, "(S**2)": 2}


class Response(NamedTuple):
    """The analogue stages and the overall gain. Digital filters are flat where ML is measured."""

    zeros: tuple[complex, ...]  # rad/s, for ground displacement
    poles: tuple[complex, ...]
    gain: float

    def counts_per_metre(self, frequencies_hz: np.ndarray) -> np.ndarray:
        s = 2j * np.pi * frequencies_hz[:, None]
        return (
            self.gain * np.prod(s - np.array(self.zeros), axis=1) / np.prod(s - np.array(self.poles), axis=1)
        )


class Epoch(NamedTuple):
    """A station, or one of its channels, over a span of time."""

    channel: Channel  # with a blank code for the station as a whole
    start: float
    end: float
    latitude: float
    longitude: float
    elevation_m: float
    dip_deg: float | None = None
    response: Response | None = None


class Stations:
    def __init__(self, epochs: Iterable[Epoch] = ()) -> None:
        self.epochs = list(epochs)
        self._by_code: dict[str, list[Epoch]] = defaultdict(list)
        for epoch in sorted(self.epochs, key=lambda epoch: (epoch.channel.code, epoch.channel, -epoch.start)):
            self._by_code[epoch.channel.station.upper()].append(epoch)

    def __bool__(self) -> bool:
        return bool(self.epochs)

    def to_json(self) -> str:
        return json.dumps(self.epochs, default=lambda root: [root.real, root.imag])

    @classmethod
    def from_json(cls, text: str) -> "Stations":
        def response(zeros: list, poles: list, gain: float) -> Response:
            return Response(tuple(complex(*z) for z in zeros), tuple(complex(*p) for p in poles), gain)

        return cls(
            Epoch._make([Channel(*e[0]), *e[1:-1], e[-1] and response(*e[-1])]) for e in json.loads(text)
        )

    def at(self, site: Site, start: float, end: float | None = None) -> list[Epoch]:
        """A station's epochs at a time or in a span. A blank network on either side matches any."""
        return [
            epoch
            for epoch in self._by_code.get(site.station.upper(), ())
            if epoch.channel.network.upper() in ("", site.network.upper()) or not site.network
            if epoch.start <= (start if end is None else end) and start < epoch.end
        ]

    def position(self, site: Site, start: float, end: float | None = None) -> Epoch | None:
        return next(iter(self.at(site, start, end)), None)

    def dips_deg(self, site: Site, start: float, end: float) -> dict[Channel, float]:
        return {e.channel: e.dip_deg for e in self.at(site, start, end) if e.dip_deg is not None}

    def responses(self, site: Site, time: float) -> dict[Channel, Response]:
        return {epoch.channel: epoch.response for epoch in self.at(site, time) if epoch.response}


def read_stations(path: Path | None) -> Stations:
    if path is None:
        return Stations()
    with path.open("rb") as file:
        is_xml = b"<" in file.read(8)
    table = None if is_xml else Table.read(path, _ALIASES)
    stations = _from_table(table) if table else from_inventory(_read_inventory(path), str(path))
    if not stations:
        raise InputError(f"{path} lists no station; add rows with network, station, latitude and longitude")
    return stations


def _read_inventory(path: Path) -> Any:
    import obspy

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return obspy.read_inventory(file)
    except Exception as error:  # each format's reader raises its own kinds
        detail = "" if isinstance(error, TypeError) else f" ({' '.join(str(error).split())})"
        raise InputError(
            f"{path} is not readable as station metadata{detail}; give StationXML, or a table with the "
            "columns network, station, latitude, longitude and elevation_m"
        ) from None


def _from_table(table: Table) -> Stations:
    table.require("station", "latitude", "longitude")
    rows = table.rows()
    epochs = []
    for row, start, end in zip(rows, *(read_times(rows, side, LabelSettings()) for side in ("start", "end"))):
        latitude, longitude = row.number("latitude", -90, 90), row.number("longitude", -180, 360)
        if latitude is None or longitude is None or not row.text("station"):
            raise row.error(
                "a station needs a code, a latitude and a longitude; fill them in or delete the row"
            )
        elevation_m = row.number("elevation_m", -12000, 9000) or 1000 * (
            row.number("elevation_km", -12, 9) or 0
        )
        codes = row.text("station").split(".")
        network, station = codes[:2] if len(codes) > 1 else (row.text("network"), codes[0])
        channel = Channel.of(
            network, station, row.text("location") if row.has("channel") else "", row.text("channel")
        )
        span = (-math.inf if start is None else start, math.inf if end is None else end)
        epoch = Epoch(channel, *span, latitude, longitude, elevation_m, row.number("dip", -90, 90))
        epochs.append((f"line {row.line}", epoch))
    return _checked(epochs, str(table.path))


def from_inventory(inventory: Any, name: str = "the inventory") -> Stations:
    epochs = []
    for network in inventory:
        for station in network:
            for node in (station, *station):
                codes = ("", "") if node is station else (node.location_code, node.code)
                epoch = Epoch(
                    Channel.of(network.code, station.code, *codes),
                    node.start_date.timestamp if node.start_date else -math.inf,
                    node.end_date.timestamp if node.end_date else math.inf,
                    float(station.latitude),
                    float(station.longitude),
                    float(station.elevation),
                    None if getattr(node, "dip", None) is None else float(node.dip),
                    _response(getattr(node, "response", None)),
                )
                epochs.append((f"the epoch from {node.start_date}", epoch))
    return _checked(epochs, name)


def _checked(epochs: list[tuple[str, Epoch]], name: str) -> Stations:
    seen: dict[tuple[str, ...], list[tuple[str, Epoch]]] = defaultdict(list)
    for place, epoch in epochs:
        earlier = seen[tuple(code.upper() for code in epoch.channel)]
        for other_place, other in earlier:
            if min(epoch.end, other.end) <= max(epoch.start, other.start) + 1:
                continue
            apart_km = distance_km(epoch.latitude, epoch.longitude, other.latitude, other.longitude)
            if apart_km > 0.05 or abs(epoch.elevation_m - other.elevation_m) > 50:
                raise InputError(
                    f"{name}, {place}: {epoch.channel.site} has other coordinates in {other_place}; "
                    "delete one, or give each its own start and end"
                )
        earlier.append((place, epoch))
    return Stations(epoch for _, epoch in epochs)


def _response(response: Any) -> Response | None:
    sensitivity = response and response.instrument_sensitivity
    if not sensitivity or not sensitivity.value or sensitivity.frequency is None:
        return None
    length, _, per = (sensitivity.input_units or "").upper().partition("/")
    stages = [s for s in response.response_stages if "LAPLACE" in getattr(s, "pz_transfer_function_type", "")]
    if not stages or length not in _METRES_PER_UNIT or per not in _DERIVATIVES:
        return None
    zeros, poles = (
        tuple(
            complex(root) * (2 * np.pi if "HERTZ" in stage.pz_transfer_function_type else 1)
            for stage in stages
            for root in getattr(stage, kind)
        )
        for kind in ("zeros", "poles")
    )
    shape = abs(Response(zeros, poles, 1.0).counts_per_metre(np.array([float(sensitivity.frequency)]))[0])
    if not 0 < shape < math.inf:
        return None
    gain = float(sensitivity.value / shape / _METRES_PER_UNIT[length])
    return Response(zeros + (0j,) * _DERIVATIVES[per], poles, gain)
