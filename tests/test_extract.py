import json
import resource
import shutil
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import obspy
import pytest
from helpers import (
    MIDNIGHT,
    ROOT,
    UNTERHACHING,
    Quake,
    degrees,
    fails,
    network,
    recording,
    run,
    save,
    seconds,
    station_table,
    write,
)
from obspy.core import event as quakeml

from quakedetect.config import ExtractSettings, FeatureSettings, LabelSettings, Settings
from quakedetect.core.segments import Segment
from quakedetect.dataset.examples import Example, LabelledArrival
from quakedetect.dataset.jobs import JobResult
from quakedetect.dataset.pool import ExamplePool
from quakedetect.features.windows import Windows
from quakedetect.inputs.labels import read_onsets
from quakedetect.models.model import BUNDLED, load_model
from quakedetect.waveforms.recording import condition

QUAKES = [Quake(MIDNIGHT + 100 + 240 * n, east_km=2 * n) for n in range(4)]
PLAIN = "extract: {augmented: 0}"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return save(
        network(MIDNIGHT, 1000, QUAKES, "AB") + network(MIDNIGHT, 1000, (), "C"),
        tmp_path_factory.mktemp("archive"),
    )


@pytest.fixture
def extract(archive, tmp_path):
    def extract(*options, config=PLAIN, waveforms=archive):
        outcome = run(
            "extract",
            waveforms,
            *options,
            "-c",
            write(tmp_path / "c.yaml", config),
            "-o",
            tmp_path / "features.h5",
        )
        extract.log = outcome.err
        return read_bags(tmp_path / "features.h5")

    return extract


def read_bags(path):
    """By docs/formats.md alone."""
    bags = []
    with h5py.File(path) as file:
        names = {"detector": json.loads(file.attrs["classes"]), "picker": ["noise", "P", "S"]}
        stations = file["stations"].asstr()[()]
        for network_name, side in (
            (n, s) for n in names for s in ("training", "validation") if f"{n}/{s}" in file
        ):
            table, windows, offsets = (
                file[network_name][side][name][()] for name in ("bags", "windows", "offsets")
            )
            for row, end in zip(table, np.cumsum(table["size"])):
                own = slice(int(end - row["size"]), int(end))
                bags.append(
                    {
                        "network": network_name,
                        "side": side,
                        "label": names[network_name][row["label"]],
                        "station": stations[row["station"]],
                    }
                    | {
                        "source": row["source"],
                        "time": row["time"],
                        "windows": windows[own],
                        "offsets": offsets[own],
                    }
                )
    return bags


def having(bags, **wanted):
    return sorted(
        (bag for bag in bags if wanted.items() <= {key: bag[key] for key in wanted}.items()),
        key=lambda bag: bag["time"],
    )


def origins(tmp_path, shift_s=0, extra=""):
    lines = [
        ",".join(
            map(str, (obspy.UTCDateTime(q.time + shift_s), *degrees(q.east_km, q.north_km), q.depth_km, ""))
        )
        for q in QUAKES
    ]
    return write(
        tmp_path / "events.csv",
        "\n".join(["time,latitude,longitude,depth,type", *lines, extra]).replace("Z,", ","),
    )


def test_without_coordinates_one_bag_spans_all_stations(extract, tmp_path):
    bags = extract("--catalog", origins(tmp_path, extra="2020-01-01T00:00:00,0,0,5,"))
    assert [len(bag["windows"]) for bag in having(bags, label="earthquake")] == [3 * 21] * 4
    assert "4 of 5 labels found data" in extract.log
    assert "labels without data, or marked ignore: 2020-01-01T00:00:00.000Z" in extract.log


def test_travel_times_place_each_stations_bag_and_silent_stations_are_left_out(extract, tmp_path):
    bags = having(
        extract("--catalog", origins(tmp_path), "--stations", station_table(tmp_path / "s.csv")),
        label="earthquake",
    )
    assert sorted(bag["station"] for bag in bags) == ["XX.A"] * 4 + ["XX.B"] * 4
    for bag, quake in zip(having(bags, station="XX.B"), QUAKES):
        p_time, s_time = quake.onsets("B")
        assert p_time - 5 < bag["time"] < p_time + 1.5
        assert s_time < bag["time"] + 3 * len(bag["windows"]) < s_time + 10


def test_background_keeps_clear_of_labels_and_can_be_turned_off(extract, tmp_path):
    ignored = f"{obspy.UTCDateTime(MIDNIGHT + 10)},,,,ignore"
    noise = having(extract("--catalog", origins(tmp_path, extra=ignored)), network="detector", label="noise")
    times = np.array([bag["time"] for bag in noise])[:, None] - [quake.time for quake in QUAKES]
    assert len(noise) > 30
    assert not ((times > -5) & (times < 120)).any()
    assert not [bag for bag in noise if 10 <= bag["time"] - MIDNIGHT < 70]
    assert not having(extract("--catalog", origins(tmp_path), "--no-background"), label="noise")


@pytest.mark.parametrize(
    ("magnitude", "guard_s", "after_s"),
    # A magnitude 4 lasts 10 ** ((4 + 0.87) / 2) = 272 s.
    [("", 150, 150), (4, 150, 272), (4, 400, 400)],
)
def test_background_resumes_after_the_guard_or_the_coda(extract, tmp_path, magnitude, guard_s, after_s):
    start, end = MIDNIGHT + 99, MIDNIGHT + 120
    labels = write(tmp_path / "e.csv", f"start,end,magnitude\n{start},{end},{magnitude}")
    config = f"extract: {{augmented: 0, validation_fraction: 0}}\nlabels: {{guard_s: {guard_s}}}"
    bags = extract("--catalog", labels, "--include", "*.A.*.*", "--workers", 1, config=config)
    noise = having(bags, network="detector", label="noise")
    assert 0 <= min(bag["time"] for bag in noise if bag["time"] > start) - (end + after_s) < 3
    last_before = [bag for bag in noise if bag["time"] < start][-1]
    assert 5 < start - (last_before["time"] + 3 * (len(last_before["windows"]) - 1)) <= 8


@pytest.mark.parametrize(
    ("config", "noise_label", "is_taught"),
    [
        pytest.param("", "", False, id="by default"),
        pytest.param(
            "features: {sampling_rate_hz: 50, bands_hz: [[1, 4], [4, 20]]}", "", False, id="other features"
        ),
        pytest.param("labels: {complete: true}", "", True, id="complete catalog"),
        pytest.param("", f"{MIDNIGHT + 300},{MIDNIGHT + 999},noise", True, id="labelled as noise"),
    ],
)
def test_an_unlisted_earthquake_is_not_taught_as_noise(extract, tmp_path, config, noise_label, is_taught):
    text = f"start,end,type\n{QUAKES[0].time},{QUAKES[0].time + 20},earthquake\n{noise_label}"
    bags = extract("--catalog", write(tmp_path / "e.csv", text), config=f"{PLAIN}\n{config}")
    at_b, at_c = (
        sum(len(bag["windows"]) for bag in having(bags, network="detector", label="noise", station=name))
        for name in ("XX.B", "XX.C")
    )
    # C is silent. B must lose 20 s to a minute, in windows 3 s apart, for each of three earthquakes.
    assert at_c > 250 and (at_b == at_c if is_taught else 3 * 7 <= at_c - at_b <= 3 * 20)
    assert ("seem to hold events that the labels lack" in extract.log) != is_taught


def test_an_unpicked_aftershock_is_not_taught_to_the_picker_as_noise(extract, tmp_path):
    quakes = [Quake(MIDNIGHT + 100), Quake(MIDNIGHT + 118)]
    waveforms = save(recording("B", MIDNIGHT, 200, quakes), tmp_path / "waveforms")
    picks = write(tmp_path / "p.csv", "station,phase,time\nB,P,{}\nB,S,{}".format(*quakes[0].onsets("B")))
    judged = []
    for config in (PLAIN, f"{PLAIN}\nlabels: {{complete: true}}"):
        bags = having(
            extract("--picks", picks, config=config, waveforms=waveforms), network="picker", label="noise"
        )
        picker, windows = load_model("bundled").picker.network, np.vstack([bag["windows"] for bag in bags])
        noise = picker.probabilities(windows[:, : picker.weights[0].shape[1]].astype(np.float32))[:, 0]
        judged.append(bool((noise < 0.2).any()))
    assert judged == [False, True]


@pytest.mark.parametrize(
    ("setting", "sizes"), [("", [201]), (", split_long_events: true", [1] + [5] * 32 + [20, 20])]
)
def test_a_long_event_is_one_bag_unless_it_is_to_be_split(extract, tmp_path, setting, sizes):
    catalog = write(
        tmp_path / "e.csv", f"station,start,end,type\nC,{MIDNIGHT + 201.1},{MIDNIGHT + 801.1},tremor"
    )
    bags = extract("--catalog", catalog, "--no-background", config=f"extract: {{augmented: 0{setting}}}")
    assert sorted(len(bag["windows"]) for bag in having(bags, label="tremor")) == sizes


@pytest.mark.parametrize(("per_phase", "sizes"), [("true", [2, 2]), ("false", [7])])
def test_a_picked_event_has_a_bag_at_each_phase_or_one_in_all(extract, tmp_path, per_phase, sizes):
    picks = write(tmp_path / "p.csv", f"station,phase,time\nC,P,{MIDNIGHT + 200}\nC,S,{MIDNIGHT + 215}")
    bags = extract("--picks", picks, config=f"extract: {{augmented: 0, bag_per_phase: {per_phase}}}")
    assert [len(bag["windows"]) for bag in having(bags, label="earthquake")] == sizes


def test_pick_delays_move_each_phases_targets(extract, tmp_path):
    p, s = QUAKES[0].onsets("B")
    picks = write(tmp_path / "p.csv", f"station,phase,time\nB,P,{p}\nB,S,{s}")
    config = PLAIN + "\nlabels: {pick_delays_s: [0.13, -0.27]}"
    bags = extract("--picks", picks, "--no-background", "--workers", 1, config=config)
    for phase, expected in (("P", p + 0.13), ("S", s - 0.27)):
        targets = [bag["time"] + 0.2 * bag["offsets"][0] for bag in having(bags, label=phase)]
        assert targets == pytest.approx([expected] * 3, abs=1e-3)


def test_a_repeated_pick_is_one_onset(extract, tmp_path):
    (p, s), (next_p, _) = QUAKES[0].onsets("B"), QUAKES[1].onsets("B")
    lines = [f",B,P,{p}", f",B,P,{p + 0.3}", f",B,S,{s}", f",B,S,{s + 0.3}"]
    lines += [f"e1,B,Pn,{next_p}", f"e1,B,Pg,{next_p + 2}"]
    picks = write(tmp_path / "p.csv", "\n".join(["event_id,station,phase,time", *lines]))
    bags = having(extract("--picks", picks, "--no-background", "--workers", 1), network="picker")
    targets = [bag["time"] + 0.2 * bag["offsets"][0] for bag in bags if bag["label"] != "noise"]
    assert sorted(targets) == pytest.approx(np.repeat([p, s, next_p], 3), abs=1e-3)


def test_intervals_by_station_and_type(extract, tmp_path):
    text = (
        f"station,start,end,type\nB,{MIDNIGHT + 99},{MIDNIGHT + 120},Rock Fall\n"
        f"A,{MIDNIGHT + 339},{MIDNIGHT + 360},EQ"
    )
    bags = extract(
        "--catalog",
        write(tmp_path / "e.csv", text),
        "--no-background",
        config=PLAIN + "\nlabels: {types: {'rock*': slide}}",
    )
    assert [(bag["label"], bag["station"], len(bag["windows"])) for bag in having(bags)] == [
        ("slide", "XX.B", 8),
        ("earthquake", "XX.A", 8),
    ]


def test_windows_are_those_that_detect_would_cut(extract, archive, tmp_path):
    [bag] = having(
        extract("--catalog", write(tmp_path / "e.csv", f"station,time\nA,{QUAKES[1].time}")),
        label="earthquake",
    )
    components = [[Segment.from_trace(obspy.read(archive / f"XX.A..HH{code}.mseed")[0])] for code in "ZNE"]
    windows = Windows(condition(components, MIDNIGHT + 17.3, MIDNIGHT + 1000, 100, 0.1)[0], FeatureSettings())
    assert bag["time"] % 3 == pytest.approx(0, abs=1e-5)
    np.testing.assert_allclose(
        bag["windows"], windows.for_detector(round(bag["time"] * 10) + 30 * np.arange(21)), atol=0.003
    )


def test_a_p_without_its_s_does_not_teach_that_the_s_is_noise(extract, tmp_path):
    (p, s), (lone_p, _) = QUAKES[0].onsets("B"), QUAKES[1].onsets("B")
    text = f"network,station,phase,time\n??,B,Pg,{p}\n??,B,Sg,{s}\n??,B,P,{lone_p}\nXX,NONE,P,{p}"
    bags = having(extract("--picks", write(tmp_path / "p.csv", text)), network="picker", station="XX.B")
    assert "??.B" not in extract.log and "XX.NONE" in extract.log
    targets = [bag["time"] + 0.2 * bag["offsets"][0] for bag in bags if bag["label"] != "noise"]
    np.testing.assert_allclose(sorted(targets), np.repeat([p, s, lone_p], 3), rtol=0, atol=1e-3)
    noise_times = np.array([bag["time"] for bag in having(bags, label="noise")])
    assert ((noise_times > p) & (noise_times < s + 30)).any()
    assert not ((noise_times > lone_p) & (noise_times < lone_p + 60)).any()


def test_every_catalog_format_gives_the_same_bags(extract, tmp_path):
    catalog = obspy.Catalog()
    for quake in QUAKES:
        latitude, longitude = np.round(degrees(quake.east_km, quake.north_km), 3)
        origin = quakeml.Origin(
            time=obspy.UTCDateTime(quake.time), latitude=latitude, longitude=longitude, depth=8000
        )
        catalog.append(
            quakeml.Event(
                origins=[origin],
                magnitudes=[quakeml.Magnitude(mag=1.5, magnitude_type="ML")],
                event_type="earthquake",
            )
        )
    for name in ("QUAKEML", "NORDIC", "SCML", "EVENTTXT"):
        catalog.write(str(tmp_path / name), name)
    nonlinloc = (
        'NLLOC "e{n}" "LOCATED" "Location completed."\n'
        'SIGNATURE "  NLLoc:v6.02.07 21Feb2017 15h25m42"\nCOMMENT "test"\n'
        "HYPOCENTER  x {x} y {y} z 8.0  OT {t.second}  ix -1 iy -1 iz -1\n"
        "GEOGRAPHIC  OT {t.year} {t.month} {t.day}  {t.hour} {t.minute} {t.second}.0  "
        "Lat {y} Long {x} Depth 8.0\n"
        "QUALITY  Pmax 1 MFmin 1 MFmax 1 RMS 0.1 Nphs 8 Gap 90 Dist 2 Mamp -9.9 0 Mdur -9.9 0\n"
        "STATISTICS  ExpectX 0 Y 0 Z 8  CovXX 1 XY 0 XZ 0 YY 1 YZ 0 ZZ 1 "
        "EllAz1 0 Dip1 0 Len1 1 Az2 0 Dip2 0 Len2 1 Len3 1\n"
        "TRANSFORM  GLOBAL\n"
        "QML_OriginQuality  assocPhCt 8  usedPhCt 8  assocStaCt -1  usedStaCt 4  depthPhCt -1  "
        "stdErr 0.1  azGap 90  secAzGap 90  gtLevel -  minDist 1 maxDist 2 medDist 1\n"
        "QML_OriginUncertainty  horUnc -1  minHorUnc 1  maxHorUnc 1  azMaxHorUnc 0\n"
        "PHASE ID Ins Cmp On Pha  FM Date     HrMn   Sec     Err  ErrMag    Coda      Amp       Per  "
        ">   TTpred    Res\nEND_PHASE\nEND_NLLOC\n\n"
    )
    tables = {
        "nonlinloc": ("", nonlinloc),
        "comcat": (
            "time,latitude,longitude,depth,mag,magType,net,id,place,type\n",
            '{t},{y},{x},8,1.5,ml,ci,ci{n},"5 km N of A, CA",earthquake\n',
        ),
        "ours": (
            "event_id,time,end_time,type,probability,n_stations,latitude,longitude,depth_km\n",
            "e{n},{t},{end},earthquake,1,3,{y},{x},8\n",
        ),
        "sheet": (
            "My events\n\nDate;Time;Lat;Lon;Depth (km)\n;;;;\n",
            "{t.day} March {t.year};{t.hour}:{t.minute:02}:{t.second:02},0;{y};{x};8,0\n",
        ),
    }
    for name, (head, line) in tables.items():
        found = [event.origins[0] for event in catalog]
        write(
            tmp_path / name,
            head
            + "".join(
                line.format(n=n, t=o.time, end=o.time + 20, y=o.latitude, x=o.longitude)
                for n, o in enumerate(found)
            ),
        )
    stations = station_table(tmp_path / "s.csv")
    expected, *others = (
        [
            (bag["side"], bag["label"], bag["time"], bag["windows"].tobytes())
            for bag in extract("--catalog", tmp_path / name, "--stations", stations)
        ]
        for name in ("QUAKEML", "NORDIC", "SCML", "EVENTTXT", *tables)
    )
    assert sum(bag[1] == "earthquake" for bag in expected) == 8
    assert [bags == expected for bags in others] == [True] * 7


def test_an_ignore_shortens_an_origins_bag_only_if_it_comes_late(extract, tmp_path):
    lines = [
        f"{q.time},,\n{q.time + lag_s},{q.time + lag_s + 5},ignore" for q, lag_s in zip(QUAKES, (45, 10))
    ]
    labels = write(tmp_path / "events.csv", "\n".join(["start,end,type", *lines]))
    [bag] = having(
        extract("--catalog", labels, "--no-background", "--include", "*.A.*.*"), label="earthquake"
    )
    assert bag["time"] == pytest.approx(QUAKES[0].time, abs=2)
    assert len(bag["windows"]) == 16  # 45 s and half a hop on each side


def test_picks_from_our_own_quakeml(extract, scene, tmp_path):
    run("export", scene.catalog, "--format", "quakeml", "-o", tmp_path / "out.xml")
    from_xml = extract(
        "--catalog",
        tmp_path / "out.xml",
        "--picks",
        tmp_path / "out.xml",
        "--no-background",
        waveforms=scene.waveforms,
    )
    from_csv = extract(
        "--catalog",
        scene.catalog / "events.csv",
        "--picks",
        scene.catalog / "picks.csv",
        "--no-background",
        waveforms=scene.waveforms,
    )
    assert len(having(from_xml, label="S")) == 3 * 24
    assert [bag["time"] for bag in from_xml] == [bag["time"] for bag in from_csv]
    onsets = (
        read_onsets(path, LabelSettings()) for path in (tmp_path / "out.xml", scene.catalog / "picks.csv")
    )
    assert all(a.time == b.time for a, b in zip(*onsets, strict=True))


def test_labels_in_local_time_are_noticed_and_can_be_read(extract, archive, tmp_path):
    message = fails(
        "extract", archive, "--catalog", origins(tmp_path, 9 * 3600), "-o", tmp_path / "features.h5"
    )
    assert "no label in" in message and "9 h earlier" in message and "labels.time_zone" in message
    assert (
        len(
            having(
                extract(
                    "--catalog", tmp_path / "events.csv", config=PLAIN + "\nlabels: {time_zone: Asia/Tokyo}"
                ),
                label="earthquake",
            )
        )
        == 4
    )


def test_a_shift_onto_other_data_is_a_warning(extract, tmp_path):
    extract(
        "--catalog",
        origins(tmp_path, 3600),
        "--no-background",
        waveforms=save(recording("A", MIDNIGHT, 5000, QUAKES), tmp_path / "long"),
    )
    assert "the labels look shifted: the waveforms show them 1 h earlier" in extract.log


def test_copies_are_seeded_and_stay_on_their_originals_side(extract, tmp_path):
    text = "station,start,end,type\n" + "\n".join(
        f"A,{q.time},{q.time + 10},kind {n}" for n, q in enumerate(QUAKES)
    )
    options, config = (
        ("--catalog", write(tmp_path / "e.csv", text), "--no-background"),
        "extract: {augmented: 120, validation_fraction: 0.5}",
    )
    bags = extract(*options, "--workers", 1, config=config)
    sides = [{(bag["label"], bag["side"]) for bag in having(bags, source=source)} for source in (0, 1)]
    assert sides[0] == sides[1]
    assert {side for _, side in sides[0]} == {"training", "validation"}
    assert len(having(bags, source=1)) > 100
    again, other = (extract(*options, "--workers", 2, "--seed", seed, config=config) for seed in (0, 1))
    contents = [b"".join(bag["windows"].tobytes() for bag in found) for found in (bags, again, other)]
    assert contents[0] == contents[1] != contents[2]


def test_copies_are_mixed_only_with_noise_of_their_own_side():
    pool = ExamplePool(Settings(extract=ExtractSettings(augmented=100, simulated=100)))
    for held_out in (False, True):
        event = Example(recording=None, arrivals=[LabelledArrival("earthquake", (0, 1))])
        marked = np.full((3, 10), held_out)
        pool.add(JobResult(events=[(held_out, event)], noises=[(held_out, marked)]))
    jobs = list(pool.jobs())
    assert len(jobs) == 4
    for job in jobs:
        assert {bool(noise[0, 0]) for noise in job.noises} == {job.held_out}


def test_holding_out_by_station_keeps_each_station_on_one_side(extract, tmp_path):
    config = "extract: {augmented: 0, hold_out_by: station, validation_fraction: 0.5}"
    waveforms = save(network(MIDNIGHT, 240), tmp_path / "six")
    bags = extract("--noise", "--workers", 1, config=config, waveforms=waveforms)
    found = {(bag["station"], bag["side"]) for bag in bags}
    assert sorted(station for station, _ in found) == [f"XX.{name}" for name in "ABCDEF"]
    assert {side for _, side in found} == {"training", "validation"}


def test_a_seisbench_set_keeps_its_split_rate_and_component_order(extract, tmp_path):
    bags = extract(waveforms=ROOT / "tests/data/seisbench")
    onsets = {
        (bag["side"], round(bag["time"] + 0.2 * bag["offsets"][0]) % 3600) for bag in having(bags, label="P")
    }
    assert onsets == {("training", 24 * 60 + 33), ("validation", 27 * 60 + 30)}
    assert {bag["side"] for bag in having(bags, network="detector", label="noise")} == {
        "training",
        "validation",
    }
    ours = having(bags, label="S", side="training")[0]
    stream = obspy.read(UNTERHACHING / "waveforms/BW.UH3*")
    start = seconds("2010-05-27T16:24:13")
    stream.trim(obspy.UTCDateTime(start), obspy.UTCDateTime(start + 41))
    components = [
        [Segment(None, start, start + 40, 50, stream.select(component=code)[0].data[:2000])] for code in "ZNE"
    ]
    direct = Windows(condition(components, start, start + 40, 100, 0.1)[0], FeatureSettings()).for_picker(
        np.array([round(ours["time"] * 10)])
    )
    np.testing.assert_allclose(ours["windows"][0, : direct.shape[1]], direct[0], atol=0.01)


def data_set(folder, metadata, order):
    """Each trace is a minute of station A, with a P at sample 2000."""
    folder.mkdir()
    start = QUAKES[0].onsets("A")[0] - 20
    samples = np.array([trace.data for trace in recording("A", start, 60, QUAKES[:1])])
    with h5py.File(folder / "waveforms.hdf5", "w") as file:
        file["data/trace"], file["data_format/sampling_rate"] = samples[::-1], 100
        file["data_format/component_order"] = order
    header, *lines = metadata.split("\n")
    write(folder / "metadata.csv", "\n".join([f"trace_name,{header}", *(f"trace,{line}" for line in lines)]))
    return folder


@pytest.mark.parametrize(
    ("metadata", "options", "expected"),
    [
        ("source_id,source_magnitude,trace_P_arrival_sample\n20190101T01,NaN,nan", (), {"noise"}),
        ("source_id,source_magnitude\n7,2.1", (), {"earthquake"}),
        ("trace_category\nearthquake (local)", (), {"earthquake"}),
        ("trace_p_arrival_sample,trace_p_status\n400,estimated", (), {"earthquake"}),
        ("source_magnitude,trace_p_arrival_sample\n2.1,\n2.1,2000", ("--noise",), {"noise"}),
    ],
)
def test_what_a_seisbench_trace_without_picks_teaches(extract, tmp_path, metadata, options, expected):
    bags = extract(*options, waveforms=data_set(tmp_path / "set", metadata, "ENZ"))
    assert {bag["label"] for bag in bags} == expected
    assert ("1 traces have picks" in extract.log) == bool(options)


def test_a_seisbench_component_order_may_be_a_list(extract, tmp_path):
    orders = ["ENZ", ["E", "N", "Z"], ["HHE", "HHN", "HHZ"], ["acc_cv_v", "acc_cv_u", "acc_cv_w"], "ZNE"]
    *same, other = (
        having(
            extract(waveforms=data_set(tmp_path / str(n), "trace_p_arrival_sample\n2000", order)), label="P"
        )[0]
        for n, order in enumerate(orders)
    )
    assert all(np.array_equal(bag["windows"], same[0]["windows"]) for bag in same)
    assert not np.array_equal(other["windows"], same[0]["windows"])


@pytest.mark.parametrize("kind", ["tremor", "earthquake"])
def test_a_label_of_a_month_is_read_in_pieces(extract, tmp_path, kind):
    later = MIDNIGHT + 30 * 86400
    stream = recording("A", MIDNIGHT, 300) + recording("A", later, 300, [Quake(later + 150)])
    labels = write(tmp_path / "e.csv", f"start,end,type\n{MIDNIGHT},{later + 300},{kind}")
    tracemalloc.start()
    bags = extract("--catalog", labels, "--workers", 1, waveforms=save(stream, tmp_path / "w"))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 300e6
    days = {round((bag["time"] - MIDNIGHT) / 86400) for bag in having(bags, label=kind)}
    assert days == ({0, 30} if kind == "tremor" else {30})


def test_a_seisbench_trace_name_is_never_evaluated(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/seisbench", tmp_path / "set")
    write(folder / "metadataa.csv", f"trace_name\n\"bucket0$__import__('os').mkdir('{tmp_path}/sprung')\"")
    assert "cannot read the trace" in fails("extract", folder, "-o", tmp_path / "features.h5")
    assert not (tmp_path / "sprung").exists()


def test_bad_input_leaves_the_earlier_file(archive, tmp_path):
    out, far = (
        shutil.copy(ROOT / "tests/data/version-1/features.h5", tmp_path / "features.h5"),
        write(tmp_path / "far.csv", "time\n2001-01-01T00:00:01"),
    )
    assert "meets any data; check their dates" in fails("extract", archive, "--catalog", far, "-o", out)
    assert "give --catalog or --picks, or --noise" in fails("extract", archive, "-o", out)
    assert "--noise says that there are no events" in fails(
        "extract", archive, "--noise", "--catalog", far, "-o", out
    )
    assert "no usable waveforms" in fails("extract", tmp_path / "*.sac", "--noise", "-o", out)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "features.h5": (ROOT / "tests/data/version-1/features.h5").read_bytes(),
        "far.csv": b"time\n2001-01-01T00:00:01",
    }


def test_extract_replaces_its_own_output_and_nothing_else(tmp_path):
    waveforms = save(recording("A", MIDNIGHT, 200, QUAKES[:1]), tmp_path / "waveforms")
    vertical, labels = waveforms / "XX.A..HHZ.mseed", write(tmp_path / "e.csv", f"time\n{QUAKES[0].time}")
    model = shutil.copy(BUNDLED, tmp_path / "model.h5")
    (tmp_path / "link.h5").symlink_to(labels)
    options = ("--catalog", labels, "-c", write(tmp_path / "c.yaml", PLAIN), "--workers", 1, "-o")
    for given, output, message in (
        (waveforms, labels, "is an input"),
        (waveforms, tmp_path / "link.h5", "is an input"),
        (vertical, vertical, "is an input"),
        (waveforms, vertical, "is no feature file"),
        (waveforms, write(tmp_path / "notes.h5", "field notes"), "is no feature file"),
        (waveforms, model, "is no feature file"),
    ):
        before = output.read_bytes()
        assert message in fails("extract", given, *options, output)
        assert output.read_bytes() == before
    earlier = shutil.copy(ROOT / "tests/data/version-1/features.h5", tmp_path / "features.h5")
    run("extract", waveforms, *options, earlier)
    assert {bag["station"] for bag in read_bags(earlier)} == {"XX.A"}


@pytest.mark.parametrize("share_that_fits", [0.2, 0.999])
def test_a_failed_write_is_one_line_and_leaves_the_earlier_file(archive, tmp_path, share_that_fits):
    output = tmp_path / "out/features.h5"
    config = write(tmp_path / "c.yaml", PLAIN)
    arguments = ["extract", archive, "--noise", "-c", config, "--workers", "1", "--quiet", "-o", output]
    run(*arguments)
    earlier = output.read_bytes()
    limit = int(share_that_fits * len(earlier))
    done = subprocess.run(
        [sys.executable, "-m", "quakedetect", *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    [line] = done.stderr.splitlines()
    assert line.startswith(f"Error: {output}: File too large") and "free space" in line
    assert done.returncode == 1
    assert {path.name: path.read_bytes() for path in output.parent.iterdir()} == {"features.h5": earlier}
