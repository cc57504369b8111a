"""Listing one earthquake once: telling when a match is only an event that is known already."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter

from quakedetect.core.codes import Site
from quakedetect.core.events import Event
from quakedetect.core.matches import Match

Waves = dict[Site, list[tuple[str, float]]]  # an event's phases and their times
_SAME_ONSET_S = 1.0  # two timings of one wave are this close
_IN_WINDOW_S = (-0.7, 1.3)  # from a pick to another event's wave that its window could have matched
_RIVAL_S = 60.0  # events that begin further apart than this cannot share most of their waves


def waves_of(event: Event) -> Waves:
    """A station that has no pick stands in with its onset."""
    waves: Waves = defaultdict(list)
    for arrival in event.arrivals:
        waves[arrival.site].append((arrival.phase, arrival.first_time))
    return {site: [("P", onset)] for site, onset in event.onsets.items()} | waves


def explains(waves: Waves, match: Match) -> bool:
    """Whether a match has the same waves as an event, or mostly fitted that event's under other names."""
    n_shared, n_same, evidence, borrowed = 0, 0, 0.0, 0.0
    for pick in match.picks:
        evidence += pick.correlation**2
        if own := waves.get(pick.site):
            for phase, time in own:
                n_shared += phase == pick.phase
                n_same += phase == pick.phase and abs(time - pick.time) < _SAME_ONSET_S
            if any(_IN_WINDOW_S[0] < time - pick.time < _IN_WINDOW_S[1] for _, time in own):
                borrowed += pick.correlation**2
    if not n_shared:
        first = min(time for own in waves.values() for _, time in own)
        return abs(first - match.time) < _SAME_ONSET_S or 2 * borrowed > evidence
    return 2 * n_same >= n_shared or 2 * borrowed > evidence


def unexplained(matches: Iterable[Match], events: Sequence[Event]) -> list[Match]:
    """The matches that are none of the events and no better match either, best first."""
    known = sorted(((event.first_onset, waves_of(event)) for event in events), key=itemgetter(0))
    found = []
    for match in sorted(matches, key=lambda own: (-abs(own.score), own.time)):
        first, last = (
            bisect_left(known, match.time + lag_s, key=itemgetter(0)) for lag_s in (-_RIVAL_S, _RIVAL_S)
        )
        if not any(explains(waves, match) for _, waves in known[first:last]):
            found.append(match)
            own: Waves = defaultdict(list)
            for pick in match.picks:
                own[pick.site].append((pick.phase, pick.time))
            insort(known, (match.time, dict(own)), key=itemgetter(0))
    return found
