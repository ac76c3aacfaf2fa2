"""What the two ways of removing a design share: the view to learn from, and the one to return."""

from dataclasses import dataclass

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, read_only
from bayesgenes._helpers.moments import Cells
from bayesgenes.design.study import Checked
from bayesgenes.outliers.protocol import Block, OutlierRule
from bayesgenes.outliers.thompson import Thompson
from bayesgenes.training.view import Training


def clean_view(training: Training, counts: bool) -> Training:
    """Return what effects are learnt from. An error must not spread to the rest of its batch."""
    if counts:
        data = training.data
        X = read_only(np.log1p(np.maximum(training.X, 0)))
        return training.like(Checked(X, training.design, data.genes, data.samples[training.rows]))
    return training if training.outliers is not None else training.with_outliers(_THOMPSON)


_THOMPSON = Thompson()


def plain_view(training: Training, X: Floats, dropped: Cells | None = None) -> Training:
    genes, samples = training.data.genes, training.data.samples[training.rows]
    data = Checked(read_only(X), training.design.removed(), genes, samples)
    return training.like(data, dropped and _Dropped(dropped))


@dataclass(frozen=True, eq=False)
class _Dropped(OutlierRule):
    """The cells that were dropped before the design was removed."""

    cells: Cells

    def __call__(self, X: Floats, y: Indices) -> Mask:
        mask = np.zeros(X.shape, bool)
        mask[self.cells.rows, self.cells.genes] = True
        return mask

    def flag(self, block: Block) -> Cells:
        return self.cells._replace(values=block.X[self.cells.rows, self.cells.genes])


def logged(X: Floats, counts: bool) -> Floats:
    return np.log1p(np.maximum(X, 0)) if counts else X


def unlogged(X: Floats, counts: bool) -> Floats:
    return np.rint(np.expm1(np.clip(X, 0, 30))) if counts else X
