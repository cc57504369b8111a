"""How far a velocity model that depends on depth alone is expected to be wrong.

Part of the error is each station's own, and averages out over many. The rest is shared: if the crust is
slower than the model, all rays are late together. Shared errors are fitted with each hypocentre, within the
standard errors below, so that they widen its errors by as much as the picks cannot rule out.
"""

import math

import numpy as np

USUAL_ERROR = 0.02  # the `travel_time_error` at which the figures below hold
_S_OVER_P = 1.75
# A ray spends its first moments in shallow rock, which varies most from place to place.
# Columns: the P time that a ray can spend there, and the standard errors of slowness and of Vp/Vs there.
_DEPTH_RANGES = np.array([(0.7, 0.25, 0.18), (4.0, 0.04, 0.025), (1e6, 0.025, 0.012)])
_MOHO_ERROR_S = 0.7  # for a P that has crossed the Moho twice, as it may lie 7 km from the model's
_GUIDED_ERROR = 0.03  # of the slowness of Pg and Sg, which the mantle's waves say nothing of
N_SHARED = 2 * len(_DEPTH_RANGES) + 2

# The ground differs more between stations that are further apart, up to this for P over tens of km.
_SITE_ERROR_S, _SITE_SCALE_KM, _SITE_S_OVER_P = 0.18, 12.0, 2.0
_PATH_ERROR_S, _PATH_EXPONENT = 0.025, 0.85  # after a second of path; bumps along a longer one partly cancel
_SHARED_PATH_KM = 5.0  # rays that run closer than this, or than their stations' spread, meet the same rock
_BRANCH_SHARE = (
    0.25  # of the time between the mantle's wave and the crust's: onsets are picked all through it
)
PHASE_CORRELATION = 0.85  # where P is late, so is S

# Some errors move an event and leave no trace in its residuals, so they cannot be fitted.
_LATERAL_SHARE = 0.023  # of its distance from its stations: one side of a network is faster than the other
_SHIFT_KM_S = 3.5  # what a second of error in each station's term would move an event
# Layers bend rays in ways that the model lacks, and the more so the further away the nearest station is.
_DEPTH_ERROR_KM, _DEPTH_SCALE_KM = 2.5, 4.0


def shared_errors_s(
    travel_s: np.ndarray, is_s: np.ndarray, is_crustal: np.ndarray, lead_s: np.ndarray
) -> np.ndarray:
    """What one standard error of each shared kind adds to each ray, shape (rays, N_SHARED).

    `lead_s` is the time from the first wave to the crustal one, which is what `is_crustal` rays are.
    """
    scale = 1 + (_S_OVER_P - 1) * is_s
    longest_s = scale[:, None] * _DEPTH_RANGES[:, 0]
    within_s = longest_s * -np.expm1(-travel_s[:, None] / longest_s)
    errors_s = np.empty((len(travel_s), N_SHARED))
    errors_s[:, :3] = within_s * _DEPTH_RANGES[:, 1]
    errors_s[:, 3:6] = within_s * _DEPTH_RANGES[:, 2] * is_s[:, None]
    moho_s = np.minimum(lead_s, _MOHO_ERROR_S * scale)
    errors_s[:, 6] = moho_s * ~is_crustal
    errors_s[:, 7] = moho_s / (_MOHO_ERROR_S * scale) * _GUIDED_ERROR * travel_s * is_crustal
    return errors_s


def hidden_errors_km(ranges_km: np.ndarray, weights: np.ndarray, roughness: float) -> np.ndarray:
    """The standard errors east, north and down that no pick shows, from the picks' ranges and weights.

    `roughness` is the reduced chi-squared: ground that scatters the residuals also differs from side to side.
    """
    lateral_km, nearest_km = (
        _LATERAL_SHARE * roughness * np.average(ranges_km, weights=weights),
        ranges_km.min(),
    )
    return np.array(
        [
            lateral_km,
            lateral_km,
            _DEPTH_ERROR_KM * roughness**0.5 * nearest_km / (nearest_km + _DEPTH_SCALE_KM),
        ]
    )


def shift_error_km(ranges_km: np.ndarray, weights: np.ndarray, spread_km: float) -> float:
    """The least standard error east and north of an event that is located with station terms.

    Terms make the ground look smooth, but their fit cannot tell a shift of all events from delays that
    happen to lie to one side.
    """
    lateral_km = hidden_errors_km(ranges_km, weights, roughness=1)[0]
    return math.hypot(lateral_km, _SHIFT_KM_S * _site_error_s(spread_km))


def _site_error_s(spread_km: float) -> float:
    return _SITE_ERROR_S * spread_km / (spread_km + _SITE_SCALE_KM)


def own_errors_s(
    travel_s: np.ndarray, is_s: np.ndarray, lead_s: np.ndarray, ranges_km: np.ndarray, spread_km: float
) -> np.ndarray:
    """The standard error that each ray shares only with its station's other phase.

    `spread_km` is that of the event's stations.
    """
    apart_km = 2 * spread_km + _SHARED_PATH_KM
    path_s = _PATH_ERROR_S * (travel_s * apart_km / np.hypot(apart_km, ranges_km)) ** _PATH_EXPONENT
    site_s = _site_error_s(spread_km) * (1 + (_SITE_S_OVER_P - 1) * is_s)
    return np.sqrt(path_s**2 + site_s**2 + (_BRANCH_SHARE * lead_s) ** 2)
