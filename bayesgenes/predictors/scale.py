"""Is a new sample on the scale of the training data?

The genes of a classifier cannot say, since they are meant to differ between samples. So the
question is put to witnesses: genes at even steps through the ids, which do not follow the class.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtri, stdtrit

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled_sums
from bayesgenes._helpers.moments import Moments
from bayesgenes._helpers.ranking import best
from bayesgenes.data.rows import Rows
from bayesgenes.training.adjustment import Adjustment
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
# Levels vary if their SD is this many times the error with which the witnesses measure one.
VARYING = 1.5
# So many of the best genes tell whether markers rise and fall with the level.
MARKERS = 32
# Their slopes on it may differ from 1 by about this much, beyond what chance explains.
SLOPE_SD = 0.3


class Placed(NamedTuple):
    """By sample: a ``shift`` to take away, if that is ``unusual``, and if it is still ``off``."""

    shift: Floats
    unusual: Mask
    off: Mask

    def unshifted(self, new: New) -> New:
        return new._replace(X=np.asarray(new.X) - self.shift[:, None]) if self.shift.any() else new


def silenced(log_proba: Floats, off: Mask, priors: Callable[[], Floats]) -> Floats:
    """Give the class priors to those of (..., samples, classes) that are off the scale."""
    if off.any():
        with np.errstate(divide="ignore"):
            log_proba[..., off, :] = np.log(priors())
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
        return cls(genes, np.ascontiguousarray(values))

    def are_ordinary(self, training: Training, rows: Indices, levels: bool = True) -> bool:
        """Tell whether some rows can be read as they are. It spares most folds a ``Scale``."""
        count, mean, ss = _testimony(training.moments.take(self.genes), len(training.y))
        sd, some = _sd(count, ss), training.rows[_some_rows(training)]
        if levels and _enough(_Gauge.both(mean, sd), self.values, some):
            return False
        return bool(_ordinary(self.values[rows], mean, sd).all())

    def find_ordinary(self, members: Floats, rows: Indices) -> Mask:
        """Do the same for (views, rows), without levelling or gaps, given the views' members."""
        origin, by_class = np.sort(self.values[:3], axis=0)[1].astype(float), members.swapaxes(0, 1)
        total, squares = (by_class @ (self.values - origin) ** power for power in (1, 2))
        count = by_class.sum(axis=2, keepdims=True) + 0 * total
        shift = total / np.maximum(count, 1)
        parts = count, origin + shift, np.maximum(squares - shift * total, 0)
        moments = Moments(*(part.reshape(len(count), -1) for part in parts))
        found = _testimony(moments, members.sum(axis=(1, 2)), (len(rows), len(self.genes)))
        count, mean, ss = (part[:, None] for part in found)
        return np.asarray(_ordinary(self.values[rows], mean, _sd(count, ss)).all(axis=1))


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
    enough : a sample with this many witnesses is always brought to ``centre``. None if levels did
        not vary in training, or if to take them away would blur the classes.
    """

    genes: Indices
    mean: Floats
    sd: Floats
    weights: Floats
    centre: float
    reach: float
    usual_far: float
    enough: int | None = None

    @classmethod
    def learn(
        cls, training: Training, witnesses: Witnesses | None = None, levels: bool = True
    ) -> "Scale":
        """Without ``levels``, only a sample that is unusual will be moved."""
        genes, values = witnesses or Witnesses.of(training)
        count, mean, ss = _testimony(training.moments.take(genes), len(training.y))
        some = _some_rows(training)
        scale = cls.of(genes, count, mean, ss, values, training.rows[some], levels)
        if scale.enough:
            found = _Gauge(mean, scale.sd, scale.weights).measure(values, training.rows[some])[0]
            return scale if _is_nuisance(found, training, some) else replace(scale, enough=None)
        return scale

    @classmethod
    def of(
        cls,
        genes: Indices,
        count: Floats,
        mean: Floats,
        ss: Floats,
        values: Floats,
        rows: Indices,
        levels: bool = False,
    ) -> "Scale":
        """Learn from the witnesses' moments, and the ``rows`` of some of the same samples."""
        n, values = len(rows), np.ascontiguousarray(values)
        quantile = -stdtrit(max(n - 1, 1), FALSE_SHIFTS / 2)
        gauges, found = _Gauge.both(mean, _sd(count, ss)), []
        enough = _enough(gauges, values, rows) if levels else None
        for gauge in gauges:
            own, far, _ = gauge.measure(values, rows)
            gaps = np.abs(own - (centre := float(own.mean())))
            spread = np.sqrt(gaps @ gaps / max(n - 1, 1) * (1 + 1 / n))
            # The second most extreme sample speaks for a small class, but not for one bad array.
            reach = float(max(quantile * spread, 1.25 * _second_largest(gaps)))
            found.append(cls(genes, *gauge, centre, reach, _second_largest(far), enough))
        return min(found, key=lambda scale: scale.reach)

    def place(self, new: New, adjustment: Adjustment | None) -> Placed:
        """Judge each sample alone. The known effects of its design have been taken away."""
        values = np.ascontiguousarray(new.X[:, self.genes], np.float64)
        gauge, rows = _Gauge(self.mean, self.sd, self.weights), np.arange(len(values))
        level, far, seen = gauge.measure(values, rows)
        root = np.sqrt(np.maximum(seen, 1))
        # Among few genes, which may be correlated, chance alone can make a larger share far.
        allowed = np.maximum(np.minimum(FAR_SHARE + 1.5 / root, 0.99), self.usual_far)
        reach = self.reach * np.sqrt(np.sum(self.sd > 0)) / root
        unusual = (far > allowed) | (np.abs(level - self.centre) > reach)
        unusual &= ~_ordinary(values, self.mean, self.sd)
        routine = seen >= (self.enough or np.inf)
        if adjustment:  # a batch that is not known is told by its effects, the level among them
            routine &= ~adjustment.offsets(new)[1]
        shifts = np.zeros(len(rows))
        if len(moved := np.flatnonzero(routine | unusual & (seen >= FEWEST_WITNESSES))):
            shifts[moved] = gauge.shifts(values, moved, self.centre)
            far = gauge.measure(values, rows, shifts)[1]
        off = (far > allowed) & (seen >= 2)
        return Placed(np.where(off, 0.0, shifts), unusual, off)


def _testimony(moments: Moments, n_samples: Any, shape: Any = -1) -> tuple[Floats, Floats, Floats]:
    """Return the genes' moments, blind to class. A marker is made to seem constant."""
    count, mean, ss, within = (a.reshape(shape) for a in (*moments.blind(), moments.ss.sum(axis=0)))
    return count, mean, ss * (ss <= _by_chance(n_samples, len(moments.ss))[..., None] * within)


def _by_chance(n_samples: Any, n_classes: int) -> Floats:
    """Return the most that a total sum of squares exceeds that within classes, as a ratio."""
    contrasts, df = n_classes - 1, np.maximum(n_samples - n_classes, 1)
    return 1 + contrasts * fdtri(contrasts, df, 1 - MARKER_LEVEL) / df


def _is_nuisance(levels: Floats, training: Training, some: Indices | slice) -> bool:
    """Tell whether some samples' levels say nothing of the class, and only blur the markers."""
    y, moments = training.y[some], training.moments
    within = levels - np.bincount(y, levels)[y] / np.bincount(y)[y]
    if len(y) * levels.var() > _by_chance(len(y), training.n_classes) * (within @ within):
        return False
    noise = moments.ss.sum(axis=0)
    merit = moments.blind()[2] / np.where(noise > 0, noise, np.nan)
    markers = best(merit, MARKERS, lambda: training.gene_ranks)
    residuals = np.nan_to_num(training.columns(markers, some) - moments.mean[:, markers][y])
    slopes = within @ residuals / (within @ within)
    by_chance = np.sum((residuals - within[:, None] * slopes) ** 2, axis=0) / (within @ within)
    # Taking the level away narrows a gene if its slope on the level is over a half. But a rule
    # that has learnt to cancel the level is only left whole if the slopes are all about 1.
    alike = np.sum((slopes - 1) ** 2) <= np.sum(SLOPE_SD**2 + 2 * by_chance / len(y))
    return bool(alike and np.mean(slopes > 0.5) > 0.5)


def _some_rows(training: Training) -> Indices | slice:
    """Return all rows or, in a large study, some of each class, evenly spread over the ids."""
    if len(training.y) <= 2 * ENOUGH_SAMPLES:
        return slice(None)
    order, counts = np.lexsort((training.sample_ranks, training.y)), training.class_counts
    place = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    wanted = max(ENOUGH_SAMPLES // len(counts), 2)
    return order[place * wanted % counts.repeat(counts) < wanted]


class _Gauge(NamedTuple):
    """One way to weigh the witnesses into a level."""

    mean: Floats
    sd: Floats
    weights: Floats

    @classmethod
    def both(cls, mean: Floats, sd: Floats) -> list["_Gauge"]:
        return [cls(mean, sd, np.ones(len(sd))), cls(mean, sd, 1 / np.where(sd > 0, sd, 1.0))]

    def error(self) -> float:
        """Return the standard error of a level, were genes independent."""
        heard = self.sd > 0
        terms = (self.weights * self.sd)[heard]
        return float(np.sqrt(terms @ terms) / (self.weights @ heard or 1.0))

    def measure(self, values: Floats, rows: Indices, shifts: Floats | None = None) -> Floats:
        """Return the rows' levels, their shares of far values, and how many values they have."""
        found = np.zeros((3, len(rows)))
        _measure(values, rows, np.zeros(len(rows)) if shifts is None else shifts, *self, found)
        return found

    def shifts(self, values: Floats, rows: Indices, centre: float) -> Floats:
        """Return what brings the rows' levels to the centre, by bisection."""
        gaps = np.where(self.sd > 0, values[rows] - self.mean - centre, np.nan)
        low, high = np.fmin.reduce(gaps, axis=1), np.fmax.reduce(gaps, axis=1)
        # A typo can make the bracket huge, and this halves its logarithm.
        low, high = np.arcsinh(low), np.arcsinh(high)
        for _ in range(60):
            middle = (low + high) / 2
            above = self.measure(values, rows, np.sinh(middle))[0] > centre
            low, high = np.where(above, middle, low), np.where(above, high, middle)
        return np.sinh(middle)


def _sd(count: Floats, ss: Floats) -> Floats:
    """Return the SD of a new value, which did not help to make the moments."""
    variance = ss / np.maximum(count - 3, 0.1) * (1 + 1 / np.maximum(count, 1))
    return np.sqrt(np.where(ss > 0, variance, np.nan))


def _ordinary(values: Floats, mean: Floats, sd: Floats) -> Mask:
    """Return which (..., samples) would be ordinary in any study, by either gauge."""
    gaps, most = values - mean, FAR * sd
    known, heard = ~np.isnan(gaps + most), sd > 0
    ordinary = np.sum(np.abs(gaps) > most, axis=-1) <= FAR_SHARE * known.sum(axis=-1)
    cut, sd = np.where(known, np.clip(gaps, -most, most), 0.0), np.where(heard, sd, 1.0)
    for weights in (1.0 * heard, heard / sd):
        error = np.sqrt(np.sum((weights * sd) ** 2, axis=-1)) / weights.sum(axis=-1).clip(1e-300)
        total, weight = np.vecdot(cut, weights), np.vecdot(known, weights)
        ordinary &= np.abs(total) <= ORDINARY * error * weight
    return ordinary


def _enough(gauges: list[_Gauge], values: Floats, rows: Indices) -> int | None:
    """Return how many witnesses measure the rows' levels well, if even all of them do."""
    n_witnesses, needed = np.count_nonzero(gauges[0].sd > 0), float(FEWEST_WITNESSES)
    for gauge in gauges:
        variance = max(gauge.measure(values, rows)[0].var(), 1e-200)
        needed = max(needed, n_witnesses * (VARYING * gauge.error()) ** 2 / variance)
        if needed > n_witnesses:
            return None
    return int(needed)


def _second_largest(values: Floats) -> float:
    return float(np.sort(np.append(values, 0.0))[-2])


@compiled_sums
def _measure(
    values: Floats,
    rows: Indices,
    shifts: Floats,
    mean: Floats,
    sd: Floats,
    weights: Floats,
    out: Floats,
) -> None:
    for i in range(len(rows)):
        row, shift = np.uintp(rows[i]), shifts[i]
        total = weight = far = seen = 0.0
        for g in range(len(mean)):
            gap, most, own = values[row, g] - shift - mean[g], FAR * sd[g], weights[g]
            if gap + most == gap + most:
                is_far = abs(gap) > most
                total += own * (np.copysign(most, gap) if is_far else gap)
                weight, far, seen = weight + own, far + is_far, seen + 1
        out[0, i], out[1, i], out[2, i] = total / max(weight, 1e-300), far / max(seen, 1.0), seen
