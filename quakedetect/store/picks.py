"""The picks, triggers and coverage of each station."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from quakedetect.core.codes import Channel, Site
from quakedetect.core.records import NO_PICKS, NO_TRIGGERS, Coverage, ScanResult
from quakedetect.core.spans import DAY_S, Span, cells, contains, intersect, subtract, union
from quakedetect.core.tables import PackedTable, Table, between, columns_of, in_order, stacked, table
from quakedetect.store.database import revise_days
from quakedetect.store.packing import pack, quantised, unpack

PAGE_S = 3 * 3600  # long enough to compress well, short enough to rewrite every ten minutes
SEAM_S = 0.002  # spans of coverage this close are one
# The picker keeps onsets of one phase a second apart, so a pick this near an earlier one is that one.
SAME_PICK_S = 0.5
_EMPTY = {"picks": NO_PICKS, "triggers": NO_TRIGGERS}
_KIND_COLUMNS = {"picks": "phase", "triggers": "type"}
_Page = tuple[str, str, bytes]  # network, station and packed rows


class _PageContent(NamedTuple):
    n_listed: int  # rows that are no weak picks
    packed: bytes


PackedPages = Mapping[str, Mapping[int, _PageContent]]  # by kind and page


def packed_pages(span: Span, result: ScanResult) -> PackedPages:
    """The pages that a span's results fill by themselves. A worker can make these for the writer."""
    return {kind: _packed(kind, rows, cells(*span, PAGE_S)) for kind, rows in _by_kind(result)}


@dataclass(frozen=True)
class ScanTables:
    database: sqlite3.Connection

    def replace(
        self,
        site: Site,
        span: Span,
        result: ScanResult,
        absent: Mapping[Channel, Sequence[Span]],
        packed: PackedPages | None = None,
    ) -> list[Span]:
        """Put new results in place of those that a station had in a span within one day.

        Where a channel's waveforms have left the archive, as `absent` says, the results that came from them
        stay, and new ones are added to them. Return the spans in which anything may have changed.
        `packed` is what `packed_pages` gives for the span and result, if that is already known.
        """
        kept, touched = self._replace_coverage(site, span, result.coverage, absent)
        pages = cells(*span, PAGE_S)
        for kind, new in _by_kind(result):
            old = _unpacked(kind, self._pages(kind, pages, site))
            if packed and not len(old):  # nothing to merge with
                self._put_pages(kind, site, packed[kind], pages=packed[kind])
                continue
            stays = ~contains(subtract([span], kept), old["time"])
            if len(old) and len(new):
                earlier = _earlier_selves(new, old, _KIND_COLUMNS[kind])
                if kind == "picks":
                    new = _with_ids(new, old, np.where(stays[earlier], -1, earlier))
                new = new[~((earlier >= 0) & contains(kept, old["time"][earlier]))]
            if len(new) or not stays.all():
                self.write_pages(kind, site, stacked([old[stays], new]), pages)
        if touched:
            revise_days(self.database, [int(span[0] // DAY_S)])
        return touched

    def _replace_coverage(
        self, site: Site, span: Span, new: Sequence[Coverage], absent: Mapping[Channel, Sequence[Span]]
    ) -> tuple[list[Span], list[Span]]:
        """Return the spans whose earlier results stay, and those that had or have any coverage."""
        where, key = (
            "day = ? AND network = ? AND station = ?",
            (int(span[0] // DAY_S), site.network, site.station),
        )
        rows, kept, touched = list(new), [], [(row.start, row.end) for row in new]
        for row in self._coverage(where, *key):
            own = [(row.start, row.end)]
            staying = intersect(own, absent.get(row.channel, ())) if absent else []
            kept += [] if row.reason else staying
            rows += [row._replace(start=a, end=b) for a, b in [*subtract(own, [span]), *staying]]
            touched += intersect(own, [span])
        self.database.execute(f"DELETE FROM coverage WHERE {where}", key)
        self.add_coverage(key[0], rows)
        return intersect(kept, [span]), touched

    def add_coverage(self, day: int, rows: Iterable[Coverage]) -> None:
        spans: dict[tuple[Channel, str], list[Span]] = defaultdict(list)
        for row in rows:
            spans[row.channel, row.reason].append((row.start, row.end))
        self.database.executemany(
            "INSERT INTO coverage VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (day, *channel, *part, reason)
                for (channel, reason), own in spans.items()
                for part in union(own, SEAM_S)
            ],
        )

    def write_pages(self, kind: str, site: Site, rows: Table, pages: range) -> None:
        """Make `rows` the whole content of a station's pages."""
        self._put_pages(kind, site, _packed(kind, rows, pages), pages)

    def _put_pages(
        self, kind: str, site: Site, contents: Mapping[int, _PageContent], pages: Iterable[int]
    ) -> None:
        """Those of `pages` that have no content are deleted."""
        for page in pages:
            key = (kind, page, site.network, site.station)
            if page in contents:
                self.database.execute("REPLACE INTO pages VALUES (?, ?, ?, ?, ?, ?)", (*key, *contents[page]))
            else:
                self.database.execute(
                    "DELETE FROM pages WHERE kind = ? AND page = ? AND network = ? AND station = ?", key
                )

    def picks(self, start: float, end: float) -> Table:
        """Every station's picks in a span, weak ones too, in time order."""
        return self.packed_picks(start, end)()

    def packed_picks(self, start: float, end: float) -> PackedTable:
        """What `picks` gives, for a worker to unpack."""
        return partial(_in_span, "picks", self._pages("picks", cells(start, end, PAGE_S)), start, end)

    def triggers(self, start: float, end: float) -> Table:
        """Every station's triggers in a span, in time order."""
        return _in_span("triggers", self._pages("triggers", cells(start, end, PAGE_S)), start, end)

    def _pages(self, kind: str, pages: range, site: Site | None = None) -> list[_Page]:
        query = "SELECT network, station, rows FROM pages WHERE kind = ? AND page = ?"
        query, only = (
            (f"{query} AND network = ? AND station = ?", (site.network, site.station))
            if site
            else (query, ())
        )
        return [row for page in pages for row in self.database.execute(query, (kind, page, *only))]

    def count_picks(self, start: float, end: float) -> dict[Site, int]:
        """How many picks above the threshold each station has in the pages that a span touches."""
        pages = cells(start, end, PAGE_S)
        rows = self.database.execute(
            "SELECT network, station, sum(n_listed) FROM pages "
            "WHERE kind = 'picks' AND page >= ? AND page < ? GROUP BY 1, 2",
            (pages.start, pages.stop),
        )
        return {Site(network, station): count for network, station, count in rows}

    def coverage(self, day: int | None = None) -> list[Coverage]:
        """What was scanned or skipped on one day, or on all. No row crosses midnight."""
        return self._coverage("1") if day is None else self._coverage("day = ?", day)

    def _coverage(self, condition: str, *values: object) -> list[Coverage]:
        query = (
            f"SELECT start, end, reason, network, station, location, channel FROM coverage WHERE {condition}"
        )
        return [
            Coverage(Channel(*codes), start, end, reason)
            for start, end, reason, *codes in self.database.execute(query, values)
        ]

    def channel_days(self) -> dict[Channel, range]:
        """For each channel, the days from its first data to its last."""
        rows = self.database.execute(
            "SELECT min(day), max(day), network, station, location, channel FROM coverage GROUP BY 3, 4, 5, 6"
        )
        return {Channel(*codes): range(first, last + 1) for first, last, *codes in rows}

    def scanned(self, start: float, end: float) -> list[Coverage]:
        """The rows of coverage that were scanned and reach into a span."""
        condition = "day BETWEEN ? AND ? AND reason = '' AND end > ? AND start < ?"
        return self._coverage(condition, start // DAY_S, end // DAY_S, start, end)


def _by_kind(result: ScanResult) -> list[tuple[str, Table]]:
    return [("picks", result.picks), ("triggers", result.triggers)]


def _packed(kind: str, rows: Table, pages: range) -> dict[int, _PageContent]:
    """The content of each page in which some of one station's rows lie."""
    rows = in_order(rows, "time")
    listed = ~rows["is_weak"] if kind == "picks" else np.ones(len(rows), bool)
    whole = quantised(rows[_stored_names(rows)])
    bounds = np.searchsorted(rows["time"], np.arange(pages.start, pages.stop + 1) * PAGE_S)
    return {
        page: _PageContent(int(listed[first:end].sum()), pack(whole[first:end]))
        for page, first, end in zip(pages, bounds, bounds[1:])
        if first < end
    }


def _stored_names(rows: Table) -> list[str]:
    """A page is one station's, so it need not repeat the codes."""
    return [name for name in columns_of(rows) if name not in ("network", "station")]


def _unpacked(kind: str, pages: Sequence[_Page]) -> Table:
    if not pages:
        return _EMPTY[kind]
    networks, stations, packed = zip(*pages)
    columns, sizes = unpack(packed, _stored_names(_EMPTY[kind]))
    codes = {"network": np.repeat(networks, sizes), "station": np.repeat(stations, sizes)}
    return table(codes | columns)


def _in_span(kind: str, pages: Sequence[_Page], start: float, end: float) -> Table:
    """The rows of some pages that lie in a span, in time order."""
    found = between(_unpacked(kind, pages), start, end)
    return in_order(found, "time", "network", "station", _KIND_COLUMNS[kind])


def _first_times(rows: Table) -> np.ndarray:
    return rows["time"] - rows["moved_s"] if "moved_s" in columns_of(rows) else rows["time"]


def _earlier_selves(new: Table, old: Table, kind_column: str) -> np.ndarray:
    """For each new row, the old row of its kind that was first made at about its time, or -1."""
    partners, first_times = np.full(len(new), -1), _first_times(old)
    for kind, node in product(np.unique(old[kind_column]), np.unique(old["node"])):
        olds, news = (
            np.flatnonzero((rows[kind_column] == kind) & (rows["node"] == node)) for rows in (old, new)
        )
        if not len(olds):
            continue
        olds = olds[np.argsort(first_times[olds])]
        times = first_times[olds]
        nearest = np.searchsorted((times[1:] + times[:-1]) / 2, new["time"][news])
        lags_s = np.abs(new["time"][news] - times[nearest])
        # Where two new rows have the same nearest, the closer has it.
        order = np.argsort(lags_s, kind="stable")
        closest = order[np.unique(nearest[order], return_index=True)[1]]
        closest = closest[lags_s[closest] < SAME_PICK_S]
        partners[news[closest]] = olds[nearest[closest]]
    return partners


def _with_ids(new: Table, old: Table, partners: np.ndarray) -> Table:
    """The new picks, each with the first time of its partner, if it has one."""
    new = new.copy()
    new["moved_s"] = np.where(partners >= 0, new["time"] - _first_times(old)[partners], 0)
    return new
