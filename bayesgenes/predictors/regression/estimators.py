"""The scikit-learn faces of the average, for a continuous outcome and for survival."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, is_regressor
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.data.matrix import aligned, has_named_columns
from bayesgenes.design.cox import concordant
from bayesgenes.design.measured import Continuous, Measured, Survival, as_measured
from bayesgenes.design.study import Checked, check
from bayesgenes.inference.settings import resolve
from bayesgenes.predictors.cohort import FEWEST_SAMPLES
from bayesgenes.predictors.matching import (
    DESIGN,
    NEW_DESIGN,
    MayLackGenes,
    NewData,
    unusable,
    warn_of,
)
from bayesgenes.predictors.reading import OFF_SCALE_SHARE
from bayesgenes.predictors.regression.learner import RegressionLearner
from bayesgenes.predictors.regression.links import Errors, Hazard, Link
from bayesgenes.predictors.regression.rule import Forecast, LinearRule
from bayesgenes.training.view import New

_ADAPT = "If they come from another laboratory or platform, use .adapt(X) to get a model for them."


class Regressor(MayLackGenes, ABC):
    """Base of ``ModelAverageRegressor`` and ``ModelAverageSurvival``."""

    __metadata_request__predict: ClassVar = NEW_DESIGN
    __metadata_request__score: ClassVar = DESIGN
    outcome: ClassVar[type[Measured]]
    link: ClassVar[type[Link]]

    predictor_: LinearRule

    def __init__(
        self,
        k: int | None = None,
        *,
        outliers: Any = "auto",
        max_absent: float = 0.0,
        random_state: RandomState = 0,
    ) -> None:
        self.k = k
        self.outliers = outliers
        self.max_absent = max_absent
        self.random_state = random_state

    def learner(self, data: Checked) -> RegressionLearner:
        """Check the parameters, and return what ``fit`` and every fold call."""
        self.require_own(data.design.outcome)
        self._check_max_absent()
        if self.k is not None:
            check_count("k", self.k)
            if self.k > len(data.genes):
                raise ValueError(f"k={self.k} is above the {len(data.genes):,} feature(s) of X.")
        settings = resolve(outliers=self.outliers)
        return RegressionLearner(settings, self.link, self.k, as_seed(self.random_state))

    def fit(
        self, X: Any, y: Any, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Self:
        """Learn from samples in rows, with the design as in ``score_genes``."""
        data = check(X, self._outcome_of(y), groups, batches, covariates, any_outcome=True)
        learner = self.learner(data)
        self.predictor_ = learner.learn(learner.settings.training(data))
        self.settings_ = learner.settings.names()
        self._remember(data.genes, has_named_columns(X))
        return self

    @property
    def genes_(self) -> pd.Index:
        """Ids of the genes that new data must have, heaviest first."""
        return self.coef_.index[: self.predictor_.n_chosen]

    @property
    def reserve_genes_(self) -> pd.Index:
        """Ids of the genes that are used if new data has them, but are not required."""
        return self.coef_.index[self.predictor_.n_chosen :]

    @property
    def coef_(self) -> pd.Series:
        """What one unit of each gene adds to the prediction, within 3 SD of its mean."""
        check_is_fitted(self)
        rule = self.predictor_
        genes = self.all_genes_[rule.genes].rename("gene")
        return pd.Series(rule.coefficients / rule.sd, genes, name="coefficient")

    @property
    def gene_weights_(self) -> pd.Series:
        """Each gene's share of the absolute coefficients on standard scores."""
        sizes = (self.coef_.abs() * self.predictor_.sd).rename("weight")
        return sizes / sizes.sum()

    @property
    def member_weights_(self) -> pd.DataFrame:
        """A row for each member: its ``kind``, its number of ``genes`` and its ``weight``."""
        check_is_fitted(self)
        rule = self.predictor_
        columns = rule.member_kinds, rule.member_sizes, rule.member_weights
        return pd.DataFrame(dict(zip(("kind", "genes", "weight"), columns, strict=True)))

    def predict(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Floats:
        """Return each sample's expected outcome or, for survival, its log hazard ratio.

        The design, missing values and shifted samples are treated as by ``ModelAverage``. A sample
        that is off the scale gets a warning, and ten or more are refused if most are.
        """
        return self._forecast(X, groups=groups, batches=batches, covariates=covariates).predicted

    def _forecast(self, X: Any, **design: Any) -> Forecast:
        """Predict, and warn of what is in doubt."""
        found, samples = self._read(X, **design)
        if len(off := found.off_scale) >= FEWEST_SAMPLES and off.mean() > 0.5:
            raise ValueError(
                f"{off.sum():,} of the {len(off):,} samples of X are off the scale of the training "
                f"data, so their predictions would be guesses. {_ADAPT}"
            )
        doubts = {
            "Off the scale of the training data, so not to be trusted: samples {}. " + _ADAPT: off,
            "A shift common to all their genes was taken from samples {}.": found.shift != 0,
            "Values with over a quarter of the weight may be errors, in samples {}.": (
                (found.outlying > OFF_SCALE_SHARE) & ~off
            ),
        }
        warn_of(doubts, samples)
        return found

    def diagnose(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> pd.DataFrame:
        """Predict, and say which predictions should not be trusted.

        Returns
        -------
        DataFrame by sample
            What is ``predicted``, with its 90% interval or its survival at three times; if it is
            ``off_scale``; any ``shift`` that was taken from all its genes; and the shares of the
            weight whose values are ``missing``, and ``outlying`` by over 5 SD.
        """
        found, samples = self._read(X, groups, batches, covariates)
        spread = self.predictor_.link.columns(found.predicted, found.doubt)
        table = pd.DataFrame({"predicted": found.predicted} | spread | found._asdict(), samples)
        return table.drop(columns=["doubt", "clipped"])

    def _read(
        self, X: Any, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> tuple[Forecast, pd.Index]:
        new = self._new(X, groups, batches, covariates)
        parts = (self.predictor_.predict(rows)[0] for rows in new.chunks())
        found = Forecast(*map(np.concatenate, zip(*parts, strict=True)))
        if len(new.samples) > 1 and np.allclose(found.missing, 1):
            raise unusable(self.genes_, "prediction")
        # X may have no genes but the model's, and then only a cohort can show another scale.
        if len(far := found.clipped > 0.5) >= FEWEST_SAMPLES and far.mean() > 0.5:
            found = found._replace(off_scale=found.off_scale | far)
        return found, new.samples

    def explain(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> pd.DataFrame:
        """Return, by sample and gene, the ``value`` and its ``contribution`` to the prediction.

        A sample's contributions add up to its prediction, less a constant and the covariates' part.
        """
        new, rule = self._new(X, groups, batches, covariates), self.predictor_
        parts = [(rows.X[:, rule.genes], rule.predict(rows)[1]) for rows in new.chunks()]
        values, terms = (np.concatenate(part).ravel() for part in zip(*parts, strict=True))
        levels = [new.samples.to_flat_index(), self.coef_.index]
        index = pd.MultiIndex.from_product(levels, names=["sample", "gene"])
        return pd.DataFrame({"value": values, "contribution": terms}, index)

    def needs_adapting(self, X: Any, **design: Any) -> bool:
        """Tell whether a cohort is mostly off the scale."""
        return bool(self._read(X, **design)[0].off_scale.mean() > 0.5)

    def adapt(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Self:
        """Return a fitted model for at least 10 samples from another laboratory or platform.

        Each gene is standardised within the cohort. That keeps the order of its samples, but takes
        the cohort to have the same spread of outcomes as the training samples.
        """
        new, adapted = self._new(X, groups, batches, covariates), copy(self)
        if len(new.samples) < FEWEST_SAMPLES:
            raise ValueError(f"adapt needs {FEWEST_SAMPLES} samples; got {len(new.samples)}.")
        values = np.concatenate([rows.X for rows in new.chunks()])
        adapted.predictor_ = self.predictor_.adapted(New(values, new.sheet))
        return adapted

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        batches: Any = None,
        covariates: Any = None,
    ) -> float:
        """Return R² or, for survival, Harrell's C."""
        predicted = self.predict(X, batches=batches, covariates=covariates)
        rows = pd.RangeIndex(len(predicted))
        if sample_weight is not None:
            sample_weight = aligned(X, sample_weight, rows, "sample_weight").to_numpy(float)
        return self._score(self._outcome_of(y).matched(X, rows), predicted, sample_weight)

    @abstractmethod
    def _score(self, outcome: Any, predicted: Floats, weights: Floats | None) -> float: ...

    def _outcome_of(self, y: Any) -> Measured:
        if y is None:
            raise ValueError("This requires y to be passed, but the target y is None.")
        measured = as_measured(outcome_for(self, y))
        return self.require_own(y if measured is None else measured)

    def require_own(self, y: Any) -> Any:
        """Return an outcome, if it is of the kind that this estimator predicts."""
        if not isinstance(y, self.outcome):
            raise ValueError(
                f"{type(self).__name__} needs y to be a bg.{self.outcome.__name__}; got "
                f"{type(y).__name__}."
            )
        return y

    def _new(self, X: Any, *design: Any) -> NewData:
        check_is_fitted(self)
        rule = self.predictor_
        return self._match(X, rule.genes[: rule.n_chosen], rule.adjustment, design)


class ModelAverageRegressor(RegressorMixin, Regressor):
    """Predict a number by averaging ridge regressions, from one gene to all, by how each predicts.

    Three members read every gene: with nearly equal priors (*dense*), favouring the genes' leading
    *factors*, or favouring *variable* genes. The others keep the best *ranked* genes, or are made
    *sparse* by reweighting, as the lasso is. Each comes at nine penalties. Their weights, and the
    width of the intervals, come from inner folds that choose genes afresh.

    Covariates have a linear regression of their own, and the genes add what that leaves. Batches
    are taken out of the genes, and predict nothing themselves.

    Parameters
    ----------
    k : int, optional
        Cut the average down to the k genes that imitate it best. By default all are read.
    outliers : name or rule
        What it drops is left out of a gene's mean and SD. No value counts for more than 3 SD, and
        one beyond 10 is set aside, unless the gene had enough outliers to mark a subgroup.
    max_absent : float
        The share of the weight whose genes new data may lack. They then count as not measured,
        with a warning that gives their share. ``analyze`` allows a third.
    random_state : int, Generator or None
        Seeds the inner folds.

    Attributes
    ----------
    coef_, gene_weights_ : Series by gene, heaviest first
    genes_ : the k genes, or those that carry 90% of the weight. New data needs them.
    reserve_genes_, member_weights_, settings_ : as in ``ModelAverage``

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 300))
    >>> fitted = ModelAverageRegressor(k=2).fit(X, 2 * X[:, 4] - X[:, 9])
    >>> fitted.coef_.round(1).to_dict()
    {4: 2.0, 9: -1.0}
    """

    outcome: ClassVar = Continuous
    link: ClassVar = Errors
    score = Regressor.score

    def predict_interval(self, X: Any, level: float = 0.9, **design: Any) -> Floats:
        """Return (samples, 2) limits that hold a new sample's outcome with this probability.

        They widen for genes that are missing or outlying, and for a sample that is off the scale.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.9; got {level!r}.")
        found, link = self._forecast(X, **design), self.predictor_.link
        assert isinstance(link, Errors)
        return link.interval(found.predicted, found.doubt, level)

    def _score(self, outcome: Continuous, predicted: Floats, weights: Floats | None) -> float:
        return r2_score(outcome.values, predicted, sample_weight=weights)


class ModelAverageSurvival(Regressor):
    """Predict survival by the average of ``ModelAverageRegressor``, with the same parameters.

    The members are fitted to the martingale residuals of Cox's model without genes, which every
    fold finds afresh. A Cox model on their held-out average then sets the size of the log hazard
    ratios, and the baseline hazard. ``y`` is a ``Survival``, or scikit-survival's structured array.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 100))
    >>> time = rng.exponential(np.exp(-2 * X[:, 4]))
    >>> y = Survival(time.clip(0, 3), time < 3)
    >>> ModelAverageSurvival().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.75
    True
    """

    outcome: ClassVar = Survival
    link: ClassVar = Hazard

    def predict_survival(self, X: Any, times: Any = None, **design: Any) -> pd.DataFrame:
        """Return each sample's chance of outlasting each time; by default, those of the events.

        Curves are flat after the last event of the training data, since nothing is known there.
        """
        predicted, link = self.predict(X, **design), self.predictor_.link
        assert isinstance(link, Hazard)
        times = link.times if times is None else np.atleast_1d(np.asarray(times, float))
        if times.ndim > 1 or not (times >= 0).all():
            raise ValueError(f"times must be a list of numbers, 0 or more; got {times!r}.")
        samples = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(link.survival(predicted, times), samples, pd.Index(times, name="time"))

    def _score(self, outcome: Survival, predicted: Floats, weights: Floats | None) -> float:
        right, met = concordant(outcome.time, outcome.event, predicted, weights)
        return float(right.sum() / met.sum()) if met.any() else np.nan


ESTIMATORS: dict[type, type[Regressor]] = {
    each.outcome: each for each in (ModelAverageRegressor, ModelAverageSurvival)
}


def outcome_for(estimator: Any, y: Any) -> Any:
    """Return y, as a continuous outcome if the estimator is a regressor and so says that it is."""
    regresses = isinstance(estimator, BaseEstimator) and is_regressor(estimator)
    if regresses and isinstance(measured := as_measured(y), Survival):
        raise ValueError(
            f"{type(estimator).__name__} needs y to be a bg.Continuous, but it is a survival "
            "outcome. Use bg.ModelAverageSurvival, or any estimator that predicts a risk."
        )
    return Continuous(y) if regresses and y is not None and measured is None else y
