"""Turning a block's matches into events, each placed and sized against its template's own."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from quakedetect.core.codes import Site
from quakedetect.core.events import (
    BLOCK_S,
    MATCH,
    Arrival,
    Event,
    Magnitude,
    Origin,
    StationMagnitude,
    network_magnitude,
)
from quakedetect.core.matches import Match, MatchPick
from quakedetect.core.records import NORMAL_90
from quakedetect.core.tables import table
from quakedetect.core.velocity import speeds_km_s
from quakedetect.events.origins import DISTANT
from quakedetect.refining.correlation import WINDOW
from quakedetect.refining.matching.rivalry import explains, unexplained, waves_of
from quakedetect.refining.relocation.differences import ELLIPSE_90, related
from quakedetect.refining.relocation.links import Links
from quakedetect.refining.relocation.rays import PICK_COLUMNS, Picked, hypocentres_of
from quakedetect.refining.relocation.relative import Relocator, with_relative_errors

# A match with this score is surely near its template, and so is a fainter one that rests on so many picks.
_SURE_SCORE, _SURE_PICKS = 10.0, 10
_REACH_SAMPLES = 5.0  # a sure match's standard distance from its template is what an S covers in so many
_FEWEST_PICKS, _FEWEST_SITES = 7, 3  # that are clear and agree, for a relative origin
_TELLING_SITES = 3  # the best, by which a faint match is known again
_NEAR_S = 60.0  # of a match, an unlocated event may be the same


def added(matches: Sequence[Match], events: Sequence[Event], parents: Mapping[str, Event]) -> list[Match]:
    """The matches that say something new: of an unlisted event, or of where an unlocated one is."""
    new = unexplained(matches, [event for event in events if event.origin.latitude is not None])
    unlocated = [event for event in events if event.origin.latitude is None]
    # A distant or a huge event is no neighbour of any template, whatever fits a moment of its waves.
    staying = [event for event in unlocated if DISTANT in event.origin.flags or event.found_by == "amplitude"]
    return [
        match
        for match in new
        if not any(_is_same(event, match) for event in (staying if _locates(match, parents) else unlocated))
    ]


def _locates(match: Match, parents: Mapping[str, Event]) -> bool:
    """A faint match at a few stations shows an earthquake, but not that it is near the template."""
    parent = parents[match.template]
    is_near = abs(match.score) >= _SURE_SCORE or len(match.picks) >= _SURE_PICKS
    return is_near and parent.origin.latitude is not None and parent.found_by != MATCH


def _is_same(event: Event, match: Match) -> bool:
    return abs(event.first_onset - match.time) < _NEAR_S and explains(waves_of(event), match)


@dataclass(frozen=True)
class Lister:
    relocator: Relocator
    rate_hz: int

    def merged(
        self,
        block: int,
        events: Mapping[int, Sequence[Event]],
        matches: Sequence[Match],
        parents: Mapping[str, Event],
    ) -> list[Event]:
        """A block's events with its matches among them.

        `events` are those that picks found in it and its neighbours, and `matches` reach past it too.
        A match that locates an event takes its place. `parents` are the templates' events, by id.
        """
        new = added(matches, [event for own in events.values() for event in own], parents)
        kept = [
            event
            for event in events[block]
            if event.origin.latitude is not None or not any(_is_same(event, match) for match in new)
        ]
        own = [match for match in new if match.time // BLOCK_S == block]
        located = [match for match in own if _locates(match, parents)]
        unlocated = [
            self._event(match, parents[match.template]) for match in own if not _locates(match, parents)
        ]
        found = self._located(located, [parents[match.template] for match in located]) if located else []
        return sorted([*kept, *unlocated, *found], key=lambda event: event.origin.time)

    def _event(self, match: Match, parent: Event) -> Event:
        """Without a location, so its time is its first onset."""
        clear = sorted((pick for pick in match.picks if pick.is_clear), key=lambda pick: pick.time)
        sites = list(
            dict.fromkeys(pick.site for pick in sorted(match.picks, key=lambda own: -own.correlation))
        )
        seen = {pick.site for pick in clear}.union(sites[:_TELLING_SITES])
        onsets = {p.site: p.time for p in sorted(match.picks, key=lambda own: -own.time) if p.site in seen}
        return Event(
            Origin(min(onsets.values())),
            [Arrival(pick.site, pick.phase, pick.time) for pick in clear],
            onsets,
            end_time=round(
                max(pick.time for pick in match.picks if pick.site in seen) + WINDOW / self.rate_hz, 3
            ),
            type=parent.type,
            probability=None,
            n_stations=len(onsets),
            found_by=MATCH,
        )

    def _located(self, matches: Sequence[Match], parents: Sequence[Event]) -> list[Event]:
        starts = hypocentres_of(parents)
        shifted = starts + np.outer([match.shift_s for match in matches], [0, 0, 0, 1])
        own, theirs = _picked(shifted, matches, "time"), _picked(starts, matches, "template_time")
        reaches_km = (
            _REACH_SAMPLES / self.rate_hz * speeds_km_s(self.relocator.settings.velocity, starts[:, 2])[1]
        )
        reaches_km *= np.maximum([_SURE_SCORE / match.score for match in matches], 1) ** 2
        traced = self.relocator.traced(Picked.joined([own, theirs]))
        rays = traced.rays
        rows = np.full(2 * len(own.picks), -1)
        rows[rays.pick] = np.arange(len(rays))
        second, first = rows.reshape(2, -1)[:, (rows.reshape(2, -1) >= 0).all(axis=0)]
        links = Links(first, second, np.zeros(len(first)), rays.sigma_s[second])
        found = related(
            traced, links, np.outer(np.append(reaches_km, 0 * reaches_km), [1, 1]), with_own_times=False
        )
        events = [self._event(match, parent) for match, parent in zip(matches, parents)]
        is_relative = [
            n_rays >= _FEWEST_PICKS and len({arrival.site for arrival in event.arrivals}) >= _FEWEST_SITES
            for event, n_rays in zip(events, found.n_rays)
        ]
        hypocentres = np.where(np.array(is_relative)[:, None], found.hypocentres[: len(own)], shifted)
        result = []
        for row, event in enumerate(self.relocator.placed(events, Picked(hypocentres, own.picks))):
            across_km, down_km = ELLIPSE_90 * reaches_km[row], NORMAL_90 * reaches_km[row]
            if is_relative[row]:
                across_km, down_km = found.horizontal_errors_km[row], found.depth_errors_km[row]
            origin = _with_errors(event.origin, parents[row].origin, float(across_km), float(down_km))
            event = event._replace(origin=origin, magnitude=self._magnitude(matches[row], parents[row]))
            result.append(
                with_relative_errors(event, float(across_km), float(down_km)) if is_relative[row] else event
            )
        return result

    def _magnitude(self, match: Match, parent: Event) -> Magnitude:
        """The template's, and the median over the stations of how much larger the waves are."""
        if parent.magnitude.magnitude_type != "ML" or parent.magnitude.magnitude is None:
            return Magnitude()
        ratios: dict[Site, float] = {}
        for pick in sorted(match.picks, key=lambda own: own.phase):  # S wins, as ML is measured on it
            if pick.amplitude_ratio is not None:
                ratios[pick.site] = pick.amplitude_ratio / self._gain_ratio(pick)
        readings = [
            StationMagnitude(site, 0, parent.magnitude.magnitude + math.log10(ratio))
            for site, ratio in ratios.items()
            if ratio > 0
        ]
        if 2 * len(readings) <= len(ratios):
            return Magnitude()
        size, spread = network_magnitude(readings)
        return Magnitude(size, "ML", spread, len(readings))

    def _gain_ratio(self, pick: MatchPick) -> float:
        """How much more sensitive the channel is than it was for the template."""
        now, then = (
            self.relocator.stations.response(pick.channel, time) for time in (pick.time, pick.template_time)
        )
        if not (now and then) or now == then:
            return 1.0
        middle_hz = np.array([self.rate_hz / 4])
        return float(abs(now.counts_per_metre(middle_hz) / then.counts_per_metre(middle_hz))[0])


def _picked(hypocentres: np.ndarray, matches: Sequence[Match], which: str) -> Picked:
    """The clear picks, at the times in their field `which`."""
    rows = [
        (
            *pick.site,
            pick.channel.location,
            pick.channel.code,
            pick.phase,
            getattr(pick, which),
            pick.sigma_s,
            number,
        )
        for number, match in enumerate(matches)
        for pick in match.picks
        if pick.is_clear
    ]
    names, types = (*PICK_COLUMNS, "sigma_s", "event"), (*[str] * 6, float, float, int)
    columns = zip(*rows) if rows else [()] * len(names)
    return Picked(
        hypocentres, table({name: np.array(own, kind) for name, own, kind in zip(names, columns, types)})
    )


def _with_errors(origin: Origin, parent: Origin, across_km: float, down_km: float) -> Origin:
    """The template's errors and flags, widened by how far from it the event may be."""

    def widened(error: float | None, more: float) -> float:
        return round(math.hypot(error or 0, more), 3)

    return origin._replace(
        located_by="template",
        horizontal_error_km=widened(parent.horizontal_error_km, across_km),
        minor_error_km=widened(parent.minor_error_km, across_km),
        error_azimuth_deg=parent.error_azimuth_deg,
        depth_error_km=widened(parent.depth_error_km, down_km),
        time_error_s=parent.time_error_s,
        flags=parent.flags,
    )
