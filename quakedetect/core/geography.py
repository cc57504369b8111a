"""Distances and a local map on the sphere. Nothing here minds the 180th meridian."""

from dataclasses import dataclass
from typing import Any

import numpy as np

EARTH_RADIUS_KM = 6371.0
KM_PER_DEGREE = EARTH_RADIUS_KM * np.pi / 180


def _unit_vectors(latitude: Any, longitude: Any) -> np.ndarray:
    phi, lam = np.radians(latitude), np.radians(longitude)
    return np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=-1)


def _degrees(vector: np.ndarray) -> tuple[float, float]:
    x, y, z = vector
    return float(np.degrees(np.arctan2(z, np.hypot(x, y)))), float(np.degrees(np.arctan2(y, x)))


def distance_km(latitude: Any, longitude: Any, to_latitude: Any, to_longitude: Any) -> np.ndarray:
    """The great-circle distance between points in degrees: numbers, or arrays that broadcast."""
    chord = np.linalg.norm(
        _unit_vectors(latitude, longitude) - _unit_vectors(to_latitude, to_longitude), axis=-1
    )
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chord / 2, 1))


def azimuth_rad(latitude: Any, longitude: Any, to_latitude: Any, to_longitude: Any) -> np.ndarray:
    """The direction in which the great circle sets out, clockwise from north."""
    phi, to_phi, turn = np.radians(latitude), np.radians(to_latitude), np.radians(to_longitude - longitude)
    north = np.cos(phi) * np.sin(to_phi) - np.sin(phi) * np.cos(to_phi) * np.cos(turn)
    return np.arctan2(np.cos(to_phi) * np.sin(turn), north)


def cartesian_km(latitude: Any, longitude: Any, depth_km: Any) -> np.ndarray:
    """Positions (..., 3) from the Earth's centre."""
    return _unit_vectors(latitude, longitude) * (EARTH_RADIUS_KM - np.asarray(depth_km))[..., None]


def displaced(latitudes: np.ndarray, longitudes: np.ndarray, east_north_km: np.ndarray) -> np.ndarray:
    """Latitudes and longitudes (n, 2) after short steps east and north."""
    east, north = east_north_km.T[..., None] / EARTH_RADIUS_KM
    x, y, z = (
        _unit_vectors(latitudes, longitudes)
        + east * _unit_vectors(0 * latitudes, longitudes + 90)
        + north * _unit_vectors(latitudes + 90, longitudes)
    ).T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))


@dataclass(frozen=True)
class LocalMap:
    """The azimuthal equidistant projection, in km east and north of its centre."""

    axes: np.ndarray  # rows: east, north, up

    @classmethod
    def around(cls, latitudes: Any, longitudes: Any) -> LocalMap:
        """The map centred on the mean of these points (n,), in degrees."""
        latitude, longitude = _degrees(_unit_vectors(latitudes, longitudes).mean(axis=0))
        return cls(_unit_vectors([0, latitude + 90, latitude], [longitude + 90, longitude, longitude]))

    def to_km(self, latitudes: Any, longitudes: Any) -> np.ndarray:
        """East and north (..., 2) in km, of points in degrees."""
        local = _unit_vectors(latitudes, longitudes) @ self.axes.T
        angle = np.arctan2(np.hypot(local[..., 0], local[..., 1]), local[..., 2])
        return local[..., :2] * (EARTH_RADIUS_KM / np.sinc(angle / np.pi))[..., None]

    def to_degrees(self, east_km: float, north_km: float) -> tuple[float, float]:
        """The latitude and longitude of one point of the map."""
        angle = np.hypot(east_km, north_km) / EARTH_RADIUS_KM
        scale = np.sinc(angle / np.pi) / EARTH_RADIUS_KM
        return _degrees(np.array([east_km * scale, north_km * scale, np.cos(angle)]) @ self.axes)

    def north_deg(self, latitude: float, longitude: float) -> float:
        """How far clockwise from the map's north true north points, at a place away from the centre."""
        east, north, _ = self.axes @ _unit_vectors(latitude + 90, longitude)
        return float(np.degrees(np.arctan2(east, north)))
