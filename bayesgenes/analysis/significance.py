"""Is there a signal? Two permutation tests, one for a few strong genes and one for many weak."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes.classifiers.naive_bayes import NaiveBayes
from bayesgenes.validation.confidence import GeneConfidence
from bayesgenes.validation.permutations import p_values, permutation_test

LEVEL = 0.05
GENE_PERMUTATIONS = 999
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
    p_least : about the lowest ``p_value`` that this design can give
    """

    p_gene: float
    p_set: float | None
    p_least: float

    @property
    def p_value(self) -> float:
        """Twice the smaller of the two p-values (Bonferroni's correction)."""
        return min(1.0, 2 * min(self.p_gene, self.p_set or 1.0))

    @property
    def found(self) -> bool:
        return self.p_value < LEVEL


def signal_of(
    X: pd.DataFrame,
    y: pd.Series,
    confidence: GeneConfidence,
    model: Any,
    outliers: Any,
    **design: Any,
) -> Signal:
    """Test values whose transform never saw the labels, so that shuffling them stays exact.

    ``design`` holds the ``groups``, ``batches``, ``random_state`` and ``n_jobs``.
    """
    null, p_gene = confidence.null_evidence, float(confidence.genes["p_adjusted"].min())
    # With few distinct labellings, each comes up many times among the shuffles.
    p_least = min(1.0, 2 * min(p_gene, float(p_values(np.max(null), null))))
    if p_gene <= 1 / (SET_PERMUTATIONS + 1):
        return Signal(p_gene, None, p_least)
    classifier = NaiveBayes(
        min(SET_SIZE, X.shape[1]), model=model, outliers=outliers, calibrate=False, priors="equal"
    )
    by_set = permutation_test(
        classifier, X, y, n_permutations=SET_PERMUTATIONS, cv=SET_FOLDS, **design
    )
    return Signal(p_gene, by_set.p_value, p_least)
