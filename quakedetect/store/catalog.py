"""`CatalogStore`: everything that a catalog remembers."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import msgspec

from quakedetect.config import Settings
from quakedetect.inputs.stations import Stations
from quakedetect.store.database import lay_out
from quakedetect.store.file_index import FileTables
from quakedetect.store.origins import EventTables
from quakedetect.store.outputs import OutputTable
from quakedetect.store.packing import compress, decompress
from quakedetect.store.picks import ScanTables
from quakedetect.store.refinement import RefinementTables

REMEMBERED_SECTIONS = ("waveforms", "scan", "catalog")  # of the settings: those that detect reads
_WEIGHT_BYTES = 4


class CatalogStore:
    """The one way to a catalog's database. `store.opening` has the ways to that of a folder.

    Nothing commits by itself: changes that belong together go in one `transaction`.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.files = FileTables(database)
        self.scans = ScanTables(database)
        self.events = EventTables(database)
        self.refinement = RefinementTables(database)
        self.outputs = OutputTable(database)

    @classmethod
    @contextmanager
    def in_memory(cls) -> Iterator[CatalogStore]:
        database = sqlite3.connect(":memory:")
        try:
            lay_out(database)
            yield cls(database)
        finally:
            database.close()

    def transaction(self) -> AbstractContextManager[Any]:
        """A block whose changes are all kept or, if it fails or is killed, all lost."""
        return self._database

    def revisions(self) -> dict[int, int]:
        """The days that have ever had rows, in order, each with a number that rises when they change."""
        return dict(self._database.execute("SELECT day, revision FROM days ORDER BY day"))

    def note(self, key: str) -> Any:
        """What `set_note` left, or None."""
        row = self._database.execute("SELECT value FROM notes WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def set_note(self, key: str, value: str | bytes | int) -> None:
        if self.note(key) != value:
            self._database.execute("REPLACE INTO notes VALUES (?, ?)", (key, value))

    def settings(self) -> Settings | None:
        """Those that the catalog was made with; None for a new one."""
        text = self.note("settings")
        return msgspec.json.decode(text, type=Settings) if text else None

    def set_settings(self, settings: Settings) -> None:
        sections = {name: getattr(settings, name) for name in REMEMBERED_SECTIONS}
        self.set_note("settings", msgspec.json.encode(sections).decode())

    def stations(self) -> Stations:
        """The metadata that the user gave."""
        return Stations.from_json(self.note("stations") or "[]")

    def set_stations(self, stations: Stations) -> None:
        self.set_note("stations", stations.to_json())

    def header_stations(self) -> Stations:
        """What the waveforms' headers add to `stations`."""
        return Stations.from_json(self.note("header stations") or "[]")

    def set_header_stations(self, stations: Stations) -> None:
        self.set_note("header stations", stations.to_json())

    def findings(self) -> dict[str, str]:
        """What seems to be wrong with a station or the velocity model, by its subject."""
        return msgspec.json.decode(self.note("findings") or "{}", type=dict[str, str])

    def set_findings(self, findings: dict[str, str]) -> None:
        self.set_note("findings", msgspec.json.encode(findings).decode())

    def model_digest(self) -> str | None:
        """That of the model that the catalog was scanned with; None for a new one."""
        return self.note("model")

    def model_file(self) -> bytes | None:
        """The content of that model's file. A store of version 1 had none."""
        packed = self.note("model file")
        return decompress(packed, _WEIGHT_BYTES)[: self.note("model size")] if packed else None

    def set_model(self, digest: str, content: bytes) -> None:
        self.set_note("model", digest)
        self.set_note("model file", compress(content + bytes(-len(content) % _WEIGHT_BYTES), _WEIGHT_BYTES))
        self.set_note("model size", len(content))


# What reading a damaged store can raise, besides SQLite's own errors.
DAMAGE = (zlib.error, msgspec.DecodeError)
