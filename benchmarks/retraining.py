"""Experiments with models that users would train."""

import re
import shutil
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path
from statistics import mean

import inputs
import numpy as np
import obspy
from kit import ROOT, Kit, Row, quakedetect, read_rows, run, seconds, write_rows

from quakedetect.core.spans import Span, intersect, union

WHEEL_SETS = (
    "ncedc-a",
    "ncedc-b",
    "stead-a",
    "stead-b",
    "alpine-fault",
    "pacific-northwest",
    "noise-bochum",
    "noise-wellington",
)


def spans_of(rows: list[dict[str, str]], start: str, end: str) -> list[Span]:
    return union((seconds(row[start]), seconds(row[end])) for row in rows)


def length_s(spans: list[Span]) -> float:
    return sum(end - start for start, end in spans)


def from_a_wheel(kit: Kit) -> Iterator[Row]:
    """A detector trained from scratch with default settings, in a new environment, and run on test/ncedc."""
    work, sets, test = kit.fresh("wheel"), kit.data / "train", kit.data / "test/ncedc"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, "--wheel-dir", work)
    run(sys.executable, "-m", "venv", work / "env")
    run(work / "env/bin/pip", "install", *work.glob("*.whl"))
    program = work / "env/bin/quakedetect"
    for name in WHEEL_SETS:
        labels = ["--noise"] if name.startswith("noise") else ["--catalog", sets / name / "events.csv"]
        run(program, "extract", sets / name / "waveforms", *labels, "-o", work / f"{name}.h5")
    run(program, "train", *sorted(work.glob("*.h5")), "-o", work / "model.h5")
    run(program, "detect", test / "waveforms", "--model", work / "model.h5", "-o", work / "catalog")
    events = spans_of(read_rows(work / "catalog/events.csv"), "time", "end_time")
    scanned = [row for row in read_rows(work / "catalog/coverage.csv") if row["status"] == "scanned"]
    records: dict[str, list[float]] = {}
    for pick in read_rows(test / "picks.csv"):
        records.setdefault(pick["event_id"], []).append(seconds(pick["time"]))
    yield {
        "records": len(records),
        "with an event between P and S": sum(
            bool(intersect(events, [(min(t), max(t))])) for t in records.values()
        ),
        "share of time in events": round(length_s(events) / length_s(spans_of(scanned, "start", "end")), 2),
    }


def noise_tuning(kit: Kit) -> Iterator[Row]:
    """Fine-tuning on the first half of the Raspberry Shake noise; picks on its second half."""
    source, regions = kit.data / "test/noise-raspberry-shake/waveforms", kit.data / "test/regions"
    traces = sorted(obspy.read(source / "*Z.*", headonly=True), key=lambda trace: trace.stats.starttime)
    elapsed = np.cumsum([len(trace) for trace in traces])
    index = int(np.searchsorted(elapsed, elapsed[-1] / 2))
    middle = traces[index].stats.endtime - (elapsed[index] - elapsed[-1] / 2) / 100
    first = inputs.changed(kit, "shake-first", source, inputs.between(middle - 1e8, middle))
    second = inputs.changed(kit, "shake-second", source, inputs.between(middle, middle + 1e8))
    features, tuned = kit.work / "features.h5", kit.work / "model.h5"
    quakedetect("extract", first, "--noise", "-o", features)
    quakedetect("train", features, "--init", kit.model, "-o", tuned)
    threshold = 0.0
    for name, model in (("bundled", kit.model), ("fine-tuned", tuned)):
        out, _ = kit.detect(second, "--model", model, *kit.config({"scan": {"pick_threshold": 0.02}}))
        scores = sorted((float(pick["probability"]) for pick in read_rows(out / "picks.csv")), reverse=True)
        threshold = threshold or scores[:30][-1]
        out, _ = kit.detect(regions / "waveforms", "--model", model)
        score = kit.score("picks", out / "picks.csv", regions / "picks.csv")
        yield {"model": name, "threshold": threshold, "noise picks": sum(s >= threshold for s in scores)} | {
            f"regions {phase} F1": score[phase]["f1"] for phase in "PS"
        }


def _third(row: dict[str, str]) -> int:
    """Records of one event, which the blast set names EVENT_RECORD, fall in the same third."""
    return zlib.crc32(re.sub(r"^(ci\d+)_.*", r"\1", row["event_id"]).encode()) % 3


def part_of(kit: Kit, name: str, thirds: Collection[int], kind: str = "") -> Path:
    """The files and labels of some thirds of a set; with `kind`, of that type alone."""

    def make(out: Path) -> None:
        rows = read_rows(kit.data / name / "events.csv")
        rows = [row for row in rows if _third(row) in thirds and kind in row["type"]]
        write_rows(out / "events.csv", rows)
        for row in rows:
            shutil.copy(kit.data / name / "waveforms" / f"{row['event_id']}.mseed", out)

    return kit.made(f"{Path(name).name}-{''.join(map(str, sorted(thirds)))}-{kind}", make)


def _named(kit: Kit, labelled: Path, waveforms: Path, model: Path) -> Counter[str]:
    """For each label, the type of the longest event within it or the minute after its time."""
    events = read_rows(kit.detect(waveforms, "--model", model)[0] / "events.csv")
    names: Counter[str] = Counter()
    for label in read_rows(labelled / "events.csv"):
        start = seconds(label.get("time") or label["start"])
        span = (start, seconds(label["end"]) if "end" in label else start + 60)
        overlaps = [
            (length_s(intersect(spans_of([e], "time", "end_time"), [span])), e["type"]) for e in events
        ]
        longest_s, name = max(overlaps, default=(0, ""))
        names[name if longest_s else "missed"] += 1
    return names


def classes(kit: Kit) -> Iterator[Row]:
    """Each third of the events is scanned by a model fine-tuned on the rest. A missed event is wrong."""
    forms = {
        "as recorded": obspy.Stream,
        "50 Hz verticals": lambda s: inputs.at_rate(50)(inputs.vertical_only(s)),
    }
    forms_by_weight = {1: list(forms), 0: ["as recorded"]}
    rivals, work = ("train/ncedc-b", "classes/blasts"), kit.fresh("classes")

    def extracted(part: Path, new: str) -> Path:
        config = kit.config({"labels": {"types": {"earthquake": "earthquake", "*": new}}})
        out = work / f"{part.name}.h5"
        quakedetect("extract", part, "--catalog", part / "events.csv", "--no-background", *config, "-o", out)
        return out

    earthquakes = [
        extracted(part_of(kit, f"train/{name}", range(3), "earthquake"), "earthquake")
        for name in ("ncedc-a", "stead-b")
    ]
    for new, name, kind, others in (
        ("landslide", "classes/landslides", "", earthquakes),
        ("blast", "classes/blasts", "blast", earthquakes[:1]),
    ):
        named: dict[tuple[str, str, int], Counter[str]] = defaultdict(Counter)
        for third in range(3):
            own = extracted(part_of(kit, name, {0, 1, 2} - {third}), new)
            tests = {new: part_of(kit, name, [third], kind)}
            tests |= {rival: part_of(kit, rival, [third], "earthquake") for rival in rivals}
            for weight, own_forms in forms_by_weight.items():
                # The check is left out, as it cannot change a model that has new classes.
                config = kit.config({"train": {"check": 0, "event_type_weight": weight}})
                quakedetect("train", own, *others, "--init", kit.model, *config, "-o", work / "model.h5")
                for (label, part), form in product(tests.items(), own_forms):
                    waveforms = inputs.changed(kit, f"{part.name} {form}", part, forms[form])
                    named[label, form, weight] += _named(kit, part, waveforms, work / "model.h5")
        for weight, own_forms in forms_by_weight.items():
            for rival, form in product(rivals, own_forms):
                pairs = (new, named[new, form, weight]), ("earthquake", named[rival, form, weight])
                yield {
                    "class": new,
                    "event_type_weight": weight,
                    "against earthquakes of": f"{Path(rival).name}, {form}",
                    "right": " and ".join(f"{counts[truth]} of {counts.total()}" for truth, counts in pairs),
                    "missed": " and ".join(str(counts["missed"]) for _, counts in pairs),
                    "balanced accuracy": round(mean(c[truth] / c.total() for truth, c in pairs), 3),
                    "of those found": round(mean(c[t] / (c.total() - c["missed"]) for t, c in pairs), 3),
                }
