"""What `refine` has done to a folder, and how far an unfinished run has come."""

import msgspec
import numpy as np

from quakedetect.core.tables import Table

PLAIN_COLUMNS = ("time", "latitude", "longitude", "depth_km")


class Tally(msgspec.Struct, frozen=True):
    """A catalog in a few figures. The last two are medians over the located events."""

    n_events: int
    n_located: int
    rms_s: float | None
    horizontal_error_km: float | None

    @classmethod
    def of(cls, events: Table) -> Tally:
        rms_s, error_km = (
            round(float(np.nanmedian(events[name])), 3) if np.isfinite(events[name]).any() else None
            for name in ("rms_s", "horizontal_error_km")
        )
        return cls(len(events), int(np.isfinite(events["latitude"]).sum()), rms_s, error_km)

    def since(self, before: Tally) -> str:
        """A line that gives each figure before and after."""
        line = f"{before.n_events} -> {self.n_events} events, {before.n_located} -> {self.n_located} located"
        if before.rms_s is None or self.rms_s is None:
            return line
        errors = f"{before.horizontal_error_km:.2f} -> {self.horizontal_error_km:.2f} km"
        return f"{line}; median rms {before.rms_s:.2f} -> {self.rms_s:.2f} s, and horizontal error {errors}"


class History(msgspec.Struct):
    """The events as they were before the first run, and what each step has said since."""

    plain: np.ndarray  # PLAIN_COLUMNS
    gains: list[tuple[str, list[str]]] = []


class Unfinished(msgspec.Struct):
    """A run that has begun to change the folder. The same command goes on from here."""

    only: str | None
    n_templates: int
    steps: list[str]  # still to take; the first is at work
    n_parts_done: int = 0  # of that step
    before: Tally | None = None  # when it began
    lines: list[str] = []  # what it has to say so far
