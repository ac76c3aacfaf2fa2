"""The view of the training data that models and scores learn from, whole or as a fold."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesgenes._helpers import memory
from bayesgenes._helpers.arrays import Floats, Indices, Mask, read_only
from bayesgenes._helpers.moments import Cells, Moments
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.data import ids
from bayesgenes.data.rows import Rows, gene_blocks
from bayesgenes.design.design import Design
from bayesgenes.design.study import Checked, check
from bayesgenes.outliers import rule_for
from bayesgenes.outliers.order import SortedGenes
from bayesgenes.outliers.protocol import OutlierRule
from bayesgenes.training.cleaning import Cleaned, Cleaner, among
from bayesgenes.training.estimates import Estimates
from bayesgenes.training.kept_sums import KeptSums
from bayesgenes.training.least_squares import CELLS_PER_CHUNK, LeastSquares
from bayesgenes.training.regression import Regression
from bayesgenes.training.repeats import merge_repeats
from bayesgenes.training.solved import Solved


class New(NamedTuple):
    """Samples to predict: their values of all the training genes, and their rows of the sheet."""

    X: Any
    sheet: Floats | None = None


class Training:
    """Training samples with their outliers dropped. Everything is built on demand, once.

    A fold shares the matrix, its sums and its sorted genes with the whole, so it costs little more
    than the rows that it leaves out. Its values are the same as if it had been built from its own
    rows alone.

    Parameters
    ----------
    X, y, groups, batches, covariates : as in ``score_genes``
    outliers : name or rule, optional
        By default nothing is dropped.

    Attributes
    ----------
    y : (samples,) class codes 0 ... ``n_classes`` − 1. A class can be absent from a fold. For a
        continuous outcome it is the values, and for survival it has the fields ``event`` and
        ``time``. Either counts as one class.
    groups : (samples,) group codes, or None
    rows : (samples,) where these samples are in ``data``
    data : the checked input, held-out samples included. Learn nothing from it.
    outliers : the rule that drops values, or None
    class_counts : (classes,) the numbers of samples
    source : the view that these values were made from by removing its design, or None

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_samples=20, n_genes=50)
    >>> fold = Training(data.X, data.y, outliers="thompson").without([0, 1])
    >>> fold.X.shape, bg.Gaussian().fit(fold).log_bf.shape
    ((18, 50), (50,))
    """

    _X: Floats | None
    _design: Design | None
    _comparable: Mask | None
    source: "Training | None"

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        batches: Any = None,
        covariates: Any = None,
        outliers: Any = None,
    ) -> None:
        data = check(X, y, groups, batches, covariates, any_outcome=True)
        self._start(data, rule_for(outliers))

    @classmethod
    def of(cls, data: Checked, outliers: OutlierRule | None = None) -> "Training":
        training = object.__new__(cls)
        training._start(data, outliers)
        return training

    def without(
        self, rows: Indices, *, retest: bool = True, like: "Training | None" = None
    ) -> "Training":
        """Return the fold that leaves out some of these samples, with its own outlier mask.

        Folds that only tune a setting of this training set pass ``retest=False``. They then take
        over its class-blind outlier test, which is most of a fold's cost. Every step that reads
        labels is still done afresh. Never measure performance on such a fold. It is safe to take
        over the test of ``like``, the same fold under other labels.
        """
        kept = self._kept.copy()
        kept[self.rows[rows]] = False
        return self._view(kept, like if retest else self)

    def relabelled(self, y: Indices) -> "Training":
        """Return the same samples under a shuffle of their labels that keeps repeats together."""
        labels = self.data.design.outcome.codes.copy()
        labels[self.rows] = y
        data = replace(self.data, design=self.data.design.relabelled(labels))
        return self._view(self._kept, self, data=data, _cleaner=Cleaner(data, self._cleaner.order))

    def with_outliers(self, outliers: OutlierRule | None) -> "Training":
        """Return the same samples under another outlier rule."""
        if outliers == self.outliers:
            return self
        return self._derived(
            id(outliers), lambda t, like: t._view(t._kept, like, outliers=outliers)
        )

    def with_values(self, X: Any) -> "Training":
        """Return the same samples with other values, such as a transform's, in all of ``data``."""
        data = replace(self.data, X=X, borrowed=False)
        other = self._view(self._kept, data=data, _cleaner=Cleaner(data), _merged={})
        other.prior_counts = self.prior_counts
        return other

    def detached(self) -> "Training":
        """Return a view that stays valid if the caller later changes the matrix that it gave."""
        X = self.data.X.copy() if self.data.borrowed else None
        return self if X is None else self.with_values(X if sparse.issparse(X) else read_only(X))

    def merged(self, add: bool = False) -> "Training":
        """Return the view in which repeats are one sample: their mean, or their sum if ``add``."""
        if self.groups is None or not self.design.has_repeats:
            return self
        return self._derived(("merged", add), partial(Training._merge, add=add))

    def ungrouped(self) -> "Training":
        """Return the view in which samples are independent, and groups only stay whole in folds."""
        if self.groups is None or not (self.design.has_repeats or self.design.paired.any()):
            return self
        data = replace(self.data, design=replace(self.data.design, independent=True))
        return self._derived("ungrouped", lambda t, like: t._view(t._kept, like, data=data))

    @property
    def design(self) -> Design:
        """The outcome, groups, batches and covariates of these samples."""
        if self._design is None:
            whole = len(self.rows) == len(self._kept)
            self._design = self.data.design if whole else self.data.design.take(self.rows)
        return self._design

    @property
    def has_effects(self) -> bool:
        """Whether there are batches, covariates or pairs."""
        return bool(self.data.design.sheet.size) or (
            self.groups is not None and self.design.has_effects
        )

    @property
    def categorical(self) -> bool:
        """Whether the outcome is classes."""
        return self.data.design.outcome.categorical

    @property
    def diagonal(self) -> bool:
        """Whether the class moments are all that the linear model needs."""
        return self.categorical and not self.has_effects

    @property
    def moments(self) -> Moments:
        """Count, mean and sum of squares by class and gene, without the dropped values."""
        return self._cleaned().moments

    @property
    def dropped(self) -> Cells:
        """The dropped values, with ``rows`` counted among these samples."""
        return among(self._cleaned().dropped, self._kept)

    @property
    def X(self) -> Floats:
        """All values as a read-only (samples, genes) array; NaN where missing or dropped."""
        if self._X is None:
            self._X = read_only(self.columns(slice(None)))
        return self._X

    def columns(self, genes: Indices | slice, rows: Indices | slice = slice(None)) -> Floats:
        """Return a new array of ``X[rows][:, genes]``, without building all of ``X``."""
        if isinstance(genes, slice):
            positions = np.arange(*genes.indices(self.n_genes))
        else:
            genes = positions = np.asarray(genes, np.intp)
        self.require_room(len(positions))
        values = self.raw(rows)[:, genes].astype(np.float64, order="C", copy=False)
        if self.outliers is not None:
            cells, place = self._cleaned().dropped, np.full(len(self._kept), -1)
            place[self.rows[rows]] = np.arange(len(values))
            if len(positions) and isinstance(genes, slice) and genes.step is None:
                found, columns, _ = cells.between(positions[0], positions[-1] + 1)
            else:
                which, columns = cells.of_genes(positions)
                found = cells.rows[which]
            places = place[found]
            values[places[places >= 0], columns[places >= 0]] = np.nan
        return values

    def require_room(self, n_genes: int) -> None:
        """Raise MemoryError unless ``columns`` can hold this many genes, with room to work."""
        purpose = f"Holding {len(self.y):,} samples × {n_genes:,} genes as one array"
        memory.require_memory(16 * len(self.y) * n_genes, purpose)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield ``(genes, X[:, genes])`` for all genes, in pieces that need little memory."""
        for genes in gene_blocks(self.data.X):
            yield genes, self.columns(genes)

    def chunks(self, genes: Indices) -> list[Indices]:
        """Split some genes into sets whose sums of products stay in the processor's cache."""
        width = 32 + CELLS_PER_CHUNK // 8 // max(len(self.y), self.design.nuisance.shape[1] ** 2)
        return [genes[start : start + width] for start in range(0, len(genes), width)]

    def by_gene(self, function: Callable[[Floats, Indices], Any], width: int = 0) -> list[Floats]:
        """Join, along their last axis, the arrays that ``function(X, genes)`` gives for blocks."""
        every = np.arange(self.n_genes)
        return self.by_block(lambda genes: function(self.columns(genes), every[genes]), width)

    def by_block(self, function: Callable[[slice], Any], width: int = 0) -> list[Floats]:
        """As ``by_gene``, for a function that needs only to be told the genes."""
        if self.outliers is not None:
            self._cleaned()  # now, or every thread would do it
        parts = side_by_side(function, gene_blocks(self.data.X, width))
        return [p[0] if len(p) == 1 else np.concatenate(p, -1) for p in zip(*parts, strict=True)]

    def raw(self, rows: Indices | slice) -> Any:
        """Return a view of some of these samples' values, with nothing dropped."""
        return Rows(self.data.X, self.rows[rows])

    def new(self, rows: Indices) -> New:
        """Return some rows of ``data``, such as those held out, as new samples would come."""
        return New(Rows(self.data.X, rows), self.data.design.sheet[rows])

    def least_squares(self, labels: Indices | None = None) -> LeastSquares:
        """Return the linear model of the design, under its own labels or several others."""
        irregular = self.data.irregular
        make = partial(
            LeastSquares, self.design, irregular and among(irregular, self._kept), labels
        )
        return self.remembered("least squares", make) if labels is None else make()

    def solved(self, genes: slice) -> Solved:
        """Return that model's sums for one of the blocks. They are kept, unless they are large."""
        kept = self.remembered("sums", lambda: KeptSums(self.least_squares(), self.n_genes))
        return kept.of(genes, self.columns)

    def regression(self, kappa: float) -> Regression:
        """Regress each gene on the design, with class offsets that weigh as κ samples do."""
        if self.diagonal:
            return Regression.of(self.moments, kappa)
        parts = self.by_block(lambda genes: self.solved(genes).regression(kappa))
        found = Regression(*(part[..., 0, :] for part in parts))
        self._comparable = found.occam[0] < 1
        return found

    def estimates(self) -> Estimates:
        """Return the class means by least squares, or the slope on a measured outcome's column."""
        moments = self.moments
        if self.diagonal:
            return Estimates.of(moments.mean, moments.variance(), moments, pooled=True)
        parts = self.by_block(lambda genes: self.solved(genes).estimates())
        if not self.categorical:
            return Estimates.of_slopes(*parts)
        return Estimates.of_offsets(moments, *parts)

    def group_precision(self, scale: Callable[[Floats], Floats] = np.asarray) -> float:
        """Return (1 − ρ)/ρ of the median gene: for models that cannot integrate over ρ."""
        model, place = self.least_squares(), 0
        if len(model.rho) > 1 and self.comparable().any():
            (places,) = self.by_gene(lambda X, genes: model.solved(scale(X), genes).likeliest_rho())
            place = int(np.median(places[self.comparable()]))
        return float(model.finite_precisions[place])

    def comparable(self, genes: Indices | slice = slice(None)) -> Mask:
        """Return which genes vary, and have classes that the design lets be compared."""
        if self.diagonal:
            return self.moments.comparable(genes)
        if self._comparable is None:
            self._comparable = self.regression(1.0).occam[0] < 1
        return self._comparable[genes].copy()

    def dropped_by_class(self) -> Cells:
        """As ``dropped``, but cheaper: ``rows`` holds the class, or ``n_classes`` if held out."""
        cells = self._cleaned().dropped
        return cells._replace(rows=np.where(self._kept, self.data.y, self.n_classes)[cells.rows])

    @property
    def flagged(self) -> Cells:
        """As ``dropped``, before the rule spares any."""
        return self.remembered("flagged", lambda: self._cleaned().all_flagged(self._kept))

    def spared(self) -> Indices:
        """Return the genes in which the rule has spared some flagged values."""
        return self._cleaned().spared(self._kept)

    def flags(self) -> Indices:
        """Return how many values of each gene are ``flagged``."""
        return np.bincount(self.flagged.genes, minlength=self.n_genes)

    def sorted_genes(self) -> SortedGenes | None:
        """Return the genes of all of ``data`` in order, if it is small enough to keep them so."""
        X = self.data.X
        return None if sparse.issparse(X) or X.nbytes > memory.SMALL else self._cleaner.order.of(X)

    @property
    def units(self) -> Indices:
        """A code for each sample's independent unit: its group, or else the sample itself."""
        return np.arange(len(self.y)) if self.groups is None else self.groups

    @property
    def sample_ranks(self) -> Indices:
        """Numbers that sort these samples by id, for work that must not depend on row order."""
        return self.data.design.ranks[self.rows]

    @property
    def gene_ranks(self) -> Indices:
        """Each gene's place when sorted by id, for breaking ties."""
        if not self._gene_ranks:
            self._gene_ranks.append(ids.ranks(self.data.genes))
        return self._gene_ranks[0]

    def remembered(self, key: Any, make: Callable[[], Any]) -> Any:
        """Return what ``make`` gives, which is found once for this view."""
        if key not in self._relatives:
            self._relatives.setdefault(key, make())  # of threads that race, the first is kept
        return self._relatives[key]

    def like(self, data: Checked, outliers: OutlierRule | None = None) -> "Training":
        """Return the view of other samples of the same genes."""
        other = Training.of(data, outliers)
        other._gene_ranks = self._gene_ranks
        return other

    def _start(self, data: Checked, outliers: OutlierRule | None) -> None:
        self.data, self.outliers, self._cleaner = data, outliers, Cleaner(data)
        self.n_classes, self.n_genes = len(data.classes), len(data.genes)
        self._merged: dict[bool, tuple[Training, Indices]] = {}
        self._gene_ranks: list[Indices] = []
        self._keep(np.ones(len(data.y), bool), None)

    def _view(self, kept: Mask, tested: "Training | None" = None, **changes: Any) -> "Training":
        other = object.__new__(Training)
        vars(other).update(vars(self), **changes)
        other._keep(kept, tested)
        return other

    def _keep(self, kept: Mask, tested: "Training | None") -> None:
        """``tested`` is a view whose class-blind outlier test this one takes over."""
        self._kept, self.rows, self._tested = kept, kept.nonzero()[0], tested
        self.y = self.data.design.outcome.target[self.rows]
        self.groups = None if self.data.groups is None else self.data.groups[self.rows]
        counts = np.bincount(self.data.y[self.rows], minlength=self.n_classes)
        self.class_counts = self.prior_counts = counts
        self._X = self._design = self._comparable = self.source = None
        self._result: Cleaned | None = None
        self._relatives: dict[Any, Any] = {}

    def _derived(self, key: Any, make: Callable[["Training", Any], "Training"]) -> "Training":
        """Make a related view once. It takes over the outlier test of the like view of ours."""
        tested = self._tested
        return self.remembered(key, lambda: make(self, tested and tested._derived(key, make)))

    def _merge(self, tested: "Training | None", add: bool) -> "Training":
        units = self.data.design.units
        if (np.bincount(units, self._kept) % np.bincount(units)).any():  # some repeats have left
            data = Checked(
                self.data.X[self.rows], self.design, self.data.genes, self.data.samples[self.rows]
            )
            return self.like(merge_repeats(data, add)[0], self.outliers)
        if add not in self._merged:
            data, first = merge_repeats(self.data, add)
            self._merged[add] = self.like(data), first
        whole, first = self._merged[add]
        codes = self.data.design.outcome.codes[first]
        if (whole.design.outcome.codes != codes).any():
            whole = whole.relabelled(codes)
        return whole._view(self._kept[first], tested, outliers=self.outliers)

    def _cleaned(self) -> Cleaned:
        if self._result is None:
            rule, tested = self.outliers, self._tested
            flagged = tested._cleaned().flagged if tested and rule and rule.blind else None
            design = self.least_squares if self.has_effects else None
            self._result = self._cleaner.clean(self._kept, rule, design, flagged)
        return self._result
