"""Folds that hold out samples of different classes together, as the AUC needs."""

from functools import partial

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.deferred import Deferred
from bayesgenes.training.view import Training
from bayesgenes.validation.predictions import OutOfFold
from bayesgenes.validation.runners import Runner
from bayesgenes.validation.splits import Fold, Splits

# Leave-one-out has no pairs, so it is followed by this many rounds of the smallest mixed folds.
PAIRING_ROUNDS = 4


def with_pairs(
    run: OutOfFold, runner: Runner, splits: Splits, folds: list[Fold], n_jobs: int | None
) -> Deferred[OutOfFold]:
    """Return the run if it has enough pairs, or else one on further folds, to be made when read.

    Folds of the user's own design, such as one for each batch, are never replaced.
    """
    training = runner.training
    if _has_pairs(folds, training) or (splits.given and not _is_leave_one_out(folds, training)):
        return Deferred(value=run)
    return Deferred(partial(_pair_out, runner, _fingerprint(training), splits.seed, n_jobs))


def _is_leave_one_out(folds: list[Fold], training: Training) -> bool:
    units = training.units
    return len(folds) > units.max() and not any(np.ptp(units[fold.left_out]) for fold in folds)


def _has_pairs(folds: list[Fold], training: Training) -> bool:
    """Whether most folds test samples of different classes and groups together."""
    mixed = sum(_is_mixed(fold.test, training) for fold in folds)
    return mixed >= 0.75 * min(len(folds), training.class_counts.min())


def _pairing_folds(training: Training, seed: int) -> list[Fold]:
    """Return the smallest stratified folds that hold out every class together."""
    y, units = training.y, training.units
    fewest = min(len(np.unique(units[y == c])) for c in range(training.n_classes))
    n_folds = max(2, min(fewest, (units.max() + 1) // 2))
    return Splits(int(n_folds), PAIRING_ROUNDS, seed).folds(training)


def _is_mixed(rows: Indices, training: Training) -> bool:
    groups = training.groups
    return (
        len(rows) > 1
        and bool(np.ptp(training.y[rows]) > 0)
        and (groups is None or bool(np.ptp(groups[rows]) > 0))
    )


def _pair_out(runner: Runner, fingerprint: Floats, seed: int, n_jobs: int | None) -> OutOfFold:
    if not np.array_equal(_fingerprint(Training(runner.training.data)), fingerprint):
        raise RuntimeError(
            "X was changed in place after cross-validation, and the AUC still has to read it. "
            "Read .auc before changing X, or pass a copy."
        )
    return runner.run(_pairing_folds(runner.training, seed), n_jobs)


def _fingerprint(training: Training) -> Floats:
    """Return the sums that folds already share. A copy of X would cost a third of all folds."""
    return training.with_outliers(None).moments.mean
