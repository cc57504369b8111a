"""What the benchmarks share: their folders, running and timing programs, and printing tables."""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
QUAKEDETECT = Path(sys.executable).with_name("quakedetect")
Row = Mapping[str, object]


class Cost(NamedTuple):
    cpu_s: float  # of the process and all its workers
    wall_s: float
    peak_mb: float  # of the largest process

    def cells(self) -> dict[str, object]:
        return {"CPU s": round(self.cpu_s, 2), "wall s": round(self.wall_s, 2), "MB": round(self.peak_mb)}


def run(*command: object) -> Cost:
    """GNU time's figures. A small launcher keeps this process's own memory out of the peak."""
    launcher = (
        "import resource, subprocess, sys;"
        "code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "use = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(use.ru_utime + use.ru_stime, use.ru_maxrss / 1024); sys.exit(code)"
    )
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-Sc", launcher, *map(str, command)], capture_output=True, text=True
    )
    wall_s = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    cpu_s, peak_mb = map(float, done.stdout.split())
    return Cost(cpu_s, wall_s, peak_mb)


def quakedetect(*arguments: object) -> Cost:
    return run(QUAKEDETECT, *arguments)


@dataclass(frozen=True)
class Kit:
    data: Path
    peers_python: Path
    eqcorrscan_python: Path | None
    work: Path
    model: str

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        (self.work / name).mkdir(parents=True)
        return self.work / name

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder of input, which later runs use again."""
        if not (self.work / name).exists():
            make(unfinished := self.fresh(f"unfinished-{name}"))
            unfinished.rename(self.work / name)
        return self.work / name

    def archive(self, activity: str = "ordinary", stations: int = 4, days: int = 2) -> Path:
        options = ("--activity", activity, "--stations", stations, "--days", days)
        tool = self.data.parent / "tools/make_archive.py"
        return self.made(
            f"{activity}-{stations}x{days}", lambda out: run(sys.executable, tool, out, *options)
        )

    def config(self, settings: Mapping[str, object]) -> tuple[str, Path]:
        path = self.work / "config.yaml"
        path.write_text(json.dumps(settings))
        return "-c", path

    def detect(self, waveforms: Path, *options: object) -> tuple[Path, Cost]:
        """Scan into an empty folder. Later options win, so `--model` may be given again."""
        out = self.fresh("catalog")
        return out, quakedetect("detect", waveforms, "--model", self.model, "-o", out, *options)

    def refine(self, folder: Path, *options: object) -> Cost:
        return quakedetect("refine", folder, *options)

    def peer(self, script: str, *arguments: object) -> Cost:
        return run(self.peers_python, self.data.parent / "peers" / script, *arguments)

    def score(self, kind: str, found: Path, reference: Path) -> Any:
        command = [sys.executable, self.data.parent / "tools/score.py", kind, found, reference]
        return json.loads(subprocess.check_output(list(map(str, command))))


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, rows: Sequence[Row]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def seconds(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()


def print_table(rows: Iterable[Row]) -> None:
    table = list(rows)
    columns = list(dict.fromkeys(column for row in table for column in row))
    lines = [columns, ["---"] * len(columns), *([str(row.get(c, "")) for c in columns] for row in table)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def main(*tables: Callable[[Kit], Iterable[Row]]) -> None:
    """Print each table under its function's name and docstring."""
    names = [table.__name__ for table in tables]
    parser = argparse.ArgumentParser()
    parser.add_argument("only", nargs="*", metavar="TABLE", help=f"any of {', '.join(names)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peers", type=Path, required=True, help="the Python that has the peers installed")
    parser.add_argument("--eqcorrscan", type=Path, help="the Python that has EQcorrscan installed")
    parser.add_argument("--work", type=Path, default=ROOT / "build/benchmarks")
    parser.add_argument("--model", default="bundled")
    given = parser.parse_args()
    if unknown := set(given.only) - set(names):
        parser.error(f"no table {min(unknown)}; choose from {', '.join(names)}")
    given.work.mkdir(parents=True, exist_ok=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    kit = Kit(
        given.data.resolve(), given.peers.absolute(), given.eqcorrscan, given.work.resolve(), given.model
    )
    for table in tables:
        if table.__name__ in (given.only or names):
            print(f"{table.__name__}: {table.__doc__}\n")
            print_table(table(kit))
