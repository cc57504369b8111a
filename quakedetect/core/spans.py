"""Sets of half-open intervals [start, end)."""

from collections.abc import Iterable

import numpy as np

Span = tuple[float, float]
Run = tuple[int, int]  # of sample indices
ALL_TIME: Span = (-np.inf, np.inf)
DAY_S = 86400


def union[Edge: (int, float)](
    spans: Iterable[tuple[Edge, Edge]], slack: float = 0.0
) -> list[tuple[Edge, Edge]]:
    """Sorted, disjoint spans; those at most `slack` apart are joined."""
    merged: list[tuple[Edge, Edge]] = []
    for start, end in sorted(spans):
        if end <= start:
            continue
        if merged and start <= merged[-1][1] + slack:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def subtract[Edge: (int, float)](
    spans: Iterable[tuple[Edge, Edge]], holes: Iterable[tuple[Edge, Edge]]
) -> list[tuple[Edge, Edge]]:
    """The parts of `spans` outside every hole, sorted and disjoint."""
    remaining = []
    pending = union(holes)[::-1]
    for start, end in union(spans):
        while pending and pending[-1][0] < end:
            hole_start, hole_end = pending[-1]
            if hole_start > start:
                remaining.append((start, hole_start))
            start = max(start, hole_end)
            if hole_end >= end:
                break
            pending.pop()
        if start < end:
            remaining.append((start, end))
    return remaining


def intersect(spans: Iterable[Span], others: Iterable[Span]) -> list[Span]:
    """The parts of `spans` inside any of `others`, sorted and disjoint."""
    return subtract(spans, subtract([ALL_TIME], others))


def cells(start: float, end: float, length: float) -> range:
    """Numbers of the cells of an absolute grid that the span touches."""
    return range(int(start // length), -int(-end // length))


def split(spans: Iterable[Span], length: float) -> list[Span]:
    """Cut spans at the multiples of `length`."""
    return [
        (max(start, cell * length), min(end, (cell + 1) * length))
        for start, end in spans
        for cell in cells(start, end, length)
    ]


def contains(spans: Iterable[Span], points: np.ndarray) -> np.ndarray:
    """Whether each point lies in any span, as booleans in the shape of `points`."""
    return np.searchsorted(np.ravel(union(spans)), points, side="right") % 2 == 1


def runs(mask: np.ndarray) -> np.ndarray:
    """The (first, past the last) indices of each run of True, shape (runs, 2)."""
    edges = np.flatnonzero(mask[1:] != mask[:-1]) + 1
    return np.concatenate((np.flatnonzero(mask[:1]), edges, np.flatnonzero(mask[-1:]) + len(mask))).reshape(
        -1, 2
    )
