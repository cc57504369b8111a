"""Tables as compressed bytes, which name their own columns so that later releases may add more."""

import zlib
from collections.abc import Iterable
from functools import cache
from typing import Any

import msgspec
import numpy as np

from quakedetect.core.tables import Table, columns_of

_SCALES = {"probability": 10_000}  # whole numbers compress far better than floats
_MILLISECONDS = 1000  # every other number is a time
_BLANK = -1 << 62
_decode = msgspec.msgpack.Decoder(tuple[list[tuple[str, str]], bytes]).decode


def compress(content: bytes | np.ndarray, width: int) -> bytes:
    """Compress numbers of `width` bytes each.

    Like bytes are put together first, as the high ones hardly vary.
    """
    return zlib.compress(_transposed(content, (-1, width)), 1)


def decompress(packed: bytes, width: int) -> bytes:
    return _transposed(zlib.decompress(packed), (width, -1))


def _transposed(content: bytes | np.ndarray, shape: tuple[int, int]) -> bytes:
    # Without the copy, `tobytes` would move the bytes one by one, at a fraction of the speed.
    return np.frombuffer(content, np.uint8).reshape(shape).T.copy().tobytes()


def quantised(rows: Table) -> Table:
    """The table with whole numbers in place of its floats, as `pack` takes it."""
    whole = np.empty(len(rows), [(name, _stored_type(column)) for name, column in columns_of(rows).items()])
    for name, column in columns_of(rows).items():
        if column.dtype.kind == "f":
            column = np.where(np.isnan(column), _BLANK, np.rint(column * _SCALES.get(name, _MILLISECONDS)))
        whole[name] = column
    return whole


def _stored_type(column: np.ndarray) -> str:
    return "<i8" if column.dtype.kind == "f" else column.dtype.newbyteorder("<").str


def pack(whole: Table) -> bytes:
    return msgspec.msgpack.encode((_fields(whole.dtype), compress(whole.view(np.uint8), whole.itemsize)))


@cache
def _fields(dtype: np.dtype) -> list[Any]:
    """The columns' names and types, which NumPy is slow to list."""
    return dtype.descr


def unpack(packed: Iterable[bytes], names: Iterable[str] = ()) -> tuple[dict[str, np.ndarray], list[int]]:
    """The columns of some packed tables, joined and with floats again, and how many rows each table had.

    The columns are `names`, or else the first table's. A number is NaN in a table that predates its column.
    """
    parts = list(map(_whole, packed))
    columns = {
        name: np.concatenate(
            [part[name] if name in (part.dtype.names or ()) else np.full(len(part), _BLANK) for part in parts]
        )
        for name in names or columns_of(parts[0])
    }
    return {
        name: np.where(column == _BLANK, np.nan, column / _SCALES.get(name, _MILLISECONDS))
        if column.dtype.kind == "i"
        else column
        for name, column in columns.items()
    }, list(map(len, parts))


def _whole(packed: bytes) -> Table:
    fields, content = _decode(packed)
    dtype = np.dtype(fields)
    return np.frombuffer(decompress(content, dtype.itemsize), dtype)
