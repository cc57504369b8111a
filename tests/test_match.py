"""refine --only match, on repeating earthquakes that we planted."""

import shutil
from types import SimpleNamespace

import numpy as np
import obspy
import pytest
from helpers import MIDNIGHT, half_space, piece, rows, run, save, seconds, station_table, write
from hypothesis import given
from hypothesis import strategies as st
from repeaters import Repeater, add, beside, errors_km, sequence

from quakedetect.refining.matching.thresholds import thresholds

SIZE, FAINT = 20, 0.25  # the picker finds events down to a size of about 1
TROUBLE = MIDNIGHT + 800  # from here on there are no earthquakes


@pytest.fixture(scope="module")
def repeats(tmp_path_factory):
    """Three clear events in each of two families, fainter ones of the first, and all that is no event."""
    folder = tmp_path_factory.mktemp("repeats")
    places = [(3, -2, 8), (-6, 5, 10)]
    clear = [Repeater(MIDNIGHT + 40 + 40 * n, *places[n % 2], SIZE, family=n % 2) for n in range(6)]
    faint = [Repeater(MIDNIGHT + 320.003 + 40 * n, *places[0], FAINT) for n in range(6)]
    aside = [Repeater(MIDNIGHT + 600 + 40 * n, 3 + km, -2 - km, 8, 0.5) for n, km in enumerate((-0.08, 0.08))]
    stream = sequence(MIDNIGHT, 1190, clear + faint + aside)
    add(stream, "A", Repeater(TROUBLE + 20, size=500))  # one loud station
    for trace in stream:
        trace.data[90_000] = 10**6  # a spike on every channel
        trace.data[100_000:102_000] = 0
    for trace in stream.select(station="E"):
        trace.data[105_000:] = np.random.default_rng(0).integers(2, size=14_000)
    stream = piece(stream, MIDNIGHT, TROUBLE + 150) + piece(stream, TROUBLE + 163, MIDNIGHT + 1190)
    waveforms, stations = save(stream, folder / "waveforms"), station_table(folder / "stations.csv")
    config = write(folder / "c.yaml", half_space(folder).read_text()[:-1] + ", waveform_units: nm/s}")
    run("detect", waveforms, "--stations", stations, "-c", config, "-o", folder / "plain")
    refined = shutil.copytree(folder / "plain", folder / "refined")
    said = run("refine", refined, "--only", "match").err
    return SimpleNamespace(**locals())


def matched(folder):
    return [event for event in rows(folder / "events.csv") if event["found_by"] == "match"]


def test_faint_repeats_are_listed_once_and_nothing_else_is(repeats):
    assert not any(beside(repeats.folder / "plain", repeats.faint))
    found = beside(repeats.refined, repeats.clear + repeats.faint + repeats.aside)
    assert [[event["found_by"] for event in own] for own in found] == [["picks"]] * 6 + [["match"]] * 8
    assert len(matched(repeats.refined)) == 8
    assert [seconds(own[0]["time"]) for own in found[6:12]] == pytest.approx(
        [q.time for q in repeats.faint], abs=0.1
    )


def test_a_family_needs_but_one_template(repeats):
    assert "match: 2 templates at 50 Hz" in repeats.said


def test_a_magnitude_follows_from_the_amplitude_ratio(repeats):
    [[parent]] = beside(repeats.refined, repeats.clear[:1])
    for quake, [event] in zip(
        repeats.faint + repeats.aside, beside(repeats.refined, repeats.faint + repeats.aside)
    ):
        expected = float(parent["magnitude"]) + np.log10(quake.size / SIZE)
        assert (float(event["magnitude"]), event["magnitude_type"]) == (
            pytest.approx(expected, abs=0.15),
            "ML",
        )


def test_correlation_picks_place_an_event_beside_its_template(repeats):
    events = [event for [event] in beside(repeats.refined, repeats.aside)]
    assert [event["located_by"] for event in events] == ["relative"] * 2
    errors = errors_km(repeats.refined, repeats.aside) - errors_km(repeats.refined, repeats.clear[::2]).mean(
        axis=0
    )
    assert np.hypot(*errors.T[:2]).max() < 0.04
    picks = [
        pick for pick in rows(repeats.refined / "picks.csv") if pick["event_id"] == events[0]["event_id"]
    ]
    assert len(picks) == int(events[0]["n_picks"]) >= 8
    for pick in picks:
        onset = repeats.aside[0].onsets(pick["station"])[pick["phase"] == "S"]
        assert seconds(pick["time"]) == pytest.approx(onset, abs=0.06)
        assert float(pick["correlation"]) > 0.3 and not pick["probability"]


def test_exports_and_the_report_carry_the_matches(repeats, tmp_path):
    run("export", repeats.refined, "--format", "quakeml", "-o", tmp_path / "events.xml")
    ours = rows(repeats.refined / "events.csv")
    assert [len(event.picks) for event in obspy.read_events(tmp_path / "events.xml")] == [
        int(event["n_picks"]) for event in ours
    ]
    run("export", repeats.refined, "--format", "gamma", "-o", tmp_path / "picks.csv")
    assert all(pick["phase_score"] for pick in rows(tmp_path / "picks.csv"))
    run("report", repeats.refined, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert 'alt="Maps and depth sections before and after refine"' in page and "6 -&gt; 14 located" in page


def assert_each_listed_once(folder, quakes):
    onsets = [quake.onsets("A")[0] for quake in quakes]
    events = rows(folder / "events.csv")
    lags_s = np.array([[seconds(event["time"])] for event in events]) - onsets
    assert (np.abs(lags_s) < 8).sum(axis=0).tolist() == [1] * len(quakes)
    assert not any(event["latitude"] for event in events)


def test_matching_needs_no_coordinates(repeats, tmp_path):
    run("detect", repeats.waveforms, "-o", tmp_path)
    run("refine", tmp_path, "--only", "match")
    assert_each_listed_once(tmp_path, repeats.clear + repeats.faint + repeats.aside)
    assert len(matched(tmp_path)) >= 6 and all(
        seconds(event["time"]) < TROUBLE for event in matched(tmp_path)
    )


def test_one_station_is_enough(tmp_path):
    quakes = [Repeater(MIDNIGHT + 40 + 40 * n, size=SIZE if n < 5 else 1) for n in range(12)]
    waveforms, folder = save(sequence(MIDNIGHT, 1100, quakes, stations="A"), tmp_path / "A"), tmp_path / "out"
    strict = write(tmp_path / "c.yaml", "scan: {pick_threshold: 0.995, detection_threshold: 0.9999}")
    run("detect", waveforms, "-c", strict, "-o", folder)
    run("refine", folder, "--only", "match")
    assert_each_listed_once(folder, quakes)
    assert len(matched(folder)) >= 4 and len(rows(folder / "events.csv")) == 12


def test_data_in_ground_units_give_the_same_matches(repeats, tmp_path):
    stream = repeats.stream.copy()
    for trace in stream:
        trace.data = (trace.data * 1e-9).astype(np.float32)
    config = write(tmp_path / "c.yaml", repeats.config.read_text().replace("nm/s", "m/s"))
    options = ("--stations", repeats.stations, "-c", config, "-o", tmp_path / "catalog")
    run("detect", save(piece(stream, MIDNIGHT, MIDNIGHT + 290), tmp_path / "first"), *options)
    run("refine", tmp_path / "catalog", "--only", "match")
    for trace in (later := piece(stream, MIDNIGHT + 290, TROUBLE)):
        trace.stats.starttime += 7200  # where the loudest sample is far smaller
    run("detect", tmp_path / "first", save(later, tmp_path / "later"), *options)
    assert [float(event["magnitude"]) for event in matched(tmp_path / "catalog")] == pytest.approx(
        [float(event["magnitude"]) for event in matched(repeats.refined)], abs=0.05
    )


def test_matches_outlive_their_waveforms(repeats, tmp_path):
    waveforms = shutil.copytree(repeats.waveforms, tmp_path / "waveforms")
    options = ("--stations", repeats.stations, "-c", repeats.config, "-o", tmp_path / "catalog")
    run("detect", waveforms, *options)
    run("refine", tmp_path / "catalog", "--only", "match")
    before = matched(tmp_path / "catalog")
    picks = rows(tmp_path / "catalog/picks.csv")
    for path in waveforms.glob("XX.[E-F].*"):
        path.unlink()
    run("detect", waveforms, "--rescan", *options)
    assert matched(tmp_path / "catalog") == before and len(before) == 8
    assert rows(tmp_path / "catalog/picks.csv") == picks


@given(st.integers(0, 1000), st.floats(0.2, 1.5))
def test_thresholds_keep_false_matches_few(seed, fall):
    rng = np.random.default_rng(seed)
    real, (false, decoys) = 6 + rng.exponential(5, 3000), 6 + rng.exponential(fall, (2, 2000))
    names = rng.integers(10, size=7000).astype(str)
    levels = thresholds(set(names), list(zip(names, np.concatenate([real, false, -decoys]))))
    n_real, n_false = (
        (own >= [levels[name] for name in names[part]]).sum()
        for own, part in ((real, slice(3000)), (false, slice(3000, 5000)))
    )
    # They aim at 1.5%, and a count of ten is easily twice what was expected.
    assert n_false <= 0.03 * (n_real + n_false) and n_real > 200
