"""Tables as NumPy structured arrays: one row each for picks, triggers or events, with named columns.

Text columns are as wide as their longest entry. What is not known is NaN, or a blank text.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

Table = np.ndarray
# A table that is still packed. It is cheap to fetch and to send, and a worker can unpack it by calling it.
PackedTable = Callable[[], Table]


def table(columns: Mapping[str, Any]) -> Table:
    """A table from its columns. A single value fills its whole column."""
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    [length] = {len(array) for array in arrays.values() if array.ndim}
    rows = np.empty(length, [(name, array.dtype) for name, array in arrays.items()])
    for name, array in arrays.items():
        rows[name] = array
    return rows


def columns_of(rows: Table) -> dict[str, np.ndarray]:
    return {name: rows[name] for name in rows.dtype.names or ()}


def from_rows(kind: type[tuple], rows: Sequence[tuple] = ()) -> Table:
    """A table with the fields of a NamedTuple, from rows of that kind. None becomes NaN."""
    types = {name: hint if hint in (str, bool, int) else float for name, hint in kind.__annotations__.items()}
    columns = zip(*rows) if rows else [()] * len(types)
    return table({name: np.array(column, types[name]) for name, column in zip(types, columns)})


def to_rows[Row: tuple](kind: type[Row], rows: Table) -> list[Row]:
    """The rows of a table as NamedTuples. NaN becomes None."""
    return list(map(kind._make, zip(*(as_list(rows[name]) for name in kind._fields))))  # type: ignore[attr-defined]


def as_list(column: np.ndarray) -> list[Any]:
    """A column as Python values, with None for NaN."""
    if column.dtype.kind == "f" and (blank := np.isnan(column)).any():
        return np.where(blank, np.array(None), column).tolist()
    return column.tolist()


def stacked(tables: Iterable[Table]) -> Table:
    """One table from several that have the same columns."""
    parts = list(tables)
    return table(
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0].dtype.names or ()}
    )


def in_order(rows: Table, *names: str) -> Table:
    """Sorted by some columns, the first deciding most."""
    return rows.take(np.lexsort([rows[name] for name in reversed(names)]))  # indexing copies field by field


def between(rows: Table, start: float, end: float) -> Table:
    """The rows whose time is in a span."""
    return rows.compress((rows["time"] >= start) & (rows["time"] < end))
