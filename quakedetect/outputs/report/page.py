"""The report command: one HTML page that needs nothing but a browser."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from quakedetect.config import Settings
from quakedetect.core.events import BLOCK_PADDING_S, MATCH
from quakedetect.core.spans import ALL_TIME, DAY_S
from quakedetect.core.times import iso
from quakedetect.inputs.stations import Stations
from quakedetect.models.model import load_model
from quakedetect.outputs.csv import refuse_catalog_name
from quakedetect.outputs.frames import event_frame
from quakedetect.outputs.report import overview
from quakedetect.outputs.report.refinement import comparison_figure
from quakedetect.outputs.report.sections import Sections
from quakedetect.outputs.report.style import as_data_url, styled
from quakedetect.outputs.rows import Row, events_with_picks
from quakedetect.outputs.tables import days_of, pick_table, scanned_spans
from quakedetect.runtime.files import begins_with, check_output, replacing
from quakedetect.runtime.progress import log
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.database import MODEL_FILE
from quakedetect.store.history import History
from quakedetect.store.opening import reading

_SHOWN = 4  # record sections of each kind
_STEPS_SHOWN = 4  # as many as one whole run of refine takes
_OUR_PAGES = rb"<!doctype html>.*<title>Catalog .*Automatic results"


def write_report(folder: Path, output: Path) -> None:
    """Draw the catalog in `folder` on one page."""
    refuse_catalog_name(folder, output)
    check_output(output, "report", begins_with(_OUR_PAGES))
    with reading(folder) as store, styled():
        content = _content(store, folder)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("quakedetect.outputs.report", ""), autoescape=True
    )
    with replacing(output) as partial:
        partial.write_text(templates.get_template("page.html").render(content), encoding="utf-8")
    log.info("wrote %s", output)


def _content(store: CatalogStore, folder: Path) -> dict[str, Any]:
    events, scanned = event_frame(store), scanned_spans(store)
    times = [
        *events["time"].agg(["min", "max"]).dropna(),
        *(t for own in scanned.values() for t in (own[0][0], own[-1][1])),
    ]
    span = (min(times, default=0), max(times, default=0) + 1)
    # Without magnitudes, an event's reach and duration say most about its size.
    sized = events.assign(duration_s=events["end_time"] - events["time"])
    largest = sized.sort_values(["magnitude", "n_stations", "duration_s"], ascending=False).head(_SHOWN)
    doubtful = (
        events.drop(largest.index)
        .query(f"found_by != {MATCH!r}")  # these have no probability, and have passed a test of their own
        .sort_values(["probability", "n_stations"], na_position="first", kind="stable")
        .head(_SHOWN)
    )
    features = load_model(folder / MODEL_FILE, store.model_file()).features
    stations = Stations([*store.stations().epochs, *store.header_stations().epochs])
    sections = Sections(store, features, (store.settings() or Settings()).waveforms, stations)
    figures = {
        "Map": overview.map_figure(events, sections.stations),
        "Events over time": overview.history_figure(events, span) if len(events) else None,
        "Scanned time": overview.coverage_figure(scanned, span) if scanned else None,
    }
    return {
        "name": folder.resolve().name,
        "period": [iso(time)[:16].replace("T", " ") for time in span],
        "totals": {
            "events": len(events),
            "located": int(events["latitude"].notna().sum()),
            "picks": sum(len(pick_table(store, *day)) for day in days_of(store, ALL_TIME)),
            "stations": len(scanned),
            "station-days": round(
                sum(end - start for own in scanned.values() for start, end in own) / DAY_S, 2
            ),
        },
        "types": events["type"].value_counts().head(20).to_dict(),
        "figures": {title: as_data_url(figure) for title, figure in figures.items() if figure},
        "refinement": _refinement(store),
        "groups": {
            "Largest events": _cards(largest, sections),
            "Most doubtful events": _cards(doubtful, sections),
        },
    }


def _refinement(store: CatalogStore) -> dict[str, Any] | None:
    if not (history := store.refinement.get(History)):
        return None
    # Later events have no earlier state to be compared with.
    after = store.events.events(-np.inf, history.plain["time"].max(initial=0) + BLOCK_PADDING_S)
    figure = comparison_figure(history.plain, after)
    return {"image": figure and as_data_url(figure), "gains": history.gains[-_STEPS_SHOWN:]}


def _cards(events: pd.DataFrame, sections: Sections) -> list[Row]:
    cards = []
    for event_id, time in zip(events["event_id"], events["time"]):
        near = events_with_picks(sections.store, (time, time + 1))
        rows = next(rows for rows in near if rows.event["event_id"] == event_id)
        figure = sections.figure(rows.event, rows.picks)
        cards.append(rows.event | {"image": figure and as_data_url(figure)})
    return cards
