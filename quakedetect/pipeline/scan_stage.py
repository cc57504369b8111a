"""Scanning the pending spans. Each result is committed together with the progress that it stands for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from quakedetect.core.codes import Channel, Site
from quakedetect.core.records import DEAD_SENSOR, Coverage, ScanResult
from quakedetect.core.spans import DAY_S, Span, intersect, split
from quakedetect.core.times import iso
from quakedetect.pipeline.context import Context
from quakedetect.runtime.progress import progress
from quakedetect.scanning.job import ScanJob
from quakedetect.scanning.scanner import Scanner
from quakedetect.store.picks import PackedPages, packed_pages
from quakedetect.waveforms.remedies import unusable_data
from quakedetect.waveforms.station import StationData

_JOB_S = DAY_S / 2  # the most that a kill can cost each worker
_JOB_OVERHEAD_S = 1800  # any job costs about as much as this much data
_HOUR_S = 3600


@dataclass
class ScanSummary:
    scanned_s: float = 0
    n_picks: int = 0
    n_bridged_gaps: int = 0
    kept_earlier_results: bool = False  # somewhere, because their waveforms have left the archive
    problems: list[str] = field(default_factory=list)
    # These two are named once for each day of data, lest cron mail them at every run.
    dead_channels: set[Channel] = field(default_factory=set)
    unusable_stations: list[str] = field(default_factory=list)  # each with its cause


class _Job(NamedTuple):
    """A `ScanJob` without its scanner, whose model is too large to send with each."""

    site: Site
    span: Span
    data: StationData


def pending_spans(context: Context, wanted: Span) -> list[tuple[Site, Span]]:
    """What is still to be scanned within `wanted`, in pieces of one job each."""
    return [
        (site, part)
        for site, span in context.store.files.pending()
        for part in split(intersect([span], [wanted]), _JOB_S)
    ]


def has_work(context: Context, wanted: Span) -> bool:
    """Whether any instrument has data that are still to be scanned."""
    return any(
        context.station_data(site, *span).instruments()[0] for site, span in pending_spans(context, wanted)
    )


def scan(context: Context, wanted: Span) -> ScanSummary:
    """Scan the pending spans within `wanted` into the store. What fails stays pending, and is named."""
    context.archive.update_neighbours(pending_spans(context, wanted))
    spans, stage = pending_spans(context, wanted), _Stage(context, ScanSummary())
    if spans and context.workers.processes:
        context.scanner.warm_up()
    failed = []
    with progress(
        "scanning", sum(end - start for _, (start, end) in spans) / _HOUR_S, "station-hours"
    ) as advance:
        for job, error in stage.run(_in_batches(stage.jobs(spans))):
            advance((job.span[1] - job.span[0]) / _HOUR_S)
            failed += [job] if error else []
    # Whatever went wrong should cost its own hour, not the job's half day.
    hours = [(job.site, part) for job in failed for part in split([job.span], _HOUR_S)]
    for job, error in stage.run([job] for job in stage.jobs(hours)):
        if error:
            stage.summary.problems.append(
                f"{job.site} from {iso(job.span[0])} was not scanned and stays pending: {error}"
            )
    stage.summary.unusable_stations = [
        unusable_data(row)
        for site, row in sorted(stage.unusable.items())
        if site
        not in {row.channel.site for row in context.store.scans.scanned(row.start - DAY_S, row.end + DAY_S)}
    ]
    return stage.summary


def _in_batches(jobs: Iterable[_Job]) -> Iterator[list[_Job]]:
    """Short jobs travel and are committed together."""
    batch, length_s = [], 0.0
    for job in jobs:
        batch.append(job)
        length_s += job.span[1] - job.span[0] + _JOB_OVERHEAD_S
        if length_s >= _JOB_S / 2:
            yield batch
            batch, length_s = [], 0.0
    if batch:
        yield batch


def _scan_batch(scanner: Scanner, jobs: list[_Job]) -> list[tuple[ScanResult, PackedPages]]:
    results = [ScanJob(*job, scanner)() for job in jobs]
    return [(result, packed_pages(job.span, result)) for job, result in zip(jobs, results)]


@dataclass(frozen=True)
class _Stage:
    context: Context
    summary: ScanSummary
    unusable: dict[Site, Coverage] = field(default_factory=dict)  # an example for each station that has any

    def jobs(self, spans: Iterable[tuple[Site, Span]]) -> Iterator[_Job]:
        """A job for each span that has data. The others are settled on the spot."""
        scanner = self.context.scanner
        for site, (start, end) in spans:
            data = self.context.station_data(site, start - scanner.padding_s, end + scanner.padding_s)
            job = _Job(site, (start, end), data)
            if data.archive.within(start, end).holdings:
                yield job
            else:
                with self.context.store.transaction():
                    self._keep(job, ScanResult())

    def run(self, batches: Iterable[list[_Job]]) -> Iterator[tuple[_Job, Exception | None]]:
        """Yield each job when its result is stored, or with its failure."""
        for jobs, results in self.context.workers.run(partial(_scan_batch, self.context.scanner), batches):
            if isinstance(results, Exception):
                yield from ((job, results) for job in jobs)
                continue
            with self.context.store.transaction():
                for job, (result, packed) in zip(jobs, results):
                    self._keep(job, result, packed)
            yield from ((job, None) for job in jobs)

    def _keep(self, job: _Job, result: ScanResult, packed: PackedPages | None = None) -> None:
        store, summary = self.context.store, self.summary
        absent = self.context.archive.absent_spans(job.site, job.span, self.context.settings.waveforms)
        self._note_skips(job, result)
        changed = store.scans.replace(job.site, job.span, result, absent, packed)
        store.events.make_stale(changed)
        store.refinement.ask_to_match(changed)
        store.files.change_pending(job.site, done=[job.span])
        scanned = intersect([(row.start, row.end) for row in result.coverage if not row.reason], [job.span])
        summary.scanned_s += sum(end - start for start, end in scanned)
        summary.n_picks += int((~result.picks["is_weak"]).sum())
        summary.n_bridged_gaps += result.n_bridged_gaps
        summary.kept_earlier_results |= any(absent.values())
        summary.problems += [f"{path}: has damaged records" for path in result.damaged_paths]

    def _note_skips(self, job: _Job, result: ScanResult) -> None:
        """Keep the skips that matter and that the store does not yet have for this day."""
        if rows := [row for row in result.coverage if row.reason == DEAD_SENSOR or unusable_data(row)]:
            stored = self.context.store.scans.coverage(int(job.span[0] // DAY_S))
            known = {(row.channel, row.reason) for row in stored}
            for row in (row for row in rows if (row.channel, row.reason) not in known):
                if row.reason == DEAD_SENSOR:
                    self.summary.dead_channels.add(row.channel)
                else:
                    self.unusable.setdefault(job.site, row)
