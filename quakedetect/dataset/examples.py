"""A recording together with what is known about it."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from quakedetect.core.spans import Span, intersect
from quakedetect.waveforms.recording import Recording


class LabelledArrival(NamedTuple):
    """What the labels say of one event at one station. Times are in seconds."""

    type: str
    span: Span  # the event is somewhere in here
    p: float | None = None
    s: float | None = None

    @classmethod
    def picked(cls, type: str, p: float | None, s: float | None) -> LabelledArrival:
        """The arrival that spans its picks, of which there must be at least one."""
        times = [time for time in (p, s) if time is not None]
        return cls(type, (times[0], times[-1]), p, s)

    @property
    def start(self) -> float:
        """The start of the span, which is the first pick if there is one."""
        return self.span[0]

    @property
    def end(self) -> float:
        """The end of the span."""
        return self.span[1]

    @property
    def onsets(self) -> list[tuple[str, float]]:
        """The phase and time of each pick, P first."""
        return [(phase, time) for phase, time in (("P", self.p), ("S", self.s)) if time is not None]


@dataclass(frozen=True)
class Example:
    """A recording with its labels. Time outside the arrivals, `quiet` and `complete` is not used."""

    recording: Recording
    arrivals: list[LabelledArrival] = field(default_factory=list)
    quiet: list[Span] = field(default_factory=list)  # no event: noise to the detector
    complete: list[Span] = field(default_factory=list)  # no onset but the arrivals': noise to the picker
    unlisted: list[Span] = field(default_factory=list)  # the catalog has nothing here, but the data seem to

    def moved(self, recording: Recording, anchor: float, scale: float, new_anchor: float) -> Example:
        """The same labels on another recording, where time t is at new_anchor + (t - anchor) * scale."""

        def at(time: float) -> float:
            return new_anchor + (time - anchor) * scale

        def all_of(spans: list[Span]) -> list[Span]:
            return [(at(start), at(end)) for start, end in spans]

        arrivals = [
            LabelledArrival(
                a.type, (at(a.start), at(a.end)), *(None if t is None else at(t) for t in (a.p, a.s))
            )
            for a in self.arrivals
        ]
        return Example(recording, arrivals, all_of(self.quiet), all_of(self.complete))

    def overlaid(self, other: Example, gain: float) -> Example:
        """This example plus `gain` times another on the same time axis, with the labels of both."""
        recording = replace(
            self.recording,
            steps=self.recording.steps + gain * other.recording.steps,
            valid=self.recording.valid & other.recording.valid,
        )
        quiet, complete = intersect(self.quiet, other.quiet), intersect(self.complete, other.complete)
        return Example(recording, self.arrivals + other.arrivals, quiet, complete)
