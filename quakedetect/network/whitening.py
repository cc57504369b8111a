"""Shrinking the few directions in which inputs vary most, so that training also learns from the rest.

The map is linear, so it folds into the first layer and costs nothing once training is over.
"""

from dataclasses import dataclass, replace

import numpy as np

from quakedetect.network.layers import Network


@dataclass(frozen=True)
class Whitening:
    """Centres windows, and shrinks their leading principal components to unit variance."""

    centre: np.ndarray  # (features,)
    directions: np.ndarray  # (features, rank), orthonormal
    gains: np.ndarray  # (rank,)

    @classmethod
    def of(cls, windows: np.ndarray, rank: int = 48) -> Whitening:
        """Fit to windows (n, features). Up to `rank` directions are shrunk, and none is stretched."""
        variances, directions = np.linalg.eigh(np.cov(windows, rowvar=False, bias=True))
        gains = 1 / np.sqrt(np.maximum(variances[-rank:], 1.0))
        return cls(*(x.astype(np.float32) for x in (windows.mean(axis=0), directions[:, -rank:], gains)))

    def _scale(self, rows: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return rows + (rows @ self.directions * (gains - 1)) @ self.directions.T

    def apply(self, windows: np.ndarray) -> np.ndarray:
        """Whitened windows (n, features), as a new array."""
        return self._scale(windows - self.centre, self.gains)

    def fold(self, network: Network) -> Network:
        """The network that does with plain windows what this one does with whitened ones."""
        weight = self._scale(network.weights[0], self.gains)
        return _with_first_layer(network, weight, network.biases[0] - weight @ self.centre)

    def unfold(self, network: Network) -> Network:
        """The inverse of `fold`: a network for whitened windows, from one for plain ones."""
        weight = self._scale(network.weights[0], 1 / self.gains)
        return _with_first_layer(network, weight, network.biases[0] + network.weights[0] @ self.centre)


def _with_first_layer(network: Network, weight: np.ndarray, bias: np.ndarray) -> Network:
    weights = [weight, *(w.copy() for w in network.weights[1:])]
    return replace(network, weights=weights, biases=[bias, *(b.copy() for b in network.biases[1:])])
