"""Noticing a station whose picks keep missing the located events by the same time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from quakedetect.core.codes import Site
from quakedetect.events.association.pick_pool import PickPool
from quakedetect.events.geometry import Geometry
from quakedetect.events.origins import Earthquake
from quakedetect.traveltimes import Branch

KEPT_EVENTS = 30  # for each station, so that a clock that is mended is soon forgiven
_FEWEST_STATIONS = 4  # besides the one in question, or the location could have followed its picks
_LONGEST_LAG_S = 65.0  # a minute wrongly set, or any number of leap seconds
_USUAL_LAG_S, _USUAL_LAG_SHARE = 0.7, 0.05  # the ground can explain this, and this share of the travel time
_SAME_LAG_S = 0.3
_FEWEST_EVENTS, _LEAST_SHARE = 4, 0.4  # that agree on the lag


class Lags(NamedTuple):
    """How late a station's P picks were for one event within its reach. Empty if it was on time or silent."""

    site: Site
    lags_s: list[float]


def usual_lag_s(travel_s: float) -> float:
    """How late the ground alone can make a P."""
    return _USUAL_LAG_S + _USUAL_LAG_SHARE * travel_s


def lags(event: Earthquake, pool: PickPool, geometry: Geometry) -> Iterator[Lags]:
    """At each working station that is no further than the event's own picks, or not much."""
    picked = {pick.site for pick in event.picks}
    if not event.is_located or len(picked) < _FEWEST_STATIONS:
        return
    p_residuals_s = {a.site: a.residual_s or 0.0 for a in event.arrivals if a.phase == "P"}
    p_times = event.times[:, Branch.P] - geometry.delays_s[:, 0]  # as the pool has them
    reach_km = 1.5 * event.ranges_km[[geometry.rows[site] for site in picked]].max()
    near = pool.between(
        event.origin.time - pool.epoch - _LONGEST_LAG_S,
        p_times[np.isfinite(p_times)].max() - pool.epoch + _LONGEST_LAG_S,
    )
    near = near[pool.is_strong[near] & (pool.is_s[near] == 0)]
    for row in np.flatnonzero((event.ranges_km < reach_km) & geometry.is_working(p_times)):
        site = geometry.sites[row]
        found = (
            [p_residuals_s[site]]
            if site in p_residuals_s
            else (pool.time[near[pool.site[near] == row]] + pool.epoch - p_times[row]).tolist()
        )
        usual_s = usual_lag_s(p_times[row] - event.origin.time)
        yield Lags(site, [round(lag, 2) for lag in found if usual_s < abs(lag) < _LONGEST_LAG_S])


def clock_error_s(lags_by_event: Sequence[Sequence[float]]) -> float | None:
    """The lag on which many of a station's recent events agree, if there is one."""
    every = np.sort([lag for own in lags_by_event for lag in own])
    counts = every.searchsorted(every + _SAME_LAG_S) - every.searchsorted(every - _SAME_LAG_S)
    if counts.max(initial=0) < max(_FEWEST_EVENTS, _LEAST_SHARE * len(lags_by_event)):
        return None
    return round(float(np.median(every[np.abs(every - every[counts.argmax()]) < _SAME_LAG_S])), 1)
