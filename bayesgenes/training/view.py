"""The view of the training data that models and scores learn from, whole or as a fold."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesgenes._helpers import memory
from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled, read_only
from bayesgenes._helpers.moments import Cells, Moments
from bayesgenes.data import ids
from bayesgenes.data.matrix import Matrix, dense
from bayesgenes.data.rows import Rows
from bayesgenes.design.study import Checked
from bayesgenes.outliers.order import SortedGenes
from bayesgenes.outliers.thompson import OutlierRule, Thompson

# How many cells are made dense at a time.
CELLS_PER_BLOCK = 2**22

_NO_CELLS = Cells(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
_sorting = threading.Lock()


class Training:
    """Training samples with their outliers dropped. Everything is built on demand, once.

    A fold shares the matrix, its sums and its sorted genes with the whole, so it costs little more
    than the rows that it leaves out. Its values are the same as if it had been built from its own
    rows alone.

    Attributes
    ----------
    y : (samples,) class codes 0 ... ``n_classes`` − 1. A class can be absent from a fold.
    groups : (samples,) group codes, or None
    rows : (samples,) where these samples are in ``data``
    data : the checked input, held-out samples included. Learn nothing from it.
    outliers : the rule that drops values, or None
    """

    _X: Floats | None

    def __init__(self, data: Checked, outliers: OutlierRule | None = None) -> None:
        self.data, self.outliers = data, outliers
        self.n_classes, self.n_genes = len(data.classes), len(data.genes)
        self._shared = _Shared(data)
        self._whole: dict[int, Moments] = {}
        self._keep(np.ones(len(data.y), bool))

    def without(self, rows: Indices, *, retest: bool = True) -> "Training":
        """Return the fold that leaves out some of these samples, with its own outlier mask.

        Folds that only tune a setting of this training set pass ``retest=False``. They then take
        over its class-blind outlier test, which is most of a fold's cost. Every step that reads
        labels is still done afresh. Never measure performance on such a fold.
        """
        kept = self._kept.copy()
        kept[self.rows[rows]] = False
        fold = self._view(kept)
        if not retest and getattr(self.outliers, "blind", False):
            self._cleaned()
            fold._flagged = self._flagged
        return fold

    def relabelled(self, y: Indices) -> "Training":
        """Return the same samples under other labels, as for a permutation."""
        labels = self.data.y.copy()
        labels[self.rows] = y
        other = self._view(self._kept, data=replace(self.data, y=labels), _whole={})
        if getattr(self.outliers, "blind", False):
            other._flagged = self._flagged
        return other

    def with_outliers(self, outliers: OutlierRule | None) -> "Training":
        """Return the same samples under another outlier rule."""
        return self if outliers == self.outliers else self._view(self._kept, outliers=outliers)

    def detached(self) -> "Training":
        """Return a view that stays valid if the caller later changes the matrix that it gave."""
        if not self.data.borrowed:
            return self
        X = self.data.X.copy()
        X = X if sparse.issparse(X) else read_only(X)
        data = replace(self.data, X=X, borrowed=False)
        return self._view(self._kept, data=data, _shared=_Shared(data))

    @property
    def moments(self) -> Moments:
        """Count, mean and sum of squares by class and gene, without the dropped values."""
        return self._cleaned()[0]

    @property
    def dropped(self) -> Cells:
        """The dropped values, with ``rows`` counted among these samples."""
        rows, genes, values = self._cleaned()[1]
        ours = self._kept[rows]  # a tuning fold's list still has cells of the rows it left out
        return Cells((np.cumsum(self._kept) - 1)[rows[ours]], genes[ours], values[ours])

    @property
    def X(self) -> Floats:
        """All values as a read-only (samples, genes) array; NaN where missing or dropped."""
        if self._X is None:
            self._X = read_only(self.columns(slice(None)))
        return self._X

    def columns(self, genes: Indices | slice, rows: Indices | slice = slice(None)) -> Floats:
        """Return a new array of ``X[rows][:, genes]``, without building all of ``X``."""
        if isinstance(genes, slice):
            positions = np.arange(*genes.indices(self.n_genes))
        else:
            genes = positions = np.asarray(genes, np.intp)
        self.require_room(len(positions))
        values = self.raw(rows)[:, genes].astype(np.float64, order="C", copy=False)
        if self.outliers is not None:
            cells = self._cleaned()[1]
            place = np.full(len(self._kept), -1)
            place[self.rows[rows]] = np.arange(len(values))
            _blank(values, positions, place, cells.rows, cells.genes)
        return values

    def require_room(self, n_genes: int) -> None:
        """Raise MemoryError unless ``columns`` can hold this many genes, with room to work."""
        purpose = f"Holding {len(self.y):,} samples × {n_genes:,} genes as one array"
        memory.require_memory(16 * len(self.y) * n_genes, purpose)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield ``(genes, X[:, genes])`` for all genes, in pieces that need little memory."""
        for genes in _slices(self.data.X):
            yield genes, self.columns(genes)

    def raw(self, rows: Indices | slice) -> Any:
        """Return a view of some of these samples as new data would come, with nothing dropped."""
        return Rows(self.data.X, self.rows[rows])

    def sorted_genes(self) -> SortedGenes | None:
        """Return the genes of all of ``data`` in order, if it is small enough to keep them so."""
        X = self.data.X
        return None if sparse.issparse(X) or X.nbytes > memory.SMALL else self._shared.order_of(X)

    @property
    def class_counts(self) -> Indices:
        return np.bincount(self.y, minlength=self.n_classes)

    @property
    def units(self) -> Indices:
        """A code for each sample's independent unit: its group, or else the sample itself."""
        return np.arange(len(self.y)) if self.groups is None else self.groups

    @property
    def sample_ranks(self) -> Indices:
        """Numbers that sort these samples by id, for work that must not depend on row order."""
        return self._shared.sample_ranks[self.rows]

    @property
    def gene_ranks(self) -> Indices:
        """Each gene's place when sorted by id, for breaking ties."""
        if self._shared.gene_ranks is None:
            self._shared.gene_ranks = ids.ranks(self.data.genes)
        return self._shared.gene_ranks

    def _view(self, kept: Mask, **changes: Any) -> "Training":
        other = object.__new__(Training)
        vars(other).update(vars(self), **changes)
        other._keep(kept)
        return other

    def _keep(self, kept: Mask) -> None:
        self._kept, self.rows = kept, kept.nonzero()[0]
        self.y = self.data.y[self.rows]
        self.groups = None if self.data.groups is None else self.data.groups[self.rows]
        self._X = None
        self._result: tuple[Moments, Cells] | None = None
        self._flagged: dict[int, Cells] = {}  # like _whole, by the first gene of each block

    def _cleaned(self) -> tuple[Moments, Cells]:
        if self._result is None:
            X, rule = self.data.X, self.outliers
            users_mask = None if rule is None or isinstance(rule, Thompson) else self._users_mask()
            if isinstance(X, np.ndarray):
                self._result = self._clean(X, slice(0, self.n_genes), users_mask)
            else:
                parts = (self._clean(read_only(dense(X[:, b])), b, users_mask) for b in _slices(X))
                moments, cells = zip(*parts, strict=True)
                self._result = Moments.join(list(moments)), Cells.join(list(cells))
        return self._result

    def _clean(self, X: Floats, genes: slice, users_mask: Mask | None) -> tuple[Moments, Cells]:
        y, kept = self.data.y, self._kept
        if genes.start not in self._whole:
            self._whole[genes.start] = Moments.of(X, y, self.n_classes)
        moments = self._whole[genes.start].without_rows(X, y, kept)
        if isinstance(self.outliers, Thompson):
            if genes.start not in self._flagged:
                ordered = self._shared.order_of(X) if X is self.data.X else SortedGenes.of(X)
                self._flagged[genes.start] = self.outliers.flag(ordered, y, kept, moments)
            cells = self.outliers.drop(self._flagged[genes.start], y, kept, moments)
        elif users_mask is not None:
            columns, rows = users_mask[:, genes].T.nonzero()
            rows = self.rows[rows]
            cells = Cells(rows, np.ascontiguousarray(columns), X[rows, columns].astype(np.float64))
        else:
            return moments, _NO_CELLS
        moments.drop_cells(X, y, kept, cells)
        return moments, cells._replace(genes=cells.genes + genes.start) if genes.start else cells

    def _users_mask(self) -> Mask:
        assert self.outliers is not None
        X = self.with_outliers(None).X
        mask = np.asarray(self.outliers(X, self.y))
        if mask.shape != X.shape or mask.dtype != bool:
            raise ValueError(
                f"outliers(X, y) must return a boolean mask of shape {X.shape}, like X; "
                f"got {mask.dtype} of shape {mask.shape}."
            )
        return mask & ~np.isnan(X)


class _Shared:
    """What all folds and permutations of one matrix have in common."""

    def __init__(self, data: Checked) -> None:
        self.sample_ranks = ids.ranks(data.samples)
        self.gene_ranks: Indices | None = None
        self.ordered: SortedGenes | None = None

    def order_of(self, X: Floats) -> SortedGenes:
        with _sorting:
            if self.ordered is None:
                memory.require_memory(2 * X.size, "Sorting the genes")
                self.ordered = SortedGenes.of(X)
            return self.ordered

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"ordered": None}  # quicker to sort again than to send


def _slices(X: Matrix) -> list[slice]:
    width = max(1, CELLS_PER_BLOCK // X.shape[0])
    return [slice(start, start + width) for start in range(0, X.shape[1], width)]


@compiled
def _blank(values: Floats, wanted: Indices, place: Indices, rows: Indices, genes: Indices) -> None:
    """Put NaN where the wanted genes have dropped cells, which are sorted by gene."""
    for column, gene in enumerate(wanted):
        cell = np.searchsorted(genes, gene)
        while cell < len(genes) and genes[cell] == gene:
            if place[rows[cell]] >= 0:
                values[place[rows[cell]], column] = np.nan
            cell += 1
