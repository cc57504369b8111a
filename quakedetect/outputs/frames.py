"""A whole catalog's tables in pandas."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from quakedetect.core.spans import ALL_TIME
from quakedetect.core.tables import Table
from quakedetect.outputs.tables import (
    EVENT_COLUMNS,
    PICK_COLUMNS,
    CoverageRow,
    coverage_table,
    days_of,
    pick_table,
)
from quakedetect.store.catalog import CatalogStore


def event_frame(store: CatalogStore) -> pd.DataFrame:
    return _frame([store.events.events(*ALL_TIME)], EVENT_COLUMNS)


def pick_frame(store: CatalogStore, more_columns: Sequence[str] = ()) -> pd.DataFrame:
    spans = list(days_of(store, ALL_TIME)) or [(0, 0)]
    return _frame((pick_table(store, *span) for span in spans), (*PICK_COLUMNS, *more_columns))


def coverage_frame(store: CatalogStore) -> pd.DataFrame:
    return _frame([coverage_table(store.scans.coverage(), store.files.pending())], CoverageRow._fields)


def _frame(parts: Iterable[Table], names: Sequence[str]) -> pd.DataFrame:
    frames = [pd.DataFrame({name: _series(part[name]) for name in names}) for part in parts]
    return pd.concat(frames, ignore_index=True)


def _series(column: np.ndarray) -> pd.Series:
    if column.dtype.kind != "U":
        return pd.Series(column.copy())
    # Equal texts share one object, which in a table of picks saves most of the memory.
    texts, rows = np.unique(column, return_inverse=True)
    return pd.Series(texts.astype(object)[rows], dtype=object)
