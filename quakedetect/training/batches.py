"""Streaming the bags of feature files, in order or as shuffled mini-batches."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from quakedetect.config import FeatureSettings, differences
from quakedetect.dataset.feature_file import BAG, FEATURE_FORMAT, SIDES
from quakedetect.dataset.held_out import read_examples
from quakedetect.errors import InputError
from quakedetect.inputs.event_types import EARTHQUAKE, NOISE
from quakedetect.models.model import PHASES
from quakedetect.network.selection import Bags

_BLOCK_WINDOWS = 512  # read together
_SHUFFLE_BYTES = 1 << 26  # shuffled together
_MOST_WINDOWS_PER_BAG = 16  # on average in a batch: bags that span a network are large, and fewer must do


@dataclass(frozen=True)
class BagBlock:
    """Neighbouring bags of one file. Their table is in memory; their windows are not."""

    windows: h5py.Dataset
    offsets: h5py.Dataset
    first_row: int
    table: np.ndarray
    stations: Sequence[str]

    def read(self) -> Bags:
        """Load the bags, with their windows still in float16."""
        sizes = self.table["size"].astype(int)
        rows = slice(self.first_row, self.first_row + sizes.sum())
        return Bags(self.windows[rows], sizes, self.table["label"].astype(int), self.offsets[rows][:, None])


@dataclass(frozen=True)
class BagStream:
    """Bags on disk, read one block at a time. False when empty; `+` joins two streams."""

    blocks: Sequence[BagBlock]

    def __bool__(self) -> bool:
        return bool(self.blocks)

    def __add__(self, other: BagStream) -> BagStream:
        return BagStream([*self.blocks, *other.blocks])

    @property
    def table(self) -> np.ndarray:
        """One row of dtype BAG for each bag, in the order of `parts`."""
        return np.concatenate([np.empty(0, BAG), *(block.table for block in self.blocks)])

    @property
    def n_features(self) -> int:
        """The length of a stored window. The stream must not be empty."""
        return self.blocks[0].windows.shape[1]

    def of_source(self, *sources: int) -> BagStream:
        """The bags that have any of these BagSource values."""
        return BagStream([block for block in self.blocks if block.table["source"][0] in sources])

    def sample(self, n_blocks: int, rng: np.random.Generator) -> BagStream:
        """Up to `n_blocks` blocks drawn at random, in their original order."""
        return BagStream([self.blocks[n] for n in np.sort(rng.permutation(len(self.blocks))[:n_blocks])])

    def parts(self) -> Iterator[Bags]:
        """Read the bags in order, one block at a time."""
        return (block.read() for block in self.blocks)

    def shuffled(self, batch_bags: int, rng: np.random.Generator) -> Iterator[Bags]:
        """Endless mini-batches, from a bounded buffer that is refilled with random blocks."""
        block_bytes = _BLOCK_WINDOWS * self.n_features * np.dtype(np.float16).itemsize
        per_buffer = max(1, _SHUFFLE_BYTES // block_bytes)
        n_buffers = -(-len(self.blocks) // per_buffer)
        buffer = None
        while True:
            for chosen in np.array_split(rng.permutation(len(self.blocks)), n_buffers):
                if buffer is None or n_buffers > 1:
                    buffer = Bags.join([self.blocks[number].read() for number in chosen])
                most_windows = _MOST_WINDOWS_PER_BAG * batch_bags
                n_batches = max(len(buffer) // batch_bags, len(buffer.windows) // most_windows, 1)
                for batch in np.array_split(rng.permutation(len(buffer)), min(n_batches, len(buffer))):
                    yield buffer.take(batch)


@dataclass(frozen=True)
class FeatureSet:
    """Several open feature files, seen as one."""

    settings: FeatureSettings
    files: Sequence[h5py.File]

    @property
    def classes(self) -> list[str]:
        """The detector classes in any file: noise, earthquake, and then the rest by name."""
        names = {name for file in self.files for name in json.loads(file.attrs["classes"])}
        return sorted(names, key=lambda name: (name != NOISE, name != EARTHQUAKE, name))

    def stream(self, network: str, held_out: bool, classes: Sequence[str] = PHASES) -> BagStream:
        """The bags of the "detector" or "picker" on one side of the split; labels index `classes`."""
        blocks = []
        for file in self.files:
            group = file.get(f"{network}/{SIDES[held_out]}")
            if group is None:
                continue
            table = group["bags"][()]
            if network == "detector":
                numbers = [classes.index(name) for name in json.loads(file.attrs["classes"])]
                table["label"] = np.array(numbers)[table["label"]]
            firsts = np.cumsum(table["size"], dtype=np.int64) - table["size"]
            # A block never mixes sources, so that `of_source` can choose whole blocks.
            cuts = np.diff(firsts // _BLOCK_WINDOWS, prepend=-1) | np.diff(
                table["source"].astype(int), prepend=-1
            )
            starts = np.flatnonzero(cuts)
            windows, offsets = group["windows"], group["offsets"]
            stations = file["stations"].asstr()[()]
            blocks += [
                BagBlock(windows, offsets, int(firsts[n]), part, stations)
                for n, part in zip(starts, np.split(table, starts[1:]))
            ]
        return BagStream(blocks)

    def verify(self) -> None:
        """Read everything once, so that damage shows before training. Raises OSError or ValueError."""
        for file in self.files:
            deque(read_examples(file), maxlen=0)
        for network, classes in (("detector", self.classes), ("picker", PHASES)):
            for held_out in (False, True):
                for bags in self.stream(network, held_out, classes).parts():
                    # No real window is all zeros, but a hole in the file is, and passes the checksums.
                    if not bags.windows.view(np.uint16).any(axis=1).all():
                        raise ValueError("windows of zeros")


@contextmanager
def reading_features(paths: Sequence[Path]) -> Iterator[FeatureSet]:
    """Open feature files as one set. Raise InputError if any is damaged or their settings differ."""
    settings = []
    for path in paths:
        with FEATURE_FORMAT.opened(path) as (file, found):
            settings.append(found)
            FeatureSet(found, [file]).verify()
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
