"""The relocate step: a velocity model and station terms, and then double differences."""

import operator
from collections.abc import Iterator

import numpy as np

from quakedetect.config import CatalogSettings
from quakedetect.core.events import BLOCK_PADDING_S, padded
from quakedetect.core.tables import Table
from quakedetect.pipeline.context import Context
from quakedetect.pipeline.diagnosis import Diagnosis
from quakedetect.pipeline.refine.run import EVENT_CPU_S, Declined, Run
from quakedetect.refining import correlation
from quakedetect.refining.catalog import found_by_picks
from quakedetect.refining.learnt import Anchors, Calibration
from quakedetect.refining.relocation.calibration import (
    FEWEST_EVENTS,
    FEWEST_PICKS,
    Calibrator,
    with_lags,
    with_smaller_errors,
)
from quakedetect.refining.relocation.links import CorrelationJob, Links, confirmed, pick_links
from quakedetect.refining.relocation.rays import Picked, Rays, spread_out
from quakedetect.refining.relocation.relative import Relocator, anchors_among, relocations_of
from quakedetect.runtime.progress import counted
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.database import CALIBRATION_FILE
from quakedetect.store.refinement import Task

_SAMPLE_EVENTS = 1500  # more would add cost, and only fit the same few paths again
_SAMPLE_CELL_KM = 2.0


def relocate(run: Run) -> None:
    if run.state.n_parts_done == 0:
        _calibrate(run)
    run.settle()
    if run.state.n_parts_done == 1:
        _relate(run)
    run.settle()


def _located(store: CatalogStore) -> tuple[Picked, np.ndarray]:
    """Every event that picks have located, and the block of each."""
    parts, blocks = [Picked.of([], store.scans.picks(0, 0))], list[int]()
    for listed, picks in found_by_picks(store, store.events.blocks()):
        located = [own for own in listed if own.event.origin.latitude is not None]
        parts.append(Picked.of([own.event for own in located], picks))
        blocks += [own.block for own in located]
    return Picked.joined(parts), np.array(blocks, int)


def _calibrate(run: Run) -> None:
    """Fit to a sample of blocks. With the first fit's terms their picks associate better, so fit again."""
    store, settings = run.store, run.context.settings.catalog
    picked, blocks = _located(store)
    usable = np.flatnonzero(picked.n_picks >= FEWEST_PICKS)
    if len(usable) < FEWEST_EVENTS:
        raise Declined(
            f"it needs {FEWEST_EVENTS} located events with {FEWEST_PICKS} picks or more, "
            f"and has {len(usable)}"
        )
    n_fitted = min(len(usable), _SAMPLE_EVENTS)
    run.announce(
        f"relocate: fitting the ground to {n_fitted} events", EVENT_CPU_S * n_fitted + run.scan_cpu_s()
    )
    order = blocks[usable][spread_out(picked.hypocentres[usable], picked.n_picks[usable], _SAMPLE_CELL_KM)]
    chosen = np.array(list(dict.fromkeys(order.tolist())))
    counts = np.bincount(order - order.min())[chosen - order.min()]
    chosen = np.sort(chosen[np.cumsum(counts) - counts < _SAMPLE_EVENTS])
    calibrator = Calibrator(run.plain.stations, run.plain.settings.catalog)
    first_fit = calibrator.fitted(picked.take(usable[np.isin(blocks[usable], chosen)]), settings)
    guess = first_fit.ground.applied(settings)
    trials = [(block, store.scans.picks(*padded(block, block))) for block in chosen.tolist()]
    sample = _associated(run, trials, guess)
    # A clock that is far off has no picks in any event, and so no term, until its lag is taken off.
    if lags_s := Diagnosis.of(store).clock_errors_s():
        corrected = with_lags(guess, settings, lags_s)
        if len((other := _associated(run, trials, corrected)).picks) > len(sample.picks):
            sample, guess = other, corrected
    if len(sample) < FEWEST_EVENTS:
        raise Declined("the ground that it fitted would lose events")
    check = calibrator.check(sample, guess)
    calibration = with_smaller_errors(calibrator.fitted(sample, guess), check) if check.helps else None
    lines = [
        f"a fitted velocity model and station terms took the median residual of {check.n_events} "
        f"held-out events from {check.before_s:.3f} to {check.after_s:.3f} s",
        f"they are in {CALIBRATION_FILE}" if calibration else "that is no clear gain, so they are not used",
    ]
    with run.keeping(*lines):
        store.refinement.drop(Anchors)
        store.refinement.drop(Calibration)
        if calibration:
            store.refinement.put(calibration)
        store.set_findings({})  # so that whatever is still wrong is said again
        run.remake_events()


def _associated(run: Run, trials: list[tuple[int, Table]], settings: CatalogSettings) -> Picked:
    found = run.associated(trials, settings)
    picked = Picked.joined([Picked.of(events, picks) for events, (_, picks) in zip(found, trials)])
    return picked.take(np.flatnonzero(picked.n_picks >= FEWEST_PICKS))


def _relate(run: Run) -> None:
    context, (picked, blocks) = run.context, _located(run.store)
    traced = Relocator(context.stations, context.settings.catalog).traced(picked)
    every = np.arange(len(picked))
    links = pick_links(traced, every, every)
    alike = Links.joined([links.take(every[:0]), *_correlated(context, picked, traced.rays, links)])
    alike = confirmed(alike, traced.rays)
    relocations = relocations_of(traced, Links.joined([links.discounted(), alike.discounted()]), len(picked))
    errors_km = relocations[np.isfinite(relocations[:, -1]), -2:]
    line = "no events lie close enough together for double differences"
    if len(errors_km):
        across_km, down_km = np.median(errors_km, axis=0)
        line = (
            f"{len(errors_km)} events were placed against their neighbours by {len(links.first)} pairs "
            f"of picks and {len(alike.first)} of waveforms, to a median {across_km:.2f} km across "
            f"and {down_km:.2f} km in depth"
        )
    with run.keeping(line):
        if len(errors_km):
            numbers, firsts = np.unique(blocks, return_index=True)
            run.store.refinement.put(anchors_among(picked, relocations))
            run.store.refinement.set_relocations(zip(numbers.tolist(), np.split(relocations, firsts[1:])))
            run.store.refinement.ask(Task.RELATE, numbers.tolist())


def _correlated(context: Context, picked: Picked, rays: Rays, links: Links) -> Iterator[Links]:
    """Station by station, wherever the waveforms are still in the archive."""
    # An octave below the templates' band, at which events that are further apart are still alike.
    rate_hz = correlation.rate_for(picked.picks, context.usual_rate_hz(picked.picks)) // 2
    rate_hz, sites = max(rate_hz, correlation.LOWEST_RATE_HZ), rays.slot[links.first] // 2

    def jobs() -> Iterator[CorrelationJob]:
        for number in np.unique(sites):
            times = rays.time[rays.slot // 2 == number]
            site, span = rays.sites[number], (times.min() - BLOCK_PADDING_S, times.max() + BLOCK_PADDING_S)
            if data := context.node_data(site, *span):
                yield CorrelationJob.of(
                    data, links.take(np.flatnonzero(sites == number)), rays, picked.picks, rate_hz
                )

    return counted(
        context.workers.run_in_order(operator.call, jobs()), "correlating", len(rays.sites), "stations"
    )
