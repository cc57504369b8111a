"""Locations, chance events and magnitudes on real networks, with default settings."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import inputs
import numpy as np
import obspy
from kit import Kit, Row, read_rows, seconds

from quakedetect.core.geography import distance_km

JULY_7 = ("networks/ridgecrest-july-7", "train/ridgecrest-boreholes")
SEVEN_STATIONS = ("CCC", "CLC", "JRC2", "MPM", "SLA", "SRT", "WRC2")
EAST_OF_GRANADA = ("EMUR", "ELOR", "TLOR", "ETOB", "EZAR")
N_SEEDS = 5
ORIGIN_FIGURES = {
    "epicentre km": "epicentre_km",
    "depth km": "depth_km",
    "in ellipse": "in_ellipse",
    "in depth interval": "in_depth",
    "semi-major km": "median_major_km",
    "depth interval km": "median_depth_error_km",
}


def _copy(kit: Kit, folders: Sequence[Path], only: Sequence[str], seed: int | None) -> Path:
    """Some stations' waveforms. With a seed, each station's are rotated in time by an amount of its own."""

    def make(out: Path) -> None:
        paths = [path for folder in folders for path in inputs.files_in(folder / "waveforms")]
        stream, rng = sum(map(obspy.read, paths), obspy.Stream()), np.random.default_rng(seed)
        for station in only or sorted({trace.stats.station for trace in stream}):
            own, share = stream.select(station=station), 0 if seed is None else rng.uniform()
            start, end = min(t.stats.starttime for t in own), max(t.stats.endtime for t in own)
            cut = start + round(share * (end - start))
            head, tail = own.slice(endtime=cut - 1e-3, nearest_sample=False), own.slice(cut)
            for part, shift_s in ((head, round(end - cut) + 1), (tail, -round(cut - start))):
                for trace in part:
                    trace.stats.starttime += shift_s
            inputs.save(tail + head, out / f"{station}.mseed")

    return kit.made("-".join(map(str, [*(folder.name for folder in folders), len(only), seed])), make)


def catalog_of(
    kit: Kit, sets: Sequence[str], only: Sequence[str] = (), seed: int | None = None, *options: object
) -> Path:
    """The events.csv of a fresh scan of some sets together."""
    folders = [kit.data / name for name in sets]
    stations = [word for folder in folders for word in ("--stations", folder / "stations.csv")]
    return kit.detect(_copy(kit, folders, only, seed), *stations, *options)[0] / "events.csv"


def origins(kit: Kit) -> Iterator[Row]:
    """Median errors, and the share of reference origins inside the stated 90% regions."""
    for sets, references in (
        (("networks/amatrice",), ("events.csv",)),
        (JULY_7, ("relocated.csv", "events.csv")),
        (("test/ridgecrest",), ("events.csv",)),
    ):
        found = catalog_of(kit, sets)
        for reference in references:
            score = kit.score("origins", found, kit.data / sets[0] / reference)
            row = {
                "reference": f"{sets[0]}/{reference}",
                "paired": f"{score['paired']} of {score['reference']}",
            }
            yield row | {name: score[key] for name, key in ORIGIN_FIGURES.items()}


def hard_origins(kit: Kit) -> Iterator[Row]:
    """Deep, regional and outside earthquakes, each beside the nearest event that is listed."""
    for name, only in (
        ("networks/antilles", ()),
        ("networks/alaska-2009", ()),
        ("networks/granada", ()),
        ("networks/granada", EAST_OF_GRANADA),
        ("packaged/grsn", ()),
    ):
        events = read_rows(catalog_of(kit, (name,), only))
        for truth in read_rows(kit.data / name / "events.csv"):
            event = min(events, key=lambda own: abs(seconds(own["time"]) - seconds(truth["time"])))
            row: dict[str, object] = {
                "set": f"{name}, five stations" if only else name,
                "event": truth["time"][:16],
            }
            if event["latitude"]:
                places = (float(own[key]) for own in (event, truth) for key in ("latitude", "longitude"))
                row |= {
                    "km off": round(float(distance_km(*places)), 1),
                    "semi-major km": round(float(event["horizontal_error_km"]), 1),
                    "km too deep": round(float(event["depth_km"]) - float(truth["depth_km"]), 1),
                    "depth interval km": round(float(event["depth_error_km"]), 1),
                }
            yield row | {"flags": event["flags"]}


def chance(kit: Kit) -> Iterator[Row]:
    """Located events in the real data, and with each station's data rotated in time, for five seeds."""
    for label, sets, only in (
        ("ridgecrest-july-7", JULY_7[:1], ()),
        ("seven of its stations", JULY_7[:1], SEVEN_STATIONS),
        ("hengill", ("train/hengill",), ()),
        ("amatrice", ("networks/amatrice",), ()),
    ):
        real, *rotated = (
            sum(bool(event["latitude"]) for event in read_rows(catalog_of(kit, sets, only, seed)))
            for seed in (None, *range(N_SEEDS))
        )
        yield {"set": label, "real": real, "rotated": rotated, "share": f"{np.mean(rotated) / real:.1%}"}


def small_magnitudes(kit: Kit) -> Iterator[Row]:
    """ML of Amatrice's tiny events, against one measured with ObsPy alone."""
    folder = kit.data / "networks/amatrice"
    out, _ = kit.detect(folder / "waveforms", "--stations", folder / "stations")
    check = [kit.data.parent / "tools/magnitudes.py", out, folder / "waveforms", *folder.glob("stations/*")]
    yield json.loads(subprocess.check_output([sys.executable, *check]))
