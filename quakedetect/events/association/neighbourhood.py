"""The network as one station sees it."""

import random
from dataclasses import dataclass

import numpy as np

from quakedetect.config import CatalogSettings
from quakedetect.core.geography import LocalMap
from quakedetect.events.association.evidence import Seismicity
from quakedetect.events.association.search import Grid, neighbours
from quakedetect.events.geometry import Geometry
from quakedetect.events.location.locator import Locator
from quakedetect.events.location.model_errors import USUAL_ERROR
from quakedetect.traveltimes import TravelTimes

_SPACING_NEIGHBOUR = 3  # the distance to this one is the spacing, so that a twin station does not set it
_SPACING_RANGE_KM = (0.5, 60.0)  # picks resolve no finer, and earthquakes cluster no more loosely
_GROUND_NEIGHBOURS = 5  # the highest of these stands for the ground
_MOST_GRIDS = 512  # of about a megabyte each
_grids: dict[tuple[bytes, Locator], tuple[Grid, np.ndarray]] = {}


@dataclass(frozen=True)
class Neighbourhood:
    map: LocalMap  # centred on the station
    receivers: np.ndarray  # every position of the geometry, on that map
    n_sites: int
    sites: np.ndarray  # the rows of the station and of its neighbours
    spacing_km: float
    locator: Locator

    @classmethod
    def of(cls, row: int, geometry: Geometry, settings: CatalogSettings) -> Neighbourhood:
        local_map, east_north_km = geometry.map_around(row)
        travel_times, n_sites = TravelTimes.of(settings.velocity), len(geometry.sites)
        near = neighbours(east_north_km[:n_sites])
        sites = np.append(row, near[near != row])
        spacing_km = np.clip(
            np.hypot(*east_north_km[sites[: _SPACING_NEIGHBOUR + 1][-1]]), *_SPACING_RANGE_KM
        )
        # Sensors below sea level may be in boreholes, with earthquakes above them.
        surface_km = -max(0.0, float(geometry.elevations_km[sites[:_GROUND_NEIGHBOURS]].max()))
        error_scale, has_terms = settings.travel_time_error / USUAL_ERROR, bool(settings.station_terms)
        locator = Locator(travel_times, error_scale, surface_km, settings.max_depth_km, has_terms)
        receivers = travel_times.receivers(east_north_km, geometry.elevations_km)
        return cls(local_map, receivers, n_sites, sites, float(spacing_km), locator)

    @property
    def site_receivers(self) -> np.ndarray:
        return self.receivers[: self.n_sites]

    def seismicity(self, known_km: np.ndarray, known_s: float) -> Seismicity:
        return Seismicity(self.receivers[self.sites, :2], self.spacing_km, known_km, known_s)

    def log_background(self, positions_km: np.ndarray) -> np.ndarray:
        """The log rate of earthquakes per km³ s at positions (n, 3), before any has been seen."""
        return self.seismicity(np.empty((0, 3)), 1).log_background(
            positions_km, self.locator.log_depth_density(positions_km[:, 2])
        )

    def grid(self) -> tuple[Grid, np.ndarray]:
        """The trial sources with their `log_background`. They are kept for the next block."""
        receivers = self.receivers[self.sites]
        key = (receivers.tobytes(), self.locator)
        if key not in _grids:
            # Stations are visited in turn, so dropping the oldest would drop the one that is needed next.
            if len(_grids) >= _MOST_GRIDS:
                del _grids[random.choice(list(_grids))]
            grid = Grid.of(receivers, self.spacing_km, self.locator)
            _grids[key] = grid, self.log_background(grid.positions_km)
        return _grids[key]
