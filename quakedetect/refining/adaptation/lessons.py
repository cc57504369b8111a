"""What the located events can teach a picker about each station."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from quakedetect.config import Settings
from quakedetect.core.codes import Site
from quakedetect.core.events import Event
from quakedetect.core.geography import distance_km
from quakedetect.core.records import NORMAL_90
from quakedetect.core.spans import Span, contains, intersect, split, subtract
from quakedetect.core.tables import Table, as_list
from quakedetect.dataset.bags import BagGroup, BagSource
from quakedetect.dataset.examples import Example, LabelledArrival
from quakedetect.dataset.jobs import margin_s, read_best
from quakedetect.inputs.event_types import EARTHQUAKE, NOISE
from quakedetect.inputs.stations import Epoch
from quakedetect.refining.catalog import picks_of
from quakedetect.refining.relocation.rays import hypocentres_of
from quakedetect.traveltimes import TravelTimes
from quakedetect.waveforms.station import StationData

_TURN_S, _TURNS = 100.0, 4  # time is cut into turns, of which one in so many is held out
_PIECE_S = 300.0  # that is cut into bags at once
_SURE_PICKS = 8  # an event with so many is located well enough to say where its missing picks are
_REACH_SHARE = 1.3  # of the distance to its farthest pick, within which they may still show
_SLACK_SHARE, _SLACK_S = 0.25, (0.2, 0.5)  # of S-P, and its limits: how far a predicted onset may be off
_CLEAR_SLACKS = 3  # a predicted onset must be so far from other events' picks, or its bag would teach those
_JITTER = 0.5  # of a pick's standard error, by which its label is moved; it keeps the intervals as they were
_COMPANY_S = 3.0  # within which the picks of a small event lie
_NEAR_S = 1.0  # round an onset that is in doubt, nothing is taught
_FALSE_REACH_S = 0.2  # of the windows that teach a weak pick to be noise


def is_held_out(time: float) -> bool:
    return time // _TURN_S % _TURNS == 1


@dataclass
class Lesson:
    """One station in one block. Times are seconds since 1970."""

    picked: list[LabelledArrival] = field(default_factory=list)
    # The windows round a predicted onset are one bag, from which selection takes the likeliest.
    loose: list[tuple[str, Span]] = field(default_factory=list)
    doubtful: list[float] = field(default_factory=list)  # onsets that may be there, or may be real
    unconfirmed: list[float] = field(default_factory=list)  # weak picks that nothing else supports


def lessons_of(
    events: Sequence[Event],
    picks: Table,
    places: Mapping[Site, Epoch],
    travel_times: TravelTimes,
    rng: np.random.Generator,
) -> dict[Site, Lesson]:
    """From a block's located events and all its picks, for the stations within reach of any of them."""
    hypocentres, claimed = hypocentres_of(events), picks_of(events, picks)
    reaches_km = _REACH_SHARE * np.array(
        [max(a.distance_km or 0 for a in event.arrivals) for event in events]
    )
    is_taught = np.array([not is_held_out(event.origin.time) for event in events])
    is_sure = np.array([len(event.arrivals) >= _SURE_PICKS for event in events])
    unclaimed = picks[~np.isin(picks["time"], claimed["time"])]
    is_stray, lessons = unclaimed["is_weak"] & _is_alone(unclaimed["time"]), {}
    for site, place in places.items():
        distances_km = distance_km(hypocentres[:, 0], hypocentres[:, 1], place.latitude, place.longitude)
        if (is_near := distances_km < reaches_km).any():
            rays = (distances_km, hypocentres[:, 2], np.full(len(events), place.elevation_m / 1000))
            travel_s = np.column_stack(
                [travel_times.along(*rays, np.full(len(events), is_s)) for is_s in (0, 1)]
            )
            lesson = _lesson(
                hypocentres[:, 3:] + travel_s, _at(site, claimed), is_taught, is_sure & is_near, rng
            )
            lesson.unconfirmed = _at(site, unclaimed[is_stray])["time"].tolist()
            lesson.doubtful += _at(site, unclaimed[~is_stray])["time"].tolist()
            lessons[site] = lesson
    return lessons


def _lesson(
    predicted: np.ndarray,
    picks: Table,
    is_taught: np.ndarray,
    is_expected: np.ndarray,
    rng: np.random.Generator,
) -> Lesson:
    """From the times (events, P and S) that the model gives for one station, and the events' picks there."""
    lesson, picked = Lesson(), np.full_like(predicted, np.nan)
    # Taught its own picks exactly, the picker would grow sure of them and narrow its intervals.
    jitters_s = rng.normal(0, _JITTER * (picks["lower_s"] + picks["upper_s"]) / (2 * NORMAL_90))
    picked[picks["event"], 1 * (picks["phase"] == "S")] = picks["time"] + jitters_s
    is_picked = np.isfinite(picked)
    usual_lags_s = np.ma.median(np.ma.masked_invalid(picked - predicted), axis=0).filled(0)
    onsets = np.where(is_picked, picked, predicted + usual_lags_s)
    for p, s in as_list(picked[is_taught & is_picked.any(axis=1)]):
        lesson.picked.append(LabelledArrival.picked(EARTHQUAKE, p, s))
    slacks_s = (_SLACK_SHARE * np.diff(onsets)).clip(*_SLACK_S)
    is_clear = (
        np.abs(onsets[..., None] - picks["time"]).min(axis=2, initial=np.inf) > _CLEAR_SLACKS * slacks_s
    )
    for row, is_s in np.argwhere(~is_picked & is_clear & (is_taught & is_expected)[:, None]).tolist():
        time, slack_s = float(onsets[row, is_s]), float(slacks_s[row, 0])
        lesson.loose.append(("PS"[is_s], (time - slack_s, time + slack_s)))
    lesson.doubtful = onsets[~is_picked | ~is_taught[:, None]].tolist()
    return lesson


def _is_alone(times: np.ndarray) -> np.ndarray:
    """Whether each of some picks in time order has no more company than chance would give it.

    Those that have may be an earthquake that the picker is too unsure of, which it must not learn to ignore.
    """
    company = times.searchsorted(times + _COMPANY_S) - times.searchsorted(times - _COMPANY_S) - 1
    return company <= 2 * _COMPANY_S * len(times) / (np.ptp(times) + 1) if len(times) else company > 0


def _at(site: Site, picks: Table) -> Table:
    return picks[np.all([picks[name] == code for name, code in zip(Site._fields, site)], axis=0)]


@dataclass(frozen=True)
class LessonJob:
    """Cuts one lesson into the picker's bags."""

    site: Site
    data: StationData
    span: Span  # the block's
    lesson: Lesson
    settings: Settings
    seed: int

    def __call__(self) -> BagGroup:
        lesson, features, rng = self.lesson, self.settings.features, np.random.default_rng(self.seed)
        group, margin = (
            BagGroup(BagSource.RECORDED, held_out=False, station=str(self.site)),
            margin_s(features),
        )
        held_out = [turn for turn in split([self.span], _TURN_S) if is_held_out(turn[0])]
        known = subtract(
            [self.span], [*held_out, *((time - _NEAR_S, time + _NEAR_S) for time in lesson.doubtful)]
        )
        false = np.array(lesson.unconfirmed)[contains(known, np.array(lesson.unconfirmed))].tolist()
        bags = [*lesson.loose, *((NOISE, (time - _FALSE_REACH_S, time + _FALSE_REACH_S)) for time in false)]
        pieces = defaultdict(list)
        for arrival in lesson.picked:
            pieces[arrival.start // _PIECE_S].append(arrival)
        for number, arrivals in pieces.items():
            start, end = number * _PIECE_S, (number + 1) * _PIECE_S
            span = (start, max(end, *(arrival.end for arrival in arrivals)))
            if recording := read_best(self.data, span, margin, features.sampling_rate_hz):
                # The onsets of an earlier piece's events may lie in this one, and must not pass for noise.
                others = [
                    (t - _NEAR_S, t + _NEAR_S)
                    for a in lesson.picked
                    if a not in arrivals
                    for _, t in a.onsets
                ]
                complete = subtract(intersect(known, [(start, end)]), others)
                windows = group.add(Example(recording, arrivals, complete=complete), self.settings, rng)
                group.add_loose(windows, [bag for bag in bags if start <= bag[1][0] < end])
        group.detector.clear()
        return group
