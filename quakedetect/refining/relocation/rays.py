"""Located events with their picks, and the rays between them and their stations.

Everything is on the sphere, with steps in km east, north and down, so any mix of networks can be one problem.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy import sparse

from quakedetect.config import CatalogSettings
from quakedetect.core.codes import Channel, Site
from quakedetect.core.events import BLOCK_S, Event
from quakedetect.core.geography import azimuth_rad, cartesian_km, displaced, distance_km
from quakedetect.core.tables import Table, columns_of, stacked, table
from quakedetect.events.association.pick_pool import pick_sigmas_s
from quakedetect.events.station_terms import StationTerms
from quakedetect.inputs.stations import Stations
from quakedetect.refining.catalog import picks_of
from quakedetect.traveltimes import CRUSTAL, TravelTimes

HYPOCENTRE = ("latitude", "longitude", "depth_km", "time")
N_UNKNOWNS = len(HYPOCENTRE)
PICK_COLUMNS = ("network", "station", "node", "location", "channel", "phase", "time")
_PROBE_KM = 0.05  # for slopes: well inside a cell of the travel-time table, and well above its rounding


@dataclass(frozen=True)
class Picked:
    """Located events and their picks. A pick's `event` is a row of `hypocentres`."""

    hypocentres: np.ndarray  # rows of HYPOCENTRE
    picks: Table  # PICK_COLUMNS, `sigma_s` and `event`

    @classmethod
    def of(cls, events: Sequence[Event], picks: Table) -> Picked:
        """From located events, and a table of picks among which are theirs."""
        picks = picks_of(events, picks)
        columns = {name: picks[name] for name in (*PICK_COLUMNS, "event")}
        return cls(hypocentres_of(events), table(columns | {"sigma_s": pick_sigmas_s(picks)}))

    @classmethod
    def joined(cls, parts: Sequence[Picked]) -> Picked:
        firsts = np.cumsum([0, *map(len, parts)])
        picks = (
            table(columns_of(part.picks) | {"event": part.picks["event"] + first})
            for part, first in zip(parts, firsts)
        )
        return cls(np.concatenate([part.hypocentres for part in parts]), stacked(picks))

    def __len__(self) -> int:
        return len(self.hypocentres)

    @property
    def n_picks(self) -> np.ndarray:
        return np.bincount(self.picks["event"], minlength=len(self))

    def take(self, events: np.ndarray) -> Picked:
        """Some of the events, by their rows."""
        rows = np.full(len(self), -1)
        rows[events] = np.arange(len(events))
        picks = self.picks[rows[self.picks["event"]] >= 0]
        picks["event"] = rows[picks["event"]]
        return Picked(self.hypocentres[events], picks)


def hypocentres_of(events: Sequence[Event]) -> np.ndarray:
    return np.reshape(
        [[getattr(event.origin, name) for name in HYPOCENTRE] for event in events], (-1, N_UNKNOWNS)
    )


def positions_km(hypocentres: np.ndarray) -> np.ndarray:
    return cartesian_km(*hypocentres.T[:3])


def spread_out(hypocentres: np.ndarray, merits: np.ndarray, cell_km: float) -> np.ndarray:
    """All rows in an order that takes the best event of every cell before the second best of any."""
    by_merit = np.argsort(-merits, kind="stable")
    cells = np.unique(positions_km(hypocentres[by_merit]) // cell_km, axis=0, return_inverse=True)[1]
    by_cell = np.argsort(cells, kind="stable")
    ranks = np.empty(len(cells), int)
    ranks[by_cell] = np.arange(len(cells)) - cells[by_cell].searchsorted(cells[by_cell])
    return by_merit[np.argsort(ranks, kind="stable")]


@dataclass(frozen=True)
class Rays:
    """One row for each pick whose sensor has coordinates."""

    pick: np.ndarray  # its row among the picks
    event: np.ndarray
    slot: np.ndarray  # twice its site's place in `sites`, and one more for an S
    time: np.ndarray
    delay_s: np.ndarray  # the station term
    sigma_s: np.ndarray  # the pick's own
    sensors: np.ndarray  # latitude, longitude and elevation in km
    sites: Sequence[Site]
    n_events: int

    @classmethod
    def of(cls, picked: Picked, stations: Stations, settings: CatalogSettings) -> Rays:
        picks, terms = picked.picks, StationTerms(settings)
        codes = zip(*(picks[name].tolist() for name in PICK_COLUMNS[:5]), (picks["time"] // BLOCK_S).tolist())
        numbers: dict[tuple, int] = {}
        sensor_of_pick = np.array([numbers.setdefault(code, len(numbers)) for code in codes], int)
        sites: dict[Site, int] = {}
        facts = np.full((len(numbers), 6), np.nan)  # the site's number, the position, and the terms
        for row, (network, station, node, location, code, block) in enumerate(numbers):
            site, span = Site(network, station, node), (block * BLOCK_S, (block + 1) * BLOCK_S)
            if place := stations.sensor_position(Channel(network, station, location, code), *span):
                position = (place.latitude, place.longitude, place.elevation_m / 1000)
                facts[row] = (sites.setdefault(site, len(sites)), *position, *terms.delays_s(site, place))
        rows = np.flatnonzero(np.isfinite(facts[sensor_of_pick, 0]))
        facts, picks = facts[sensor_of_pick[rows]], picks[rows]
        is_s = picks["phase"] == "S"
        return cls(
            rows,
            picks["event"].copy(),
            2 * facts[:, 0].astype(int) + is_s,
            picks["time"].copy(),
            np.where(is_s, facts[:, 5], facts[:, 4]),
            picks["sigma_s"].copy(),
            facts[:, 1:4],
            list(sites),
            len(picked),
        )

    def __len__(self) -> int:
        return len(self.event)

    @property
    def is_s(self) -> np.ndarray:
        return self.slot & 1

    def where(self, is_kept: np.ndarray) -> Rays:
        """Some of the rays. Events and sites keep their numbers."""
        arrays = {f.name: getattr(self, f.name)[is_kept] for f in fields(self) if f.type is np.ndarray}
        return Rays(**arrays, sites=self.sites, n_events=self.n_events)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each event's total of a value, or a row of values, that each ray has."""
        rows = np.arange(len(self))
        adding = sparse.csr_array((np.ones(len(self)), (self.event, rows)), (self.n_events, len(self)))
        return adding @ values

    def traced(self, hypocentres: np.ndarray, travel_times: TravelTimes) -> Traced:
        """The rays from some hypocentres, each by the branch that is nearer to its pick."""
        latitudes, longitudes, depths_km, times = hypocentres[self.event].T
        ends = (latitudes, longitudes, *self.sensors.T[:2])
        distances_km, taken_s = distance_km(*ends), self.time - times - self.delay_s
        first_s, crustal_s = (
            travel_times.along(distances_km, depths_km, self.sensors[:, 2], self.is_s + branch)
            for branch in (0, CRUSTAL)
        )
        is_crustal = np.abs(taken_s - crustal_s) < np.abs(taken_s - first_s)
        travel_s, branches = np.where(is_crustal, crustal_s, first_s), self.is_s + CRUSTAL * is_crustal
        return Traced(
            self,
            hypocentres,
            travel_times,
            distances_km,
            azimuth_rad(*ends),
            branches,
            travel_s,
            taken_s - travel_s,
        )


@dataclass(frozen=True)
class Traced:
    """Rays through one velocity model from one set of hypocentres."""

    rays: Rays
    hypocentres: np.ndarray
    travel_times: TravelTimes
    distances_km: np.ndarray
    azimuths_rad: np.ndarray  # from the epicentre
    branches: np.ndarray
    travel_s: np.ndarray
    residuals_s: np.ndarray

    def changes_s(self, travel_times: TravelTimes, further_km: float = 0, deeper_km: float = 0) -> np.ndarray:
        """How much longer each ray takes in another model, or from another place."""
        depths_km = self.hypocentres[self.rays.event, 2] + deeper_km
        elevations_km = self.rays.sensors[:, 2]
        changed_s = travel_times.along(
            self.distances_km + further_km, depths_km, elevations_km, self.branches
        )
        return changed_s - self.travel_s

    @cached_property
    def slopes(self) -> np.ndarray:
        """The seconds (rays, 4) that an arrival gains by a km east, north and down, and by a later origin."""
        outward = self.changes_s(self.travel_times, further_km=_PROBE_KM) / _PROBE_KM
        downward = self.changes_s(self.travel_times, deeper_km=_PROBE_KM) / _PROBE_KM
        east, north = -outward * np.sin(self.azimuths_rad), -outward * np.cos(self.azimuths_rad)
        return np.column_stack([east, north, downward, np.ones(len(east))])

    @cached_property
    def design(self) -> sparse.csr_array:
        """The slopes, in the columns of each ray's own event."""
        rays = self.rays
        columns = (N_UNKNOWNS * rays.event[:, None] + np.arange(N_UNKNOWNS)).ravel()
        starts = N_UNKNOWNS * np.arange(len(rays) + 1)
        return sparse.csr_array(
            (self.slopes.ravel(), columns, starts), (len(rays), N_UNKNOWNS * rays.n_events)
        )

    def normals(self, weights: np.ndarray) -> np.ndarray:
        """Each event's normal matrix (events, 4, 4), with all else held fixed."""
        weighted = self.slopes * weights[:, None]
        return np.stack([self.rays.sums(weighted * column[:, None]) for column in self.slopes.T], axis=1)

    def stepped(self, steps: np.ndarray) -> np.ndarray:
        """The hypocentres after steps (events, 4). None rises above the ground at its nearest sensor."""
        rays, (latitudes, longitudes, depths_km, times) = self.rays, self.hypocentres.T
        nearest_km, ground_km = np.full(rays.n_events, np.inf), np.zeros(rays.n_events)
        np.minimum.at(nearest_km, rays.event, self.distances_km)
        is_nearest = self.distances_km == nearest_km[rays.event]
        ground_km[rays.event[is_nearest]] = -rays.sensors[is_nearest, 2].clip(0)
        new_depths_km = np.maximum(depths_km + steps[:, 2], np.minimum(depths_km, ground_km))
        return np.column_stack(
            [displaced(latitudes, longitudes, steps[:, :2]), new_depths_km, times + steps[:, 3]]
        )
