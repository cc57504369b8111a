"""Stored events, which keep their ids and their earlier origins from run to run."""

import sqlite3
import struct
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from quakedetect.core.codes import Site
from quakedetect.core.events import (
    BLOCK_PADDING_S,
    BLOCK_S,
    LONGEST_EVENT_S,
    Arrival,
    Event,
    Magnitude,
    Origin,
    StationMagnitude,
    padded,
)
from quakedetect.core.spans import DAY_S, Span, cells, union
from quakedetect.core.tables import PackedTable, Table, columns_of, from_rows, table
from quakedetect.store.database import placeholders, revise_days

_SAME_ONSET_S = 2.5  # a traced onset may be this far from the pick that later replaces it
_SAME_EVENT_S = 120.0  # an origin may lie this far before the onset that first stood for it
_MOVED_BLOCK_SHARE = 0.75  # of its onsets that an event must keep, to be taken from the block next door
# Times within an event are milliseconds after its origin. Sites count into the table of that name.
_ONSET = np.dtype([("site", "<u4"), ("delay_ms", "<i4")])
_PICK = np.dtype([("site", "<u4"), ("delay_ms", "<i4"), ("is_s", "?")])
_FIT = np.dtype([("residual_s", "<f4"), ("distance_km", "<f4"), ("azimuth_deg", "<f4")])
# The same rows, for packing: NumPy's overhead outweighs the few that an event has.
_pack_onset, _pack_pick, _pack_fit = (
    struct.Struct("<" + "".join(row[name].char for name in row.names or ())).pack
    for row in (_ONSET, _PICK, _FIT)
)
_FIT_DECIMALS = 3
_EPOCH = datetime(1970, 1, 1)
_ORIGIN_COLUMNS = ", ".join(f"origins.{name}" for name in Origin._fields)
_NEW_ORIGIN_COLUMNS = ("event", "number", *Origin._fields, "picks", "fits")
_ADD_ORIGIN = (
    f"INSERT INTO origins ({', '.join(_NEW_ORIGIN_COLUMNS)}) "
    f"VALUES ({placeholders(len(_NEW_ORIGIN_COLUMNS))})"
)
_JOINED = "FROM events JOIN origins ON origins.event = events.event AND number = preferred"
_WITH_PREFERRED = f"{_JOINED} WHERE events.time >= ? AND events.time < ? AND block IS NOT NULL"
_decode_readings = msgspec.msgpack.Decoder(list[StationMagnitude]).decode


class _EventRow(NamedTuple):
    event_id: str
    origin_number: int
    end_time: float
    type: str
    probability: float | None
    n_stations: int
    n_picks: int
    found_by: str


class _OriginKey(NamedTuple):
    event_id: str
    origin_number: int


class _SiteNumbers(dict[Site, int]):
    """The table of sites, in the order of their numbers. Looking up a new one adds it."""

    def __init__(self, database: sqlite3.Connection) -> None:
        rows = database.execute("SELECT * FROM sites ORDER BY site")
        super().__init__({Site(*codes): number for number, *codes in rows})
        self._database = database

    def __missing__(self, site: Site) -> int:
        self._database.execute(f"INSERT INTO sites VALUES (?, {placeholders(len(site))})", (len(self), *site))
        return self.setdefault(site, len(self))


class EventTables:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self._site_numbers = _SiteNumbers(database)

    def make_stale(self, spans: Iterable[Span]) -> None:
        """Have the events that these spans could bear on made again."""
        for start, end in union(spans, slack=2 * BLOCK_PADDING_S):
            self.add_stale_blocks(cells(start - BLOCK_PADDING_S, end + BLOCK_PADDING_S, BLOCK_S))
            self.database.execute(
                "INSERT OR IGNORE INTO stale_blocks SELECT block FROM events "
                "WHERE time BETWEEN ? AND ? AND end_time > ? AND block IS NOT NULL",
                (start - LONGEST_EVENT_S, start, start - BLOCK_PADDING_S),
            )

    def add_stale_blocks(self, blocks: Iterable[int]) -> None:
        self.database.executemany("INSERT OR IGNORE INTO stale_blocks VALUES (?)", [(b,) for b in blocks])

    def stale_blocks(self) -> list[int]:
        return [block for (block,) in self.database.execute("SELECT block FROM stale_blocks ORDER BY block")]

    def replace(self, block: int, events: Sequence[Event]) -> None:
        """Make these the events of a block. One that was known before keeps its id and gains an origin."""
        execute = self.database.execute
        inherited = self._inherited_ids(block, events)
        withdrawn = execute("SELECT time, end_time FROM events WHERE block = ?", (block,)).fetchall()
        execute("UPDATE events SET block = NULL WHERE block = ?", (block,))
        for number, event in enumerate(events):
            if number in inherited:
                query = "SELECT time, end_time FROM events WHERE event_id = ?"
                withdrawn += execute(query, (inherited[number],))
                self.put(inherited[number], block, event)
            else:
                self._write(self._new_id(event.origin.time), block, event)
        shaking = [*withdrawn, *((event.origin.time, event.end_time) for event in events)]
        days = {int(time // DAY_S) for start, end in shaking for time in (start, min(end, start + BLOCK_S))}
        revise_days(self.database, days)
        execute("DELETE FROM stale_blocks WHERE block = ?", (block,))

    def put(self, event_id: str, block: int | None, event: Event) -> None:
        """Store an event under an id. Its origin becomes the preferred one, and is added if it is new."""
        known = self.database.execute("SELECT event FROM events WHERE event_id = ?", (event_id,))
        self._write(event_id, block, event, *known.fetchone() or ())

    def _write(self, event_id: str, block: int | None, event: Event, key: int | None = None) -> None:
        """An event that is already stored comes with its `key`. An origin that it has had is not repeated."""
        execute, time = self.database.execute, event.origin.time
        onsets, picks, fits = self._packed(event)
        origin = (*event.origin, picks, fits)
        query = f"SELECT number, {_ORIGIN_COLUMNS}, picks, fits FROM origins WHERE event = ? ORDER BY number"
        numbers = {row[1:]: row[0] for row in execute(query, (key,))} if key else {}
        number = numbers.get(origin, max(numbers.values(), default=0) + 1)
        row = (
            *(key, event_id, block, number, time, event.end_time, event.type, event.probability),
            *(event.n_stations, event.found_by, onsets, *event.magnitude),
            msgspec.msgpack.encode(event.station_magnitudes) if event.station_magnitudes else None,
        )
        key = execute(f"REPLACE INTO events VALUES ({placeholders(len(row))})", row).lastrowid
        if origin not in numbers:
            execute(_ADD_ORIGIN, (key, number, *origin))

    def _packed(self, event: Event) -> tuple[bytes, bytes, bytes]:
        """An event's onsets, picks and fits, as rows of `_ONSET`, `_PICK` and `_FIT`."""
        numbers, origin_ms = self._site_numbers, round(event.origin.time * 1000)
        picks = [
            _pack_pick(numbers[a.site], round(a.first_time * 1000) - origin_ms, a.phase == "S")
            for a in event.arrivals
        ]
        fits = [
            _pack_fit(a.residual_s, a.distance_km, a.azimuth_deg)
            for a in event.arrivals
            if a.residual_s is not None
        ]
        onsets = [
            _pack_onset(numbers[site], round(onset * 1000) - origin_ms)
            for site, onset in event.onsets.items()
        ]
        return b"".join(onsets), b"".join(picks), b"".join(fits)

    def _inherited_ids(self, block: int, events: Sequence[Event]) -> dict[int, str]:
        """An event takes the id of the earlier one with which it shares the most onsets."""
        matches, sites = [], list(self._site_numbers)
        query = "SELECT event_id, time, block, onsets FROM events WHERE time BETWEEN ? AND ?"
        for event_id, time, owner, packed in (
            self.database.execute(query, padded(block, block)) if events else ()
        ):
            near = [
                (n, event) for n, event in enumerate(events) if abs(event.origin.time - time) < _SAME_EVENT_S
            ]
            onsets = np.frombuffer(packed, _ONSET).tolist() if near else []
            earlier = {sites[site]: time + delay_ms / 1000 for site, delay_ms in onsets}
            for number, event in near:
                lags = [abs(onset - earlier[site]) for site, onset in event.onsets.items() if site in earlier]
                shared = sum(1 - lag / _SAME_ONSET_S for lag in lags if lag < _SAME_ONSET_S)
                # A late station can move an event's first onset into the block next door.
                if shared > (0 if owner in (block, None) else _MOVED_BLOCK_SHARE * len(earlier)):
                    matches.append((owner is None, -shared, event_id, number))
        ids: dict[int, str] = {}
        for *_, event_id, number in sorted(matches):
            if number not in ids and event_id not in ids.values():
                ids[number] = event_id
        return ids

    def _new_id(self, time: float) -> str:
        second = (_EPOCH + timedelta(seconds=time)).isoformat(timespec="seconds")  # strftime is far slower
        name = stem = f"qd{second.replace('-', '').replace(':', '')}"
        number = 1
        while self.database.execute("SELECT 1 FROM events WHERE event_id = ?", (name,)).fetchone():
            number += 1
            name = f"{stem}-{number}"
        return name

    def in_block(self, block: int) -> dict[str, Event]:
        """By id, the events of a block in time order."""
        return self._whole("block = ?", block)

    def by_id(self, event_id: str) -> Event:
        """An event as it last was, even if it has been withdrawn."""
        return self._whole("event_id = ?", event_id)[event_id]

    def _whole(self, condition: str, value: object) -> dict[str, Event]:
        rows = self.database.execute(
            "SELECT event_id, picks, fits, onsets, station_magnitudes, end_time, type, probability, "
            f"n_stations, found_by, {_ORIGIN_COLUMNS}, {', '.join(Magnitude._fields)} {_JOINED} "
            f"WHERE {condition} ORDER BY events.time, event_id",
            (value,),
        )
        sites = list(self._site_numbers)
        return {event_id: _unpacked(sites, *row) for event_id, *row in rows}

    def blocks(self) -> list[int]:
        """Those that have events, in order."""
        query = "SELECT DISTINCT block FROM events WHERE block IS NOT NULL ORDER BY block"
        return [block for (block,) in self.database.execute(query)]

    def events(self, start: float, end: float) -> Table:
        """The events of a span in time order, each with the columns of its preferred origin and magnitude."""
        return self.packed_events(start, end)()

    def packed_events(self, start: float, end: float) -> PackedTable:
        """What `events` gives, for a worker to unpack."""
        rows = self.database.execute(
            "SELECT event_id, number, end_time, type, probability, n_stations, "
            f"length(picks) / {_PICK.itemsize}, "
            f"found_by, {_ORIGIN_COLUMNS}, {', '.join(Magnitude._fields)} {_WITH_PREFERRED} "
            "ORDER BY events.time, event_id",
            (start, end),
        )
        return partial(_as_table, rows.fetchall(), _EventRow, Origin, Magnitude)

    def earlier_origins(self, start: float, end: float) -> Table:
        """The located origins that a span's events have had besides their preferred ones, oldest first."""
        rows = self.database.execute(
            f"SELECT event_id, number, {_ORIGIN_COLUMNS} FROM events JOIN origins USING (event) "
            "WHERE events.time >= ? AND events.time < ? AND block IS NOT NULL AND number != preferred "
            "AND latitude IS NOT NULL ORDER BY event, number",
            (start, end),
        )
        return _as_table(rows.fetchall(), _OriginKey, Origin)

    def arrivals(self, start: float, end: float) -> Table:
        """The arrivals of the preferred origins in a span, earliest event first.

        Times are whole milliseconds.
        """
        return self.packed_arrivals(start, end)()

    def packed_arrivals(self, start: float, end: float) -> PackedTable:
        """What `arrivals` gives, for a worker to unpack."""
        rows = self.database.execute(
            f"SELECT event_id, found_by, events.time, picks, fits {_WITH_PREFERRED} "
            "ORDER BY events.time, event_id",
            (start, end),
        ).fetchall()
        return partial(_arrival_table, rows, list(self._site_numbers))

    def station_magnitudes(self, start: float, end: float) -> dict[str, tuple[float, list[StationMagnitude]]]:
        """By event id, the time and station magnitudes of the events in a span, withdrawn ones too."""
        rows = self.database.execute(
            "SELECT event_id, time, station_magnitudes FROM events "
            "WHERE time >= ? AND time < ? AND station_magnitudes IS NOT NULL",
            (start, end),
        )
        return {event_id: (time, _decode_readings(packed)) for event_id, time, packed in rows}

    def count(self, before: float) -> tuple[int, float | None]:
        """How many events there are in all, and the time of the last one before a moment."""
        query = "SELECT count(*), max(time) FILTER (WHERE time < ?) FROM events WHERE block IS NOT NULL"
        return self.database.execute(query, (before,)).fetchone()


def _unpacked(
    sites: Sequence[Site], picks: bytes, fits: bytes, onsets: bytes, readings: bytes | None, *row: Any
) -> Event:
    """An event from its packed parts, and then its plain fields, its origin's and its magnitude's."""
    end_time, kind, probability, n_stations, found_by, *rest = row
    origin, magnitude = Origin(*rest[: len(Origin._fields)]), Magnitude(*rest[len(Origin._fields) :])
    origin_ms = round(origin.time * 1000)
    each_fit = np.frombuffer(fits, _FIT).tolist() or repeat(())
    arrivals = [
        Arrival(sites[site], "PS"[is_s], (origin_ms + delay_ms) / 1000, *fit)
        for (site, delay_ms, is_s), fit in zip(np.frombuffer(picks, _PICK).tolist(), each_fit)
    ]
    first = {sites[site]: (origin_ms + ms) / 1000 for site, ms in np.frombuffer(onsets, _ONSET).tolist()}
    measured = _decode_readings(readings) if readings else ()
    return Event(
        origin, arrivals, first, end_time, kind, probability, n_stations, found_by, magnitude, measured
    )


def _arrival_table(rows: Sequence[tuple[str, str, float, bytes, bytes]], sites: Sequence[Site]) -> Table:
    """A row for each arrival, from each event's id, finder, time, packed picks and packed fits."""
    ids, finders, times, packed_picks, packed_fits = zip(*rows) if rows else [()] * 5
    picks, sizes = (
        np.frombuffer(b"".join(packed_picks), _PICK),
        [len(p) // _PICK.itemsize for p in packed_picks],
    )
    fits = np.full(len(picks), np.nan, _FIT)
    fits[np.repeat(np.array([bool(f) for f in packed_fits], bool), sizes)] = np.frombuffer(
        b"".join(packed_fits), _FIT
    )
    origins_ms = np.rint(np.array(times, float) * 1000).astype(np.int64)
    return table(
        {
            "event_id": np.repeat(np.array(ids, str), sizes),
            "found_by": np.repeat(np.array(finders, str), sizes),
            **columns_of(from_rows(Site, sites)[picks["site"]]),
            "phase": np.where(picks["is_s"], "S", "P"),
            "first_time_ms": np.repeat(origins_ms, sizes) + picks["delay_ms"],
            **{name: column.astype(float).round(_FIT_DECIMALS) for name, column in columns_of(fits).items()},
        }
    )


def _as_table(rows: Sequence[tuple], *kinds: type[tuple]) -> Table:
    """A table from rows that hold the fields of several NamedTuples, one after another."""
    columns: dict[str, np.ndarray] = {}
    for kind in kinds:
        fields = slice(len(columns), len(columns) + len(kind._fields))  # type: ignore[attr-defined]
        columns |= columns_of(from_rows(kind, [row[fields] for row in rows]))
    return table(columns)
