"""The stations that have coordinates and data in some span, and their sensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quakedetect.core.codes import Channel, Site
from quakedetect.core.geography import LocalMap
from quakedetect.core.spans import Span
from quakedetect.core.tables import Table
from quakedetect.events.station_terms import StationTerms
from quakedetect.inputs.stations import Stations

REACH_KM = 600.0  # stations further apart than this seldom pick the same event, unless it is distant


@dataclass(frozen=True)
class Geometry:
    """Positions have a row for each site, and after those one for each sensor that has picks."""

    sites: list[Site]
    latitudes: np.ndarray
    longitudes: np.ndarray
    elevations_km: np.ndarray
    working: np.ndarray  # rows of a site's row, and the start and end of a span in which it was scanned
    site_of_pick: np.ndarray  # -1 without coordinates
    sensor_of_pick: np.ndarray
    delays_s: np.ndarray  # (sites, P and S): the station terms

    @classmethod
    def of(
        cls, working: Mapping[Site, list[Span]], stations: Stations, picks: Table, terms: StationTerms
    ) -> Geometry:
        """Each pick is placed at the sensor that made it."""
        spans = {site: (own[0][0], own[-1][1]) for site, own in working.items()}
        placed = {
            site: epoch for site, span in sorted(spans.items()) if (epoch := stations.position(site, *span))
        }
        rows, places = {site: row for row, site in enumerate(placed)}, list(placed.values())
        numbers: dict[tuple[str, ...], int] = {}
        codes = picks[["network", "station", "node", "location", "channel"]].tolist()
        channel_of_pick = np.array([numbers.setdefault(code, len(numbers)) for code in codes], int)
        site_rows = []
        for network, station, node, location, code in numbers:
            site = Site(network, station, node)
            site_rows.append(rows.get(site, -1))
            sensor = site in rows and stations.sensor_position(
                Channel(network, station, location, code), *spans[site]
            )
            places += [sensor or places[0]] if places else []
        latitudes, longitudes, elevations_m = np.reshape(
            [(p.latitude, p.longitude, p.elevation_m) for p in places], (-1, 3)
        ).T
        return cls(
            list(placed),
            latitudes,
            longitudes,
            elevations_m / 1000,
            np.reshape([(row, *span) for site, row in rows.items() for span in working[site]], (-1, 3)),
            np.array(site_rows, int)[channel_of_pick],
            len(placed) + channel_of_pick,
            np.reshape([terms.delays_s(site, place) for site, place in placed.items()], (-1, 2)),
        )

    @cached_property
    def rows(self) -> dict[Site, int]:
        return {site: row for row, site in enumerate(self.sites)}

    def map_around(self, row: int) -> tuple[LocalMap, np.ndarray]:
        """A map that is centred on one site, and every position on it in km east and north."""
        local_map = LocalMap.around(self.latitudes[row : row + 1], self.longitudes[row : row + 1])
        return local_map, local_map.to_km(self.latitudes, self.longitudes)

    def is_working(self, times: np.ndarray) -> np.ndarray:
        """Whether each site has data at its own one of `times`."""
        rows, starts, ends = self.working.T
        at = times[rows.astype(int)]
        return np.bincount(rows[(starts <= at) & (at < ends)].astype(int), minlength=len(self.sites)) > 0


def squared_distances_km2(few_km: np.ndarray, many_km: np.ndarray) -> np.ndarray:
    """Across the map, shape (few, many), between rows that begin with east and north."""
    return (many_km[:, 0] - few_km[:, :1]) ** 2 + (many_km[:, 1] - few_km[:, 1:2]) ** 2
