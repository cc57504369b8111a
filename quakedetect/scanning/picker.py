"""P and S onsets: the scout finds places worth a look, and the picker closes in on each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quakedetect.core.records import LONGEST_S_MINUS_P_S
from quakedetect.features.windows import Windows
from quakedetect.models.model import ONSET_UNIT_FRAMES, Picker
from quakedetect.network.layers import Network
from quakedetect.network.mixture import Mixture
from quakedetect.scanning.looks import Looks, mixture_of, rough_offsets, run_batched, within_reach
from quakedetect.scanning.partners import with_partners

HOP_FRAMES = 6  # between the scout's windows
INTERVAL = (0.05, 0.95)  # the quantiles that bound a pick's interval
S_MINUS_P = (-1.0, 1.0)  # the direction of S-P in the pair network's (P, S) output
CENTRED_FRAMES = 2.0  # an onset further from its window's centre gets a second look
# An onset in doubt also gets looks from beside it. Outside these probabilities they seldom decide anything.
_LEAST_IN_DOUBT, _BEYOND_DOUBT = 0.2, 0.85
_BESIDE_FRAMES = np.array([-2, 2])  # far enough for other bins, and near enough to be sure of the same onset
_SCOUT_THRESHOLD = 0.1  # low, as the picker never sees what the scout passes over
_SAME_PLACE_FRAMES = np.array([[3.0]])  # between two of the scout's estimates
_EDGE_FRAMES = (-5, -2, 0, 3)  # a pick needs data here, so that the end of a gap is no onset
_SAME_ONSET_FRAMES = np.array([[10, 1.5], [1.5, 12]])  # between P and P, P and S, S and S
_OFF_CENTRE_PENALTY = 0.02  # probability per frame: of several looks at one onset, the best centred wins
_LEAST_REACH_FRAMES = 0.02  # keeps each side of an interval positive, even if the mode lies outside it


class IntervalScales(NamedTuple):
    """The factors that widen the mixtures' intervals, in the order of `Picker.interval_scales`."""

    p: float
    s: float
    s_minus_p: float


@dataclass(frozen=True)
class Onsets:
    """The onsets of one recording, as arrays of n rows in time order.

    Times are in frames, and `position` counts from 1970.
    """

    is_s: np.ndarray
    position: np.ndarray
    probability: np.ndarray
    interval: np.ndarray  # (n, 2): before and after the position
    s_minus_p: np.ndarray  # (n, 2): low and high; NaN unless an S follows its P
    moments: np.ndarray  # (n, 2): the mixture's mean, counted from the position, and its standard deviation


def pair_inputs(p_hidden: np.ndarray, s_hidden: np.ndarray) -> np.ndarray:
    """The pair network's input (n, 2 * width), from the picker's last hidden layer at each P and S."""
    return np.hstack([p_hidden, s_hidden])


def mode_and_interval(
    mixture: Mixture, direction: tuple[float, ...] = (1.0,)
) -> tuple[np.ndarray, np.ndarray]:
    """The mode (n,) along a direction, and the uncalibrated 90% interval (n, 2) before and after it.

    Both are in frames, and the mode counts from the window's centre.
    """
    mode = mixture.mode() @ np.array(direction)
    reach = (mixture.quantiles(INTERVAL, direction) - mode[:, None]) * np.array([-1, 1])
    return mode * ONSET_UNIT_FRAMES, np.maximum(reach * ONSET_UNIT_FRAMES, _LEAST_REACH_FRAMES)


def find_onsets(
    windows: Windows, picker: Picker, gate: np.ndarray, lowest: float, threshold: float
) -> Onsets:
    """The onsets of probability `lowest` or more; those that pass `threshold` are also paired.

    `gate` holds the centres to search, on the absolute grid of HOP_FRAMES.
    """

    def clear_of_edges(centres: np.ndarray) -> np.ndarray:
        return centres[windows.recording.has_data(centres + np.array(_EDGE_FRAMES)[:, None]).all(axis=0)]

    def nearest(positions: np.ndarray) -> np.ndarray:
        return clear_of_edges(np.unique(np.rint(positions).astype(int)))

    scouted = _scouted(windows, picker.scout, clear_of_edges(gate), min(_SCOUT_THRESHOLD, lowest))
    looks = Looks.at(nearest(scouted), windows, picker.network, lowest)
    off_centre = looks.positions[np.abs(looks.offsets) > CENTRED_FRAMES]
    is_doubtful = (looks.probability >= _LEAST_IN_DOUBT) & (looks.probability < _BEYOND_DOUBT)
    in_doubt = looks.positions[is_doubtful & picker.averages_looks]
    again = nearest(np.append(off_centre, in_doubt[:, None] + _BESIDE_FRAMES))
    looks = looks.joined(Looks.at(again, windows, picker.network))

    # Of several looks at one onset, trust the confident one that was best centred.
    merit = looks.probability - _OFF_CENTRE_PENALTY * np.abs(looks.offsets) + (looks.probability >= threshold)
    merit = np.where(looks.probability >= lowest, merit, -np.inf)
    best = looks.take(
        _suppress_non_maxima(looks.positions, looks.is_s.astype(int), merit, _SAME_ONSET_FRAMES)
    )
    # Noise may deceive one look, but seldom those beside it too.
    probability = looks.mean_probability(best) if picker.averages_looks else best.probability
    probability = with_partners(best.positions, best.is_s, probability, picker.partner_odds).round(3)
    best, probability = best.take(probability >= lowest), probability[probability >= lowest]

    onsets = _timed(picker, best, probability)
    strong = np.flatnonzero(probability >= threshold)
    _add_s_minus_p(onsets, strong, picker, best, windows.recording.frame_s)
    return onsets


def _timed(picker: Picker, looks: Looks, probability: np.ndarray) -> Onsets:
    """An onset for each look, with its exact time and calibrated spread, but not yet paired."""
    mixture, scales = mixture_of(picker.network, looks.raw), IntervalScales(*picker.interval_scales)
    modes, interval = mode_and_interval(mixture)
    means = mixture.mean()[:, 0] * ONSET_UNIT_FRAMES
    moments = np.column_stack([means - modes, np.sqrt(mixture.variance()) * ONSET_UNIT_FRAMES])
    widening = np.where(looks.is_s, scales.s, scales.p)[:, None]
    position, unpaired = looks.centres + within_reach(modes), np.full_like(interval, np.nan)
    return Onsets(looks.is_s, position, probability, interval * widening, unpaired, moments * widening)


def _scouted(windows: Windows, scout: Network, centres: np.ndarray, lowest: float) -> np.ndarray:
    """The positions at which the scout suspects an onset."""
    _, raw = run_batched(scout, windows.for_scout, centres)
    scores = scout.log_probabilities(raw)[:, 1]
    hits = scores > np.log(lowest)
    positions = centres[hits] + rough_offsets(scout, raw[hits])
    return positions[
        _suppress_non_maxima(positions, np.zeros(len(positions), int), scores[hits], _SAME_PLACE_FRAMES)
    ]


def _suppress_non_maxima(
    position: np.ndarray, kind: np.ndarray, merit: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """In time order, the rows that no better one outranks within `reach[kind, its kind]`."""
    order = np.argsort(position, kind="stable")
    position, kind, merit = position[order], kind[order], merit[order]
    beaten = np.isinf(merit)
    for lag in range(1, len(order)):
        apart = position[lag:] - position[:-lag]
        if apart.min() >= reach.max():
            break
        rivals = apart < reach[kind[lag:], kind[:-lag]]
        beaten[lag:] |= rivals & (merit[lag:] <= merit[:-lag])
        beaten[:-lag] |= rivals & (merit[lag:] > merit[:-lag])
    return order[~beaten]


def _add_s_minus_p(onsets: Onsets, rows: np.ndarray, picker: Picker, looks: Looks, frame_s: float) -> None:
    """Fill in `onsets.s_minus_p` for each S among `rows` that directly follows a P."""
    is_s = onsets.is_s[rows]
    follows = ~is_s[:-1] & is_s[1:] & (np.diff(onsets.position[rows]) < LONGEST_S_MINUS_P_S / frame_s)
    p, s = rows[:-1][follows], rows[1:][follows]
    raw = picker.pair.forward(pair_inputs(looks.hidden[p], looks.hidden[s]))[-1]
    mode, interval = mode_and_interval(mixture_of(picker.pair, raw), S_MINUS_P)
    interval *= IntervalScales(*picker.interval_scales).s_minus_p
    before, after = interval.T
    likeliest = looks.centres[s] - looks.centres[p] + mode
    # The bounds must hold the time between the two picks, which the pair network did not make.
    picked = onsets.position[s] - onsets.position[p]
    onsets.s_minus_p[s] = np.column_stack(
        [(likeliest - before).clip(0, picked), np.maximum(likeliest + after, picked)]
    )
