"""Reading a span of one channel through the index."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from quakedetect.core.codes import Channel
from quakedetect.core.segments import MAX_RATE_HZ, MIN_RATE_HZ, Damage, Segment
from quakedetect.core.spans import Span, union
from quakedetect.sources.index import FAULTS, Holding, each_extent, extents_of
from quakedetect.sources.source import Source

_JITTER_S = 0.03  # records this close follow on: it is over half a sample at the lowest rate


@dataclass
class Archive:
    """Some indexed waveforms, usually one station's."""

    holdings: Sequence[Holding]
    source: Source
    damaged_paths: set[str] = field(default_factory=set)  # files whose samples failed to decode

    def within(self, start: float, end: float) -> Archive:
        """The part that reaches into a span."""
        holdings = [
            holding._replace(extents=inside) for holding, inside in extents_of(self.holdings, start, end)
        ]
        return Archive(holdings, self.source)

    def spans(self, start: float, end: float) -> dict[Channel, list[Span]]:
        """When each channel has readable data, by the index. Any channel may be looked up."""
        found: dict[Channel, list[Span]] = defaultdict(list)
        for holding, extents in extents_of(self.holdings, start, end):
            found[holding.channel] += extents[extents["fault"] == 0][["start", "end"]].tolist()
        return defaultdict(list, {channel: union(spans, _JITTER_S) for channel, spans in found.items()})

    def read(self, channel: Channel, start: float, end: float) -> tuple[list[Segment], list[Damage]]:
        """The whole segments that reach into the span, and what is known to be unusable there."""
        segments: list[Segment] = []
        damage = self.faults(channel, start, end)
        slabs = {
            (holding.path, extent.slab): (holding, extent)
            for holding, extents in self._extents(channel, start, end)
            for extent in each_extent(extents)
            if not extent.fault
        }
        for _, (holding, extent) in sorted(slabs.items()):
            sound, lost = self.source.read(holding, extent)
            segments += sound
            if lost := [d for d in lost if d.channel == channel and d not in damage]:
                damage += lost
                self.damaged_paths.add(holding.path)
        segments = [s for s in segments if s.channel == channel and MIN_RATE_HZ <= s.rate_hz <= MAX_RATE_HZ]
        return [s for s in segments if s.start < end and s.end > start], damage

    def faults(self, channel: Channel, start: float, end: float) -> list[Damage]:
        """What the index knows to be unusable in a span, without decoding it."""
        return [
            Damage(channel, extent.start, extent.end, FAULTS[extent.fault])
            for _, extents in self._extents(channel, start, end)
            for extent in each_extent(extents[extents["fault"] > 0])
        ]

    def _extents(self, channel: Channel, start: float, end: float) -> Iterator[tuple[Holding, np.ndarray]]:
        return extents_of((holding for holding in self.holdings if holding.channel == channel), start, end)
