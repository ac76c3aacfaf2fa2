"""Any metric as a loss for each sample, so that all are ranked and paired in one way.

A metric that is not a mean over samples gets pseudo-values: their mean is the metric, and their
spread gives its variance. Like the AUC, a function of probabilities is found within each fold, as
folds need not share a scale. Predicted classes do, so a function of them pools each repeat.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.names import name_of
from bayesgenes.validation import roc
from bayesgenes.validation.cross_validation import CrossValidation
from bayesgenes.validation.outcomes import VALIDATIONS
from bayesgenes.validation.predictions import LOSSES, Losses, OutOfFold, check_metric

# A larger fold is left out in this many parts, and not sample by sample.
MOST_PARTS = 40
# What a function may take as its second argument, given (samples, classes) probabilities.
_FORMS: tuple[Callable[[Floats, Indices], Any], ...] = (
    lambda chances, _: chances,
    lambda chances, _: chances[:, 1] if chances.shape[1] == 2 else None,
    lambda _, predicted: predicted,
)


class Metric(NamedTuple):
    """``losses(run)`` has the mean ``sign`` × the metric, so that lower is always better."""

    name: str
    sign: int
    losses: Callable[[Any], Losses]


def metric_of(metric: Any, outcome: Any) -> Metric:
    """Return what a name stands for with this outcome, of any kind."""
    if outcome.categorical:
        return metric_for(metric, len(outcome.labels))
    signs = VALIDATIONS[type(outcome)].SIGNS
    metric = next(iter(signs)) if metric == "auto" else metric
    if metric not in signs:
        raise outcome.needs_classes(f"metric={metric!r}", f"Use {' or '.join(signs)}.")

    def losses(run: Any) -> Losses:
        terms = run.terms(metric)
        if np.isnan(terms.mean()):
            raise ValueError(
                f"metric={metric!r} has no value here. The Brier score needs survival curves, and "
                "Harrell's C folds that hold out several samples together."
            )
        return terms._replace(values=signs[metric] * terms.values)

    return Metric(metric, signs[metric], losses)


def metric_for(metric: Any, n_classes: int) -> Metric:
    """Return what a name or a function stands for."""
    if callable(metric):
        return _of_function(metric, n_classes)
    if metric == "auc":
        return Metric(metric, -1, _of_auc)
    if metric not in LOSSES:
        raise ValueError(
            f"metric must be one of {', '.join(LOSSES)}, auc, or a function; got {metric!r}."
        )

    def losses(run: CrossValidation) -> Losses:
        check_metric(metric, run.out_of_fold)
        return run.out_of_fold.losses(metric)

    return Metric(metric, 1, losses)


def _of_auc(run: CrossValidation) -> Losses:
    pairs = run._pairs.get()
    if np.isnan(values := roc.pseudo_values(pairs)).any():
        raise ValueError('metric="auc" needs folds that hold out different classes together.')
    return pairs.rate(-values)


def _of_function(function: Any, n_classes: int) -> Metric:
    """Find out what a function takes, and which way is better, from right and wrong answers."""
    y, name = np.arange(3 * n_classes) % n_classes, name_of(function)
    answers = [(0.1 / n_classes + 0.9 * np.eye(n_classes)[c], c) for c in (y, (y + 1) % n_classes)]
    for form in _FORMS:
        right, wrong = (_value(function, y, form(*answer)) for answer in answers)
        if abs(right - wrong) > 0:
            break
    else:
        raise ValueError(
            f"metric={name} must take class codes, then probabilities or predicted codes, and give "
            "a number that tells right predictions from wrong ones."
        )
    sign = 1 if right < wrong else -1

    def losses(run: CrossValidation) -> Losses:
        held_out = run.out_of_fold
        if form is not _FORMS[-1] and not held_out.predictions.has_probabilities:
            raise ValueError(f"metric={name} needs classifiers with predict_proba.")
        truth, chances = held_out.truth, held_out.probabilities
        predicted = held_out.predictions.predicted
        if n_classes == 2 and run.positive == run.classes[0]:
            truth, chances, predicted = 1 - truth, chances[:, ::-1], 1 - predicted
        if form is _FORMS[-1]:
            return held_out.rate(sign * _pooled(function, held_out, truth, predicted))
        given = form(chances, predicted)
        return held_out.rate(sign * _by_fold(function, held_out, truth, given))

    return Metric(name, sign, losses)


def _pooled(function: Any, run: OutOfFold, truth: Indices, predicted: Indices) -> Floats:
    """Jackknife each repeat. Folds that do not make up whole repeats are all pooled together."""
    tested, values = run.tested, np.empty(len(truth))
    repeats = np.array_split(np.arange(len(truth)), len(truth) // len(tested))
    if not all(np.array_equal(np.sort(run.rows[rows]), tested) for rows in repeats):
        repeats = [np.arange(len(truth))]
    for rows in repeats:
        y, given = truth[rows], predicted[rows]
        if not np.isfinite(whole := _value(function, y, given)):
            raise ValueError(
                f"metric={name_of(function)} has no value for the {len(rows)} held-out "
                "prediction(s). It may need every class to be both tested and predicted."
            )
        # Leaving out any sample of one cell of the confusion table has the same effect.
        _, first, cell = np.unique([y, given], axis=1, return_index=True, return_inverse=True)
        rest = np.array([_value(function, np.delete(y, i), np.delete(given, i)) for i in first])
        values[rows] = _around(whole, (len(rows) - 1) * (whole - rest[cell.ravel()]))
    # Samples count equally from here on, however often each was tested.
    return values + (values.mean() - run.by_sample(values).mean())


def _by_fold(function: Any, run: OutOfFold, truth: Indices, given: Floats) -> Floats:
    values, n_classes = np.empty(len(truth)), run.predictions.score.shape[-1]

    def value(rows: Indices) -> float:
        # Where a class is absent, some metrics give a stand-in with only a plain warning.
        lacking = len(np.unique(truth[rows])) < n_classes
        undefined = UserWarning if lacking else UndefinedMetricWarning
        return _value(function, truth[rows], given[rows], undefined)

    for fold in np.unique(run.fold):
        rows = np.flatnonzero(run.fold == fold)
        if not np.isfinite(whole := value(rows)):
            raise ValueError(
                f"metric={name_of(function)} has no value for a fold of {len(rows)} sample(s). It "
                "may need every class in each fold: use fewer folds."
            )
        n_parts, away = min(len(rows), MOST_PARTS), np.zeros(len(rows))
        part = np.arange(len(rows)) % n_parts
        for index in range(n_parts if n_parts > 1 else 0):
            rest = rows[part != index]
            away[part == index] = len(rest) * (whole - value(rest)) / np.sqrt(len(rows) - len(rest))
        values[rows] = _around(whole, away)
    return values


def _around(whole: float, away: Floats) -> Floats:
    """Return pseudo-values whose mean is ``whole``."""
    away = np.where(np.isfinite(away), away, 0.0)
    return whole + away - away.mean()


def _value(function: Any, y: Indices, given: Any, undefined: type[Warning] | None = None) -> float:
    """Return the function's value, or NaN where it has none or gives the ``undefined`` warning."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if undefined:
                warnings.simplefilter("error", undefined)
            return np.nan if given is None else float(np.mean(function(y, given)))
    except (ValueError, IndexError, UserWarning):
        return np.nan
