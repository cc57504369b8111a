"""Fine-tuning must never hand back a model that is worse, and must say truly what it did."""

import re

import h5py
import numpy as np
import pytest
from helpers import MIDNIGHT, Quake, fails, network, recording, run, save, write

from quakedetect import detect_stream
from quakedetect.models.model import load_model, save_model

SIZES = (3, 5, 8, 15, 40)
QUAKES = [Quake(MIDNIGHT + 50 + 100 * n, n % 7 - 3, n % 4, size=SIZES[n % 5]) for n in range(30)]
QUICK = "detector: {updates: 150}, picker: {updates: 100, batch_bags: 96}, replay: 100, check: 100"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return save(network(MIDNIGHT, 3000, QUAKES, "AB"), tmp_path_factory.mktemp("archive"))


def extract(archive, folder, *options, labels=""):
    config = f"{{extract: {{augmented: 100, validation_fraction: 0.4}}, labels: {{{labels}}}}}"
    run("extract", archive, *options, "-c", write(folder / "extract.yaml", config), "-o", folder / "f.h5")
    return folder / "f.h5"


def fine_tune(features, settings=QUICK, start="bundled"):
    model, config = features.with_name("tuned.h5"), features.with_name("train.yaml")
    said = run("train", features, "--init", start, "-c", write(config, f"train: {{{settings}}}"), "-o", model)
    return model, said.out


def pick_table(path, quakes, late_s=0.0):
    lines = [
        f"e{n},{name},{phase},{time + late_s}"
        for n, quake in enumerate(quakes)
        for name in "AB"
        for phase, time in zip("PS", quake.onsets(name))
    ]
    return write(path, "\n".join(["event_id,station,phase,time", *lines]))


def n_events(model):
    return len(detect_stream(recording("C", MIDNIGHT, 3000, QUAKES, seed=7), model=model).events)


def counts(said, trial, kind):
    """The numbers that `train` prints: found before and after, labelled, and false before and after."""
    line = re.search(rf"{trial}, old model -> new model:\n(?:  .*\n)*?  {kind}: (.*)", said)[1]
    return list(map(int, re.findall(r"\d+", line)))


def test_a_catalog_that_lacks_most_events_costs_none_of_them(archive, tmp_path):
    catalog = write(tmp_path / "events.csv", f"time\n{QUAKES[4].time}\n{QUAKES[19].time}")
    unguarded = f"{QUICK}, keep_old_if_worse: false"
    model, _ = fine_tune(extract(archive, tmp_path, "--catalog", catalog), unguarded)
    assert n_events(model) >= n_events("bundled") >= 24

    # The control: told that the catalog is complete, the same training unlearns them.
    features = extract(archive, tmp_path, "--catalog", catalog, labels="complete: true")
    assert n_events(fine_tune(features, unguarded.replace("replay: 100", "replay: 0"))[0]) < 21


def test_events_without_noise_do_not_make_the_detector_eager(archive, tmp_path):
    catalog = write(tmp_path / "events.csv", "\n".join(["time", *(str(quake.time - 50) for quake in QUAKES)]))
    features, false = extract(archive, tmp_path, "--catalog", catalog, "--no-background"), {}
    unguarded = "check: 150, keep_old_if_worse: false"
    for name, settings in (
        ("held", f"detector: {{updates: 150}}, replay: 200, {unguarded}"),
        ("no replay", f"detector: {{updates: 150}}, replay: 0, {unguarded}"),
    ):
        *_, before, false[name] = counts(fine_tune(features, settings)[1], "simulated check", "detections")
    assert false["held"] <= 1.5 * before + 5 < false["no replay"]


def test_earthquakes_that_are_called_noise_leave_the_old_detector_in_place(archive, tmp_path):
    features = extract(archive, tmp_path, "--noise")
    model, said = fine_tune(features, "detector: {updates: 150, learning_rate: 0.05}, replay: 0, check: 100")
    assert "detector: WORSE on the simulated check; the old one is kept" in said
    assert load_model(model).digest() == load_model("bundled").digest()
    found_before, found_after, *_ = counts(said, "simulated check", "detections")
    assert found_before == found_after > 50


def test_wrong_picks_leave_the_old_picker_in_place(archive, tmp_path):
    picks = pick_table(tmp_path / "picks.csv", QUAKES, late_s=-9)
    settings = "detector: {updates: 1}, picker: {updates: 150, learning_rate: 0.05}, replay: 0, check: 100"
    model, said = fine_tune(extract(archive, tmp_path, "--picks", picks, labels="complete: true"), settings)
    assert re.search("picker: WORSE on the .*; the old one is kept", said)
    for old, new in zip(*(load_model(m).picker.network.parameters for m in ("bundled", model)), strict=True):
        np.testing.assert_array_equal(old, new)


@pytest.fixture(scope="module")
def picked(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("picked")
    return extract(archive, folder, "--picks", pick_table(folder / "picks.csv", QUAKES))


def test_a_gain_is_counted_on_the_held_out_recordings(picked, tmp_path):
    deaf = load_model("bundled")
    deaf.detector.weights[-1][:], deaf.detector.biases[-1][:] = 0, 2
    save_model(deaf, tmp_path / "deaf.h5")
    settings = "detector: {updates: 150, learning_rate: 0.02}, picker: {updates: 1}, replay: 0, check: 0"
    model, said = fine_tune(picked, settings, tmp_path / "deaf.h5")
    assert "detector: better; the new one is used\n" in said
    # Two fifths of the minutes are held out, and each earthquake has four picks.
    found_before, found_after, labelled, *_ = counts(said, "held-out recordings", "picks")
    assert found_before == 0 and 36 <= labelled <= 60 and labelled % 4 == 0 and found_after > 0.8 * labelled
    assert n_events(model) >= 24


def test_a_model_that_learnt_nothing_is_called_no_better_and_keeps_its_pair_network(picked):
    idle = "{updates: 1, learning_rate: 1.0e-9}"
    model, said = fine_tune(picked, f"detector: {idle}, picker: {idle}, replay: 0, check: 50")
    assert "detector: NO BETTER" in said and "picker: NO BETTER" in said
    for old, new in zip(*(load_model(m).picker.pair.parameters for m in ("bundled", model)), strict=True):
        np.testing.assert_allclose(old, new, atol=0.01)
    assert load_model(model).detection_threshold == load_model("bundled").detection_threshold


@pytest.mark.parametrize(
    ("setting", "key"),
    [
        ("detector: {layers: [{width: 9}]}", "detector.layers"),
        ("picker: {layers: []}", "picker.layers"),
        ("onset_components: 5", "onset_components"),
        ("pair_components: 1", "pair_components"),
        ("pair_covariance: isotropic", "pair_covariance"),
    ],
)
def test_another_shape_is_refused_and_not_ignored(picked, tmp_path, setting, key):
    config = write(tmp_path / "c.yaml", f"train: {{{setting}}}")
    message = fails("train", picked, "--init", "bundled", "-c", config, "-o", tmp_path / "model.h5")
    assert f"train.{key} differs from the model bundled" in message


def test_the_models_own_shape_may_be_stated(picked):
    shape = "layers: [{width: 64}, {width: 48}]"
    fine_tune(
        picked,
        f"detector: {{updates: 1, {shape}}}, picker: {{updates: 1}}, onset_components: 3, replay: 0, "
        "check: 0",
    )


def test_damage_to_a_held_out_recording_is_noticed_before_training(picked, tmp_path):
    with h5py.File(picked) as file:
        place = file["recordings/0/steps"].id.get_chunk_info(0).byte_offset + 1000
    content = bytearray(picked.read_bytes())
    content[place] ^= 0xFF
    (tmp_path / "damaged.h5").write_bytes(content)
    message = fails("train", tmp_path / "damaged.h5", "--init", "bundled", "-o", tmp_path / "model.h5")
    assert "is not a feature file, or is damaged" in message
