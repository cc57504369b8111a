"""The HDF5 file of bags that extract writes and train streams."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from quakedetect.config import FeatureSettings
from quakedetect.dataset.bags import Bag, BagGroup
from quakedetect.dataset.examples import Example
from quakedetect.dataset.held_out import write_examples
from quakedetect.inputs.event_types import NOISE
from quakedetect.models.model import PHASES
from quakedetect.runtime.hdf5 import FileKind, writing

FEATURE_FORMAT = FileKind("feature file", version=2, command="extract")
BAG = np.dtype(
    [
        ("size", "<u4"),
        ("label", "<u2"),
        ("source", "u1"),
        ("paired", "?"),
        ("station", "<u4"),
        ("time", "<f8"),
    ]
)
SIDES = ("training", "validation")  # indexed by `held_out`
_FLUSH_BAGS = 500  # gathered before a write, as HDF5 is slow at small ones
_CHUNK_ROWS = 256  # that share a checksum


class FeatureWriter:
    """Appends bags to an open feature file. `counts` has their number by network and label."""

    def __init__(self, file: h5py.File, check_writes: Callable[[], None]) -> None:
        self._file, self._check_writes = file, check_writes
        self._numbers = {"detector": {NOISE: 0}, "picker": {phase: n for n, phase in enumerate(PHASES)}}
        self._stations: dict[str, int] = {}
        self._waiting: dict[str, list[tuple[Bag, int, int]]] = {}
        self.counts: Counter[tuple[str, str]] = Counter()

    def add(self, group: BagGroup) -> None:
        """Queue a group's bags, and write once enough are waiting."""
        station = self._stations.setdefault(group.station, len(self._stations))
        for network, bags in (("detector", group.detector), ("picker", group.picker)):
            self.counts.update((network, bag.label) for bag in bags)
            name = f"{network}/{SIDES[group.held_out]}"
            self._waiting.setdefault(name, []).extend((bag, group.source, station) for bag in bags)
            if len(self._waiting[name]) > _FLUSH_BAGS:
                self._flush(name)

    def _flush(self, name: str) -> None:
        waiting, self._waiting[name] = self._waiting[name], []
        if not waiting:
            return
        numbers = self._numbers[name.split("/")[0]]
        table = [
            (
                len(bag.windows),
                numbers.setdefault(bag.label, len(numbers)),
                source,
                bag.paired,
                station,
                bag.time,
            )
            for bag, source, station in waiting
        ]
        offsets = [
            np.full(len(bag.windows), np.nan) if bag.offsets is None else bag.offsets for bag, _, _ in waiting
        ]
        self._append(f"{name}/bags", np.array(table, BAG))
        self._append(f"{name}/windows", np.concatenate([bag.windows for bag, _, _ in waiting]))
        self._append(f"{name}/offsets", np.concatenate(offsets).astype(np.float32))
        self._check_writes()

    def _append(self, name: str, rows: np.ndarray) -> None:
        if name not in self._file:
            shape = rows.shape[1:]
            self._file.create_dataset(
                name,
                (0, *shape),
                rows.dtype,
                maxshape=(None, *shape),
                chunks=(_CHUNK_ROWS, *shape),
                fletcher32=True,
            )
        dataset = self._file[name]
        dataset.resize(len(dataset) + len(rows), axis=0)
        dataset[-len(rows) :] = rows

    def add_held_out(self, examples: Iterable[Example]) -> None:
        """Store whole held-out recordings. Call this once."""
        write_examples(self._file, examples)

    def finish(self) -> None:
        """Write the bags still waiting, and the names of the classes and stations."""
        for name in list(self._waiting):
            self._flush(name)
        self._file.attrs["classes"] = json.dumps(list(self._numbers["detector"]))
        self._file["stations"] = np.array(list(self._stations), h5py.string_dtype())


@contextmanager
def writing_features(path: Path, settings: FeatureSettings) -> Iterator[FeatureWriter]:
    """Yield a writer whose file replaces `path` only if the block, and every write, succeeds."""
    with writing(path) as (file, check_writes):
        FEATURE_FORMAT.mark(file, settings)
        writer = FeatureWriter(file, check_writes)
        yield writer
        writer.finish()
