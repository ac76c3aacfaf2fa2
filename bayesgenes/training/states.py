"""The evidence of the cells that have no ordinary value: gaps, and high and low outliers.

Which cells these are is settled blind to class. So, given how many a gene has, their split between
the classes is evidence that is independent of the ordinary values. Under the null they fall at
random, evenly or leaning as each class's arrays do in other genes (Fisher's hypergeometric). If
the state follows the class, the split is Dirichlet-multinomial: beta-binomial, for two classes.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled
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
# Nor do they if under this share of the genes show the state: the lean then counts in proportion.
_COMMON = 0.05
# A gene with this share of one class in a state, and of another out of it, is on or off. It says
# nothing of the arrays' own rates.
_WHOLESALE = 0.75
# Depth hardly moves the gaps of an abundant gene, and decides those of one at the detection limit.
# So a gene's log odds of a gap may lean up to 2 ** (this - 1) times as far as those of all cells.
# Each doubling is half as likely as the last.
_GAP_LEANS = 3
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
        """Return all genes' evidence, given that of their values, or −inf if those have none.

        Where a state follows the class, the values need not differ too, so they cannot detract.
        """
        if not len(self.genes):
            return log_bf
        total, own, gain = log_bf.copy(), log_bf[self.genes], self.log_bf.sum(axis=0)
        total[self.genes] = np.where((own > 0) | (gain == 0) & (own > -np.inf), own, 0.0) + gain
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
    sums = moments.count, moments.mean, moments.ss
    genes, counts = _tally(*sums, sizes, training.y, *training.dropped)
    log_bf, design = np.zeros((3, len(genes))), training.has_effects and training.design
    confounded = design and (np.ptp(design.sheet, axis=0).any() or design.pairs is not None)
    # A rule that reads the labels has made its own differences between the classes.
    for state in (UNDETECTED, LOW, HIGH)[: 3 if rule is not None and rule.blind else 1]:
        leans = _GAP_LEANS if state == UNDETECTED else 1
        log_bf[state] = split_evidence(counts[state], sizes, n_genes, leans)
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
    y: Indices,
    rows: Indices,
    dropped: Indices,
    values: Floats,
) -> tuple[Indices, Indices]:
    """Count the states of the genes that lack several ordinary values, but not all.

    The loops over all genes and cells have no branches, which would be guessed wrong too often.
    """
    (n_classes, n_genes), most = count.shape, sizes.sum() - FEWEST_CELLS
    ordinary, genes, m = np.zeros(n_genes, np.int32), np.empty(n_genes, np.intp), 0
    for c in range(n_classes):
        for g in range(n_genes):
            ordinary[g] += np.int32(count[c, g])
    for g in range(n_genes):
        genes[np.uintp(m)] = g
        m += (ordinary[g] > 0) & (ordinary[g] <= most)
    # The cells of all other genes are counted in one more column.
    counts, centre = np.zeros((3, n_classes, m + 1), np.intp), np.zeros(m + 1)
    place, varies = np.full(n_genes, m, np.uint32), np.zeros(m, np.bool_)
    for j in range(m):
        gene = np.uintp(genes[j])
        place[gene] = j
        for c in range(n_classes):
            counts[UNDETECTED, c, j] = sizes[c] - int(count[c, gene])
            centre[j] += count[c, gene] * mean[c, gene] / ordinary[gene]
            varies[j] |= ss[c, gene] > 0
    for i in range(len(rows) if m else 0):
        j = place[np.uintp(dropped[i])]
        counts[np.uintp(LOW + (values[i] > centre[j])), np.uintp(y[np.uintp(rows[i])]), j] += 1
    for c in range(n_classes):
        for j in range(m):
            counts[UNDETECTED, c, j] -= counts[LOW, c, j] + counts[HIGH, c, j]
            # Beside values that are all alike, any other would pass for an outlier.
            counts[LOW, c, j] *= varies[j]
            counts[HIGH, c, j] *= varies[j]
    return genes[:m], counts[:, :, :m].copy()


@compiled
def split_evidence(counts: Indices, sizes: Indices, n_genes: int, leans: int) -> Floats:
    """Weigh one state, given its (classes, genes) counts in some of ``n_genes`` genes.

    A gene is set against the null that suits it best: an even split, or one of ``leans`` others,
    each of which leans twice as far as the last.
    """
    (n_classes, m), n = counts.shape, sizes.sum()
    log_bf, totals = np.zeros(m), np.zeros(m, np.intp)
    for c in range(n_classes):
        for j in range(m):
            totals[j] += counts[c, j]
    several: Indices = np.flatnonzero(totals >= FEWEST_CELLS)
    if not len(several):
        return log_bf
    # Both probabilities of a split are products of a term for each class and one for the total.
    by_class, by_total = np.zeros((2, n_classes, n + 1)), _log_series(_CONCENTRATION, 1, n, 0.0)
    all_ways = _log_series(1.0 * n, -1, n, 0.0)
    for c, size in enumerate(sizes):
        rises = _log_series(_CONCENTRATION * size / n, 1, size, 0.0)
        ways = _log_series(1.0 * size, -1, size, 0.0)
        for k in range(size + 1):
            by_class[0, c, k], by_class[1, c, k] = rises[k] - ways[k], rises[size - k] - ways[k]
    cells, usual, most = np.zeros(n_classes), 0, 0
    for g in several:
        # The Dirichlet splits the rarer of the two kinds of cell, so that few splits overflow.
        total, on, off = totals[g], False, False
        flipped = np.uintp(2 * total > n)
        evidence = all_ways[total] - by_total[min(total, n - total)] + _LOG_ODDS
        for c in range(n_classes):
            evidence += by_class[flipped, c, np.uintp(counts[c, g])]
            on |= counts[c, g] > _WHOLESALE * sizes[c]
            off |= counts[c, g] < (1 - _WHOLESALE) * sizes[c]
        if evidence > 0:
            log_bf[g], most = evidence, max(most, total)
        if not (on and off):
            usual += 1
            for c in range(n_classes):
                cells[c] += counts[c, g]
    even, lean = log_bf.copy(), np.zeros(n_classes)
    for doubling in range(leans if usual and most else 0):
        ways = np.full(most + 1, -np.inf)
        ways[0] = 0.0
        for c, size in enumerate(sizes):
            rate = min(cells[c] / max(n_genes * size, 1) + _USUAL_RATE, 0.99)
            lean[c] = math.log(rate / (1 - rate)) * min(usual / n_genes / _COMMON, 1) * 2**doubling
            _convolve(ways, _log_series(1.0 * size, -1, min(size, most), lean[c]))
        for g in np.flatnonzero(log_bf):
            evidence = even[g] + ways[totals[g]] - all_ways[totals[g]] + doubling * math.log(2)
            for c in range(n_classes):
                evidence -= counts[c, g] * lean[c]
            log_bf[g] = max(min(log_bf[g], evidence), 0.0)
    return log_bf


@compiled
def _log_series(a: float, step: int, n: int, log_odds: float) -> Floats:
    """Return the logarithms of odds^k · a (a + step) (a + 2 step) … / k!, with k ≤ n factors."""
    logs = np.zeros(n + 1)
    for k in range(n):
        logs[k + 1] = logs[k] + math.log((a + step * k) / (k + 1)) + log_odds
    return logs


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
        first[k] = peak + math.log(total) if total else peak
