"""Fitting picks as the wave of a distant earthquake, which crosses the stations almost as a plane."""

import math
from dataclasses import dataclass

import numpy as np

from quakedetect.events.location.fitting import Prediction, Readings, log_density, log_volume, robust_weights
from quakedetect.traveltimes import Branch

SLOWEST_S_KM = 0.135  # Pn; a wave from further away crosses the ground faster
_SLOWNESS_SIGMA_S_KM = 0.06  # east and north: most teleseisms have 0.04 to 0.09
_CURVATURE_SIGMA_S_KM2 = 2e-5  # that of a front some 3,000 km from its source
# The picker may take a later phase, such as pP, for an S. It crosses the stations as the P does.
_LATER_PHASE_S, _SOONEST_PHASE_S = 12.0, 2.5
_VERTICAL_S_KM = 0.19  # the wave comes up almost vertically through the rock under a sensor
_ONSET_SIGMA_S = 0.15  # such onsets are gentler than the picker expects
_CRUST_SIGMA_S, _CRUST_SCALE_KM = (
    0.35,
    50.0,
)  # the crust's delay differs so much between stations so far apart
_N_STEPS = 6
_PRIOR = np.diag([0.0, 1, 1, 1, 1, 1, 1])  # the time at the map's centre is free


@dataclass(frozen=True)
class PlaneWave:
    """A wave front, and how its readings fit."""

    readings: Readings
    parameters: np.ndarray  # the time at the map's centre; then slowness, curvature and lag over their sigmas
    covariance: np.ndarray
    residuals_s: np.ndarray
    sigmas_s: np.ndarray

    @classmethod
    def fitted(cls, readings: Readings) -> PlaneWave:
        design, times, sigmas_s = _linear(readings, readings.spread_km)
        residuals_s = np.zeros(len(times))
        for _ in range(_N_STEPS):
            weighted = design.T * robust_weights(residuals_s, sigmas_s)
            covariance = np.linalg.inv(weighted @ design + _PRIOR)
            parameters = covariance @ (weighted @ times)
            residuals_s = times - design @ parameters
        return cls(readings, parameters, covariance, residuals_s, sigmas_s)

    @property
    def slowness_s_km(self) -> np.ndarray:
        """East and north, pointing away from the source."""
        return self.parameters[1:3] * _SLOWNESS_SIGMA_S_KM

    def is_possible(self) -> bool:
        """Whether the front is fast enough to have come through the mantle, and any later phase late."""
        if _LATER_PHASE_S * (1 + self.parameters[-1]) < _SOONEST_PHASE_S:
            return False
        sigma_s_km = _SLOWNESS_SIGMA_S_KM * math.sqrt(min(self.covariance[1, 1], self.covariance[2, 2]))
        return math.hypot(*self.slowness_s_km) < SLOWEST_S_KM + sigma_s_km

    def log_likelihood(self) -> float:
        """Of the readings' times, summed over the waves that the fit allows, in seconds."""
        fit = (
            log_density(self.residuals_s, self.sigmas_s).sum() - self.parameters[1:] @ self.parameters[1:] / 2
        )
        return float(fit) + log_volume(self.covariance, 1)

    def arrival_times(self, receivers: np.ndarray) -> np.ndarray:
        """When the front reaches each of some sensors. It stands for all four branches, as no S is known."""
        zeros = np.zeros(len(receivers), int)
        design, times, _ = _linear(Readings(receivers, zeros, zeros, zeros, zeros), 0)
        return np.repeat((design @ self.parameters - times)[:, None], len(Branch), axis=1)

    def predict(self, readings: Readings) -> Prediction:
        design, times, sigmas_s = _linear(readings, self.readings.spread_km)
        return Prediction.of(times - design @ self.parameters, sigmas_s, design, self.covariance)

    def refitted(self, readings: Readings) -> PlaneWave:
        return self.fitted(readings)


def _linear(readings: Readings, spread_km: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The design matrix, the times at sea level less the usual lag, and their standard errors."""
    east_km, north_km, depth_km = readings.receivers[:, :3].T
    bends = _CURVATURE_SIGMA_S_KM2 * np.array([east_km**2 / 2, north_km**2 / 2, east_km * north_km / 2])
    slopes, lags_s = _SLOWNESS_SIGMA_S_KM * readings.east_north_km.T, _LATER_PHASE_S * readings.is_s
    design = np.vstack([np.ones(len(east_km)), slopes, bends, lags_s]).T
    crust_s = _CRUST_SIGMA_S * math.sqrt(spread_km / (spread_km + _CRUST_SCALE_KM))
    times = readings.time + _VERTICAL_S_KM * depth_km - lags_s
    return design, times, np.hypot(readings.sigma_s, math.hypot(_ONSET_SIGMA_S, crust_s))
