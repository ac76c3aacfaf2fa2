"""Class priors, inner folds, and the temperature that cures overconfidence."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, compiled, compiled_step
from bayesgenes._helpers.results import name_some
from bayesgenes._helpers.seeds import stream
from bayesgenes.design.splits import Fold
from bayesgenes.training.view import New, Training
from bayesgenes.training.views import Views

INNER_FOLDS = 5
_INNER_STREAM = 1


def check_priors(priors: Any, classes: np.ndarray, zeros: bool = False) -> Floats | None:
    """Return the user's class priors in the order of ``classes``, or None for the frequencies."""
    if priors is None:
        return None
    if isinstance(priors, str) and priors == "equal":
        return np.full(len(classes), 1 / len(classes))
    given = priors
    if isinstance(priors, Mapping) or hasattr(priors, "to_dict"):
        by_class = dict(priors)
        given = [by_class[label] for label in classes] if set(by_class) == set(classes) else []
    values = np.asarray([] if isinstance(given, str) else given, dtype=float)
    allowed, what = (values >= 0, "shares") if zeros else (values > 0, "positive numbers")
    if values.shape != classes.shape or not allowed.all() or not np.isclose(values.sum(), 1):
        raise ValueError(
            f'priors must be None, "equal", or {what} that sum to 1, one for each of the '
            f"classes {name_some(classes)}; got {priors!r}."
        )
    return values


def class_priors(training: Training, priors: Floats | None, calibrated: bool = True) -> Floats:
    """Return the user's priors, or the class frequencies; 0 for a class that is absent.

    A calibrated classifier leans on its priors when the genes say little. In a balanced study, it
    would then always bet against a class that a fold has left one short. So it treats classes that
    differ by at most one sample, or one group, as equally common.
    """
    counts = training.prior_counts if calibrated else training.class_counts
    if priors is not None:
        counts = priors * (counts > 0)
    elif calibrated and np.ptp(counts) <= _largest_unit(training):
        counts = np.sign(counts)
    return counts / counts.sum()


def _largest_unit(training: Training) -> int:
    if training.groups is None:
        return 1
    return int(min(np.bincount(training.groups).max(), training.class_counts.min()))


def log_posterior(log_likelihood: Floats, priors: Floats) -> Floats:
    """Apply Bayes's rule along the last axis."""
    joint = log_likelihood + np.log(priors, out=np.full(priors.shape, -np.inf), where=priors > 0)
    joint -= joint.max(axis=-1, keepdims=True)
    return joint - np.log(np.exp(joint).sum(axis=-1, keepdims=True))


class HeldOut(NamedTuple):
    """(..., samples, classes) log likelihoods, the log odds that covariates add, and the labels."""

    log_likelihoods: Floats
    log_odds: Floats
    y: Indices


def inner_tests(training: Training, seed: int) -> list[Indices]:
    """Return the held-out rows of each inner fold."""
    tests = training.design.folds(INNER_FOLDS, stream(seed, _INNER_STREAM))
    if len(tests) < 2:
        raise ValueError("Inner folds need at least 2 groups, but all samples are in one.")
    return tests


def out_of_fold(
    predict: Callable[[Training, New], tuple[Floats, Floats]],
    training: Training,
    seed: int,
    n_jobs: int | None = None,
) -> HeldOut:
    """Predict every training sample from an inner fold that did not see it or its group.

    ``predict(fold, new)`` returns the first two fields of the result. A sample whose class its fold
    never saw says nothing about calibration, and is left out.
    """
    tests = inner_tests(training, seed)
    views = Views.of_folds(training, [Fold(rows, rows) for rows in tests], retest=False)
    parts = views.map(partial(_predict_fold, predict, training, tests), n_jobs, "inner folds")
    values, log_odds, y = zip(*parts, strict=True)
    return HeldOut(np.concatenate(values, axis=-2), np.concatenate(log_odds), np.concatenate(y))


def fit_temperature(
    log_likelihood: Floats, y: Indices, priors: Floats, most: float = 1.0, log_odds: Any = 0.0
) -> tuple[Floats, Floats]:
    """Return the factor β for each of (members, samples, classes), and the total loss at it.

    Probabilities are prior × exp(``log_odds``) × likelihood^β, with β (the inverse temperature) at
    most ``most``. It is the posterior mode of log β under a flat prior on β, so it is never exactly
    0. As in Platt's scaling, each label is believed with probability 1 − 1/(n + 2), so that a run
    of easy samples is not taken for certainty.
    """
    present = priors > 0
    codes = (np.cumsum(present) - 1)[y]
    values = np.ascontiguousarray(log_likelihood[..., present], dtype=np.float64)
    log_odds = np.broadcast_to(log_odds, (len(y), len(priors)))[:, present]
    log_priors = np.ascontiguousarray(np.log(priors[present]) + log_odds)
    _fit_temperature(values, codes, log_priors, most, found := np.empty((2, len(values))))
    return found[0], found[1]


def _predict_fold(
    predict: Any, training: Training, tests: list[Indices], fold: Training, index: int
) -> HeldOut:
    rows = tests[index][fold.class_counts[training.y[tests[index]]] > 0]
    values, log_odds = predict(fold, training.new(training.rows[rows]))
    return HeldOut(values, np.broadcast_to(log_odds, values.shape[-2:]), training.y[rows])


@compiled
def _fit_temperature(
    values: Floats, y: Indices, log_priors: Floats, most: float, out: Floats
) -> None:
    for member in range(len(values)):
        # The objective is convex in β, so Newton's method inside a shrinking bracket converges.
        low, high = 0.0, np.inf
        beta = out[0, member - 1] if member else most / 4
        for _ in range(100):
            loss, slope, curvature = _loss(values[member], y, log_priors, beta)
            slope, curvature = slope - 1 / beta, curvature + 1 / (beta * beta)
            low, high = (low, beta) if slope > 0 else (beta, high)
            proposal = min(beta - slope / curvature, most)
            if abs(proposal - beta) <= 1e-12 * beta:
                break
            beta = proposal if low < proposal < high else max(math.sqrt(low * high), high / 16)
        out[0, member], out[1, member] = beta, loss


@compiled_step
def _loss(
    values: Floats, y: Indices, log_priors: Floats, beta: float
) -> tuple[float, float, float]:
    """Return the cross-entropy against softened labels, and its two derivatives in β."""
    n, n_classes = values.shape
    doubt = 1 / (n + 2) / max(n_classes - 1, 1)
    loss = slope = curvature = 0.0
    for i in range(n):
        best = 0
        for c in range(1, n_classes):
            if beta * (values[i, c] - values[i, best]) > log_priors[i, best] - log_priors[i, c]:
                best = c
        total, first, second = 1.0, 0.0, 0.0
        for c in range(n_classes):
            if c != best:
                value = values[i, c] - values[i, best]
                logit = beta * value + log_priors[i, c] - log_priors[i, best]
                odds = math.exp(logit)
                total, first, second = (
                    total + odds,
                    first + odds * value,
                    second + odds * value * value,
                )
                target = 1 - doubt * (n_classes - 1) if c == y[i] else doubt
                loss, slope = loss - target * logit, slope - target * value
        loss += math.log(total)
        slope += first / total
        curvature += second / total - first * first / (total * total)
    return loss, slope, curvature
