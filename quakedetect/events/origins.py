"""From an accepted association to an origin that is right, or to a blank."""

import math
from dataclasses import dataclass

import numpy as np

from quakedetect.core.events import Arrival, Origin
from quakedetect.core.geography import LocalMap
from quakedetect.core.records import Pick
from quakedetect.core.tables import Table, to_rows
from quakedetect.events.association.associator import Association
from quakedetect.events.association.pick_pool import PickPool
from quakedetect.events.geometry import Geometry
from quakedetect.events.location.locator import Solution
from quakedetect.events.location.posterior import Posterior
from quakedetect.traveltimes import Branch

DISTANT, POOR_FIT = "distant", "poor-fit"
_DOUBT = 0.05  # with this chance of being a plane wave, an event could not lie in any 90% region
# An ellipse that is longer than this share of the distance to the farthest station, and than this, locates
# nothing.
_VAGUE_SHARE, _VAGUE_KM = 0.6, 5.0
_OUTSIDE_GAP_DEG = 180.0
_POOR_DEPTH_KM, _POOR_DEPTH_SHARE = 5.0, 0.25  # a depth error above both is poor
_POOR_CHI_SQUARED = 2.0  # reduced; few events in a fair model reach it


@dataclass(frozen=True)
class Earthquake:
    """An event that association found. Arrays have a row for each site of the geometry."""

    origin: Origin
    picks: list[Pick]  # in time order, but for the station terms
    arrivals: list[Arrival]
    times: np.ndarray  # (sites, branches): predicted; infinite at sites that are too far to have felt it
    ranges_km: np.ndarray  # hypocentral; NaN if it is not located

    @property
    def is_located(self) -> bool:
        return self.origin.latitude is not None

    @property
    def is_distant(self) -> bool:
        return DISTANT in self.origin.flags


def earthquake(association: Association, pool: PickPool, geometry: Geometry, picks: Table) -> Earthquake:
    """Locate an association if its picks allow it. `picks` is the table that the pool was made from."""
    candidate, fit = association.candidate, association.candidate.fit
    neighbourhood, own = candidate.neighbourhood, to_rows(Pick, picks[pool.rows[candidate.picks]])
    origin, arrivals = Origin(own[0].time), [Arrival.of(pick) for pick in own]
    ranges_km = np.full(neighbourhood.n_sites, np.nan)
    is_distant = association.distant_probability > 0.5
    if isinstance(fit, Solution) and association.distant_probability < _DOUBT:
        posterior = Posterior.of(association.solutions, neighbourhood.log_background)
        located = _located(posterior, neighbourhood.map, pool.epoch, own)
        if located:
            (origin, arrivals), ranges_km = located, fit.ranges_km(neighbourhood.site_receivers)
            if geometry.delays_s[pool.site[candidate.picks]].any():
                origin = origin._replace(located_by="joint")
    if isinstance(fit, Solution) and origin.latitude is None:
        is_distant |= fit.is_far
    times = np.full((neighbourhood.n_sites, len(Branch)), np.inf)
    receivers = neighbourhood.receivers[candidate.sites]
    times[candidate.sites] = pool.epoch + fit.arrival_times(receivers)
    times += np.tile(geometry.delays_s, 2)
    return Earthquake(
        origin._replace(flags=DISTANT) if is_distant else origin, own, arrivals, times, ranges_km
    )


def _located(
    posterior: Posterior, local_map: LocalMap, epoch: float, picks: list[Pick]
) -> tuple[Origin, list[Arrival]] | None:
    best, regions = posterior.best, posterior.regions()
    readings, (east_km, north_km, depth_km) = best.readings, best.position_km.tolist()
    if regions.major_km > max(_VAGUE_SHARE * best.ranges_km(readings.receivers).max(), _VAGUE_KM):
        return None
    latitude, longitude = local_map.to_degrees(east_km, north_km)
    north_deg = local_map.north_deg(latitude, longitude)

    def azimuths_deg(offsets_km: np.ndarray) -> np.ndarray:
        return (np.degrees(np.arctan2(offsets_km[..., 0], offsets_km[..., 1])) - north_deg) % 360

    offsets_km = readings.east_north_km - best.position_km[:2]
    residuals_s = (
        readings.time
        - best.time
        - best.locator.travel_times(best.position_km[None], readings.receivers, readings.branch)[0]
    )
    fits = zip(
        residuals_s.round(3).tolist(),
        np.hypot(*offsets_km.T).round(2).tolist(),
        azimuths_deg(offsets_km).round(1).tolist(),
    )
    gap_deg = azimuthal_gap_deg(azimuths_deg(offsets_km))
    warnings = {
        "outside-network": gap_deg > _OUTSIDE_GAP_DEG,
        "poor-depth": regions.depth_km > max(_POOR_DEPTH_KM, _POOR_DEPTH_SHARE * depth_km),
        POOR_FIT: best.reduced_chi_squared > _POOR_CHI_SQUARED,
    }
    origin = Origin(
        time=round(epoch + best.time, 3),
        located_by="picks",
        latitude=round(latitude, 5),
        longitude=round(longitude, 5),
        depth_km=round(depth_km, 2),
        horizontal_error_km=round(regions.major_km, 3),
        minor_error_km=round(regions.minor_km, 3),
        error_azimuth_deg=round(float(azimuths_deg(regions.major_direction)) % 180, 1),
        depth_error_km=round(regions.depth_km, 3),
        time_error_s=round(regions.time_s, 3),
        rms_s=round(math.sqrt(np.mean(residuals_s**2)), 3),
        azimuthal_gap_deg=round(gap_deg, 1),
        flags=" ".join(flag for flag, applies in warnings.items() if applies),
    )
    return origin, [Arrival.of(pick, *fit) for pick, fit in zip(picks, fits)]


def azimuthal_gap_deg(azimuths_deg: np.ndarray) -> float:
    """The widest angle without a station."""
    ordered = np.sort(azimuths_deg)
    return float(np.diff(ordered, append=ordered[0] + 360).max())
