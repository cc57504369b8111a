"""Making the events of the stale blocks again, from the stored picks and triggers."""

import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from quakedetect.core.codes import Site
from quakedetect.core.events import BLOCK_S, padded
from quakedetect.core.spans import Span, union
from quakedetect.core.times import iso
from quakedetect.errors import QuakeDetectError
from quakedetect.events.assembly import ModelTraits
from quakedetect.events.detections import with_continuations
from quakedetect.events.job import EventJob
from quakedetect.events.magnitude.ground_motion import Obstacle
from quakedetect.events.magnitude.sizing import Sizer
from quakedetect.pipeline.context import Context
from quakedetect.pipeline.diagnosis import Diagnosis
from quakedetect.runtime.progress import log, progress, some
from quakedetect.store.refinement import Task

# A job of many blocks reads each page of picks once. Its size is in blocks times stations.
_JOB_SIZE, _FEWEST_JOBS_PER_WORKER = 300, 2
_BRIEF_GAP_S = 1.0  # a station that is silent for no longer counts as working


class EventSummary(NamedTuple):
    n_events: int
    n_located: int


def make_events(context: Context) -> EventSummary:
    """Replace the events of every stale block, say what seems wrong, and count the events made."""
    store, blocks = context.store, context.store.events.stale_blocks()
    if not blocks:
        return EventSummary(0, 0)
    n_events, n_located, unplaced = 0, 0, set[str]()
    unsized, diagnosis = Counter[Obstacle](), Diagnosis.of(store)
    with progress("making events", len(blocks), "blocks") as advance:
        for job, results in context.workers.run(operator.call, _jobs(context, blocks)):
            if isinstance(results, Exception):
                start = iso(job.blocks[0] * BLOCK_S)
                raise QuakeDetectError(
                    f"could not make the events from {start} ({results!r}); run again to retry"
                ) from results
            with store.transaction():
                store.refinement.ask(Task.RELATE, job.blocks)
                for block, result in zip(job.blocks, results):
                    store.events.replace(block, result.events)
                    diagnosis.add(block, result)
                    unsized += result.unsized
                    n_events += len(result.events)
                    n_located += sum(event.origin.latitude is not None for event in result.events)
            unplaced |= {
                str(site)
                for site, spans in job.working.items()
                if not job.stations.position(site, spans[0][0], spans[-1][1])
            }
            advance(len(job.blocks))
    if unplaced and any(epoch.is_placed for epoch in context.stations.epochs):
        log.warning(
            "scanned, but missing from the station metadata and so not used to locate: %s",
            some(sorted(unplaced)),
        )
    _explain_blank_magnitudes(context, unsized)
    diagnosis.conclude(store)
    return EventSummary(n_events, n_located)


def _explain_blank_magnitudes(context: Context, unsized: Counter[Obstacle]) -> None:
    for obstacle, count in unsized.most_common():
        if obstacle == Obstacle.NO_RESPONSE and not any(epoch.response for epoch in context.stations.epochs):
            log.info("no magnitudes, as the station metadata have no responses; give StationXML")
        else:
            # Cron need not mail what nobody can mend.
            say = log.warning if obstacle in (Obstacle.NOT_COUNTS, Obstacle.NO_RESPONSE) else log.info
            say("%d located events have no magnitude: %s", count, obstacle.value)


def _jobs(context: Context, blocks: Sequence[int]) -> Iterator[EventJob]:
    """Jobs of consecutive blocks."""
    fair_share = -(-len(blocks) // (_FEWEST_JOBS_PER_WORKER * context.workers.count))
    first = 0
    while first < len(blocks):
        n_stations = len(_working(context, *padded(blocks[first], blocks[first])))
        longest = max(1, min(fair_share, _JOB_SIZE // max(n_stations, 1), len(blocks) - first))
        length = next(n for n in range(longest, 0, -1) if blocks[first + n - 1] == blocks[first] + n - 1)
        yield event_job(context, range(blocks[first], blocks[first] + length))
        first += length


def _working(context: Context, start: float, end: float) -> dict[Site, list[Span]]:
    """When each station, or each node of an array, was scanned within a span."""
    by_station, found = defaultdict(list), defaultdict(list)
    for row in context.store.scans.scanned(start, end):
        by_station[row.channel.site].append(row)
    for site, rows in by_station.items():
        nodes = context.stations.nodes(site, start, end)
        for row in rows:
            found[site._replace(node=nodes.get(row.channel.location, ""))].append(
                (max(row.start, start), min(row.end, end))
            )
    return {site: union(spans, _BRIEF_GAP_S) for site, spans in sorted(found.items())}


def event_job(context: Context, blocks: range) -> EventJob:
    """The job for some consecutive blocks, from what the store has."""
    store, model, (start, end) = context.store, context.scanner.model, padded(blocks[0], blocks[-1])
    working, settings = _working(context, start, end), context.settings.catalog
    sites = sorted({site._replace(node="") for site in working})
    stations = context.stations.only(sites, start, end)
    measurable = {
        site: context.station_data(site, start, end)
        for site in sites
        if settings.waveform_units != "counts"
        or any(epoch.response for epoch in stations.at(site, start, end))
    }
    nodes = {station: data.by_node() for station, data in measurable.items()}
    # A station whose files have left the archive is kept, for what was measured there before.
    waveforms = {
        site: nodes[station].get(site.node, measurable[station])
        for site in working
        if (station := site._replace(node="")) in measurable
    }
    earlier = list(store.events.station_magnitudes(start, end).values())
    traits = ModelTraits(
        model.picker is not None, model.features.hop_frames * model.features.frame_s, model.classes[1]
    )
    triggers = with_continuations(store.scans.triggers, start, end, traits.hop_s)
    sizer = Sizer(waveforms, stations, earlier, settings)
    return EventJob(
        blocks, store.scans.packed_picks(start, end), triggers, working, stations, sizer, traits, settings
    )
