"""The detect command: bring a catalog folder up to date with an archive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from quakedetect.core.spans import ALL_TIME, Span
from quakedetect.errors import InputError
from quakedetect.inputs.station_files import StationPaths
from quakedetect.outputs.csv import csv_files_in, write_csv_files
from quakedetect.pipeline.context import Context
from quakedetect.pipeline.event_stage import EventSummary, make_events
from quakedetect.pipeline.header_stations import adopt_header_stations
from quakedetect.pipeline.indexing import IndexedArchive
from quakedetect.pipeline.learnt import refined, write_learnt_files
from quakedetect.pipeline.provenance import Provenance
from quakedetect.pipeline.scan_stage import ScanSummary, has_work, scan
from quakedetect.runtime.executors import Workers
from quakedetect.runtime.progress import log, some
from quakedetect.scanning.scanner import Scanner
from quakedetect.sources.local import LocalSource
from quakedetect.sources.survey import no_waveforms
from quakedetect.store import opening
from quakedetect.store.database import STATE_FILE


@dataclass(frozen=True)
class Request:
    """What the user asked for. Whatever is None or empty is taken from the folder."""

    waveforms: Sequence[str]
    folder: Path
    config: Mapping[str, Any] = field(default_factory=dict)  # the settings that were given, by section
    model: str | None = None
    stations: StationPaths = None
    span: Span = ALL_TIME
    split: str | None = None
    rescan: bool = False
    remake_events: bool = False
    forget: Sequence[str] = ()


def detect(request: Request, workers: Workers) -> list[str]:
    """Index, scan, make events and write the CSV files.

    Return what could not be read, each with its cause.
    """
    folder = request.folder
    _check_folder(folder)
    with opening.writing(folder) as store:
        run = Provenance.of(store, folder, request.model, request.config, request.stations, request.rescan)
        scanner = Scanner(run.model, run.settings.scan)
        archive = IndexedArchive(store, LocalSource(skip_folder=str(folder)), workers, scanner.padding_s)
        context = Context(store, archive, scanner, run.settings, run.stations, workers)
        archive.update(request.waveforms, request.span, afresh=request.rescan)
        if store.model_digest() is None and not has_work(context, request.span):
            raise no_waveforms(request.waveforms, archive.problems, request.span != ALL_TIME)
        run.adopt(request.rescan, request.remake_events)
        archive.forget(request.forget)
        stations = adopt_header_stations(store, run.stations, run.settings.waveforms)
        context = refined(replace(context, stations=stations))
        scanned = scan(context, request.span)
        events = make_events(context)
        n_matched = 0 if store.refinement.is_empty() else _apply_refinement(context)
        write_csv_files(store, folder, request.split, workers)
        write_learnt_files(store, folder)
        if request.rescan and (scanned.kept_earlier_results or store.files.pending()):
            log.warning(
                "results of the earlier model and settings remain where data have left the archive "
                "or are outside --start and --end"
            )
    _summarise(scanned, events, n_matched, folder)
    return list(dict.fromkeys(archive.problems + scanned.problems + scanned.unusable_stations))


def _apply_refinement(context: Context) -> int:
    from quakedetect.pipeline.refinement_stage import apply_refinement  # slow to import

    return apply_refinement(context)


def _check_folder(folder: Path) -> None:
    """A folder without a state is new only if it has no CSV files, as those may be a catalog's remains."""
    if folder.is_file():
        raise InputError(f"-o {folder} is a file; give a folder for the catalog")
    if not (folder / STATE_FILE).exists() and (path := next(csv_files_in(folder), None)):
        raise InputError(
            f"{folder} has no {STATE_FILE}, but a {path.relative_to(folder)} that this run would overwrite; "
            f"restore {STATE_FILE} from a backup, or choose another folder"
        )


def _summarise(scanned: ScanSummary, events: EventSummary, n_matched: int, folder: Path) -> None:
    if scanned.dead_channels:
        names = some(sorted(map(str, scanned.dead_channels)))
        log.warning("only digitiser noise on %s, so another sensor was scanned; check the sensor", names)
    if scanned.n_bridged_gaps:
        log.info("bridged %d short gaps", scanned.n_bridged_gaps)
    if scanned.scanned_s or events.n_events:
        counts = (scanned.scanned_s / 3600, scanned.n_picks, events.n_events, events.n_located, folder)
        log.info("scanned %.1f station-hours: %d picks, %d events (%d located) in %s", *counts)
        if n_matched:
            log.info("the templates found %d events there", n_matched)
    else:
        log.info("nothing new for %s", folder)
