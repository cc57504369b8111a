"""Searching round one station for the sources that its P picks could have come from.

Each station has its own grid of trial sources, scaled to the spacing of its own neighbours, and tests them
on those neighbours alone. So any mix of networks can share an archive, and cost follows the station count.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from quakedetect.events.association.pick_pool import PickPool
from quakedetect.events.geometry import REACH_KM, squared_distances_km2
from quakedetect.events.location.locator import Locator
from quakedetect.events.location.plane_wave import SLOWEST_S_KM
from quakedetect.runtime.compiling import compiled
from quakedetect.traveltimes import Branch

_NEAREST, _MOST_NEIGHBOURS = 10, 18  # the nearest are all taken; further ones only if they stand apart
_APART = 0.25  # of their distance, so that a dense array does not use up the places of a wide network
_FINEST_CELL = 0.15  # of the stations' spacing
_CELL_GROWTH, _DEPTH_CELL_GROWTH = 0.25, 0.4  # cells widen by this share of their distance and depth
_FARTHEST_SOURCE_KM = 700.0
_FIRST_AMONG = 5  # a source is tried from this many stations, the nearest, of which some may have missed it
_CRUST_KM, _CROSSOVER_KM = 35.0, 90.0  # from a source so shallow and so far, Pg or Sg may be what is picked
_SLOWNESS_CELL_S_KM = 0.02
_PICK_SIGMAS_S, _MODEL_SHARE = (0.15, 0.25), 0.04  # for P and S; and of the time since the station's own P
_PICKED_NEAR, _USUAL_REACH = 0.7, 1.6  # a small event is picked out to this multiple of its fourth station
_REACH_SIGMAS = 4.0
# The best trial of each kind is followed up, so that rival explanations meet: sources in the crust in each
# quarter of the compass, sources below it, and plane waves.
_DEEP, _PLANE, _N_KINDS = 4, 5, 6
RIVAL_SCORE = 8.0  # an explanation that starts this far behind another cannot overtake it
_CHUNK = 64  # trial sources that are ruled in or out together


class Seed(NamedTuple):
    """The best trial source for one pick."""

    score: float  # rough log odds against chance
    position_km: np.ndarray | None  # None for a plane wave
    picks: np.ndarray
    branches: np.ndarray


def neighbours(east_north_km: np.ndarray) -> np.ndarray:
    """The rows of the sites that test a search, nearest first. The map is centred on the searching site."""
    distances_km = np.hypot(*east_north_km.T)
    waiting = np.argsort(distances_km, kind="stable")[: np.count_nonzero(distances_km <= REACH_KM)]
    chosen, waiting = list(waiting[:_NEAREST]), waiting[_NEAREST:]
    for number in range(_MOST_NEIGHBOURS):
        if number == len(chosen):
            if not len(waiting):
                break
            chosen.append(waiting[0])
        apart_km = np.hypot(*(east_north_km[waiting] - east_north_km[chosen[number]]).T)
        waiting = waiting[apart_km > _APART * distances_km[waiting]]
    return np.array(chosen)


@dataclass(frozen=True)
class Grid:
    """Trial sources, and then plane waves. Matrices have a row for each neighbour's P and S, in turn."""

    positions_km: np.ndarray  # (sources, 3)
    volumes_km3: np.ndarray
    branches: np.ndarray  # (sources, P and S)
    delays_s: np.ndarray  # after the searching station's P
    sharpness: np.ndarray  # one over the width of a delay
    log_gains: np.ndarray  # of a pick at exactly that delay
    log_silences: np.ndarray  # of a trial that no neighbour picks
    windows_s: np.ndarray  # (rows, chunks, earliest and latest)

    @classmethod
    def of(cls, receivers: np.ndarray, spacing_km: float, locator: Locator) -> Grid:
        """For the sensors of a site and then its neighbours, on a map that is centred on it."""
        sources, cells_km, volumes_km3, branches = _trial_sources(receivers, spacing_km, locator)
        both, is_s = np.repeat(receivers, 2, axis=0), np.arange(2 * len(receivers)) % 2
        travel_s = np.empty((len(both), len(sources)), np.float32)
        for pair in {
            *map(tuple, branches[np.flatnonzero(np.diff(branches.sum(axis=1), prepend=-1))].tolist())
        }:
            own = (branches == pair).all(axis=1)
            travel_s[:, own] = locator.travel_times(sources[own], both, np.array(pair)[is_s]).T
        offsets_km = np.subtract(sources.T[:, None], both.T[:3, :, None], dtype=np.float32, order="C")
        ranges_km = np.sqrt((offsets_km**2).sum(axis=0)) + np.float32(1e-3)
        # A source anywhere in its cell gives delays that differ by their slope times the cell's size.
        slopes = offsets_km * (travel_s / ranges_km**2)
        blur_s2 = (
            (slopes - slopes[:, :1]) ** 2 * (cells_km.T[:, None] ** 2 / 12).astype(np.float32, "C")
        ).sum(axis=0)
        fourth_km = np.sort(ranges_km[::2], axis=0)[min(3, len(receivers) - 1)]
        picked = _PICKED_NEAR / (
            1 + np.square(np.square(ranges_km / (_USUAL_REACH * fourth_km)))
        ) + np.float32(0.01)

        slownesses = _trial_slownesses()
        plane_s = np.where(is_s[:, None], -1e4, both[:, :2] @ slownesses.T)  # no S is expected
        plane_blur_s2 = np.broadcast_to(
            (both[:, :2] ** 2).sum(axis=1)[:, None] * _SLOWNESS_CELL_S_KM**2 / 12, plane_s.shape
        )
        plane_picked = np.broadcast_to(np.where(is_s[:, None], 1e-6, 0.5), plane_s.shape)
        delays_s, blur_s2, picked = (
            np.concatenate(pair, axis=1, dtype=np.float32)
            for pair in ((travel_s - travel_s[0], plane_s), (blur_s2, plane_blur_s2), (picked, plane_picked))
        )
        model_s = np.float32(_MODEL_SHARE * max(1, locator.error_scale)) * np.minimum(np.abs(delays_s), 1000)
        sigmas_s = np.sqrt(blur_s2 + model_s**2 + np.square(_PICK_SIGMAS_S, dtype=np.float32)[is_s, None])
        log_gains = np.log(picked / ((1 - picked) * sigmas_s * np.float32(math.sqrt(2 * math.pi))))
        chunks = np.arange(0, delays_s.shape[1], _CHUNK)
        earliest_s = np.minimum.reduceat(
            np.where(delays_s < -9e3, np.inf, delays_s - _REACH_SIGMAS * sigmas_s), chunks, axis=1
        )
        latest_s = np.maximum.reduceat(delays_s + _REACH_SIGMAS * sigmas_s, chunks, axis=1)
        silences = np.log1p(-picked[1:]).sum(axis=0)
        return cls(
            sources,
            volumes_km3,
            branches,
            delays_s,
            1 / sigmas_s,
            log_gains,
            silences,
            np.stack([earliest_s, latest_s], axis=2),
        )

    def seeds(
        self,
        anchors: np.ndarray,
        sites: np.ndarray,
        pool: PickPool,
        log_rates_hz: np.ndarray,
        log_distant_hz: float,
        least: float,
    ) -> list[tuple[int, list[Seed]]]:
        """For each of a site's P picks, the best trial of each kind that scores `least`, best first.

        `sites` are the rows of the site and its neighbours, and `log_rates_hz` the earthquakes in each cell.
        """
        n_sources, n_planes = len(self.positions_km), len(self.log_silences) - len(self.positions_km)
        priors = self.log_silences + np.append(
            log_rates_hz, np.full(n_planes, log_distant_hz - math.log(n_planes))
        )
        east_km, north_km, depth_km = self.positions_km.T
        kinds = np.append(
            np.where(depth_km > _CRUST_KM, _DEEP, 2 * (east_km > 0) + (north_km > 0)),
            np.full(n_planes, _PLANE),
        )
        slots = (2 * sites[:, None] + np.arange(2)).ravel()
        own = [
            pool.by_slot[first:end]
            for first, end in zip(pool.slot_bounds[slots], pool.slot_bounds[slots + 1])
        ]
        picks = np.concatenate(own)
        rarities = np.where(pool.is_free[picks], pool.log_rarity(picks), -np.inf).astype(np.float32)
        bounds = np.cumsum([0, *map(len, own)])
        scores, trials, members = _best_trials(
            pool.time[anchors], pool.time[picks], rarities, bounds,
            self.delays_s, self.sharpness, self.log_gains, self.windows_s, priors.astype(np.float32), kinds,
        )  # fmt: skip
        scores += pool.log_rarity(anchors)[:, None]
        found = []
        for number in np.flatnonzero(scores.max(axis=1) >= least):
            seeds = []
            for score, trial, chosen in zip(scores[number], trials[number], members[number]):
                if score >= max(least, scores[number].max() - RIVAL_SCORE):
                    own_picks = np.sort(np.append(picks[chosen[chosen >= 0]], anchors[number]))
                    is_s = pool.is_s[own_picks]
                    if trial < n_sources:
                        seeds.append(
                            Seed(
                                float(score), self.positions_km[trial], own_picks, self.branches[trial][is_s]
                            )
                        )
                    else:
                        seeds.append(Seed(float(score), None, own_picks, is_s))
            found.append((int(anchors[number]), sorted(seeds, key=lambda seed: -seed.score)))
        return found


def _trial_sources(receivers: np.ndarray, spacing_km: float, locator: Locator) -> tuple[np.ndarray, ...]:
    """Positions, cell sizes, volumes and branches of the sources that are near the first sensor."""
    rounded_km = 2 ** (round(4 * math.log2(spacing_km)) / 4)  # so that like stations share one pattern
    cells = _cells(_FINEST_CELL * rounded_km, locator.deepest_km - locator.surface_km)
    squared_km = squared_distances_km2(receivers, cells)
    cells = cells[(squared_km < squared_km[0]).sum(axis=0) < _FIRST_AMONG]
    sources, widths_km, heights_km = cells[:, :3] + [0, 0, locator.surface_km], cells[:, 3], cells[:, 4]
    farthest_km = np.hypot(*sources[:, :2].T) + spacing_km
    is_regional = (sources[:, 2] < _CRUST_KM) & (farthest_km > _CROSSOVER_KM)
    kinds = {
        (Branch.P, Branch.S): slice(None),
        (Branch.P, Branch.SG): is_regional,
        (Branch.PG, Branch.SG): is_regional,
    }
    rows = [np.arange(len(sources))[which] for which in kinds.values()]
    every = np.concatenate(rows)
    sizes_km = np.column_stack([widths_km, widths_km, heights_km])[every]
    return (
        sources[every],
        sizes_km,
        sizes_km.prod(axis=1),
        np.repeat(np.array(list(kinds), int), list(map(len, rows)), axis=0),
    )


@lru_cache(maxsize=64)
def _cells(finest_km: float, deepest_km: float) -> np.ndarray:
    """Rows of east, north, depth under the ground, width and height, nearest first. They fill a cylinder."""
    cells, top_km = [], 0.0
    while top_km < deepest_km:
        height_km = min(max(1.5 * finest_km, _DEPTH_CELL_GROWTH * top_km), deepest_km - top_km)
        depth_km, radius_km = top_km + height_km / 2, 0.0
        while radius_km < _FARTHEST_SOURCE_KM:
            width_km = max(finest_km, _CELL_GROWTH * math.hypot(radius_km, depth_km))
            # Far away, depths that are small beside the distance are all alike, so one cell stands for them.
            alike_km = min(_DEPTH_CELL_GROWTH * radius_km / 2, _CRUST_KM)
            if top_km + height_km > alike_km:
                own_top_km = top_km if top_km > alike_km else 0.0
                angles = np.linspace(
                    0, 2 * np.pi, max(1, round(2 * np.pi * radius_km / width_km)), endpoint=False
                )
                sizes = ((own_top_km + top_km + height_km) / 2, width_km, top_km + height_km - own_top_km)
                cells += [
                    (radius_km * math.sin(angle), radius_km * math.cos(angle), *sizes) for angle in angles
                ]
            radius_km += width_km
        top_km += height_km
    table = np.array(cells)
    return table[np.argsort(np.linalg.norm(table[:, :3], axis=1), kind="stable")]


@lru_cache(maxsize=1)
def _trial_slownesses() -> np.ndarray:
    steps = np.arange(
        -round(SLOWEST_S_KM / _SLOWNESS_CELL_S_KM), round(SLOWEST_S_KM / _SLOWNESS_CELL_S_KM) + 1
    )
    square = _SLOWNESS_CELL_S_KM * np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return square[np.hypot(*square.T) <= SLOWEST_S_KM]


@compiled
def _best_trials(
    anchor_times: np.ndarray,
    times: np.ndarray,
    rarities: np.ndarray,
    bounds: np.ndarray,
    delays_s: np.ndarray,
    sharpness: np.ndarray,
    log_gains: np.ndarray,
    windows_s: np.ndarray,
    priors: np.ndarray,
    kinds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each anchor in time order, the score and number of the best trial of each kind.

    Also the pick that each takes from each row, or -1. Row r has the picks from bounds[r] to bounds[r + 1].
    """
    n_rows, n_trials = delays_s.shape
    scores, trials = (
        np.full((len(anchor_times), _N_KINDS), -np.inf),
        np.zeros((len(anchor_times), _N_KINDS), np.int64),
    )
    members = np.full((len(anchor_times), _N_KINDS, n_rows), -1)
    totals, gains = np.empty(n_trials, np.float32), np.zeros(n_trials, np.float32)
    firsts, ends, extremes_s = bounds[:-1].copy(), bounds[:-1].copy(), np.zeros((n_rows, 2))
    for row in range(n_rows):
        for chunk in range(windows_s.shape[1]):
            extremes_s[row, 0] = min(extremes_s[row, 0], windows_s[row, chunk, 0])
            extremes_s[row, 1] = max(extremes_s[row, 1], windows_s[row, chunk, 1])
    for anchor in range(len(anchor_times)):
        for trial in range(n_trials):
            totals[trial] = priors[trial]
        for row in range(1, n_rows):
            while (
                firsts[row] < bounds[row + 1]
                and times[firsts[row]] < anchor_times[anchor] + extremes_s[row, 0]
            ):
                firsts[row] += 1
            while (
                ends[row] < bounds[row + 1] and times[ends[row]] < anchor_times[anchor] + extremes_s[row, 1]
            ):
                ends[row] += 1
            for chunk in range(windows_s.shape[1] if firsts[row] < ends[row] else 0):
                span, is_touched = slice(chunk * _CHUNK, (chunk + 1) * _CHUNK), False
                best = gains[span]
                for pick in range(firsts[row], ends[row]):
                    lag_s = np.float32(times[pick] - anchor_times[anchor])
                    if (
                        rarities[pick] > -np.inf
                        and windows_s[row, chunk, 0] < lag_s < windows_s[row, chunk, 1]
                    ):
                        is_touched, delays, sharp, peaks = (
                            True,
                            delays_s[row, span],
                            sharpness[row, span],
                            log_gains[row, span],
                        )
                        for trial in range(len(best)):
                            gain = _gain(lag_s, rarities[pick], delays[trial], sharp[trial], peaks[trial])
                            best[trial] = gain if gain > best[trial] else best[trial]
                if is_touched:
                    sums = totals[span]
                    for trial in range(len(best)):
                        sums[trial] += best[trial]
                        best[trial] = 0
        for trial in range(n_trials):
            kind = kinds[trial]
            if totals[trial] > scores[anchor, kind]:
                scores[anchor, kind], trials[anchor, kind] = totals[trial], trial
        for kind in range(_N_KINDS):
            for row in range(1, n_rows):
                trial, highest = trials[anchor, kind], np.float32(0)
                for pick in range(firsts[row], ends[row]):
                    lag_s = np.float32(times[pick] - anchor_times[anchor])
                    gain = _gain(
                        lag_s,
                        rarities[pick],
                        delays_s[row, trial],
                        sharpness[row, trial],
                        log_gains[row, trial],
                    )
                    if gain > highest:
                        highest, members[anchor, kind, row] = gain, pick
    return scores, trials, members


@compiled
def _gain(lag_s: float, rarity: float, delay_s: float, sharpness: float, log_gain: float) -> float:
    scaled = (lag_s - delay_s) * sharpness
    return rarity + log_gain - np.float32(0.5) * scaled * scaled  # type: ignore[return-value]
