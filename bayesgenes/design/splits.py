"""From the ``cv`` argument to folds."""

import reprlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.results import name_some
from bayesgenes._helpers.seeds import stream
from bayesgenes.design import folds
from bayesgenes.design.study import Checked

# cv="halves" trains on this many pairs of complementary half-samples.
HALVINGS = 25
_FOLD_STREAM = 2
# Labels keep to their folds if that leaves this many ways to shuffle them, and this share of the
# logarithm of all ways. Balanced classes reach that with six samples to a fold.
_FEWEST_WAYS, _SHARE_OF_WAYS = 1e6, 0.75


class Fold(NamedTuple):
    test: Indices
    left_out: Indices  # the test rows, and any others that a splitter keeps out of training
    alone: bool = False  # whether it is one of a leave-one-out, by sample or by group


class Splits:
    """A way of splitting samples, which can be applied again under permuted labels."""

    def __init__(self, cv: Any, repeats: int, seed: int) -> None:
        check_count("repeats", repeats)
        if isinstance(cv, str) and cv == "halves":
            cv, repeats = 2, repeats * HALVINGS
        if isinstance(cv, int | np.integer) and cv >= 2:
            # ``describe`` fills in the number, as there are never more folds than groups.
            self.name = "stratified {}-fold" + (f", {repeats} repeats" if repeats > 1 else "")
        elif isinstance(cv, str) and cv == "loo":
            self.name = "leave-one-out"
        elif not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)):
            self.name = type(cv).__name__ if hasattr(cv, "split") else "given folds"
            cv = cv if hasattr(cv, "split") else list(cv)
        else:
            raise ValueError(
                'cv must be a number of folds (2 or more), "loo", "halves", a scikit-learn '
                f"splitter or (train, test) pairs; got {cv!r}."
            )
        if repeats > 1 and not isinstance(cv, int | np.integer):
            raise ValueError(f"repeats={repeats} needs a number of folds as cv; got {self.name}.")
        self.cv, self.repeats, self.seed = cv, repeats, seed

    def describe(self, data: Checked) -> str:
        name, groups = self.name, data.groups
        if isinstance(self.cv, int | np.integer):
            name = name.format(min(self.cv, len(data.y) if groups is None else groups.max() + 1))
        return name + ("" if groups is None else ", groups kept whole")

    @property
    def given(self) -> bool:
        """Whether the folds are the user's own, which may keep apart more than ``groups`` says."""
        return not isinstance(self.cv, str | int | np.integer)

    def folds(self, data: Checked) -> list[Fold]:
        y, groups = data.y, data.groups
        if groups is not None and groups.max() == 0:
            raise ValueError(
                "Cross-validation needs at least 2 groups, but all samples are in one."
            )
        if isinstance(self.cv, str):
            return [
                Fold(rows, rows, True) for rows in folds.leave_one_out(groups, data.design.ranks)
            ]
        if isinstance(self.cv, int | np.integer):
            streams = (stream(self.seed, _FOLD_STREAM, r) for r in range(self.repeats))
            splits = (data.design.folds(int(self.cv), rng) for rng in streams)
            return [Fold(rows, rows) for split in splits for rows in split]
        outcome = data.design.outcome
        strata = outcome.strata_labels[outcome.strata]
        pairs = self.cv if isinstance(self.cv, list) else self.cv.split(data.X, strata, groups)
        given = [_given_fold(data, pair) for pair in pairs]
        if not given:
            raise ValueError("cv gave no folds. A generator can be used only once.")
        unit = np.arange(len(y)) if groups is None else groups
        alone = len(given) > unit.max() and not any(np.ptp(unit[f.left_out]) for f in given)
        return [fold._replace(alone=alone) for fold in given]

    def for_shuffles(self, data: Checked) -> tuple[list[Fold] | None, Indices | None]:
        """Return folds that serve all shuffles, if any do, and the blocks that those must keep to.

        Labels that are shuffled within stratified folds were as likely to be given those folds as
        the real ones, so a test stays exact. That fails for groups, which are dealt by size too.
        """
        if isinstance(self.cv, str | list):
            return self.folds(data), None
        if self.given or self.repeats > 1 or data.groups is not None:
            return None, None
        drawn, batches, strata = self.folds(data), data.design.batches, data.design.outcome.strata
        batches = np.zeros(len(strata), np.intp) if batches is None else batches
        blocks = batches * len(drawn)
        for number, fold in enumerate(drawn):
            blocks[fold.test] += number
        least = max(np.log(_FEWEST_WAYS), _SHARE_OF_WAYS * _log_ways(strata, batches))
        return (drawn, blocks) if _log_ways(strata, blocks) >= least else (None, None)


def _log_ways(labels: Indices, blocks: Indices) -> float:
    """Return the logarithm of the number of distinct shuffles within blocks."""
    cells = np.unique(blocks * (labels.max() + 1) + labels, return_counts=True)[1]
    return gammaln(np.bincount(blocks) + 1).sum() - gammaln(cells + 1).sum()


def _given_fold(data: Checked, pair: Any) -> Fold:
    everyone, samples = np.arange(len(data.y)), data.samples
    try:
        train, test = pair
    except (TypeError, ValueError):
        raise ValueError(
            f"Each fold in cv must be a (train, test) pair; got {reprlib.repr(pair)}. For a fold "
            "number by sample, pass scikit-learn's PredefinedSplit(numbers)."
        ) from None
    try:
        train, test = everyone[np.asarray(train)], everyone[np.asarray(test)]
    except IndexError as error:
        raise ValueError(
            f"Each side of a fold in cv must hold row positions below {len(everyone)}: {error}"
        ) from None
    if len(np.unique(train)) < len(train) or not len(train) or not len(test):
        raise ValueError("A fold in cv has an empty side, or trains on a sample twice.")
    unit = everyone if data.groups is None else data.groups
    if (shared := np.isin(unit[test], unit[train])).any():
        who = "" if data.groups is None else ", or others of their groups, or copies"
        raise ValueError(
            f"A fold in cv tests on {name_some(samples[test[shared]])} and also trains on them"
            f"{who}. Pass a number of folds, or a splitter that keeps groups whole."
        )
    return Fold(test, np.setdiff1d(everyone, train))
