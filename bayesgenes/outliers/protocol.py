"""What an outlier rule must supply, and what it may supply to be faster or to judge new values."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, read_only
from bayesgenes._helpers.moments import Cells, Moments
from bayesgenes.outliers.order import SortedGenes


class Block(NamedTuple):
    """Some genes of all the samples, of which only the ``kept`` rows may be learnt from."""

    X: Floats
    y: Indices
    kept: Mask
    moments: Moments  # of the kept rows
    ordered: Callable[[], SortedGenes]

    @classmethod
    def of(cls, X: Floats, y: Indices, n_classes: int) -> "Block":
        X, kept = read_only(np.ascontiguousarray(X)), np.ones(len(y), bool)
        return cls(X, y, kept, Moments.of(X, y, n_classes), partial(SortedGenes.of, X))


class OutlierRule(ABC):
    """Which training values are dropped. Any function ``rule(X, y) -> mask`` is one.

    Attributes
    ----------
    genewise : whether each gene is tested alone, so that genes can come a block at a time
    relative : whether it looks only at how values lie among the others. With batches, covariates or
        pairs it is then given Studentised residuals in place of the values.
    """

    genewise: ClassVar[bool] = False
    relative: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, X: Floats, y: Indices) -> Mask:
        """Return a mask like X that is true for the values to drop."""

    @property
    def blind(self) -> bool:
        """Whether ``flag`` ignores the labels, so that shuffles and inner folds can share it."""
        return False

    @property
    def reads_sparse(self) -> bool:
        """Whether ``flag`` and ``drop`` take a block whose ``X`` is in compressed columns."""
        return False

    @property
    def sets_aside(self) -> bool:
        """Whether ``accepted`` judges new values, so that a classifier needs reserve genes."""
        return False

    def flag(self, block: Block) -> Cells:
        """Return the cells that fail the test."""
        rows = np.flatnonzero(block.kept)
        X = read_only(block.X[rows].astype(np.float64, copy=False))
        mask = np.asarray(self(X, block.y[rows]))
        if mask.shape != X.shape or mask.dtype != bool:
            raise ValueError(
                f"outliers(X, y) must return a boolean mask of shape {X.shape}, like X; "
                f"got {mask.dtype} of shape {mask.shape}."
            )
        genes, places = map(np.ascontiguousarray, (mask & ~np.isnan(X)).T.nonzero())
        return Cells(rows[places], genes, X[places, genes])

    def drop(self, flagged: Cells, block: Block) -> Cells:
        """Return the flagged cells to drop. Only those that are half of a class may be spared."""
        return flagged

    def accepted(self, moments: Moments) -> Floats | None:
        """Return the lowest and highest new value that fits each class: (2, classes, genes)."""
        return None
