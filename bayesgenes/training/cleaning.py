"""Which cells of a view are dropped, and the moments of the rest, with what views can share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesgenes._helpers import memory
from bayesgenes._helpers.arrays import Floats, Indices, Mask, read_only
from bayesgenes._helpers.moments import NO_CELLS, Cells, Moments
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.data.matrix import dense
from bayesgenes.data.rows import gene_blocks
from bayesgenes.design.study import Checked
from bayesgenes.outliers.order import SortedGenes
from bayesgenes.outliers.protocol import Block, OutlierRule
from bayesgenes.training.expected import flag_residuals, marks_a_class
from bayesgenes.training.least_squares import LeastSquares

_sorting = threading.Lock()


class Cleaned(NamedTuple):
    """Rows are counted among all of the data. ``flagged`` is by the first gene of each block."""

    moments: Moments
    dropped: Cells
    flagged: dict[int, Cells]

    def all_flagged(self, kept: Mask) -> Cells:
        """Return the flagged cells of all blocks, with rows counted among the kept ones."""
        parts = [cells.moved(start) for start, cells in sorted(self.flagged.items())]
        return among(Cells.join(parts or [NO_CELLS]), kept)

    def spared(self, kept: Mask) -> Indices:
        """Return the genes in which some flagged values of the kept rows were not dropped."""
        if sum(len(cells.rows) for cells in self.flagged.values()) == len(self.dropped.rows):
            return NO_CELLS.genes
        flags = np.bincount(self.all_flagged(kept).genes)
        return np.flatnonzero(
            flags > np.bincount(among(self.dropped, kept).genes, None, len(flags))
        )


@dataclass(eq=False)
class Order:
    """The sorted genes of one matrix, for all its folds and permutations."""

    genes: SortedGenes | None = None

    def of(self, X: Floats) -> SortedGenes:
        with _sorting:
            if self.genes is None:
                memory.require_memory(2 * X.size, "Sorting the genes")
                self.genes = SortedGenes.of(X)
            return self.genes

    def __getstate__(self) -> dict[str, Any]:
        return {"genes": None}  # quicker to sort again than to send


@dataclass(frozen=True, eq=False)
class Cleaner:
    """Cleans any rows of one labelled matrix. A fold's moments are the whole's, less some rows."""

    data: Checked
    order: Order = field(default_factory=Order)
    whole: dict[tuple[int, int], Moments] = field(default_factory=dict)  # by start and width

    def clean(
        self,
        kept: Mask,
        rule: OutlierRule | None,
        design: Callable[[], LeastSquares] | None,
        flagged: dict[int, Cells] | None = None,
    ) -> Cleaned:
        """Apply a rule to the kept rows, against their design. It may have ``flagged`` already."""
        X, flagged = self.data.X, flagged or {}
        at_once = rule is None or (design is None and (rule.reads_sparse or not sparse.issparse(X)))
        model = design() if design and rule and rule.relative else None

        def clean(genes: slice | None) -> tuple[Moments, Cells]:
            if genes is None:
                block, start = self._block(X if at_once else dense(X), 0, kept), 0
            else:
                values, start = read_only(np.ascontiguousarray(dense(X[:, genes]))), genes.start
                block = self._block(values, start, kept)
            if rule is None:
                return block.moments, NO_CELLS
            if model:
                cells, flagged[start] = _against(model, rule, block, start, flagged.get(start))
            else:
                flagged[start] = flagged.get(start) or rule.flag(block)
                cells = rule.drop(flagged[start], block)
            block.moments.drop_cells(block.X, block.y, kept, cells)
            return block.moments, cells.moved(start)

        whole = at_once or (rule is not None and not rule.genewise)
        moments, dropped = zip(
            *side_by_side(clean, [None] if whole else gene_blocks(X)), strict=True
        )
        return Cleaned(Moments.join(list(moments)), Cells.join(list(dropped)), flagged)

    def _block(self, X: Any, start: int, kept: Mask) -> Block:
        y, key = self.data.y, (start, X.shape[1])
        if key not in self.whole:
            self.whole[key] = Moments.of(X, y, len(self.data.classes))
        order = self.order.of if X is self.data.X else SortedGenes.of
        return Block(X, y, kept, self.whole[key].without_rows(X, y, kept), partial(order, X))


def among(cells: Cells, kept: Mask) -> Cells:
    """Return the cells of the kept rows, with rows counted among those."""
    if not len(cells.rows) or kept.all():
        return cells
    cells = cells._replace(rows=(kept.cumsum() * kept - 1).take(cells.rows))
    return cells if cells.rows.min() >= 0 else cells.where((cells.rows >= 0).nonzero()[0])


def _against(
    model: LeastSquares, rule: OutlierRule, block: Block, start: int, flagged: Cells | None
) -> tuple[Cells, Cells]:
    """Return the dropped and the flagged cells, of a rule that is shown a design's residuals."""
    rows = np.flatnonzero(block.kept)
    X, genes = block.X[rows].astype(np.float64, copy=False), start + np.arange(block.X.shape[1])
    if flagged is None:
        flagged = flag_residuals(rule, model, X, genes)
        flagged = flagged._replace(rows=rows[flagged.rows])
    cells = among(rule.drop(flagged, block), block.kept)
    if rule.blind:
        cells = cells.where(~marks_a_class(cells, model, X, genes))
    return Cells(rows[cells.rows], cells.genes, X[cells.rows, cells.genes]), flagged
