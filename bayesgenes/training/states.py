"""The evidence of the cells that have no ordinary value: gaps, and high and low outliers.

Which cells these are is settled blind to class. So, given how many a gene has, their split between
the classes is evidence that is independent of the ordinary values. Under the null they fall at
random, evenly or leaning as each class's arrays do in other genes (Fisher's hypergeometric). If
the state follows the class, the split is Dirichlet-multinomial: beta-binomial, for two classes.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import logit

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
    sizes, rule, (genes, counts) = training.class_counts, training.outliers, _tally(training)
    log_bf, design = np.zeros((3, len(genes))), training.has_effects and training.design
    confounded = design and (np.ptp(design.sheet, axis=0).any() or design.pairs is not None)
    # A rule that reads the labels has made its own differences between the classes.
    for state in (UNDETECTED, LOW, HIGH)[: 3 if rule is not None and rule.blind else 1]:
        if not len(genes):
            break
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
    df, _, total, residual, occam, _ = model.solved(1.0 * cells, genes).regression(_PRIOR_COUNT)
    gain = np.log((total + 1e-9) / (residual + 1e-9))
    return ((df * gain + np.log(occam)) / 2).min(axis=0)[0] + _LOG_ODDS


def _tally(training: Training) -> tuple[Indices, Indices]:
    """Count the states of the genes that lack several ordinary values, but not all."""
    sizes, ordinary = training.class_counts, training.moments.count.sum(axis=0)
    genes = (ordinary <= sizes.sum() - FEWEST_CELLS).nonzero()[0]
    genes = genes[ordinary[genes] > 0]
    # The cells of held-out samples go to one more class, and those of other genes to one more gene.
    counts = np.zeros((3, len(sizes) + 1, len(genes) + 1), np.intp)
    if len(genes):
        own, place = training.moments.take(genes), np.full(len(ordinary), len(genes))
        place[genes] = np.arange(len(genes))
        centre = np.append(np.einsum("cg,cg->g", own.count, own.mean) / ordinary[genes], 0)
        _count_sides(*training.dropped_by_class(), place, centre, counts)
        counts[UNDETECTED, :-1, :-1] = sizes[:, None] - own.count - counts[LOW:, :-1, :-1].sum(0)
        # Beside values that are all alike, any other would pass for an outlier.
        counts[LOW:, :, (own.ss.sum(axis=0) == 0).nonzero()[0]] = 0
    return genes, counts[:, :-1, :-1].copy()


@compiled
def _count_sides(
    y: Indices, genes: Indices, values: Floats, place: Indices, centre: Floats, counts: Indices
) -> None:
    for i in range(len(y)):
        j = np.uintp(place[np.uintp(genes[i])])
        counts[np.uintp(LOW + (values[i] > centre[j])), np.uintp(y[i]), j] += 1


def split_evidence(counts: Indices, sizes: Indices, n_genes: int, leans: int) -> Floats:
    """Weigh one state, given its (classes, genes) counts in some of ``n_genes`` genes.

    A gene is set against the null that suits it best: an even split, or one of ``leans`` others,
    each of which leans twice as far as the last.
    """
    ways, all_ways, by_class, by_total = _terms(tuple(sizes.tolist()))
    log_bf, cells = np.zeros(counts.shape[1]), np.zeros(len(sizes))
    n_usual = _against_even(counts, sizes, by_class, by_total, log_bf, cells)
    if not (leans and n_usual and len(some := (log_bf > 0).nonzero()[0])):
        return log_bf
    counts, rates = counts[:, some], cells / np.maximum(n_genes * sizes, 1) + _USUAL_RATE
    lean = logit(np.minimum(rates, 0.99)) * min(n_usual / n_genes / _COMMON, 1)
    totals, even = counts.sum(axis=0), log_bf[some]
    for doubling in range(leans):
        leaning = np.full(totals.max() + 1, -np.inf)
        leaning[0] = 0.0
        for own, slope in zip(ways, lean * 2**doubling, strict=True):
            _convolve(leaning, own[: len(leaning)], slope)
        change = leaning[totals] - all_ways[totals] - 2**doubling * lean @ counts
        log_bf[some] = np.minimum(log_bf[some], even + change + doubling * math.log(2))
    return np.maximum(log_bf, 0, out=log_bf)


@lru_cache(maxsize=64)
def _terms(sizes: tuple[int, ...]) -> tuple[list[Floats], Floats, Floats, Floats]:
    """Both probabilities of a split are products of a term for each class and one for the total.

    Return the log binomial coefficients of each class and of all samples, and then the log ratios
    of those terms. The Dirichlet splits the rarer of the two kinds of cell, so that few splits
    overflow: ``by_class[1]`` serves where over half of the cells are in the state.
    """
    n, ways = sum(sizes), [_log_series(size, -1, size) for size in sizes]
    by_class, all_ways = np.zeros((2, len(sizes), max(sizes) + 1)), _log_series(n, -1, n)
    for c, size in enumerate(sizes):
        rises = _log_series(_CONCENTRATION * size / n, 1, size)
        by_class[:, c, : size + 1] = rises - ways[c], rises[::-1] - ways[c]
    rarer = np.minimum(np.arange(n + 1), np.arange(n + 1)[::-1])
    return ways, all_ways, by_class, all_ways - _log_series(_CONCENTRATION, 1, n)[rarer] + _LOG_ODDS


def _log_series(a: float, step: int, n: int) -> Floats:
    """Return the logarithms of a (a + step) (a + 2 step) … / k!, with k ≤ n factors."""
    k = np.arange(n)
    return np.append(0.0, np.log((a + step * k) / (k + 1)).cumsum())


@compiled
def _against_even(
    counts: Indices,
    sizes: Indices,
    by_class: Floats,
    by_total: Floats,
    log_bf: Floats,
    cells: Floats,
) -> int:
    """Fill in the evidence. Count the genes that are not on or off, and their ``cells``."""
    n_usual, classes = 0, range(len(sizes))
    for g in range(len(log_bf)):
        total = 0
        for c in classes:
            total += counts[c, g]
        if total >= FEWEST_CELLS:
            flipped, evidence = np.uintp(2 * total >= len(by_total)), by_total[total]
            on = off = False
            for c in classes:
                count, size = counts[c, g], sizes[c]
                evidence += by_class[flipped, c, np.uintp(count)]
                on, off = on | (count > _WHOLESALE * size), off | (count < (1 - _WHOLESALE) * size)
            log_bf[g], usual = max(evidence, 0.0), not on & off
            n_usual += usual
            for c in classes:
                cells[c] += usual * counts[c, g]
    return n_usual


@compiled
def _convolve(first: Floats, second: Floats, slope: float) -> None:
    """Multiply one polynomial by another, in place, given the logarithms of their coefficients.

    The second's variable is first scaled by exp(``slope``).
    """
    for k in range(len(first) - 1, -1, -1):
        peak, total = -1e300, 0.0  # the sum so far is total × exp(peak)
        for j in range(min(k + 1, len(second))):
            term = first[k - j] + second[j] + slope * j
            if term > peak:
                peak, total = term, 1 + total * math.exp(peak - term)
            elif term > peak - 36:
                total += math.exp(term - peak)
        first[k] = peak + math.log(total)
