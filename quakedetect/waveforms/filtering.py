"""Sliding FIR filters as matrix products, which BLAS runs many times faster than a filter loop."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class BlockFilter:
    """Maps each block of `step` samples, with the samples round it, to one row of outputs."""

    matrix: np.ndarray  # (context, outputs)
    step: int
    lead: int  # samples of context before the block

    @classmethod
    def of(cls, kernels: Sequence[tuple[int, np.ndarray]], step: int) -> BlockFilter:
        """One output per kernel, given as (position of its first tap in the block, taps)."""
        lead = max(0, -min(first for first, _ in kernels))
        context = lead + max(first + len(taps) for first, taps in kernels)
        matrix = np.zeros((context, len(kernels)), np.float32)
        for column, (first, taps) in enumerate(kernels):
            matrix[lead + first : lead + first + len(taps), column] = taps
        return cls(matrix, step, lead)

    def __call__(self, signal: np.ndarray) -> np.ndarray:
        """Shape (blocks, outputs). The signal is taken as zero beyond its ends."""
        context, n_outputs = self.matrix.shape
        # BLAS takes rows that do not overlap without a copy, so every n-th block goes in one product.
        interleave = -(-context // self.step)
        n_blocks = -(-len(signal) // self.step)
        n_rows, stride = -(-n_blocks // interleave), interleave * self.step
        padded = np.empty((n_rows + 1) * stride + self.lead, np.float32)
        padded[: self.lead] = padded[self.lead + len(signal) :] = 0
        padded[self.lead : self.lead + len(signal)] = signal
        outputs = np.empty((n_rows * interleave, n_outputs), np.float32)
        for phase in range(interleave):
            rows = padded[phase * self.step :][: n_rows * stride].reshape(n_rows, stride)
            np.matmul(rows[:, :context], self.matrix, out=outputs[phase::interleave])
        return outputs[:n_blocks]
