"""Held-out performance of a classifier behind a transform that each fold learns afresh."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.data.matrix import check_matrix
from bayesgenes.design.study import Checked
from bayesgenes.predictors.base import Learner
from bayesgenes.predictors.naive_bayes import NaiveLearner
from bayesgenes.training.view import Training
from bayesgenes.validation.cross_validation import CrossValidation, validate
from bayesgenes.validation.curves import ErrorCurve
from bayesgenes.validation.intervals import Estimate, rate_interval
from bayesgenes.validation.predictions import Outcome
from bayesgenes.validation.runners import Runner
from bayesgenes.validation.splits import Fold, Splits

# More batches than this are held out several at a time.
MOST_BATCH_FOLDS = 10


class BatchCheck(NamedTuple):
    """Whether the classifier has learnt classes or batches.

    Attributes
    ----------
    baseline : the error of predicting the largest class of each sample's own batch
    error : the error on batches that were held out whole; None if no batch can be spared
    """

    baseline: float
    error: Estimate | None


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The values as they were measured, with the (unfitted) transform and the folds to use."""

    raw: Checked
    transform: Any
    splits: Splits
    n_jobs: int | None

    def validation(self, learner: Learner, name: str) -> CrossValidation:
        runner = _TransformingRunner(self, learner, partial(_log_proba, learner), name)
        return validate(runner, self.splits, self.splits.folds(runner.training), self.n_jobs)

    def curve(self, learner: NaiveLearner) -> ErrorCurve:
        runner = _TransformingRunner(self, learner, learner.log_proba_by_size, "NaiveBayes")
        return ErrorCurve.of(runner, learner.sizes, self.splits, self.n_jobs)

    def across_batches(self, learner: Learner, batches: Indices) -> BatchCheck:
        y = self.raw.y
        units = np.arange(len(y)) if self.raw.groups is None else self.raw.groups
        counts = np.zeros((batches.max() + 1, len(self.raw.classes)))
        np.add.at(counts, (batches, y), 1)
        baseline = float(1 - counts.max(axis=1).sum() / len(y))

        folds, part = [], batches % MOST_BATCH_FOLDS
        for held in np.unique(part):
            left_out = np.isin(units, units[part == held])
            sizes = [len(set(units[~left_out & (y == c)])) for c in range(counts.shape[1])]
            # A class that the other batches cannot teach would be missed by any method.
            test = np.flatnonzero((part == held) & (np.array(sizes)[y] >= 2))
            if len(test) and sum(size >= 2 for size in sizes) >= 2:
                folds.append(Fold(test, np.flatnonzero(left_out)))
        if not folds:
            return BatchCheck(baseline, None)
        runner = _TransformingRunner(self, learner, partial(_log_proba, learner), "")
        return BatchCheck(baseline, rate_interval(runner.run(folds, self.n_jobs).losses("error")))


class _TransformingRunner(Runner):
    def __init__(
        self,
        held_out: HeldOut,
        learner: Learner,
        log_proba: Callable[[Training, Floats], Floats],
        name: str,
    ) -> None:
        self.transform, self.log_proba = held_out.transform, log_proba
        self.training = Training(held_out.raw, learner.settings.outliers)
        self.description = f"{name} ({learner.settings})"

    def predict(self, training: Training, fold: Fold) -> Outcome:
        if self.transform is not None:
            raw = training.data
            rows = training.without(fold.left_out).rows
            values = clone(self.transform).learnt_from(raw.X, raw.genes, rows, raw.y[rows])
            values = check_matrix(values)[0]
            training = Training(replace(raw, X=values), training.outliers)
        return Outcome.of(self.log_proba(training.without(fold.left_out), training.raw(fold.test)))


def _log_proba(learner: Learner, training: Training, X_new: Floats) -> Floats:
    return learner.learn(training).log_proba(X_new)
