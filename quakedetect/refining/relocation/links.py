"""Pairs of rays from neighbouring events to one station, and the time between their arrivals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quakedetect.core.tables import Table
from quakedetect.network.selection import ragged_range
from quakedetect.refining import correlation
from quakedetect.refining.correlation import MARGIN, WINDOW
from quakedetect.refining.relocation.rays import Rays, Traced, positions_km
from quakedetect.waveforms.station import StationData

_NEIGHBOURS = 10
_REACH_SHARE = 0.2  # of an event's usual distance to its stations: within it, rays meet much the same rock
_FEWEST_SHARED = 5  # rays of a pair; one more than the unknowns
_LEAST_CORRELATION = 0.7  # below it, the best peak is too often a cycle off
_FEWEST_ALIKE = 4
_BATCH = 5000  # links that are correlated at once, which bounds memory


class Links(NamedTuple):
    """One row for each pair of rays."""

    first: np.ndarray
    second: np.ndarray
    lag_s: np.ndarray  # how much later the second arrival is than the two picks say
    sigma_s: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Links]) -> Links:
        return cls(*map(np.concatenate, zip(*parts)))

    def take(self, rows: np.ndarray) -> Links:
        return Links(*(column[rows] for column in self))

    def discounted(self) -> Links:
        """With wider errors where a ray has many links, as they all share that ray's own error."""
        counts = np.bincount(np.append(self.first, self.second))
        return self._replace(sigma_s=self.sigma_s * np.sqrt((counts[self.first] + counts[self.second]) / 2))


def pick_links(traced: Traced, events: np.ndarray, candidates: np.ndarray) -> Links:
    """The links of some events, by their rows, to their nearest neighbours among the candidates."""
    from scipy.spatial import KDTree  # slow to import, and not every run has events to link

    rays, places_km = traced.rays, positions_km(traced.hypocentres)
    counts = np.bincount(rays.event, minlength=rays.n_events)
    ranges_km = np.hypot(traced.distances_km, traced.hypocentres[rays.event, 2] + rays.sensors[:, 2])
    reaches_km = _REACH_SHARE * rays.sums(ranges_km) / np.maximum(counts, 1)
    apart_km, nearest = KDTree(places_km[candidates]).query(places_km[events], _NEIGHBOURS + 1)
    rows, ranks = np.nonzero(apart_km < reaches_km[events, None])
    pairs = np.unique(np.sort(np.column_stack([events[rows], candidates[nearest[rows, ranks]]])), axis=0)
    one, other = pairs[pairs[:, 0] != pairs[:, 1]].T

    n_slots = 2 * len(rays.sites)
    order = np.argsort(rays.event * n_slots + rays.slot)
    keys = np.append((rays.event * n_slots + rays.slot)[order], np.inf)
    pair = np.repeat(np.arange(len(one)), counts[one])
    first = order[ragged_range((np.cumsum(counts) - counts)[one], counts[one])]
    wanted = other[pair] * n_slots + rays.slot[first]
    places = keys.searchsorted(wanted)
    is_shared = keys[places] == wanted
    is_shared &= (np.bincount(pair, is_shared) >= _FEWEST_SHARED)[pair]
    first, second = first[is_shared], order[places[is_shared]]
    return Links(first, second, np.zeros(len(first)), np.hypot(rays.sigma_s[first], rays.sigma_s[second]))


def confirmed(links: Links, rays: Rays) -> Links:
    """The links of the pairs of events that have several, as one or two may be alike by chance."""
    pairs = rays.event[links.first] * rays.n_events + rays.event[links.second]
    _, rows, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    return links.take(np.flatnonzero(counts[rows] >= _FEWEST_ALIKE))


@dataclass(frozen=True)
class CorrelationJob:
    """Times one station's links again, by the likeness of their waveforms."""

    data: StationData
    rays: np.ndarray  # the rows of those that the links join, in order
    picks: Table  # of those rays
    links: Links
    rate_hz: int

    @classmethod
    def of(cls, data: StationData, links: Links, rays: Rays, picks: Table, rate_hz: int) -> CorrelationJob:
        rows = np.union1d(links.first, links.second)
        return cls(data, rows, picks[rays.pick[rows]], links, rate_hz)

    def __call__(self) -> Links:
        """Those links whose waveforms are alike."""
        instruments, samples, _ = correlation.cut_round(self.data, self.picks, self.rate_hz, MARGIN, MARGIN)
        numbers = {instrument: number for number, instrument in enumerate(set(instruments))}
        sensors, is_s = np.array([numbers[own] for own in instruments]), self.picks["phase"] == "S"
        # P is timed on the vertical and S on the horizontals, if the sensor has them.
        has_data = np.isfinite(samples).all(axis=2)
        is_best = has_data & ((np.arange(3) > 0) == is_s[:, None])
        is_used = np.where(is_best.any(axis=1, keepdims=True), is_best, has_data)
        samples = np.where(is_used[..., None], samples, np.float32(np.nan))
        into_s = self.picks["time"] - correlation.start_of(self.picks["time"], self.rate_hz) / self.rate_hz
        found = []
        for start in range(0, len(self.links.first), _BATCH):
            links = self.links.take(np.arange(start, min(start + _BATCH, len(self.links.first))))
            first, second = self.rays.searchsorted(links.first), self.rays.searchsorted(links.second)
            coefficients, _ = correlation.correlations(
                samples[first, :, MARGIN:][..., :WINDOW], samples[second]
            )
            counts = np.isfinite(coefficients[..., 0]).sum(axis=1)
            fit = correlation.fit(np.nansum(coefficients, axis=1) / np.maximum(counts, 1)[:, None], counts)
            lags_s = fit.lags / self.rate_hz + into_s[first] - into_s[second]
            is_alike = (fit.heights >= _LEAST_CORRELATION) & (sensors[first] == sensors[second])
            found.append(links._replace(lag_s=lags_s, sigma_s=fit.sigmas / self.rate_hz).take(is_alike))
        return Links.joined(found)
