"""A velocity model and station terms for a catalog: fitting them, and checking that they help."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from quakedetect.config import CatalogSettings, StationTerm, VelocityLayer
from quakedetect.core.velocity import DEFAULT_LAYERS
from quakedetect.events.clocks import usual_lag_s
from quakedetect.inputs.stations import Stations
from quakedetect.refining.learnt import Calibration, Ground
from quakedetect.refining.relocation import joint
from quakedetect.refining.relocation.joint import Structure
from quakedetect.refining.relocation.rays import Picked, Rays, Traced

# Each half must fit something, and an event's picks must have some to spare.
FEWEST_EVENTS, FEWEST_PICKS = 12, 7
_SURE_SIGMAS = 2.0  # by which the held-out events must fit better
# Terms take up errors that move all events alike and show in no residual, so no gain shrinks those by more.
_LEAST_ERROR_SHARE = 0.5
# A ground that is fitted to so few is no surer than the one before, though it fits better.
_UNSURE_EVENTS = 25
_FEWEST_TERM_PICKS = 4  # for a term to be a finding
_EARLY_SHARE = 0.6  # of the usual lag: no rock is so much faster than its surroundings as sediment is slower
# Ground delays S more than P; a clock delays them alike, within this share.
_CLOCK_S, _CLOCK_SHARE = 0.4, 0.25


class Check(NamedTuple):
    """How events fit a ground that was fitted without them. Residuals are medians."""

    n_events: int
    before_s: float
    after_s: float
    helps: bool


@dataclass(frozen=True)
class Calibrator:
    stations: Stations
    start: CatalogSettings  # the user's own

    def fitted(self, picked: Picked, guess: CatalogSettings) -> Calibration:
        """`guess` has the terms with which the picks were associated."""
        rays = Rays.of(picked, self.stations, guess)
        structure, traced = joint.fitted(Structure.plain(self.start.velocity, rays), rays, picked.hypocentres)
        terms, findings = _by_name(self.start), {}
        for number, site in enumerate(rays.sites):
            rows = np.flatnonzero(rays.slot // 2 == number)
            latitude, longitude, _ = rays.sensors[rows[-1]].round(5).tolist()
            p_s, s_s = structure.terms_s[2 * number : 2 * number + 2].round(3).tolist()
            terms[str(site).upper()] = term = StationTerm(str(site), p_s, s_s, (latitude, longitude))
            if finding := _finding(term, traced, rows):
                findings[term.station] = finding
        rounded = tuple(
            VelocityLayer(*(round(x, 4) for x in msgspec.structs.astuple(k))) for k in structure.layers
        )
        ground = Ground(rounded, tuple(terms[name] for name in sorted(terms)), self.start.travel_time_error)
        return Calibration(ground, findings)

    def check(self, picked: Picked, guess: CatalogSettings) -> Check:
        """Fit every other event and locate the rest, both ways round."""
        given, rays = (Rays.of(picked, self.stations, own) for own in (self.start, guess))
        before = joint.located(
            Structure.plain(self.start.velocity or DEFAULT_LAYERS, given), given, picked.hypocentres
        )
        gains, residuals_s = joint.misfits(before), []
        for half in (0, 1):
            is_taught = rays.event % 2 == half
            structure, _ = joint.fitted(
                Structure.plain(self.start.velocity, rays), rays.where(is_taught), picked.hypocentres
            )
            after = joint.located(structure, rays.where(~is_taught), picked.hypocentres)
            gains -= joint.misfits(after)
            residuals_s.append(after.residuals_s)
        helps = gains.mean() > _SURE_SIGMAS * gains.std() / math.sqrt(len(gains))
        sizes_s = (float(np.median(np.abs(own))) for own in (before.residuals_s, np.concatenate(residuals_s)))
        return Check(len(picked), next(sizes_s), next(sizes_s), bool(helps))


def with_smaller_errors(calibration: Calibration, check: Check) -> Calibration:
    """The model's errors shrink as the held-out residuals did, as far as there were events enough to tell."""
    least = max(_LEAST_ERROR_SHARE, math.sqrt(_UNSURE_EVENTS / check.n_events))
    share = min(max(check.after_s / check.before_s, least), 1)
    error = round(share * calibration.ground.travel_time_error, 4)
    return Calibration(
        msgspec.structs.replace(calibration.ground, travel_time_error=error), calibration.findings
    )


def with_lags(
    settings: CatalogSettings, seen_with: CatalogSettings, lags_s: Mapping[str, float]
) -> CatalogSettings:
    """The settings with new terms for some stations, whose picks lagged under the settings `seen_with`."""
    terms, earlier = _by_name(settings), _by_name(seen_with)
    for name, lag_s in lags_s.items():
        term = earlier.get(name.upper(), StationTerm(name, 0, 0))
        terms[name.upper()] = StationTerm(name, term.p_s + lag_s, term.s_s + lag_s)
    return msgspec.structs.replace(settings, station_terms=tuple(terms.values()))


def _by_name(settings: CatalogSettings) -> dict[str, StationTerm]:
    return {term.station.upper(): term for term in settings.station_terms}


def _finding(term: StationTerm, traced: Traced, rows: np.ndarray) -> str:
    """What a term says of its station, if the ground cannot explain it. `rows` are the station's rays."""
    is_s = traced.rays.is_s[rows] == 1
    if (~is_s).sum() < _FEWEST_TERM_PICKS:
        return ""
    usual_s = usual_lag_s(float(np.median(traced.travel_s[rows[~is_s]])))
    is_odd = not -_EARLY_SHARE * usual_s < term.p_s < usual_s
    how = f"{abs(term.p_s):.1f} s {'late' if term.p_s > 0 else 'early'}"
    if is_s.sum() < _FEWEST_TERM_PICKS:
        text = f"P reaches {term.station} {how}; check its clock and its coordinates" * is_odd
    elif abs(term.p_s) > _CLOCK_S and abs(term.s_s - term.p_s) < _CLOCK_SHARE * abs(term.p_s):
        text = f"P and S both reach {term.station} {how}; check its clock"
    else:
        text = f"P reaches {term.station} {how}, and S by {term.s_s:+.1f} s; check its coordinates" * is_odd
    return text and f"{text}. Its station term makes up for this until refine is run again"
