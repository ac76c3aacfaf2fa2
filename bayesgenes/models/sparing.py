"""Which flagged values are given back under a design, in many shuffles at once."""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Cells
from bayesgenes.models.design_bounds import DesignBounds
from bayesgenes.models.odd_genes import OddGenes
from bayesgenes.outliers.protocol import Block
from bayesgenes.training.expected import least_marking, marks_a_class
from bayesgenes.training.least_squares import Dealt
from bayesgenes.training.stack import Stack
from bayesgenes.training.view import Training

# An ordinary fit is quicker if values may be spared in this share of the genes, and this many more.
_MOST_SUSPECTS, _MORE = 0.05, 100


class Sparing:
    """Rules out most genes by bounds, and asks of the rest what an ordinary fit would ask."""

    def __init__(
        self, training: Training, stack: Stack, bounds: DesignBounds, odd: OddGenes | None
    ) -> None:
        self.flagged, self.rule = training.flagged, training.outliers
        self.stack, self.bounds, self.odd = stack, bounds, odd
        against_design = bool(training.has_effects and self.rule and self.rule.relative)
        self.several = np.flatnonzero((training.flags() > 1) & against_design)
        raw, linear = stack.raw[:, self.several], bounds.linear
        residuals = np.nan_to_num(raw - linear.fit(raw, self.several, blind=True))
        self.marks = residuals, least_marking(self._flagged(self.several), linear, residuals)

    def find(self, dealt: Dealt, members: Floats) -> tuple[Mask, Indices, Indices, Floats]:
        """Return the views that were judged; and those that spare values, the genes, and theirs."""
        suspects = np.zeros((len(members), len(self.stack.genes)), bool)
        several, halves = self.several, suspects[:, :0]
        suspects[:, several] = self.bounds.may_move(dealt.tested, several, *self.marks)
        some, halves = self.odd.may_spare(members) if self.odd else (several[:0], halves)
        suspects[:, some] |= halves
        judged = suspects.sum(axis=1) < _MOST_SUSPECTS * suspects.shape[1] + _MORE
        views, genes = np.divmod(np.flatnonzero(suspects & judged[:, None]), suspects.shape[1])

        cells, raw = self._flagged(genes), self.stack.raw[:, genes]
        spared = np.zeros(raw.shape, bool)
        for view in np.flatnonzero(judged & np.any(halves, axis=1)):
            assert self.rule is not None
            first, last = views.searchsorted([view, view + 1])
            block = Block.of(raw[:, first:last], members[view].argmax(axis=0), members.shape[1])
            dropped = self.rule.drop(own := cells.between(first, last), block)
            spared[own.rows, first + own.genes] = True
            spared[dropped.rows, first + dropped.genes] = False
        if len(self.several):
            cells = cells.where(~spared[cells.rows, cells.genes])
            spared[cells.rows, cells.genes] = marks_a_class(cells, dealt, raw, views)
        some = np.flatnonzero(spared.any(axis=0))
        X = np.where(spared[:, some], raw[:, some], self.stack.by_gene[genes[some]].T)
        return judged, views[some], genes[some], X

    def _flagged(self, genes: Indices) -> Cells:
        which, columns = self.flagged.of_genes(genes)
        return self.flagged.where(which)._replace(genes=columns)
