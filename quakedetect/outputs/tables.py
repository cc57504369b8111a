"""The three tables that users see, from which every output is made. Times are seconds since 1970."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from quakedetect.core.codes import Channel, Site
from quakedetect.core.events import BLOCK_PADDING_S, BLOCK_S, MATCH
from quakedetect.core.matches import MatchPick
from quakedetect.core.records import Coverage, Pick, first_times_ms
from quakedetect.core.spans import DAY_S, Span, contains, intersect, subtract, union
from quakedetect.core.tables import PackedTable, Table, columns_of, from_rows, in_order, stacked, table
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.picks import SAME_PICK_S, SEAM_S

EVENT_COLUMNS = (
    *("event_id", "time", "end_time", "type", "probability", "n_stations"),
    *("latitude", "longitude", "depth_km", "magnitude", "magnitude_type", "n_picks"),
    *("horizontal_error_km", "minor_error_km", "error_azimuth_deg", "depth_error_km", "time_error_s"),
    *("rms_s", "azimuthal_gap_deg", "distance_km", "distance_low_km", "distance_high_km"),
    *("found_by", "located_by", "flags", "magnitude_error", "n_magnitude_stations", "moment_magnitude"),
    *("relative_horizontal_error_km", "relative_depth_error_km"),
)
_FIT_COLUMNS = ("residual_s", "distance_km", "azimuth_deg")
PICK_COLUMNS = (
    *("event_id", "network", "station", "location", "channel", "phase", "time", "probability"),
    *("lower_s", "upper_s", "s_minus_p_low_s", "s_minus_p_high_s", *_FIT_COLUMNS, "correlation"),
)
TIME_COLUMNS = ("time", "end_time", "start", "end")
NO_DATA, NOT_YET = "no data", "not scanned yet"


class CoverageRow(NamedTuple):
    network: str
    station: str
    location: str
    channel: str
    start: float
    end: float
    status: str
    reason: str


def days_of(store: CatalogStore, span: Span) -> Iterator[Span]:
    """The part of a span on each day that has rows. Outputs walk these, so that memory follows one day."""
    for day in store.revisions():
        yield from intersect([(day * DAY_S, (day + 1) * DAY_S)], [span])


def pick_table(store: CatalogStore, start: float, end: float) -> Table:
    """The picks of a span that pass the threshold or serve an event, in time order.

    Besides PICK_COLUMNS it has `first_time_ms`, which with the station and phase is a pick's id.
    """
    return packed_pick_table(store, start, end)()


def packed_pick_table(store: CatalogStore, start: float, end: float) -> PackedTable:
    """What `pick_table` gives, for a worker to unpack."""
    arrivals = store.events.packed_arrivals(start - BLOCK_S, end + BLOCK_PADDING_S)
    # Two matches of one event may have the very same pick.
    carried = {
        (pick.site, pick.phase, pick.time): pick
        for match in store.refinement.matches(start - BLOCK_PADDING_S, end + BLOCK_PADDING_S)
        for pick in match.picks
        if match.is_accepted and pick.is_clear and start <= pick.time < end
    }
    return partial(_listed_picks, store.scans.packed_picks(start, end), list(carried.values()), arrivals)


def _listed_picks(
    packed_picks: PackedTable, carried: Sequence[MatchPick], packed_arrivals: PackedTable
) -> Table:
    """A correlation pick is listed only if it serves an event, and then in place of the model's beside it."""
    arrivals = packed_arrivals()
    picks = _with_arrivals(packed_picks(), arrivals, correlation=np.nan)
    picks = picks[(picks["event_id"] != "") | ~picks["is_weak"]]
    if not carried:
        return picks
    rows = [
        Pick(*own.channel, own.phase, own.time, math.nan, own.half_width_s, own.half_width_s, node=own.node)
        for own in carried
    ]
    matched = _with_arrivals(from_rows(Pick, rows), arrivals, [own.correlation for own in carried])
    matched = matched[np.isin(matched["event_id"], arrivals["event_id"][arrivals["found_by"] == MATCH])]
    is_spare = (picks["event_id"] == "") | np.isin(picks["event_id"], matched["event_id"])
    picks = picks[~(is_spare & _is_beside(picks, matched))]
    return in_order(stacked([picks, matched]), "time", "network", "station", "phase")


def _is_beside(picks: Table, others: Table) -> np.ndarray:
    """Whether each pick has one of the others, of its site and phase, so near that they are one onset."""
    names = [*Site._fields, "phase"]
    slots = np.unique(stacked([picks[names], others[names]]), return_inverse=True)[1]
    times = np.append(picks["time"], others["time"])
    keys = times + slots * (np.ptp(times) + 2 * SAME_PICK_S) if len(times) else times
    return contains(
        [(key - SAME_PICK_S, key + SAME_PICK_S) for key in keys[len(picks) :]], keys[: len(picks)]
    )


def _with_arrivals(picks: Table, arrivals: Table, correlation: ArrayLike) -> Table:
    columns = columns_of(picks) | {"correlation": np.asarray(correlation)}
    columns["first_time_ms"] = first_times_ms(picks)
    rows = _serving(columns, columns_of(arrivals))
    blanks = {"event_id": ""} | dict.fromkeys(_FIT_COLUMNS, np.nan)
    columns |= {name: np.append(arrivals[name], blank)[rows] for name, blank in blanks.items()}
    return table(columns)


def _serving(picks: Mapping[str, np.ndarray], arrivals: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each pick the row of its arrival, or -1. Should two events claim one pick, the earlier has it."""
    names = (*Site._fields, "phase", "first_time_ms")
    keys = [np.concatenate([arrivals[name], picks[name]]) for name in names]
    order = np.lexsort(keys)  # stable, so the first of equal ids is the earliest arrival
    is_first = np.zeros(len(order), bool)
    is_first[:1] = True
    for key in keys:
        is_first[1:] |= key[order][1:] != key[order][:-1]
    firsts = np.empty(len(order), int)
    firsts[order] = order[is_first][np.cumsum(is_first) - 1]
    n_arrivals = len(arrivals["phase"])
    return np.where(firsts < n_arrivals, firsts, -1)[n_arrivals:]


def coverage_table(
    known: Iterable[Coverage],
    pending: Sequence[tuple[Site, Span]],
    spans: Mapping[Channel, Span] | None = None,
) -> Table:
    """Rows that account for every second of each channel's span, by default that of its data."""
    found: dict[Channel, dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
    for row in known:
        found[row.channel][row.reason].append((row.start, row.end))
    waiting = defaultdict(list)
    for site, span in pending:
        waiting[site].append(span)
    rows = []
    for channel in spans or list(found):
        by_reason = found[channel]
        seen = union((span for own in by_reason.values() for span in own), SEAM_S)
        gaps = subtract([spans[channel] if spans else (seen[0][0], seen[-1][1])], seen)
        by_reason[NOT_YET] = intersect(gaps, waiting[channel.site])
        by_reason[NO_DATA] = subtract(gaps, waiting[channel.site])
        rows += [
            CoverageRow(*channel, *span, "skipped" if reason else "scanned", reason)
            for reason, own in by_reason.items()
            for span in union(own, SEAM_S)
        ]
    return from_rows(CoverageRow, sorted(rows, key=lambda row: (row.start, row)))


def scanned_spans(store: CatalogStore) -> dict[Site, list[Span]]:
    """When any channel of each station was scanned."""
    found = defaultdict(list)
    for row in store.scans.coverage():
        if not row.reason:
            found[row.channel.site].append((row.start, row.end))
    return {site: union(spans, SEAM_S) for site, spans in sorted(found.items())}
