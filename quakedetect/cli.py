"""The command line: parse, call one function, and turn errors into exit codes.

Commands import their code late, which keeps --help quick.
"""

import gc
import logging
import os
import sqlite3
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quakedetect.errors import QuakeDetectError

if TYPE_CHECKING:
    from quakedetect.config import Settings
    from quakedetect.runtime.executors import Workers

SOME_FILES_UNREAD = 3
# A run makes millions of tuples and hardly a cycle; at the usual pace the collector takes a tenth.
_COLLECT_EVERY = 200_000
log = logging.getLogger("quakedetect")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PATH = click.Path(path_type=Path)


def _start_logging(context: click.Context, _: click.Parameter, quiet: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(message)s"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.WARNING if quiet else logging.INFO)


def _options(*decorators: Callable[..., Any]) -> Callable[..., Any]:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


_common = _options(
    click.option("-c", "--config", type=_FILE, help="YAML settings; flags override them."),
    click.option(
        "-q", "--quiet", is_flag=True, expose_value=False, callback=_start_logging, help="Log only problems."
    ),
)
_processes = click.option(
    "--workers", type=click.IntRange(1, 1024), metavar="N", help="Processes; by default one per core."
)
_reading = _options(
    click.argument("waveforms", nargs=-1, required=True),
    click.option(
        "--stations",
        multiple=True,
        metavar="FILE|FOLDER|GLOB",
        help="StationXML, station tables and lists, RESP or pole-zero files. May be repeated.",
    ),
    click.option("--include", multiple=True, metavar="PATTERN", help="Use only these NET.STA.LOC.CHA."),
    click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out these NET.STA.LOC.CHA."),
    _processes,
)
_scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
_time_range = _options(
    click.option("--start", metavar="T", help="A date, a UTC time, or a span before now such as 2d."),
    click.option("--end", metavar="T", help="Likewise; not included."),
)


def _output(metavar: str, text: str) -> Callable[..., Any]:
    return click.option("-o", "--output", required=True, type=_PATH, metavar=metavar, help=text)


def _config(path: Path | None, **flags: Any) -> dict[str, Any]:
    """The settings that were given. Flags are named section__key; those not given leave the file's value."""
    from quakedetect.inputs.config_file import read_config

    given = {name.replace("__", "."): value for name, value in flags.items() if value not in (None, ())}
    return read_config(path, given)


def _settings(path: Path | None, **flags: Any) -> Settings:
    from quakedetect.inputs.config_file import settings_from

    return settings_from(_config(path, **flags))


def _workers(count: int | None, scheduler: str | None = None) -> Workers:
    from quakedetect.runtime.executors import Workers

    return Workers(count or os.process_cpu_count() or 1, scheduler)


def _report_unread(problems: Sequence[str]) -> None:
    for problem in problems:
        log.warning("%s", problem)
    if problems:
        sys.exit(SOME_FILES_UNREAD)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="quakedetect")
def cli() -> None:
    """Earthquake catalogs from continuous seismograms.

    Example: quakedetect detect ARCHIVE --stations stations.xml -o catalog
    """
    # The matrices are small. More threads in BLAS gain a tenth at best, and spin on a busy machine.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@cli.command()
@_reading
@click.option("--catalog", type=_FILE, help="Events: origin times or intervals.")
@click.option("--picks", type=_FILE, help="P and S picks, to train the picker.")
@click.option("--noise", is_flag=True, help="The waveforms hold no events.")
@click.option("--no-background", is_flag=True, help="Take no unlabelled time as noise.")
@click.option("--seed", type=int, metavar="N", help="Seed of the augmentation.")
@_output("FEATURES.h5", "The feature file to write.")
@_common
def extract(**given: Any) -> None:
    """Cut labelled waveforms into bags of windows.

    WAVEFORMS are files, folders, globs, SDS roots or SeisBench data sets.

    Example: quakedetect extract ARCHIVE --catalog events.csv -o features.h5
    """
    settings = _settings(
        given["config"],
        waveforms__include=given["include"],
        waveforms__exclude=given["exclude"],
        extract__seed=given["seed"],
    )
    from quakedetect.dataset.extract import Labels, extract

    labels = Labels(
        given["catalog"], given["picks"], given["stations"], given["noise"], not given["no_background"]
    )
    _report_unread(extract(given["waveforms"], labels, given["output"], settings, _workers(given["workers"])))


@cli.command()
@click.argument("features", nargs=-1, required=True, type=_PATH)
@click.option("--init", metavar="MODEL.h5|bundled", help="Fine-tune this model.")
@click.option("--seed", type=int, metavar="N", help="The same seed gives the same model.")
@click.option("--plot", type=_PATH, metavar="FILE", help="Draw learning curves and recall (PNG, PDF or SVG).")
@_output("MODEL.h5", "The model to write.")
@_common
def train(
    features: Sequence[Path],
    init: str | None,
    seed: int | None,
    plot: Path | None,
    output: Path,
    config: Path | None,
) -> None:
    """Fit a model to feature files.

    Example: quakedetect train features.h5 --init bundled -o model.h5
    """
    settings = _settings(config, train__seed=seed)
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise click.UsageError(f"--plot {plot} must end in .png, .pdf or .svg")
    from quakedetect.training.train import train

    if plot:
        from quakedetect.outputs.report.learning_curves import check_plot_name, plot_training

        check_plot_name(plot, output)
    outcome = train(features, output, settings, init, _workers(None))
    click.echo("\n".join(outcome.lines))
    if plot:
        plot_training(outcome.histories, outcome.trade_off, plot)


@cli.command()
@_reading
@click.option(
    "--model", metavar="MODEL.h5|bundled", help="By default DIR's own copy, or else the bundled model."
)
@_time_range
@_scheduler
@click.option(
    "--split", type=click.Choice(["none", "day"]), help="Write CSV files per day. DIR remembers this."
)
@click.option("--rescan", is_flag=True, help="Scan again, with this run's model and settings.")
@click.option("--remake-events", is_flag=True, help="Make all events again from the stored picks.")
@click.option(
    "--forget",
    multiple=True,
    metavar="PATH",
    help="Drop the results of waveform files that were at or under PATH and have been withdrawn.",
)
@_output("DIR", "The catalog folder to create or bring up to date.")
@_common
def detect(**given: Any) -> None:
    """Scan what is new in the waveforms and update a catalog.

    WAVEFORMS are files, folders, globs or SDS roots.

    Example: quakedetect detect ARCHIVE --stations stations.xml --start 2d -o catalog
    """
    config = _config(
        given["config"], waveforms__include=given["include"], waveforms__exclude=given["exclude"]
    )
    gc.set_threshold(_COLLECT_EVERY)
    from quakedetect.core.times import parse_range
    from quakedetect.pipeline.detect import Request, detect

    options = {
        name: given[name] for name in ("model", "stations", "split", "rescan", "remake_events", "forget")
    }
    span = parse_range(given["start"], given["end"])
    request = Request(given["waveforms"], given["output"], config, span=span, **options)
    with _workers(given["workers"], given["scheduler"]) as workers:
        _report_unread(detect(request, workers))


@cli.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@click.option(
    "--only",
    type=click.Choice(["relocate", "adapt", "match"], case_sensitive=False),
    help="Take just one step.",
)
@click.option(
    "--templates",
    type=click.IntRange(1, 2000),
    default=300,
    metavar="N",
    help="The most to match; by default 300.",
)
@click.option("--undo", is_flag=True, help="Return to the catalog that detect alone makes.")
@_processes
@_scheduler
@_common
def refine(folder: Path, only: str | None, templates: int, undo: bool, **given: Any) -> None:
    """Find more events and locate them better, with no labels.

    It fits a velocity model and station terms, relocates by double differences, adapts the model to the
    network, and matches templates. Later runs of detect apply all this to new data.

    Example: quakedetect refine catalog
    """
    if undo and only:
        raise click.UsageError("--undo takes back every step; leave out --only")
    config = _config(given["config"])
    gc.set_threshold(_COLLECT_EVERY)
    from quakedetect.pipeline.refine import command

    with _workers(given["workers"], given["scheduler"]) as workers:
        _report_unread(
            command.undo(folder, config, workers)
            if undo
            else command.refine(folder, config, only, templates, workers)
        )


@cli.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@click.option(
    "--format",
    "name",
    required=True,
    type=click.Choice(["quakeml", "fdsn", "nonlinloc", "gamma"], case_sensitive=False),
)
@_time_range
@_output("FILE", "The file to write.")
@_common
def export(
    folder: Path, name: str, start: str | None, end: str | None, output: Path, config: Path | None
) -> None:
    """Write a catalog in another program's format.

    Example: quakedetect export catalog --format quakeml -o events.xml
    """
    _settings(config)
    from quakedetect.core.times import parse_range
    from quakedetect.outputs.export import export

    export(folder, name, parse_range(start, end), output)


@cli.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@click.option("--catalog", required=True, type=_FILE, help="The reference events.")
@click.option("--picks", type=_FILE, help="The reference picks.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
@_common
def evaluate(folder: Path, catalog: Path, picks: Path | None, as_json: bool, config: Path | None) -> None:
    """Compare a catalog with a reference.

    Example: quakedetect evaluate catalog --catalog reviewed.xml --picks reviewed.xml
    """
    from quakedetect.outputs.evaluate import as_text, evaluate

    _print(evaluate(folder, catalog, picks, _settings(config).labels), None if as_json else as_text)


@cli.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for monitoring.")
@_common
def status(folder: Path, as_json: bool, config: Path | None) -> None:
    """Show each station's coverage, last data and detection rate.

    Example: quakedetect status catalog --json
    """
    _settings(config)
    from quakedetect.outputs.status import as_text, status

    _print(status(folder), None if as_json else as_text)


@cli.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@_output("REPORT.html", "The page to write.")
@_common
def report(folder: Path, output: Path, config: Path | None) -> None:
    """Draw a catalog on one self-contained page.

    Example: quakedetect report catalog -o report.html
    """
    _settings(config)
    from quakedetect.outputs.report.page import write_report

    write_report(folder, output)


def _print(result: dict[str, Any], as_text: Callable[[dict[str, Any]], str] | None) -> None:
    import json

    click.echo(as_text(result) if as_text else json.dumps(result, indent=2))


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        cli.main(arguments, prog_name="quakedetect")
    except QuakeDetectError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}; check the path, its permissions and the free space", 1)
    except sqlite3.Error as error:
        _fail(
            f"the catalog's database failed: {error}; check permissions and free space, and run again",
            1,
        )


def _fail(message: str, exit_code: int) -> None:
    click.echo(f"Error: {' '.join(message.split())}", err=True)
    sys.exit(exit_code)
