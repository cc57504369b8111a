"""What the stages of one run share."""

from dataclasses import dataclass

import numpy as np

from quakedetect.config import Settings
from quakedetect.core.codes import Channel, Site
from quakedetect.core.spans import DAY_S, Span
from quakedetect.core.tables import Table
from quakedetect.inputs.stations import Stations
from quakedetect.pipeline.indexing import IndexedArchive
from quakedetect.runtime.executors import Workers
from quakedetect.scanning.scanner import Scanner
from quakedetect.store.catalog import CatalogStore
from quakedetect.waveforms.station import StationData

_RATE_SAMPLE = 30  # picks


@dataclass(frozen=True)
class Context:
    store: CatalogStore
    archive: IndexedArchive
    scanner: Scanner
    settings: Settings
    stations: Stations
    workers: Workers

    def station_data(self, site: Site, start: float, end: float) -> StationData:
        """What can be read of a station in a span."""
        return self.archive.station_data(site, start, end, self.settings.waveforms, self.stations)

    def node_data(self, site: Site, start: float, end: float) -> StationData | None:
        """Likewise for one node of an array, or an ordinary station. None if there is nothing."""
        return self.station_data(site._replace(node=""), start, end).by_node().get(site.node)

    def usual_rate_hz(self, picks: Table) -> float:
        """The median sampling rate of the channels that made a sample of some picks; 0 if they have left."""
        rates_hz = []
        sample = picks[:: len(picks) // _RATE_SAMPLE + 1]
        for *codes, time in sample[["network", "station", "location", "channel", "time"]].tolist():
            channel = Channel(*codes)
            holdings = self.station_data(channel.site, time, time + 1).archive.holdings
            rates_hz += [own.extents["rate_hz"].max() for own in holdings if own.channel == channel]
        return float(np.median(rates_hz or [0]))

    def has_lost(self, site: Site, span: Span) -> bool:
        """Whether some of a station's data in a span have left the archive."""
        return any(self.archive.absent_spans(site, span, self.settings.waveforms).values())

    def is_in_archive(self, times: np.ndarray) -> np.ndarray:
        """Whether any station's waveforms are still there on the day of each time."""
        days, held = times // DAY_S, set[int]()
        wanted = set(days.tolist())
        for site, day in self.store.files.station_days():
            is_open = day in wanted and day not in held
            if is_open and self.station_data(site, day * DAY_S, (day + 1) * DAY_S).archive.holdings:
                held.add(day)
        return np.isin(days, list(held))
