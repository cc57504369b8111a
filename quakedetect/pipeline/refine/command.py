"""The refine command: improve a catalog folder from its own events."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from quakedetect.config import differences
from quakedetect.errors import InputError
from quakedetect.inputs.stations import Stations
from quakedetect.outputs.csv import check_name, write_csv_files
from quakedetect.pipeline.context import Context
from quakedetect.pipeline.indexing import IndexedArchive
from quakedetect.pipeline.learnt import write_learnt_files
from quakedetect.pipeline.provenance import Provenance
from quakedetect.pipeline.refine.run import Declined, Run
from quakedetect.refining.learnt import Adapted
from quakedetect.runtime.executors import Workers
from quakedetect.runtime.progress import log
from quakedetect.scanning.scanner import Scanner
from quakedetect.sources.local import LocalSource
from quakedetect.store import opening
from quakedetect.store.database import ADAPTED_FILE, CALIBRATION_FILE
from quakedetect.store.history import History, Unfinished

# Better locations make better labels, and more events make better templates.
STEPS = ("relocate", "adapt", "match")


def refine(
    folder: Path, config: Mapping[str, Any], only: str | None, n_templates: int, workers: Workers
) -> list[str]:
    """Take all steps or one, or go on with a run that was cut short. Return what could not be read."""
    asked = Unfinished(only, n_templates, [only] if only else list(STEPS))
    with _opened(folder, config, workers, asked) as run:
        for name in (ADAPTED_FILE, CALIBRATION_FILE):
            check_name(run.store, folder, name)
        earlier = run.store.refinement.get(Unfinished)
        if earlier and (earlier.only, earlier.n_templates) == (only, n_templates):
            log.info("going on from the %s step of a run that was cut short", earlier.steps[0])
            run.state = earlier
        else:
            run.settle()
        while run.state.steps:
            _take_step(run)
    return run.problems


def _take_step(run: Run) -> None:
    state, store, (step, *later) = run.state, run.store, run.state.steps
    before = state.before = state.before or run.tally()
    try:
        # Imported only when it is needed, as training's libraries are slow to load.
        getattr(import_module(f"quakedetect.pipeline.refine.{step}"), step)(run)
    except Declined as reason:
        log.warning("%s: changed nothing, as %s", step, reason)
        lines = []
    else:
        lines = [*state.lines, run.tally().since(before)]
        if step == "adapt" and not state.only:
            later = ["relocate", *later]  # the picks are new
    run.state = Unfinished(state.only, state.n_templates, later)
    with store.transaction():
        store.refinement.drop(Unfinished)
        if history := store.refinement.get(History):
            store.refinement.put(History(history.plain, history.gains + [(step, lines)] * bool(lines)))
            if later:
                store.refinement.put(run.state)
    for line in lines:
        log.info("%s: %s", step, line)


def undo(folder: Path, config: Mapping[str, Any], workers: Workers) -> list[str]:
    """Return to the catalog that `detect` alone makes. Return what could not be read."""
    with _opened(folder, config, workers, Unfinished(None, 0, [])) as run:
        store = run.store
        if not store.refinement.is_empty():
            with store.transaction():
                if store.refinement.get(Adapted):
                    run.rescan()
                store.refinement.clear()
                run.remake_events()
        before = run.tally()
        run.settle()
        log.info("undo: %s", run.tally().since(before))
    return run.problems


@contextmanager
def _opened(folder: Path, config: Mapping[str, Any], workers: Workers, state: Unfinished) -> Iterator[Run]:
    """A run on the archive as the folder knows it. Afterwards the folder's files are brought up to date."""
    opening.require_catalog(folder)
    with opening.writing(folder) as store:
        own = Provenance.of(store, folder, None, config, None, rescan=False)
        if changes := differences(
            (store.settings() or own.settings).catalog, own.settings.catalog, "catalog"
        ):
            raise InputError(
                f"refine works with the settings of {folder}, but the config has {changes[0]}; "
                "run detect with it first"
            )
        scanner = Scanner(own.model, own.settings.scan)
        archive = IndexedArchive(store, LocalSource(skip_folder=str(folder)), workers, scanner.padding_s)
        stations = Stations([*own.stations.epochs, *store.header_stations().epochs])
        run = Run(Context(store, archive, scanner, own.settings, stations, workers), state)
        archive.update_neighbours((site, span) for site, spans in run.scanned().items() for span in spans)
        if workers.processes:
            scanner.warm_up()
        yield run
        write_csv_files(store, folder, None, workers)
        write_learnt_files(store, folder)
        run.problems += archive.problems
