"""Is there a signal? Two permutation tests, one for a few strong genes and one for many weak."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers import folds
from bayesgenes._helpers.arrays import Indices, Mask
from bayesgenes._helpers.seeds import stream
from bayesgenes.data import ids
from bayesgenes.data.dataset import as_frame
from bayesgenes.data.matrix import check_matrix, dense
from bayesgenes.design.study import Checked
from bayesgenes.inference.settings import Settings
from bayesgenes.models.gaussian import Conjugate, Gaussian
from bayesgenes.models.plug_ins import MeanSD
from bayesgenes.predictors.naive_bayes import NaiveBayes
from bayesgenes.validation.confidence import GeneConfidence
from bayesgenes.validation.permutations import permutation_test

LEVEL = 0.05
# A shuffle costs twenty times as much with batches, pairs or a model that is fitted iteratively.
GENE_PERMUTATIONS, COSTLY_PERMUTATIONS = 999, 199
# The second test cross-validates naive Bayes on this many genes, for each of this many shuffles.
SET_SIZE, SET_FOLDS, SET_PERMUTATIONS = 50, 5, 199


@dataclass(frozen=True)
class Signal:
    """The test of the hypothesis that no gene has anything to do with the classes.

    Attributes
    ----------
    p_gene : how often shuffled labels give some gene as much evidence as the best real one
    p_set : how often they give a cross-validated classifier as low a balanced error. None if the
        first test left so little doubt that the second could not have lowered ``p_value``.
    attainable : whether there are enough samples for even a perfect separation to be found
    """

    p_gene: float
    p_set: float | None
    attainable: bool

    @property
    def p_value(self) -> float:
        """Twice the smaller of the two p-values (Bonferroni's correction)."""
        return min(1.0, 2 * min(self.p_gene, self.p_set or 1.0))

    @property
    def found(self) -> bool:
        return self.p_value < LEVEL


def gene_permutations(model: Any, data: Checked, batches: Indices | None) -> int:
    """Return how often to shuffle the labels for the genes' adjusted p-values."""
    quick = isinstance(model, Conjugate | MeanSD) and batches is None and not _paired(data).any()
    return GENE_PERMUTATIONS if quick else COSTLY_PERMUTATIONS


def centred(X: pd.DataFrame, blocks: Indices) -> pd.DataFrame:
    """Take each block's mean from each gene. Labels play no part, so shuffling stays exact."""
    values = np.array(dense(check_matrix(X)[0]), dtype=np.float64)
    for block in np.unique(blocks):
        part = values[blocks == block]
        part -= np.fmin.reduce(part)  # which leaves a constant gene at exactly 0
        observed = np.maximum(np.count_nonzero(part == part, axis=0), 1)
        values[blocks == block] = part - np.nansum(part, axis=0) / observed
    return as_frame(values, X.index, X.columns)


def signal_of(
    X: pd.DataFrame,
    data: Checked,
    batches: Indices | None,
    confidence: GeneConfidence,
    settings: Settings,
    seed: int,
    n_jobs: int | None,
) -> Signal:
    """Test transformed values. Labels can only have made a transform take differences away."""
    p_gene, p_set = float(confidence.genes["p_adjusted"].min()), None
    if p_gene > 1 / (SET_PERMUTATIONS + 1):
        if data.groups is not None and isinstance(settings.model, Gaussian):
            # Differences between patients would drown those within each of them.
            X = centred(X, np.where(_paired(data), data.groups, -1))
        classifier = NaiveBayes(
            min(SET_SIZE, X.shape[1]),
            model=settings.model,
            outliers=settings.outliers,
            calibrate=False,
            priors="equal",
        )
        design: dict[str, Any] = {"groups": data.groups, "batches": batches, "cv": SET_FOLDS}
        work: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs}
        test = permutation_test(
            classifier, X, data.y, n_permutations=SET_PERMUTATIONS, **design, **work
        )
        p_set = test.p_value
    signal = Signal(p_gene, p_set, attainable=True)
    return signal if signal.found else Signal(p_gene, p_set, _attainable(data, batches, seed))


def _paired(data: Checked) -> Mask:
    """Return which samples share their group with one of another class."""
    if data.groups is None:
        return np.zeros(len(data.y), bool)
    return pd.Series(data.y).groupby(data.groups).transform("nunique").to_numpy() > 1


def _attainable(data: Checked, batches: Indices | None, seed: int) -> bool:
    """A shuffle that splits the samples as the real labels do must do as well as they do."""
    ranks, rng, split = ids.ranks(data.samples), stream(seed), pd.factorize(data.y)[0]
    shuffles = (
        folds.permuted(data.y, data.groups, batches, ranks, rng) for _ in range(GENE_PERMUTATIONS)
    )
    same = [np.array_equal(pd.factorize(labels)[0], split) for labels in shuffles]
    return bool(2 * np.mean(same) < LEVEL)
