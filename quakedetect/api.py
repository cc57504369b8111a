"""The Python interface: an ObsPy Stream in, tables or an ObsPy Catalog out."""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from quakedetect.config import Settings
from quakedetect.core.codes import Site
from quakedetect.core.segments import Segment
from quakedetect.core.spans import ALL_TIME, Span
from quakedetect.errors import QuakeDetectError
from quakedetect.inputs.config_file import load_settings
from quakedetect.inputs.station_files import check_conflicts, from_inventory, read_stations
from quakedetect.models.model import load_model
from quakedetect.outputs.frames import coverage_frame, event_frame, pick_frame
from quakedetect.outputs.quakeml import quakeml
from quakedetect.outputs.rows import EventRows, events_with_picks
from quakedetect.outputs.tables import TIME_COLUMNS
from quakedetect.pipeline.context import Context
from quakedetect.pipeline.event_stage import make_events
from quakedetect.pipeline.header_stations import adopt_header_stations
from quakedetect.pipeline.indexing import IndexedArchive
from quakedetect.pipeline.scan_stage import has_work, scan
from quakedetect.runtime.executors import Workers
from quakedetect.scanning.scanner import Scanner
from quakedetect.sources.formats.traces import segments_of
from quakedetect.sources.memory import MemorySource
from quakedetect.sources.survey import no_waveforms
from quakedetect.store.catalog import CatalogStore


@dataclass(frozen=True, eq=False)
class Result:
    """The tables have the columns of the command's CSV files, with times as UTC timestamps.

    The picks also have `mean_time` and `variance_s2`, the mean and variance of each onset's mixture.
    """

    events: pd.DataFrame
    picks: pd.DataFrame
    coverage: pd.DataFrame
    _rows: Sequence[EventRows] = field(repr=False)

    def to_obspy(self) -> Any:
        """The QuakeML export as an ObsPy Catalog, in which an unlocated event has no origin."""
        import obspy

        return obspy.read_events(
            io.BytesIO("".join(quakeml(self._rows, with_placeholders=False)).encode()), "QUAKEML"
        )


def detect_stream(
    stream: Any,
    inventory: Any = None,
    model: str | Path = "bundled",
    config: str | Path | Settings | None = None,
) -> Result:
    """Scan an ObsPy Stream, which is left unchanged, in this process.

    `inventory` is an ObsPy Inventory or the path of a station file; with it, events are located.
    Traces read from SAC supply the coordinates that it lacks.
    `config` is the path of a YAML file or a `quakedetect.config.Settings`.
    """
    settings = config if isinstance(config, Settings) else load_settings(Path(config) if config else None)
    if inventory is None or isinstance(inventory, str | Path):
        stations = read_stations(Path(inventory) if inventory else None, settings)
    else:
        stations = from_inventory(inventory)
    source = MemorySource(*segments_of(trace for trace in stream if len(trace)))
    scanner, workers, name = Scanner(load_model(model), settings.scan), Workers(), "the stream"
    with CatalogStore.in_memory() as store:
        archive = IndexedArchive(store, source, workers, scanner.padding_s)
        archive.update([name], ALL_TIME)
        check_conflicts(stations, _spans_by_site(source.segments))
        stations = adopt_header_stations(store, stations, settings.waveforms)
        context = Context(store, archive, scanner, settings, stations, workers)
        if not has_work(context, ALL_TIME):
            raise no_waveforms([name], archive.problems)
        if problems := scan(context, ALL_TIME).problems:
            raise QuakeDetectError(problems[0])
        make_events(context)
        events, picks, coverage = (
            _with_timestamps(read(store)) for read in (event_frame, _picks_with_moments, coverage_frame)
        )
        return Result(events, picks, coverage, list(events_with_picks(store, ALL_TIME)))


def _picks_with_moments(store: CatalogStore) -> pd.DataFrame:
    picks = pick_frame(store, ("mean_s", "deviation_s"))
    picks["mean_time"] = picks["time"] + picks.pop("mean_s")
    picks["variance_s2"] = picks.pop("deviation_s") ** 2
    return picks


def _spans_by_site(segments: Sequence[Segment]) -> dict[Site, list[Span]]:
    spans = defaultdict(list)
    for segment in segments:
        spans[segment.channel.site].append((segment.start, segment.end))
    return spans


def _with_timestamps(table: pd.DataFrame) -> pd.DataFrame:
    times = (column for column in (*TIME_COLUMNS, "mean_time") if column in table)
    return table.assign(
        **{c: pd.to_datetime((table[c] * 1000).round().astype("int64"), unit="ms", utc=True) for c in times}
    )
