"""The export command: a catalog in the formats of other programs."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from quakedetect.core.codes import Site
from quakedetect.core.records import NORMAL_90
from quakedetect.core.spans import Span
from quakedetect.core.tables import table
from quakedetect.core.times import iso_all
from quakedetect.outputs.csv import as_csv, refuse_catalog_name
from quakedetect.outputs.quakeml import quakeml, standard_type
from quakedetect.outputs.rows import as_rows, events_with_picks
from quakedetect.outputs.tables import days_of, pick_table
from quakedetect.runtime.files import begins_with, check_output, replacing
from quakedetect.runtime.progress import log, some
from quakedetect.store.catalog import CatalogStore
from quakedetect.store.opening import reading

# How each of our exports begins. No other file is replaced.
_OUR_EXPORTS = (
    rb"<\?xml.*smi:local/quakedetect/catalog"
    rb"|#EventID\|[^\n]*\|EventType\n($|qd\d)"
    rb"|PUBLIC_ID qd\d"
    rb"|station_id,phase_time,phase_type,phase_score,phase_amplitude\n($|[^\n]*,\n)"
)


def export(folder: Path, name: str, span: Span, output: Path) -> None:
    """Write the part of a catalog that lies in `span`, in the format `name`."""
    refuse_catalog_name(folder, output)
    check_output(output, "export", begins_with(_OUR_EXPORTS))
    write = {"quakeml": _quakeml, "fdsn": _fdsn, "nonlinloc": _nonlinloc, "gamma": _gamma}[name]
    with (
        reading(folder) as store,
        replacing(output) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        file.writelines(write(store, span))
    log.info("wrote %s", output)


def _quakeml(store: CatalogStore, span: Span) -> Iterator[str]:
    return quakeml(events_with_picks(store, span))


def _fdsn(store: CatalogStore, span: Span) -> Iterator[str]:
    """The format is a list of origins, so it cannot hold events without a location."""
    events = store.events.events(*span)
    located = events[np.isfinite(events["latitude"])]
    if len(located) < len(events):
        log.warning(
            "%d events without a location are left out; QuakeML holds them", len(events) - len(located)
        )
    yield (
        "#EventID|Time|Latitude|Longitude|Depth/km|Author|Catalog|Contributor|ContributorID|"
        "MagType|Magnitude|MagAuthor|EventLocationName|EventType\n"
    )
    for e in as_rows(located):
        magnitude = (
            ("", "", "") if e["magnitude"] is None else (e["magnitude_type"], e["magnitude"], "quakedetect")
        )
        place = (e["latitude"], e["longitude"], "" if e["depth_km"] is None else e["depth_km"])
        cells = (
            e["event_id"],
            e["iso"][:-1],
            *place,
            "quakedetect",
            "",
            "",
            "",
            *magnitude,
            "",
            standard_type(e["type"]),
        )
        yield "|".join(map(str, cells)) + "\n"


def nonlinloc_label(site: Site, n_networks: Mapping[str, int]) -> str:
    """The station code, after the network if several have that code, and before the node of an array."""
    network = site.network if n_networks[site.station] > 1 else ""
    return "_".join(filter(None, (network, site.station, site.node)))


def _nonlinloc(store: CatalogStore, span: Span) -> Iterator[str]:
    """NLLOC_OBS: a blank line ends each event, and the error is one standard deviation."""
    # The whole catalog decides, so that a station's label is the same in the export of any span.
    n_networks = Counter(site.station for site in {channel.site for channel in store.scans.channel_days()})
    longer_labels = set()
    for event, own, *_ in events_with_picks(store, span):
        lines = []
        for pick in own:
            iso, sigma_s = pick["iso"], ((pick["lower_s"] or 0) + (pick["upper_s"] or 0)) / (2 * NORMAL_90)
            label = nonlinloc_label(Site(pick["network"], pick["station"], pick["node"]), n_networks)
            if label != pick["station"]:
                longer_labels.add(label)
            station, channel = (re.sub(r"\s", "_", code) or "?" for code in (label, pick["channel"]))
            lines.append(
                f"{station:<6} ?    {channel:<4} ? {pick['phase']:<6} ? "
                f"{iso[:10].replace('-', '')} {iso[11:13]}{iso[14:16]} "
                f"{iso[17:23]}0 GAU {sigma_s:9.2e} -1.00e+00 -1.00e+00 -1.00e+00\n"
            )
        if lines:
            yield f"PUBLIC_ID {event['event_id']}\n{''.join(lines)}\n"
    if longer_labels:
        log.warning(
            "these share a station code, so label them so in NonLinLoc too: %s", some(sorted(longer_labels))
        )


def _gamma(store: CatalogStore, span: Span) -> Iterator[str]:
    """The model's picks, claimed or not, as GaMMA does its own association. A sensor is NET.STA.LOC.HH."""
    log.info('the amplitudes are blank, so set config["use_amplitude"] = False in GaMMA')
    yield "station_id,phase_time,phase_type,phase_score,phase_amplitude\n"
    for start, end in days_of(store, span):
        picks = pick_table(store, start, end)
        picks = picks[np.isnan(picks["correlation"])]
        codes = picks[["network", "station", "location", "channel"]].tolist()
        columns = {
            "station_id": np.array([".".join(code)[:-1] for code in codes], str),
            "phase_time": np.array([time[:-1] for time in iso_all(picks["time"])], str),
            "phase_type": picks["phase"],
            "phase_score": picks["probability"],
            "phase_amplitude": "",
        }
        yield as_csv(table(columns), list(columns)).decode()
