"""Fitting a velocity model and station terms together with the hypocentres."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from quakedetect.core.velocity import Layers, default_layers, layers_through, speeds_km_s
from quakedetect.refining.relocation.rays import N_UNKNOWNS, Rays, Traced
from quakedetect.traveltimes import TravelTimes

# The starting model's speeds are multiplied by factors that run linearly between these depths below ground.
_NODES_KM = np.array([0, 1, 2.5, 5, 9, 15, 25, 45])
_UNCHANGED_KM = 120.0  # local rays say nothing of this depth
# The prior's standard errors, in natural logarithms. Shallow rock varies most from region to region.
_SPEED_SIGMAS = 0.04 + 0.2 * np.exp(-_NODES_KM / 2)
_RATIO_SIGMAS = 0.03 + 0.07 * np.exp(-_NODES_KM / 2)  # of Vp/Vs
_NODE_CORRELATION = 0.98  # between neighbours, which keeps the model smooth
_LEAST_RATIO = 1.35  # no rock has a smaller Vp/Vs
_SPEED_LIMITS_KM_S = ((0.2, 0.1), (14, 8))  # the least and the greatest Vp and Vs that the settings allow
_PROBE = 0.01  # the change in a speed from which its effect is worked out
# A term's prior: its standard error for P, the usual ratio of S to P, and what is left of S's error.
_TERM_SIGMA_S, _S_OVER_P, _OWN_S_SIGMA_S = 0.1, 1.6, 0.1
# Those errors are multiplied by these. Sediments delay a wave, but little hastens one, so the model is to
# be that of the stations on rock.
_LATE_WIDTH, _EARLY_WIDTH = 3.0, 0.4
_PATH_ERROR_S, _PATH_EXPONENT = 0.025, 0.6  # what no term can explain after a second of path, and its growth
# The smaller the residuals, the more the picks count against the priors. They have their plain weight when
# the median is this many standard errors: half the normal figure, as a cluster's rays share their errors.
_USUAL_SIZE, _SMOOTHEST = 0.33, 0.1
_DEGREES = 4.0  # of Student's distribution for residuals and terms, so a wild one pulls little
_STEP_SIGMAS = np.array([3.0, 3.0, 2.0, 10.0])  # damps the steps of events that their picks hardly hold
_LONGEST_STEP = 0.1  # of a log factor; beyond it rays take other paths, and slopes mislead
_N_STEPS = 12
_STEPS_PER_PROBE = 4  # the effect of the speeds changes slowly, and is costly to work out


@dataclass(frozen=True)
class Structure:
    """The ground as the fit has it: changes to a starting model, and station terms."""

    start: Layers
    ground_km: float  # the depth of the first node
    log_factors: np.ndarray  # (P and S, nodes)
    terms_s: np.ndarray  # by slot

    @classmethod
    def plain(cls, start: Layers | None, rays: Rays) -> Structure:
        """A starting model with the terms that the rays have. None is the default, raised to the ground."""
        terms_s = np.zeros(2 * len(rays.sites))
        terms_s[rays.slot] = rays.delay_s
        ground_km = -round(max(0.0, float(np.median(rays.sensors[:, 2]))), 1)
        return cls(start or default_layers(ground_km), ground_km, np.zeros((2, len(_NODES_KM))), terms_s)

    @cached_property
    def layers(self) -> Layers:
        nodes_km = np.append(self.ground_km + _NODES_KM, _UNCHANGED_KM).round(3)
        depths_km = np.union1d(nodes_km, [layer.top_km for layer in self.start]).repeat(2)
        # Just above and just below each depth, which keeps the starting model's steps.
        vp, vs = speeds_km_s(self.start, depths_km - 1e-9 * (np.arange(len(depths_km)) % 2 == 0)) * np.exp(
            [np.interp(depths_km, nodes_km, np.append(own, 0)) for own in self.log_factors]
        )
        speeds = np.column_stack([vp, np.minimum(vs, vp / _LEAST_RATIO)]).clip(*_SPEED_LIMITS_KM_S)
        return layers_through(np.column_stack([depths_km, speeds]).tolist())

    @cached_property
    def travel_times(self) -> TravelTimes:
        return TravelTimes(self.layers)

    def traced(self, rays: Rays, hypocentres: np.ndarray) -> Traced:
        return replace(rays, delay_s=self.terms_s[rays.slot]).traced(hypocentres, self.travel_times)

    def speed_slopes(self, traced: Traced) -> np.ndarray:
        """The seconds that each ray gains by each log factor, shape (rays, 2 * nodes)."""
        probes = _PROBE * np.eye(len(_NODES_KM))
        models = (replace(self, log_factors=self.log_factors + probe).travel_times for probe in probes)
        slopes = np.column_stack([traced.changes_s(model) for model in models]) / _PROBE
        is_s = traced.rays.is_s[:, None]
        return np.hstack([slopes * (1 - is_s), slopes * is_s])

    def prior_precision(self) -> sparse.csr_array:
        """Of the log factors and then the terms. A large term is held less, as its clock may be wrong."""
        apart = np.abs(np.subtract.outer(*[np.arange(len(_NODES_KM))] * 2))
        speed, ratio = (
            _NODE_CORRELATION**apart * np.outer(own, own) for own in (_SPEED_SIGMAS, _RATIO_SIGMAS)
        )
        whitening = np.array([[1 / _TERM_SIGMA_S, 0], [-_S_OVER_P / _OWN_S_SIGMA_S, 1 / _OWN_S_SIGMA_S]])
        pairs_s = self.terms_s.reshape(-1, 2)
        sides = np.where(pairs_s.sum(axis=1) > 0, _LATE_WIDTH, _EARLY_WIDTH) ** -2
        sizes = sides * ((pairs_s @ whitening.T) ** 2).mean(axis=1)
        terms = sparse.kron(sparse.diags_array(sides * tail_weights(sizes)), whitening.T @ whitening)
        speeds = np.linalg.inv(np.block([[speed, speed], [speed, speed + ratio]]))
        return sparse.block_diag([speeds, terms], "csr")


def tail_weights(squares: np.ndarray) -> np.ndarray:
    return (_DEGREES + 1) / (_DEGREES + squares)


def ray_sigmas_s(traced: Traced) -> np.ndarray:
    """The standard error of each residual, once its station's term is known."""
    return np.hypot(traced.rays.sigma_s, _PATH_ERROR_S * (1 + traced.travel_s) ** _PATH_EXPONENT)


def ray_weights(traced: Traced, forgiveness: float = 1) -> np.ndarray:
    """Inverse variances that fall for residuals that are large, even when divided by `forgiveness`."""
    sigmas_s = ray_sigmas_s(traced)
    return tail_weights((traced.residuals_s / sigmas_s / forgiveness) ** 2) / sigmas_s**2


def _forgiveness(step: int) -> float:
    """Residuals are large at first, and no sign that their picks are wrong."""
    return max(1.0, 4.0 - step)


def block_diagonal(blocks: np.ndarray) -> sparse.bsr_array:
    rows = np.arange(len(blocks) + 1)
    return sparse.bsr_array((blocks, rows[:-1], rows))


def _covariances(traced: Traced, weights: np.ndarray) -> np.ndarray:
    return np.linalg.inv(traced.normals(weights) + np.diag(_STEP_SIGMAS**-2))


def fitted(structure: Structure, rays: Rays, hypocentres: np.ndarray) -> tuple[Structure, Traced]:
    """The most probable structure, and the rays through it from the most probable hypocentres."""
    terms = sparse.csr_array(
        (np.ones(len(rays)), (np.arange(len(rays)), rays.slot)), (len(rays), len(structure.terms_s))
    )
    for step in range(_N_STEPS):
        traced = structure.traced(rays, hypocentres)
        if step % _STEPS_PER_PROBE == 0:
            shared = sparse.hstack([structure.speed_slopes(traced), terms], "csr")
        roughness = max(
            np.median(np.abs(traced.residuals_s) / ray_sigmas_s(traced)) / _USUAL_SIZE, _SMOOTHEST
        )
        weights, prior = ray_weights(traced, _forgiveness(step)) / roughness**2, structure.prior_precision()
        weighted, pulls = shared * weights[:, None], traced.design.T @ (weights * traced.residuals_s)
        # The hypocentres are eliminated event by event, which leaves a small system for what they share.
        inverse = block_diagonal(_covariances(traced, weights))
        coupling = traced.design.T @ weighted
        following = inverse @ coupling
        values = np.append(structure.log_factors, structure.terms_s)
        change = np.linalg.solve(
            (shared.T @ weighted + prior - coupling.T @ following).toarray(),
            weighted.T @ traced.residuals_s - prior @ values - following.T @ pulls,
        )
        change /= max(1, np.abs(change[: structure.log_factors.size]).max() / _LONGEST_STEP)
        hypocentres = traced.stepped((inverse @ pulls - following @ change).reshape(-1, N_UNKNOWNS))
        log_factors, terms_s = np.split(values + change, [structure.log_factors.size])
        structure = replace(structure, log_factors=log_factors.reshape(2, -1), terms_s=terms_s)
    return structure, structure.traced(rays, hypocentres)


def located(structure: Structure, rays: Rays, hypocentres: np.ndarray) -> Traced:
    """The rays from the most probable hypocentres in a structure that is held fixed."""
    for step in range(_N_STEPS):
        traced = structure.traced(rays, hypocentres)
        weights = ray_weights(traced, _forgiveness(step))
        pulls = rays.sums(traced.slopes * (weights * traced.residuals_s)[:, None])
        hypocentres = traced.stepped(np.matvec(_covariances(traced, weights), pulls))
    return structure.traced(rays, hypocentres)


def misfits(traced: Traced) -> np.ndarray:
    """Each event's negative log likelihood, but for a constant."""
    squares = (traced.residuals_s / ray_sigmas_s(traced)) ** 2
    return traced.rays.sums((_DEGREES + 1) / 2 * np.log1p(squares / _DEGREES))
