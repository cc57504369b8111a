"""What fitting a hypocentre and fitting a plane wave share: readings, heavy tails, and linear algebra."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

# Residuals follow Student's distribution on the early side and Cauchy's on the late: sediments delay a wave,
# and a gentle onset is picked late, but little makes one early.
_DEGREES, _LATE_TAIL = 4.0, 2.5
_PEAK = 0.301  # the density at zero, times the standard error


@dataclass(frozen=True)
class Readings:
    """One row for each pick, on a local map."""

    receivers: np.ndarray  # as `TravelTimes.receivers` gives them
    site: np.ndarray  # any number that two picks of one station share
    branch: np.ndarray  # of `Branch`
    time: np.ndarray
    sigma_s: np.ndarray  # the pick's own

    @cached_property
    def is_s(self) -> np.ndarray:
        return self.branch & 1

    @property
    def east_north_km(self) -> np.ndarray:
        return self.receivers[:, :2]

    @cached_property
    def partners(self) -> np.ndarray:
        """For each S, the row of its station's P. For any other row, -1."""
        p_rows = np.full(self.site.max() + 1, -1)
        p_rows[self.site[self.is_s == 0]] = (self.is_s == 0).nonzero()[0]
        return np.where(self.is_s, p_rows[self.site], -1)

    @cached_property
    def spread_km(self) -> float:
        """The root mean square distance of the sensors from their centre."""
        offsets_km = self.east_north_km - self.east_north_km.sum(axis=0) / len(self.time)
        return math.sqrt(np.vdot(offsets_km, offsets_km) / len(self.time))


class Prediction(NamedTuple):
    """How some readings that a fit has not used agree with it."""

    residuals_s: np.ndarray  # after the fit's own corrections to the velocity model
    sigmas_s: np.ndarray  # of the reading, the velocity model and the fit together

    @classmethod
    def of(
        cls, residuals_s: np.ndarray, sigmas_s: np.ndarray, slopes: np.ndarray, covariance: np.ndarray
    ) -> Prediction:
        """Add the fit's own uncertainty to `sigmas_s`."""
        return cls(residuals_s, np.sqrt(sigmas_s**2 + ((slopes @ covariance) * slopes).sum(axis=1)))


def log_density(residuals_s: np.ndarray, sigmas_s: np.ndarray) -> np.ndarray:
    """Of each residual, per second."""
    tails = np.where(residuals_s > 0, _LATE_TAIL, 1.0)
    return np.log(_PEAK / sigmas_s) - (_DEGREES + 1) / 2 / tails * np.log1p(
        tails / _DEGREES * (residuals_s / sigmas_s) ** 2
    )


def robust_weights(residuals_s: np.ndarray, sigmas_s: np.ndarray) -> np.ndarray:
    """The inverse variances with which least squares climbs `log_density`."""
    return (_DEGREES + 1) / (
        _DEGREES * sigmas_s**2 + np.where(residuals_s > 0, _LATE_TAIL, 1.0) * residuals_s**2
    )


def log_volume(covariance: np.ndarray, n_free: int) -> float:
    """The room that a fit leaves its parameters, of which all but `n_free` have standard normal priors."""
    return float(np.linalg.slogdet(covariance)[1] + n_free * math.log(2 * math.pi)) / 2
