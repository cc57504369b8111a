"""Opening the store of a catalog folder, for writing or for reading."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from quakedetect.errors import BusyError, InputError
from quakedetect.runtime.files import remove_partials
from quakedetect.store import database as db
from quakedetect.store.catalog import DAMAGE, CatalogStore
from quakedetect.store.migrations import migrate


@contextmanager
def writing(folder: Path) -> Iterator[CatalogStore]:
    """Take the folder's lock, and create or migrate its store as needed.

    If a first run fails before it has settled on a model, nothing of it is left behind.
    """
    path, journals = folder / db.STATE_FILE, [folder / name for name in db.JOURNAL_FILES]
    made_folder, made_lock = not folder.exists(), not (folder / db.LOCK_FILE).exists()
    folder.mkdir(parents=True, exist_ok=True)
    with db.locked(folder), _explaining_damage(path):
        remove_partials(path)
        if is_unused := not path.exists():
            if journals[0].exists() and journals[0].stat().st_size:
                raise InputError(
                    f"{path} is missing, though its log is there; restore it, or choose another folder"
                )
            with db.creating(path):
                pass
        elif db.version_of(path) < db.FORMAT_VERSION:
            migrate(path, path)
        try:
            with db.writing(path) as database:
                store = CatalogStore(database)
                try:
                    yield store
                finally:
                    is_unused = is_unused and store.model_digest() is None
        finally:
            if is_unused:
                for own in (*journals, path, *([folder / db.LOCK_FILE] if made_lock else [])):
                    own.unlink(missing_ok=True)
                if made_folder:
                    folder.rmdir()


def require_catalog(folder: Path) -> None:
    if not (folder / db.STATE_FILE).is_file():
        raise InputError(
            f"{folder} holds no catalog, as it has no {db.STATE_FILE}; "
            "give a folder that quakedetect detect wrote"
        )


@contextmanager
def reading(folder: Path) -> Iterator[CatalogStore]:
    """The store as it stands now, whatever a writer is doing."""
    require_catalog(folder)
    path = folder / db.STATE_FILE
    with _explaining_damage(path), ExitStack() as stack:
        if (
            db.version_of(path) < db.FORMAT_VERSION
            and os.access(folder, os.W_OK)
            and os.access(path, os.W_OK)
        ):
            with suppress(BusyError), writing(folder):
                pass
        if db.version_of(path) < db.FORMAT_VERSION:
            # Someone else holds the folder, or it is not ours to change.
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), db.STATE_FILE)
            migrate(path, copy)
            path = copy
        yield CatalogStore(stack.enter_context(db.reading(path)))


@contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise db.damaged(path) from error
    except sqlite3.DatabaseError as error:
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise db.damaged(path) from error
        raise
