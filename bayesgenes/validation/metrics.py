"""Any metric as a loss for each sample, so that all are ranked and paired in one way.

A metric that is not a mean over samples gets pseudo-values: their mean is the metric, and their
spread gives its variance. Like the AUC, it is found within each fold and never across folds.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.names import name_of
from bayesgenes.validation import roc
from bayesgenes.validation.cross_validation import CrossValidation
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
    losses: Callable[[CrossValidation], Losses]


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
        given = form(held_out.probabilities, held_out.predictions.predicted)
        return held_out.rate(sign * _jackknife(function, held_out, given))

    return Metric(name, sign, losses)


def _jackknife(function: Any, run: OutOfFold, given: Any) -> Floats:
    truth, values = run.truth, np.empty(len(run.rows))
    for fold in np.unique(run.fold):
        rows = np.flatnonzero(run.fold == fold)
        if not np.isfinite(whole := _value(function, truth[rows], given[rows])):
            raise ValueError(
                f"metric={name_of(function)} has no value for a fold of {len(rows)} sample(s). It "
                "may need every class in each fold: use fewer folds."
            )
        n_parts, away = min(len(rows), MOST_PARTS), np.zeros(len(rows))
        part = np.arange(len(rows)) % n_parts
        for index in range(n_parts if n_parts > 1 else 0):
            rest = rows[part != index]
            change = whole - _value(function, truth[rest], given[rest])
            away[part == index] = len(rest) * change / np.sqrt(len(rows) - len(rest))
        away[~np.isfinite(away)] = 0.0
        values[rows] = whole + away - away.mean()
    return values


def _value(function: Any, y: Indices, given: Any) -> float:
    """Return the function's value, or NaN where it has none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.nan if given is None else float(np.mean(function(y, given)))
    except (ValueError, IndexError):
        return np.nan
