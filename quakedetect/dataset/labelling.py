"""Working out, from catalogs and picks, where each event is at each station and what time is noise."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from quakedetect.config import Settings
from quakedetect.core.codes import Site, SiteIndex
from quakedetect.core.geography import distance_km
from quakedetect.core.records import LONGEST_S_MINUS_P_S
from quakedetect.core.spans import Span, intersect, subtract, union
from quakedetect.core.times import iso
from quakedetect.dataset.examples import LabelledArrival
from quakedetect.dataset.synthetic.simulation import QUIET_BEFORE_S
from quakedetect.inputs.event_types import EARTHQUAKE, IGNORE, NOISE
from quakedetect.inputs.labels import Label, Onset
from quakedetect.inputs.stations import Stations
from quakedetect.traveltimes import TravelTimes

_SAME_ARRIVAL_S = 2.25 * LONGEST_S_MINUS_P_S  # analysts pair phases further apart than scanning does
_DUPLICATE_PICK_S = 0.5  # picks of one phase this close are one onset, as when made on two components
_EARLY_PICK_S = 1  # a pick may come this long before its event's listed time, which is often rounded
_FARTHEST_KM = 1000.0  # a station beyond regional distances gets no bag
_USUAL_DEPTH_KM = 10.0  # for origins without one
REACH_S = 400.0  # from an origin to the end of its bag at the farthest station
_LONGEST_CODA_S = 3 * 3600  # the duration formula is not meant for great earthquakes
# A bag placed by travel times is widened, as the origin and the velocity model may both be off.
_EARLIEST_P_SHARE, _BEFORE_P_S = 0.75, 1
_LATEST_S_SHARE, _AFTER_S_S = 1.15, 3
# Before a P and after an S, the time in which no onset is taken to be unpicked.
_COMPLETE_CATALOG_MARGINS_S, _INCOMPLETE_CATALOG_MARGINS_S = (30.0, 30.0), (3.0, 5.0)
_OTHER_PICK_MARGIN_S = 1  # keeps the picker's noise off the picks of other events
_INSTANT_S = 1e-3  # gives a lone pick a length, so that it can overlap a span


class Placement(NamedTuple):
    """Where an event is at one station."""

    arrival: LabelledArrival
    own_bag: bool  # else the station may have seen nothing, and its windows join those of others


@dataclass
class _PickPair:
    """The P and S of one event at one station. At least one is set."""

    site: Site
    event_id: str
    times: dict[str, float]  # by phase

    @property
    def first(self) -> float:
        return min(self.times.values())


@dataclass
class LabelledEvent:
    """A label with its picks, or picks alone."""

    label: Label
    picked: dict[Site, LabelledArrival] = field(default_factory=dict)
    listed: bool = True  # in the catalog

    @property
    def name(self) -> str:
        """The event's id, station and time, for messages."""
        return " ".join(filter(None, [self.label.event_id, self.label.station, iso(self.label.time)]))


class Labelling:
    """Catalog labels and picks joined into `events`, in time order. Times are seconds since 1970.

    `sites` are the stations with data; picks at any other are noted in `unknown_stations`.
    """

    def __init__(
        self,
        labels: Sequence[Label],
        onsets: Sequence[Onset],
        sites: Sequence[Site],
        stations: Stations,
        settings: Settings,
    ) -> None:
        self._stations, self._settings = stations, settings.labels
        self._travel_times = TravelTimes.of(settings.catalog.velocity)
        self._sites = SiteIndex(sites)
        self.events = [LabelledEvent(label) for label in labels]
        self.unknown_stations: set[str] = set()
        self._attach(onsets)
        self.events.sort(key=lambda event: event.label.time)
        self._times = [event.label.time for event in self.events]
        self._longest_s = max((self.guard(e)[1] - e.label.time for e in self.events), default=0)

    def _attach(self, onsets: Sequence[Onset]) -> None:
        """Give each station's picks to the event with their id or at their time, or else to a new one."""
        listed, times = list(self.events), [event.label.time for event in self.events]
        by_id = {event.label.event_id: event for event in listed if event.label.event_id}
        for pair in self._pairs(onsets):
            site, event_id, first = pair.site, pair.event_id, pair.first
            event = by_id.get(event_id)
            if event is None or abs(event.label.time - first) > REACH_S:
                earlier = listed[: bisect_right(times, first + _EARLY_PICK_S)][-1:]
                event = next(
                    (e for e in earlier if first < self._span(e.label)[1] and site not in e.picked), None
                )
            if event is None or site in event.picked:
                event = LabelledEvent(Label(event_id, first), listed=False)
                self.events.append(event)
                if event_id:
                    by_id[event_id] = event
            event.picked[site] = LabelledArrival.picked(
                event.label.type, pair.times.get("P"), pair.times.get("S")
            )

    def _pairs(self, onsets: Sequence[Onset]) -> list[_PickPair]:
        """Pair picks that are in time order. Each S goes to the P before it; repeats are dropped."""
        pairs: list[_PickPair] = []
        latest: dict[tuple[Site, str], _PickPair] = {}
        for onset in onsets:
            site = self._sites.find(onset.network, onset.station, any_network=True)
            if site is None:
                self.unknown_stations.add(f"{onset.network}.{onset.station}")
                continue
            pair = latest.get((site, onset.event_id))
            if pair and onset.time - pair.first < _SAME_ARRIVAL_S:
                if onset.phase == "S" and "S" not in pair.times:
                    pair.times["S"] = onset.time
                    continue
                if (
                    onset.event_id
                    or abs(onset.time - pair.times.get(onset.phase, np.inf)) < _DUPLICATE_PICK_S
                ):
                    continue
            latest[site, onset.event_id] = pair = _PickPair(site, onset.event_id, {onset.phase: onset.time})
            pairs.append(pair)
        return pairs

    def _span(self, label: Label) -> Span:
        located = label.latitude is not None and label.longitude is not None
        if label.end is None or (located and label.type == EARTHQUAKE):
            return label.time, max(label.time + self._settings.origin_bag_s, label.end or 0)
        return label.time, label.end

    def guard(self, event: LabelledEvent) -> Span:
        """The time round an event that is never taken as noise."""
        label = event.label
        spans = [self._span(label), *(arrival.span for arrival in event.picked.values())]
        # Lee, Bennett and Meagher's duration magnitude, solved for the duration.
        coda_s = (
            0.0 if label.magnitude is None else min(10 ** ((label.magnitude + 0.87) / 2), _LONGEST_CODA_S)
        )
        after_s = 0.0 if label.type in (IGNORE, NOISE) else max(self._settings.guard_s, coda_s)
        before_s = 0.0 if label.type in (IGNORE, NOISE) else QUIET_BEFORE_S
        starts, ends = zip(*spans)
        return min(starts) - before_s, max(ends) + after_s

    def near(self, start: float, end: float) -> list[LabelledEvent]:
        """The events whose guard zones overlap the span."""
        found = self.events[
            bisect_left(self._times, start - self._longest_s) : bisect_right(self._times, end + REACH_S)
        ]
        return [event for event in found if self.guard(event)[1] > start and self.guard(event)[0] < end]

    def place(self, event: LabelledEvent, site: Site) -> Placement | None:
        """Where the event is at a station, or None if the station should give no bag for it."""
        label = event.label
        if site in event.picked:
            return Placement(event.picked[site], own_bag=True)
        if label.station:
            named = self._sites.find(label.network, label.station, any_network=True) == site
            return Placement(LabelledArrival(label.type, self._span(label)), own_bag=True) if named else None
        if event.picked:
            return None  # the analyst saw nothing worth picking here
        position = self._stations.position(site, label.time)
        if (
            position is None
            or label.latitude is None
            or label.longitude is None
            or label.type in (IGNORE, NOISE)
        ):
            return Placement(LabelledArrival(label.type, self._span(label)), own_bag=False)
        range_km = distance_km(label.latitude, label.longitude, position.latitude, position.longitude)
        depth_km = _USUAL_DEPTH_KM if label.depth_km is None else label.depth_km
        if range_km > _FARTHEST_KM:
            return None
        p_s, s_s = self._travel_times.p_and_s(float(range_km), depth_km, position.elevation_m / 1000)
        start = label.time + _EARLIEST_P_SHARE * p_s - _BEFORE_P_S
        end = label.time + _LATEST_S_SHARE * s_s + _AFTER_S_S
        if label.end is not None and label.type != EARTHQUAKE:
            end = max(end, label.end)
        return Placement(LabelledArrival(label.type, (start, end)), own_bag=True)

    def fully_picked(self, event: LabelledEvent, site: Site, catalog_is_complete: bool) -> list[Span]:
        """The time round an arrival in which the station has no other onset than those picked."""
        arrival = event.picked[site]
        before_s, after_s = (
            _COMPLETE_CATALOG_MARGINS_S if catalog_is_complete else _INCOMPLETE_CATALOG_MARGINS_S
        )
        # A P without its S, or an S without its P, says nothing of the side where the other would be.
        start = arrival.start - (before_s if arrival.p is not None else 0)
        end = arrival.end + (after_s if arrival.s is not None else 0)
        doubtful = []
        for other in self.near(start, end):
            theirs = other.picked.get(site)
            if other is event:
                continue
            if theirs and other.label.type != IGNORE:
                first, last = theirs.span
                lead_s, lag_s = (
                    _SAME_ARRIVAL_S if time is None else _OTHER_PICK_MARGIN_S for time in (theirs.p, theirs.s)
                )
                doubtful.append((first - lead_s, last + lag_s))
            elif other.label.type != NOISE:
                doubtful.append(self._span(other.label))
        return subtract([(start, end)], doubtful)

    def without_ignored(self, arrival: LabelledArrival, site: Site) -> LabelledArrival | None:
        """The arrival cut short at an 'ignore' label, or None if it must be dropped.

        Only an arrival without picks can be cut, and only in the later half of its span.
        """
        start, end = arrival.span
        ignored = [
            self.guard(e) for e in self.near(start, end) if e.label.type == IGNORE and self._covers(e, site)
        ]
        overlaps = intersect([(start, end + _INSTANT_S)], ignored)
        if not overlaps:
            return arrival
        ignored_from, _ = overlaps[0]
        if arrival.onsets or ignored_from <= (start + end) / 2:
            return None
        return arrival._replace(span=(start, ignored_from))

    def _covers(self, event: LabelledEvent, site: Site) -> bool:
        return (
            not event.label.station
            or self._sites.find(event.label.network, event.label.station, any_network=True) == site
        )

    def noise_spans(self, data: dict[Site, list[Span]], background: bool) -> dict[Site, list[Span]]:
        """Time labelled as noise and, with `background`, all time outside the guard zones."""
        guards = union(self.guard(event) for event in self.events if event.label.type != NOISE)
        told = [event for event in self.events if event.label.type == NOISE]
        return {
            site: subtract(
                spans
                if background
                else intersect(spans, [self.guard(e) for e in told if self._covers(e, site)]),
                guards,
            )
            for site, spans in data.items()
        }
