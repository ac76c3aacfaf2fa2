"""Thompson's test as a rule for dropping training values and setting aside new ones."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes._helpers.moments import Cells, Moments
from bayesgenes.data.matrix import dense
from bayesgenes.design.study import check
from bayesgenes.outliers.esd import extreme_cells
from bayesgenes.outliers.protocol import Block, OutlierRule
from bayesgenes.outliers.stored import extreme_stored
from bayesgenes.outliers.thresholds import check_rate, new_value_threshold

RULES = ("pooled", "class", "single")


@dataclass(frozen=True)
class Thompson(OutlierRule):
    """Drop the values that lie beyond a calibrated threshold (see ``thompson_threshold``).

    Parameters
    ----------
    alpha : float
        Chance that a test of clean, normal values drops any of them. With under about 25
        values, the repeated test exceeds it by up to two fifths.
    alpha_new : float or None
        When predicting, a gene whose new value is outside every class's 1 − ``alpha_new``
        prediction interval is set aside for that sample, and the next best gene takes its place.
        None sets nothing aside.
    rule : {"pooled", "class", "single"}
        ``"pooled"`` tests each gene blind to class, for up to a fifth of its values. Flagged
        values that make up half or more of a class mark that class, and are kept.
        ``"class"`` runs the same test within each class. It sees values that are odd only for
        their class, but it also makes null genes look different between classes.
        ``"single"`` tests one value per gene and class, as in Bréhélin and Major, "Supervised
        classification and outliers detection in gene expression data".

    Notes
    -----
    Under every rule, values tied at a gene's minimum or maximum are left out of the test when they
    are over a fifth of the values, fewer than four values are not tested, and nothing is dropped
    from a gene whose remaining values would all be equal.

    Examples
    --------
    >>> X = np.array([[0.1, -0.4, 0.3, 0.0, 9.0, -0.2, 0.5, 0.2]]).T
    >>> Thompson()(X, [0, 0, 0, 0, 1, 1, 1, 1]).nonzero()[0]
    array([4])
    """

    alpha: float = 0.01
    alpha_new: float | None = 0.01
    rule: str = "pooled"

    name: ClassVar[str] = "thompson"
    genewise: ClassVar[bool] = True
    relative: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_rate(self.alpha, "alpha")
        if self.alpha_new is not None:
            check_rate(self.alpha_new, "alpha_new")
        if self.rule not in RULES:
            raise ValueError(f"rule must be one of {', '.join(RULES)}; got {self.rule!r}.")

    def __call__(self, X: Any, y: Any) -> Mask:
        """Return a mask like X that is true for the values to drop."""
        data = check(X, y)
        block = Block.of(dense(data.X), data.y, len(data.classes))
        cells, mask = self.drop(self.flag(block), block), np.zeros(data.X.shape, bool)
        mask[cells.rows, cells.genes] = True
        return mask

    @property
    def blind(self) -> bool:
        return self.rule == "pooled"

    @property
    def reads_sparse(self) -> bool:
        return self.blind

    @property
    def sets_aside(self) -> bool:
        return self.alpha_new is not None

    def flag(self, block: Block) -> Cells:
        if sparse.issparse(block.X):
            return extreme_stored(block.X, block.kept, block.moments.count.sum(axis=0), self.alpha)
        ordered, y, kept, moments = block.ordered(), block.y, block.kept, block.moments
        if self.blind:
            return extreme_cells(ordered, kept, moments.blind(), self.alpha, repeat=True)
        by_class = zip(moments.count, moments.mean, moments.ss, strict=True)
        return Cells.merge(
            [
                extreme_cells(ordered, kept & (y == c), sums, self.alpha, self.rule == "class")
                for c, sums in enumerate(by_class)
            ]
        )

    def drop(self, flagged: Cells, block: Block) -> Cells:
        """Return the flagged cells, less those that mark a class among the kept rows."""
        if not self.blind:
            return flagged
        count, genes = block.moments.count, flagged.genes
        # Cells are sorted by gene, so one that equals the cell this far on has enough to spare.
        far = max(int(count.min() - 1) // 2, 0)
        if not len(suspects := genes[far:][genes[far:] == genes[: max(len(genes) - far, 0)]]):
            return flagged
        suspects, more = np.unique(suspects, return_counts=True)
        some, _ = flagged.of_genes(suspects[2 * (far + more) >= count[:, suspects].min(axis=0)])
        rows = flagged.rows[some]
        place = block.y[rows] * count.shape[1] + genes[some]
        codes = np.unique(place, return_inverse=True)[1]
        cells, size = np.bincount(codes, block.kept[rows])[codes], count.take(place)
        # One value of two is half of its class, but as likely a typo as a marker.
        spared = some[(2 * cells >= size) & (cells >= np.minimum(2, size))]
        return flagged.where(np.delete(np.arange(len(genes)), spared)) if len(spared) else flagged

    def accepted(self, moments: Moments) -> Floats | None:
        if self.alpha_new is None:
            return None
        thresholds = _new_value_thresholds(int(moments.count.max(initial=1)), self.alpha_new)
        # A class of one has no spread of its own, and borrows that of the others.
        degrees = np.maximum(moments.count - 1, 0).sum(axis=0)
        pooled = moments.ss.sum(axis=0) / np.maximum(degrees, 1)
        spread = np.sqrt(np.where(moments.count > 1, moments.variance(), pooled))
        reach = thresholds[moments.count.astype(np.intp)] * spread
        return np.stack([moments.mean - reach, moments.mean + reach])


@lru_cache(maxsize=256)
def _new_value_thresholds(most: int, alpha: float) -> Floats:
    return new_value_threshold(np.maximum(np.arange(most + 1), 2), alpha)
