"""Fitting a hypocentre to its picks, together with the errors of the velocity model that they share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from quakedetect.events.location import model_errors
from quakedetect.events.location.fitting import Prediction, Readings, log_density, log_volume, robust_weights
from quakedetect.traveltimes import CRUSTAL, Branch, TravelTimes

_USUAL_DEPTH_KM = 10.0  # half of all earthquakes are shallower, and a tenth are ten times as deep
_LEAST_COVER_KM = 0.02
_PROBES_KM = np.vstack([np.zeros(3), 0.01 * np.eye(3)])
_MOST_STEPS = 20
_SETTLED = 0.02  # a step that gains less than this in chi-squared is the last
_LONGEST_STEP = 0.7  # of the distance to the stations, beyond which slopes say little
_STALE_ERRORS = 0.2  # of that distance: the model's errors change slowly, and are worked out again only then
_FORGIVENESS = (
    16.0,
    4.0,
)  # the first steps count residuals as so much smaller, since the start may be far off
_N_FREE = 4  # east, north, depth and origin time; the model's errors follow
_PRIOR = np.diag(np.r_[np.zeros(_N_FREE), np.ones(model_errors.N_SHARED)])
_SAME_SIGMAS = 2.0
_FAR_KM = 50.0  # nearer than this, an event is local to even the smallest array
_PRIOR_PICKS = 6  # the expected size of residuals counts as much as this many spare picks


class Linearised(NamedTuple):
    """Some readings as seen from one position."""

    travel_s: np.ndarray
    design: np.ndarray  # (readings, parameters): the seconds that each parameter adds
    model_sigmas_s: np.ndarray
    reach_km: float  # their mean distance


class Decorrelation(NamedTuple):
    """Takes from each S the part of its error that its station's P shows, which leaves independent rows."""

    partners: np.ndarray
    shares: np.ndarray
    sigmas_s: np.ndarray  # of the rows that result

    @classmethod
    def of(cls, readings: Readings, model_sigmas_s: np.ndarray) -> Decorrelation:
        partners, variances = readings.partners, readings.sigma_s**2 + model_sigmas_s**2
        covariances = (
            model_errors.PHASE_CORRELATION * model_sigmas_s * model_sigmas_s[partners] * (partners >= 0)
        )
        shares = covariances / variances[partners]
        return cls(partners, shares, np.sqrt(variances - shares * covariances))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """For an array whose last axis is the readings."""
        return rows - self.shares * rows[..., self.partners]


@dataclass(frozen=True)
class Locator:
    """Locates on one local map, whose earthquakes lie between two depths below sea level."""

    travel_times: TravelTimes
    error_scale: float  # of the model's errors, over the usual ones
    surface_km: float
    deepest_km: float
    has_terms: bool = False  # the picks have had their stations' terms taken off

    def log_depth_density(self, depth_km: np.ndarray | float) -> np.ndarray:
        """How earthquakes are spread over depth before any pick is seen, per km."""
        return -np.log(_USUAL_DEPTH_KM) - 2 * np.log1p((depth_km - self.surface_km) / _USUAL_DEPTH_KM)

    def linearised(self, readings: Readings, position_km: np.ndarray, spread_km: float) -> Linearised:
        """`spread_km` is that of the event's stations."""
        design = np.ones((len(readings.time), len(_PRIOR)))
        travel_s, design[:, :3] = self._times_and_slopes(readings, position_km)
        ranges_km = np.sqrt(((readings.receivers[:, :3] - position_km) ** 2).sum(axis=1))
        other_s = self.travel_times(position_km[None], readings.receivers, readings.branch ^ CRUSTAL)[0]
        is_s, lead_s = readings.is_s, np.abs(other_s - travel_s)
        design[:, _N_FREE:] = self.error_scale * model_errors.shared_errors_s(
            travel_s, is_s, readings.branch >= CRUSTAL, lead_s
        )
        own_s = self.error_scale * model_errors.own_errors_s(travel_s, is_s, lead_s, ranges_km, spread_km)
        return Linearised(travel_s, design, own_s, float(ranges_km.sum()) / len(ranges_km) + _LEAST_COVER_KM)

    def _times_and_slopes(self, readings: Readings, position_km: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        times = self.travel_times(position_km + _PROBES_KM, readings.receivers, readings.branch)
        return times[0], (times[1:] - times[0]).T / _PROBES_KM[1, 0]

    def locate(self, readings: Readings, start_km: np.ndarray) -> Solution:
        """The most probable hypocentre near a start of east, north and depth.

        A wild pick does not move it.
        """
        parameters, last_step, stride, moved_km = np.zeros(len(_PRIOR)), np.zeros(len(_PRIOR)), 1.0, math.inf
        position_km, reach_km, is_settled = parameters[:3], 0.0, False
        position_km[:] = (
            *start_km[:2],
            min(max(start_km[2], self.surface_km + _LEAST_COVER_KM), self.deepest_km),
        )
        for number in range(_MOST_STEPS):
            if moved_km > _STALE_ERRORS * reach_km:
                travel_s, design, model_sigmas_s, reach_km = self.linearised(
                    readings, position_km, readings.spread_km
                )
                decorrelate, moved_km = Decorrelation.of(readings, model_sigmas_s), 0.0
            else:
                travel_s, design[:, :3] = self._times_and_slopes(readings, position_km)
            if number == 0:
                parameters[3] = np.sort(readings.time - travel_s)[len(travel_s) // 2]
            slopes = decorrelate(design.T)
            residuals_s = decorrelate(readings.time - travel_s) - parameters[3:] @ slopes[3:]
            curvature, pull = self._prior(parameters, reach_km)
            if is_settled or number == _MOST_STEPS - 1:
                break
            is_early = number < len(_FORGIVENESS)
            weighted = slopes * robust_weights(
                residuals_s / _FORGIVENESS[number] if is_early else residuals_s, decorrelate.sigmas_s
            )
            normal = weighted @ slopes.T + curvature
            step = self._bounded_step(normal, weighted @ residuals_s + pull, position_km[2])
            gains = step @ normal
            is_settled = not is_early and stride * gains @ step < _SETTLED
            stride = stride / 2 if gains @ last_step < 0 and not is_early else min(1.0, 1.5 * stride)
            length_km = math.hypot(*step[:3].tolist()) + 1e-9
            share = min(stride, _LONGEST_STEP * reach_km / length_km)
            last_step, moved_km = share * step, moved_km + share * length_km
            parameters += last_step
        return Solution(self, readings, parameters, slopes, curvature, decorrelate, residuals_s)

    def _prior(self, parameters: np.ndarray, reach_km: float) -> tuple[np.ndarray, np.ndarray]:
        """The curvature and slope of the log prior.

        Depth is weighed on a logarithmic scale. That keeps an event whose picks say little of its depth in
        the midst of the depths that they allow, and not at the surface.
        """
        cover_km = max(float(parameters[2]) - self.surface_km, _LEAST_COVER_KM)
        curvature, pull = _PRIOR.copy(), -_PRIOR @ parameters
        curvature[0, 0] = curvature[1, 1] = reach_km**-2
        curvature[2, 2], pull[2] = cover_km**-2, 1 / cover_km - 2 / (cover_km + _USUAL_DEPTH_KM)
        return curvature, pull

    def _bounded_step(self, normal: np.ndarray, pull: np.ndarray, depth_km: float) -> np.ndarray:
        """The Gauss-Newton step, or the best one that goes at most two thirds of the way to the surface."""
        covariance = np.linalg.inv(normal)
        step = covariance @ pull
        allowed_km = min(max(step[2], (self.surface_km - depth_km) * 2 / 3), self.deepest_km - depth_km)
        return (
            step
            if allowed_km == step[2]
            else step + covariance[2] * ((allowed_km - step[2]) / covariance[2, 2])
        )


@dataclass(frozen=True)
class Solution:
    """A hypocentre, and how its readings fit. Slopes and residuals are those of the decorrelated rows."""

    locator: Locator
    readings: Readings
    parameters: np.ndarray  # east, north and depth in km, origin time, and the model's errors over the usual
    slopes: np.ndarray  # (parameters, readings)
    prior_curvature: np.ndarray
    decorrelate: Decorrelation
    residuals_s: np.ndarray  # after the model's errors

    @property
    def position_km(self) -> np.ndarray:
        return self.parameters[:3]

    @property
    def time(self) -> float:
        return float(self.parameters[3])

    @property
    def sigmas_s(self) -> np.ndarray:
        return self.decorrelate.sigmas_s

    @cached_property
    def weights(self) -> np.ndarray:
        """The inverse variance that each row is worth, which is less if it fits badly."""
        sigmas_s = self.sigmas_s
        return np.minimum(robust_weights(self.residuals_s, sigmas_s), sigmas_s**-2)

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.covariance_with(self.weights)

    def covariance_with(self, weights: np.ndarray) -> np.ndarray:
        return np.linalg.inv((self.slopes * weights) @ self.slopes.T + self.prior_curvature)

    @property
    def model_misfit(self) -> float:
        """The chi-squared of the changes to the velocity model that the readings call for."""
        return float(self.parameters[_N_FREE:] @ self.parameters[_N_FREE:])

    @property
    def reduced_chi_squared(self) -> float:
        """About 1 if the picks and the model are as good as expected. Few picks cannot move it far."""
        misfit = float(self.residuals_s**2 @ robust_weights(-abs(self.residuals_s), self.sigmas_s))
        return (misfit + self.model_misfit + _PRIOR_PICKS) / (len(self.residuals_s) - _N_FREE + _PRIOR_PICKS)

    @property
    def is_far(self) -> bool:
        """Whether it is further from its nearest station than its stations' network is wide."""
        nearest_km = self.ranges_km(self.readings.receivers).min()
        return bool(nearest_km > max(_FAR_KM, 2 * self.readings.spread_km))

    def log_likelihood(self) -> float:
        """Of the readings' times, summed over the hypocentres and models that the fit allows, in km³ s."""
        fit = log_density(self.residuals_s, self.sigmas_s).sum() - self.model_misfit / 2
        return float(fit) + log_volume(self.covariance, _N_FREE)

    def is_same_as(self, other: Solution) -> bool:
        """Whether this position lies well within the errors of another."""
        offset_km = self.position_km - other.position_km
        return bool(offset_km @ np.linalg.solve(other.covariance[:3, :3], offset_km) < _SAME_SIGMAS**2)

    def ranges_km(self, receivers: np.ndarray) -> np.ndarray:
        """The straight distance to each of some sensors."""
        return np.sqrt(((receivers[:, :3] - self.position_km) ** 2).sum(axis=1))

    def arrival_times(self, receivers: np.ndarray) -> np.ndarray:
        """When each branch reaches each of some sensors by the model as it was given, shape (sensors, 4)."""
        branches = np.arange(len(Branch) * len(receivers)) % len(Branch)
        travel_s = self.locator.travel_times(
            self.position_km[None], receivers.repeat(len(Branch), axis=0), branches
        )
        return self.time + travel_s.reshape(-1, len(Branch))

    def predict(self, readings: Readings) -> Prediction:
        travel_s, design, model_sigmas_s, _ = self.locator.linearised(
            readings, self.position_km, self.readings.spread_km
        )
        residuals_s = readings.time - travel_s - design[:, 3:] @ self.parameters[3:]
        return Prediction.of(residuals_s, np.hypot(readings.sigma_s, model_sigmas_s), design, self.covariance)

    def refitted(self, readings: Readings) -> Solution:
        return self.locator.locate(readings, self.position_km)
