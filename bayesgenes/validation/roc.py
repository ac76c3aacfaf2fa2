"""The area under the ROC curve, from pairs of samples that were held out together.

Scores from different folds must never be compared. A fold's training set is short of whatever
class it holds out, which pushes pooled scores the wrong way: on noise, far below 0.5.
"""

from itertools import combinations

import numpy as np
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.validation.intervals import INFLATION, UNKNOWN, Estimate, Z
from bayesgenes.validation.predictions import OutOfFold

_SMALLEST = -745.0  # below this a probability is 0, and two of them tie


def auc(run: OutOfFold) -> Estimate:
    """Return the share of pairs in the right order, averaged over pairs of classes.

    The interval holds the values within 1.96 of their own standard errors of the estimate, with
    Hanley and McNeil's variance for the pairs that were actually compared.
    """
    areas, singles, overlaps = [], [], []
    for a, b in combinations(range(run.predictions.score.shape[-1]), 2):
        beaten, met = _placements(run, a, b)
        if pairs := met[run.truth == b].sum():
            areas.append(beaten[run.truth == b].sum() / pairs)
            involved = np.bincount(run.rows if run.groups is None else run.groups[run.rows], met)
            # Repeats compare some pairs twice, which is no better than comparing all of them once.
            sizes = [np.count_nonzero(run.y[run.tested] == c) for c in (a, b)]
            singles.append(1 / min(pairs, sizes[0] * sizes[1]))
            overlaps.append(np.sum(involved * (involved - 1)) / pairs**2)
    if not areas:
        return UNKNOWN
    area = float(np.mean(areas))

    def excess(theta: float) -> float:
        shared = ((1 - theta) / (2 - theta) + theta / (1 + theta)) / 2
        variance = theta * (1 - theta) * (np.mean(singles) + shared * np.mean(overlaps))
        return abs(theta - area) - Z * np.sqrt((INFLATION if run.fold[-1] else 1) * variance)

    inside = np.clip(area, 1e-9, 1 - 1e-9)
    low = brentq(excess, 0, inside) if area > 0 else 0.0
    return Estimate(area, low, brentq(excess, inside, 1) if area < 1 else 1.0)


def pseudo_values(run: OutOfFold) -> Floats:
    """Return a value for each prediction. Their mean is the AUC, and their variance DeLong's."""
    areas, pulls = [], []
    for a, b in combinations(range(run.predictions.score.shape[-1]), 2):
        beaten, met = _placements(run, a, b)
        if pairs := met[run.truth == b].sum():
            right = np.where(run.truth == b, beaten, met - beaten)
            areas.append(beaten[run.truth == b].sum() / pairs)
            pulls.append((right - areas[-1] * met) / pairs)
    if not areas:
        return np.full(len(run.rows), np.nan)
    repeats = np.bincount(run.rows)[run.rows]
    return np.mean(areas) + len(run.tested) * repeats * np.mean(pulls, axis=0)


def _placements(run: OutOfFold, a: int, b: int) -> tuple[Floats, Floats]:
    """For each prediction of class a or b: how many rivals score lower for b, out of how many.

    Its rivals are the other class's samples in its fold and outside its group. A tie counts half.
    """
    place = _places(run, a, b)

    def within(block: Indices) -> Floats:
        counts = np.zeros((2, len(place)))
        key = block * len(place) + place
        for own, other in ((a, b), (b, a)):
            mine, rivals = run.truth == own, np.sort(key[run.truth == other])
            start = block[mine] * len(place)
            first, last = np.searchsorted(rivals, [start, start + len(place)])
            lower, lower_or_tied = np.searchsorted(rivals, [key[mine], key[mine] + 1])
            counts[:, mine] = (lower + lower_or_tied) / 2 - first, last - first
        return counts

    counts = within(run.fold)
    if run.groups is not None:
        counts -= within(run.fold * (run.groups.max() + 1) + run.groups[run.rows])
    return counts[0], counts[1]


def curve(run: OutOfFold, a: int, b: int) -> tuple[Floats, Floats]:
    """Return the false and true positive rates of class b against a, at each threshold.

    A fold is too small to have a curve of its own, so each threshold is applied to all folds. That
    shows what a fixed threshold would achieve, and encloses about, but not exactly, ``auc``.
    """
    either = np.isin(run.truth, (a, b))
    return roc_curve(run.truth[either] == b, _places(run, a, b)[either])[:2]


def _places(run: OutOfFold, a: int, b: int) -> Indices:
    """Rank the predictions by how much they favour class b over a; ties share a rank."""
    score = run.predictions.score
    score = np.where(np.isneginf(score), _SMALLEST, score)
    return np.unique(score[:, b] - score[:, a], return_inverse=True)[1]
