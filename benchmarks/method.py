"""The multi-window method against its alternatives, and each of our departures from it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean

import h5py
import inputs
import numpy as np
import obspy
from kit import Kit, Row, quakedetect, read_rows, seconds, write_rows
from retraining import length_s, part_of, spans_of
from scipy import signal

from quakedetect.core.spans import intersect
from quakedetect.models.model import Model, load_model, save_model
from quakedetect.training.batches import reading_features
from quakedetect.training.calibration import BagPredictions

TREMOR_RECORD_S = 1500


def _urban_noise(kit: Kit, held_out: bool) -> np.ndarray:
    """One half of a station's samples (3, n), in the order E, N, Z."""
    noise = obspy.read(kit.data / "train/noise-wellington/waveforms/*").merge(fill_value="interpolate")
    station = noise.select(station="STN11").sort().split().filter("highpass", freq=0.5)
    ground = np.array([np.concatenate([t.data for t in station.select(component=c)]) for c in "ENZ"])
    return np.array_split(ground, 2, axis=1)[held_out]


def _save(samples: np.ndarray, start: obspy.UTCDateTime, path: Path) -> None:
    header = {"station": "A", "starttime": start, "sampling_rate": 100}
    inputs.save(
        obspy.Stream([obspy.Trace(row, header | {"channel": f"HH{c}"}) for row, c in zip(samples, "ENZ")]),
        path,
    )


def _planted(kit: Kit, held_out: bool) -> Path:
    """Recorded earthquakes added to urban noise, 240 s apart; the sides share neither events nor noise."""

    def make(out: Path) -> None:
        rng, side, labels = (
            np.random.default_rng(0),
            part_of(kit, "train/ncedc-a", [0] if held_out else [1, 2]),
            [],
        )
        ground = _urban_noise(kit, held_out)
        for number, label in enumerate(read_rows(side / "events.csv")):
            event = obspy.read(side / f"{label['event_id']}.mseed").sort().detrend().taper(0.1)
            quake = np.array([trace.data for trace in event.filter("highpass", freq=1)])
            samples = ground[:, rng.integers(ground.shape[1] - 24000) :][:, :24000].copy()
            gain = samples.std() * np.exp(rng.uniform(np.log(4), np.log(40))) / np.abs(quake).max()
            samples[3 - len(quake) :, 9000 : 9000 + quake.shape[1]] += gain * quake
            start = inputs.FIRST_DAY + 1000 * number
            _save(samples, start, out / f"{number}.mseed")
            lag_s = start + 90 - event[0].stats.starttime
            labels.append({end: seconds(label[end]) + lag_s for end in ("start", "end")})
        write_rows(out / "events.csv", labels)

    return kit.made(f"planted-{held_out}", make)


def _tremor(kit: Kit, held_out: bool) -> Path:
    """40 simulated tremors in urban noise: 3 to 15 minutes of a narrow band that swells and fades."""

    def make(out: Path) -> None:
        rng, ground, labels = np.random.default_rng(int(held_out)), _urban_noise(kit, held_out), []
        for number in range(40):
            samples = ground[:, rng.integers(ground.shape[1] - 100 * TREMOR_RECORD_S) :][
                :, : 100 * TREMOR_RECORD_S
            ].copy()
            duration_s, centre_hz = int(rng.integers(180, 900)), rng.uniform(1.5, 6)
            band = signal.butter(2, (0.75 * centre_hz, 1.25 * centre_hz), "band", fs=100, output="sos")
            swell = np.exp(signal.resample(rng.normal(0, 0.6, duration_s // 30), 100 * duration_s))
            shaking = signal.sosfilt(band, rng.normal(size=(3, 100 * duration_s)))
            shaking *= swell * signal.windows.tukey(100 * duration_s, 0.2) / shaking.std()
            samples[:, 30000 : 30000 + 100 * duration_s] += rng.uniform(0.5, 2) * samples.std() * shaking
            start = inputs.FIRST_DAY + 3000 * number
            _save(samples, start, out / f"{number}.mseed")
            labels.append(
                {"start": start.timestamp + 300, "end": start.timestamp + 300 + duration_s, "type": "tremor"}
            )
        write_rows(out / "events.csv", labels)

    return kit.made(f"tremor-{held_out}", make)


def _widened(kit: Kit, side: Path, slack_s: float) -> Path:
    """A feature file of one side's recordings, with each label widened both ways."""
    features = kit.work / f"{side.name}-{slack_s}.h5"
    labels = [
        row | {"start": float(row["start"]) - slack_s, "end": float(row["end"]) + slack_s}
        for row in read_rows(side / "events.csv")
    ]
    config = kit.config(
        {"extract": {"augmented": 0, "validation_fraction": 0}, "labels": {"guard_s": 30, "complete": True}}
    )
    quakedetect(
        "extract", side, "--catalog", write_rows(kit.work / "loose.csv", labels), *config, "-o", features
    )
    return features


def _recall(model: Model, test: Path) -> float:
    with reading_features([test]) as bags:
        predictions = BagPredictions.of(
            model.detector, bags.stream("detector", False, model.classes), model.features
        )
    return predictions.recall(np.quantile(predictions.scores[predictions.is_noise], 0.99))


def loose_labels(kit: Kit) -> Iterator[Row]:
    """Recall at 1% of noise bags passed, mean of three seeds, as the training labels are widened.

    "On time" must fire within the event's true span. "Near" may fire within 35 s, and its noise lies beyond.
    """

    def recalls(method: str, features: Path, tests: dict[str, Path]) -> dict[str, object]:
        models, config = [], kit.config({"train": {"detector": {"updates": 600}}})
        for seed in range(3):
            quakedetect("train", features, "--seed", seed, *config, "-o", kit.work / "model.h5")
            models.append(load_model(kit.work / "model.h5"))
        return {
            f"{method}, {name}": round(mean(_recall(m, test) for m in models), 2)
            for name, test in tests.items()
        }

    for events, side, slacks_s in (
        ("earthquakes", _planted, (0, 5, 15, 30, 60)),
        ("tremor", _tremor, (0, 180)),
    ):
        tests = {"on time": _widened(kit, side(kit, True), 0), "near": _widened(kit, side(kit, True), 35)}
        for slack_s in slacks_s:
            features = _widened(kit, side(kit, False), slack_s)
            row = {"events": events, "labels": f"±{slack_s} s"} | recalls("max-C_k", features, tests)
            with h5py.File(features, "r+") as file:  # the same windows, each a bag of its own
                bags = file["detector/training"].pop("bags")[()]
                singles = np.repeat(bags, bags["size"])
                singles["size"] = 1
                file["detector/training/bags"] = singles
            yield row | recalls("every window", features, tests)


def long_events(kit: Kit) -> Iterator[Row]:
    """The bundled model, fine-tuned on the simulated tremor, and a scan of other such tremor."""
    taught, held_out = _tremor(kit, False), _tremor(kit, True)
    features, tuned = kit.work / "features.h5", kit.work / "model.h5"
    truths = [(float(row["start"]), float(row["end"])) for row in read_rows(held_out / "events.csv")]
    for is_split in (False, True):
        config = kit.config({"extract": {"split_long_events": is_split}})
        quakedetect("extract", taught, "--catalog", taught / "events.csv", *config, "-o", features)
        quakedetect("train", features, "--init", kit.model, "-o", tuned)
        events = read_rows(kit.detect(held_out, "--model", tuned)[0] / "events.csv")
        rows = [spans_of([event], "time", "end_time") for event in events if event["type"] == "tremor"]
        inside = [bool(intersect(row, truths)) for row in rows]
        yield {
            "split_long_events": is_split,
            f"found of {len(truths)}": sum(any(intersect(row, [truth]) for row in rows) for truth in truths),
            "rows for them": sum(inside),
            "share of their time": round(
                sum(length_s(intersect(row, truths)) for row in rows) / length_s(truths), 2
            ),
            "false rows": inside.count(False),
        }


def phase_bags(kit: Kit) -> Iterator[Row]:
    """Recall of P and S on other sets, behind a detector that learnt from stead-b and simulations."""
    folder, features, trained = kit.data / "train/stead-b", kit.work / "features.h5", kit.work / "model.h5"
    for per_phase in (True, False):
        training = {"detector": {"updates": 3000}, "picker": {"updates": 1}}
        config = kit.config({"extract": {"bag_per_phase": per_phase, "simulated": 5000}, "train": training})
        quakedetect("extract", folder / "waveforms", "--picks", folder / "picks.csv", *config, "-o", features)
        quakedetect("train", features, *config, "-o", trained)
        save_model(replace(load_model(trained), picker=load_model(kit.model).picker), trained)
        row: dict[str, object] = {"bag_per_phase": per_phase}
        for name in ("ncedc-a", "uturuncu", "bardarbunga"):
            out, _ = kit.detect(kit.data / "train" / name / "waveforms", "--model", trained)
            score = kit.score("picks", out / "picks.csv", kit.data / "train" / name / "picks.csv")
            row[name] = " / ".join(f"{score[phase]['recall']:.2f}" for phase in "PS")
        yield row
