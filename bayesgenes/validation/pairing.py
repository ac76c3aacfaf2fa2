"""Folds that hold out samples of different classes together, as the AUC needs."""

from functools import partial

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.deferred import Deferred
from bayesgenes.design.splits import Fold, Splits
from bayesgenes.training.view import Training
from bayesgenes.validation.predictions import OutOfFold
from bayesgenes.validation.procedures import Procedure

# Leave-one-out has no pairs, so it is followed by this many rounds of the smallest mixed folds.
PAIRING_ROUNDS = 4


def with_pairs(
    run: OutOfFold, procedure: Procedure, splits: Splits, folds: list[Fold], n_jobs: int | None
) -> Deferred[OutOfFold]:
    """Return the run if it has enough pairs, or else one on further folds, to be made when read.

    Folds of the user's own design, such as one for each batch, are never replaced.
    """
    training = procedure.training
    if _has_pairs(folds, training) or (splits.given and not folds[0].alone):
        return Deferred(value=run)
    return Deferred(partial(_pair_out, procedure, _fingerprint(training), splits.seed, n_jobs))


def _has_pairs(folds: list[Fold], training: Training) -> bool:
    """Whether most folds test samples of different classes and groups together."""
    strata = training.design.outcome.strata
    mixed = sum(_is_mixed(fold.test, strata, training.groups) for fold in folds)
    sizes = np.unique(strata, return_counts=True)[1]
    return mixed >= 0.75 * min(len(folds), sizes.min())


def _pairing_folds(training: Training, seed: int) -> list[Fold]:
    """Return the smallest stratified folds that hold out every class together."""
    y, units = training.design.outcome.strata, training.units
    fewest = min(len(np.unique(units[y == c])) for c in np.unique(y))
    n_folds = max(2, min(fewest, (units.max() + 1) // 2))
    return Splits(int(n_folds), PAIRING_ROUNDS, seed).folds(training.data)


def _is_mixed(rows: Indices, strata: Indices, groups: Indices | None) -> bool:
    return (
        len(rows) > 1
        and bool(np.ptp(strata[rows]) > 0)
        and (groups is None or bool(np.ptp(groups[rows]) > 0))
    )


def _pair_out(
    procedure: Procedure, fingerprint: Floats, seed: int, n_jobs: int | None
) -> OutOfFold:
    if not np.array_equal(_fingerprint(Training.of(procedure.training.data)), fingerprint):
        raise RuntimeError(
            "X was changed in place after cross-validation, and the AUC still has to read it. "
            "Read .auc before changing X, or pass a copy."
        )
    return procedure.run(_pairing_folds(procedure.training, seed), n_jobs)


def _fingerprint(training: Training) -> Floats:
    """Return the sums that folds already share. A copy of X would cost a third of all folds."""
    return training.with_outliers(None).moments.mean
