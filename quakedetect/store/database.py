"""The SQLite file in a catalog folder, and the lock that admits one writer."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from quakedetect.errors import BusyError, InputError

FORMAT_VERSION = 1
STATE_FILE, LOCK_FILE, MODEL_FILE = "state.sqlite", ".lock", "model.h5"
_APPLICATION_ID = 0x51444554
_SCHEMA = """
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE files (path BLOB PRIMARY KEY, stamp TEXT NOT NULL, problem TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE holdings (
    path BLOB, format TEXT, network TEXT, station TEXT, location TEXT, channel TEXT,
    day INTEGER, extents BLOB);
CREATE INDEX holdings_by_path ON holdings (path);
CREATE INDEX holdings_by_day ON holdings (network, station, day);
CREATE TABLE pending (network TEXT, station TEXT, day INTEGER, start REAL, end REAL);
CREATE INDEX pending_by_day ON pending (network, station, day);

CREATE TABLE picks (
    network TEXT, station TEXT, location TEXT, channel TEXT, phase TEXT, time REAL, probability REAL,
    lower_s REAL, upper_s REAL, s_minus_p_low_s REAL, s_minus_p_high_s REAL, is_weak INTEGER);
CREATE INDEX picks_by_time ON picks (time);
CREATE INDEX picks_by_station ON picks (network, station, time);
CREATE TABLE triggers (
    network TEXT, station TEXT, time REAL, onset REAL, end REAL, probability REAL, type TEXT);
CREATE INDEX triggers_by_time ON triggers (time);
CREATE INDEX triggers_by_station ON triggers (network, station, time);
CREATE TABLE coverage (
    network TEXT, station TEXT, location TEXT, channel TEXT, start REAL, end REAL, reason TEXT, day INTEGER);
CREATE INDEX coverage_by_day ON coverage (day, network, station);

CREATE TABLE stale_blocks (block INTEGER PRIMARY KEY);
CREATE TABLE events (
    event_id TEXT PRIMARY KEY, time REAL, end_time REAL, block INTEGER,
    row TEXT, onsets TEXT, amplitudes TEXT);
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_block ON events (block);
CREATE TABLE claims (
    event_id TEXT, network TEXT, station TEXT, phase TEXT, time REAL,
    residual_s REAL, distance_km REAL, azimuth_deg REAL);
CREATE INDEX claims_by_event ON claims (event_id);
CREATE INDEX claims_by_time ON claims (time);

CREATE TABLE stale_days (day INTEGER PRIMARY KEY);
CREATE TABLE pages (name TEXT, day INTEGER, text BLOB, PRIMARY KEY (name, day));
"""


def create(path: Path | str) -> sqlite3.Connection:
    """Open for writing, and lay out the tables if the file is new."""
    database = sqlite3.connect(path, timeout=600)
    if _is_new(database, path):
        marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        database.executescript(f"BEGIN; {_SCHEMA} {marks} COMMIT;")
    return database


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / STATE_FILE
    missing = InputError(f"{folder} holds no catalog; give a folder that quakedetect detect wrote")
    if not path.is_file():
        raise missing
    # Not read-only: after a kill, the first reader has to roll the journal back.
    with closing(sqlite3.connect(path, timeout=60)) as database:
        if _is_new(database, path):
            raise missing
        yield database


def _is_new(database: sqlite3.Connection, path: Path | str) -> bool:
    try:
        application, version = (
            database.execute(f"PRAGMA {mark}").fetchone()[0] for mark in ("application_id", "user_version")
        )
        empty = not database.execute("SELECT 1 FROM sqlite_master").fetchone()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        application, version, empty = 0, 0, False
    if not empty and application != _APPLICATION_ID:
        raise InputError(
            f"{path} is not a catalog's state, or is damaged; restore it or choose another folder"
        )
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer quakedetect; upgrade to open it")
    return empty


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """SQLite's lock ends with its process and, unlike flock, is not inherited by forked workers."""
    with closing(sqlite3.connect(folder / LOCK_FILE, timeout=0)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = MEMORY")
            lock.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise BusyError(f"another run holds {folder}; try again when it has finished") from None
        yield


def note(database: sqlite3.Connection, key: str) -> str | None:
    row = database.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def set_note(database: sqlite3.Connection, key: str, value: str) -> None:
    if note(database, key) != value:
        database.execute("REPLACE INTO notes VALUES (?, ?)", (key, value))
