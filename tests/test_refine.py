"""refine as a cron tool: later runs, undoing, kills and clusters."""

import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import obspy
import pytest
from helpers import (
    MIDNIGHT,
    ROOT,
    UNTERHACHING,
    assert_same_catalog,
    fails,
    piece,
    rows,
    run,
    save,
    station_table,
    write,
)
from repeaters import Repeater, beside, errors_km, sequence

from quakedetect.models.model import load_model, save_model
from quakedetect.refining.adaptation.guard import Showing
from quakedetect.store import database

CSV_FILES = ("events.csv", "picks.csv", "coverage.csv")
NOW = MIDNIGHT + 600  # when refine is run


@pytest.fixture(scope="module")
def swarm(tmp_path_factory):
    """Sixteen events before refine. After it come clear and faint ones, and one of each at a block's edge."""
    folder, rng = tmp_path_factory.mktemp("swarm"), np.random.default_rng(3)

    def quake(time, size, width_km=1.5, family=0):
        return Repeater(
            MIDNIGHT + time, *rng.uniform(-width_km, width_km, 3) + np.array([3, -2, 8]), size, family
        )

    early = [quake(30 + 30 * n, 20, family=n) for n in range(1, 16)] + [
        quake(520, 20, 0),
        quake(560, 0.25, 0),
    ]
    clear, faint = (
        [quake(time, 20, 0.2) for time in (700, 1198)],
        [quake(time, 0.25, 0) for time in (800, 2398)],
    )
    stream = sequence(MIDNIGHT, 2500, early + clear + faint, {"B": (0.3, 0.55)})
    first = save(piece(stream, MIDNIGHT, NOW), folder / "first")
    run("detect", first, "--stations", station_table(folder / "stations.csv"), "-o", folder / "plain")
    refined = shutil.copytree(folder / "plain", folder / "refined")
    said = run("refine", refined).err
    return SimpleNamespace(**locals())


def contents(folder):
    return [(folder / name).read_bytes() for name in CSV_FILES]


def without_ids(folder):
    return [{**event, "event_id": ""} for event in rows(folder / "events.csv")]


def test_refine_says_what_each_step_gained(swarm):
    assert "relocate: 16 -> 16 events, 16 -> 16 located; median rms" in swarm.said
    assert "adapt: changed nothing, as it needs 20 located events" in swarm.said
    assert "match: 16 -> 17 events, 16 -> 17 located" in swarm.said


def test_ids_and_earlier_origins_are_kept(swarm, tmp_path):
    plain = {event["event_id"]: event for event in rows(swarm.folder / "plain/events.csv")}
    run("export", swarm.refined, "--format", "quakeml", "-o", tmp_path / "events.xml")
    events = {
        event.resource_id.id.split("/")[-1]: event for event in obspy.read_events(tmp_path / "events.xml")
    }
    for name, before in plain.items():
        methods = {origin.method_id.id.split("/")[-1]: origin for origin in events[name].origins}
        assert list(methods) == ["relative", "picks", "joint"]
        assert methods["picks"].latitude == float(before["latitude"]) != methods["relative"].latitude


def test_later_runs_apply_it_all_and_pieces_equal_one_run(swarm, tmp_path):
    whole, pieces = (shutil.copytree(swarm.refined, tmp_path / name) for name in ("whole", "pieces"))
    edges = [NOW, MIDNIGHT + 803, MIDNIGHT + 1202, MIDNIGHT + 2402, MIDNIGHT + 2500]
    for number in (2, 0, 3, 1):
        save(piece(swarm.stream, *edges[number : number + 2]), tmp_path / f"later/{number}")
        run("detect", swarm.first, tmp_path / "later", "-o", pieces)
    assert "the templates found" in run("detect", swarm.first, tmp_path / "later", "-o", whole).err
    assert without_ids(pieces) == without_ids(whole)
    assert_same_catalog(pieces, whole)
    assert [event["located_by"] for [event] in beside(whole, swarm.clear)] == ["relative"] * 2
    assert [event["found_by"] for [event] in beside(whole, swarm.faint)] == ["match"] * 2
    errors = errors_km(whole, swarm.clear) - np.median(errors_km(whole, swarm.early), axis=0)
    assert np.hypot(*errors.T[:2]).max() < 0.15


def test_an_event_far_from_the_others_and_a_match_without_clear_picks_keep_their_places(
    swarm, tmp_path, monkeypatch
):
    monkeypatch.setattr("quakedetect.refining.matching.job._CLEAR_CORRELATION", 9)
    folder = shutil.copytree(swarm.refined, tmp_path / "catalog")
    far, faint = Repeater(MIDNIGHT + 3700, -14, 12, 5, 20, 99), Repeater(MIDNIGHT + 4900, size=0.25)
    stream = sequence(MIDNIGHT + 3600, 1500, [far, faint], {"B": (0.3, 0.55)})
    run("detect", swarm.first, save(stream, tmp_path / "later"), "-o", folder)
    [[one], [other]] = beside(folder, [far, faint])
    assert (one["located_by"], other["located_by"], other["n_picks"]) == ("joint", "template", "0")
    assert np.hypot(*errors_km(folder, [faint])[0, :2]) < float(other["minor_error_km"])


def test_making_the_events_again_changes_nothing(swarm, tmp_path):
    folder = shutil.copytree(swarm.refined, tmp_path / "catalog")
    run("detect", swarm.first, "--remake-events", "-o", folder)
    assert contents(folder) == contents(swarm.refined)


def test_undo_returns_to_the_plain_catalog(swarm, tmp_path):
    folder = shutil.copytree(swarm.refined, tmp_path / "catalog")
    assert "17 -> 16 events" in run("refine", folder, "--undo").err
    assert contents(folder) == contents(swarm.folder / "plain") and not (folder / "refined.yaml").exists()
    run("refine", folder)
    assert contents(folder) == contents(swarm.refined)


@pytest.mark.parametrize("victim", ["origins.EventTables.replace", "refinement.RefinementTables.accept"])
def test_a_killed_run_goes_on_where_it_was(swarm, tmp_path, victim):
    folder = shutil.copytree(swarm.folder / "plain", tmp_path / "catalog")
    program = (
        "import os, sys; from quakedetect.cli import main; from quakedetect.store import origins, refinement;"
        f"{victim} = lambda *_: os.kill(os.getpid(), 9); main(sys.argv[1:])"
    )
    assert (
        subprocess.run([sys.executable, "-c", program, "refine", folder], capture_output=True).returncode
        == -9
    )
    said = run("refine", folder).err
    assert "cut short" in said and "fitting the ground" not in said
    assert contents(folder) == contents(swarm.refined)


def test_a_cluster_gives_the_same_catalog(swarm, tmp_path):
    distributed = pytest.importorskip("distributed")
    folder = shutil.copytree(swarm.folder / "plain", tmp_path / "catalog")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        run("refine", folder, "--scheduler", cluster.scheduler_address)
    assert contents(folder) == contents(swarm.refined)


def test_too_few_events_change_nothing(tmp_path):
    run("detect", UNTERHACHING / "waveforms", "--stations", UNTERHACHING / "stations.csv", "-o", tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    said = run("refine", tmp_path, "--quiet").err
    assert [line.split(", as it needs")[0] for line in said.splitlines()] == [
        f"{step}: changed nothing" for step in ("relocate", "adapt", "match")
    ]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_mistakes_are_named_and_cost_nothing(swarm, tmp_path):
    assert "holds no catalog" in fails("refine", tmp_path / "nothing") and not (tmp_path / "nothing").exists()
    folder = shutil.copytree(swarm.folder / "plain", tmp_path / "catalog")
    with database.locked(folder):
        assert "another run holds" in fails("refine", folder, code=75)
    write(folder / "refined.yaml", "mine")
    assert "refined.yaml that this run would overwrite" in fails("refine", folder)
    run("refine", folder, "--undo")
    assert (folder / "refined.yaml").read_text() == "mine"


def test_a_refined_store_of_version_3_still_applies_what_it_learnt(swarm, tmp_path):
    """The store was made from this module's swarm. Never regenerate it."""
    shutil.copy(ROOT / "tests/data/refined-3/state.sqlite", tmp_path)
    run(
        "detect",
        save(piece(swarm.stream, MIDNIGHT + 650, MIDNIGHT + 900), tmp_path / "later"),
        "-o",
        tmp_path / ".",
    )
    assert [event["found_by"] for [event] in beside(tmp_path, swarm.early)] == ["picks"] * 16 + ["match"]
    [[clear]], [[faint]] = beside(tmp_path, swarm.clear[:1]), beside(tmp_path, swarm.faint[:1])
    assert (clear["located_by"], faint["found_by"]) == ("relative", "match")
    assert "XX.B" in (tmp_path / "refined.yaml").read_text()


@pytest.fixture(scope="module")
def timid(tmp_path_factory):
    """Sixty events of all sizes, scanned by a picker that has been made to doubt itself."""
    folder, rng, model = tmp_path_factory.mktemp("timid"), np.random.default_rng(4), load_model("bundled")
    picker = replace(model.picker, network=model.picker.network.favouring_noise(5.5))
    save_model(replace(model, picker=picker), folder / "timid.h5")
    places_km = rng.uniform([-10, -10, 4], [10, 10, 12], (60, 3))
    sizes = np.geomspace(1.5, 8, 60)[rng.permutation(60)]
    quakes = [Repeater(MIDNIGHT + 20 + 19 * n, *places_km[n], sizes[n], n) for n in range(60)]
    waveforms = save(sequence(MIDNIGHT, 1190, quakes), folder / "waveforms")
    options = ("--stations", station_table(folder / "stations.csv"), "--model", folder / "timid.h5")
    run("detect", waveforms, *options, "-o", folder / "plain")
    return SimpleNamespace(**locals())


def n_located(folder, quakes):
    return sum(any(event["latitude"] for event in own) for own in beside(folder, quakes))


def test_adapting_finds_more_and_the_cron_line_still_works(timid, tmp_path):
    folder = shutil.copytree(timid.folder / "plain", tmp_path / "catalog")
    config = write(tmp_path / "c.yaml", "train: {replay: 0, picker: {updates: 80}}")
    assert "did better" in run("refine", folder, "--only", "adapt", "-c", config).err
    assert n_located(folder, timid.quakes) > 1.2 * n_located(timid.folder / "plain", timid.quakes)
    assert n_located(folder, timid.quakes) == sum(
        bool(event["latitude"]) for event in rows(folder / "events.csv")
    )
    adapted = contents(folder)
    run("detect", timid.waveforms, *timid.options, "--rescan", "-o", folder)
    assert contents(folder) == adapted
    run("detect", timid.waveforms, *timid.options, "--model", folder / "adapted.h5", "-o", tmp_path / "other")
    assert_same_catalog(tmp_path / "other", folder)
    run("refine", folder, "--undo")
    assert_same_catalog(folder, timid.folder / "plain")
    assert not (folder / "adapted.h5").exists()


def test_a_picker_that_does_no_better_is_not_kept(timid, tmp_path):
    folder = shutil.copytree(timid.folder / "plain", tmp_path / "catalog")
    config = write(tmp_path / "c.yaml", "train: {replay: 0, picker: {updates: 1, learning_rate: 0.000001}}")
    assert (
        "changed nothing, as a fine-tuned picker did no better"
        in run("refine", folder, "--only", "adapt", "-c", config).err
    )
    assert contents(folder) == contents(timid.folder / "plain") and not (folder / "adapted.h5").exists()


def test_more_events_do_not_excuse_more_chance_ones():
    old = Showing(n_held_out=50, n_located=200, n_chance=1)
    assert Showing(60, 240, 1).is_better_than(old)
    assert not Showing(90, 360, 12).is_better_than(old)
    assert not Showing(51, 300, 0).is_better_than(old)
