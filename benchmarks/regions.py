"""Picks in regions that a model has never seen, and what fine-tuning does to a model."""

import os
from collections.abc import Iterator
from pathlib import Path

import inputs
import obspy
from kit import QUAKEDETECT, ROOT, Kit, Row, quakedetect, read_rows, run, seconds, write_rows

# The time by which each set's P and S picks are known to be early.
DELAYS_S = {"muara-laboh": {"P": 0, "S": 0.1}, "bardarbunga": {"P": 0.06, "S": 0}}
LEFT_OUT_NOISE = "noise-wghs"


def left_out_model(kit: Kit) -> Path:
    """The bundled model's recipe, without three of its sets. It takes as long as `make model`."""

    def make(out: Path) -> None:
        recipe = (ROOT / "configs/bundled/build.sh", kit.data / "train", kit.work / "bundled-features")
        path = f"PATH={QUAKEDETECT.parent}{os.pathsep}{os.environ['PATH']}"
        run("env", path, *recipe, out / "model.h5", *DELAYS_S, LEFT_OUT_NOISE)

    return kit.made("left-out", make) / "model.h5"


def _picks(kit: Kit, name: str, model: Path | str) -> Path:
    return kit.detect(kit.data / name / "waveforms", "--model", model)[0] / "picks.csv"


def _f1(kit: Kit, name: str, found: Path) -> str:
    score = kit.score("picks", found, kit.data / name / "picks.csv")
    return " / ".join(f"{score[phase]['f1']:.3f}" for phase in "PS")


def unseen_regions(kit: Kit) -> Iterator[Row]:
    """F1 for P and S on sets that were left out, and coverage once each set's known delay is removed."""
    row = {"picker": "quakedetect, built without these sets"}
    for name, delays_s in DELAYS_S.items():
        found = _picks(kit, f"train/{name}", left_out_model(kit))
        later = [
            pick | {"time": str(obspy.UTCDateTime(pick["time"]) + delays_s[pick["phase"]])}
            for pick in read_rows(kit.data / "train" / name / "picks.csv")
        ]
        score = kit.score("picks", found, write_rows(kit.work / "later.csv", later))
        row[name] = _f1(kit, f"train/{name}", found)
        row[f"{name} coverage"] = " / ".join(f"{score[phase]['coverage']:.3f}" for phase in "PS")
    noise = f"train/{LEFT_OUT_NOISE}"
    yield row | {f"picks in {LEFT_OUT_NOISE}": len(read_rows(_picks(kit, noise, left_out_model(kit))))}
    for peer in ("PhaseNet", "volpick"):
        row, found = {"picker": peer}, kit.work / "peer.csv"
        for name in DELAYS_S:
            kit.peer("pick.py", peer.lower(), kit.data / "train" / name / "waveforms", found, "--records")
            row[name] = _f1(kit, f"train/{name}", found)
        kit.peer("pick.py", peer.lower(), kit.data / noise / "waveforms", found)
        yield row | {f"picks in {LEFT_OUT_NOISE}": len(read_rows(found))}


def forgetting(kit: Kit) -> Iterator[Row]:
    """Default fine-tuning on muara-laboh alone: F1 for P and S, and picks in the test noise."""
    folder, features, tuned = kit.data / "train/muara-laboh", kit.work / "features.h5", kit.work / "model.h5"
    labels = ("--catalog", folder / "events.csv", "--picks", folder / "picks.csv")
    quakedetect("extract", folder / "waveforms", *labels, "-o", features)
    for name, start in (("bundled", kit.model), ("built without muara-laboh", left_out_model(kit))):
        quakedetect("train", features, "--init", start, "-o", tuned)
        for state, model in (("before", start), ("after", tuned)):
            sets = ("train/muara-laboh", "test/ncedc", "test/regions")
            yield (
                {"model": name, "fine-tuning": state}
                | {Path(own).name: _f1(kit, own, _picks(kit, own, model)) for own in sets}
                | {"noise picks": len(read_rows(_picks(kit, "test/noise-raspberry-shake", model)))}
            )


def incomplete_catalog(kit: Kit) -> Iterator[Row]:
    """Fine-tuning on half of ridgecrest-boreholes, whose catalog lacks most events; scans of the rest."""
    folder, features, tuned = (
        kit.data / "train/ridgecrest-boreholes",
        kit.work / "features.h5",
        kit.work / "model.h5",
    )
    stations, listed = ("--stations", folder / "stations.csv"), read_rows(folder / "events.csv")
    middle = obspy.UTCDateTime((seconds(listed[0]["time"]) + seconds(listed[-1]["time"])) / 2)
    spans = {"first": (middle - 1e6, middle), "second": (middle, middle + 1e6)}
    halves = {
        half: inputs.changed(kit, f"boreholes-{half}", folder / "waveforms", inputs.between(*span))
        for half, span in spans.items()
    }
    unguarded = {"labels": {"complete": True}, "train": {"keep_old_if_worse": False}}

    def scanned(half: str, name: str, model: Path | str) -> Row:
        out, _ = kit.detect(halves[half], *stations, "--model", model)
        events = read_rows(out / "events.csv")
        located = sum(bool(event["latitude"]) for event in events)
        counts = {"events": len(events), "located": located, "picks": len(read_rows(out / "picks.csv"))}
        return {"half scanned": half, "model": name} | counts

    for taught, held_out in (("first", "second"), ("second", "first")):
        yield scanned(held_out, "bundled", kit.model)
        for name, settings in (("fine-tuned", {}), ("fine-tuned with both safeguards off", unguarded)):
            options = (*stations, *kit.config(settings), "-o", features)
            quakedetect("extract", halves[taught], "--catalog", folder / "events.csv", *options)
            quakedetect("train", features, "--init", kit.model, *kit.config(settings), "-o", tuned)
            yield scanned(held_out, name, tuned)
