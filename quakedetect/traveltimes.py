"""Travel times through a spherical Earth whose velocities depend on depth alone."""

import math
from enum import IntEnum
from functools import lru_cache

import numpy as np

from quakedetect.core.geography import EARTH_RADIUS_KM
from quakedetect.core.velocity import DEFAULT_LAYERS, Layers, speeds_km_s
from quakedetect.runtime.compiling import compiled

FARTHEST_KM = 1500.0  # beyond this the last slowness is kept
# The table's depths are 0.5 km apart near sea level, and further apart the deeper they lie.
_DEPTH_SCALE_KM, _LEVELS_PER_SCALE, _SEA_LEVEL, _N_LEVELS = 8.0, 16, 16, 101
_DEPTHS_KM = _DEPTH_SCALE_KM * np.sinh((np.arange(_N_LEVELS) - _SEA_LEVEL) / _LEVELS_PER_SCALE)
_NODES_PER_ROOT_KM = 5  # its distances are squares, so that they too are closest near the source
_DISTANCES_KM = (np.arange(int(_NODES_PER_ROOT_KM * math.sqrt(FARTHEST_KM)) + 2) / _NODES_PER_ROOT_KM) ** 2
_N_RAYS = 64  # between source and receiver; their envelope is right to about a part in 10,000
_GUIDE_KM = 12.0  # Pg and Sg run at the speeds of the middle crust


class Branch(IntEnum):
    """Beyond some 100 km the first wave runs through the mantle, and a stronger one follows in the crust."""

    P = 0
    S = 1
    PG = 2
    SG = 3


CRUSTAL = int(Branch.PG)  # added to a first wave, this gives the crustal wave of the same phase


class TravelTimes:
    """A table of each branch's mean slowness, which is smooth and so interpolates well."""

    def __init__(self, layers: Layers) -> None:
        # The Earth-flattening transform makes the sphere a stack of thin flat layers.
        tops_km = [layer.top_km for layer in layers]
        edges_km = np.unique(
            np.concatenate([_DEPTHS_KM, (_DEPTHS_KM[1:] + _DEPTHS_KM[:-1])[_SEA_LEVEL:] / 2, tops_km])
        )
        middles_km = (edges_km[1:] + edges_km[:-1]) / 2
        self._slownesses = (1 - middles_km / EARTH_RADIUS_KM) / speeds_km_s(layers, middles_km)
        self._thicknesses_km = -EARTH_RADIUS_KM * np.diff(np.log1p(-edges_km / EARTH_RADIUS_KM))
        self._edge_of_level = np.searchsorted(edges_km, _DEPTHS_KM)
        self._guide = int(np.searchsorted(edges_km, _GUIDE_KM))
        # Memory is taken, and times are computed, only for the levels at which there are sensors.
        self._table = np.empty((_N_LEVELS, len(Branch), _N_LEVELS, len(_DISTANCES_KM)), np.float32)
        self._is_filled = np.zeros(_N_LEVELS, bool)

    @staticmethod
    @lru_cache(maxsize=4)
    def of(layers: Layers | None) -> TravelTimes:
        """The shared table of a model. None is the default model."""
        return TravelTimes(layers or DEFAULT_LAYERS)

    def receivers(self, east_north_km: np.ndarray, elevation_km: np.ndarray) -> np.ndarray:
        """Sensors as `__call__` takes them: rows of east, north and depth in km, and the table's level."""
        levels = (_LEVELS_PER_SCALE * np.arcsinh(-elevation_km / _DEPTH_SCALE_KM) + _SEA_LEVEL).clip(
            0, _N_LEVELS - 2
        )
        above = levels.astype(int)
        if not (self._is_filled[above] & self._is_filled[above + 1]).all():
            for level in np.unique([above, above + 1]):
                self._fill(level)
        return np.column_stack([east_north_km, -elevation_km, levels])

    def __call__(self, sources_km: np.ndarray, receivers: np.ndarray, branches: np.ndarray) -> np.ndarray:
        """Seconds, shape (sources, receivers), by each receiver's branch.

        Sources are east, north and depth.
        """
        return _interpolate(self._table, sources_km, receivers, branches, False)

    def along(
        self, distances_km: np.ndarray, depths_km: np.ndarray, elevations_km: np.ndarray, branches: np.ndarray
    ) -> np.ndarray:
        """Seconds along rays that each have a source and a sensor of their own."""
        zeros = np.zeros(len(distances_km))
        receivers = self.receivers(np.column_stack([distances_km, zeros]), elevations_km)
        sources_km = np.column_stack([zeros, zeros, depths_km])
        return _interpolate(self._table, sources_km, receivers, branches, True)[:, 0]

    def p_and_s(self, distance_km: float, depth_km: float, elevation_km: float = 0.0) -> tuple[float, float]:
        """The times of the first P and the first S at one sensor."""
        receivers = self.receivers(np.array([[distance_km, 0.0]] * 2), np.full(2, float(elevation_km)))
        p_s, s_s = self(np.array([[0.0, 0.0, depth_km]]), receivers, np.array([Branch.P, Branch.S]))[0]
        return float(p_s), float(s_s)

    def _fill(self, level: int) -> None:
        if self._is_filled[level]:
            return
        ranges_km = np.hypot(_DISTANCES_KM, _DEPTHS_KM[:, None] - _DEPTHS_KM[level])
        ranges_km[level, 0] = 1
        for first, crustal, slownesses in zip((Branch.P, Branch.S), (Branch.PG, Branch.SG), self._slownesses):
            edges = self._edge_of_level
            times = _arrivals(
                self._thicknesses_km, slownesses, edges, edges[level], self._guide, _DISTANCES_KM
            )
            self._table[level, [first, crustal]] = times / ranges_km
        self._table[level, :, level, 0] = self._table[level, :, level, 1]
        self._is_filled[level] = True


@compiled
def _arrivals(
    thicknesses_km: np.ndarray,
    slownesses: np.ndarray,
    sources: np.ndarray,
    receiver: int,
    guide: int,
    distances_km: np.ndarray,
) -> np.ndarray:
    """The first arrival, and the first that turns above the layer `guide`: shape (2, sources, distances).

    Sources and the receiver are at the tops of the layers with their numbers.
    """
    n_layers = len(slownesses)
    # For a ray that runs along each layer: its delay and offset from the very top down to each edge.
    delays_s, offsets_km = np.zeros((n_layers, n_layers + 1)), np.zeros((n_layers, n_layers + 1))
    for layer in range(n_layers):
        for above in range(layer):
            vertical = math.sqrt(max(slownesses[above] ** 2 - slownesses[layer] ** 2, 1e-12))
            delays_s[layer, above + 1] = delays_s[layer, above] + thicknesses_km[above] * vertical
            offsets_km[layer, above + 1] = (
                offsets_km[layer, above] + thicknesses_km[above] * slownesses[layer] / vertical
            )
    times = np.zeros((2, len(sources), len(distances_km)))
    for row in range(len(sources)):
        upper, lower = min(sources[row], receiver), max(sources[row], receiver)
        first, least = times[0, row], slownesses[min(upper, n_layers - 1)]
        for layer in range(upper, lower):
            least = min(least, slownesses[layer])
        for ray in range(_N_RAYS + 1):
            horizontal, delay_s = least * math.sin(ray * math.pi / 2 / _N_RAYS), 0.0
            for layer in range(upper, lower):
                delay_s += thicknesses_km[layer] * math.sqrt(max(slownesses[layer] ** 2 - horizontal**2, 0.0))
            for node in range(len(first)):
                first[node] = max(first[node], delay_s + horizontal * distances_km[node])
        for layer in range(lower, n_layers + 1):
            if layer == max(guide, lower):
                for node in range(len(first)):
                    times[1, row, node] = first[node]
            if layer < n_layers and slownesses[layer] < least:
                least = slownesses[layer]
                delay_s = 2 * delays_s[layer, layer] - delays_s[layer, upper] - delays_s[layer, lower]
                critical_km = (
                    2 * offsets_km[layer, layer] - offsets_km[layer, upper] - offsets_km[layer, lower]
                )
                for node in range(len(first)):
                    if distances_km[node] >= critical_km:
                        first[node] = min(first[node], delay_s + least * distances_km[node])
    return times


@compiled
def _interpolate(
    table: np.ndarray, sources_km: np.ndarray, receivers: np.ndarray, branches: np.ndarray, in_pairs: bool
) -> np.ndarray:
    """From each source to every receiver or, `in_pairs`, to that of its own row alone."""
    times = np.empty((len(sources_km), 1 if in_pairs else len(receivers)))
    for source in range(len(sources_km)):
        east_km, north_km, depth_km = sources_km[source, 0], sources_km[source, 1], sources_km[source, 2]
        level = min(
            max(_LEVELS_PER_SCALE * math.asinh(depth_km / _DEPTH_SCALE_KM) + _SEA_LEVEL, 0.0),
            _N_LEVELS - 1.001,
        )
        row = int(level)
        for place in range(times.shape[1]):
            number = source if in_pairs else place
            squared_km = (receivers[number, 0] - east_km) ** 2 + (receivers[number, 1] - north_km) ** 2
            node = min(_NODES_PER_ROOT_KM * math.sqrt(math.sqrt(squared_km)), table.shape[3] - 1.001)
            column, sheet, branch, slowness = int(node), int(receivers[number, 3]), branches[number], 0.0
            for up in range(2):
                for down in range(2):
                    near, far = (
                        table[sheet + up, branch, row + down, column],
                        table[sheet + up, branch, row + down, column + 1],
                    )
                    weight = abs(1 - up - (receivers[number, 3] - sheet)) * abs(1 - down - (level - row))
                    slowness += weight * (near + (node - column) * (far - near))
            times[source, place] = slowness * math.sqrt(squared_km + (depth_km - receivers[number, 2]) ** 2)
    return times
