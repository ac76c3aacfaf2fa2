"""A fitted classifier on new samples with known classes."""

from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp
from sklearn.utils.validation import check_is_fitted

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.deferred import Deferred
from bayesgenes._helpers.results import name_some, result
from bayesgenes.data.matrix import aligned, per_sample, sample_ids
from bayesgenes.design.measured import Measured, as_measured
from bayesgenes.design.outcomes import Classes
from bayesgenes.predictors.base import Classifier
from bayesgenes.predictors.matching import GeneClassifier, given
from bayesgenes.predictors.regression.estimators import Regressor, outcome_for
from bayesgenes.validation.cross_validation import CrossValidation
from bayesgenes.validation.foreign import innermost, predictions_of
from bayesgenes.validation.intervals import UNKNOWN, Estimate, Z, exact_interval
from bayesgenes.validation.outcomes import as_validation
from bayesgenes.validation.predictions import LOG_FLOOR, Losses, OutOfFold, Predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

THRESHOLDS = np.arange(1, 100) / 100


def evaluate(
    classifier: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    reference: Any = None,
    positive: Any = None,
) -> Any:
    """Score a fitted classifier on samples that played no part in fitting it. Nothing is refitted.

    Parameters
    ----------
    classifier : ours, or any fitted scikit-learn classifier or pipeline
    X, y : the new samples, and their classes, which need not include every class
    groups, batches, covariates : optional
        Groups are the independent units of the intervals. Our classifiers are given the others.
    reference, positive : class labels, optional
        As in ``cross_validate``.

    Returns
    -------
    Evaluation; or, for another outcome, RegressionValidation or SurvivalValidation

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.datasets.leukemia()
    >>> fitted = bg.NaiveBayes(k=10).fit(data.X[::2], data.y[::2])
    >>> bg.evaluate(fitted, data.X[1::2], data.y[1::2]).auc > 0.8
    True
    """
    check_is_fitted(classifier)
    last, steps = innermost(classifier)
    if not isinstance(last, GeneClassifier | Regressor):
        last, steps = classifier, []
    values = reduce(lambda values, step: step.transform(values), steps, X)
    samples = sample_ids(X)
    samples = pd.RangeIndex(np.shape(X)[0]) if samples is None else samples
    design, rows = given(batches=batches, covariates=covariates), np.arange(len(samples))
    units = None if groups is None else pd.factorize(per_sample(X, groups, samples, "groups"))[0]
    if (measured := as_measured(outcome_for(classifier, y))) is not None:
        measured = measured.matched(X, samples)
        measured.refuse(reference=reference, positive=positive)
        found = _numbers(last, values, design, measured)
        run = OutOfFold(rows, 0 * rows, found, measured.classes, units, samples, measured)
        return as_validation(run, type(last).__name__, "on new samples")
    if isinstance(last, Regressor):
        last.require_own(y)
    classes, labels = np.asarray(classifier.classes_), per_sample(X, y, samples, "y")
    if ((codes := pd.Index(classes).get_indexer(labels)) < 0).any():
        raise ValueError(
            f"y has the labels {name_some(pd.unique(labels[codes < 0]))}, but the classifier's are "
            f"{name_some(classes)}. Rename them, or leave those samples out."
        )
    if isinstance(last, Classifier):
        predictions = Predictions.of(last.predict_log_proba(values, **design))
        if last.scale_:
            off = last.diagnose(values, **design)["off_scale"]
            predictions = predictions._replace(n_off=int(off.sum()))
    else:
        design = design if isinstance(last, GeneClassifier) else {}
        predictions = Predictions(
            *predictions_of(last, lambda method: getattr(last, method)(values, **design), classes)
        )
    outcome = Classes(codes, classes)
    if reference is None and isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        levels = aligned(X, y, samples, "y").cat.categories
        reference = levels[levels.isin(classes)][0]
    first = 0 if reference is None else outcome.code(reference, "reference")
    if positive is not None:
        outcome.code(positive, "positive")
    elif len(classes) == 2:
        positive = classes[1 - first]
    run = OutOfFold(rows, np.zeros_like(rows), predictions, codes, units, samples, outcome)
    name = type(last).__name__
    return Evaluation(name, "on new samples", classes, positive, run, Deferred(value=run))


def _numbers(model: Any, X: Any, design: dict[str, Any], outcome: Measured) -> Predictions:
    if hasattr(model, "classes_"):
        raise outcome.needs_classes(type(model).__name__)
    if not isinstance(model, Regressor):
        return Predictions.of_numbers(outcome, None, model.predict(X))
    found = model._forecast(X, **design)
    return Predictions.of_numbers(model.require_own(outcome), model.predictor_.link, *found[:3])


@result
class Evaluation(CrossValidation):
    """All that ``CrossValidation`` has, with ``calibration`` and a ``decision_curve``.

    Error, sensitivity and specificity have Clopper and Pearson's exact intervals. With groups,
    those are on the effective number of samples.
    """

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """The ``slope`` and ``intercept`` of each class against the rest, with 95% intervals.

        The slope is that of a logistic regression on the predicted log odds: under 1, they are too
        extreme. The intercept is fitted with a slope of 1: above 0, the class is commoner than was
        predicted. Where the classes are perfectly separated there is no estimate, and it is NaN.
        """
        run, rows = self.out_of_fold, []
        for c in range(len(self.classes)):
            log_odds, happened = self._log_odds(c), 1.0 * (run.truth == c)
            ones, units = np.ones((len(happened), 1)), run.groups
            slope = _last_coefficient(np.column_stack([ones, log_odds]), 0.0, happened, units)
            rows.append([*slope, *_last_coefficient(ones, log_odds, happened, units)])
        names = [f"{m}{end}" for m in ("slope", "intercept") for end in ("", "_low", "_high")]
        return pd.DataFrame(rows, pd.Index(self.classes, name="class"), names)

    @property
    def calibration_slope(self) -> float:
        """For the ``positive`` class; ideally 1."""
        return float(self.calibration["slope"].iloc[self._positive])

    @property
    def calibration_intercept(self) -> float:
        """For the ``positive`` class; ideally 0."""
        return float(self.calibration["intercept"].iloc[self._positive])

    @property
    def decision_curve(self) -> pd.DataFrame:
        """The net benefit of acting on the ``positive`` class, by the ``threshold`` probability.

        At a threshold t, it is (true positives − false positives × t/(1 − t)) / samples. The
        ``model`` is worth using where it beats acting on ``all`` samples, and on ``none``.
        """
        is_case = self.out_of_fold.truth == self._positive
        worth = np.where(is_case, 1.0, -(THRESHOLDS / (1 - THRESHOLDS))[:, None])
        acted = expit(self._log_odds(self._positive)) >= THRESHOLDS[:, None]
        columns = {"model": (worth * acted).mean(axis=1), "all": worth.mean(axis=1), "none": 0.0}
        return pd.DataFrame(columns, pd.Index(THRESHOLDS, name="threshold"))

    def plot_decision_curve(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the ``decision_curve``."""
        from bayesgenes.plots.performance import draw_net_benefit

        model, everyone, _ = self.decision_curve.to_numpy().T
        return draw_net_benefit(THRESHOLDS, model, everyone, ax)

    def summary(self) -> str:
        lines = [super().summary().replace("Always missed:", "Missed:")]
        if self.positive is not None and self.out_of_fold.predictions.has_probabilities:
            slope, intercept = self.calibration.to_numpy()[self._positive].reshape(2, 3)
            if np.isfinite(slope[0] + intercept[0]):
                lines.append(
                    f"Calibration slope {Estimate(*slope):.2f}, and intercept "
                    f"{Estimate(*intercept):.2f}."
                )
        return "\n".join(lines)

    @staticmethod
    def _rate_interval(losses: Losses) -> Estimate:
        return exact_interval(losses)

    @property
    def _positive(self) -> int:
        if self.positive is None:
            raise ValueError("With more than two classes, give evaluate a positive class.")
        return list(self.classes).index(self.positive)

    def _log_odds(self, c: int) -> Floats:
        if not self.out_of_fold.predictions.has_probabilities:
            raise ValueError(f"{self.classifier} gives no probabilities.")
        score = np.maximum(self.out_of_fold.predictions.score, LOG_FLOOR)
        return score[:, c] - logsumexp(np.delete(score, c, axis=1), axis=1)


def _last_coefficient(X: Floats, offset: Any, y: Floats, groups: Indices | None) -> Estimate:
    """Fit a logistic regression by Newton's method, and give Wald's interval."""
    coefficients = np.zeros(X.shape[1])
    for _ in range(100):
        p = expit(offset + X @ coefficients)
        information = (X.T * p * (1 - p)) @ X
        if np.linalg.eigvalsh(information)[0] < 1e-8:
            return UNKNOWN
        covariance = np.linalg.inv(information)
        step = covariance @ X.T @ (y - p)
        coefficients += step / max(np.abs(step).max(), 1)  # a full step can overshoot
        if np.abs(step).max() < 1e-9:
            break
    else:
        return UNKNOWN
    variance = covariance[-1, -1]
    if groups is not None:  # the sandwich, unless chance makes it the smaller
        variance = max(variance, np.sum(np.bincount(groups, X @ covariance[-1] * (y - p)) ** 2))
    return Estimate(*map(float, coefficients[-1] + np.array([0, -Z, Z]) * np.sqrt(variance)))
