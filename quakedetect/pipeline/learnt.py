"""Putting what `refine` has learnt to work in a run, and keeping the folder's copies of it."""

from dataclasses import replace
from pathlib import Path

import msgspec

from quakedetect.models.model import load_model
from quakedetect.pipeline.context import Context
from quakedetect.pipeline.own_files import keep_file
from quakedetect.refining.learnt import Adapted, Calibration
from quakedetect.scanning.scanner import Scanner
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.database import ADAPTED_FILE, CALIBRATION_FILE


def refined(plain: Context) -> Context:
    """The context of the user's model and settings, with what `refine` has put in their place."""
    store, scanner, settings = plain.store, plain.scanner, plain.settings
    if adapted := store.refinement.get(Adapted):
        scanner = Scanner(load_model(ADAPTED_FILE, adapted.model_file), settings.scan)
    if calibration := store.refinement.get(Calibration):
        settings = msgspec.structs.replace(settings, catalog=calibration.ground.applied(settings.catalog))
    return replace(plain, scanner=scanner, settings=settings)


def write_learnt_files(store: CatalogStore, folder: Path) -> None:
    """Keep the files that other folders can be given in step with the store."""
    adapted, calibration = store.refinement.get(Adapted), store.refinement.get(Calibration)
    keep_file(store, folder, ADAPTED_FILE, adapted.model_file if adapted else None)
    keep_file(
        store, folder, CALIBRATION_FILE, calibration.ground.as_config().encode() if calibration else None
    )
