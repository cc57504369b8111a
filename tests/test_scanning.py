"""What scanning makes of networks whose outputs are known, and of hard earthquakes whose onsets are."""

from dataclasses import replace

import numpy as np
import obspy
import pytest
from helpers import MIDNIGHT, Quake, assert_same_picks, fails, recording, save
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from quakedetect import detect_stream
from quakedetect.config import ScanSettings, Settings
from quakedetect.core.codes import Channel
from quakedetect.core.segments import Segment
from quakedetect.features.windows import Windows
from quakedetect.models.model import load_model, save_model
from quakedetect.network.layers import Network
from quakedetect.scanning.partners import with_partners
from quakedetect.waveforms.recording import condition

QUAKE = Quake(MIDNIGHT + 70)


def picks_in(stream, model="bundled"):
    picks = detect_stream(stream, model=model).picks
    return [(pick.station, pick.phase, pick.time.timestamp()) for pick in picks.itertuples()]


def constant_detector(probabilities, preference):
    """A model whose detector gives every window these probabilities of noise, earthquake and blast."""
    bundled, logits = load_model("bundled"), np.log(probabilities)
    weights = np.zeros((2, bundled.detector.weights[0].shape[1]), np.float32)
    detector = Network([weights], [np.float32(logits - logits.mean())[:2]], (), np.float32(preference))
    return replace(bundled, classes=("noise", "earthquake", "blast"), detector=detector)


@pytest.mark.parametrize(
    ("preference", "score"),
    # C_k, less that of sure noise, over the same for the most preferred class.
    [((-1, 1, 1), 0.9), ((-1, 1, -1), 0.3), ((0, 4, 2), 0.6), ((-1, 1, -3), None)],
)
def test_windows_are_scored_by_the_models_preference(tmp_path, preference, score):
    save_model(constant_detector((0.1, 0.3, 0.6), preference), tmp_path / "model.h5")
    settings = Settings(scan=ScanSettings(detection_threshold=0.2))
    events = detect_stream(recording("A", MIDNIGHT, 100), model=tmp_path / "model.h5", config=settings).events
    assert set(events.probability.round(3)) == ({score} if score else set())
    # The picker's gate opens by the same score.
    assert len(picks_in(recording("B", MIDNIGHT, 150, [QUAKE]), tmp_path / "model.h5")) == (2 if score else 0)


def test_a_folder_tells_models_apart_by_their_preference():
    digests = {constant_detector((0.1, 0.3, 0.6), a).digest() for a in ((-1, 1, 1), (-1, 1, 0), (-1, 0, 1))}
    assert len(digests) == 3


def test_a_model_that_could_find_nothing_is_refused(tmp_path):
    save_model(constant_detector((0.1, 0.3, 0.6), (1, 1, 0)), model := tmp_path / "model.h5")
    waveforms = save(recording("A", MIDNIGHT, 10), tmp_path / "waveforms")
    assert "prefers no class to noise" in fails("detect", waveforms, "--model", model, "-o", tmp_path / "out")


def test_the_mixtures_mean_and_variance_reach_python(tmp_path):
    # In units of 0.2 s: weights of 0.8, 0.2 and none, means of 0 and 1, and widths of 0.1 and 0.3.
    model = load_model("bundled")
    model.picker.network.weights[-1][2:] = 0
    model.picker.network.biases[-1][2:] = [*np.log([0.8, 0.2, 1e-12]), 0, 1, 0, *np.log([0.1, 0.3, 1])]
    save_model(
        replace(model, picker=replace(model.picker, interval_scales=(1.0, 2.0, 1.0))), tmp_path / "m.h5"
    )
    picks = detect_stream(recording("B", MIDNIGHT, 150, [QUAKE]), model=tmp_path / "m.h5").picks
    assert list(picks.phase) == ["P", "S"]
    variance = 0.8 * 0.1**2 + 0.2 * (0.3**2 + 1) - 0.2**2
    assert list((picks.mean_time - picks.time).dt.total_seconds()) == pytest.approx([0.04, 0.08], abs=0.002)
    assert list(picks.variance_s2) == pytest.approx([0.2**2 * variance, 0.4**2 * variance], rel=0.02)


@pytest.mark.parametrize(
    ("onsets", "expected"),
    # With partner odds of 9, even odds become 3 to 1 with a partner, and 1 to 3 without.
    [
        pytest.param([(0, "S", 0.5)], [0.25], id="alone"),
        pytest.param([(0, "P", 1), (30, "S", 0.5)], [1, 0.75], id="S after a P"),
        pytest.param([(0, "P", 0.5), (30, "S", 1)], [0.75, 1], id="P before an S"),
        pytest.param([(0, "S", 1), (30, "P", 0.5)], [1, 0.25], id="the wrong way round"),
        pytest.param([(0, "P", 0.5), (30, "S", 0.5)], [0.5, 0.5], id="both in doubt"),
        pytest.param([(0, "P", 1), (30, "S", 1), (60, "S", 0.5)], [1, 1, 0.25], id="the P has its S"),
        pytest.param([(0, "P", 1), (30, "S", 0.5), (60, "S", 1)], [1, 0.25, 1], id="or has it later"),
        pytest.param([(0, "P", 1), (250, "S", 0.5)], [1, 0.25], id="too far apart"),
        pytest.param([(0, "P", 1), (2, "S", 0.5)], [1, 0.25], id="one onset read twice"),
    ],
)
def test_an_onset_gains_from_a_partner_that_is_free(onsets, expected):
    position, phase, probability = map(np.array, zip(*onsets))
    assert with_partners(position, phase == "S", probability, 9) == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(1, 300), st.booleans(), st.floats(0.01, 1)), min_size=1, max_size=30))
def test_partners_further_than_20_s_away_change_nothing(onsets):
    gaps, is_s, probability = map(np.array, zip(*onsets))
    position = np.cumsum(gaps)
    assert with_partners(position, is_s, probability, 1) == pytest.approx(probability)
    for row, whole in enumerate(with_partners(position, is_s, probability, 12)):
        near = np.abs(position - position[row]) < 200
        part = with_partners(position[near], is_s[near], probability[near], 12)
        assert part[near[:row].sum()] == pytest.approx(whole)


@pytest.mark.parametrize("gain", [1 / 50, 50])
def test_horizontals_of_another_gain_cost_no_picks(gain):
    quakes = [Quake(MIDNIGHT + 50 + 70 * n, n, size=3) for n in range(8)]
    stream = recording("B", MIDNIGHT, 620, quakes)
    for trace in stream[1:]:
        trace.data = trace.data * np.float32(gain)
    assert_same_picks(
        picks_in(stream), [("B", *onset) for q in quakes for onset in zip("PS", q.onsets("B"))], 0.2
    )


def test_close_slow_ringing_events_are_picked():
    """S-P of 0.5 to 1.4 s at 4 to 7 Hz, as on a volcano. The bundled model's simulator is not used."""
    rng, seconds = np.random.default_rng(0), np.arange(800) / 100
    samples, planted = rng.normal(size=(3, 140_000)), []
    for number in range(20):
        p, s_minus_p, centre_hz = 4000 + 6500 * number, rng.integers(50, 140), rng.uniform(4, 7)
        ringing = signal.butter(1, (0.8 * centre_hz, 1.2 * centre_hz), "band", fs=100, output="sos")
        for phase, first, gains in (("P", p, (1, 0.35, 0.35)), ("S", p + s_minus_p, (1, 2.5, 2.5))):
            waves = rng.normal(size=(3, 800)) * np.exp(-seconds / 0.7)
            waves[:, 0] = 3
            samples[:, first : first + 800] += 7 * signal.sosfilt(ringing, waves) * np.c_[list(gains)]
            planted.append((phase, MIDNIGHT + first / 100))
    header = {"station": "A", "sampling_rate": 100, "starttime": obspy.UTCDateTime(MIDNIGHT)}
    traces = [obspy.Trace(row, header | {"channel": f"HH{code}"}) for row, code in zip(samples, "ZNE")]
    found = picks_in(obspy.Stream(traces))
    hits = sum(any(own == phase and abs(t - time) < 0.25 for _, own, t in found) for phase, time in planted)
    assert hits >= 34 and len(found) <= hits + 3


def test_a_doubtful_onset_gets_the_mean_of_three_looks(tmp_path):
    # This picker puts each onset at its window's centre, and so differs from its own looks to the sides.
    model, stream = load_model("bundled"), recording("B", MIDNIGHT, 150, [QUAKE])
    network = model.picker.network
    network.weights[-1][:2] *= 0.15
    network.biases[-1][:2] *= 0.15
    network.weights[-1][2:], network.biases[-1][2:] = 0, 0
    save_model(
        replace(model, picker=replace(model.picker, partner_odds=1.0, threshold=0.4)), tmp_path / "m.h5"
    )
    picks = detect_stream(stream, model=tmp_path / "m.h5").picks
    components = [[Segment(Channel("", "", "", ""), MIDNIGHT, MIDNIGHT + 150, 100, t.data)] for t in stream]
    windows = Windows(condition(components, MIDNIGHT, MIDNIGHT + 150, 100, 0)[0], model.features)
    p_time = QUAKE.onsets("B")[0]
    pick = min(picks.itertuples(), key=lambda pick: abs(pick.time.timestamp() - p_time))
    looks = network.probabilities(
        windows.for_picker(round(10 * pick.time.timestamp()) + np.arange(-4, 5, 2))
    )[:, 1]
    # The best look, which gives the pick its time, may be the scout's or one beside it.
    means = [looks[1:4].mean(), looks[1:3].mean(), looks[2:4].mean()]
    assert min(abs(pick.probability - mean) for mean in means) < 0.002 and pick.probability < looks[2]


def test_only_an_s_after_a_p_has_an_s_minus_p_interval():
    quakes = [Quake(MIDNIGHT + 50 + 25 * n) for n in range(3)]
    picks = detect_stream(recording("B", MIDNIGHT, 170, quakes)).picks
    assert list(zip(picks.phase, picks.s_minus_p_low_s.notna())) == [("P", False), ("S", True)] * 3
