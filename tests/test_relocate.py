"""refine --only relocate, on earthquakes and station delays that we planted."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from helpers import MIDNIGHT, degrees, fails, half_space, rows, run, save, station_table, write
from hypothesis import given
from hypothesis import strategies as st
from obspy.geodetics import gps2dist_azimuth
from repeaters import Repeater, beside, errors_km, sequence

from quakedetect.core.geography import azimuth_rad, displaced
from quakedetect.refining import correlation

DELAYS_S = {"B": (0.3, 0.55), "D": (0.15, 0.3)}


def scanned(folder, quakes, delays_s, *options):
    waveforms = save(
        sequence(MIDNIGHT, quakes[-1].time - MIDNIGHT + 40, quakes, delays_s), folder / "waveforms"
    )
    stations = station_table(folder / "stations.csv")
    run("detect", waveforms, "--stations", stations, *options, "-o", folder / "plain")
    return waveforms, stations


def scattered_quakes(count):
    rng = np.random.default_rng(1)
    places_km = rng.uniform([-12, -12, 4], [12, 12, 12], (count, 3))
    return [Repeater(MIDNIGHT + 30 + 25 * n, *km, family=n + 1) for n, km in enumerate(places_km)]


@pytest.fixture(scope="module")
def delayed(tmp_path_factory):
    """Thirty earthquakes all over the network, and twelve in a cluster 600 m wide."""
    folder, wide = tmp_path_factory.mktemp("delayed"), scattered_quakes(30)
    places_km = np.random.default_rng(2).uniform(-0.3, 0.3, (12, 3)) + np.array([3, -2, 8])
    cluster = [Repeater(wide[-1].time + 25 * (n + 1), *km, size=12) for n, km in enumerate(places_km)]
    waveforms, stations = scanned(folder, wide + cluster, DELAYS_S)
    refined = shutil.copytree(folder / "plain", folder / "refined")
    said = run("refine", refined, "--only", "relocate").err
    return SimpleNamespace(**locals())


def terms_of(folder):
    terms = yaml.safe_load((folder / "refined.yaml").read_text())["catalog"]["station_terms"]
    return {term["station"][-1]: np.array([term["p_s"], term["s_s"]]) for term in terms}


def spread_km(errors):
    return np.median(np.linalg.norm(errors - np.median(errors, axis=0), axis=1))


def test_planted_delays_and_hypocentres_are_recovered(delayed):
    terms = terms_of(delayed.refined)
    common_s = np.median([terms[name] for name in "ACEF"], axis=0)  # which origin times take up
    for name, term in terms.items():
        assert term - common_s == pytest.approx(DELAYS_S.get(name, (0, 0)), abs=0.03)
    before, after = (
        errors_km(folder, delayed.wide) for folder in (delayed.folder / "plain", delayed.refined)
    )
    assert np.median(np.hypot(*after.T[:2])) < 0.08 and np.median(np.hypot(*before.T[:2])) > 0.3
    assert np.median(np.abs(after[:, 2])) < 0.3
    assert "held-out events" in delayed.said and "42 -> 42 located" in delayed.said


def test_waveforms_place_a_cluster_more_sharply_than_picks_can(delayed, tmp_path):
    moved = shutil.move(delayed.waveforms, tmp_path)
    try:
        by_picks = shutil.copytree(delayed.folder / "plain", tmp_path / "by-picks")
        assert " and 0 of waveforms" in run("refine", by_picks, "--only", "relocate").err
    finally:
        shutil.move(moved, delayed.waveforms)
    sharp_km, blunt_km = (
        spread_km(errors_km(folder, delayed.cluster)) for folder in (delayed.refined, by_picks)
    )
    assert sharp_km < 0.03 and sharp_km < blunt_km / 2


def test_errors_hold_the_truth_and_relative_ones_stand_apart(delayed):
    errors = errors_km(delayed.refined, delayed.wide + delayed.cluster)
    events = [event for [event] in beside(delayed.refined, delayed.wide + delayed.cluster)]
    assert np.mean(np.hypot(*errors.T[:2]) < [float(event["minor_error_km"]) for event in events]) >= 0.9
    assert np.mean(np.abs(errors[:, 2]) < [float(event["depth_error_km"]) for event in events]) >= 0.9
    assert {event["located_by"] for event in events[:30]} == {"joint", "relative"}
    assert all(bool(e["relative_depth_error_km"]) == (e["located_by"] == "relative") for e in events)
    relative = errors[30:] - errors[30:].mean(axis=0)
    stated_km = np.array([float(event["relative_horizontal_error_km"]) for event in events[30:]])
    assert np.mean(np.hypot(*relative.T[:2]) < stated_km) >= 0.8 and stated_km.max() < 0.1


def test_the_written_ground_serves_another_folder(delayed, tmp_path):
    config = delayed.refined / "refined.yaml"
    run("detect", delayed.waveforms, "--stations", delayed.stations, "-c", config, "-o", tmp_path)
    assert {event["located_by"] for event in rows(tmp_path / "events.csv")} == {"joint"}
    assert np.median(np.hypot(*errors_km(tmp_path, delayed.wide).T[:2])) < 0.1


def test_a_term_is_not_used_once_its_station_is_put_elsewhere(delayed, tmp_path):
    def b_residual_s(latitude):
        term = {"station": "xx.b", "p_s": 0.3, "s_s": 0.55, "position": [latitude, degrees(18, 9)[1]]}
        tree = yaml.safe_load(half_space(tmp_path).read_text())
        tree["catalog"]["station_terms"] = [term, {"station": "D", "p_s": 0.15, "s_s": 0.3}]
        folder = shutil.copytree(delayed.folder / "plain", tmp_path / str(latitude))
        run("detect", delayed.waveforms, "-c", write(tmp_path / "c.yaml", json.dumps(tree)), "-o", folder)
        picks = [p for p in rows(folder / "picks.csv") if (p["station"], p["phase"]) == ("B", "S")]
        return np.median([float(pick["residual_s"]) for pick in picks if pick["residual_s"]])

    assert abs(b_residual_s(degrees(18, 9)[0])) < 0.05 < 0.15 < b_residual_s(degrees(18, 10)[0])
    twice = "catalog: {station_terms: [{station: X.A, p_s: 0, s_s: 0}, {station: x.a, p_s: 1, s_s: 1}]}"
    assert "X.A twice" in fails("status", tmp_path, "-c", write(tmp_path / "c.yaml", twice))


def test_a_fitted_term_replaces_the_users_own(delayed, tmp_path):
    folder = shutil.copytree(delayed.folder / "plain", tmp_path / "catalog")
    config = write(tmp_path / "c.yaml", "catalog: {station_terms: [{station: xx.b, p_s: 0.2, s_s: 0.3}]}")
    run("detect", delayed.waveforms, "-c", config, "-o", folder)
    run("refine", folder, "--only", "relocate")
    terms = terms_of(folder)
    assert sorted(terms) == list("ABCDEF") and terms["B"] - terms["A"] == pytest.approx(
        DELAYS_S["B"], abs=0.03
    )


def test_another_velocity_model_drops_the_fitted_one(delayed, tmp_path):
    folder = shutil.copytree(delayed.refined, tmp_path / "catalog")
    assert "run detect with it first" in fails("refine", folder, "-c", half_space(tmp_path))
    assert (
        "run refine again" in run("detect", delayed.waveforms, "-c", half_space(tmp_path), "-o", folder).err
    )
    assert {event["located_by"] for event in rows(folder / "events.csv")} == {"picks"}
    assert not (folder / "refined.yaml").exists()


def test_a_ground_that_is_already_right_is_left_alone(tmp_path):
    scanned(tmp_path, scattered_quakes(14), {}, "-c", half_space(tmp_path))
    said = run("refine", tmp_path / "plain", "--only", "relocate").err
    assert "they are not used" in said
    assert not (tmp_path / "plain/refined.yaml").exists()


@pytest.mark.parametrize("late_s", [0.6, -4.0])
def test_a_wrong_clock_is_reported_and_made_up_for(tmp_path, late_s):
    quakes = scattered_quakes(20)
    scanned(tmp_path, quakes, {"C": (late_s, late_s)})
    folder = tmp_path / "plain"
    said = run("refine", folder, "--only", "relocate", "--quiet").err
    terms = terms_of(folder)
    assert terms["C"] - np.median([terms[name] for name in "ABDEF"], axis=0) == pytest.approx(late_s, abs=0.1)
    [warning] = json.loads(run("status", folder, "--json").out)["warnings"]
    assert warning.startswith("P and S both reach XX.C") and "check its clock" in warning and warning in said
    assert np.mean([event["n_picks"] == "12" for [event] in beside(folder, quakes)]) > 0.9


@given(st.floats(-4.5, 4.5), st.floats(1e-6, 1e6), st.integers(0, 1000))
def test_a_lag_is_measured_to_a_twentieth_of_a_sample(lag, gain, seed):
    rng = np.random.default_rng(seed)
    frequencies, phases = rng.uniform(0.08, 0.38, (2, 40, 1)) * [[[1]], [[100]]]
    samples = np.arange(-correlation.MARGIN, correlation.WINDOW + correlation.MARGIN)
    early, late = (np.cos(2 * np.pi * frequencies * (samples - own) + phases).sum(axis=0) for own in (0, lag))
    coefficients, _ = correlation.correlations(
        early[None, correlation.MARGIN : -correlation.MARGIN], gain * late
    )
    [found], [height], _ = correlation.fit(coefficients, [1])
    assert found == pytest.approx(lag, abs=0.05) and height > 0.97


@given(st.floats(-85, 85), st.floats(-180, 180), st.floats(-5, 5), st.floats(0.1, 5))
def test_a_step_on_the_sphere_has_its_length_and_direction(latitude, longitude, east_km, north_km):
    [to] = displaced(np.array([latitude]), np.array([longitude]), np.array([[east_km, north_km]]))
    metres, azimuth_deg, _ = gps2dist_azimuth(latitude, longitude, *to, a=6371e3, f=0)
    assert metres / 1000 == pytest.approx(np.hypot(east_km, north_km), abs=1e-4)
    for angle in (np.radians(azimuth_deg), azimuth_rad(latitude, longitude, *to)):
        assert np.tan(angle) == pytest.approx(east_km / north_km, rel=1e-3, abs=1e-3)
