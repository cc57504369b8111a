"""Judging a fine-tuned picker by the events that it leads to, lest it learn its own mistakes."""

from typing import NamedTuple

import numpy as np

from quakedetect.core.codes import Site
from quakedetect.core.tables import Table, in_order

# Any change of weights moves a few marginal events either way. These say how much is more than that.
_LEAST_GAIN, _LEAST_GAIN_SHARE = 2, 0.05
_CHANCE_SHARE = 0.01  # of the real events


class Showing(NamedTuple):
    """How many events one picker's picks locate in a sample of the archive."""

    n_held_out: int  # in the time that taught nothing
    n_located: int
    n_chance: int  # when the picks are scrambled

    def is_better_than(self, old: Showing) -> bool:
        finds_more = self.n_held_out - old.n_held_out >= max(_LEAST_GAIN, _LEAST_GAIN_SHARE * old.n_held_out)
        return finds_more and self.n_chance - old.n_chance <= _CHANCE_SHARE * self.n_located

    def since(self, old: Showing) -> str:
        return (
            f"{old.n_held_out} -> {self.n_held_out} events were located on held-out time, "
            f"and {old.n_chance} -> {self.n_chance} by chance"
        )


def scrambled(picks: Table, rng: np.random.Generator) -> Table:
    """Picks in time order, with each site's rotated within their span by an amount of its own."""
    if not len(picks):
        return picks
    start, length_s = picks["time"][0], np.ptp(picks["time"]) + 1
    sites, rows = np.unique(picks[list(Site._fields)], return_inverse=True)
    moved = picks.copy()
    moved["time"] = start + (picks["time"] - start + rng.uniform(0, length_s, len(sites))[rows]) % length_s
    return in_order(moved, "time")
