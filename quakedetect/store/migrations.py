"""Bringing the store of an earlier release up to the current format."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from quakedetect.config import Settings
from quakedetect.core.codes import Channel, Site
from quakedetect.core.events import Arrival, Event, Magnitude, Origin, StationMagnitude
from quakedetect.core.records import LOUD, Coverage, Pick, Trigger
from quakedetect.core.spans import DAY_S, cells
from quakedetect.core.tables import from_rows
from quakedetect.core.times import iso
from quakedetect.runtime.progress import log
from quakedetect.sources.index import EXTENT, FileIndex, Holding
from quakedetect.store import database as db
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.file_index import UNREAD
from quakedetect.store.picks import PAGE_S

# Version 1 kept each event as a JSON list in this order.
_EVENT_FIELDS = (
    *(
        "event_id",
        "time",
        "end_time",
        "type",
        "probability",
        "n_stations",
        "latitude",
        "longitude",
        "depth_km",
    ),
    *("magnitude", "magnitude_type", "n_picks", "horizontal_error_km", "minor_error_km", "error_azimuth_deg"),
    *("depth_error_km", "time_error_s", "rms_s", "azimuthal_gap_deg"),
    *("distance_km", "distance_low_km", "distance_high_km"),
)
# Nobody chose these, so new events are made with today's defaults in their place.
_OLD_DEFAULTS = {"velocity": [{"top_km": 0, "vp_km_s": 5.9, "vs_km_s": 3.4}], "max_depth_km": 30}
_CSV_FILES = ("events.csv", "picks.csv", "coverage.csv")


def migrate(source: Path, target: Path) -> None:
    """Upgrade a store. `target`, which may be `source`, changes only when all is done."""
    log.info("upgrading %s to format version %d", source, db.FORMAT_VERSION)
    (_from_version_1 if db.version_of(source) == 1 else _from_version_2)(source, target)


def _from_version_2(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(target, timeout=60)) as new:
        if source != target:
            with db.reading(source) as old:
                old.backup(new)
        db.lay_out(new, ["refinement.sql"])
        new.execute("PRAGMA wal_checkpoint(FULL)")  # the version is read from the file itself


def _from_version_1(source: Path, target: Path) -> None:
    with db.creating(target) as new, closing(sqlite3.connect(source, timeout=60)) as old:
        old.execute("BEGIN")
        store = CatalogStore(new)
        _copy_notes(old, store)
        _copy_index(old, store)
        days = _copy_scans(old, store)
        for event_id, block, event in _events(old):
            store.events.put(event_id, block, event)
            days |= set() if block is None else {int(event.origin.time // DAY_S)}
        store.events.add_stale_blocks(block for (block,) in old.execute("SELECT block FROM stale_blocks"))
        published = {day for (day,) in old.execute("SELECT DISTINCT day FROM pages")}
        db.revise_days(new, days | published)
        split = store.note("split")
        store.outputs.claim([db.MODEL_FILE, *(_CSV_FILES if split != "day" else ())])
        if split != "none":
            store.outputs.claim(
                f"days/{iso(day * DAY_S)[:10]}/{name}" for day in published for name in _CSV_FILES
            )


def _copy_notes(old: sqlite3.Connection, store: CatalogStore) -> None:
    notes = dict(old.execute("SELECT key, value FROM notes"))
    for key in notes.keys() & {"model", "stations", "split"}:
        store.set_note(key, notes[key])
    if "scan settings" in notes:
        stored = json.loads(notes.get("catalog settings", "{}"))
        chosen = {key: value for key, value in stored.items() if value != _OLD_DEFAULTS.get(key)}
        sections = json.loads(notes["scan settings"]) | {"catalog": chosen}
        store.set_settings(msgspec.convert(sections, Settings))


def _copy_index(old: sqlite3.Connection, store: CatalogStore) -> None:
    query = "SELECT format, day, extents, network, station, location, channel FROM holdings WHERE path = ?"
    for name, stamp, problem in old.execute("SELECT path, stamp, problem FROM files"):
        path = os.fsdecode(name)
        holdings = [
            Holding(path, file_format, Channel(*codes), day, np.frombuffer(extents, EXTENT))
            for file_format, day, extents, *codes in old.execute(query, (name,))
        ]
        # What that release passed over or refused may be readable now.
        store.files.record(FileIndex(path, holdings, problem), stamp if holdings else UNREAD)
    for network, station, start, end in old.execute("SELECT network, station, start, end FROM pending"):
        store.files.change_pending(Site(network, station), add=[(start, end)])


def _copy_scans(old: sqlite3.Connection, store: CatalogStore) -> set[int]:
    """Return the days that have coverage."""
    days = {day for (day,) in old.execute("SELECT DISTINCT day FROM coverage")}
    query = "SELECT start, end, reason, network, station, location, channel FROM coverage WHERE day = ?"
    for day in days:
        rows = old.execute(query, (day,))
        store.scans.add_coverage(
            day, (Coverage(Channel(*codes), a, b, reason) for a, b, reason, *codes in rows)
        )
    for kind, row_type in (("picks", Pick), ("triggers", Trigger)):
        for network, station in old.execute(f"SELECT DISTINCT network, station FROM {kind}").fetchall():
            where = f"FROM {kind} WHERE network = ? AND station = ? AND time >= ?"
            end = -np.inf
            # A day at a time, so that memory does not grow with the catalog.
            while (
                first := old.execute(f"SELECT min(time) {where}", (network, station, end)).fetchone()[0]
            ) is not None:
                start, end = first // DAY_S * DAY_S, (first // DAY_S + 1) * DAY_S
                found = old.execute(f"SELECT * {where} AND time < ?", (network, station, start, end))
                content = from_rows(row_type, [row_type(*row) for row in found])
                store.scans.write_pages(kind, Site(network, station), content, cells(start, end, PAGE_S))
    return days


def _events(old: sqlite3.Connection) -> Iterator[tuple[str, int | None, Event]]:
    """Each event with its id and block, withdrawn ones too."""
    # Version 1 named a station NET.STA, and either code may hold a dot.
    sites: dict[str, Site] = defaultdict(lambda: Site("", ""))
    sites |= {
        f"{n}.{s}": Site(n, s) for n, s in old.execute("SELECT DISTINCT network, station FROM coverage")
    }
    claims = (
        "SELECT network, station, phase, time, residual_s, "
        "distance_km, azimuth_deg FROM claims WHERE event_id = ?"
    )
    query = "SELECT event_id, block, row, onsets, amplitudes FROM events ORDER BY time"
    for event_id, block, row, onsets, amplitudes in old.execute(query):
        fields = dict(zip(_EVENT_FIELDS, json.loads(row)))
        origin = Origin(
            located_by="" if fields["latitude"] is None else "picks",
            **{name: value for name, value in fields.items() if name in Origin._fields},
        )
        measured = [StationMagnitude(sites[name], nm) for name, nm in json.loads(amplitudes).items()]
        event = Event(
            origin,
            [
                Arrival(Site(network, station), *rest)
                for network, station, *rest in old.execute(claims, (event_id,))
            ],
            {sites[name]: onset for name, onset in json.loads(onsets).items()},
            **{name: fields[name] for name in ("end_time", "type", "probability", "n_stations")},
            found_by="amplitude" if fields["type"] == LOUD else "picks",
            magnitude=Magnitude(fields["magnitude"], fields["magnitude_type"] or "", None, len(measured)),
            station_magnitudes=measured,
        )
        yield event_id, block, event
