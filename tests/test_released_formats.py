"""Files of every released format version must open, whole. Never regenerate these; add a folder instead."""

import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from helpers import ROOT, UNTERHACHING, assert_same_picks, picks_of, rows, run, write

from quakedetect.outputs.csv import write_csv_files
from quakedetect.runtime.executors import Workers
from quakedetect.store import database, opening

VERSIONS = sorted((ROOT / "tests/data").glob("version-*"))
pytestmark = pytest.mark.parametrize("released", VERSIONS, ids=lambda path: path.name)


def test_a_model_still_makes_its_picks(released, tmp_path):
    run("detect", UNTERHACHING / "waveforms", "--model", released / "catalog/model.h5", "-o", tmp_path)
    strong = [float(row["probability"]) >= 0.5 for row in rows(released / "catalog/picks.csv")]
    expected = [pick for pick, keep in zip(picks_of(released / "catalog"), strong) if keep]
    assert len(expected) > 10
    assert_same_picks(picks_of(tmp_path), expected)


def test_partners_and_held_out_recordings_still_mean_the_same(released, tmp_path):
    if not (trained := released / "trained").exists():
        pytest.skip("this version had neither")
    run("detect", UNTERHACHING / "waveforms", "--model", trained / "model.h5", "-o", tmp_path)
    assert_same_picks(picks_of(tmp_path), picks_of(trained))
    new, old = (
        [float(row["probability"]) for row in rows(folder / "picks.csv")] for folder in (tmp_path, trained)
    )
    assert new == pytest.approx(old, abs=0.005)
    config = write(
        tmp_path / "c.yaml", "train: {detector: {updates: 2}, picker: {updates: 2}, replay: 0, check: 0}"
    )
    said = run(
        "train",
        trained / "features.h5",
        "--init",
        trained / "model.h5",
        "-c",
        config,
        "-o",
        tmp_path / "tuned.h5",
    )
    assert "picks: 2 -> 2 of 2 found" in said.out


def test_a_feature_file_still_means_the_same_and_trains(released, tmp_path):
    if not (released / "features.h5").exists():
        pytest.skip("this version left the windows as they were")
    config = (
        "extract: {augmented: 0, validation_fraction: 0}\n"
        "labels: {complete: true}\n"
        "train: {detector: {updates: 5}, picker: {updates: 5}}"
    )
    options = "-c", write(tmp_path / "c.yaml", config), "-o"
    run(
        "extract",
        UNTERHACHING / "waveforms",
        "--picks",
        released / "labels.csv",
        *options,
        tmp_path / "new.h5",
    )
    with h5py.File(released / "features.h5") as old, h5py.File(tmp_path / "new.h5") as new:
        np.testing.assert_allclose(*(file["detector/training/windows"] for file in (new, old)), atol=0.01)
    run("train", released / "features.h5", tmp_path / "new.h5", *options, tmp_path / "model.h5")
    config = write(
        tmp_path / "c.yaml", "train: {detector: {updates: 2}, picker: {updates: 2}, replay: 0, check: 20}"
    )
    said = run(
        "train", released / "features.h5", "--init", "bundled", "-c", config, "-o", tmp_path / "model.h5"
    )
    assert "no held-out recordings" in said.out and "simulated check, old model -> new model" in said.out


def test_a_catalog_store_gives_back_all_its_rows_and_grows(released, scene, tmp_path):
    for name in ("state.sqlite", "model.h5"):
        shutil.copy(released / "catalog" / name, tmp_path)
    assert json.loads(run("status", tmp_path, "--json").out)["events"] == len(
        rows(released / "catalog/events.csv")
    )
    run("detect", scene.waveforms, "-o", tmp_path)
    for name in ("events.csv", "picks.csv", "coverage.csv"):
        old, new = rows(released / "catalog" / name), rows(tmp_path / name)
        assert 0 < len(old) < len(new)
        assert [{column: row[column] for column in old[0]} for row in new[: len(old)]] == old


@pytest.fixture
def by_day(released, tmp_path):
    """Five located events with magnitudes, an unlocated one, other settings, and a span still pending."""
    return shutil.copytree(released / "by-day", tmp_path / "by-day")


def assert_whole(folder, released):
    for path in folder.glob("days/*/*.csv"):
        path.unlink()
    with opening.writing(folder) as store:
        write_csv_files(store, folder, None, Workers())
        assert store.settings().catalog.max_depth_km == 25
        assert {site.network for site, _ in store.files.pending()} == {"BW"}
        assert len(store.stations().epochs) > 5 and len(store.files.stamps()) == 78
        assert len(store.events.station_magnitudes(-np.inf, np.inf)) == 5
    paths = [*released.glob("by-day/days/*/events.csv"), *released.glob("by-day/days/*/picks.csv")]
    assert len(paths) == 12
    for path in paths:
        old, new = rows(path), rows(folder / path.relative_to(released / "by-day"))
        assert [{column: row[column] for column in old[0]} for row in new] == old


def test_a_folder_of_days_opens_whole_on_first_use(released, by_day):
    assert json.loads(run("status", by_day, "--json").out)["events"] == 6
    assert database.version_of(by_day / "state.sqlite") == database.FORMAT_VERSION
    assert_whole(by_day, released)


def test_a_folder_that_another_run_holds_is_read_without_changing_it(released, by_day):
    with database.locked(by_day):
        assert json.loads(run("status", by_day, "--json").out)["events"] == 6
    assert (by_day / "state.sqlite").read_bytes() == (released / "by-day/state.sqlite").read_bytes()


def test_a_killed_migration_leaves_the_old_store_whole(released, by_day):
    if released != VERSIONS[0]:
        pytest.skip("later versions are upgraded in one transaction")
    program = (
        "import os, sys; from quakedetect.cli import main; from quakedetect.store.origins import EventTables;"
        "EventTables.add_stale_blocks = lambda *_: os.kill(os.getpid(), 9); main(sys.argv[1:])"
    )
    done = subprocess.run([sys.executable, "-c", program, "status", by_day], capture_output=True)
    assert done.returncode == -9
    assert (by_day / "state.sqlite").read_bytes() == (released / "by-day/state.sqlite").read_bytes()
    assert_whole(by_day, released)
    assert not list(by_day.glob(".*partial*"))
