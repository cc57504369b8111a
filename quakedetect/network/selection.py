"""Bags of windows, and the loss of the window that represents each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quakedetect.network.layers import Network
from quakedetect.network.mixture import log_sum_exp

_MOST_NOISE_PROBABILITY = 0.5  # below this a window looks like an event, and its type is worth teaching


@dataclass(frozen=True)
class Bags:
    """Ragged bags, stored one after another. No bag is empty."""

    windows: np.ndarray  # (windows, features)
    sizes: np.ndarray  # (bags,)
    labels: np.ndarray  # (bags,)
    targets: np.ndarray  # (windows, L) for the mixture head; NaN where a window has none
    # (windows, classes): probabilities to learn in place of the labels. `take` and `join` drop them.
    remembered: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def starts(self) -> np.ndarray:
        """The row of each bag's first window (bags,)."""
        return np.cumsum(self.sizes) - self.sizes

    def take(self, chosen: np.ndarray) -> Bags:
        """A copy of the bags with these indices, in that order."""
        rows = ragged_range(self.starts[chosen], self.sizes[chosen])
        return Bags(self.windows[rows], self.sizes[chosen], self.labels[chosen], self.targets[rows])

    @staticmethod
    def join(parts: Sequence[Bags]) -> Bags:
        """All the parts' bags, one part after another."""
        columns = zip(*((part.windows, part.sizes, part.labels, part.targets) for part in parts))
        return Bags(*(np.concatenate(column) for column in columns))


def ragged_range(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges [start, start + size), joined."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def select(scores: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The row (bags,) of each bag's highest score, given its first row. Ties go to the earliest."""
    best = np.repeat(np.maximum.reduceat(scores, starts), np.diff(starts, append=len(scores)))
    # "Not below" also admits NaN, so that a diverged network shows in the loss.
    rows = np.where(~(scores < best), np.arange(len(scores)), len(scores))
    return np.minimum.reduceat(rows, starts)


def bag_probabilities(network: Network, bags: Bags) -> np.ndarray:
    """The class probabilities (bags, classes) of each bag's selected window."""
    probabilities = network.probabilities(bags.windows)
    return probabilities[select(probabilities @ network.preference, bags.starts)]


@dataclass(frozen=True)
class Objective:
    """Mean cross-entropy of the selected windows, plus the mixture's mean loss on windows with a target.

    Selection is blind to which event class is meant, so an event-type term can be added.
    """

    class_weights: np.ndarray | None = None
    mixture_weight: float = 1.0
    event_type_weight: float = 0.0

    def loss(self, network: Network, bags: Bags) -> float:
        """The network's loss on these bags."""
        return self._at_output(network, network.forward(bags.windows)[-1], bags)[0]

    def loss_and_gradient(self, network: Network, bags: Bags) -> tuple[float, list[np.ndarray]]:
        """The loss, and its gradients in the order of `network.parameters`."""
        values = network.forward(bags.windows)
        loss, by_raw = self._at_output(network, values[-1], bags)
        used = np.flatnonzero(by_raw.any(axis=1))
        return loss, network.backward([value[used] for value in values[:-1]], by_raw[used])

    def _at_output(self, network: Network, raw: np.ndarray, bags: Bags) -> tuple[float, np.ndarray]:
        loss, by_raw = 0.0, np.zeros_like(raw)
        n_free = network.n_free_rows
        if n_free:
            log_probabilities = network.log_probabilities(raw)
            probabilities = np.exp(log_probabilities)
            selected = select(probabilities @ network.preference, bags.starts)
            weights = np.ones(len(bags)) if self.class_weights is None else self.class_weights[bags.labels]
            truth = np.eye(n_free + 1)[bags.labels] if bags.remembered is None else bags.remembered[selected]
            loss -= np.mean(weights * (truth * log_probabilities[selected]).sum(axis=1))
            by_logit = np.zeros_like(probabilities)
            by_logit[selected] = (probabilities[selected] - truth) * (weights[:, None] / len(bags))
            if self.event_type_weight and n_free > 1:
                type_loss, rows, gradient = _event_type_loss(
                    log_probabilities, np.repeat(bags.labels, bags.sizes)
                )
                loss += self.event_type_weight * type_loss
                by_logit[rows, 1:] += self.event_type_weight * gradient
            # The last class's row is minus the sum of the free ones.
            by_raw[:, :n_free] = by_logit[:, :-1] - by_logit[:, -1:]
        timed = np.flatnonzero(np.isfinite(bags.targets).all(axis=1))
        if network.mixture and len(timed):
            losses, gradient = network.mixture.loss_and_gradient(raw[timed], bags.targets[timed])
            loss += self.mixture_weight * losses.mean()
            by_raw[timed, n_free:] = gradient * (self.mixture_weight / len(timed))
        return float(loss), by_raw


def _event_type_loss(
    log_probabilities: np.ndarray, labels: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Cross-entropy among the event classes, on each window of an event's bag that looks like an event.

    Every class counts the same, however rare. Return the loss, its rows, and the gradient by their logits.
    """
    rows = np.flatnonzero((labels > 0) & (log_probabilities[:, 0] < np.log(_MOST_NOISE_PROBABILITY)))
    kinds, among_events = labels[rows] - 1, log_probabilities[rows, 1:]
    among_events = among_events - log_sum_exp(among_events)[:, None]
    truth = np.eye(among_events.shape[1])[kinds]
    weights = 1 / (np.bincount(kinds)[kinds, None] * among_events.shape[1])
    return -float((weights * truth * among_events).sum()), rows, weights * (np.exp(among_events) - truth)
