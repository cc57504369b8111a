"""Thresholds and intervals, against scores and errors that are known beforehand."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import MIDNIGHT, Quake, network, rows, run, save, seconds, write
from scipy import special, stats

from quakedetect.config import FeatureSettings
from quakedetect.dataset.bags import Bag, BagGroup, BagSource
from quakedetect.dataset.feature_file import writing_features
from quakedetect.models.model import Model, Picker, load_model, save_model
from quakedetect.network.layers import Network
from quakedetect.network.mixture import MixtureHead
from quakedetect.training.batches import reading_features
from quakedetect.training.calibration import calibrate_intervals
from quakedetect.training.views import to_float32

IDLE = "{updates: 1, learning_rate: 1.0e-9}"  # leaves a network as it was


def feature_file(path, *groups):
    with writing_features(path, FeatureSettings()) as writer:
        for group in groups:
            writer.add(group)
    return path


def fine_tune(features, start, folder, more=""):
    """Calibrate a model again, without changing its detector or picker."""
    config = write(
        folder / "train.yaml", f"train: {{detector: {IDLE}, picker: {IDLE}, replay: 0, check: 0, {more}}}"
    )
    said = run("train", features, "--init", start, "-c", config, "-o", folder / "tuned.h5").out
    return folder / "tuned.h5", said


def detected_picks(waveforms, model, folder):
    run("detect", waveforms, "--model", model, "--workers", 1, "-o", folder)
    return rows(folder / "picks.csv")


@pytest.mark.parametrize(
    ("days", "per_day", "previous", "expected"),
    [
        pytest.param(1, 288, 0.95, 0.9, id="a tenth may pass"),
        pytest.param(0.5, 720, 0.95, 0.75, id="a quarter may pass"),
        pytest.param(1, 2000, 0.95, 0.5, id="never below even odds"),
        pytest.param(1 / 96, 80, 0.6, 26.5 / 30, id="little noise can raise it"),
        pytest.param(1 / 96, 80, 0.95, 0.95, id="little noise cannot lower it"),
    ],
)
def test_the_threshold_lets_the_allowed_false_alarms_through(tmp_path, days, per_day, previous, expected):
    # This detector's probability of an earthquake is the logistic function of its first feature.
    detector = Network([np.float32([[-0.5, 0]])], [np.zeros(1, np.float32)], (), np.float32([-1, 1]))
    save_model(Model(FeatureSettings(), ("noise", "earthquake"), detector, previous), tmp_path / "start.h5")
    # A day is 2880 bags of ten windows 3 s apart. Their scores spread evenly from 0 to 1.
    count = round(2880 * days)
    logits = special.logit((np.arange(count) + 0.5) / count)
    bags = [Bag("noise", 0, np.float16([[logit, 1]] * 10)) for logit in logits]
    features = feature_file(
        tmp_path / "features.h5",
        BagGroup(BagSource.RECORDED, held_out=True, detector=bags),
        # Neither training bags nor copies may count.
        BagGroup(BagSource.RECORDED, held_out=False, detector=bags[-10:]),
        BagGroup(BagSource.AUGMENTED, held_out=True, detector=bags[-10:] * 10),
    )
    tuned, said = fine_tune(features, tmp_path / "start.h5", tmp_path, f"false_alarms_per_day: {per_day}")
    assert load_model(tuned).detection_threshold == pytest.approx(expected, abs=1e-3)
    assert f"in {24 * days:.2f} h of validation noise" in said


def fixed_picker(scales):
    """Its two inputs say P or S. It gives every onset's offset as normal, of mean 0 and width 0.1."""
    by_phase = np.float32([[-5, -5], [10, -5], [0, 0], [0, 0], [0, 0]])
    phases = Network([by_phase], [np.zeros(5, np.float32)], (), np.float32([-1, 1, 1]), MixtureHead(1, 1))
    pair = Network(
        [np.zeros((4, 4), np.float32)], [np.zeros(4, np.float32)], (), np.empty(0), MixtureHead(1, 2)
    )
    phases.biases[0][-1] = pair.biases[0][-1] = np.log(0.1)
    return Picker(scout=phases, network=phases, pair=pair, threshold=0.5, interval_scales=scales)


def onsets(source, count, p_sigma, s_sigma, outliers=0):
    """Pairs whose true offsets scatter normally by so many of that picker's widths, P against S."""
    errors = np.append(0.1 * stats.norm.ppf((np.arange(count) + 0.5) / count), [30] * outliers)
    bags = []
    for error in errors:
        bags.append(Bag("P", 0, np.float16([[1, 0]]), np.array([-p_sigma * error]), paired=True))
        bags.append(Bag("S", 0, np.float16([[0, 1]]), np.array([s_sigma * error])))
    return BagGroup(source, held_out=True, picker=bags)


RECORDED, AUGMENTED, SIMULATED = BagSource


@pytest.mark.parametrize(
    ("groups", "use_copies", "expected"),
    [
        # The errors of S-P scatter by 2 + 3 widths, where two independent onsets would by the root of 2.
        pytest.param([(RECORDED, 400, 2, 3)], False, (2, 3, 5 / 2**0.5), id="each phase has its own"),
        pytest.param([(RECORDED, 400, 2, 3, 100)], False, (2, 3, 5 / 2**0.5), id="other onsets are left out"),
        pytest.param([(RECORDED, 400, 0.5, 0.5)], False, (1.2, 1.2, 1.2), id="never below the least"),
        pytest.param([(RECORDED, 20, 2, 3), (AUGMENTED, 400, 2, 3)], False, (6, 7, 8), id="too few"),
        pytest.param([(AUGMENTED, 400, 2, 2), (SIMULATED, 400, 4, 4)], True, (2, 2, 8**0.5), id="copies"),
        pytest.param([(RECORDED, 400, 2, 2), (AUGMENTED, 400, 4, 4)], True, (2, 2, 8**0.5), id="records win"),
    ],
)
def test_intervals_grow_by_the_ratio_of_true_to_claimed_scatter(tmp_path, groups, use_copies, expected):
    path = feature_file(tmp_path / "features.h5", *(onsets(*group) for group in groups))
    with reading_features([path]) as features:
        picker = calibrate_intervals(
            fixed_picker(scales=(6, 7, 8)),
            features.stream("picker", held_out=True),
            to_float32,
            np.random.default_rng(0),
            use_copies,
        )
    assert picker.interval_scales == pytest.approx(expected, rel=0.02)


def test_each_scale_of_the_model_widens_its_own_interval(tmp_path):
    waveforms = save(network(MIDNIGHT, 150, [Quake(MIDNIGHT + 70)], "BCD"), tmp_path / "waveforms")
    bundled, found = load_model("bundled"), []
    for name, scales in (("narrow", (3.0, 3.0, 3.0)), ("wide", (6.0, 9.0, 12.0))):
        model = replace(bundled, picker=replace(bundled.picker, interval_scales=scales))
        save_model(model, tmp_path / f"{name}.h5")
        found.append(detected_picks(waveforms, tmp_path / f"{name}.h5", tmp_path / name))
    assert sorted(pick["phase"] for pick in found[0]) == list("PPPSSS")
    for narrow, wide in zip(*found, strict=True):
        assert wide["time"] == narrow["time"]
        for side in ("lower_s", "upper_s"):
            factor = {"P": 2, "S": 3}[narrow["phase"]]
            assert float(wide[side]) == pytest.approx(factor * float(narrow[side]), abs=0.002)
        if narrow["phase"] == "S":
            before, after = (
                float(p["s_minus_p_high_s"]) - float(p["s_minus_p_low_s"]) for p in (narrow, wide)
            )
            assert after == pytest.approx(4 * before, abs=0.005)


def test_intervals_fitted_to_scattered_picks_hold_nine_tenths_of_such_picks(tmp_path):
    rng, scatter_s = np.random.default_rng(0), 0.08
    quakes = [Quake(MIDNIGHT + 40 + 60 * n, *rng.uniform(-5, 5, 2)) for n in range(25)]
    lines = [
        f"e{n},{name},{phase},{time + rng.normal(0, scatter_s)}"
        for n, quake in enumerate(quakes)
        for name in "BCDE"
        for phase, time in zip("PS", quake.onsets(name))
    ]
    run(
        "extract",
        save(network(MIDNIGHT, 1550, quakes, "BCDE"), tmp_path / "labelled"),
        *("--picks", write(tmp_path / "picks.csv", "\n".join(["event_id,station,phase,time", *lines]))),
        *("-c", write(tmp_path / "extract.yaml", "extract: {augmented: 0, validation_fraction: 0.85}")),
        *("--workers", 1, "-o", tmp_path / "features.h5"),
    )
    tuned, _ = fine_tune(tmp_path / "features.h5", "bundled", tmp_path)

    fresh = save(network(MIDNIGHT, 650, quakes[:10], "BCDE", seed=1), tmp_path / "fresh")
    chances = {"P": [], "S": []}  # that a pick with that scatter falls inside each interval
    for pick in detected_picks(fresh, tuned, tmp_path / "catalog"):
        truths = np.array([quake.onsets(pick["station"])[pick["phase"] == "S"] for quake in quakes])
        error_s = min(seconds(pick["time"]) - truths, key=abs)
        bounds = [error_s - float(pick["lower_s"]), error_s + float(pick["upper_s"])]
        chances[pick["phase"]].append(np.ptp(stats.norm.cdf(bounds, scale=scatter_s)))
    assert min(map(len, chances.values())) >= 36
    assert [np.mean(found) for found in chances.values()] == pytest.approx([0.9, 0.9], abs=0.06)
