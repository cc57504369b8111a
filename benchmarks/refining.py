"""What `refine` gains and costs, with default settings. Run by `make refining`."""

import shutil
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import planting
from kit import Kit, Row, main, quakedetect, read_rows, run, seconds
from locations import JULY_7, N_SEEDS, ORIGIN_FIGURES, catalog_of

from quakedetect.core.geography import KM_PER_DEGREE


def _n_located(events: Path) -> int:
    return sum(bool(event["latitude"]) for event in read_rows(events))


def relocation(kit: Kit) -> Iterator[Row]:
    """Before and after `--only relocate`, by the same measures as the plain origins."""
    names = {"relative epicentre km": "relative_epicentre_km", **ORIGIN_FIGURES}
    for sets, reference in (
        (JULY_7, "relocated.csv"),
        (JULY_7[:1], "relocated.csv"),
        (("networks/amatrice",), "events.csv"),
    ):
        events = catalog_of(kit, sets)
        for state in ("plain", "relocated"):
            if state == "relocated":
                kit.refine(events.parent, "--only", "relocate")
            score = kit.score("origins", events, kit.data / sets[0] / reference)
            row = {"set": " + ".join(sets), "catalog": state, "located": _n_located(events)}
            yield row | {name: score[key] for name, key in names.items()}


def adaptation(kit: Kit) -> Iterator[Row]:
    """`--only adapt`; then, with its model, the events in rotated data and the picks in urban noise."""
    for sets in (JULY_7[:1], JULY_7, ("networks/amatrice",), ("train/hengill",)):
        events = catalog_of(kit, sets)
        row: dict[str, object] = {"set": " + ".join(sets), "located": _n_located(events)}
        row["CPU s"] = round(kit.refine(events.parent, "--only", "adapt").cpu_s)
        row["adapted"] = _n_located(events)
        if (events.parent / "adapted.h5").exists():
            model = ("--model", shutil.copy(events.parent / "adapted.h5", kit.work))
            row["rotated"] = [_n_located(catalog_of(kit, sets, (), seed, *model)) for seed in range(N_SEEDS)]
            noise, _ = kit.detect(kit.data / "test/noise-raspberry-shake/waveforms", *model)
            row["noise picks"] = len(read_rows(noise / "picks.csv"))
        yield row


def _half_found(copies: list[dict[str, str]], times: np.ndarray) -> float:
    """The size at which half are found, from the share that is missed over the evenly spread sizes."""
    # An event without a location is listed at its first onset.
    lags_s = times - np.array([[seconds(copy["time"])] for copy in copies])
    missed = 1 - ((lags_s > -2) & (lags_s < 10)).any(axis=1).mean()
    step = planting.SIZES[1] - planting.SIZES[0]
    return round(planting.SIZES[0] - step / 2 + missed * step * len(planting.SIZES), 2)


def planted(kit: Kit) -> Iterator[Row]:
    """The size, in magnitude units, at which half of the planted events are listed; and false additions."""
    source = kit.data / JULY_7[0]
    archive = planting.planted_archive(kit, source / "waveforms", catalog_of(kit, JULY_7[:1]))
    copies = read_rows(archive / "planted.csv")
    origins = np.array([seconds(copy["time"]) for copy in copies])
    for network, options in (
        ("14 stations", ("--stations", source / "stations.csv")),
        ("14 stations, no coordinates", ()),
        ("one station", ("--include", "*.CLC.*")),
    ):
        folder, _ = kit.detect(archive / "waveforms", *options)
        row: dict[str, object] = {"network": network}
        for state in ("detect", "match"):
            if state == "match":
                kit.refine(folder, "--only", "match")
            events = [e for e in read_rows(folder / "events.csv") if seconds(e["time"]) > origins[0] - 60]
            row[state] = _half_found(copies, np.array([seconds(e["time"]) for e in events]))
        # A planted stretch holds the smaller events that overlapped its own, and those are not false.
        starts_s, ends_s = (
            np.array([[seconds(e[name])] for e in events if e["found_by"] == "match"]) - origins
            for name in ("time", "end_time")
        )
        is_planted = ((ends_s > planting.CUT_S[0]) & (starts_s < planting.CUT_S[1])).any(axis=1)
        yield row | {"added": len(is_planted), "false": int((~is_planted).sum())}


def quiet_day(kit: Kit) -> Iterator[Row]:
    """What templates from one busy hour find in a later day of noise alone, and what `detect` then costs."""
    source = kit.data / JULY_7[0]
    noise = planting.quiet_day(kit, source / "waveforms")
    for network, options in (("14 stations", ()), ("one station", ("--include", "*.CLC.*"))):
        folder, _ = kit.detect(source / "waveforms", "--stations", source / "stations.csv", *options)
        kit.refine(folder, "--only", "match")
        before = sum(event["found_by"] == "match" for event in read_rows(folder / "events.csv"))
        cost = quakedetect("detect", source / "waveforms", noise, "-o", folder)
        after = sum(event["found_by"] == "match" for event in read_rows(folder / "events.csv"))
        yield {"network": network, "added in the hour": before, "in the day": after - before, **cost.cells()}


def all_steps(kit: Kit) -> Iterator[Row]:
    """Before and after all of `refine`."""
    for sets in (("test/ridgecrest",), JULY_7, ("networks/amatrice",)):
        events, cells = catalog_of(kit, sets), {}
        for state in ("plain", "refined"):
            if state == "refined":
                cells = kit.refine(events.parent).cells()
            score = kit.score("events", events, kit.data / sets[0] / "events.csv")
            yield {
                "set": " + ".join(sets),
                "catalog": state,
                "events": score["found"],
                "located": score["located"],
                "matched": f"{score['matched']} of {score['reference']}",
                "epicentre km": score["median_epicentre_km"],
                **cells,
            }


def matching_cost(kit: Kit) -> Iterator[Row]:
    """100 templates on the test Ridgecrest beside EQcorrscan, and on two days of its stations' data."""
    if not kit.eqcorrscan_python:
        sys.exit("give --eqcorrscan")
    source, theirs = kit.data / "test/ridgecrest", kit.work / "eqcorrscan.csv"
    events = catalog_of(kit, ("test/ridgecrest",))
    script = kit.data.parent / "peers/match.py"
    costs = {"EQcorrscan": run(kit.eqcorrscan_python, script, source / "waveforms", events.parent, theirs)}
    costs["quakedetect"] = kit.refine(events.parent, "--only", "match", "--templates", 100)
    for (name, cost), found in zip(costs.items(), (theirs, events)):
        score = kit.score("events", found, source / "events.csv")
        yield {"matcher": name, "events": score["found"], "matched": score["matched"], **cost.cells()}
    folder, _ = kit.detect(kit.archive(), "--stations", source / "stations.csv")
    cost = kit.refine(folder, "--only", "match", "--templates", 100)
    yield {"matcher": "quakedetect, eight station-days", **cost.cells()}


def relocation_cost(kit: Kit) -> Iterator[Row]:
    """`--only relocate` on simulated picks, with the true errors and the share within the stated ones."""
    for n_events in (2000, 20_000):
        truth = planting.simulated_folder(folder := kit.fresh("simulated"), n_events)
        kit.refine(folder, "--undo")  # which makes the plain events
        before = _errors(folder, truth)
        cost = kit.refine(folder, "--only", "relocate")
        yield {"events": n_events, "catalog": "plain", **before}
        yield {"events": n_events, "catalog": "relocated", **_errors(folder, truth), **cost.cells()}


def _errors(folder: Path, truth: np.ndarray) -> Row:
    events = [event for event in read_rows(folder / "events.csv") if event["latitude"]]
    times = np.array([seconds(event["time"]) for event in events])
    names = ("latitude", "longitude", "depth_km", "relative_horizontal_error_km", "relative_depth_error_km")
    found = np.array([[float(event[name] or "nan") for name in names] for event in events])
    true = truth[(truth[1:, 0] - np.diff(truth[:, 0]) / 2).searchsorted(times), 1:]
    errors_km = (found[:, :3] - true) * [KM_PER_DEGREE, KM_PER_DEGREE, 1]
    relative_km = errors_km - np.median(errors_km, axis=0)
    sizes_km = np.column_stack([np.hypot(*relative_km.T[:2]), np.abs(relative_km[:, 2])])
    is_inside = (sizes_km <= found[:, 3:])[np.isfinite(found[:, 3])]
    return {
        "located": len(events),
        "depth km": np.median(np.abs(errors_km[:, 2])).round(2),
        "relative epicentre km": np.median(sizes_km[:, 0]).round(2),
        "relative depth km": np.median(sizes_km[:, 1]).round(2),
        "within relative errors": is_inside.mean(axis=0).round(2).tolist() if len(is_inside) else "",
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(relocation, adaptation, planted, quiet_day, all_steps, matching_cost, relocation_cost)
