"""Values cut into a few bins, so that only their order matters."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from bayesgenes._helpers.arrays import Floats, Indices, compiled
from bayesgenes.models.protocol import Fit, Model, Predictive
from bayesgenes.models.sorted_view import gather, sorted_blocks
from bayesgenes.training.view import Training

MOST_BINS = 100
# An edge lies just off the middle of its gap. On a grid of values a new one can hit the middle
# exactly, and rounding would then decide its bin.
_INTO_GAP = 0.5 + 1e-4


@dataclass(frozen=True)
class Discrete(Model):
    """A multinomial over bins for each class, under a symmetric Dirichlet prior.

    Each gene's training values are cut into bins of nearly equal size, blind to class. Equal values
    share a bin, so ties can leave fewer bins. Any increasing transform of a gene leaves its
    evidence unchanged, and a wild value counts as no more than a high one. The price is power:
    distrust the absence of evidence in classes under about ten.

    The null model has one multinomial for all classes. Its Dirichlet prior is the one under which
    the bins' totals vary as much as they do under the class model. The totals were made equal by
    the cutting, and would otherwise count as evidence for every gene.

    Parameters
    ----------
    bins : int
        The most bins that a gene gets. A class that is a small share of the samples can fill only
        part of a bin, so many classes call for more bins.
    concentration : float
        The prior's imagined count in each bin of each class.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=100, n_informative=1, effect=2)
    >>> scores = bg.score_genes(np.exp(data.X), data.y, model=Discrete(bins=2))
    >>> scores.index[0] in data.informative
    True
    """

    bins: int = 3
    concentration: float = 1.0

    name: ClassVar[str] = "discrete"

    def __post_init__(self) -> None:
        if not (isinstance(self.bins, Integral) and 2 <= self.bins <= MOST_BINS):
            raise ValueError(f"bins must be a whole number, 2 to {MOST_BINS}; got {self.bins!r}.")
        if not 0 < self.concentration < np.inf:
            raise ValueError(f"concentration must be positive; got {self.concentration!r}.")

    def fit(self, training: Training) -> "DiscreteFit":
        alpha, bins = self.concentration, int(self.bins)
        edges = np.empty((bins - 1, training.n_genes))
        table = np.empty((training.n_classes, bins, training.n_genes), np.intp)
        for genes, view in sorted_blocks(training):
            edges[:, genes], table[..., genes] = _cut(*view, training.n_classes, bins)
        totals, sizes = table.sum(axis=0), table.sum(axis=1)
        n, used = totals.sum(axis=0), np.maximum(np.count_nonzero(totals, axis=0), 1)

        counts = np.arange(len(training.y) + 1)
        weights = alpha * np.arange(1, bins + 1)[:, None]
        log_rising = gammaln(weights + counts) - gammaln(weights)
        linked = log_rising[0][table].sum(axis=(0, 1)) - log_rising[used - 1, sizes].sum(axis=0)

        # A Dirichlet-multinomial total of n varies (n + A)/(1 + A) times as much as a multinomial.
        excess = (sizes * (sizes - 1)).sum(axis=0) / np.maximum(n, 1) / (1 + alpha * used)
        informative = (excess > 0) & (used > 1)
        weight = np.where(informative, (n - 1) / np.where(informative, excess, 1) - 1, used)
        null = (gammaln(weight / used + totals) - gammaln(weight / used)).sum(axis=0)
        null -= gammaln(weight + n) - gammaln(weight)
        null = np.where(informative, null, linked)
        comparable = informative & (np.count_nonzero(sizes, axis=0) > 1)
        return DiscreteFit(edges, table, alpha, null, np.where(comparable, linked - null, 0.0))


@dataclass(frozen=True, eq=False)
class Binned(Predictive):
    """Probabilities of bins. A value's bin is the number of edges below it.

    ``edges`` has shape (bins − 1, len(genes)), ``log_probability`` (classes, bins, len(genes)).
    """

    genes: Indices
    edges: Floats
    log_probability: Floats

    def log_density(self, X_new: Floats) -> Floats:
        values = X_new[:, self.genes][:, None]
        bins = (values > self.edges).sum(axis=1)
        found = self.log_probability[:, bins, np.arange(len(self.genes))].swapaxes(0, 1)
        return np.where(np.isnan(values), 0.0, found)


@dataclass(frozen=True, eq=False)
class DiscreteFit(Fit):
    """``table`` holds the counts by class, bin and gene."""

    edges: Floats
    table: Indices
    concentration: float
    log_null: Floats = field()
    log_bf: Floats = field()

    def predictive(self, genes: Indices) -> Binned:
        table = self.table[..., genes]
        totals = table.sum(axis=0)
        # A class without values is taken to be like a sample of unknown class.
        weights = np.where(table.any(axis=1, keepdims=True), table, totals) + self.concentration
        whole = np.maximum((weights * (totals > 0)).sum(axis=1, keepdims=True), self.concentration)
        log_probability = np.where(totals > 0, np.log(weights / whole), 0.0)
        return Binned(genes, self.edges[:, genes], log_probability)


@compiled
def _cut(
    values: Floats, rows: Indices, observed: Indices, labels: Indices, n_classes: int, bins: int
) -> tuple[Floats, Indices]:
    """Cut at the gaps nearest to equal shares. Two cuts in one gap leave an unreachable bin."""
    edges = np.zeros((bins - 1, len(values)))
    table = np.zeros((n_classes, bins, len(values)), np.intp)
    x, y = np.empty(len(labels)), np.empty(len(labels), np.intp)
    for g in range(len(values)):
        n, start = gather(values[g], rows[g], observed[g], labels, x, y), 0
        for b in range(bins):
            stop = n
            if b < bins - 1 and n and x[0] < x[n - 1]:
                stop = _nearest_gap(x, n, (b + 1) * n / bins)
                edges[b, g] = x[stop - 1] + _INTO_GAP * (x[stop] - x[stop - 1])
            for i in range(start, stop):
                table[y[i], b, g] += 1
            start = stop
    return edges, table


@compiled
def _nearest_gap(x: Floats, n: int, target: float) -> int:
    """Return the number of values below the gap whose rank is nearest the target."""
    low = min(int(target), n - 1)
    high = low + 1
    while low > 0 and x[low - 1] == x[low]:
        low -= 1
    while high < n and x[high - 1] == x[high]:
        high += 1
    if low == 0 or high == n:
        return high if low == 0 else low
    if target - low == high - target:
        return high if 2 * target < n else low
    return low if target - low < high - target else high
