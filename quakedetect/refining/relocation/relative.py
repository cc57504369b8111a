"""Giving events their origins relative to their neighbours.

`refine` solves for the whole catalog at once, and the store keeps the answer. An event that has come or
changed since is located against a sample of those, the anchors, which stay where they are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quakedetect.config import CatalogSettings
from quakedetect.core.events import Arrival, Event
from quakedetect.core.tables import Table
from quakedetect.events.origins import azimuthal_gap_deg
from quakedetect.inputs.stations import Stations
from quakedetect.refining.learnt import Anchors
from quakedetect.refining.relocation.differences import related
from quakedetect.refining.relocation.links import Links, pick_links
from quakedetect.refining.relocation.rays import N_UNKNOWNS, Picked, Rays, Traced, spread_out
from quakedetect.traveltimes import TravelTimes

RELATIVE = "relative"
_MOST_ANCHORS, _ANCHOR_CELL_KM = 3000, 0.5  # every run loads them, so they are few and well spread
_FEWEST_RAYS = 6  # with a link, for a relative origin
_FREEDOM_KM = (2.0, 3.0)  # across and down; holds only an event that nothing else does


def anchors_among(picked: Picked, relocations: np.ndarray) -> Anchors:
    """The best-recorded of the events that were relocated, from all over the catalog."""
    rows, hypocentres = np.flatnonzero(np.isfinite(relocations[:, -1])), relocations[:, N_UNKNOWNS:-2]
    rows = rows[spread_out(hypocentres[rows], picked.n_picks[rows], _ANCHOR_CELL_KM)[:_MOST_ANCHORS]]
    chosen = Picked(hypocentres, picked.picks).take(np.sort(rows))
    return Anchors(chosen.hypocentres, chosen.picks)


def relocations_of(traced: Traced, links: Links, n_free: int) -> np.ndarray:
    """Solve for the first `n_free` events.

    Each gets a row of its old hypocentre, its new one, and the relative errors across and down.
    The errors are NaN if it has too few links.
    """
    sigmas_km = np.outer(np.arange(traced.rays.n_events) < n_free, _FREEDOM_KM)
    found = related(traced, links, sigmas_km, with_own_times=True)
    errors_km = np.column_stack([found.horizontal_errors_km, found.depth_errors_km])
    errors_km[found.n_rays < _FEWEST_RAYS] = np.nan
    return np.hstack([traced.hypocentres, found.hypocentres, errors_km])[:n_free]


@dataclass(frozen=True)
class Relocator:
    stations: Stations
    settings: CatalogSettings

    def traced(self, picked: Picked) -> Traced:
        rays = Rays.of(picked, self.stations, self.settings)
        return rays.traced(picked.hypocentres, TravelTimes.of(self.settings.velocity))

    def relocated(
        self, events: Sequence[Event], picks: Table, known: np.ndarray | None, anchors: Anchors
    ) -> list[Event]:
        """One block's events, each with a relative origin if it can have one. `known` are its relocations."""
        rows = [n for n, event in enumerate(events) if event.origin.located_by in ("picks", "joint")]
        if not rows:
            return list(events)
        picked = Picked.of([events[row] for row in rows], picks)
        solved = {} if known is None else {own[:N_UNKNOWNS].tobytes(): own for own in known}
        new = np.array([n for n, own in enumerate(picked.hypocentres) if own.tobytes() not in solved], int)
        if len(new):
            solved |= {own[:N_UNKNOWNS].tobytes(): own for own in self._against(picked.take(new), anchors)}
        relocations = np.array([solved[own.tobytes()] for own in picked.hypocentres])
        moved = self.placed(
            [events[row] for row in rows], Picked(relocations[:, N_UNKNOWNS:-2], picked.picks)
        )
        result = list(events)
        for row, event, (across_km, down_km) in zip(rows, moved, relocations[:, -2:].tolist()):
            if math.isfinite(across_km):
                result[row] = with_relative_errors(event, across_km, down_km)
        return result

    def _against(self, picked: Picked, anchors: Anchors) -> np.ndarray:
        traced = self.traced(Picked.joined([picked, Picked(anchors.hypocentres, anchors.picks)]))
        events, others = np.split(np.arange(traced.rays.n_events), [len(picked)])
        links = pick_links(traced, events, others)
        # Most anchors are far from these events, and would only slow the solution.
        is_needed = traced.rays.event < len(picked)
        is_needed[links.second] = True
        rows = np.cumsum(is_needed) - 1
        links = links._replace(first=rows[links.first], second=rows[links.second])
        nearby = traced.rays.where(is_needed).traced(traced.hypocentres, traced.travel_times)
        return relocations_of(nearby, links.discounted(), len(picked))

    def placed(self, events: Sequence[Event], picked: Picked) -> list[Event]:
        """The events at the hypocentres of `picked`, and how their arrivals fit there.

        An arrival is dropped if its station has no coordinates.
        """
        traced = self.traced(picked)
        rays, columns = traced.rays, (traced.residuals_s.round(3), traced.distances_km.round(2))
        fits = zip(*(own.tolist() for own in (*columns, (np.degrees(traced.azimuths_rad) % 360).round(1))))
        keys = (
            (e, rays.sites[slot // 2], "PS"[slot % 2])
            for e, slot in zip(rays.event.tolist(), rays.slot.tolist())
        )
        by_arrival, result = dict(zip(keys, fits)), []
        for number, (event, hypocentre) in enumerate(zip(events, picked.hypocentres.tolist())):
            own = {a[:3]: fit for a in event.arrivals if (fit := by_arrival.get((number, a.site, a.phase)))}
            residuals_s, _, azimuths_deg = np.reshape(list(own.values()), (-1, 3)).T
            origin = event.origin._replace(
                latitude=round(hypocentre[0], 5),
                longitude=round(hypocentre[1], 5),
                depth_km=round(hypocentre[2], 3),
                time=round(hypocentre[3], 3),
                rms_s=round(math.sqrt(np.mean(residuals_s**2)), 3) if own else None,
                azimuthal_gap_deg=round(azimuthal_gap_deg(azimuths_deg), 1) if own else None,
            )
            result.append(
                event._replace(origin=origin, arrivals=[Arrival(*key, *fit) for key, fit in own.items()])
            )
        return result


def with_relative_errors(event: Event, across_km: float, down_km: float) -> Event:
    origin = event.origin._replace(
        located_by=RELATIVE,
        relative_horizontal_error_km=round(across_km, 3),
        relative_depth_error_km=round(down_km, 3),
    )
    return event._replace(origin=origin)
