"""Is a new sample on the scale of the training data?

The genes of a classifier cannot say, since they are meant to differ between samples. So the
question is put to witnesses: genes at even steps through the ids, which do not follow the class.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtri, stdtrit

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled, compiled_sums
from bayesgenes.data.rows import Rows
from bayesgenes.training.view import New, Training

WITNESSES = 256
# This many training samples give the spread of their levels to within a tenth.
ENOUGH_SAMPLES = 64
# A value this many SD from the mean is far, and counts for no more in a sample's level.
FAR = 3.0
# A sample with over this share of far values is off the scale, once chance is allowed for.
FAR_SHARE = 0.15
# How often an ordinary sample is taken to be shifted, were levels normal.
FALSE_SHIFTS = 1e-4
# A level within this many standard errors of 0, were genes independent, is ordinary in any study.
ORDINARY = 3.5
# Fewer genes than this cannot show a shift to be common to all.
FEWEST_WITNESSES = 16
# A gene whose classes differ at this level is no witness: a severe case would pass for a shift.
MARKER_LEVEL = 0.01


class Placed(NamedTuple):
    """By sample: a common ``shift`` to take away, or 0; and if it is ``off`` the scale even so."""

    shift: Floats
    off: Mask

    def unshifted(self, new: New) -> New:
        return new._replace(X=np.asarray(new.X) - self.shift[:, None]) if self.shift.any() else new

    def silenced(self, log_proba: Floats, priors: Callable[[], Floats]) -> Floats:
        """Give the class priors to those of (..., samples, classes) that are off the scale."""
        if self.off.any():
            with np.errstate(divide="ignore"):
                log_proba[..., self.off, :] = np.log(priors())
        return log_proba


class Witnesses(NamedTuple):
    """Their positions, and their values in all of a study's samples, for its folds to share."""

    genes: Indices
    values: Floats

    @classmethod
    def of(cls, training: Training) -> "Witnesses":
        ranks, n = training.gene_ranks, min(WITNESSES, training.n_genes)
        by_id = np.empty_like(ranks)
        by_id[ranks] = np.arange(len(ranks))
        genes = by_id[np.arange(n) * len(ranks) // n]
        values = Rows(training.data.X, np.arange(len(training.data.y)))[:, genes]
        return cls(genes, np.ascontiguousarray(values, np.float64))

    def are_ordinary(self, training: Training, rows: Indices) -> bool:
        """Tell whether the moments alone clear some rows. It spares most folds a ``Scale``."""
        count, mean, ss = _testimony(training, self.genes)
        return _all_ordinary(self.values, rows, mean, _sd(count, ss))


@dataclass(frozen=True, eq=False)
class Scale:
    """What the witnesses are like in ordinary samples, of any class.

    A sample's level is the mean distance of its values from ``mean``, each cut off at 3 SD.

    Attributes
    ----------
    genes, mean, sd : (witnesses,) positions, and their moments; ``sd`` is NaN if one is not heard
    weights : (witnesses,) in the level: equal, or 1/``sd`` if that makes it steadier
    centre, reach : a level further than ``reach`` from ``centre`` is a shift
    usual_far : a share of far values that more than one ordinary sample has
    """

    genes: Indices
    mean: Floats
    sd: Floats
    weights: Floats
    centre: float
    reach: float
    usual_far: float

    @classmethod
    def learn(cls, training: Training, witnesses: Witnesses | None = None) -> "Scale":
        genes, values = witnesses or Witnesses.of(training)
        count, mean, ss = _testimony(training, genes)
        return cls.of(genes, count, mean, ss, values, training.rows[_some_rows(training)])

    @classmethod
    def of(
        cls, genes: Indices, count: Floats, mean: Floats, ss: Floats, values: Floats, rows: Indices
    ) -> "Scale":
        """Learn from the witnesses' moments, and the ``rows`` of some of the same samples."""
        quantile = -stdtrit(max(len(rows) - 1, 1), FALSE_SHIFTS / 2)
        values = np.ascontiguousarray(values, np.float64)
        return cls(genes, mean, *_learn(values, rows, count, mean, ss, quantile))

    def place(self, X_new: Any) -> Placed:
        """Judge each sample alone. ``X_new`` has all the training columns."""
        values = np.ascontiguousarray(X_new[:, self.genes], np.float64)
        limits = float(self.centre), float(self.reach), float(self.usual_far)
        return Placed(*_place(values, self.mean, self.sd, self.weights, *limits))


def _testimony(training: Training, genes: Indices) -> tuple[Floats, Floats, Floats]:
    """Return the genes' moments, blind to class. A marker is made to seem constant."""
    moments, contrasts = training.moments.take(genes), training.n_classes - 1
    count, mean, ss = moments.blind()
    df = max(len(training.y) - training.n_classes, 1)
    most = 1 + contrasts * fdtri(contrasts, df, 1 - MARKER_LEVEL) / df
    return count, mean, ss * (ss <= most * moments.ss.sum(axis=0))


def _some_rows(training: Training) -> Indices | slice:
    """Return all rows or, in a large study, some of each class, evenly spread over the ids."""
    if len(training.y) <= 2 * ENOUGH_SAMPLES:
        return slice(None)
    order, counts = np.lexsort((training.sample_ranks, training.y)), training.class_counts
    place = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    wanted = max(ENOUGH_SAMPLES // len(counts), 2)
    return order[place * wanted % counts.repeat(counts) < wanted]


@compiled_sums
def _measure(
    x: Floats, shift: float, mean: Floats, sd: Floats, weights: Floats
) -> tuple[float, float, float]:
    """Return a sample's level, its share of far values, and how many values it has."""
    total = weight = far = seen = 0.0
    for g in range(len(x)):
        gap, most = x[g] - shift - mean[g], FAR * sd[g]
        known = gap + most == gap + most
        cut = most if gap > most else (-most if gap < -most else gap)
        total += weights[g] * cut if known else 0.0
        weight += weights[g] if known else 0.0
        far += 1.0 if abs(gap) > most else 0.0
        seen += 1.0 if known else 0.0
    return total / weight if weight else 0.0, far / max(seen, 1.0), seen


@compiled
def _sd(count: Floats, ss: Floats) -> Floats:
    """Return the SD of a new value, which did not help to make the moments."""
    sd = np.empty(len(ss))
    for g in range(len(ss)):
        sd[g] = np.sqrt(ss[g] / max(count[g] - 3, 0.1) * (1 + 1 / count[g])) if ss[g] else np.nan
    return sd


@compiled
def _weightings(sd: Floats) -> Floats:
    weights = np.ones((2, len(sd)))
    for g in range(len(sd)):
        weights[1, g] = 1 / sd[g] if sd[g] > 0 else 1.0
    return weights


@compiled
def _all_ordinary(values: Floats, rows: Indices, mean: Floats, sd: Floats) -> bool:
    for weights in _weightings(sd):
        squares = total = 0.0
        for g in range(len(sd)):
            if sd[g] > 0:
                squares, total = squares + (weights[g] * sd[g]) ** 2, total + weights[g]
        for i in rows:
            level, far, _ = _measure(values[i], 0.0, mean, sd, weights)
            if far > FAR_SHARE or abs(level) * total > ORDINARY * np.sqrt(squares):
                return False
    return True


@compiled
def _learn(
    values: Floats, rows: Indices, count: Floats, mean: Floats, ss: Floats, quantile: float
) -> tuple[Floats, Floats, float, float, float]:
    n, sd = len(rows), _sd(count, ss)
    equal, inverse = _weightings(sd)
    (levels, far), best, centre, reach = np.empty((2, n)), equal, 0.0, np.inf
    for weights in (equal, inverse):
        for i in range(n):
            levels[i], far[i], _ = _measure(values[rows[i]], 0.0, mean, sd, weights)
        middle = levels.sum() / n
        spread = np.sqrt(np.sum((levels - middle) ** 2) / max(n - 1, 1) * (1 + 1 / n))
        # The second most extreme sample speaks for a small class, but not for one bad array.
        limit = max(quantile * spread, 1.25 * _second_largest(np.abs(levels - middle)))
        if limit < reach:
            best, centre, reach = weights, middle, limit
    return sd, best, centre, reach, _second_largest(far)


@compiled
def _second_largest(values: Floats) -> float:
    first = second = 0.0
    for value in values:
        first, second = max(first, value), max(second, min(first, value))
    return second


@compiled
def _place(
    values: Floats,
    mean: Floats,
    sd: Floats,
    weights: Floats,
    centre: float,
    reach: float,
    usual_far: float,
) -> tuple[Floats, Mask]:
    shifts, off = np.zeros(len(values)), np.zeros(len(values), np.bool_)
    n_witnesses = np.sum(sd > 0)
    for i, x in enumerate(values):
        level, far, seen = _measure(x, 0.0, mean, sd, weights)
        # Among few genes, which may be correlated, chance alone can make a larger share far.
        allowed = max(min(FAR_SHARE + 1.5 / np.sqrt(seen), 0.99), usual_far)
        moved = far > allowed or abs(level - centre) > reach * np.sqrt(n_witnesses / seen)
        moved = moved and not _all_ordinary(values, np.full(1, i), mean, sd)
        if moved and seen >= FEWEST_WITNESSES:
            shifts[i] = _shift(x, mean, sd, weights, centre)
            far = _measure(x, shifts[i], mean, sd, weights)[1]
        if far > allowed and seen >= 2:
            shifts[i], off[i] = 0.0, True
    return shifts, off


@compiled
def _shift(x: Floats, mean: Floats, sd: Floats, weights: Floats, centre: float) -> float:
    """Return what brings a sample's level to the centre, by bisection."""
    low, high = np.inf, -np.inf
    for g in range(len(x)):
        if sd[g] > 0 and x[g] == x[g]:
            low, high = min(low, x[g] - mean[g] - centre), max(high, x[g] - mean[g] - centre)
    for _ in range(100):
        middle = (low + high) / 2
        above = _measure(x, middle, mean, sd, weights)[0] > centre
        low, high = (middle, high) if above else (low, middle)
    return (low + high) / 2
