"""Applying what `refine` has learnt to the blocks that wait for it. Both `refine` and `detect` do this."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from quakedetect.core.codes import Site
from quakedetect.core.events import BLOCK_S, MATCH, Event, padded
from quakedetect.core.matches import Match
from quakedetect.core.times import iso
from quakedetect.errors import QuakeDetectError
from quakedetect.pipeline.context import Context
from quakedetect.refining.catalog import runs_of
from quakedetect.refining.learnt import Anchors
from quakedetect.refining.matching.job import match_block
from quakedetect.refining.matching.listing import Lister
from quakedetect.refining.matching.templates import Templates
from quakedetect.refining.relocation.relative import Relocator
from quakedetect.runtime.progress import progress
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.refinement import Task
from quakedetect.waveforms.station import StationData

_RIVALS_S = 120.0  # matches this far outside a block may still compete with its own


def apply_refinement(context: Context) -> int:
    """Relocate the events of the waiting blocks, and match there. Return how many matches those list."""
    relocator = Relocator(context.stations, context.settings.catalog)
    _relate(context.store, relocator)
    if context.store.refinement.blocks(Task.MATCH) or context.store.refinement.blocks(Task.MERGE):
        library = context.store.refinement.get(Templates)
        if library:
            if library.thresholds is not None:  # else a run of refine was cut short, and the work is its own
                match_blocks(context, library)
            return _merge(context.store, Lister(relocator, library.rate_hz))
        with context.store.transaction():
            for task in (Task.MATCH, Task.MERGE):
                context.store.refinement.finish(task, context.store.refinement.blocks(task))
    return 0


def _relate(store: CatalogStore, relocator: Relocator) -> None:
    blocks = store.refinement.blocks(Task.RELATE)
    anchors = store.refinement.get(Anchors) if blocks else None
    with progress("placing events", len(blocks), "blocks") as advance:
        for run in runs_of(blocks):
            picks = cache(partial(store.scans.picks, *padded(run[0], run[-1])))
            with store.transaction():
                for block in run:
                    if anchors and (events := list(store.events.in_block(block).values())):
                        known = store.refinement.relocations(block)
                        store.events.replace(block, relocator.relocated(events, picks(), known, anchors))
                    store.refinement.ask_to_merge(block)
                store.refinement.finish(Task.RELATE, run)
            advance(len(run))


def match_blocks(context: Context, library: Templates) -> None:
    """Run the templates over the waiting blocks. Where waveforms have left, earlier matches stay."""
    store, blocks = context.store, context.store.refinement.blocks(Task.MATCH)
    sites = sorted({channel.site for template in library.templates for channel in template.channels})

    def tasks() -> Iterator[tuple[int, dict[Site, StationData]]]:
        for block in blocks:
            yield block, {site: context.station_data(site, *padded(block, block)) for site in sites}

    with progress("matching", len(blocks), "blocks") as advance:
        for (block, _), found in context.workers.run(partial(match_block, library), tasks()):
            span = (block * BLOCK_S, (block + 1) * BLOCK_S)
            if isinstance(found, Exception):
                raise QuakeDetectError(
                    f"could not match the data from {iso(span[0])} ({found}); run again to retry"
                ) from found
            earlier = [match for match in store.refinement.matches(*span) if match.is_accepted]
            if earlier and any(context.has_lost(site, span) for site in sites):
                found += [match for match in earlier if match not in found]
            with store.transaction():
                store.refinement.set_matches(block, found)
                store.refinement.ask_to_merge(block)
                store.refinement.finish(Task.MATCH, [block])
            advance()


def round_block(
    store: CatalogStore, block: int
) -> tuple[dict[int, list[Event]], list[Match], dict[str, Event]]:
    """What decides a block's matches: the picks' events in and beside it, the matches, and their parents."""
    matches = store.refinement.matches(block * BLOCK_S - _RIVALS_S, (block + 1) * BLOCK_S + _RIVALS_S)
    near: Sequence[int] = range(block - 1, block + 2) if matches else [block]
    events = {
        own: [event for event in store.events.in_block(own).values() if event.found_by != MATCH]
        for own in near
    }
    return events, matches, {name: store.events.by_id(name) for name in {match.template for match in matches}}


def _merge(store: CatalogStore, lister: Lister) -> int:
    blocks, n_matched = store.refinement.blocks(Task.MERGE), 0
    with progress("listing matches", len(blocks), "blocks") as advance:
        for run in runs_of(blocks):
            with store.transaction():
                for block in run:
                    events, matches, parents = round_block(store, block)
                    merged = lister.merged(
                        block, events, [own for own in matches if own.is_accepted], parents
                    )
                    if merged != list(store.events.in_block(block).values()):
                        store.events.replace(block, merged)
                    n_matched += sum(event.found_by == MATCH for event in merged)
                store.refinement.finish(Task.MERGE, run)
            advance(len(run))
    return n_matched
