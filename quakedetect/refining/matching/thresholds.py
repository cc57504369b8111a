"""Setting each template's threshold from what the decoys found."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

# In standard deviations. Gaussian noise passes this about once in a thousand template-days, so it guards the
# quiet months of which a short catalog can measure nothing.
LEAST_SCORE = 6.0
FALSE_SHARE = 0.01  # of the added events


def thresholds(templates: Iterable[str], added: Sequence[tuple[str, float]]) -> dict[str, float]:
    """By template, from the template and the signed score of each match that no listed event explains.

    The decoys' share must be small among all of them, and among each template's own.
    """
    scores = defaultdict(list)
    for template, score in added:
        scores[template].append(score)
    common = _lowest_level(np.array([score for _, score in added]), LEAST_SCORE)
    return {template: _lowest_level(np.array(scores[template]), common) for template in templates}


def _lowest_level(scores: np.ndarray, least: float) -> float:
    own, decoys = np.sort(scores[scores > 0]), np.sort(-scores[scores <= -least])
    levels = np.append(least, decoys + 0.01)  # scores have two decimals
    n_own, n_decoys = (len(kind) - kind.searchsorted(levels) for kind in (own, decoys))
    return round(float(levels[np.argmax(n_decoys <= FALSE_SHARE * n_own)]), 2)
