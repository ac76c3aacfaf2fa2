"""Gene selection as a step of a scikit-learn pipeline."""

from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from bayesgenes._helpers.arrays import Mask
from bayesgenes._helpers.seeds import RandomState
from bayesgenes.data.columns import Step
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.study import check
from bayesgenes.predictors.matching import GeneEstimator
from bayesgenes.predictors.naive_bayes import NaiveBayes


class GeneSelector(Step, SelectorMixin, GeneEstimator):
    """Keep the genes that ``NaiveBayes`` with the same parameters would choose.

    Outliers are dropped while choosing, but the values pass through unchanged, in the order of the
    training columns. Put ``OutlierFilter`` in the pipeline to change them too.

    Attributes
    ----------
    genes_ : ids of the chosen genes, best first
    settings_ : the resolved settings

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.datasets.leukemia()
    >>> bg.GeneSelector(k=50).fit_transform(data.X, data.y).shape
    (79, 50)
    """

    def __init__(
        self,
        k: Any = "auto",
        *,
        model: Any = "gaussian",
        outliers: Any = "auto",
        scoring: Any = "auto",
        search: Any = "auto",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.model = model
        self.outliers = outliers
        self.scoring = scoring
        self.search = search
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Self:
        """Choose genes, with the design as in ``score_genes``."""
        data = check(X, y, groups, batches, covariates, any_outcome=True)
        choose_k = not isinstance(self.k, int | np.integer)
        learner = NaiveBayes(**self.get_params(deep=False), calibrate=choose_k).learner(data)
        settings, training = learner.settings, learner.settings.training(data)
        if training.categorical:
            predictor = learner.learn(training)
            self.positions_ = predictor.genes[: predictor.n_chosen]
        elif choose_k:
            raise data.design.outcome.needs_classes(f"k={self.k!r}", "Give a number of genes.")
        else:
            self.positions_ = settings.ranked(settings.problem(training), self.k, 0, learner.seed)
        self.genes_, self.settings_ = data.genes[self.positions_], learner.settings.names()
        self._remember(data.genes, has_named_columns(X))
        return self

    def transform(self, X: Any) -> Any:
        """Return the chosen genes, matched by id if X has named columns."""
        chosen = self.get_support(indices=True)
        return self._output(self._match(X, chosen).columns(chosen), X)

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.positions_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
