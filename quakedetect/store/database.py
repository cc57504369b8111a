"""The SQLite file in a catalog folder, and the lock that admits one writer."""

import os
import sqlite3
import struct
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from quakedetect.errors import BusyError, InputError
from quakedetect.runtime.files import replacing

FORMAT_VERSION = 3
STATE_FILE, LOCK_FILE, MODEL_FILE = "state.sqlite", ".lock", "model.h5"
CALIBRATION_FILE, ADAPTED_FILE = "refined.yaml", "adapted.h5"
COPIED_FILES = (MODEL_FILE, CALIBRATION_FILE, ADAPTED_FILE)  # each a copy of something in the store
JOURNAL_FILES = (f"{STATE_FILE}-wal", f"{STATE_FILE}-shm")
_APPLICATION_ID = 0x51444554
_HEADER = struct.Struct(">16s44xI4xI")  # SQLite's signature, user_version and application_id


def damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is not a catalog's state, or is damaged; restore it from a backup, "
        "or choose another folder. "
        "The CSV files are as they were"
    )


def version_of(path: Path) -> int:
    """The format version of a state file. An empty file, which SQLite would take for a new one, is damage."""
    with path.open("rb") as file:
        signature, version, application = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
    if (signature, application) != (b"SQLite format 3\0", _APPLICATION_ID) or not version:
        raise damaged(path)
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer quakedetect; upgrade to open it")
    return int(version)


def lay_out(database: sqlite3.Connection, scripts: Iterable[str] = ("schema.sql", "refinement.sql")) -> None:
    """Create the tables of some scripts, by default all, and mark the database as of the current version."""
    tables = "".join(Path(__file__).with_name(name).read_text() for name in scripts)
    marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
    database.executescript(f"BEGIN; {tables} {marks} COMMIT;")


@contextmanager
def creating(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield an empty store, which takes the place of `path` only when the block has finished."""
    with replacing(path) as partial, closing(sqlite3.connect(partial)) as database:
        # An unfinished file is thrown away whole, so it needs no journal.
        database.executescript("PRAGMA page_size = 2048; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        lay_out(database)
        with database:
            yield database
        # With a write-ahead log, readers see the last commit and never wait for the writer.
        database.execute("PRAGMA journal_mode = WAL")


@contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a state file of the current version. The caller holds the folder's lock."""
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield database
            # So that the state file alone is a whole backup. Should a reader be in the way, a later run does
            # it.
            database.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        # A reader leaves the log's empty files behind, which those who may not write here cannot do without.
        with suppress(sqlite3.Error), reading(path):
            pass


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a state file as it stands now. What is committed later stays out of sight."""
    is_archived = not os.access(path.parent, os.W_OK) and not path.with_name(JOURNAL_FILES[0]).exists()
    address = f"{path.resolve().as_uri()}?mode=ro&immutable={is_archived:d}"
    with closing(sqlite3.connect(address, timeout=60, uri=True)) as database:
        database.execute("BEGIN")
        database.execute("SELECT 1 FROM notes").fetchone()
        yield database


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """SQLite's lock ends with its process and, unlike flock, is not inherited by forked workers."""
    with closing(sqlite3.connect(folder / LOCK_FILE, timeout=0)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = MEMORY")
            lock.execute("BEGIN IMMEDIATE")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise BusyError(f"another run holds {folder}; try again when it has finished") from None
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise InputError(
                    f"{folder / LOCK_FILE} is not quakedetect's lock; move or delete it"
                ) from None
            raise
        yield


def revise_days(database: sqlite3.Connection, days: Iterable[int]) -> None:
    """Note that the rows of some days have changed."""
    database.executemany(
        "INSERT INTO days VALUES (?, 1) ON CONFLICT (day) DO UPDATE SET revision = revision + 1",
        [(day,) for day in days],
    )


@cache
def placeholders(count: int) -> str:
    return ", ".join("?" * count)
