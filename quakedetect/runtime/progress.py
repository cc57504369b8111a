"""A bar on a terminal; elsewhere a plain log line now and then. Both estimate the time that is left."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger("quakedetect")
_FIRST_LINE_S, _LINE_EVERY_S = 10, 30


@contextmanager
def progress(activity: str, total: float, unit: str) -> Iterator[Callable[..., object]]:
    """Yield a function that takes the amount just done, by default 1."""
    if total and sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # its thread would be alive when workers fork
        with tqdm(desc=activity, total=total, unit=f" {unit}", unit_scale=True, leave=False) as bar:
            yield bar.update
        return
    done, began = 0.0, time.monotonic()
    due = began + _FIRST_LINE_S

    def advance(amount: float = 1) -> None:
        nonlocal done, due
        done += amount
        if (now := time.monotonic()) > due and 0 < done < total:
            due, left = now + _LINE_EVERY_S, timedelta(seconds=round((now - began) * (total / done - 1)))
            log.info("%s: %.0f of %.0f %s, about %s to go", activity, done, total, unit, left)

    yield advance


def counted[Item](items: Iterable[Item], activity: str, total: int, unit: str) -> Iterator[Item]:
    """The items, with the progress through them shown."""
    with progress(activity, total, unit) as advance:
        for item in items:
            advance()
            yield item


def some(names: list[str], limit: int = 10) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")
