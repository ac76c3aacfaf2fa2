"""The weighted voting of Golub and colleagues, with its prediction strength."""

from itertools import combinations
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import best
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.study import check
from bayesgenes.inference.settings import resolve
from bayesgenes.predictors.matching import NEW_DESIGN, GeneClassifier
from bayesgenes.predictors.naive_bayes import check_sizes
from bayesgenes.predictors.signature import Chooser
from bayesgenes.training.adjustment import read

# The size of Golub's own predictor.
USUAL_SIZE = 50


class Ballot(NamedTuple):
    """The genes that decide between two classes. A positive vote is for the second."""

    first: int
    second: int
    genes: Indices
    weights: Floats
    boundaries: Floats


class WeightedVoting(GeneClassifier):
    """Let each chosen gene vote, in proportion to its signal-to-noise ratio.

    A gene with class means m₀, m₁ and SDs s₀, s₁ casts the vote a·(x − b), where
    a = (m₁ − m₀)/(s₀ + s₁) and b = (m₀ + m₁)/2 (Golub et al. 1999, Science 286:531). The
    prediction strength is (winning votes − losing votes) / all votes. A missing value abstains.

    With more than two classes, every pair holds a ballot on genes of its own, and a class is as
    strong as its worst result. That extension is ours.

    This is a baseline, with no defence against outliers: one wild value can outvote all the other
    genes, so put ``OutlierFilter`` in front of it. Votes are in the units of X, which should be the
    same for all genes. Class sizes are ignored, covariates only adjust the genes, and a strength is
    not a probability.

    Parameters
    ----------
    k : int or "auto"
        Genes in a ballot, half of them higher in each class if there are enough. ``"auto"`` is 50,
        or all genes if there are fewer.

    Attributes
    ----------
    genes_ : ids of the genes that vote, weightiest first
    classes_

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.datasets.leukemia()
    >>> voting = WeightedVoting(k=10).fit(data.X, data.y)
    >>> "1636_g_at" in voting.genes_, voting.prediction_strength(data.X).shape
    (True, (79,))
    """

    __metadata_request__decision_function: ClassVar = NEW_DESIGN

    def __init__(self, k: int | str = "auto") -> None:
        self.k = k

    def fit(
        self, X: Any, y: Any, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Self:
        """Choose and weigh the genes, with the design as in ``score_genes``."""
        if not (isinstance(self.k, int | np.integer) and self.k > 0) and str(self.k) != "auto":
            raise ValueError(f'k must be "auto" or a positive whole number; got {self.k!r}.')
        data, settings = check(X, y, groups, batches, covariates), resolve("mean-sd", None)
        asked = min(USUAL_SIZE, len(data.genes)) if self.k == "auto" else self.k
        k = int(check_sizes(asked, len(data.genes), settings)[0])
        training = settings.training(data)
        chooser, pairs = Chooser(settings, training), combinations(range(training.n_classes), 2)
        self.ballots_ = [_ballot(chooser, first, second, k) for first, second in pairs]

        weightiest = np.full(training.n_genes, -np.inf)
        for ballot in self.ballots_:
            np.maximum.at(weightiest, ballot.genes, np.abs(ballot.weights))
        self.positions_ = best(weightiest, k * len(self.ballots_), lambda: training.gene_ranks)
        self.genes_, self.classes_ = data.genes[self.positions_], data.classes
        self.class_count_ = training.class_counts
        self.adjustment_ = chooser.adjustment and chooser.adjustment.of_genes(self.positions_)
        self._remember(data.genes, has_named_columns(X))
        return self

    def predict(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Return the strongest class of each sample. A tie goes to the larger class."""
        strengths = self._strengths(X, groups, batches, covariates)
        tied = strengths == strengths.max(axis=1, keepdims=True)
        return self.classes_[(tied * self.class_count_).argmax(axis=1)]

    def decision_function(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Floats:
        """Return each class's strength, from −1 to 1; of two classes, only the second's."""
        strengths = self._strengths(X, groups, batches, covariates)
        return strengths[:, 1] if len(self.classes_) == 2 else strengths

    def prediction_strength(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Floats:
        """Return each sample's margin of victory, from 0 to 1. Golub made no call under 0.3.

        It is 0 if no class wins all its ballots.
        """
        return np.maximum(self._strengths(X, groups, batches, covariates).max(axis=1), 0)

    def _strengths(self, X: Any, *design: Any) -> Floats:
        check_is_fitted(self)
        new = self._match(X, self.positions_, self.adjustment_, design)
        chosen = np.sort(self.positions_)
        values = np.vstack([read(self.adjustment_, rows)[0][:, chosen] for rows in new.chunks()])
        strengths = np.ones((len(new.samples), len(self.classes_)))
        for first, second, genes, weights, boundaries in self.ballots_:
            votes = np.nan_to_num(weights * (values[:, chosen.searchsorted(genes)] - boundaries))
            cast = np.abs(votes).sum(axis=1)
            margin = votes.sum(axis=1) / np.where(cast > 0, cast, 1)
            strengths[:, first] = np.minimum(strengths[:, first], -margin)
            strengths[:, second] = np.minimum(strengths[:, second], margin)
        return strengths


def _ballot(chooser: Chooser, first: int, second: int, k: int) -> Ballot:
    pair, training, location = [first, second], chooser.problem.training, chooser.fit.location
    weights, votes = (
        (fit.location[second] - fit.location[first]) / fit.scale[pair].sum(axis=0)
        for fit in (chooser.problem.fit, chooser.fit)
    )
    usable = (training.moments.count[pair] > 0).all(axis=0) & training.comparable()
    merit = np.where(usable & (weights != 0), np.abs(weights), -np.inf)

    def top(among: Any, size: int) -> Indices:
        return best(np.where(among, merit, -np.inf), size, lambda: training.gene_ranks)

    genes = np.concatenate([top(weights > 0, k)[: k // 2], top(weights < 0, k)[: k // 2]])
    others = top(~np.isin(np.arange(len(merit)), genes), k)
    genes = np.concatenate([genes, others])[:k]
    return Ballot(first, second, genes, votes[genes], location[pair][:, genes].mean(axis=0))
