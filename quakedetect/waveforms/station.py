"""One station's data, ready for features."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from quakedetect.config import WaveformSettings
from quakedetect.core.codes import Channel
from quakedetect.core.spans import Span, subtract
from quakedetect.sources.archive import Archive
from quakedetect.waveforms.instruments import Instrument, group_instruments
from quakedetect.waveforms.recording import ChannelState, Recording, condition

_SHORTEST_RELIEF_S = 10.0  # in a shorter scrap of data, a working sensor can look dead


@dataclass
class StationData:
    """A station's indexed waveforms, with what the metadata say of its sensors."""

    archive: Archive
    settings: WaveformSettings
    dips_deg: Mapping[Channel, float] = field(default_factory=dict)
    nodes: Mapping[str, str] = field(default_factory=dict)  # of an array, by location code

    def by_node(self) -> dict[str, StationData]:
        """The data of each node of an array. An ordinary station is one node, with a blank name."""
        holdings = defaultdict(list)
        for holding in self.archive.holdings:
            holdings[self.nodes.get(holding.channel.location, "")].append(holding)
        return {
            node: replace(self, archive=replace(self.archive, holdings=own)) for node, own in holdings.items()
        }

    def instruments(self) -> tuple[list[Instrument], dict[Channel, str]]:
        """The instruments, best first, and why each other channel is not used."""
        channels = {holding.channel for holding in self.archive.holdings}
        usable = {holding.channel for holding in self.archive.holdings if not holding.extents["fault"].all()}
        instruments, unused = group_instruments(usable, self.settings, self.dips_deg)
        return instruments, unused | dict.fromkeys(channels - usable, "")

    def read(
        self, instrument: Instrument, start: float, end: float, rate_hz: int, find_dead: bool = False
    ) -> tuple[Recording, list[ChannelState]]:
        """An instrument on the time grid, and what conditioning found in each of its three channels."""
        found = [self.archive.read(channel, start, end) if channel else ([], []) for channel in instrument]
        recording, states = condition(
            [segments for segments, _ in found], start, end, rate_hz, self.settings.bridge_s, find_dead
        )
        for state, (_, damage) in zip(states, found):
            state.damage = damage
        return recording, states

    def recordings(self, start: float, end: float, rate_hz: int) -> Iterator[Recording]:
        """Read one instrument after another, best first, for as long as the caller asks.

        One that gives way to another for most of the span is left out.
        """
        readings = Readings(self, self.instruments()[0], (start, end), rate_hz)
        for instrument in readings.instruments:
            if sum(b - a for a, b in readings.gives_way(instrument)) < (end - start) / 2:
                yield readings.of(instrument)[0]


@dataclass
class Readings:
    """A station's instruments over one span, each read once and only if it is asked for."""

    data: StationData
    instruments: list[Instrument]  # best first
    span: Span
    rate_hz: int
    _read: dict[Instrument, tuple[Recording, list[ChannelState]]] = field(default_factory=dict)

    def of(self, instrument: Instrument) -> tuple[Recording, list[ChannelState]]:
        """What `StationData.read` gives."""
        if instrument not in self._read:
            has_rival = len(self.instruments) > 1
            self._read[instrument] = self.data.read(instrument, *self.span, self.rate_hz, find_dead=has_rival)
        return self._read[instrument]

    def gives_way(self, instrument: Instrument) -> list[Span]:
        """When an instrument has only its digitiser's noise, while a lesser one records the ground.

        Alone, it cannot be told from a sensor of low gain on a quiet day, and is scanned.
        """
        dead = subtract((s for state in self.of(instrument)[1] for s in state.dead), self._alive(instrument))
        unrelieved = dead
        for other in self.instruments[self.instruments.index(instrument) + 1 :]:
            unrelieved = unrelieved and subtract(unrelieved, self._alive(other))
        return [(a, b) for a, b in subtract(dead, unrelieved) if b - a > _SHORTEST_RELIEF_S]

    def _alive(self, instrument: Instrument) -> list[Span]:
        return [span for state in self.of(instrument)[1] for span in subtract(state.usable, state.dead)]
