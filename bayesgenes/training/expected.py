"""Outliers, judged against what the design expects.

On the values themselves, a small shifted batch would be dropped whole, and large batch or patient
effects would hide real errors. So a rule is shown residuals, from a fit that is blind to class.
"""

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled
from bayesgenes._helpers.moments import Cells
from bayesgenes._helpers.ranking import blunted
from bayesgenes.outliers.esd import ONE_IN
from bayesgenes.outliers.protocol import Block, OutlierRule
from bayesgenes.training.least_squares import LeastSquares

# An error drags the residuals of its batch along, by at most half its own if the batch has three
# samples. So only flagged values above this share of the worst leave the fit in one round. The
# shares here are no simple fractions, which whole numbers could hit, and rounding then decide.
_WORST = 0.5999
_MOST_ROUNDS = 8
# A gene is not fitted again if its errors can have moved no other residual by this many SD.
_SLIGHT = 0.4999
# A flagged value marks its class if the class leaves under this share of its residual. An error
# in a class of two leaves half.
_EXPLAINED = 0.3999


def flag_residuals(rule: OutlierRule, model: LeastSquares, X: Floats, genes: Indices) -> Cells:
    """Return the cells that the rule flags, with their Studentised residuals as values."""
    floored, y, found = at_floor(X), model.design.outcome.classes, list[Cells]()
    X = np.where(floored, np.nan, X) if floored.any() else X
    active, out, residuals = np.arange(X.shape[1]), np.zeros(X.shape, bool), np.empty(X.shape)
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        fitted = model.fit(np.where(out, np.nan, X) if found else X, genes[active], blind=True)
        _studentise(X, fitted, out, model.studentising[:, 0], residuals)
        cells = rule.flag(block := Block.of(residuals, y, model.n_classes))
        size, worst = np.abs(cells.values) * ~out[cells.rows, cells.genes], np.zeros(len(active))
        np.maximum.at(worst, cells.genes, size)
        leaving, again = size > _WORST * worst[cells.genes], (worst > 0) & (rounds_left > 0)
        if rule.genewise and rule.blind:
            again &= _drags(cells, size, block, model)
        again |= again.any() and not rule.genewise
        out[cells.rows[leaving], cells.genes[leaving]] = True
        found.append(cells._replace(genes=active[cells.genes]).where(~again[cells.genes]))
        if not len(active := active[again]):
            break
        X, out, residuals = (np.compress(again, part, axis=1) for part in (X, out, residuals))
    return Cells.merge(found)


def _drags(cells: Cells, size: Floats, block: Block, model: LeastSquares) -> Mask:
    """Return the genes in which errors of this size may have moved other residuals far.

    An error moves another by at most the greatest leverage h of itself; with m gaps, h/(1 − m h).
    """
    (n, _, ss), leverage = block.moments.blind(), np.max(1 - model.studentising**-2.0)
    errors, squares = (np.bincount(cells.genes, weights, len(n)) for weights in (size, size**2))
    room = 1 - leverage * (len(block.y) - n)
    return ~(leverage * errors < _SLIGHT * room * np.sqrt((ss - squares).clip(0) / n.clip(1)))


def marks_a_class(flagged: Cells, model: LeastSquares, X: Floats, genes: Indices) -> Mask:
    """Return which flagged residuals the classes explain, in genes that have several.

    A class that is rare in its batch, or at its age, stands out there in just its markers.
    """
    chosen = np.bincount(flagged.genes) > 1
    judged, spared = chosen[flagged.genes], np.zeros(len(flagged.genes), bool)
    if len(several := np.flatnonzero(chosen)):
        rows, columns, blind = flagged.where(judged)
        fitted = model.fit(X.take(several, axis=1), genes[several])
        left = X[rows, columns] - fitted[rows, chosen.cumsum()[columns] - 1]
        spared[judged] = np.abs(left / blind) * model.studentising[rows, 0] < _EXPLAINED
    return spared


def least_marking(flagged: Cells, model: LeastSquares, residuals: Floats) -> Floats:
    """Return how far the classes must move a gene's ``residuals`` for any cell to mark one."""
    rows, genes, blind = flagged
    left = _EXPLAINED * np.abs(blind) / model.studentising[rows, 0]
    least = np.full(residuals.shape[1], np.inf)
    np.minimum.at(least, genes, (np.abs(residuals[rows, genes]) - left).clip(0))
    return least


def at_floor(X: Floats) -> Mask:
    """Return the cells tied at a gene's least or greatest value, if they are over a fifth of it."""
    most = np.maximum((X == X).sum(axis=0, dtype=np.int32) // ONE_IN, 1)
    ends = (end.reduce(X) == X for end in (np.fmin, np.fmax))
    low, high = (tied & (tied.sum(axis=0, dtype=np.int32) > most) for tied in ends)
    return low | high


@compiled
def _studentise(X: Floats, fitted: Floats, out: Mask, factor: Floats, residuals: Floats) -> None:
    """A value that is fitted exactly says nothing. A pair that has left keeps its residuals."""
    largest = np.zeros(X.shape[1])  # which sets the rounding error in the fit of a 0
    for i in range(len(X)):
        for g in range(X.shape[1]):
            largest[g] = abs(X[i, g]) if abs(X[i, g]) > largest[g] else largest[g]
    for i in range(len(X)):
        inside, outside = factor[i], 1 / factor[i]
        for g in range(X.shape[1]):
            residual = (X[i, g] - fitted[i, g]) * (outside if out[i, g] else inside)
            residual = blunted(residual, 26)  # a fit loses more bits than a sum
            unknown = residuals[i, g] if out[i, g] else np.nan
            size = abs(X[i, g]) if X[i, g] else largest[g]
            residuals[i, g] = residual if abs(residual) > 1e-12 * size else unknown
