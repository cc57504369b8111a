"""The held-out recordings in a feature file, on which `train` scans with the old and the new model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import h5py
import msgspec

from quakedetect.core.spans import Span
from quakedetect.dataset.examples import Example, LabelledArrival
from quakedetect.waveforms.recording import Recording

_GROUP = "recordings"
_EXAMPLES_PER_PART = 50


class _Description(msgspec.Struct):
    rate_hz: int
    first_frame: int
    arrivals: list[LabelledArrival]
    quiet: list[Span]
    complete: list[Span]
    unlisted: list[Span]


def write_examples(file: h5py.File, examples: Iterable[Example]) -> None:
    """Store the samples and labels of some examples."""
    for number, example in enumerate(examples):
        recording, group = example.recording, file.create_group(f"{_GROUP}/{number}")
        labels = (example.arrivals, example.quiet, example.complete, example.unlisted)
        description = _Description(recording.rate_hz, int(recording.first_frame), *labels)
        group.attrs["labels"] = msgspec.json.encode(description, enc_hook=float).decode()
        for name, rows in (("steps", recording.steps), ("valid", recording.valid)):
            group.create_dataset(name, data=rows, chunks=rows.shape, fletcher32=True)


def read_examples(file: h5py.File, names: Iterable[str] | None = None) -> Iterator[Example]:
    """Yield the stored examples of these names, or all. A file of release 0.1.0 has none."""
    for name in file.get(_GROUP, {}) if names is None else names:
        group = file[_GROUP][name]
        told = msgspec.json.decode(group.attrs["labels"], type=_Description)
        recording = Recording(told.rate_hz, told.first_frame, group["steps"][()], group["valid"][()])
        yield Example(recording, told.arrivals, told.quiet, told.complete, told.unlisted)


def stored_examples(path: Path) -> list[Callable[[], list[Example]]]:
    """A feature file's examples in parts, each of which a worker can read by calling it."""
    with h5py.File(path, locking=False) as file:
        names = list(file.get(_GROUP, {}))
    firsts = range(0, len(names), _EXAMPLES_PER_PART)
    return [partial(_read_part, path, names[first : first + _EXAMPLES_PER_PART]) for first in firsts]


def _read_part(path: Path, names: Sequence[str]) -> list[Example]:
    with h5py.File(path, locking=False) as file:
        return list(read_examples(file, names))
