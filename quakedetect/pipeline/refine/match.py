"""The match step: choose templates, run them over the archive, and set their thresholds."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from quakedetect.core.codes import Site
from quakedetect.core.events import BLOCK_PADDING_S, BLOCK_S
from quakedetect.core.tables import Table, columns_of, in_order, stacked, table
from quakedetect.pipeline.context import Context
from quakedetect.pipeline.event_stage import make_events
from quakedetect.pipeline.refine.run import Declined, Run
from quakedetect.pipeline.refinement_stage import match_blocks, round_block
from quakedetect.refining import correlation
from quakedetect.refining.catalog import event_columns, found_by_picks, picks_of
from quakedetect.refining.correlation import Cuts
from quakedetect.refining.matching import templates
from quakedetect.refining.matching.listing import added
from quakedetect.refining.matching.templates import Templates
from quakedetect.refining.matching.thresholds import thresholds
from quakedetect.refining.relocation.rays import HYPOCENTRE, spread_out
from quakedetect.runtime.progress import counted
from quakedetect.store.refinement import Task
from quakedetect.waveforms.station import StationData

_FEWEST_EVENTS = 5  # fewer are no sign that the region's events repeat
_CANDIDATES_PER_TEMPLATE = 2  # as some will prove noisy or redundant
_CHOOSING_COLUMNS = (*HYPOCENTRE, "event_id", "found_by", "flags", "magnitude", "n_picks", "probability")
_CORRELATION_CPU_S = 4e-9  # of one window at one sample, to tell the user what to expect
_CELL_KM = 1.0  # about how far a template reaches


def match(run: Run) -> None:
    store = run.store
    if run.state.n_parts_done == 0:
        library = _chosen(run.context, run.state.n_templates)
        with run.keeping():
            if store.refinement.get(Templates):
                run.remake_events()  # which brings back the unlocated events that matches stood in for
            store.refinement.put(library)
            store.refinement.ask(Task.MATCH, run.scanned_blocks())
    if run.state.n_parts_done == 1:
        stored = store.refinement.get(Templates)
        assert stored
        hours = len(store.refinement.blocks(Task.MATCH)) * BLOCK_S / 3600
        n_products = stored.rate_hz * 3600 * hours * sum(len(own.channels) for own in stored.templates)
        work = f"match: running {len(stored.templates)} templates over {hours:.1f} hours"
        run.announce(work, _CORRELATION_CPU_S * n_products)
        context = run.context
        make_events(context)
        match_blocks(context, stored)
        _decide(run, stored)
    run.settle()


def _chosen(context: Context, count: int) -> Templates:
    ids, picks = _candidates(context, _CANDIDATES_PER_TEMPLATE * count)
    rate_hz = correlation.rate_for(picks, context.usual_rate_hz(picks))
    cuts = _cut(context, picks, rate_hz)
    bounds = picks["event"].searchsorted(np.arange(len(ids) + 1)).tolist()
    parts = (slice(*own) for own in pairwise(bounds))
    candidates = (
        templates.candidate(
            name, picks[part], Cuts(cuts.instruments[part], cuts.samples[part], cuts.gains[part]), rate_hz
        )
        for name, part in zip(ids, parts)
    )
    if not (chosen := templates.distinct(list(filter(None, candidates)), count)):
        raise Declined("no event's waveforms are both in the archive and clear of the noise")
    return Templates(rate_hz, chosen)


def _candidates(context: Context, count: int) -> tuple[list[str], Table]:
    """The ids of the best-recorded events from all over the catalog, and their earliest picks."""
    store = context.store
    events = event_columns(store, *_CHOOSING_COLUMNS)
    events = events[templates.may_serve(events)]
    if len(events) < _FEWEST_EVENTS:
        raise Declined(
            f"it needs {_FEWEST_EVENTS} well-picked events of magnitude "
            f"{templates.LARGEST_MAGNITUDE:g} or less, and has {len(events)}"
        )
    # Old events may have left a rolling archive.
    events = events[context.is_in_archive(events["time"])]
    merits = np.minimum(events["n_picks"], templates.MOST_PICKS) + events["probability"]
    located, unlocated = (np.flatnonzero(np.isfinite(events["latitude"]) == side) for side in (True, False))
    places = np.column_stack([events[name][located] for name in HYPOCENTRE])
    order = located[spread_out(places, merits[located], _CELL_KM)]
    if len(located) < _FEWEST_EVENTS:
        order = np.append(order, unlocated[np.argsort(-merits[unlocated], kind="stable")])
    wanted = events[order[:count]]
    # An event's first onset, which decides its block, may come some time after its origin.
    blocks = np.union1d(*((wanted["time"] + lag_s) // BLOCK_S for lag_s in (0, BLOCK_PADDING_S)))
    names, ids, parts = set(wanted["event_id"].tolist()), list[str](), [picks_of([], store.scans.picks(0, 0))]
    for listed, picks in found_by_picks(store, blocks.astype(int).tolist()):
        own = [one for one in listed if one.event_id in names]
        picks = in_order(picks_of([one.event for one in own], picks), "event", "time")
        is_early = np.arange(len(picks)) - picks["event"].searchsorted(picks["event"]) < templates.MOST_PICKS
        parts.append(table(columns_of(picks) | {"event": picks["event"] + len(ids)})[is_early])
        ids += [one.event_id for one in own]
    return ids, stacked(parts)


def _cut_station(task: tuple[StationData, Table, int]) -> Cuts:
    return correlation.cut_round(*task, templates.BEFORE, templates.AFTER)


def _cut(context: Context, picks: Table, rate_hz: int) -> Cuts:
    rows = defaultdict(list)
    for row, codes in enumerate(picks[["network", "station"]].tolist()):
        rows[Site(*codes)].append(row)

    def tasks() -> Iterator[tuple[StationData, Table, int]]:
        for site, own in rows.items():
            times = picks["time"][own]
            span = (times.min() - BLOCK_PADDING_S, times.max() + BLOCK_PADDING_S)
            yield context.station_data(site, *span), picks[own], rate_hz

    parts = list(
        counted(
            context.workers.run_in_order(_cut_station, tasks()), "cutting templates", len(rows), "stations"
        )
    )
    if not parts:
        raise Declined("the events' waveforms have left the archive")
    order = np.argsort([row for own in rows.values() for row in own])
    instruments = [own for part in parts for own in part.instruments]
    samples, gains = (np.concatenate(own)[order] for own in list(zip(*parts))[1:])
    return Cuts([instruments[row] for row in order], samples, gains)


def _decide(run: Run, library: Templates) -> None:
    store, scores = run.store, list[tuple[str, float]]()
    blocks = store.refinement.undecided_blocks()
    for block in blocks:
        events, matches, parents = round_block(store, block)
        new = added(
            [own for own in matches if not own.is_accepted],
            [e for own in events.values() for e in own],
            parents,
        )
        scores += [(own.template, own.score) for own in new if own.time // BLOCK_S == block]
    levels = thresholds((template.event_id for template in library.templates), scores)
    n_own, n_decoys = (sum(sign * score >= levels[name] for name, score in scores) for sign in (1, -1))
    lowest, highest = min(levels.values()), max(levels.values())
    line = (
        f"{len(levels)} templates at {library.rate_hz} Hz matched {n_own} times "
        f"and their decoys {n_decoys} times, "
        f"at thresholds of {lowest:.1f} to {highest:.1f} standard deviations"
    )
    with run.keeping(line):
        store.refinement.put(replace(library, thresholds=levels))
        store.refinement.accept(levels)
        for block in blocks:
            store.refinement.ask_to_merge(block)
