"""Data sets in SeisBench's format (STEAD, INSTANCE and the like), read as a stream."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from quakedetect.config import Settings
from quakedetect.core.codes import Channel
from quakedetect.core.segments import MAX_RATE_HZ, MIN_RATE_HZ, Segment
from quakedetect.dataset.bags import BagGroup, BagSource
from quakedetect.dataset.examples import Example, LabelledArrival
from quakedetect.dataset.jobs import JobResult, SeedStream, gapless_stretches
from quakedetect.dataset.split import is_name_held_out
from quakedetect.dataset.synthetic.simulation import QUIET_BEFORE_S
from quakedetect.errors import InputError
from quakedetect.inputs.event_types import IGNORE, NOISE, class_of
from quakedetect.inputs.labels import phase_of
from quakedetect.inputs.text import BLANKS
from quakedetect.runtime.progress import log
from quakedetect.waveforms.recording import condition

_TRACES_PER_JOB = 50
_KEPT_PER_JOB = 10  # of events and of noise, handed back for augmentation
# Round a trace's picks, the time in which no onset is taken to be unpicked.
_COMPLETE_BEFORE_P_S, _COMPLETE_AFTER_S_S = 3, 15
_ROWS = {"Z": 0, "U": 0, "N": 1, "1": 1, "E": 2, "2": 2}
_ESM_COMPONENT = re.compile(r"(acc|vel|dis)_\w+_([uvw])")
_ESM_ROWS = {"w": 0, "u": 1, "v": 2}
_ARRIVAL_COLUMN = re.compile(r"trace_(\w+)_arrival_sample")
# A source_id alone says nothing: INSTANCE gives one to each stretch of noise.
_SIGNS_OF_EVENT = (
    *("source_type", "trace_category", "source_origin_time"),
    *("source_magnitude", "source_latitude_deg", "source_longitude_deg"),
)
_IS_HELD_OUT = {"train": False, "dev": True, "val": True, "validation": True}
Metadata = dict[str, str]  # a trace's cells that are not blank


def is_data_set(path: Path) -> bool:
    """Whether the path is a folder with SeisBench's metadata and waveform files."""
    return path.is_dir() and any(path.glob("metadata*.csv")) and any(path.glob("waveforms*.hdf5"))


def jobs(folder: Path, settings: Settings, background: bool, only_noise: bool) -> Iterator[TraceJob]:
    """Jobs for all traces of a data set but its test split. The dev split is held out.

    With `background`, the time before a P is taken as noise. With `only_noise`, all traces without picks
    are, and the others are left out.
    """
    count, n_picked = 0, 0
    for metadata in sorted(folder.glob("metadata*.csv")):
        waveforms = metadata.with_name(f"waveforms{metadata.stem.removeprefix('metadata')}.hdf5")
        rows = (row for row in _read_metadata(metadata) if row.get("split", "").lower() != "test")
        while batch := list(islice(rows, _TRACES_PER_JOB)):
            count += 1
            if only_noise:
                n_picked += sum(map(_has_arrivals, batch))
                batch = [row | {"trace_category": NOISE} for row in batch if not _has_arrivals(row)]
            seed = (settings.extract.seed, SeedStream.SEISBENCH, count)
            yield TraceJob(waveforms, batch, settings, background, seed)
    if n_picked:
        log.warning("%s: %d traces have picks, so are not noise, and are left out", folder, n_picked)


def _read_metadata(path: Path) -> Iterator[Metadata]:
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        reader = csv.DictReader(file, restval="")
        try:
            for row in reader:
                yield {key: cell for key, cell in row.items() if key and cell.strip().lower() not in BLANKS}
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: {error}; check that the set is whole"
            ) from None


def _has_arrivals(row: Metadata) -> bool:
    return any(map(_ARRIVAL_COLUMN.fullmatch, row))


@dataclass(frozen=True)
class TraceJob:
    """Reads the traces of some metadata rows from one waveform file and cuts their bags."""

    path: Path
    rows: Sequence[Metadata]
    settings: Settings
    background: bool
    seed: tuple[int, ...]

    def __call__(self) -> JobResult:
        rng, result, name = np.random.default_rng(self.seed), JobResult(), ""
        try:
            with h5py.File(self.path, locking=False) as file:
                defaults = {key: _decoded(item[()]) for key, item in file.get("data_format", {}).items()}
                for row in self.rows:
                    name = row.get("trace_name", "")
                    if example := self._example(row, _samples(file, name), defaults):
                        self._add(example, row, result, rng)
        except (OSError, KeyError, ValueError, IndexError, TypeError) as error:
            raise InputError(
                f"{self.path}: cannot read the trace {name!r} ({error}); check that the set is whole"
            ) from None
        return result

    def _add(self, example: Example, row: Metadata, result: JobResult, rng: np.random.Generator) -> None:
        event = row.get("source_id") or row["trace_name"]
        held_out = _IS_HELD_OUT.get(
            row.get("split", "").lower(), is_name_held_out(event, self.settings.extract)
        )
        station = f"{row.get('station_network_code', '')}.{row.get('station_code', '')}"
        result.groups.append(BagGroup(BagSource.RECORDED, held_out, station))
        result.groups[-1].add(example, self.settings, rng)
        if not example.arrivals and len(result.noises) < _KEPT_PER_JOB:
            result.noises += [(held_out, steps) for steps in gapless_stretches(example.recording, rng)]
            result.held_out_noise += [example] * held_out
        elif example.arrivals and len(result.events) < _KEPT_PER_JOB:
            start, end = example.arrivals[0].span
            window_s = self.settings.features.window_s
            result.events.append(
                (
                    held_out,
                    replace(example, recording=example.recording.cut(start - window_s, end + window_s)),
                )
            )

    def _example(self, row: Metadata, samples: np.ndarray, defaults: dict[str, Any]) -> Example | None:
        interval_s = _number(row.get("trace_dt_s"))
        rate_hz = (
            _number(row.get("trace_sampling_rate_hz"))
            or (interval_s and 1 / interval_s)
            or float(defaults["sampling_rate"])
        )
        if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
            raise ValueError(f"its sampling rate is {rate_hz:g} Hz")
        samples = np.atleast_2d(
            samples.T if re.search("W.*C", defaults.get("dimension_order", "CW")) else samples
        )
        start = _start_time(row)
        end = start + samples.shape[1] / rate_hz
        components: list[list[Segment]] = [[], [], []]
        order = row.get("trace_component_order") or defaults.get("component_order", "")
        for place, values in zip(_component_rows(order), samples):
            if place is not None and not components[place]:
                components[place] = [Segment(Channel("", "", "", "ZNE"[place]), start, end, rate_hz, values)]
        features = self.settings.features
        recording, _ = condition(
            components, start, end, features.sampling_rate_hz, self.settings.waveforms.bridge_s
        )

        p, s = (
            min((start + n / rate_hz for n in _picks(row, phase) if 0 <= n < samples.shape[1]), default=None)
            for phase in "PS"
        )
        kind = class_of(row.get("source_type", ""), self.settings.labels)
        if kind == IGNORE or not recording.valid.any():
            return None
        is_event = _has_arrivals(row) or any(key in row for key in _SIGNS_OF_EVENT)
        if not is_event or NOISE in (kind, row.get("trace_category", "").lower()):
            return Example(recording, [], [(start, end)], [(start, end)])
        if p is None and s is None:
            return Example(recording, [LabelledArrival(kind, (start, end))])
        arrival = LabelledArrival.picked(kind, p, s)
        complete = (
            arrival.start if p is None else start if self.background else p - _COMPLETE_BEFORE_P_S,
            arrival.end if s is None else s + _COMPLETE_AFTER_S_S,
        )
        quiet = [(start, p - QUIET_BEFORE_S)] if p is not None and self.background else []
        return Example(recording, [arrival], quiet, [complete])


def _decoded(value: Any) -> Any:
    """An entry of data_format, whose texts are bytes, and may be listed."""
    if isinstance(value, np.ndarray) and value.ndim:
        return ",".join(str(_decoded(item)) for item in value)
    return value.decode() if isinstance(value, bytes) else value


def _component_rows(order: str) -> list[int | None]:
    """The row of each component in an order such as ZNE, or a list of names. None for a hydrophone, say."""
    names = re.findall(r"\w+", order)
    if len(names) == 1 and not re.search(r"[\[(_]", order):
        names = list(names[0])
    rows = [
        _ESM_ROWS[esm[2]] if (esm := _ESM_COMPONENT.fullmatch(name)) else _ROWS.get(name[-1].upper())
        for name in names
    ]
    if all(row is None for row in rows):
        raise ValueError(f"its component order {order!r} has none of Z, N, E, 1 and 2")
    return rows


def _picks(row: Metadata, phase: str) -> list[float]:
    """The samples of a trace's P or S picks. LenDB's estimated ones come from travel times, so are none."""
    return [
        float(cell)
        for key, cell in row.items()
        if (match := _ARRIVAL_COLUMN.fullmatch(key))
        and phase_of(match[1]) == phase
        and row.get(f"trace_{match[1]}_status") != "estimated"
    ]


def _samples(file: h5py.File, trace_name: str) -> np.ndarray:
    """A name such as bucket0$7,:3,:6000 is a slice of a larger array. It is parsed, never evaluated."""
    name, _, where = trace_name.partition("$")
    index = tuple(
        slice(*(int(bound) if bound.strip() else None for bound in part.split(":")))
        if ":" in part
        else int(part)
        for part in filter(None, where.split(","))
    )
    return np.asarray(file["data"][name][index])


def _number(text: str | None) -> float | None:
    return value if text and math.isfinite(value := float(text)) else None


def _start_time(row: Metadata) -> float:
    """Used only to name bags, so whole seconds are enough."""
    if not row.get("trace_start_time"):
        return 0.0
    moment = datetime.fromisoformat(row["trace_start_time"])
    return float(int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()))
