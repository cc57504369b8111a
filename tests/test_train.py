import re
import shutil
import tracemalloc

import h5py
import numpy as np
import pytest
from helpers import (
    MIDNIGHT,
    ROOT,
    Quake,
    assert_same_picks,
    fails,
    network,
    recording,
    run,
    save,
    write,
)
from scipy import signal

from quakedetect import detect_stream
from quakedetect.config import ExtractSettings, FeatureSettings
from quakedetect.dataset.bags import Bag, BagGroup, BagSource
from quakedetect.dataset.feature_file import writing_features
from quakedetect.dataset.split import is_held_out
from quakedetect.features.windows import scout_size
from quakedetect.models.model import BUNDLED, load_model
from quakedetect.training import batches as batching

QUAKES = [
    Quake(MIDNIGHT + 60 + 200 * n, 3 * (n % 5) - 6, 2 * (n % 7) - 6, size=10 + 15 * n) for n in range(12)
]
QUICK = """
train: {detector: {updates: 150}, picker: {updates: 250, batch_bags: 96}, replay: 100, check: 50}
extract: {augmented: 150}
"""
BRIEF = "train: {detector: {updates: 2}, picker: {updates: 2}, replay: 0, check: 0}"


def extract(folder, stream, *options, config=QUICK):
    run(
        "extract",
        save(stream, folder / "waveforms"),
        *options,
        "-c",
        write(folder / "c.yaml", config),
        "-o",
        folder / "features.h5",
    )
    return folder / "features.h5"


def train(features, output, *options, config=QUICK):
    return run(
        "train", features, *options, "-c", write(output.with_suffix(".yaml"), config), "-o", output
    ).out


@pytest.fixture(scope="module")
def picked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("picked")
    lines = [
        f"e{n},{name},{phase},{time}"
        for n, q in enumerate(QUAKES)
        for name in "ABD"
        for phase, time in zip("PS", q.onsets(name))
    ]
    picks = write(folder / "picks.csv", "\n".join(["event_id,station,phase,time", *lines]))
    return extract(folder, network(MIDNIGHT, 2400, QUAKES, "ABD"), "--picks", picks)


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    return extract(
        tmp_path_factory.mktemp("noise"), recording("A", MIDNIGHT, 1200, [Quake(MIDNIGHT + 700)]), "--noise"
    )


def test_a_new_model_picks_new_data(picked, tmp_path):
    said = train(picked, tmp_path / "model.h5", "--plot", tmp_path / "curves.png")
    assert float(re.search(r"recall of earthquake: ([\d.]+) of", said)[1]) > 0.8
    assert "false alarms per station-day in" in said
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    quake = Quake(MIDNIGHT + 200, 1, 1)
    result = detect_stream(network(MIDNIGHT, 400, [quake], "CEF", seed=9), model=tmp_path / "model.h5")
    found = [(pick.station, pick.phase, pick.time.timestamp()) for pick in result.picks.itertuples()]
    assert_same_picks(
        found, [(name, *onset) for name in "CEF" for onset in zip("PS", quake.onsets(name))], 0.3
    )
    assert len(result.events) == 1


def test_the_same_seed_gives_the_same_model(picked, tmp_path):
    config = """train:
      detector: {updates: 5, optimiser: descent, layers: [{width: 7, activation: sigmoid}]}
      picker: {updates: 5}"""
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(picked, tmp_path / f"{name}.h5", "--seed", seed, config=config)
    a, b, c = (load_model(tmp_path / f"{name}.h5") for name in "abc")
    assert a.digest() == b.digest() != c.digest()
    assert (a.detector.activations, a.detector.weights[-1].shape) == (("sigmoid",), (1, 7))


def test_batches_stream_through_a_bounded_buffer(picked, monkeypatch):
    monkeypatch.setattr(batching, "_SHUFFLE_BYTES", 1 << 20)
    with batching.reading_features([picked] * 4) as features:
        stream = features.stream("picker", held_out=False)
        tracemalloc.start()
        seen, batches = 0, stream.shuffled(64, np.random.default_rng(0))
        while seen < len(stream.table):
            seen += len(next(batches))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert seen == len(stream.table)
    assert peak_bytes < picked.stat().st_size / 2


def test_fine_tuning_on_noise_alone_remembers_earthquakes_and_lists_suspects(noise, tmp_path):
    quakes = [Quake(MIDNIGHT + 60 + 90 * n, size=size) for n, size in enumerate((8, 10, 15, 20, 30, 60))]
    stream = recording("B", MIDNIGHT, 600, quakes, seed=3)

    def picks_with(model):
        picks = detect_stream(stream, model=model).picks
        return [(pick.station, pick.phase, pick.time.timestamp()) for pick in picks.itertuples()]

    said = train(noise, tmp_path / "model.h5", "--init", "bundled")
    assert re.search(r"look like unlabelled earthquakes.*\n  XX.A 2024-03-02T00:11:", said)
    planted = [("B", *onset) for quake in quakes for onset in zip("PS", quake.onsets("B"))]
    assert_same_picks(picks_with(tmp_path / "model.h5"), planted, 0.3)

    # The control: without the replay, the same training does forget.
    config = QUICK.replace("replay: 100", "replay: 0, keep_old_if_worse: false")
    train(noise, tmp_path / "forgetful.h5", "--init", "bundled", config=config)
    assert len(picks_with(tmp_path / "forgetful.h5")) <= len(planted) / 2


def test_class_weights_set_the_odds_between_classes_that_look_alike(tmp_path):
    window = np.ones((1, scout_size(FeatureSettings()) + 2), np.float16)
    detector = [Bag(label, 0, window) for label in ("noise", "earthquake")]
    picker = [Bag(label, 0, window) for label in ("noise", "P", "S")]
    with writing_features(tmp_path / "features.h5", FeatureSettings()) as writer:
        writer.add(BagGroup(BagSource.RECORDED, False, "", detector, picker))
    fitting = "layers: [], optimiser: descent, updates: 100, learning_rate: 0.2"
    config = f"""train:
      detector: {{{fitting}, class_weights: {{earthquake: 3}}}}
      picker: {{{fitting}, class_weights: {{P: 2, s: 5}}}}"""
    train(tmp_path / "features.h5", tmp_path / "model.h5", config=config)
    model, window = load_model(tmp_path / "model.h5"), window.astype(np.float32)
    # Weighted cross-entropy is least where the probabilities are in the ratio of the weights.
    assert model.detector.probabilities(window)[0] == pytest.approx([1 / 4, 3 / 4], abs=0.01)
    assert model.picker.network.probabilities(window[:, :2])[0] == pytest.approx(
        [1 / 8, 2 / 8, 5 / 8], abs=0.01
    )


def test_a_stray_earthquake_in_a_little_noise_does_not_deafen_the_detector(tmp_path):
    config = (
        "extract: {augmented: 0, validation_fraction: 0.5}\ntrain: "
        "{detector: {updates: 1}, replay: 0, check: 0, false_alarms_per_day: 80}"
    )
    held_out_minute = next(
        m for m in range(3, 9) if is_held_out(None, MIDNIGHT + 60 * m, ExtractSettings(0.5))
    )
    stream = recording("A", MIDNIGHT, 900, [Quake(MIDNIGHT + 60 * held_out_minute + 10)])
    train(
        extract(tmp_path, stream, "--noise", config=config),
        tmp_path / "model.h5",
        "--init",
        "bundled",
        config=config,
    )
    assert load_model(tmp_path / "model.h5").detection_threshold == load_model("bundled").detection_threshold


def test_the_mixtures_and_the_preference_are_settings(picked, tmp_path):
    config = """train:
      detector: {updates: 2, preference: {noise: -3}}
      picker: {updates: 2}
      onset_components: 5
      pair_components: 4
      pair_covariance: isotropic
      partner_odds: 3"""
    train(picked, tmp_path / "model.h5", config=config)
    model = load_model(tmp_path / "model.h5")
    # Each Gaussian has a weight, a mean in each dimension and one width. The picker has two class rows too.
    assert [len(n.biases[-1]) for n in (model.picker.network, model.picker.pair)] == [2 + 5 * 3, 4 * 4]
    assert model.picker.partner_odds == 3
    train(picked, tmp_path / "tuned.h5", "--init", tmp_path / "model.h5", config=BRIEF)
    assert list(load_model(tmp_path / "tuned.h5").detector.preference) == [-3, 1]
    config = write(tmp_path / "c.yaml", "train: {detector: {preference: {noise: 1}}}")
    assert "ranks no class above noise" in fails("train", picked, "-c", config, "-o", tmp_path / "model.h5")


def tremor(stream, start, length_s):
    rng, sections = np.random.default_rng(int(start)), signal.butter(4, (2, 4), "band", fs=100, output="sos")
    for trace in stream:
        shaking = signal.sosfilt(sections, rng.normal(0, 900, 100 * length_s)) * signal.windows.tukey(
            100 * length_s, 0.05
        )
        trace.data[round((start - trace.stats.starttime.timestamp) * 100) :][: len(shaking)] += (
            shaking.astype(np.int32)
        )
    return stream


def tremor_model(tmp_path, config):
    starts, stream = MIDNIGHT + 200 + 900 * np.arange(6), network(MIDNIGHT, 5400, stations="AB")
    for start in starts:
        tremor(stream, start, 500)
    text = "station,start,end,type\n" + "\n".join(
        f"{name},{start},{start + 500},Tremor" for start in starts for name in "AB"
    )
    features = extract(tmp_path, stream, "--catalog", write(tmp_path / "events.csv", text), config=config)
    said = train(
        features,
        tmp_path / "model.h5",
        "--init",
        "bundled",
        config="train: {detector: {updates: 400}, replay: 200, check: 50}",
    )
    assert "picker: kept as it was" in said
    return tmp_path / "model.h5"


def test_one_bag_for_each_long_event_teaches_a_new_class(tmp_path):
    model = tremor_model(tmp_path, "extract: {augmented: 150}")
    new = tremor(network(MIDNIGHT, 2000, [Quake(MIDNIGHT + 1700)], "AB", seed=5), MIDNIGHT + 600, 500)
    *tremors, last = detect_stream(new, model=model).events.itertuples()
    assert ({event.type for event in tremors}, last.type) == ({"tremor"}, "earthquake")
    assert all(560 < event.time.timestamp() - MIDNIGHT < 1140 for event in tremors)


def test_split_long_events_are_one_row_each_from_start_to_end(tmp_path):
    model = tremor_model(tmp_path, "extract: {augmented: 150, split_long_events: true}")
    new = tremor(network(MIDNIGHT, 4000, [Quake(MIDNIGHT + 3700)], "AB", seed=5), MIDNIGHT + 900, 2000)
    first, second = detect_stream(new, model=model).events.itertuples()
    assert (first.type, second.type) == ("tremor", "earthquake")
    assert (first.time.timestamp(), first.end_time.timestamp()) == pytest.approx(
        (MIDNIGHT + 900, MIDNIGHT + 2900), abs=40
    )


def test_the_model_carries_its_feature_settings(tmp_path):
    config = (ROOT / "configs/volcano.yaml").read_text().split("extract:")[0] + QUICK
    catalog = write(tmp_path / "events.csv", "time\n" + "\n".join(str(quake.time) for quake in QUAKES[::3]))
    features = extract(
        tmp_path, network(MIDNIGHT, 2400, QUAKES[::3], "AB"), "--catalog", catalog, config=config
    )
    assert "picker: none" in train(features, tmp_path / "model.h5")
    [event] = detect_stream(
        network(MIDNIGHT, 900, [Quake(MIDNIGHT + 400)], "CD"), model=tmp_path / "model.h5"
    ).events.itertuples()
    assert event.time.timestamp() == pytest.approx(MIDNIGHT + 404, abs=4)
    assert "features.sampling_rate_hz: 100 -> 50" in fails(
        "train", features, "--init", "bundled", "-o", tmp_path / "other.h5"
    )


def test_bad_input_leaves_the_earlier_model(picked, noise, tmp_path):
    out = shutil.copy(BUNDLED, tmp_path / "model.h5")
    other = extract(
        tmp_path,
        recording("A", MIDNIGHT, 200),
        "--noise",
        config="features: {hop_s: 2}\nextract: {augmented: 0}",
    )
    assert "only noise bags" in fails("train", noise, "-o", out)
    assert "different settings (features.hop_s: 3.0 -> 2.0)" in fails("train", picked, other, "-o", out)
    assert "is not a feature file" in fails("train", tmp_path / "c.yaml", "-o", out)
    assert "is not a model" in fails("train", picked, "--init", noise, "-o", out)
    assert "is an input" in fails("train", picked, "-o", picked)
    assert "names the class blast" in fails(
        "train",
        picked,
        "-c",
        write(tmp_path / "c.yaml", "train: {detector: {class_weights: {blast: 2}}}"),
        "-o",
        out,
    )
    with h5py.File(other, "r+") as file:
        file.attrs["format_version"] = 99
    assert "newer quakedetect" in fails("train", other, "-o", out)
    assert out.read_bytes() == BUNDLED.read_bytes()


@pytest.mark.parametrize("network_name", ["detector", "picker"])
@pytest.mark.parametrize("damage", ["zeroed windows", "zeroed chunk", "flipped byte"])
def test_a_damaged_feature_file_is_refused(noise, tmp_path, damage, network_name):
    damaged = shutil.copy(noise, tmp_path / "damaged.h5")
    with h5py.File(damaged, "r+") as file:
        windows = file[f"{network_name}/training/windows"]
        chunk = windows.id.get_chunk_info(1)
        if damage == "zeroed windows":  # under a correct checksum
            windows[300:305] = 0
    content = bytearray(damaged.read_bytes())
    if damage == "zeroed chunk":  # as a failed write leaves it; the checksum of zeros is zero
        content[chunk.byte_offset : chunk.byte_offset + chunk.size] = bytes(chunk.size)
    elif damage == "flipped byte":
        content[chunk.byte_offset + 1000] ^= 0xFF
    damaged.write_bytes(content)
    config = write(tmp_path / "c.yaml", BRIEF)
    message = fails("train", noise, damaged, "--init", "bundled", "-c", config, "-o", tmp_path / "model.h5")
    assert f"{damaged} is not a feature file, or is damaged" in message
    assert not (tmp_path / "model.h5").exists()


def test_train_replaces_its_own_output_and_nothing_else(noise, tmp_path):
    features, other_features = (shutil.copy(noise, tmp_path / name) for name in ("a.h5", "b.h5"))
    start, earlier = (shutil.copy(BUNDLED, tmp_path / name) for name in ("start.h5", "earlier.h5"))
    with h5py.File(tmp_path / "foreign.h5", "w") as file:
        file["data"] = np.arange(5)
    arguments = ("train", features, "--init", start, "-c", write(tmp_path / "c.yaml", BRIEF), "-o")
    for output, message in (
        (features, "is an input"),
        (start, "is an input"),
        (other_features, "is no model"),
        (tmp_path / "foreign.h5", "is no model"),
        (write(tmp_path / "notes.h5", "field notes"), "is no model"),
    ):
        before = output.read_bytes()
        assert message in fails(*arguments, output)
        assert output.read_bytes() == before
    run(*arguments, earlier)
    assert load_model(earlier).digest() != load_model(start).digest()
