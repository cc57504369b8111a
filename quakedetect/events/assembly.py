"""The events of one block of time, from the picks and triggers in and round it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from quakedetect.config import CatalogSettings
from quakedetect.core.codes import Site
from quakedetect.core.events import BLOCK_PADDING_S, BLOCK_S, Arrival, Event, Origin
from quakedetect.core.records import LOUD, Pick
from quakedetect.core.spans import Span
from quakedetect.core.tables import Table
from quakedetect.core.velocity import speeds_km_s
from quakedetect.events import clocks
from quakedetect.events.association.associator import DISTANT_CODA_S, Associator
from quakedetect.events.association.pick_pool import PickPool
from quakedetect.events.coincidence import Coincidence, owners
from quakedetect.events.detections import Detection, all_detections
from quakedetect.events.geometry import Geometry
from quakedetect.events.magnitude.ground_motion import Obstacle
from quakedetect.events.magnitude.sizing import Passage, Sizer, Sizing
from quakedetect.events.origins import Earthquake, earthquake
from quakedetect.events.station_terms import StationTerms
from quakedetect.inputs.stations import Stations
from quakedetect.traveltimes import Branch

_RIVALS_AFTER_S = 60.0  # events that begin this long after the block may still compete for its picks
_TYPICAL_DEPTH_KM = 5.0  # whose speeds turn a lone S-P into a distance
_SUREST_STATIONS = 3
_EARLY_P_S = 3.0  # a regional P may lead the model's by this much
_NEIGHBOURS = 30  # events on each side, in time order, whose waves may be passing at the same moment


@dataclass(frozen=True)
class ModelTraits:
    has_picker: bool
    hop_s: float
    usual_type: str


@dataclass
class BlockResult:
    could_locate: bool  # enough stations had coordinates
    events: list[Event] = field(default_factory=list)  # in time order; the store gives them their ids
    unsized: Counter[Obstacle] = field(default_factory=Counter)  # why located events have no magnitude
    lags: list[clocks.Lags] = field(default_factory=list)


@dataclass(frozen=True)
class Block:
    """The tables and spans reach past the block by its padding.

    An event belongs to that of its first onset.
    """

    number: int
    picks: Table
    triggers: Table
    working: Mapping[Site, list[Span]]
    stations: Stations
    sizer: Sizer
    traits: ModelTraits
    settings: CatalogSettings

    def result(self) -> BlockResult:
        start, end = self.number * BLOCK_S, (self.number + 1) * BLOCK_S
        geometry = Geometry.of(self.working, self.stations, self.picks, StationTerms(self.settings))
        result = BlockResult(could_locate=len(geometry.sites) > 3)
        found, pool = self._associate(geometry, start)
        detections = all_detections(self.picks, self.triggers, self.traits.has_picker, self.traits.hop_s)
        explained = defaultdict(list)
        for detection, owner in zip(detections, owners(detections, found, geometry)):
            explained[owner].append(detection)
        listed = {
            number: self._associated(found[number], explained[number])
            for number in _without_later_phases(found, geometry)
        }
        own = [number for number, event in listed.items() if start <= event.first_onset < end]

        sizings = {
            number: _sizing(number, found, geometry, self.sizer.waveforms)
            for number in own
            if found[number].is_located
        }
        self.sizer.size(list(sizings.values()))
        for number in own:
            result.events.append(
                _sized(listed[number], sizings[number]) if number in sizings else listed[number]
            )
            result.lags += clocks.lags(found[number], pool, geometry) if pool else ()
        result.unsized.update(
            sizing.obstacle() for sizing in sizings.values() if sizing.magnitude().magnitude is None
        )

        claimed = {pick for event in found for pick in event.picks}
        coincidence = Coincidence(self.working, geometry, self.settings, self.traits.has_picker)
        groups = coincidence.groups(
            explained[None], [(event.origin.time, event.end_time) for event in listed.values()]
        )
        groups = takewhile(lambda group: group[0].onset < end, groups)
        result.events += [self._coincident(group, claimed) for group in groups if group[0].onset >= start]
        result.events.sort(key=lambda event: event.origin.time)
        return result

    def _associate(self, geometry: Geometry, start: float) -> tuple[list[Earthquake], PickPool | None]:
        if not geometry.sites:
            return [], None
        pool = PickPool(self.picks, geometry, epoch=start)
        span = (_RIVALS_AFTER_S - BLOCK_PADDING_S, BLOCK_S + _RIVALS_AFTER_S)
        associations = Associator(pool, geometry, self.settings, span).events()
        return [earthquake(association, pool, geometry, self.picks) for association in associations], pool

    def _associated(self, found: Earthquake, detections: Sequence[Detection]) -> Event:
        onsets = {pick.site: pick.time for pick in reversed(found.picks)}
        return self._event(found.origin, found.arrivals, onsets, detections, found.picks)

    def _coincident(self, group: Sequence[Detection], claimed: set[Pick]) -> Event:
        picks = sorted(
            (pick for found in group for pick in found.picks if pick not in claimed),
            key=lambda pick: pick.time,
        )
        origin = Origin(round(group[0].onset, 3))
        timed = [
            found.picks for found in group if found.has_p and found.picks[-1].s_minus_p_low_s is not None
        ]
        if len(timed) == 1:
            [(p, s)] = timed
            vp_km_s, vs_km_s = speeds_km_s(self.settings.velocity, _TYPICAL_DEPTH_KM).tolist()
            middle, low, high = (
                round((lag_s or 0) / (1 / vs_km_s - 1 / vp_km_s), 2)
                for lag_s in (s.time - p.time, s.s_minus_p_low_s, s.s_minus_p_high_s)
            )
            origin = origin._replace(distance_km=middle, distance_low_km=low, distance_high_km=high)
        return self._event(
            origin, [Arrival.of(pick) for pick in picks], {d.site: d.onset for d in group}, group, picks
        )

    def _event(
        self,
        origin: Origin,
        arrivals: list[Arrival],
        onsets: dict[Site, float],
        detections: Sequence[Detection],
        picks: Sequence[Pick],
    ) -> Event:
        scores: dict[Site, float] = defaultdict(float)
        evidence: list[Detection | Pick] = [*detections, *picks]
        for found in evidence:
            scores[found.site] = max(scores[found.site], found.probability or 0)
        best = [score for score in sorted(scores.values())[-_SUREST_STATIONS:] if score]
        votes = Counter(d.type for d in detections if d.type not in (None, LOUD))
        # The upper quartile, because one station may ring on for reasons of its own.
        ends = sorted(detection.end for detection in detections)
        return Event(
            origin,
            arrivals,
            onsets,
            end_time=round(max([*ends[len(ends) * 3 // 4 :][:1], *(pick.time for pick in picks)]), 3),
            type=str(votes.most_common(1)[0][0] if votes else self.traits.usual_type if best else LOUD),
            probability=round(sum(best) / len(best), 3) if best else None,
            n_stations=len(onsets),
            found_by="picks" if best else "amplitude",
        )


def _without_later_phases(found: Sequence[Earthquake], geometry: Geometry) -> list[int]:
    """The numbers of all but the distant events that are in another's coda, and so are its later phases."""
    kept, last_distant = [], dict[Site, float]()
    for number, event in enumerate(found):
        in_coda = any(
            pick.time < last_distant.get(pick.site, -np.inf) + DISTANT_CODA_S for pick in event.picks
        )
        earlier = found[max(0, number - _NEIGHBOURS) : number]
        if not (event.is_distant and (in_coda or any(_follows(event, own, geometry) for own in earlier))):
            kept.append(number)
            last_distant |= {pick.site: pick.time for pick in event.picks if event.is_distant}
    return kept


def _follows(event: Earthquake, located: Earthquake, geometry: Geometry) -> bool:
    """Whether most of an event's picks fall between the P and the S of a larger one that is located."""
    p_times, s_times = located.times[[geometry.rows[pick.site] for pick in event.picks]].T[
        [Branch.P, Branch.SG]
    ]
    times = np.array([pick.time for pick in event.picks])
    is_larger = located.is_located and len(located.picks) > len(event.picks)
    return is_larger and np.mean((p_times - _EARLY_P_S < times) & (times < s_times)) > 0.5


def _sizing(
    number: int, found: Sequence[Earthquake], geometry: Geometry, measurable: Collection[Site]
) -> Sizing:
    """An event is measured where it was picked, at its picks' own times."""
    event, passages = found[number], []
    if not (sites := {pick.site for pick in event.picks}.intersection(measurable)):
        return Sizing(event.origin.time, 0, [])
    picked = {(pick.site, pick.phase): pick.time for pick in event.picks}
    neighbours = [
        other for other in found[max(0, number - _NEIGHBOURS) : number + _NEIGHBOURS] if other is not event
    ]
    others = defaultdict(list)
    for other in neighbours:
        for site in (
            {pick.site for pick in other.picks}
            if abs(other.origin.time - event.origin.time) < BLOCK_PADDING_S
            else ()
        ):
            others[site].append(other.times[geometry.rows[site], Branch.P])
    for site in sites:
        predicted = event.times[geometry.rows[site]].tolist()
        p_time = min(picked.get((site, "P"), np.inf), predicted[Branch.P])
        s_time = picked.get((site, "S"), predicted[Branch.S])
        slow_s = predicted[Branch.SG] - predicted[Branch.S]
        is_crustal = abs(s_time - predicted[Branch.SG]) < abs(s_time - predicted[Branch.S])
        s_times = (s_time - slow_s, s_time) if is_crustal else (s_time, s_time + slow_s)
        next_p_time = min((time for time in others[site] if time > p_time), default=np.inf)
        passages.append(
            Passage(
                site,
                float(event.ranges_km[geometry.rows[site]]),
                p_time,
                min(s_times),
                max(s_times),
                float(next_p_time),
            )
        )
    return Sizing(
        event.origin.time,
        event.origin.depth_km or 0,
        sorted(passages, key=lambda own: (own.range_km, own.site)),
    )


def _sized(event: Event, sizing: Sizing) -> Event:
    flags = [event.origin.flags, "clipped" if Obstacle.CLIPPED in sizing.obstacles else ""]
    return event._replace(
        origin=event.origin._replace(flags=" ".join(filter(None, flags))),
        magnitude=sizing.magnitude(),
        station_magnitudes=[reading for own in sizing.measured.values() for reading in own],
    )
