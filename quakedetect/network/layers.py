"""Dense layers, with the output rows of the classifier constrained to sum to zero."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from quakedetect.network.mixture import MixtureHead, log_sum_exp


class Activation(NamedTuple):
    """A hidden layer's activation function, with its derivative."""

    apply: Callable[[np.ndarray], np.ndarray]  # may overwrite its argument
    slope: Callable[[np.ndarray], np.ndarray]  # as a function of the output
    initial_gain: float  # the variance of a random weight, times the layer's inputs


ACTIVATIONS = {
    "relu": Activation(lambda y: np.maximum(y, 0, out=y), lambda x: x > 0, 2.0),
    "tanh": Activation(np.tanh, lambda x: 1 - x * x, 1.0),
    "sigmoid": Activation(lambda y: 0.5 + 0.5 * np.tanh(0.5 * y), lambda x: x * (1 - x), 4.0),
}
_OUTPUT_GAIN = 0.1  # small, so that a new network starts near even odds


@dataclass
class Network:
    """Hidden layers shared by a softmax classifier and a mixture head; either may be absent.

    `weights[m]` has shape (outputs, inputs). The last layer holds the free rows of the classifier, one
    fewer than its classes, and then the rows of the mixture.
    """

    weights: list[np.ndarray]
    biases: list[np.ndarray]
    activations: tuple[str, ...]
    preference: np.ndarray  # the vector a that ranks the windows of a bag; one entry per class
    mixture: MixtureHead | None = None

    @classmethod
    def random(
        cls,
        n_inputs: int,
        layers: Sequence[tuple[int, str]],
        preference: Sequence[float],
        rng: np.random.Generator,
        mixture: MixtureHead | None = None,
        dtype: type = np.float32,
    ) -> Network:
        """A network with Gaussian weights and zero biases.

        `layers` gives each hidden layer's width and activation. An empty `preference` means no classifier.
        """
        n_outputs = max(len(preference) - 1, 0) + (mixture.n_outputs if mixture else 0)
        widths = [n_inputs, *(width for width, _ in layers), n_outputs]
        gains = [*(ACTIVATIONS[name].initial_gain for _, name in layers), _OUTPUT_GAIN]
        weights: list[np.ndarray] = [
            rng.normal(0, np.sqrt(gain / inputs), (outputs, inputs)).astype(dtype)
            for inputs, outputs, gain in zip(widths, widths[1:], gains)
        ]
        biases: list[np.ndarray] = [np.zeros(width, dtype) for width in widths[1:]]
        return cls(weights, biases, tuple(name for _, name in layers), np.array(preference, dtype), mixture)

    @property
    def parameters(self) -> list[np.ndarray]:
        """The weights and then the biases: the arrays themselves, to be updated in place."""
        return [*self.weights, *self.biases]

    @property
    def n_free_rows(self) -> int:
        """The number of raw outputs that belong to the classifier."""
        return max(len(self.preference) - 1, 0)

    def forward(self, windows: np.ndarray) -> list[np.ndarray]:
        """For windows (n, features): the input, each hidden layer's output and the raw output, (n, width)."""
        values = [windows]
        for weight, bias, name in zip(self.weights, self.biases, (*self.activations, None)):
            summed = values[-1] @ weight.T
            summed += bias
            values.append(ACTIVATIONS[name].apply(summed) if name else summed)
        return values

    def backward(self, values: list[np.ndarray], raw_gradient: np.ndarray) -> list[np.ndarray]:
        """Gradients in the order of `parameters`, from `forward`'s values and dE/d(raw output)."""
        by_weight, by_bias = [], []
        delta = raw_gradient
        for layer in reversed(range(len(self.weights))):
            by_weight.append(delta.T @ values[layer])
            by_bias.append(delta.sum(axis=0))
            if layer:
                delta = delta @ self.weights[layer]
                delta *= ACTIVATIONS[self.activations[layer - 1]].slope(values[layer])
        return [*by_weight[::-1], *by_bias[::-1]]

    def log_probabilities(self, raw: np.ndarray) -> np.ndarray:
        """Log class probabilities (n, classes) from raw output, in float64 to rank confident windows."""
        free = raw[:, : self.n_free_rows].astype(np.float64)
        logits = np.column_stack([free, -free.sum(axis=1)])
        return logits - log_sum_exp(logits)[:, None]

    def probabilities(self, windows: np.ndarray) -> np.ndarray:
        """Class probabilities (n, classes) for windows (n, features)."""
        return np.exp(self.log_probabilities(self.forward(windows)[-1]))

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        """Each window's C_k (n,), scaled so that sure noise is 0 and the most preferred class is 1.

        With the default preference, this is the probability that the window is not noise.
        """
        above_noise = self.preference - self.preference[0]
        return np.maximum(probabilities @ (above_noise / above_noise.max()), 0)

    def favouring_noise(self, log_odds: float) -> Network:
        """The network that adds `log_odds` to those of noise against every other class."""
        n_classes, bias = len(self.preference), self.biases[-1].copy()
        bias[: self.n_free_rows] -= log_odds / n_classes  # so that the last class moves like the others
        bias[0] += log_odds
        return replace(self, biases=[*self.biases[:-1], bias])

    def blended(self, other: Network, share: float) -> Network:
        """The network whose weights are `share` of the way from this one's to those of another like it."""
        weights, biases = (
            [own + np.float32(share) * (theirs - own) for own, theirs in zip(*both)]
            for both in ((self.weights, other.weights), (self.biases, other.biases))
        )
        return replace(other, weights=weights, biases=biases)

    def with_classes(self, parents: Sequence[int], preference: Sequence[float]) -> Network:
        """A classifier whose class j starts as a copy of this one's class `parents[j]`."""
        free = np.column_stack([self.weights[-1], self.biases[-1]])[: self.n_free_rows]
        rows = np.vstack([free, -free.sum(axis=0)])[list(parents)]
        rows = (rows - rows.mean(axis=0))[:-1]
        weights = [weight.copy() for weight in (*self.weights[:-1], rows[:, :-1])]
        biases = [bias.copy() for bias in (*self.biases[:-1], rows[:, -1])]
        return Network(weights, biases, self.activations, np.array(preference, rows.dtype))


def default_preference(n_classes: int) -> list[float]:
    """The selection vector that favours events: -1 for noise, which is first, and 1 for the rest."""
    return [-1.0] + [1.0] * (n_classes - 1)


def prefers_an_event(preference: Sequence[float] | np.ndarray) -> bool:
    """Whether some class ranks above noise, without which no window could be an event."""
    return bool(max(preference) > preference[0])
