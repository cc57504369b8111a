"""A catalog's events with their picks, a few hours at a time."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from quakedetect.core.codes import Site
from quakedetect.core.events import BLOCK_S, MATCH, Event, padded
from quakedetect.core.records import first_times_ms
from quakedetect.core.spans import ALL_TIME
from quakedetect.core.tables import Table, columns_of, stacked, table
from quakedetect.outputs.tables import days_of
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.picks import PAGE_S


class Listed(NamedTuple):
    """A stored event."""

    block: int
    event_id: str
    event: Event


def runs_of(blocks: Sequence[int]) -> Iterator[list[int]]:
    """Blocks in order, in groups that share their pages of picks."""
    return (list(own) for _, own in groupby(blocks, lambda block: block * BLOCK_S // PAGE_S))


def found_by_picks(store: CatalogStore, blocks: Sequence[int]) -> Iterator[tuple[list[Listed], Table]]:
    """The events of some blocks but for the templates' own, and the picks in and round those blocks."""
    for run in runs_of(blocks):
        listed = [
            Listed(block, event_id, event)
            for block in run
            for event_id, event in store.events.in_block(block).items()
            if event.found_by != MATCH
        ]
        yield listed, store.scans.picks(*padded(run[0], run[-1]))


def event_columns(store: CatalogStore, *names: str) -> Table:
    """Some columns of every event. They are read day by day, as whole rows would fill the memory."""
    days = (store.events.events(*day) for day in [(0, 0), *days_of(store, ALL_TIME)])
    return stacked(table({name: own[name] for name in names}) for own in days)


def picks_of(events: Sequence[Event], picks: Table) -> Table:
    """The rows of `picks` that serve some events, with each one's number as the column `event`."""
    numbers = {
        (*arrival.site, arrival.phase, round(arrival.first_time * 1000)): number
        for number, event in enumerate(events)
        for arrival in event.arrivals
    }
    times_ms = first_times_ms(picks)
    likely = np.isin(times_ms, [key[-1] for key in numbers])
    picks, times_ms = picks[likely], times_ms[likely]
    keys = zip(*(picks[name].tolist() for name in (*Site._fields, "phase")), times_ms.tolist())
    rows = np.array([numbers.get(key, -1) for key in keys], int)
    return table(columns_of(picks) | {"event": rows})[rows >= 0]
