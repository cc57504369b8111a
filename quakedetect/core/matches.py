"""What a template finds in the continuous data."""

from typing import NamedTuple

from quakedetect.core.codes import Channel, Site


class MatchPick(NamedTuple):
    """One of a template's picks, carried over to a moment at which the waves are like the template's."""

    channel: Channel
    node: str
    phase: str
    time: float
    template_time: float  # of the pick in the template's own event
    correlation: float
    amplitude_ratio: float | None  # to the template's waves; None if the other picks tell it better
    sigma_s: float  # of the time between the two picks
    half_width_s: float  # of the onset's 90% interval, which takes in the error of the template's pick
    is_clear: bool  # noise alone would not correlate so well, so the pick has a time of its own

    @property
    def site(self) -> Site:
        return Site(self.channel.network, self.channel.station, self.node)


class Match(NamedTuple):
    """A moment at which a template correlates with the data across the network."""

    time: float  # of the first arrival. A match belongs to the block of this time
    template: str  # the id of the template's event
    shift_s: float  # since that event
    score: float  # in standard deviations of the stack; negative if it was the template's decoy that fitted
    is_accepted: bool  # it has passed its template's threshold
    picks: list[MatchPick]
