"""Running a network on windows, and what it says of the onset in each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quakedetect.features.windows import Windows
from quakedetect.models.model import ONSET_UNIT_FRAMES
from quakedetect.network.layers import Network
from quakedetect.network.mixture import Mixture

_FARTHEST_OFFSET_FRAMES = 8  # training shows no onset this far from a window's centre
_AVERAGED_FRAMES = 3.0  # looks this near an onset share in its probability
_PER_MILLE = 1000  # probabilities are summed as whole numbers, so that no sum depends on where a chunk begins
_BATCH = 512  # windows at a time, to stay in the processor's cache


class Looks(NamedTuple):
    """The picker's output for n windows. Centres and offsets are in frames."""

    centres: np.ndarray
    hidden: np.ndarray  # (n, width): the last hidden layer
    raw: np.ndarray  # (n, outputs)
    offsets: np.ndarray  # from the centre to the onset, roughly
    probabilities: np.ndarray  # (n, 3): of noise, P and S

    @classmethod
    def at(cls, centres: np.ndarray, windows: Windows, network: Network, lowest: float = 0) -> Looks:
        """Run the picker at some centres, and keep the windows that score `lowest` or more."""
        hidden, raw = run_batched(network, windows.for_picker, centres)
        probabilities = np.exp(network.log_probabilities(raw))
        kept = network.scores(probabilities) >= lowest
        offsets = rough_offsets(network, raw[kept])
        return cls(centres[kept], hidden[kept], raw[kept], offsets, probabilities[kept].round(3))

    @property
    def positions(self) -> np.ndarray:
        """Where each look puts its onset, in frames since 1970."""
        return self.centres + self.offsets

    @property
    def is_s(self) -> np.ndarray:
        """Whether each look takes its onset for an S rather than a P."""
        return self.probabilities[:, 2] > self.probabilities[:, 1]

    @property
    def probability(self) -> np.ndarray:
        """The probability of the phase that each look takes its onset for."""
        return self.probabilities[:, 1:].max(axis=1)

    def joined(self, other: Looks) -> Looks:
        """These looks and then the others."""
        return Looks(*map(np.concatenate, zip(self, other)))

    def take(self, rows: np.ndarray) -> Looks:
        """The looks that an array of indices or a mask chooses."""
        return Looks(*(column[rows] for column in self))

    def mean_probability(self, chosen: Looks) -> np.ndarray:
        """For each of the `chosen` looks, the mean probability of its phase in all looks at that onset."""
        order = np.argsort(self.centres)
        centres, sums = (
            self.centres[order],
            np.cumsum(np.rint(_PER_MILLE * self.probabilities[order]), axis=0),
        )
        sums = np.vstack([np.zeros(3), sums])
        first = np.searchsorted(centres, np.minimum(chosen.positions - _AVERAGED_FRAMES, chosen.centres))
        end = np.searchsorted(
            centres, np.maximum(chosen.positions + _AVERAGED_FRAMES, chosen.centres), "right"
        )
        phases = 1 + chosen.is_s
        return (sums[end, phases] - sums[first, phases]) / (_PER_MILLE * (end - first))


def run_batched(
    network: Network, cut: Callable[[np.ndarray], np.ndarray], centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The last hidden layer and the raw output for the windows that `cut` makes at the centres."""
    parts = np.split(centres, range(_BATCH, len(centres), _BATCH))
    hidden, raw = zip(*(network.forward(cut(part))[-2:] for part in parts))
    return np.concatenate(hidden), np.concatenate(raw)


def mixture_of(network: Network, raw: np.ndarray) -> Mixture:
    """The mixture of onset offsets in a network's raw output (windows, outputs)."""
    assert network.mixture
    return network.mixture.mixture(raw)


def rough_offsets(network: Network, raw: np.ndarray) -> np.ndarray:
    """A quick guess (windows,) at the frames from each window's centre to its onset."""
    return within_reach(mixture_of(network, raw).tallest_mean()[:, 0] * ONSET_UNIT_FRAMES)


def within_reach(offsets: np.ndarray) -> np.ndarray:
    """Offsets in frames, held to what a network can know."""
    return offsets.clip(-_FARTHEST_OFFSET_FRAMES, _FARTHEST_OFFSET_FRAMES)
