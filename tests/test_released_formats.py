"""Files of every released format version must open, whole. Never regenerate these; add a folder instead."""

import json
import shutil

import h5py
import numpy as np
import pytest
from helpers import ROOT, UNTERHACHING, assert_same_picks, picks_of, rows, run, write

VERSIONS = sorted((ROOT / "tests/data").glob("version-*"))
pytestmark = pytest.mark.parametrize("released", VERSIONS, ids=lambda path: path.name)


def test_a_model_still_makes_its_picks(released, tmp_path):
    run("detect", UNTERHACHING / "waveforms", "--model", released / "catalog/model.h5", "-o", tmp_path)
    strong = [float(row["probability"]) >= 0.5 for row in rows(released / "catalog/picks.csv")]
    expected = [pick for pick, keep in zip(picks_of(released / "catalog"), strong) if keep]
    assert len(expected) > 10
    assert_same_picks(picks_of(tmp_path), expected)


def test_a_feature_file_still_means_the_same_and_trains(released, tmp_path):
    config = (
        "extract: {augmented: 0, validation_fraction: 0}\n"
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
