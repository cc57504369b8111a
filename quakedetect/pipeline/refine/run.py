"""What the steps of one run of `refine` share."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from quakedetect.config import CatalogSettings
from quakedetect.core.codes import Site
from quakedetect.core.events import BLOCK_S, Event, padded
from quakedetect.core.records import NO_TRIGGERS
from quakedetect.core.spans import Span, cells, union
from quakedetect.core.tables import Table, between
from quakedetect.events.job import EventJob
from quakedetect.outputs.tables import scanned_spans
from quakedetect.pipeline.context import Context
from quakedetect.pipeline.event_stage import event_job, make_events
from quakedetect.pipeline.learnt import refined
from quakedetect.pipeline.refinement_stage import apply_refinement
from quakedetect.pipeline.scan_stage import scan
from quakedetect.refining.catalog import event_columns
from quakedetect.runtime.progress import counted, log
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.history import PLAIN_COLUMNS, History, Tally, Unfinished

# On a server's core. They serve only to tell the user what to expect.
EVENT_CPU_S, _STATION_HOUR_CPU_S = 0.02, 0.05


class Declined(Exception):
    """A step has found that it cannot help, and has changed nothing. The text says why."""


@dataclass
class Run:
    plain: Context  # with the user's own model and settings
    state: Unfinished
    problems: list[str] = field(default_factory=list)

    @property
    def store(self) -> CatalogStore:
        return self.plain.store

    @property
    def context(self) -> Context:
        """With what has been learnt so far."""
        return refined(self.plain)

    @contextmanager
    def keeping(self, *lines: str) -> Iterator[None]:
        """A transaction that ends one part of a step. After a kill, the step goes on from its next part."""
        with self.store.transaction():
            if not self.store.refinement.get(History):
                self.store.refinement.put(History(event_columns(self.store, *PLAIN_COLUMNS)))
            yield
            self.state.n_parts_done += 1
            self.state.lines += lines
            self.store.refinement.put(self.state)

    def tally(self) -> Tally:
        return Tally.of(event_columns(self.store, "latitude", "rms_s", "horizontal_error_km"))

    def announce(self, work: str, cpu_s: float) -> None:
        """Say what is about to be done, and roughly how long it will take."""
        minutes = cpu_s / self.plain.workers.count / 60
        log.info("%s; %s", work, f"roughly {minutes:.0f} minutes" if minutes >= 1.5 else "a minute or less")

    def scan_cpu_s(self) -> float:
        """Roughly what it costs to scan the whole archive and make its events."""
        hours = sum(end - start for own in self.scanned().values() for start, end in own) / 3600
        return _STATION_HOUR_CPU_S * hours + EVENT_CPU_S * self.store.events.count(np.inf)[0]

    def scanned(self) -> dict[Site, list[Span]]:
        """When each station has been scanned."""
        return scanned_spans(self.store)

    def scanned_blocks(self) -> list[int]:
        spans = union(span for own in self.scanned().values() for span in own)
        return sorted({block for span in spans for block in cells(*span, BLOCK_S)})

    def remake_events(self) -> None:
        self.store.events.make_stale(span for own in self.scanned().values() for span in own)

    def rescan(self) -> None:
        for site, spans in self.scanned().items():
            self.store.files.change_pending(site, add=spans)

    def settle(self) -> None:
        """Do all the work that waits in the time that the catalog covers."""
        context, spans = self.context, union(span for own in self.scanned().values() for span in own)
        if spans:
            scanned = scan(context, (spans[0][0], spans[-1][1]))
            self.problems += scanned.problems
            if scanned.kept_earlier_results:
                log.warning("where waveforms have left the archive, their picks stay as they were")
        make_events(context)
        apply_refinement(context)

    def associated(
        self, trials: Sequence[tuple[int, Table]], settings: CatalogSettings
    ) -> Iterator[list[Event]]:
        """For each block and table of picks, the located events. Nothing is stored."""

        def jobs() -> Iterator[EventJob]:
            for block, picks in trials:
                job = event_job(self.plain, range(block, block + 1))
                own, sizer = between(picks, *padded(block, block)), replace(job.sizer, waveforms={})
                yield replace(job, picks=own.copy, triggers=NO_TRIGGERS, sizer=sizer, settings=settings)

        results = self.plain.workers.run_in_order(operator.call, jobs())
        for [result] in counted(results, "associating on trial", len(trials), "blocks"):
            yield [event for event in result.events if event.origin.latitude is not None]
