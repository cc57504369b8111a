"""The picks that events compete for, and how often each kind comes by chance."""

import numpy as np

from quakedetect.core.records import LONGEST_S_MINUS_P_S, NORMAL_90
from quakedetect.core.tables import Table
from quakedetect.events.geometry import Geometry
from quakedetect.network.selection import ragged_range

_NARROWEST_S = 0.02  # no interval is trusted below two samples
_SATURATED_S = 1.4  # the picker sees about a second round its onset, so an interval near that understates
_RATE_WINDOW_S = 120.0  # on each side of a pick: a sequence's rate changes within minutes
# A pick's rivals are those of its class of probability or above, which hold these shares of all real onsets.
_PROBABILITY_CLASSES, _CLASS_SHARES = np.array([0.0, 0.3, 0.6]), np.array([1.0, 0.85, 0.65])
_LEAST_CHANCE_HZ = np.array([0.05, 0.01, 0.0])  # any earthquake's own waves bring doubtful picks this often
_SAME_LAG_S, _SAME_LAG_SHARE = 0.2, 0.05  # two S-P times are alike within this, and this share of them
# Before a station has shown otherwise, a third of its P picks bring an S, at any lag on a logarithmic scale.
_UNSEEN_PAIRS, _PAIRED_SHARE = 3.0, 0.33
_KEY_S = 1e5  # sorts by station or slot first, and by seconds within one


def pick_sigmas_s(picks: Table) -> np.ndarray:
    """The standard errors by which picks are weighed. A doubtful pick weighs less."""
    widths_s = np.maximum(picks["lower_s"] + picks["upper_s"], _NARROWEST_S)
    widths_s *= 1 + (widths_s / _SATURATED_S) ** 2
    return widths_s / (2 * NORMAL_90 * np.sqrt(picks["probability"]))


class PickPool:
    """The picks of stations that have coordinates, in time order.

    Times are less the station terms, and count from `epoch` to keep digits.
    A slot is one phase at one site; an event takes at most one pick from each.
    """

    def __init__(self, picks: Table, geometry: Geometry, epoch: float) -> None:
        placed = np.flatnonzero(geometry.site_of_pick >= 0)
        delays_s = geometry.delays_s[geometry.site_of_pick[placed], (picks["phase"][placed] == "S") * 1]
        times = picks["time"][placed] - epoch - delays_s
        order = np.argsort(times, kind="stable")
        self.rows = placed[order]  # in `picks`
        picks, self.epoch = picks[self.rows], epoch
        self.site, self.sensor = geometry.site_of_pick[self.rows], geometry.sensor_of_pick[self.rows]
        self.time, self.probability = times[order], picks["probability"].copy()
        self.is_s, self.is_strong = (picks["phase"] == "S").astype(int), ~picks["is_weak"]
        self.slot = 2 * self.site + self.is_s
        self.sigma_s = pick_sigmas_s(picks)
        self.is_free = np.ones(len(picks), bool)
        self.by_slot = np.argsort(self.slot, kind="stable")
        self.slot_bounds = np.searchsorted(self.slot[self.by_slot], np.arange(2 * len(geometry.sites) + 1))
        self._keys = self.slot * _KEY_S + self.time
        self._classes = np.digitize(self.probability, _PROBABILITY_CLASSES) - 1
        self.echo_hz = np.zeros(len(picks))  # what accepted events add to each pick's rate by chance
        self.count_chances()

    def count_chances(self) -> None:
        """Work out from the picks that are still free how often each comes by chance."""
        self._steady_hz = self._chance_rates_hz()
        self._lag_keys = self._lags()
        self._p_counts = np.bincount(self.site, self.is_free * (1 - self.is_s), len(self.slot_bounds))

    def chance_hz(self, picks: np.ndarray) -> np.ndarray:
        """The rate of picks like each of these, over the share of real onsets that are like it."""
        return self._steady_hz[picks] + self.echo_hz[picks]

    def between(self, start: float, end: float) -> np.ndarray:
        """The numbers of the free picks in a span."""
        first, last = self.time.searchsorted((start, end))
        return first + self.is_free[first:last].nonzero()[0]

    def _chance_rates_hz(self) -> np.ndarray:
        counts = np.zeros(len(self.time))
        for number in range(len(_PROBABILITY_CLASSES)):
            rivals = self._keys[self.by_slot[((self._classes >= number) & self.is_free)[self.by_slot]]]
            own = self._keys[self._classes == number]
            counts[self._classes == number] = rivals.searchsorted(own + _RATE_WINDOW_S) - rivals.searchsorted(
                own - _RATE_WINDOW_S
            )
        # A pick counts half as its own rival.
        rates_hz = np.maximum(counts - 0.5, 0.5) / (2 * _RATE_WINDOW_S * _CLASS_SHARES[self._classes])
        return rates_hz + _LEAST_CHANCE_HZ[self._classes]

    def _lags(self) -> np.ndarray:
        """Every lag from a free P to a free S at one station, as sorted keys."""
        free = self.by_slot[self.is_free[self.by_slot]]
        p_picks, keys = free[self.is_s[free] == 0], self._keys[free]
        firsts = keys.searchsorted(self._keys[p_picks] + _KEY_S)
        counts = keys.searchsorted(self._keys[p_picks] + _KEY_S + LONGEST_S_MINUS_P_S) - firsts
        p, s = np.repeat(p_picks, counts), free[ragged_range(firsts, counts)]
        return np.sort(self.site[p] * _KEY_S + self.time[s] - self.time[p])

    def following_rates_hz(self, p: np.ndarray, s: np.ndarray) -> np.ndarray:
        """For P and S picks at the same stations: how often any P there is followed by an S at such a lag.

        In a swarm every S follows its P by the same time, so it adds little to the evidence of the P.
        """
        lags_s = np.abs(self.time[s] - self.time[p])
        keys, reach_s = self.site[p] * _KEY_S + lags_s, _SAME_LAG_S + _SAME_LAG_SHARE * lags_s
        others = np.maximum(
            self._lag_keys.searchsorted(keys + reach_s) - self._lag_keys.searchsorted(keys - reach_s) - 1, 0
        )
        unseen = _UNSEEN_PAIRS * _PAIRED_SHARE / ((1 + lags_s) * np.log1p(LONGEST_S_MINUS_P_S))
        return (others / (2 * reach_s) + unseen) / (self._p_counts[self.site[p]] - 1 + _UNSEEN_PAIRS)

    def log_rarity(self, picks: np.ndarray) -> np.ndarray:
        """What each pick is worth if it fits, in log seconds."""
        return -np.log(self.chance_hz(picks))
