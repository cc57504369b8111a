"""From picks to located events: propose, refine, and keep what chance cannot explain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from quakedetect.catalog.geometry import Geometry
from quakedetect.catalog.location import NORMAL_90, Locator, Readings, Solution
from quakedetect.catalog.proposals import longest_travel_s, pick_tolerance_s, propose, repeats, search_box_km
from quakedetect.config import CatalogSettings, VelocityLayer
from quakedetect.records import Claim, Pick
from quakedetect.spans import Span
from quakedetect.waveforms.channels import Site

_FEWEST_STATIONS = 3
_OUTLIER_SIGMAS = 3.5
_PICKED_NEAR, _PICKED_FAR = 0.75, 0.12  # chances that a phase is picked within an event's range, and beyond
_REGIONAL_KM, _MOHO_KM, _MANTLE_VP_KM_S = 250.0, 33.0, 8.0
_RATE_WINDOW_S = 120.0
_CHANCE_ODDS = 1.0  # log odds against one chance event in an hour


@dataclass(frozen=True)
class Located:
    solution: Solution
    claims: list[Claim]
    arrivals: np.ndarray  # predicted, shape (stations of the geometry, P and S)


def min_picks(n_working: int, settings: CatalogSettings) -> int:
    """One more than the four unknowns on the smallest networks, and eight from twelve stations up."""
    return settings.min_picks or int(np.clip(4 + n_working // 3, 5, 8))


def _with_mantle(settings: CatalogSettings, geometry: Geometry) -> CatalogSettings:
    """Across a regional network the first P runs through the mantle, so a half-space gets one beneath it.

    S keeps its speed, because what is picked at such distances is mostly Sg.
    """
    crust, *deeper = settings.velocity
    if deeper or geometry.aperture_km < _REGIONAL_KM or crust.vp_km_s >= _MANTLE_VP_KM_S:
        return settings
    return msgspec.structs.replace(
        settings, velocity=(crust, VelocityLayer(_MOHO_KM, _MANTLE_VP_KM_S, crust.vs_km_s))
    )


class Associator:
    def __init__(
        self,
        picks: Sequence[Pick],
        geometry: Geometry,
        working: Mapping[Site, list[Span]],
        settings: CatalogSettings,
    ) -> None:
        """`picks` are in time order."""
        self._picks = [pick for pick in picks if pick.site in geometry.rows]
        settings = _with_mantle(settings, geometry)
        self._geometry, self._settings, self._locator = geometry, settings, Locator(settings)
        self._rows = np.array([geometry.rows[pick.site] for pick in self._picks], int)
        self._readings = Readings(
            geometry.east_north_km[self._rows],
            geometry.elevation_km[self._rows],
            np.array([pick.phase == "S" for pick in self._picks], bool),
            np.array([pick.time for pick in self._picks]),
            np.array([max(pick.lower_s + pick.upper_s, 0.02) for pick in self._picks]) / (2 * NORMAL_90),
        )
        self._slots = 2 * self._rows + self._readings.is_s  # an event takes one pick of each
        self._probabilities = np.array([pick.probability for pick in self._picks])
        self._strong = np.array([not pick.is_weak for pick in self._picks], bool)
        self._tolerance_s = pick_tolerance_s(geometry, settings)
        self._cluster_km = 1 + 0.02 * geometry.aperture_km
        self._found: list[Located] = []
        self._free = np.ones(len(self._picks), bool)
        self._spans = np.array(
            [(row, *span) for site, row in geometry.rows.items() for span in working[site]]
        )
        self._longest_s = longest_travel_s(geometry, settings)
        every = np.repeat(np.arange(len(geometry.sites)), 2)
        is_s = np.arange(len(every)) % 2 == 1
        self._every_slot = Readings(
            geometry.east_north_km[every], geometry.elevation_km[every], is_s, *np.zeros((2, len(every)))
        )

    def events(self, span: Span) -> list[Located]:
        """The events with picks in the span, and some just outside it."""
        times = self._readings.time
        near = np.flatnonzero((times > span[0] - self._longest_s) & (times < span[1] + self._longest_s))
        if len(set(self._rows[near])) < _FEWEST_STATIONS:
            return []
        fewest = min(self._min_picks(time) for time in times[near[:: len(near) // 20 + 1]])
        starts = self._proposals(near, fewest, span[1] - span[0] + 2 * self._longest_s)
        if not starts:
            return []
        places = np.array(starts)[:, :3]
        places = places[
            np.sort(np.unique(np.rint(places / self._cluster_km * 2), axis=0, return_index=True)[1])
        ]
        origins = times[near] - self._locator.travel_s(self._readings.take(near), places)
        again = repeats(origins, self._probabilities[near], self._tolerance_s, 0.55 * fewest)
        # The best-recorded events choose their picks first.
        for start in [*(np.append(places[place], origin) for place, origin in again), *starts]:
            self._refine(start)
        return sorted(self._found, key=lambda event: event.solution.hypocentre[3])

    def _proposals(self, members: np.ndarray, fewest: int, length_s: float) -> list[np.ndarray]:
        """PyOcto's hypocentres. In a crowd it must find more picks for each, or it would chase chance."""
        if len(members) * 2 * self._tolerance_s / length_s > 0.3:
            members = members[self._strong[members]]
        by_chance = len(members) * 2 * self._tolerance_s / length_s  # picks that fit any hypocentre
        asked = fewest + min(round(5 * by_chance), len(self._geometry.sites) // 2)
        if len(members) < asked:
            return []
        readings = self._readings.take(members)
        proposals = propose(
            self._rows[members], readings.is_s, readings.time, self._geometry, asked, self._settings
        )
        proposals.sort(key=lambda proposal: (-len(proposal[1]), proposal[0][3]))
        return [self._locator.locate(readings.take(own), start).hypocentre for start, own in proposals]

    def _working(self, times: np.ndarray | float) -> np.ndarray:
        """Whether each station has data at one time, or at its own."""
        rows, starts, ends = self._spans.T
        at = np.broadcast_to(times, len(self._geometry.sites))[rows.astype(int)]
        return (
            np.bincount(rows[(starts <= at) & (at < ends)].astype(int), minlength=len(self._geometry.sites))
            > 0
        )

    def _min_picks(self, time: float) -> int:
        return min_picks(int(self._working(time).sum()), self._settings)

    def _refine(self, start: np.ndarray) -> None:
        members = self._fitting(start)
        for attempt in range(3):
            if not self._are_enough(members):
                return
            solution = self._locator.locate(self._readings.take(members), start)
            start = solution.hypocentre
            if attempt == 2 or np.array_equal(fitting := self._fitting(start), members):
                break
            members = fitting
        arrivals = (start[3] + self._locator.travel_s(self._every_slot, start[:3])).reshape(-1, 2)
        residuals, sigmas = self._locator.misfit(self._readings.take(members), start)
        if self._log_odds(solution, members, residuals / sigmas, sigmas, arrivals) < _CHANCE_ODDS:
            return
        self._free[members] = False
        east_km, north_km = (self._readings.east_north_km[members] - start[:2]).T
        columns = (
            residuals.round(3),
            np.hypot(east_km, north_km).round(2),
            (np.degrees(np.arctan2(east_km, north_km)) % 360).round(1),
        )
        claims = [
            Claim(self._picks[member], *values)
            for member, values in zip(members, np.transpose(columns).tolist())
        ]
        self._found.append(Located(solution, claims, arrivals))

    def _are_enough(self, members: np.ndarray) -> bool:
        """Picks below the threshold may make up the number, but not carry an event."""
        if len(set(self._rows[members])) < _FEWEST_STATIONS:
            return False
        needed = self._min_picks(self._readings.time[members[0]])
        return len(members) >= needed and self._strong[members].sum() >= needed / 2

    def _fitting(self, hypocentre: np.ndarray) -> np.ndarray:
        """For each station and phase, the free pick that fits best, if any fits."""
        first, end = np.searchsorted(
            self._readings.time, [hypocentre[3] - 1, hypocentre[3] + 1.5 * self._longest_s]
        )
        near = first + np.flatnonzero(self._free[first:end])
        residuals, sigmas = self._locator.misfit(self._readings.take(near), hypocentre)
        scaled = np.abs(residuals) / np.maximum(sigmas, 0.1)
        ranked = near[np.argsort(scaled)[: np.count_nonzero(scaled < _OUTLIER_SIGMAS)]]
        return np.sort(ranked[np.unique(self._slots[ranked], return_index=True)[1]])

    def _log_odds(
        self,
        solution: Solution,
        members: np.ndarray,
        scaled: np.ndarray,
        sigmas: np.ndarray,
        arrivals: np.ndarray,
    ) -> float:
        """The evidence for an event against unrelated picks that happen to line up.

        A pick counts for more the better it fits and the rarer picks are at its station. A working station
        that stays silent counts against, heavily if stations further away have picks.
        """
        origin, geometry = solution.hypocentre[3], self._geometry
        first, end = np.searchsorted(self._readings.time, [origin - _RATE_WINDOW_S, origin + _RATE_WINDOW_S])
        others = np.bincount(self._slots[first:end], minlength=arrivals.size)[self._slots[members]] - 1
        rates = (others.clip(0) + 0.5) / (2 * _RATE_WINDOW_S)
        density = 0.375 / sigmas * (1 + scaled**2 / 4) ** -2.5  # Student's, with four degrees of freedom
        fit = np.log(self._probabilities[members] * density / rates).clip(-0.5).sum()

        picked = np.zeros(arrivals.size, bool)
        picked[self._slots[members]] = True
        order = np.argsort(geometry.distances_km(solution.hypocentre[:2]))
        presence = 0.0
        for phase in (0, 1):
            seen = picked[phase::2][order]
            seen = seen[seen | self._working(arrivals[:, phase])[order]]
            near, far = (np.log(np.where(seen, chance, 1 - chance)) for chance in (_PICKED_NEAR, _PICKED_FAR))
            far[np.flatnonzero(seen).max(initial=0) + 4 :] = 0  # a large network's far side says nothing
            # The event's range is the one that fits best, of those that take in half of its picks.
            gains = np.cumsum(np.r_[0, near - far])
            presence += far.sum() + gains[np.searchsorted(np.cumsum(np.r_[0, seen]), seen.sum() / 2) :].max()

        return float(fit + presence + self._log_prior(solution))

    def _log_prior(self, solution: Solution) -> float:
        """The events expected within the solution's errors: one an hour anywhere, more near others."""
        volume_km3 = np.diff(search_box_km(self._geometry)).prod() * self._settings.max_depth_km
        others = np.reshape([event.solution.hypocentre[:3] for event in self._found], (-1, 3))
        widths_km = np.sqrt(self._cluster_km**2 + np.diag(solution.covariance)[:3])
        nearness = np.exp(-0.5 * np.square((others - solution.hypocentre[:3]) / widths_km).sum(axis=1)).sum()
        per_km3_s = (1 / volume_km3 + nearness / np.prod(np.sqrt(2 * np.pi) * widths_km)) / 3600
        resolved = np.linalg.slogdet(2 * np.pi * solution.covariance)[1] / 2
        return float(min(np.log(per_km3_s) + resolved, np.log((1 + nearness) / 3600)))
