"""The evidence of the cells that have no ordinary value: gaps, and high and low outliers.

Which cells these are is settled blind to class. So, given how many a gene has, their split between
the classes is evidence that is independent of the ordinary values. Under the null they fall at
random, with the odds that each class's arrays show in other genes (Fisher's hypergeometric). If
the state follows the class, the split is Dirichlet-multinomial: beta-binomial, for two classes.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled
from bayesgenes._helpers.logarithm import log
from bayesgenes.training.view import Training

UNDETECTED, LOW, HIGH = range(3)
# The prior odds that a state follows the class, in a gene that depends on the class. It counts
# once the posterior odds pass 1, so gaps that fall at random leave the evidence as it was.
_LOG_ODDS = math.log(1 / 9)
# Fewer cells than this in a state are as likely to be accidents.
FEWEST_CELLS = 3
# The Dirichlet's total weight. Under 1, it expects a state that follows the class to keep to one.
_CONCENTRATION = 0.5
# Added to each class's rate of a state, so that a few markers cannot pass for bad arrays.
_USUAL_RATE = 0.01
# A gene with more than this share of some class in a state says nothing of the arrays' own rates.
_WHOLESALE = 0.75
# The prior on an indicator's class offsets weighs as much as this many samples.
_PRIOR_COUNT = 0.25


class States(NamedTuple):
    """The genes in which some state more likely than not follows the class.

    Attributes
    ----------
    counts : (states, classes, genes) the numbers of cells, out of ``sizes`` by class
    log_bf : (states, genes) what each state adds to the gene's log Bayes factor; 0 if it does not
    """

    genes: Indices
    counts: Indices
    sizes: Indices
    log_bf: Floats

    def prevail(self, log_bf: Floats) -> Mask:
        """Return which of ``genes`` have more evidence in their states than in their values."""
        return self.log_bf.sum(axis=0) > np.maximum(log_bf[self.genes], 0)

    def levels(self, means: Floats, log_bf: Floats) -> Floats:
        """Return what orders the classes: their means, or the shares of a state that says more."""
        some = self.prevail(log_bf)
        state, levels = self.log_bf[:, some].argmax(axis=0), means.copy()
        shares = self.counts[state, :, np.flatnonzero(some)] / np.maximum(self.sizes, 1)
        levels[:, self.genes[some]] = shares.T * np.where(state == HIGH, 1, -1)
        return levels

    def added_to(self, log_bf: Floats) -> Floats:
        """Return all genes' evidence, given that of their values, or −inf if those have none."""
        if not len(self.genes):
            return log_bf
        total, own = log_bf.copy(), log_bf[self.genes]
        total[self.genes] = np.where(own > -np.inf, own, 0.0) + self.log_bf.sum(axis=0)
        return total


def states_of(training: Training, n_genes: int | None = None) -> States:
    """Weigh the states of a view. If it holds only the genes that have any, give ``n_genes``."""
    if not training.categorical:  # there are no classes for gaps and outliers to be split between
        none = np.empty((3, 1, 0), np.intp)
        return States(none[0, 0], none, training.class_counts, 1.0 * none[:, 0])
    source = training.source or training
    return source.remembered("states", lambda: _states(source, n_genes or source.n_genes))


def _states(training: Training, n_genes: int) -> States:
    moments, sizes, rule = training.moments, training.class_counts, training.outliers
    cells = training.dropped
    dropped = training.y[cells.rows], cells.genes, cells.values
    classes = tuple(range(len(sizes)))  # its length is known when compiling, which is faster
    genes, counts = _tally(moments.count, moments.mean, moments.ss, sizes, classes, *dropped)
    log_bf, design = np.zeros((3, len(genes))), training.has_effects and training.design
    confounded = design and (np.ptp(design.sheet, axis=0).any() or design.pairs is not None)
    # A rule that reads the labels has made its own differences between the classes.
    for state in (UNDETECTED, LOW, HIGH)[: 3 if rule is not None and rule.blind else 1]:
        log_bf[state] = split_evidence(counts[state], sizes, n_genes)
        if confounded and len(some := np.flatnonzero(log_bf[state] > 0)):
            left = _beyond_design(training, genes[some], state)
            log_bf[state, some] = np.minimum(log_bf[state, some], left.clip(0))
    telling = np.flatnonzero(log_bf.any(axis=0))
    return States(genes[telling], counts[..., telling], sizes, log_bf[:, telling])


def _beyond_design(training: Training, genes: Indices, state: int) -> Floats:
    """Return the evidence of a state's indicator in the linear model: a batch may lack a gene."""
    raw, kept = np.asarray(training.raw(slice(None))[:, genes]), training.columns(genes)
    side = (raw - np.nanmean(kept, axis=0)) * (1 if state == HIGH else -1)
    cells = np.isnan(raw) if state == UNDETECTED else np.isnan(kept) & (side > 0)
    model = training.least_squares()
    df, _, total, residual, occam, _ = model.regression(1.0 * cells, genes, _PRIOR_COUNT)
    gain = np.log((total + 1e-9) / (residual + 1e-9))
    return ((df * gain + np.log(occam)) / 2).min(axis=0)[0] + _LOG_ODDS


@compiled
def _tally(
    count: Floats,
    mean: Floats,
    ss: Floats,
    sizes: Indices,
    classes: tuple[int, ...],
    y: Indices,
    dropped: Indices,
    values: Floats,
) -> tuple[Indices, Indices]:
    """Count the states of the genes that lack several ordinary values, but not all."""
    genes, n, most = np.empty(count.shape[1], np.intp), 0, float(sizes.sum() - FEWEST_CELLS)
    for g in range(count.shape[1]):
        ordinary = 0.0
        for c in range(len(classes)):
            ordinary += count[c, g]
        if 0 < ordinary <= most:
            genes[n], n = g, n + 1
    counts, place = np.zeros((3, len(sizes), n), np.intp), 0
    for c in range(len(sizes)):
        for j in range(n):
            counts[UNDETECTED, c, j] = sizes[c] - int(count[c, np.uintp(genes[j])])
    for i, g in enumerate(dropped):
        while place < n and genes[place] < g:
            place += 1
        if place < n and genes[place] == g:
            above, varies = 0.0, False
            for c in range(len(sizes)):
                above += count[c, g] * (values[i] - mean[c, g])
                varies |= ss[c, g] > 0
            # Beside values that are all alike, any other would pass for an outlier.
            counts[HIGH if above > 0 else LOW, y[i], place] += varies
            counts[UNDETECTED, y[i], place] -= 1
    return genes[:n], counts


@compiled
def split_evidence(counts: Indices, sizes: Indices, n_genes: int) -> Floats:
    """Weigh one state, given its (classes, genes) counts in some of ``n_genes`` genes."""
    log_bf = np.zeros(counts.shape[1])
    (n_classes, m), n = counts.shape, sizes.sum()
    totals, usual, most = np.zeros(m, np.intp), np.ones(m, np.intp), 0
    for c in range(n_classes):
        for g in range(m):
            totals[g] += counts[c, g]
            usual[g] &= counts[c, g] <= _WHOLESALE * sizes[c]
    for g in range(m):
        most = max(most, totals[g])
    if most < FEWEST_CELLS:
        return log_bf
    # Both probabilities of a split are products of a term for each class and one for the total.
    by_class, by_total = np.zeros((2, n_classes, n + 1)), np.zeros(most + 1)
    ways = np.full(most + 1, -np.inf)
    ways[0] = 0.0
    for c in range(n_classes):
        size, cells = sizes[c], 0
        for g in range(m):
            cells += counts[c, g] * usual[g] * (totals[g] >= FEWEST_CELLS)
        rate = min(cells / max(n_genes * size, 1) + _USUAL_RATE, 0.99)
        null = np.zeros(size + 1)
        for k in range(size):
            null[k + 1] = null[k] + log((size - k) / (k + 1) * rate / (1 - rate))
            rise = (_CONCENTRATION * size / n + k) / (k + 1)
            by_class[0, c, k + 1] = by_class[0, c, k] + log(rise)
        for k in range(size + 1):
            by_class[1, c, k] = by_class[0, c, size - k]
        for k in range(size + 1):
            by_class[0, c, k] -= null[k]
            by_class[1, c, k] -= null[k]
        _convolve(ways, null)
    for k in range(most):
        by_total[k + 1] = by_total[k] - log((_CONCENTRATION + k) / (k + 1))
    for g in range(m):
        if totals[g] >= FEWEST_CELLS:
            # The Dirichlet splits the rarer of the two kinds of cell, so that few splits overflow.
            flipped = np.uintp(2 * totals[g] > n)
            evidence = ways[np.uintp(totals[g])] + by_total[np.uintp(min(totals[g], n - totals[g]))]
            for c in range(n_classes):
                evidence += by_class[flipped, c, np.uintp(counts[c, g])]
            log_bf[g] = max(evidence + _LOG_ODDS, 0.0)
    return log_bf


@compiled
def _convolve(first: Floats, second: Floats) -> None:
    """Multiply one polynomial by another, in place, given the logarithms of their coefficients."""
    for k in range(len(first) - 1, -1, -1):
        peak, total = -np.inf, 0.0
        for j in range(min(k + 1, len(second))):
            peak = max(peak, first[k - j] + second[j])
        for j in range(min(k + 1, len(second)) if peak > -np.inf else 0):
            gap = first[k - j] + second[j] - peak
            total += math.exp(gap) if gap > -36 else 0.0
        first[k] = peak + log(total) if total else peak
