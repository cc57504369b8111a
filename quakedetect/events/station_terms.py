"""Which of the station terms in the settings hold for a station, where it stands."""

from quakedetect.config import CatalogSettings
from quakedetect.core.codes import Site
from quakedetect.inputs.stations import Epoch

_SAME_PLACE_DEG = 0.002  # about 200 m, within which the sensors of one site stand


class StationTerms:
    def __init__(self, settings: CatalogSettings) -> None:
        self._by_name = {term.station.upper(): term for term in settings.station_terms}

    def delays_s(self, site: Site, place: Epoch) -> tuple[float, float]:
        """Of P and S; zero if the site has no term that holds. A term may leave out the network's code."""
        term = self._by_name.get(str(site).upper()) or self._by_name.get(site.station.upper())
        if term is None:
            return 0.0, 0.0
        has_moved = term.position and any(
            abs(then - now) > _SAME_PLACE_DEG
            for then, now in zip(term.position, (place.latitude, place.longitude))
        )
        return (0.0, 0.0) if has_moved else (term.p_s, term.s_s)
