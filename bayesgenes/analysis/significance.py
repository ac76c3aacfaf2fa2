"""Is there a signal? Two permutation tests, one for a few strong genes and one for many weak."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.moments import Moments
from bayesgenes._helpers.seeds import stream
from bayesgenes.data.dataset import as_frame
from bayesgenes.data.matrix import check_matrix, dense
from bayesgenes.design.study import Checked, check
from bayesgenes.inference.settings import Settings
from bayesgenes.models.gaussian import Conjugate, Gaussian
from bayesgenes.models.plug_ins import MeanSD
from bayesgenes.models.race import Race
from bayesgenes.predictors.naive_bayes import NaiveBayes
from bayesgenes.training.stack import Stack
from bayesgenes.training.views import Views
from bayesgenes.validation.confidence import GeneConfidence
from bayesgenes.validation.permutations import p_values, permutation_test

LEVEL = 0.05
# A shuffle costs twenty times as much with a model that is fitted iteratively.
GENE_PERMUTATIONS, COSTLY_PERMUTATIONS = 999, 199
# The second test cross-validates naive Bayes on this many genes, for each of this many shuffles.
SET_SIZE, SET_FOLDS, SET_PERMUTATIONS = 50, 5, 199
# If a larger share of the values is missing, the gaps may be where the signal is.
MOST_FILLED = 0.02


@dataclass(frozen=True)
class Signal:
    """The test of the hypothesis that no gene has anything to do with the classes.

    Attributes
    ----------
    p_gene : how often shuffled labels give some gene as much evidence as the best real one
    p_set : how often they give a cross-validated classifier as low a balanced error. None if the
        first test left so little doubt that the second could not have lowered ``p_value``. For
        another outcome, it is how often they give all genes together as much evidence.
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


def gene_permutations(model: Any, data: Checked) -> int:
    """Return how often to shuffle the labels for the genes' adjusted p-values."""
    quick = Gaussian if data.design.has_effects else Conjugate | MeanSD
    return GENE_PERMUTATIONS if isinstance(model, quick) else COSTLY_PERMUTATIONS


def _centred(X: pd.DataFrame, groups: Indices) -> pd.DataFrame:
    """Take each group's mean from each gene. Labels play no part, so shuffling stays exact."""
    values = np.array(dense(check_matrix(X)[0]), dtype=np.float64)
    for group in np.unique(groups):
        part = values[groups == group]
        part -= np.fmin.reduce(part)  # which leaves a constant gene at exactly 0
        observed = np.maximum(np.count_nonzero(part == part, axis=0), 1)
        values[groups == group] = part - np.nansum(part, axis=0) / observed
    return as_frame(values, X.index, X.columns)


def _filled(settings: Settings, data: Checked, k: int) -> pd.DataFrame | None:
    """Put outliers and gaps at the gene's mean, if all the shuffles can then be run at once.

    Labels play no part, so shuffling stays exact.
    """
    training = settings.training(data)
    if not Race.suits(settings.model, training, k) or np.isnan(data.X).mean() > MOST_FILLED:
        return None
    values = np.ascontiguousarray(Stack(training).by_gene.T)
    means = Moments.of(values, 0 * data.y, 1).mean
    np.copyto(values, means, where=np.isnan(values))
    return as_frame(values, data.samples, data.genes)


def signal_of(
    X: pd.DataFrame,
    data: Checked,
    design: dict[str, Any],
    confidence: GeneConfidence,
    settings: Settings,
    seed: int,
    n_jobs: int | None,
) -> Signal:
    """Test transformed values. Labels can only have made a transform take differences away."""
    p_gene, p_set = float(confidence.genes["p_adjusted"].min()), None
    if not data.design.outcome.categorical:
        p_set = _of_all_genes(
            settings, check(X, data.design.outcome, **design, any_outcome=True), seed
        )
    elif p_gene > 1 / (SET_PERMUTATIONS + 1):
        if data.design.paired.any() and not settings.model.expects_counts:
            # Differences between patients would drown those within each of them.
            X = _centred(X, np.where(data.design.paired, np.asarray(data.groups), -1))
        k, outliers = min(SET_SIZE, X.shape[1]), settings.outliers
        labels = data.classes[data.y]  # so that a warning names the classes, and not their codes
        if (filled := _filled(settings, check(X, labels, **design), k)) is not None:
            X, outliers = filled, None
        classifier = NaiveBayes(
            k, model=settings.model, outliers=outliers, calibrate=False, priors="equal"
        )
        work: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs, "cv": SET_FOLDS}
        test = permutation_test(
            classifier, X, labels, n_permutations=SET_PERMUTATIONS, **design, **work
        )
        p_set = test.p_value
    signal = Signal(p_gene, p_set, attainable=True)
    return signal if signal.found else Signal(p_gene, p_set, _attainable(data, seed))


def _of_all_genes(settings: Settings, data: Checked, seed: int) -> float:
    """Test the genes' summed evidence, which is close to Goeman's global test."""
    training = settings.training(data)
    own = Views(training, labels=data.design.outcome.codes[None])
    views = [own, *Views.of_shuffles(training, SET_PERMUTATIONS, seed).batches()]
    sums = [x[x > -np.inf].sum() for some in views for x in settings.model.log_bfs(some)]
    return float(p_values(sums[0], np.array(sums[1:])))


def _attainable(data: Checked, seed: int) -> bool:
    """A shuffle that splits the samples as the real labels do must do as well as they do."""
    rng, codes = stream(seed), data.design.outcome.codes
    shuffles = np.array([data.design.permuted(rng) for _ in range(GENE_PERMUTATIONS)])
    _, first, split = np.unique(codes, return_index=True, return_inverse=True)
    # Each class is whole under one label, and no two share a label.
    whole = (shuffles == shuffles[:, first[split]]).all(axis=1)
    apart = np.diff(np.sort(shuffles[:, first])).all(axis=1)
    return bool(2 * np.mean(whole & apart) < LEVEL)
