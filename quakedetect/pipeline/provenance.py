"""A folder remembers how it was made. This compares a run's model, settings and metadata with that."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from quakedetect.config import ScanSettings, Settings, differences
from quakedetect.core.codes import Site, SiteIndex
from quakedetect.core.spans import DAY_S, Span
from quakedetect.errors import InputError
from quakedetect.inputs.config_file import settings_from
from quakedetect.inputs.station_files import StationPaths, check_conflicts, read_stations, stations_digest
from quakedetect.inputs.stations import Stations
from quakedetect.models.model import Model, load_model, model_bytes
from quakedetect.pipeline.own_files import keep_file
from quakedetect.pipeline.station_changes import mark_changed_stations
from quakedetect.refining.learnt import Adapted, Anchors, Calibration, Ground
from quakedetect.runtime.progress import log, some
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.database import MODEL_FILE


@dataclass(frozen=True)
class Provenance:
    """What a run works with: what it was given, and the folder's own for the rest."""

    store: CatalogStore
    folder: Path
    model: Model
    copy_is_foreign: bool  # the folder's model file is this model, but somebody else put it there
    settings: Settings
    stations: Stations
    stations_digest: str | None  # of the files that they came from, if these differ from the last ones

    @classmethod
    def of(
        cls,
        store: CatalogStore,
        folder: Path,
        model_name: str | None,
        config: Mapping[str, Any],
        station_paths: StationPaths,
        rescan: bool,
    ) -> Provenance:
        """Raises InputError where the run would mix results of different models or scan settings."""
        stored = store.settings()
        settings = settings_from(config, base=stored)
        model, copy_is_foreign = _choose_model(store, folder / MODEL_FILE, model_name)
        if stored and not rescan:
            changes = differences(_scan_settings(stored), _scan_settings(settings))
            if store.model_digest() != model.digest():
                changes.insert(
                    0, f"the model: {model_name or folder / MODEL_FILE} is not the one it was scanned with"
                )
            if changes:
                raise InputError(
                    f"this run differs from those that made {folder} in {'; '.join(changes)}. "
                    "Undo that, choose another folder, or add --rescan to scan everything again"
                )
        digest = stations_digest(station_paths, settings)
        if digest in (None, store.note("stations digest")):
            return cls(store, folder, model, copy_is_foreign, settings, store.stations(), None)
        stations = read_stations(station_paths, settings)
        return cls(store, folder, model, copy_is_foreign, settings, stations, digest)

    def adopt(self, rescan: bool, remake_events: bool) -> None:
        """Make these the folder's own, say what changed, and mark the work that the changes call for."""
        store, before = self.store, self.store.settings()
        if self.stations.conflicts:
            check_conflicts(self.stations, self._days_of_conflicting_stations())
        changes = (
            [] if before is None else differences(_result_settings(before), _result_settings(self.settings))
        )
        with store.transaction():
            dropped = self._drop_outdated(before) if before else []
            if before and store.model_digest() != self.model.digest():
                changes.insert(0, "the model")
            if store.model_digest() != self.model.digest() or store.model_file() is None:
                store.set_model(self.model.digest(), model_bytes(self.model))
            if rescan:
                for site, day in store.files.station_days():
                    store.files.change_pending(site, add=[(day * DAY_S, (day + 1) * DAY_S)])
            if rescan or remake_events or (before and before.catalog != self.settings.catalog):
                store.events.make_stale((row.start, row.end) for row in store.scans.coverage())
            if self.stations_digest:
                changes += self._adopt_stations(self.stations_digest)
            store.set_settings(self.settings)
            (store.outputs.release if self.copy_is_foreign else store.outputs.claim)([MODEL_FILE])
        if before and changes:
            log.warning(
                "changed since the last run, and applied to all of %s: %s", self.folder, "; ".join(changes)
            )
        if dropped:
            log.warning("that drops %s; run refine again", ", and ".join(dropped))
        if not self.copy_is_foreign:
            keep_file(store, self.folder, MODEL_FILE, store.model_file())

    def _drop_outdated(self, before: Settings) -> list[str]:
        """Drop and name what `refine` made of a model or a ground that the user has now replaced."""
        outdated: dict[type, str] = {}
        if self.store.model_digest() != self.model.digest():
            outdated[Adapted] = "the adapted model"
        if Ground.of(before.catalog) != Ground.of(self.settings.catalog):
            outdated |= {Calibration: "the fitted ground", Anchors: "the relative locations"}
        return [name for kind, name in outdated.items() if self.store.refinement.drop(kind)]

    def _days_of_conflicting_stations(self) -> dict[Site, list[Span]]:
        """The days on which they have data that the settings select."""
        conflicting = SiteIndex(conflict.site for conflict in self.stations.conflicts)
        days: dict[Site, list[Span]] = defaultdict(list)
        for site, day in self.store.files.station_days():
            span = (day * DAY_S, (day + 1) * DAY_S)
            if conflicting.find(site.network, site.station) and any(
                holding.channel.is_selected(self.settings.waveforms)
                for holding in self.store.files.holdings_at(site, *span)
            ):
                days[site].append(span)
        return days

    def _adopt_stations(self, digest: str) -> list[str]:
        """New metadata make their stations' events again, and rescan where they turn or part sensors."""
        store, before = self.store, self.store.stations()
        store.set_stations(self.stations)
        store.set_note("stations digest", digest)
        changed = Stations(set(self.stations.epochs) ^ set(before.epochs))
        if not changed:
            return []
        rescanned = sorted(
            map(str, mark_changed_stations(store, before, self.stations, self.settings.waveforms))
        )
        names = some(sorted({str(epoch.channel.site) for epoch in changed.epochs}))
        return [f"the metadata of {names}" + (f", which scans {some(rescanned)} again" if rescanned else "")]


def _scan_settings(settings: Settings) -> Settings:
    """Those that bear on picks and triggers."""
    scan = msgspec.structs.replace(settings.scan, chunk_s=ScanSettings().chunk_s)
    return Settings(waveforms=settings.waveforms, scan=scan)


def _result_settings(settings: Settings) -> Settings:
    """Those that bear on any result."""
    return msgspec.structs.replace(_scan_settings(settings), catalog=settings.catalog)


def _choose_model(store: CatalogStore, copy: Path, name: str | None) -> tuple[Model, bool]:
    """The model to scan with, and whether `copy` is somebody else's file of it, which must be left alone."""
    digest, content, is_ours = store.model_digest(), store.model_file(), store.outputs.is_ours(MODEL_FILE)
    own = load_model(copy, content) if content else None
    found = None  # what is in the copy's place, unless that is damaged
    if copy.exists():
        with suppress(InputError):
            found = own if copy.is_file() and copy.read_bytes() == content else load_model(copy)
    if found and found.digest() == digest:
        own = found = own or found
    is_foreign = copy.exists() and (not is_ours or (found is not None and found is not own))
    model = load_model(name) if name else (found if digest else None) or own or load_model("bundled")
    if digest and not (name or found or own) and model.digest() != digest:
        raise InputError(f"{copy} is missing or damaged; restore it, or give the model with --model")
    if is_foreign and not (found and found.digest() == model.digest()):
        raise InputError(
            f"{copy} is another model, which this run would overwrite; move it or choose another folder"
        )
    return model, is_foreign
