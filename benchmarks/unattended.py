"""The Ridgecrest catalog, made the hard way."""

import os
import random
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import distributed
import inputs
import obspy
from kit import QUAKEDETECT, Kit, Row, quakedetect, read_rows, seconds


def _compared(folder: Path, expected: Path) -> Row:
    row: dict[str, object] = {}
    for name in ("events", "picks"):
        ours, theirs = (
            sorted(seconds(r["time"]) for r in read_rows(f / f"{name}.csv")) for f in (folder, expected)
        )
        row[name] = f"{len(ours)} of {len(theirs)}"
        row[f"{name}: largest shift ms"] = round(1000 * max(abs(a - b) for a, b in zip(ours, theirs)))
    return row


def interruptions(kit: Kit) -> Iterator[Row]:
    """Each catalog against that of one undisturbed run."""
    source, rng = kit.data / "test/ridgecrest/waveforms", random.Random(0)
    options = ["--stations", source.parent / "stations.csv", "--model", kit.model]
    expected, cost = kit.detect(source, *options)

    live, out, start = kit.fresh("live"), kit.fresh("mended"), obspy.UTCDateTime("2019-07-04T16:40")
    paths = inputs.files_in(source)
    late = [path for path in paths if path.name.split(".")[1] == paths[0].name.split(".")[1]]
    for group in ([path for path in paths if path not in late], late):
        for number in rng.sample(range(6), 6):
            for path in group:
                piece = inputs.between(start + 1100 * number, start + 1100 * (number + 1))(obspy.read(path))
                inputs.save(piece, live / f"{number}-{path.name}")
            quakedetect("detect", live, *options, "-o", out)
    yield {"run": "six pieces out of order, one station last", **_compared(out, expected)}

    def started(out: Path, *more: object) -> subprocess.Popen:
        return subprocess.Popen(
            list(map(str, [QUAKEDETECT, "detect", source, *options, *more, "-q", "-o", out]))
        )

    results = []
    for _ in range(20):
        with started(out := kit.fresh("mended")) as process:
            time.sleep(rng.uniform(0.1, cost.wall_s))
            process.kill()
        quakedetect("detect", source, *options, "-o", out)
        results.append(_compared(out, expected))
    for result in {str(result): result for result in results}.values():
        yield {"run": f"killed at random and run again, {results.count(result)} times", **result}

    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, silence_logs=50
    )
    with cluster, distributed.Client(cluster) as client:
        victim, _ = client.run(os.getpid).values()
        with started(out := kit.fresh("mended"), "--scheduler", cluster.scheduler_address):
            while not ((out / "model.h5").exists() and any(client.processing().values())):
                time.sleep(0.01)
            with suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
    yield {"run": "on Dask, one worker killed", **_compared(out, expected)}
