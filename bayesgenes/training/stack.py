"""Many views of one matrix as arrays, with no ``Training`` for each.

A view is a row of class codes, in which −1 marks a sample that is left out. What the classes
explain of every gene, in all views, is then one matrix product.
"""

import numpy as np

from bayesgenes._helpers import memory
from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import RELIABLE_SHARE, Moments
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.training.states import FEWEST_CELLS, split_evidence
from bayesgenes.training.view import Training

# Columns are padded to a multiple of this, so that their maxima can be taken in equal groups.
GROUP = 16
_CELLS_IN_CACHE = 2**16


class Stack:
    """The values of independent samples, less all that a class-blind rule has flagged.

    It may hold just some ``genes``, if there is no rule.

    Attributes
    ----------
    values : (samples, genes), NaN where missing or flagged
    blind : their moments as one class
    centred : (genes, samples), the values less their mean
    unit : the same in float32 and scaled to length 1, with 0 for NaN
    """

    def __init__(self, training: Training, genes: Indices | None = None) -> None:
        X, self.flagged = training.data.X, training.flagged
        self.values = X if genes is None else X.take(genes, axis=1)
        if len(self.flagged.rows) or len(training.rows) < len(self.values):
            self.values = self.values[training.rows]
            self.values[self.flagged.rows, self.flagged.genes] = np.nan
        n, n_genes = self.values.shape
        self.n_classes = training.n_classes
        self.blind = Moments.of(self.values, np.zeros(n, np.intp), 1)
        self.n_gaps, (mean,), (ss,) = n - self.blind.count[0], self.blind.mean, self.blind.ss
        self.centred = np.empty((n_genes, n))
        self.unit = np.zeros((-(-n_genes // GROUP) * GROUP, n), np.float32)
        factor = 1 / np.sqrt(np.where(ss > 0, ss, np.inf))[:, None]
        width = 64 + _CELLS_IN_CACHE // n

        def fill(start: int) -> None:
            some = slice(start, min(start + width, n_genes))
            self.centred[some] = (self.values[:, some] - mean[some]).T
            np.multiply(self.centred[some], factor[some], out=self.unit[some])

        side_by_side(fill, range(0, n_genes, width))
        self.has_gaps = bool(self.n_gaps.any())
        if self.has_gaps:
            np.copyto(self.unit, 0, where=np.isnan(self.unit))
            self._odd, self._states = self._in_states()

    @staticmethod
    def suits(training: Training) -> bool:
        """Tell whether class moments say everything, and the matrix is cheap to copy."""
        X, rule = training.data.X, training.outliers
        return (
            isinstance(X, np.ndarray)
            and X.nbytes <= memory.SMALL
            and training.diagonal
            and not training.design.has_repeats
            and (rule is None or rule.blind)
        )

    def members(self, labels: Indices) -> Floats:
        """Return (views, classes, samples), with 1 where a sample is in a class."""
        return 1.0 * (labels[:, None] == np.arange(self.n_classes)[:, None])

    def explained(self, members: Floats, kappa: float) -> tuple[Floats, Floats]:
        """Return s'(I + κ)⁻¹s of each row of ``unit``, and log(occam), as in ``Regression``.

        I is that of a gene without gaps. The first is (views, genes), with a root that is right to
        within ``rounding``.
        """
        sizes = members.sum(axis=2, keepdims=True)
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        centred = members - shares * members.sum(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(centred @ centred.mT)
        contrasts = (vectors.mT @ centred / np.sqrt(values[..., None] + kappa))[:, 1:]  # 0 is null
        rows = contrasts.swapaxes(0, 1).reshape(-1, len(self.values)).astype(np.float32)
        squares = rows @ self.unit.T
        squares *= squares
        by_contrast = squares.reshape(self.n_classes - 1, len(members), -1)
        total = by_contrast[0] if len(by_contrast) == 1 else by_contrast.sum(axis=0)
        return total, -np.log1p(values / kappa).sum(axis=1, keepdims=True)

    @property
    def rounding(self) -> float:
        return (len(self.values) + 4) * 2.0**-24 * self.n_classes**0.5

    def moments(self, members: Floats, genes: Indices) -> tuple[Moments, Mask]:
        """Return those of (views or 1, k) genes, end to end, and which views are precise."""
        origin, distances = self.blind.mean[0, genes][:, None], self.centred.take(genes, axis=0).mT
        count = members.sum(axis=2, keepdims=True) + 0 * origin
        if self.has_gaps:
            gaps = np.isnan(distances)
            count, distances[gaps] = count - members @ gaps, 0.0
        total = members @ distances
        squares = members @ np.square(distances, out=distances)
        shift = total / np.maximum(count, 1)
        ss = np.maximum(squares - shift * total, 0)
        precise = (ss.sum(axis=1) >= RELIABLE_SHARE * squares.sum(axis=1)).all(axis=1)
        parts = count, (origin + shift) * (count > 0), ss
        return Moments(
            *(part.swapaxes(0, 1).reshape(self.n_classes, -1) for part in parts)
        ), precise

    def may_spare(self, members: Floats) -> Mask:
        """Return the views in which flagged values are half of a class, and so may be kept."""
        sizes, flags = members.sum(axis=2), np.bincount(self.flagged.genes)
        genes = np.flatnonzero(flags * (flags + self.n_gaps[: len(flags)] >= sizes.min()))
        which, places = self.flagged.of_genes(genes)
        flagged = np.zeros((len(genes), len(self.values)))
        flagged[places, self.flagged.rows[which]] = 1
        cells = members @ flagged.T
        others = members @ ~np.isnan(self.values[:, genes])
        return ((cells > 0) & (cells >= others)).any(axis=(1, 2))

    def states(self, members: Floats) -> tuple[Indices, Floats]:
        """Return genes, and (views, genes) upper bounds on the evidence of their states.

        The views must have the same class sizes.
        """
        sizes = members[0].sum(axis=1).astype(np.intp)
        columns = members.swapaxes(0, 1).astype(np.float32)
        evidence = np.zeros((len(members), len(self._odd)))
        for some, state in self._states:
            counts = (columns @ state).astype(np.intp).reshape(self.n_classes, -1)
            evidence[:, some] += split_evidence(counts, sizes, 1, 0).reshape(len(members), -1)
        return self._odd, evidence

    def _in_states(self) -> tuple[Indices, list[tuple[Indices, Floats]]]:
        genes = np.flatnonzero(self.n_gaps >= FEWEST_CELLS)
        side = np.zeros((len(self.values), len(genes)))
        which, columns = self.flagged.of_genes(genes)
        above = self.flagged.values[which] > self.blind.mean[0, genes[columns]]
        side[self.flagged.rows[which], columns] = np.where(above, 1, -1)
        states = np.isnan(self.values[:, genes]) & (side == 0), side < 0, side > 0
        several = [np.flatnonzero(state.sum(axis=0) >= FEWEST_CELLS) for state in states]
        pairs = zip(several, states, strict=True)
        return genes, [(some, state[:, some].astype("f4")) for some, state in pairs if len(some)]
