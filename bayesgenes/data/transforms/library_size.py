"""Logarithms of counts at a common depth, for sequencing data."""

import math
import zlib
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.utils import Tags

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes._helpers.ranking import best
from bayesgenes._helpers.results import name_some
from bayesgenes.data import ids
from bayesgenes.data.dataset import Described
from bayesgenes.data.library_sizes import POOL, library_sizes, reference_of
from bayesgenes.data.matrix import Matrix, check_matrix, dense, has_named_columns, per_sample
from bayesgenes.data.scale import Kind, is_whole, kind_of
from bayesgenes.data.transforms.base import Transform, row_blocks

# Depth follows the class if the Kruskal-Wallis test of the library sizes has a p-value below this.
FOLLOWS = 0.1
# The common depth is this quantile of the sizes in the shallowest class or, without labels, in all.
OF_A_CLASS, OF_ALL = 0.2, 0.05
# A library this many times smaller than the median has failed, and sets no depth for the others.
FAILED = 50
# The 1 that is added stands for at least this many reads. With less, a zero lies so far below the
# other low counts that a few zeros in a small class make a false gene.
READS_ADDED = 4
_ROWS_AT_ONCE = 1000


class LibrarySize(Transform):
    """Bring libraries to a common depth, and take log₂(1 + counts per ``total``).

    A sample's library size comes from its median ratio to the training means of the reference
    genes, as in ``Counts``, so a few dominant genes do not move it.

    Dividing by the size leaves a shallow library with more zeros and more noise, which pass for
    biology if depth follows the class. So deeper libraries are first thinned: each read is kept
    with probability ``depth_`` / size, which gives what a shallower run would have given. The draw
    is seeded by the sample's own counts, so a sample always gets the same values. Thinning costs
    some power, so if ``fit`` is given classes, it thins only if depth follows them.

    Estimated counts are rounded. TPM have no reads to thin, and are only scaled. Zeros stay zeros,
    so sparse data stays sparse.

    Parameters
    ----------
    total : float, optional
        The size that every library is scaled to. By default it is a million, or a quarter of the
        common depth if that is less. 10,000 is usual for single cells.
    reference_genes : list of gene ids, optional
        Genes known not to change, for a panel in which most others may. By default they are the
        2,000 most abundant.

    Attributes
    ----------
    sizes_ : array of shape (n_samples,)
        The training samples' library sizes, in reads. They are not saved with a model.
    total_ : float
        The total in use.
    depth_ : float
        The size that larger libraries are thinned to; 0 if none is thinned.
    shares_, profile_ : arrays of shape (n_genes,)
        Each gene's share of the reads in training; the same, with 0 for all but reference genes.

    Examples
    --------
    >>> LibrarySize(total=10).fit_transform([[0, 30, 70], [0, 3, 7]])
    array([[0., 2., 3.],
           [0., 2., 3.]])
    """

    learnt = ("shares_", "profile_", "pool_", "total_", "depth_", "counted_")

    def __init__(
        self, total: float | None = None, *, reference_genes: Sequence[Hashable] | None = None
    ) -> None:
        self.total = total
        self.reference_genes = reference_genes

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from training samples. Their classes ``y`` only decide how far to thin."""
        values, genes, samples = check_matrix(X)
        if isinstance(y, Described):  # bands of the outcome stand for classes
            y = y.matched(X, samples).strata
        elif isinstance(y, np.ndarray) and y.dtype.names:  # scikit-survival's events and times
            y = y[y.dtype.names[0]]
        classes = None if y is None else pd.factorize(per_sample(X, y, samples, "y"))[0]
        return (
            self.set_genes(genes, has_named_columns(X))._fit(values, classes)._find_stable(values)
        )

    def _fit(self, X: Matrix, classes: Indices | None) -> Self:
        super()._fit(X, classes)
        self.depth_ = _common_depth(self.sizes_, classes) if self.counted_ else 0.0
        reads = self.depth_ or np.median(np.nan_to_num(self.sizes_))
        usual = np.clip(reads / READS_ADDED, 1, 1e6) if self.counted_ else 1e6
        self.total_ = float(self.total or usual)
        return self

    def _learn(self, X: Matrix) -> None:
        if self.total is not None and not 0 < self.total < np.inf:
            raise ValueError(f"total must be a positive number or None; got {self.total!r}.")
        kind = Kind.COUNTS if is_whole(X) else kind_of(X, self.genes_)
        if kind is Kind.LOGS and self.reference_genes is not None:
            raise ValueError(
                f"reference_genes= is for counts, but the values look like {kind.value}. Give raw "
                "counts, or subtract each sample's mean of those genes yourself."
            )
        self.counted_ = kind in (Kind.COUNTS, Kind.ESTIMATED_COUNTS)
        counts, gaps = _counts_and_gaps(self._reads(X))
        observed = X.shape[0] - (0 if gaps is None else _sums(gaps, 0))
        means = _sums(counts, 0) / np.maximum(observed, 1)
        total = math.fsum(means) or 1  # exact, so that the order of the genes plays no part
        self.shares_, self.profile_ = means / total, np.zeros(len(means))
        reference = reference_of(means, self.genes_, self.reference_genes)
        self.profile_[reference] = self.shares_[reference]
        self.pool_ = POOL / (total if self.counted_ else 1e6)
        self.sizes_ = self._sizes(X, np.arange(len(means)))

    def _levels(self) -> Floats:
        return self.shares_

    def _sizing(self) -> Floats:
        return self.profile_

    def _reads(self, X: Matrix) -> Matrix:
        """Return a copy of the values, rounded if they are counts."""
        reads = X.copy()
        cells = reads.data if sparse.issparse(X) else reads
        if (cells < 0).any():
            raise ValueError(
                f"Negative values in data passed to LibrarySize (down to {np.nanmin(cells):g}), so "
                "these are not counts. Use LogIntensity for intensities, and nothing for "
                "logarithms; a model that was fitted to counts needs counts."
            )
        if self.counted_:
            np.rint(cells, out=cells)
        return reads

    def _sizes(self, X: Matrix, genes: Indices) -> Floats:
        if not np.any(self.profile_):  # as in models saved in version 1 of the format
            counts, gaps = _counts_and_gaps(X)
            shares, totals = self.shares_[genes], _sums(counts, 1)
            covered = shares.sum() - (0 if gaps is None else gaps @ shares)
            return np.where(totals > 0, totals, 1) / np.where(covered > 0, covered, 1)
        if self.reference_genes is None:
            return self._sized(X, genes, self._depths)
        if np.isnan(sizes := self._depths(X, genes)).any():
            raise ValueError(
                f"The samples at rows {name_some(np.flatnonzero(np.isnan(sizes)))} have no library "
                f"size, because they lack the reference genes {name_some(self.reference_genes)}. "
                "Give values for those genes."
            )
        return sizes

    def _depths(self, X: Matrix, genes: Indices) -> Floats:
        profile = self.profile_[genes]
        sizes = np.full(X.shape[0], np.nan)
        used = np.flatnonzero(profile)
        used = used[best(profile[used], len(used), lambda: ids.ranks(self.genes_[genes[used]]))]
        reference = X[:, used]
        for start in range(0, len(sizes) if len(used) else 0, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            counts = dense(reference[rows])
            # Values that are not reads have no unit, so they are read as parts per million.
            unit = np.where(self.counted_, 1, np.nansum(counts, axis=1) / 1e6)
            unit[unit == 0] = 1
            sizes[rows] = unit * library_sizes(counts / unit[:, None], profile[used], self.pool_)
        return sizes

    def _apply(self, X: Matrix, genes: Indices) -> Matrix:
        logs = self._reads(X)
        sizes = self._sizes(logs, genes)
        if self.depth_:
            logs = _thinned(logs, self.depth_ / sizes, ids.ranks(self.genes_[genes]))
            sizes = np.minimum(sizes, self.depth_)
        cells = logs.data if sparse.issparse(X) else logs
        # The columns of a sparse matrix are compressed, so its indices are rows.
        cells *= (self.total_ / sizes)[logs.indices if sparse.issparse(X) else np.s_[:, None]]
        cells += 1
        np.log2(cells, out=cells)
        return logs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def _common_depth(sizes: Floats, classes: Indices | None) -> float:
    """Return the size to thin to, or 0 if there is no need."""
    sound = sizes > np.median(np.nan_to_num(sizes)) / FAILED
    parts, quantile = [sizes[sound]], OF_ALL
    if len(np.unique(sizes[sound])) < 2:
        return 0.0
    if classes is not None and 2 <= len(present := np.unique(classes[sound])) <= sound.sum() / 2:
        parts, quantile = [sizes[sound & (classes == c)] for c in present], OF_A_CLASS
        if stats.kruskal(*parts).pvalue >= FOLLOWS:
            return 0.0
    return float(min(np.quantile(part, quantile, method="higher") for part in parts))


def _thinned(reads: Matrix, chances: Floats, gene_ranks: Indices) -> Matrix:
    """Keep each read with its row's chance. Genes draw in order of id, whatever the table's."""
    order = np.argsort(gene_ranks)
    if is_sparse := sparse.issparse(reads):
        reads = reads[:, order].tocsr()

    def thin(rows: slice) -> None:
        # Unlike a Generator, this promises the same draws in every release, as a saved model must.
        rng = np.random.RandomState()
        for row in rows.start + np.flatnonzero(chances[rows] < 1):
            cells = reads.data[slice(*reads.indptr[row : row + 2])] if is_sparse else reads[row]
            read = np.flatnonzero(cells > 0) if is_sparse else order[cells[order] > 0]
            counts = cells[read].astype("<i8")
            rng.seed(zlib.crc32(counts.tobytes()))
            cells[read] = rng.binomial(counts, chances[row])

    side_by_side(thin, row_blocks(reads))
    if is_sparse:
        reads = reads.tocsc()[:, gene_ranks]
        reads.eliminate_zeros()
    return reads


def _counts_and_gaps(X: Matrix) -> tuple[Matrix, Matrix | None]:
    """Return the counts with 0 for NaN, and a matrix that marks the NaNs if there are any."""
    cells = X.data if sparse.issparse(X) else X
    gaps = np.isnan(cells)
    if not gaps.any():
        return X, None
    if not sparse.issparse(X):
        return np.nan_to_num(X), gaps
    counts, marks = X.copy(), X.copy()
    counts.data, marks.data = np.nan_to_num(cells), gaps.astype(float)
    return counts, marks


def _sums(X: Matrix, axis: int) -> Floats:
    return np.asarray(X.sum(axis=axis)).ravel()
