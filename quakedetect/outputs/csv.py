"""Keeping events.csv, picks.csv and coverage.csv in step with the store.

A file is a header and a part for each day. Parts that have not changed are copied from the earlier file, if
their digests show them to be whole, so a long catalog costs a run little more than a file copy.
"""

import csv
import io
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import xxhash

from quakedetect.core.spans import DAY_S
from quakedetect.core.tables import PackedTable, Table
from quakedetect.core.times import iso_all
from quakedetect.errors import InputError
from quakedetect.inputs.text import as_cell
from quakedetect.outputs.tables import (
    EVENT_COLUMNS,
    PICK_COLUMNS,
    TIME_COLUMNS,
    CoverageRow,
    coverage_table,
    packed_pick_table,
)
from quakedetect.runtime.executors import Workers
from quakedetect.runtime.files import remove_partials, replacing, stamp_of
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.database import COPIED_FILES, JOURNAL_FILES, LOCK_FILE, STATE_FILE
from quakedetect.store.outputs import Part, Written

DAYS_FOLDER = "days"
_PLAIN = re.compile(r"(\w[\w .:-]*)?")  # text that needs no quoting
COLUMNS = {"events.csv": EVENT_COLUMNS, "picks.csv": PICK_COLUMNS, "coverage.csv": CoverageRow._fields}
# A file's parts after the header: each one's version, and how to fetch its rows.
Plan = dict[str, Callable[[], PackedTable]]


class _Rewrite(NamedTuple):
    """A file that is out of date, missing or damaged."""

    path: Path
    columns: Sequence[str]
    plan: Plan
    earlier: Mapping[str, tuple[int, Part]]  # by version, the parts that it had, each with its offset


class _PartJob(NamedTuple):
    rows: PackedTable
    columns: Sequence[str]

    def lines(self) -> bytes:
        return as_csv(self.rows(), self.columns)


def csv_files_in(folder: Path) -> Iterator[Path]:
    """The files that have the names and places of a catalog's, whoever wrote them."""
    return (
        path
        for name in COLUMNS
        for place in (name, f"{DAYS_FOLDER}/????-??-??/{name}")
        for path in folder.glob(place)
    )


def refuse_catalog_name(folder: Path, output: Path) -> None:
    """Raise InputError if another command's output would take the place of one of the catalog's files."""
    own = (*COLUMNS, STATE_FILE, *JOURNAL_FILES, LOCK_FILE, *COPIED_FILES)
    if output.name in own and folder.resolve() in output.resolve().parents:
        raise InputError(f"-o {output} is one of the catalog's own files; choose another name")


def check_name(store: CatalogStore, folder: Path, name: str) -> None:
    """Raise InputError if somebody else's file has a name that we need."""
    if (folder / name).exists() and not store.outputs.is_ours(name):
        raise InputError(f"{folder} has a {name} that this run would overwrite; move it and run again")


def write_csv_files(store: CatalogStore, folder: Path, split: str | None, workers: Workers) -> None:
    """Write the files that are out of date, missing or damaged. `split` is day, none, or None as before."""
    split = split or store.note("split") or "none"
    groups, written = _plan(store, split), store.outputs.written()
    wanted = [name for group in groups for name in group]
    new = [name for name in wanted if name not in written]
    for name in new:
        check_name(store, folder, name)
    with store.transaction():
        store.outputs.claim(new)
        store.set_note("split", split)
    rewrites = [_rewrites(folder, group, written) for group in groups]
    new_parts = _new_parts([file for group in rewrites for file in group.values()], workers)
    with store.transaction(), closing(new_parts):
        for group in rewrites:
            for name, record in _replace(group, new_parts).items():
                store.outputs.record(name, record)
        obsolete = written.keys() - {*COPIED_FILES, *wanted}
        for name in obsolete:
            _remove(folder, name)
        store.outputs.release(obsolete)


def _plan(store: CatalogStore, split: str) -> list[dict[str, Plan]]:
    """The files to have, by name, in groups of three that are replaced together."""
    revisions, pending = store.revisions(), store.files.pending()

    def parts(days: Sequence[int], rows: Callable[[float, float], PackedTable]) -> Plan:
        return {f"{day}.{revisions[day]}": partial(rows, day * DAY_S, (day + 1) * DAY_S) for day in days}

    def files(prefix: str, days: Sequence[int], coverage: Plan) -> dict[str, Plan]:
        events, picks = store.events.packed_events, partial(packed_pick_table, store)
        plans = parts(days, events), parts(days, picks), coverage
        return {prefix + name: plan for name, plan in zip(COLUMNS, plans)}

    def coverage_of(day: int | None, *context: object) -> PackedTable:
        return partial(coverage_table, store.scans.coverage(day), *context)  # type: ignore[arg-type]

    if split == "none":
        return [
            files("", list(revisions), {_version(revisions, pending): partial(coverage_of, None, pending)})
        ]
    groups, lifetimes = [], store.scans.channel_days()
    dates = iso_all(np.array(list(revisions)) * DAY_S)
    for (day, following), date in zip(pairwise([*revisions, 0]), dates):
        # Days without any data have no folder, so the day before them accounts for them.
        spans = {
            channel: (day * DAY_S, (following if day + 1 in days else day + 1) * DAY_S)
            for channel, days in lifetimes.items()
            if day in days
        }
        end = max((end for _, end in spans.values()), default=0)
        waiting = [(site, span) for site, span in pending if day * DAY_S <= span[0] < end]
        version = _version(revisions[day], [(*channel, end) for channel, (_, end) in spans.items()], waiting)
        groups.append(
            files(f"{DAYS_FOLDER}/{date[:10]}/", [day], {version: partial(coverage_of, day, waiting, spans)})
        )
    return groups


def _version(*facts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(facts).encode())


def _rewrites(folder: Path, group: Mapping[str, Plan], written: Mapping[str, Written]) -> dict[str, _Rewrite]:
    """Those of a group's files that need writing, by name, in the order in which to write them."""
    rewrites = {}
    for name, plan in reversed(list(group.items())):
        path, before = folder / name, written.get(name, Written(None, []))
        columns, versions = COLUMNS[path.name], [part.version for part in before.parts]
        if versions != [_version(columns), *plan] or before.stamp != stamp_of(path):
            offsets = accumulate((part.size for part in before.parts), initial=0)
            earlier = dict(zip(versions, zip(offsets, before.parts)))
            # Another header means other columns, so that no old part will do.
            rewrites[name] = _Rewrite(path, columns, plan, earlier if _version(columns) in earlier else {})
    return rewrites


def _new_parts(files: Sequence[_Rewrite], workers: Workers) -> Generator[bytes]:
    """The content of each part that its file did not have before, in the order of the files and plans."""
    wanted = [
        (fetch, file.columns)
        for file in files
        for version, fetch in file.plan.items()
        if version not in file.earlier
    ]
    if len(wanted) <= len(COLUMNS):  # one day's, as in most of cron's runs, are not worth starting a pool
        workers = Workers()
    yield from workers.run_in_order(_PartJob.lines, (_PartJob(fetch(), columns) for fetch, columns in wanted))


def _replace(group: Mapping[str, _Rewrite], new_parts: Iterator[bytes]) -> dict[str, Written]:
    """Write a group's files, and return their records. None is replaced until all are written."""
    rewritten = {}
    with ExitStack() as stack:
        for name, rewrite in group.items():
            remove_partials(rewrite.path)
            with stack.enter_context(replacing(rewrite.path)).open("wb") as file:
                rewritten[name] = _write(file, rewrite, new_parts)
    return {name: Written(stamp_of(group[name].path), parts) for name, parts in rewritten.items()}


def _write(file: BinaryIO, rewrite: _Rewrite, new_parts: Iterator[bytes]) -> list[Part]:
    path, columns, plan, earlier = rewrite
    parts = []

    def add(version: str, content: bytes) -> None:
        file.write(content)
        parts.append(Part(version, len(content), xxhash.xxh3_64_intdigest(content)))

    add(_version(columns), f"{','.join(columns)}\n".encode())
    for version, fetch in plan.items():
        content = _read_part(path, *earlier[version]) if version in earlier else next(new_parts)
        add(version, _PartJob(fetch(), columns).lines() if content is None else content)
    return parts


def _read_part(path: Path, offset: int, part: Part) -> bytes | None:
    with suppress(OSError), path.open("rb") as file:
        file.seek(offset)
        if xxhash.xxh3_64_intdigest(content := file.read(part.size)) == part.digest:
            return content
    return None


def _remove(folder: Path, name: str) -> None:
    """Delete one of our files, and the folders that this leaves empty."""
    remove_partials(folder / name)
    (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def as_csv(rows: Table, columns: Sequence[str]) -> bytes:
    """Lines without a header. Times are ISO 8601, and what is not known is blank."""
    cells = (iso_all(rows[name]) if name in TIME_COLUMNS else _cells(rows[name]) for name in columns)
    return "".join([f"{','.join(line)}\n" for line in zip(*cells)]).encode()


def _cells(column: np.ndarray) -> list[str]:
    """Each distinct value is written out once, as most columns have few."""
    values, rows = np.unique(column, return_inverse=True)
    if column.dtype.kind == "U":
        texts = list(map(_quoted, values.tolist()))
    else:
        texts = [repr(value + 0) if value == value else "" for value in values.tolist()]
    return np.array(texts, object)[rows].tolist()


def _quoted(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    line = io.StringIO()
    csv.writer(line).writerow([as_cell(text)])
    return line.getvalue().removesuffix("\r\n")
