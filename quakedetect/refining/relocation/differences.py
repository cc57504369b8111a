"""Locating events relative to one another, by double differences (Waldhauser and Ellsworth, 2000).

Two rays from neighbouring events to one station meet nearly the same rock, so the velocity model's error
drops out of the time between them.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from quakedetect.core.records import NORMAL_90
from quakedetect.refining.relocation.joint import block_diagonal, ray_weights, tail_weights
from quakedetect.refining.relocation.links import Links
from quakedetect.refining.relocation.rays import N_UNKNOWNS, Traced, positions_km

ELLIPSE_90 = 2.146  # the semi-axes of a 90% ellipse, in standard deviations
_APART_ERROR_S_KM = 0.01  # what is left of the model's error, for each km between two events
_ORIGIN_SIGMA_S = 10.0  # leaves origin times free, but for that of a whole cluster
_FORGIVENESS = (8.0, 4.0, 2.0, 1.0, 1.0, 1.0)  # by step: residuals are large at first, though not wrong
_FITTING = 2.5  # weighted, the square of a residual of two standard errors
_COUNTED_TWICE = 1.6  # a pick weighs so much more than it should, by itself and in its links together
_TOLERANCE, _MOST_ITERATIONS = 1e-4, 200  # of each step's solution


class Related(NamedTuple):
    """Hypocentres, each with its 90% errors against its neighbours."""

    hypocentres: np.ndarray
    horizontal_errors_km: np.ndarray
    depth_errors_km: np.ndarray
    n_rays: np.ndarray  # of its own that have a link which fits


def related(traced: Traced, links: Links, sigmas_km: np.ndarray, with_own_times: bool) -> Related:
    """Move the events to fit the links.

    `sigmas_km` has how far each may be from its start, across and down; zero holds an event where it is.
    `with_own_times`, each pick also counts by itself, which keeps a cluster in its place.
    """
    # These are slow to import, and not every run has links.
    from scipy.sparse.linalg import aslinearoperator as operator
    from scipy.sparse.linalg import cg

    rays, n_links = traced.rays, len(links.first)
    is_free = sigmas_km[:, :1] > 0
    sigmas = np.column_stack([sigmas_km[:, [0, 0, 1]], np.full(rays.n_events, _ORIGIN_SIGMA_S)])
    priors = np.where(is_free, sigmas, 1) ** -2
    holding, freeing = (sparse.diags_array(own) for own in (priors.ravel(), 1.0 * is_free.repeat(N_UNKNOWNS)))
    columns = np.column_stack([links.first, links.second]).ravel()
    difference = sparse.csr_array(
        (np.tile([-1.0, 1.0], n_links), columns, 2 * np.arange(n_links + 1)), (n_links, len(rays))
    )
    moves = np.zeros((rays.n_events, N_UNKNOWNS))
    for forgiveness in _FORGIVENESS:
        misfits_s = difference @ traced.residuals_s + links.lag_s
        weights = _weights(traced, links, misfits_s / forgiveness)
        linked, alone = (difference.T * weights) @ difference, with_own_times * ray_weights(traced)
        coupling = linked + sparse.diags_array(alone)
        own = traced.normals(coupling.diagonal()) + priors[..., None] * np.eye(N_UNKNOWNS)
        # Each event's covariance with the others held is the preconditioner.
        covariances = np.linalg.inv(own) * is_free[..., None]
        design = traced.design @ freeing
        normal = operator(design.T) @ operator(coupling) @ operator(design) + operator(holding)
        pulls = design.T @ (difference.T @ (weights * misfits_s) + alone * traced.residuals_s)
        pulls -= holding @ moves.ravel()
        steps, _ = cg(normal, pulls, rtol=_TOLERANCE, maxiter=_MOST_ITERATIONS, M=block_diagonal(covariances))
        steps = steps.reshape(moves.shape)
        hypocentres = traced.stepped(steps)
        steps[:, 2] = hypocentres[:, 2] - traced.hypocentres[:, 2]
        moves += steps
        traced = rays.traced(hypocentres, traced.travel_times)
    covariances *= _COUNTED_TWICE if with_own_times else 1
    return Related(
        traced.hypocentres,
        ELLIPSE_90 * np.sqrt(np.linalg.eigvalsh(covariances[:, :2, :2])[:, 1].clip(0)),
        NORMAL_90 * np.sqrt(covariances[:, 2, 2]),
        rays.sums(1.0 * (abs(difference).T @ (weights * misfits_s**2 < _FITTING) > 0)),
    )


def _weights(traced: Traced, links: Links, misfits_s: np.ndarray) -> np.ndarray:
    places_km, events = positions_km(traced.hypocentres), traced.rays.event
    apart_km = np.linalg.norm(places_km[events[links.first]] - places_km[events[links.second]], axis=1)
    variances_s2 = links.sigma_s**2 + (_APART_ERROR_S_KM * apart_km) ** 2
    return tail_weights(misfits_s**2 / variances_s2) / variances_s2
