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
from quakedetect.core.tables import Table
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
    unconfirmed: list[float] = field(default_factory=list)  # weak picks that no event has claimed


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
    lessons = {}
    for site, place in places.items():
        distances_km = distance_km(hypocentres[:, 0], hypocentres[:, 1], place.latitude, place.longitude)
        if not (is_near := distances_km < reaches_km).any():
            continue
        elevations_km, zeros = np.full(len(events), place.elevation_m / 1000), np.zeros(len(events), int)
        predicted = hypocentres[:, 3:] + np.column_stack(
            [
                travel_times.along(distances_km, hypocentres[:, 2], elevations_km, zeros + is_s)
                for is_s in (0, 1)
            ]
        )
        own, every = _at(site, claimed), _at(site, picks)
        lessons[site] = lesson = Lesson()
        picked = np.full_like(predicted, np.nan)
        picked[own["event"], 1 * (own["phase"] == "S")] = own["time"]
        predicted += [
            np.median(lags_s[np.isfinite(lags_s)]) if np.isfinite(lags_s).any() else 0
            for lags_s in (picked - predicted).T
        ]
        # Taught its own picks exactly, the picker would grow sure of them and narrow its intervals.
        picked[own["event"], 1 * (own["phase"] == "S")] += rng.normal(
            0, _JITTER * (own["lower_s"] + own["upper_s"]) / (2 * NORMAL_90)
        )
        for times in picked[is_taught & np.isfinite(picked).any(axis=1)].tolist():
            lesson.picked.append(
                LabelledArrival.picked(EARTHQUAKE, *(time if time == time else None for time in times))
            )
        slacks_s = (_SLACK_SHARE * np.diff(predicted)).clip(*_SLACK_S)
        apart_s = np.abs(predicted[..., None] - own["time"]).min(axis=2, initial=np.inf)
        is_loose = (
            np.isnan(picked) & (apart_s > _CLEAR_SLACKS * slacks_s) & (is_taught & is_sure & is_near)[:, None]
        )
        for row, is_s in np.argwhere(is_loose).tolist():
            time, slack_s = float(predicted[row, is_s]), float(slacks_s[row, 0])
            lesson.loose.append(("PS"[is_s], (time - slack_s, time + slack_s)))
        spare = every[~np.isin(every["time"], own["time"])]
        lesson.unconfirmed = spare["time"][spare["is_weak"]].tolist()
        untaught = np.isnan(picked) | ~is_taught[:, None]
        lesson.doubtful = [
            *spare["time"][~spare["is_weak"]].tolist(),
            *np.where(np.isnan(picked), predicted, picked)[untaught].tolist(),
        ]
    return lessons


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
