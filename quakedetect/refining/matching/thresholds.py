"""Setting each template's threshold from what the decoys found."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

# In standard deviations. Gaussian noise passes this about once in a thousand days, so it guards the quiet
# months of which a short catalog can measure nothing.
LEAST_SCORE = 6.0
_FALSE_SHARE = 0.015  # of the added events
# Few decoys reach the level that matters, so their count there is read off a fitted exponential tail.
# Before they have shown otherwise, it falls by e over this many standard deviations, as if so many had.
_USUAL_FALL, _PRIOR_DECOYS = 0.4, 3
_LEVELS = LEAST_SCORE + 0.05 * np.arange(2000)


def thresholds(templates: Iterable[str], added: Sequence[tuple[str, float]]) -> dict[str, float]:
    """By template, from the template and the signed score of each match that no listed event explains.

    The decoys' share must be small among all matches, and among each template's own.
    """
    by_template, scores = defaultdict(list), np.array([score for _, score in added])
    for template, score in added:
        by_template[template].append(score)
    excesses = -scores[scores < 0] - LEAST_SCORE
    fall = (excesses.sum() + _PRIOR_DECOYS * _USUAL_FALL) / (len(excesses) + _PRIOR_DECOYS)
    # A tail that is heavier than the fitted one shows in the count itself, less one for bad luck.
    expected = np.maximum(len(excesses) * np.exp((LEAST_SCORE - _LEVELS) / fall), _passing(-scores) - 1)
    is_safe = expected <= _FALSE_SHARE * np.maximum(_passing(scores), 1)
    is_safe[is_safe.argmax() if is_safe.any() else -1 :] = True

    def lowest(own: np.ndarray) -> float:
        is_fit = is_safe & (_passing(-own) <= _FALSE_SHARE * _passing(own))
        return round(float(_LEVELS[is_fit.argmax() if is_fit.any() else -1]), 2)

    return {template: lowest(np.array(by_template[template])) for template in templates}


def _passing(scores: np.ndarray) -> np.ndarray:
    """How many reach each level."""
    return len(scores) - np.sort(scores).searchsorted(_LEVELS - 1e-9)
