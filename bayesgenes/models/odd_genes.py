"""What shuffled labels can make of gaps and flagged values, in many views at once."""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Cells
from bayesgenes.training.stack import Stack
from bayesgenes.training.states import FEWEST_CELLS, split_evidence


class OddGenes:
    """The genes with several gaps or flagged values, whose evidence the labels can change."""

    def __init__(self, stack: Stack, flagged: Cells) -> None:
        self.n_gaps = np.count_nonzero(np.isnan(stack.by_gene), axis=1)
        self.genes = np.flatnonzero(self.n_gaps >= FEWEST_CELLS)
        self.stack, self.flagged = stack, flagged
        side = np.zeros((len(stack.raw), len(self.genes)))
        which, columns = flagged.of_genes(self.genes)
        rows, everyone = flagged.rows[which], np.ones((1, 1, len(side)))
        mean = stack.moments(everyone, self.genes[None]).mean
        above = stack.raw[rows, self.genes[columns]] > mean[0, columns]
        side[rows, columns] = np.where(above, 1, -1)
        states = np.isnan(stack.by_gene[self.genes].T) & (side == 0), side < 0, side > 0
        several = [np.flatnonzero(state.sum(axis=0) >= FEWEST_CELLS) for state in states]
        pairs = zip(several, states, strict=True)
        self._states = [(some, state[:, some].astype("f4")) for some, state in pairs if len(some)]

    def may_spare(self, members: Floats) -> tuple[Indices, Mask]:
        """Return genes, and in which (views, genes) flagged values are half of a class."""
        sizes, flags = members.sum(axis=2), np.bincount(self.flagged.genes)
        genes = np.flatnonzero(flags * (flags + self.n_gaps[: len(flags)] >= sizes.min()))
        which, places = self.flagged.of_genes(genes)
        flagged = np.zeros((len(genes), members.shape[2]))
        flagged[places, self.flagged.rows[which]] = 1
        cells = members @ flagged.T
        others = members @ ~np.isnan(self.stack.by_gene[genes].T)
        return genes, np.asarray(((cells > 0) & (cells >= others)).any(axis=1))

    def states(self, members: Floats) -> tuple[Indices, Floats]:
        """Return genes, and (views, genes) upper bounds on the evidence of their states.

        The views must have the same class sizes.
        """
        sizes = members[0].sum(axis=1).astype(np.intp)
        columns = members.swapaxes(0, 1).astype(np.float32)
        evidence = np.zeros((len(members), len(self.genes)))
        for some, state in self._states:
            counts = (columns @ state).astype(np.intp).reshape(len(sizes), -1)
            evidence[:, some] += split_evidence(counts, sizes, 1, 0).reshape(len(members), -1)
        return self.genes, evidence

    @staticmethod
    def states_given(raw: Floats, kept: Floats, members: Floats) -> Floats:
        """Do the same for (samples, genes) values, of which each gene has a view of its own."""
        gone = np.isnan(kept)
        mean = np.where(gone, 0, kept).sum(axis=0) / (~gone).sum(axis=0).clip(1)
        sizes, evidence = members[0].sum(axis=1).astype(np.intp), np.zeros(len(mean))
        for state in (np.isnan(raw), gone & (raw <= mean), gone & (raw > mean)):
            counts = np.einsum("gci,ig->cg", members, state).astype(np.intp, order="C")
            evidence += split_evidence(counts, sizes, 1, 0)
        return evidence
