"""Watching the latest events for signs of a wrong clock or a wrong velocity model.

Cron's runs are short and each sees few events, so the evidence is kept in the store from run to run.
"""

from collections import defaultdict

import msgspec

from quakedetect.events.assembly import BlockResult
from quakedetect.events.clocks import KEPT_EVENTS, clock_error_s
from quakedetect.events.origins import DISTANT, POOR_FIT
from quakedetect.refining.learnt import Calibration
from quakedetect.runtime.progress import log
from quakedetect.store.catalog import CatalogStore

_WELL_RECORDED_PICKS = 8  # with so many, an event that fits badly or is not located points at the model
_KEPT_FITS, _FEWEST_MISFITS, _MISFIT_SHARE = 100, 2, 1 / 3
_MODEL = "the velocity model"


class Diagnosis(msgspec.Struct):
    """Each entry begins with its event's block, so that a block that is made again replaces its own."""

    lags_s: dict[str, list[tuple[int, list[float]]]] = {}  # by station
    misfits: list[tuple[int, bool]] = []

    @classmethod
    def of(cls, store: CatalogStore) -> Diagnosis:
        return msgspec.msgpack.decode(store.note("diagnosis") or b"\x80", type=cls)

    def add(self, block: int, result: BlockResult) -> None:
        """Put a block's evidence in place of any that it gave before."""
        by_site = defaultdict(list)
        for lags in result.lags:
            by_site[str(lags.site)].append((block, lags.lags_s))
        for site, own in by_site.items():
            self.lags_s[site] = _latest(self.lags_s.get(site, []), block, own, KEPT_EVENTS)
        fits = [
            (block, POOR_FIT in event.origin.flags or event.origin.latitude is None)
            for event in result.events
            if result.could_locate
            and len(event.arrivals) >= _WELL_RECORDED_PICKS
            and DISTANT not in event.origin.flags
        ]
        self.misfits = _latest(self.misfits, block, fits, _KEPT_FITS)

    def clock_errors_s(self) -> dict[str, float]:
        """By station, the lags on which many of its recent events agree."""
        return {
            site: lag_s
            for site, own in sorted(self.lags_s.items())
            if (lag_s := clock_error_s([lags_s for _, lags_s in own]))
        }

    def conclude(self, store: CatalogStore) -> None:
        """Keep the evidence and what it shows, and warn of whatever was not known before."""
        calibration = store.refinement.get(Calibration)
        findings = (calibration.findings if calibration else {}) | {
            site: f"the picks of {site} are {abs(lag_s)} s {'late' if lag_s > 0 else 'early'} "
            "for the located events; check its clock and its coordinates"
            for site, lag_s in self.clock_errors_s().items()
        }
        n_misfits = sum(is_misfit for _, is_misfit in self.misfits)
        if n_misfits >= max(_FEWEST_MISFITS, _MISFIT_SHARE * len(self.misfits)):
            findings[_MODEL] = (
                f"{n_misfits} of the last {len(self.misfits)} well-recorded events fit poorly or could not "
                "be located; "
                "check catalog.velocity and the stations' coordinates"
            )
        known = store.findings()
        for subject, finding in findings.items():
            (log.info if subject in known else log.warning)("%s", finding)
        with store.transaction():
            store.set_note("diagnosis", msgspec.msgpack.encode(self))
            store.set_findings(findings)


def _latest(entries: list, block: int, new: list, count: int) -> list:
    return sorted([entry for entry in entries if entry[0] != block] + new, key=lambda entry: entry[0])[
        -count:
    ]
