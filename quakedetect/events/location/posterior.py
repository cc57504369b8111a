"""Every hypocentre that an event's picks allow, and the regions that hold 90% of them.

A covariance describes one solution, and only close to it. But stations in a line allow its mirror image too,
few picks often allow a shallow and a deep one, and the surface cuts off either. So samples are drawn round
every solution, and each is weighed by how well it fits.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from quakedetect.events.location.locator import Solution
from quakedetect.events.location.model_errors import hidden_errors_km, shift_error_km

LogDensity = Callable[[np.ndarray], np.ndarray]  # of earthquakes at positions (n, 3), before any pick is seen
_LEVEL = 0.9
_N_SAMPLES = 1000  # round each solution; the 90% radii are then right to about 4%
_SAMPLE_DEGREES, _SAMPLE_WIDTH = 2.0, 1.3  # heavy tails reach along the curved valleys of outside events
_NEGLIGIBLE = 0.01  # a solution with a smaller share of the probability cannot move a 90% region


class Regions(NamedTuple):
    """Round the best solution. Each holds the truth nine times in ten."""

    major_km: float
    minor_km: float
    major_direction: np.ndarray  # east and north on the map
    depth_km: float
    time_s: float


@dataclass(frozen=True)
class Posterior:
    best: Solution
    hypocentres: np.ndarray  # rows of east, north, depth and origin time
    weights: np.ndarray  # they add up to one

    @classmethod
    def of(cls, rivals: Sequence[tuple[Solution, float]], log_density: LogDensity) -> Posterior:
        """From distinct solutions on one map, best first, each with its log odds."""
        log_odds = np.array([odds for _, odds in rivals])
        shares = np.exp(log_odds - np.logaddexp.reduce(log_odds))
        parts = [
            (*_sampled(own, log_density), share)
            for (own, _), share in zip(rivals, shares)
            if share > _NEGLIGIBLE
        ]
        weights = np.concatenate([share * own for _, own, share in parts])
        return cls(
            rivals[0][0], np.concatenate([samples for samples, _, _ in parts]), weights / weights.sum()
        )

    def regions(self) -> Regions:
        offsets = self.hypocentres - self.best.parameters[:4]
        across_km = offsets[:, :2]
        # The covariance's share keeps the ellipse from collapsing when few samples carry the weight.
        floor = self.best.covariance[:2, :2] * (self.weights @ self.weights)
        variances, axes = np.linalg.eigh((across_km.T * self.weights) @ across_km + floor)
        radius = self._quantile(np.sqrt(((across_km @ axes) ** 2 / variances).sum(axis=1)))
        minor_km, major_km = radius * np.sqrt(variances)
        depth_km, time_s = (self._quantile(np.abs(column)) for column in offsets.T[2:])
        return Regions(float(major_km), float(minor_km), axes[:, 1], depth_km, time_s)

    def _quantile(self, values: np.ndarray) -> float:
        order = np.argsort(values)
        return float(
            np.interp(_LEVEL, np.cumsum(self.weights[order]) - self.weights[order] / 2, values[order])
        )


def _sampled(solution: Solution, log_density: LogDensity) -> tuple[np.ndarray, np.ndarray]:
    """Hypocentres round a solution, and weights for them that add up to one."""
    locator, readings = solution.locator, solution.readings
    # The residuals show how rough this ground is, and so how far the picks are to be trusted.
    roughness = solution.reduced_chi_squared
    row_weights = solution.weights / roughness
    shape = _SAMPLE_WIDTH * np.linalg.cholesky(solution.covariance_with(row_weights)[:3, :3])
    points, log_proposed, jitters = _standard_samples()
    positions_km = solution.position_km + points @ shape.T
    inside = (positions_km[:, 2] > locator.surface_km) & (positions_km[:, 2] <= locator.deepest_km)
    misfits, times, time_sigma_s = _misfits(solution, row_weights, positions_km[inside])
    log_weights = log_density(positions_km[inside]) - misfits / 2 - log_proposed[inside]
    weights = np.exp(log_weights - log_weights.max())
    ranges_km = solution.ranges_km(readings.receivers)
    hidden_km = locator.error_scale * hidden_errors_km(ranges_km, row_weights, roughness)
    if locator.has_terms:
        hidden_km[:2] = hidden_km[:2].clip(shift_error_km(ranges_km, row_weights, readings.spread_km))
    sigmas = np.append(hidden_km, time_sigma_s)
    return np.column_stack([positions_km[inside], times]) + sigmas * jitters[inside], weights / weights.sum()


def _misfits(
    solution: Solution, weights: np.ndarray, positions_km: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """At each position, chi-squared and the origin time once that and the model's errors are fitted anew.

    Also the standard error that the origin time then has.
    """
    readings, slopes = solution.readings, solution.slopes[3:]
    travel_s = solution.locator.travel_times(positions_km, readings.receivers, readings.branch)
    lags_s, weighted = solution.decorrelate(readings.time - solution.time - travel_s), slopes * weights
    covariance = np.linalg.inv(weighted @ slopes.T + solution.prior_curvature[3:, 3:])
    pulls = lags_s @ weighted.T
    fitted = pulls @ covariance
    return (
        lags_s**2 @ weights - (pulls * fitted).sum(axis=1),
        solution.time + fitted[:, 0],
        math.sqrt(covariance[0, 0]),
    )


@cache
def _standard_samples() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points (n, 3) of Student's distribution, its log density at them, and normal deviates (n, 4).

    They are always the same, and so is every result.
    """
    rng, half = np.random.default_rng(0), _N_SAMPLES // 2
    directions = rng.standard_normal((half, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    # The quantiles of the squared radius, for two degrees of freedom.
    shares = ((np.arange(half) + 0.5) / half) ** (2 / 3)
    points = directions * np.sqrt(_SAMPLE_DEGREES * shares / (1 - shares))[:, None]
    log_density = (_SAMPLE_DEGREES + 3) / 2 * np.log1p(-shares)
    deviates = rng.standard_normal((half, 4))
    deviates /= deviates.std(axis=0)
    return np.concatenate([points, -points]), np.tile(log_density, 2), np.concatenate([deviates, deviates])
