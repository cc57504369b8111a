"""The HDF5 file of bags that extract writes and train streams."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from quakedetect.config import FeatureSettings, differences
from quakedetect.errors import InputError
from quakedetect.files import replacing
from quakedetect.model import PHASES, opened, stamp
from quakedetect.network.selection import Bags
from quakedetect.tables.labels import EARTHQUAKE, NOISE
from quakedetect.training.bags import Bag, Harvest

FORMAT_VERSION = 1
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
_SIDES = ("training", "validation")
_BLOCK_WINDOWS = 512  # read together
_SHUFFLE_BYTES = 1 << 26  # shuffled together


class FeatureWriter:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._numbers = {"detector": {NOISE: 0}, "picker": {phase: n for n, phase in enumerate(PHASES)}}
        self._stations: dict[str, int] = {}
        self._waiting: dict[str, list[tuple[Bag, int, int]]] = {}
        self.counts: Counter[tuple[str, str]] = Counter()

    def add(self, harvest: Harvest) -> None:
        station = self._stations.setdefault(harvest.station, len(self._stations))
        for network, bags in (("detector", harvest.detector), ("picker", harvest.picker)):
            self.counts.update((network, bag.label) for bag in bags)
            name = f"{network}/{_SIDES[harvest.held_out]}"
            self._waiting.setdefault(name, []).extend((bag, harvest.source, station) for bag in bags)
            if len(self._waiting[name]) > 500:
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

    def _append(self, name: str, rows: np.ndarray) -> None:
        if name not in self._file:
            shape = rows.shape[1:]
            self._file.create_dataset(
                name, (0, *shape), rows.dtype, maxshape=(None, *shape), chunks=(256, *shape)
            )
        dataset = self._file[name]
        dataset.resize(len(dataset) + len(rows), axis=0)
        dataset[-len(rows) :] = rows

    def finish(self) -> None:
        for name in list(self._waiting):
            self._flush(name)
        self._file.attrs["classes"] = json.dumps(list(self._numbers["detector"]))
        self._file["stations"] = np.array(list(self._stations), h5py.string_dtype())


@contextmanager
def writing_features(path: Path, settings: FeatureSettings) -> Iterator[FeatureWriter]:
    with replacing(path) as partial, h5py.File(partial, "w") as file:
        stamp(file, "feature file", FORMAT_VERSION, settings)
        writer = FeatureWriter(file)
        yield writer
        writer.finish()


@dataclass(frozen=True)
class Block:
    """Neighbouring bags of one file. Their table is in memory; their windows are not."""

    windows: h5py.Dataset
    offsets: h5py.Dataset
    first_row: int
    table: np.ndarray
    stations: Sequence[str]

    def read(self) -> Bags:
        sizes = self.table["size"].astype(int)
        rows = slice(self.first_row, self.first_row + sizes.sum())
        return Bags(self.windows[rows], sizes, self.table["label"].astype(int), self.offsets[rows][:, None])


@dataclass(frozen=True)
class BagStream:
    blocks: Sequence[Block]

    def __bool__(self) -> bool:
        return bool(self.blocks)

    def __add__(self, other: "BagStream") -> "BagStream":
        return BagStream([*self.blocks, *other.blocks])

    @property
    def table(self) -> np.ndarray:
        return np.concatenate([np.empty(0, BAG), *(block.table for block in self.blocks)])

    def of_source(self, *sources: int) -> "BagStream":
        return BagStream([block for block in self.blocks if block.table["source"][0] in sources])

    def sample(self, n_blocks: int, rng: np.random.Generator) -> "BagStream":
        return BagStream([self.blocks[n] for n in np.sort(rng.permutation(len(self.blocks))[:n_blocks])])

    def parts(self) -> Iterator[Bags]:
        return (block.read() for block in self.blocks)

    def shuffled(self, batch_bags: int, rng: np.random.Generator) -> Iterator[Bags]:
        """Endless mini-batches, from a bounded buffer that is refilled with random blocks."""
        per_buffer = max(1, _SHUFFLE_BYTES // (2 * _BLOCK_WINDOWS * self.blocks[0].windows.shape[1]))
        n_buffers = -(-len(self.blocks) // per_buffer)
        buffer = None
        while True:
            for chosen in np.array_split(rng.permutation(len(self.blocks)), n_buffers):
                if buffer is None or n_buffers > 1:
                    buffer = Bags.join([self.blocks[number].read() for number in chosen])
                # Bags that span a whole network are large, and fewer of them make a batch.
                n_batches = max(len(buffer) // batch_bags, len(buffer.windows) // (16 * batch_bags), 1)
                for batch in np.array_split(rng.permutation(len(buffer)), min(n_batches, len(buffer))):
                    yield buffer.take(batch)


@dataclass(frozen=True)
class FeatureSet:
    """Several open feature files, seen as one."""

    settings: FeatureSettings
    files: Sequence[h5py.File]

    @property
    def classes(self) -> list[str]:
        names = {name for file in self.files for name in json.loads(file.attrs["classes"])}
        return sorted(names, key=lambda name: (name != NOISE, name != EARTHQUAKE, name))

    def stream(self, network: str, held_out: bool, classes: Sequence[str] = PHASES) -> BagStream:
        """Labels count into `classes`."""
        blocks = []
        for file in self.files:
            group = file.get(f"{network}/{_SIDES[held_out]}")
            if group is None:
                continue
            table = group["bags"][()]
            if network == "detector":
                numbers = [classes.index(name) for name in json.loads(file.attrs["classes"])]
                table["label"] = np.array(numbers)[table["label"]]
            firsts = np.cumsum(table["size"], dtype=np.int64) - table["size"]
            cuts = np.diff(firsts // _BLOCK_WINDOWS, prepend=-1) | np.diff(
                table["source"].astype(int), prepend=-1
            )
            starts = np.flatnonzero(cuts)
            shared = group["windows"], group["offsets"]
            stations = file["stations"].asstr()[()]
            blocks += [
                Block(*shared, int(firsts[n]), part, stations)
                for n, part in zip(starts, np.split(table, starts[1:]))
            ]
        return BagStream(blocks)


@contextmanager
def reading_features(paths: Sequence[Path]) -> Iterator[FeatureSet]:
    settings = []
    for path in paths:
        with opened(path, "feature file", FORMAT_VERSION, "extract") as (file, found):
            settings.append(found)
            FeatureSet(found, [file]).stream("detector", False, FeatureSet(found, [file]).classes)
        if changes := differences(settings[0], found, "features"):
            raise InputError(
                f"{paths[0]} and {path} have different settings ({'; '.join(changes)}); "
                "extract both with one config"
            )
    with ExitStack() as stack:
        yield FeatureSet(
            settings[0],
            [stack.enter_context(h5py.File(path, locking=False, rdcc_nbytes=0)) for path in paths],
        )
