"""The linear model's sums of one view, kept so that each block of genes is added up once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats
from bayesgenes.training.least_squares import LeastSquares
from bayesgenes.training.solved import Solved

# Sums are kept if they are at most four times the view's values, within these limits.
_LEAST, _MOST = 2**20, 2**23


@dataclass(eq=False)
class KeptSums:
    """For a view of ``n_genes`` genes. ``blocks`` are by their first gene."""

    model: LeastSquares
    n_genes: int
    blocks: dict[int, Solved] = field(default_factory=dict)

    def of(self, genes: slice, columns: Callable[[slice], Floats]) -> Solved:
        if genes.start in self.blocks:
            return self.blocks[genes.start]
        solved = self.model.solved(columns(genes), np.arange(*genes.indices(self.n_genes)))
        n, p = self.model.linear.Z.shape[:2]
        size = p * p * len(self.model.rho) * self.n_genes
        if size <= np.clip(4 * n * self.n_genes, _LEAST, _MOST):
            self.blocks[genes.start] = solved = solved.kept()
        return solved

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"blocks": {}}  # quicker to add up again than to send
