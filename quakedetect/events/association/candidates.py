"""Growing a seed into a candidate event: fit it, take the picks that agree, and weigh it against chance."""

import math
from dataclasses import dataclass

import numpy as np

from quakedetect.events.association.evidence import Detectability, detectability
from quakedetect.events.association.neighbourhood import Neighbourhood
from quakedetect.events.association.pick_pool import PickPool
from quakedetect.events.geometry import Geometry
from quakedetect.events.location.fitting import Readings, log_density
from quakedetect.events.location.locator import Solution
from quakedetect.events.location.plane_wave import PlaneWave
from quakedetect.traveltimes import CRUSTAL, FARTHEST_KM, Branch

_FEWEST_STATIONS = 3
_MOST_ROUNDS = 8
# Picks are looked for at this many times as many stations as reach to the farthest pick, and these more.
_LOOK_FURTHER, _LOOK_BEYOND = 2, 12
_MARGIN_S, _MARGIN_SHARE = 2.0, 0.2  # of the waves' span; no pick outside it can fit
_OUTLIER_SIGMAS = 4.0
# Where the mantle's wave leads the crust's by this much, a pick may be either. P is mostly the first, and S
# not.
_DISTINCT_BRANCH_S = 0.3
_LOG_BRANCH_SHARES = np.log([0.75, 0.4, 0.25, 0.6])
_LONGEST_LAG_S = 60.0  # of a distant event's later phase


@dataclass(frozen=True)
class Candidate[Fit: (Solution, PlaneWave)]:
    neighbourhood: Neighbourhood
    fit: Fit
    picks: np.ndarray  # numbers in the pool, in time order
    sites: np.ndarray  # the rows of those that were near enough to be asked, nearest first
    log_likelihood_ratio: float  # of its picks, against chance; the rate of such events is still to be added


@dataclass(frozen=True)
class Grower:
    pool: PickPool
    geometry: Geometry
    neighbourhood: Neighbourhood

    def readings(self, picks: np.ndarray, branches: np.ndarray) -> Readings:
        pool = self.pool
        return Readings(
            self.neighbourhood.receivers[pool.sensor[picks]],
            pool.site[picks],
            branches,
            pool.time[picks],
            pool.sigma_s[picks],
        )

    def are_enough(self, picks: np.ndarray, fewest: int) -> bool:
        """Picks below the threshold may make up the number, but not carry an event."""
        has_stations = len(set(self.pool.site[picks].tolist())) >= _FEWEST_STATIONS
        return has_stations and len(picks) >= fewest and 2 * self.pool.is_strong[picks].sum() >= fewest

    def grow[Fit: (Solution, PlaneWave)](
        self, fit: Fit, picks: np.ndarray, fewest: int
    ) -> Candidate[Fit] | None:
        """From a first fit to some picks. None if fewer than `fewest` picks agree."""
        dropped = np.empty(0, int)  # a pick that is let go is not taken again, so that the rounds end
        for number in range(_MOST_ROUNDS):
            times = fit.arrival_times(self.neighbourhood.site_receivers)
            sites, seen = self._audience(fit, picks, times)
            agreeing, branches = self._agreeing(fit, picks, dropped, sites, times[sites], seen.chances)
            is_settled = np.array_equal(agreeing, picks) and np.array_equal(branches, fit.readings.branch)
            if is_settled or number == _MOST_ROUNDS - 1:
                break
            if not self.are_enough(agreeing, fewest):
                return None
            dropped = np.append(dropped, picks[~_is_among(picks, agreeing)])
            picks, fit = agreeing, fit.refitted(self.readings(agreeing, branches))
        if not self.are_enough(picks, fewest):
            return None
        ratio = fit.log_likelihood() + seen.log_likelihood + self._log_rarity(picks)
        ratio += _LOG_BRANCH_SHARES[fit.readings.branch] @ _has_two_branches(times[self.pool.site[picks]])
        return Candidate(self.neighbourhood, fit, picks, sites, ratio)

    def _audience(
        self, fit: Solution | PlaneWave, picks: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, Detectability]:
        """The sites to ask, nearest first, and how well the event explains which of them have picks."""
        receivers = self.neighbourhood.site_receivers
        ranges_km = fit.ranges_km(receivers) if isinstance(fit, Solution) else np.hypot(*receivers[:, :2].T)
        picked = np.zeros((len(receivers), 2), bool)
        picked.flat[self.pool.slot[picks]] = True
        order = np.argsort(ranges_km, kind="stable")
        reached = np.flatnonzero(picked[order].any(axis=1))[-1] + 1
        sites = order[
            : max(
                reached,
                min(_LOOK_FURTHER * reached + _LOOK_BEYOND, np.count_nonzero(ranges_km < FARTHEST_KM)),
            )
        ]
        listening = np.column_stack([self.geometry.is_working(self.pool.epoch + own) for own in times.T[:2]])
        own_km = ranges_km[sites] + 1e-3 if isinstance(fit, Solution) else None
        return sites, detectability(picked[sites], listening[sites], own_km)

    def _agreeing(
        self,
        fit: Solution | PlaneWave,
        members: np.ndarray,
        dropped: np.ndarray,
        sites: np.ndarray,
        times: np.ndarray,
        chances: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each slot, the free pick that fits best if it fits better than chance; and its branch."""
        pool, p_times, s_times = self.pool, times[:, Branch.P], times[:, Branch.SG]
        first, last = p_times.min(), s_times.max() + (0 if isinstance(fit, Solution) else _LONGEST_LAG_S)
        margin_s = _MARGIN_S + _MARGIN_SHARE * (last - first)
        places = np.full(self.neighbourhood.n_sites, -1)
        places[sites] = np.arange(len(sites))
        picks = pool.between(first - margin_s, last + margin_s)
        picks = picks[(places[pool.site[picks]] >= 0) & ~_is_among(picks, np.sort(dropped))]
        branches = pool.is_s[picks]
        has_two = _has_two_branches(times)
        again = picks[has_two[places[pool.site[picks]]]]
        picks, branches = np.append(picks, again), np.append(branches, pool.is_s[again] + CRUSTAL)
        residuals_s, sigmas_s = fit.predict(self.readings(picks, branches))
        # For its own picks the fit has no doubt of its own to add, and knows what each P says of its S.
        rows = members.searchsorted(picks).clip(max=len(members) - 1)
        is_own = (members[rows] == picks) & (fit.readings.branch[rows] == branches)
        residuals_s[is_own], sigmas_s[is_own] = fit.residuals_s[rows[is_own]], fit.sigmas_s[rows[is_own]]
        chance = chances[places[pool.site[picks]], pool.is_s[picks]]
        odds = pool.log_rarity(picks) + log_density(residuals_s, sigmas_s) + np.log(chance / (1 - chance))
        odds += _LOG_BRANCH_SHARES[branches] * has_two[places[pool.site[picks]]]
        ranked = np.flatnonzero((odds > 0) & (np.abs(residuals_s) < _OUTLIER_SIGMAS * sigmas_s))
        ranked = ranked[np.argsort(-odds[ranked])]
        chosen = ranked[np.unique(pool.slot[picks[ranked]], return_index=True)[1]]
        chosen = chosen[np.argsort(picks[chosen])]
        return picks[chosen], branches[chosen]

    def _log_rarity(self, picks: np.ndarray) -> float:
        """How seldom chance would supply these picks, allowing that a P brings its own S."""
        pool = self.pool
        ordered = picks[np.argsort(pool.slot[picks])]
        pairs = np.flatnonzero(pool.site[ordered[1:]] == pool.site[ordered[:-1]])
        p, s = ordered[pairs], ordered[pairs + 1]
        expected = np.log(np.maximum(pool.following_rates_hz(p, s) / pool.chance_hz(s), 1))
        return math.fsum(pool.log_rarity(picks)) - math.fsum(expected)


def _has_two_branches(times: np.ndarray) -> np.ndarray:
    """For the arrival times (sites, 4) of the branches."""
    return times[:, Branch.SG] - times[:, Branch.S] > _DISTINCT_BRANCH_S


def _is_among(picks: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return np.append(ordered, -1)[ordered.searchsorted(picks)] == picks
