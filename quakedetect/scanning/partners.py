"""Favouring an onset that has a partner: a P before an S, or an S after a P."""

import numpy as np

REACH_FRAMES = 200  # 20 s at 100 Hz: further apart, an unrelated onset is about as likely as a partner
_NEAREST_FRAMES = 2.5  # closer than this, a P and an S are two readings of one onset


def with_partners(
    position: np.ndarray, is_s: np.ndarray, probability: np.ndarray, partner_odds: float
) -> np.ndarray:
    """The probabilities (n,) of onsets in time order, once each has seen its neighbours.

    An onset that completes a pair ends with `partner_odds` times the odds of a lone one: its own rise, and
    the lone one's fall, by the square root of that. An S completes a pair as far as the real onset before it
    is a P, and the next real onset is not an S that would take that P. Likewise a P.
    """
    after_p = _follows(position, ~is_s, probability)
    before_s = _follows(-position[::-1], is_s[::-1], probability[::-1])[::-1]
    completes = np.where(is_s, after_p * (1 - before_s), before_s * (1 - after_p))
    raised = probability * partner_odds ** (completes - 0.5)
    return raised / (raised + 1 - probability)


def _follows(position: np.ndarray, is_wanted: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """For each onset, the probability that the last real onset before it is a wanted one, within reach."""
    total, none_between = np.zeros(len(position)), np.ones(len(position))
    for lag in range(1, len(position)):
        apart = position[lag:] - position[:-lag]
        if apart.min() >= REACH_FRAMES:
            break
        counts = is_wanted[:-lag] & (apart > _NEAREST_FRAMES) & (apart < REACH_FRAMES)
        total[lag:] += counts * probability[:-lag] * none_between[lag:]
        none_between[lag:] *= 1 - probability[:-lag]
    return total
