"""What `refine` has learnt, and the work of applying it."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

import msgspec
import numpy as np

from quakedetect.core.events import BLOCK_PADDING_S, BLOCK_S
from quakedetect.core.matches import Match, MatchPick
from quakedetect.core.spans import Span, cells

_decode_picks = msgspec.msgpack.Decoder(list[MatchPick]).decode


class Task(StrEnum):
    """Work on one block, in the order in which it is done."""

    RELATE = auto()  # locate its events relative to their neighbours
    MATCH = auto()  # run the templates over its waveforms
    MERGE = auto()  # list its matches among its events


@dataclass(frozen=True)
class RefinementTables:
    """A record is a struct or a dataclass, which may hold arrays. It is kept under its class's name."""

    database: sqlite3.Connection

    def get[Record](self, kind: type[Record]) -> Record | None:
        row = self.database.execute(
            "SELECT content FROM refinement WHERE name = ?", (kind.__name__,)
        ).fetchone()
        return row and _decoded(row[0], kind)

    def put(self, record: object) -> None:
        self.database.execute(
            "REPLACE INTO refinement VALUES (?, ?)", (type(record).__name__, _encoded(record))
        )

    def drop(self, kind: type) -> bool:
        """Return whether there was such a record."""
        return self.database.execute("DELETE FROM refinement WHERE name = ?", (kind.__name__,)).rowcount > 0

    def is_empty(self) -> bool:
        return not self.database.execute("SELECT 1 FROM refinement").fetchone()

    def clear(self) -> None:
        for table in ("refinement", "tasks", "relocations", "matches"):
            self.database.execute(f"DELETE FROM {table}")

    def blocks(self, task: Task) -> list[int]:
        """Those that wait for a task, in order."""
        rows = self.database.execute("SELECT block FROM tasks WHERE task = ? ORDER BY block", (task,))
        return [block for (block,) in rows]

    def ask(self, task: Task, blocks: Iterable[int]) -> None:
        """A folder that was never refined has no such work."""
        if not self.is_empty():
            self.database.executemany(
                "INSERT OR IGNORE INTO tasks VALUES (?, ?)", [(task, b) for b in blocks]
            )

    def ask_to_match(self, spans: Iterable[Span]) -> None:
        """Have the templates run again wherever these spans of data could bear on a match."""
        padding_s = BLOCK_PADDING_S
        self.ask(
            Task.MATCH,
            (b for start, end in spans for b in cells(start - padding_s, end + padding_s, BLOCK_S)),
        )

    def ask_to_merge(self, block: int) -> None:
        """A block's events or matches bear on its neighbours' matches, and on those of its templates."""
        self.ask(Task.MERGE, range(block - 1, block + 2))
        self.database.execute(
            "INSERT OR IGNORE INTO tasks SELECT ?, matches.block "
            "FROM events JOIN matches ON template = event_id WHERE events.block = ?",
            (Task.MERGE, block),
        )

    def finish(self, task: Task, blocks: Iterable[int]) -> None:
        self.database.executemany(
            "DELETE FROM tasks WHERE task = ? AND block = ?", [(task, b) for b in blocks]
        )

    def relocations(self, block: int) -> np.ndarray | None:
        """What `set_relocations` left for a block."""
        row = self.database.execute("SELECT content FROM relocations WHERE block = ?", (block,)).fetchone()
        return row and _decoded(row[0], np.ndarray)

    def set_relocations(self, by_block: Iterable[tuple[int, np.ndarray]]) -> None:
        """Put these in place of all."""
        self.database.execute("DELETE FROM relocations")
        self.database.executemany(
            "INSERT INTO relocations VALUES (?, ?)", ((b, _encoded(a)) for b, a in by_block)
        )

    def matches(self, start: float, end: float) -> list[Match]:
        """Those of a span, accepted or not, in time order."""
        rows = self.database.execute(
            f"SELECT {', '.join(Match._fields)} FROM matches "
            "WHERE block BETWEEN ? AND ? AND time >= ? AND time < ? ORDER BY time, template",
            (start / BLOCK_S - 1, end / BLOCK_S, start, end),
        )
        return [
            Match(time, template, shift_s, score, bool(is_accepted), _decode_picks(picks))
            for time, template, shift_s, score, is_accepted, picks in rows
        ]

    def set_matches(self, block: int, matches: Iterable[Match]) -> None:
        self.database.execute("DELETE FROM matches WHERE block = ?", (block,))
        self.database.executemany(
            "INSERT INTO matches VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(block, *match[:-1], _encoded(match.picks)) for match in matches],
        )

    def undecided_blocks(self) -> list[int]:
        """Those with matches that wait for their templates' thresholds."""
        rows = self.database.execute(
            "SELECT DISTINCT block FROM matches WHERE NOT is_accepted ORDER BY block"
        )
        return [block for (block,) in rows]

    def accept(self, thresholds: dict[str, float]) -> None:
        """Accept the waiting matches that pass their templates' thresholds, and drop the rest."""
        self.database.executemany(
            "UPDATE matches SET is_accepted = 1 WHERE template = ? AND score >= ?", thresholds.items()
        )
        self.database.execute("DELETE FROM matches WHERE NOT is_accepted")


def _encoded(record: object) -> bytes:
    def plain(array: np.ndarray) -> object:
        return np.lib.format.dtype_to_descr(array.dtype), array.shape, array.tobytes()

    return msgspec.msgpack.encode(record, enc_hook=plain)


def _decoded(content: bytes, kind: type) -> Any:
    def array(_: type, parts: list) -> np.ndarray:
        fields, shape, data = parts
        return np.frombuffer(data, fields if isinstance(fields, str) else list(map(tuple, fields))).reshape(
            shape
        )

    return msgspec.msgpack.decode(content, type=kind, dec_hook=array)
