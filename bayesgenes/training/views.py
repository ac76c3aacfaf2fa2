"""Many folds or permutations of one training set, and the one driver that runs them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from bayesgenes._helpers.arrays import Indices, Mask, read_only
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes._helpers.seeds import stream
from bayesgenes.data.matrix import dense
from bayesgenes.design.splits import Fold
from bayesgenes.design.study import Checked
from bayesgenes.training.regression import Regression
from bayesgenes.training.states import FEWEST_CELLS, States, states_of
from bayesgenes.training.view import Training

Result = TypeVar("Result")
_PERMUTATION_STREAM = 4
# Sums of products for this many cells, over all their views, are held at a time.
_CELLS_AT_ONCE = 2**21
# A view of more cells than this is mostly arithmetic, which threads can share.
_HEAVY_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Views:
    """Views of a training set, each with its own samples or labels. Indexing gives a ``Training``.

    Attributes
    ----------
    kept, labels : (views, samples); None where all views have the training set's own
    retest : as in ``Training.without``
    alone : whether the views are the folds of a leave-one-out
    like : the same folds under other labels, whose class-blind outlier tests these take over
    """

    training: Training
    kept: Mask | None = None
    labels: Indices | None = None
    retest: bool = True
    alone: bool = False
    like: Sequence[Training] | None = None

    @classmethod
    def of_folds(cls, training: Training, folds: Sequence[Fold], retest: bool = True) -> "Views":
        kept = np.ones((len(folds), len(training.y)), bool)
        for row, fold in zip(kept, folds, strict=True):
            row[fold.left_out] = False
        return cls(training, kept, retest=retest, alone=folds[0].alone)

    @classmethod
    def of_shuffles(
        cls, training: Training, n: int, seed: int, blocks: Indices | None = None
    ) -> "Views":
        streams = (stream(seed, _PERMUTATION_STREAM, i) for i in range(n))
        shuffles = [training.design.permuted(rng, blocks) for rng in streams]
        return cls(training, labels=np.array(shuffles, np.intp).reshape(n, len(training.y)))

    def __len__(self) -> int:
        return max(len(part) for part in (self.kept, self.labels, ()) if part is not None)

    def __getitem__(self, index: int) -> Training:
        view = (
            self.training if self.labels is None else self.training.relabelled(self.labels[index])
        )
        if self.kept is None:
            return view
        left_out, like = np.flatnonzero(~self.kept[index]), self.like and self.like[index]
        fold = view.without(left_out, retest=self.retest, like=like or None)
        if self.alone:
            # A fold is short of the class that it tests, and priors would bet against that class.
            # So they are taken as if every class had lost as many samples.
            counts, lost = fold.class_counts, view.class_counts - fold.class_counts
            fold.prior_counts = np.maximum(counts - len(left_out) * (lost == 0), counts > 0)
        return fold

    def __iter__(self) -> Iterator[Training]:
        return map(self.__getitem__, range(len(self)))

    def map(
        self, function: Callable[[Training, int], Result], n_jobs: int | None, description: str
    ) -> list[Result]:
        """Return ``function(view, index)`` for each view, computed in parallel."""
        if (not self.retest or self.labels is not None) and not self.training.design.has_repeats:
            _ = self.training.moments  # its outliers are found now, or every thread would find them
        heavy = len(self.training.y) * self.training.n_genes > _HEAVY_CELLS
        return run_tasks(_apply, (function, self), range(len(self)), n_jobs, description, heavy)

    def merged(self) -> "Views":
        """Return the shuffles with repeats merged, as in ``Training.merged``."""
        merged = self.training.merged()
        if merged is self.training or self.labels is None:
            return self
        ranks = self.training.sample_ranks
        first = np.argsort(ranks)[np.searchsorted(np.sort(ranks), merged.sample_ranks)]
        return replace(self, training=merged, labels=self.labels[:, first])

    def batches(self) -> list["Views"]:
        """Split shuffles into sets whose sums can be held at once."""
        assert self.kept is None
        assert self.labels is not None
        design = self.training.design
        cells = self.training.n_genes * len(design.rho) * (design.sheet.shape[1] + 3)
        parts = np.array_split(self.labels, 1 + len(self) * cells // _CELLS_AT_ONCE)
        return [replace(self, labels=labels) for labels in parts if len(labels)]

    def regressions(self, kappa: float) -> Iterator[tuple[Regression, States]]:
        """Yield each view's regression and states. Under a design, one product serves all shuffles.

        Without one, a view's sums are its class moments, which a fold gets by subtraction.
        """
        training, rule = self.training, self.training.outliers
        shared = rule is None or (rule.blind and rule.genewise)
        if self.kept is not None or self.labels is None or not shared or training.diagonal:
            for view in map(Training.merged, self):
                yield view.regression(kappa), states_of(view)
            return
        model = training.least_squares(self.labels)
        parts = training.by_gene(lambda X, genes: model.solved(X, genes).regression(kappa))
        # The labels decide which flagged values are spared, so a few genes go view by view.
        flags, missing = training.flags(), len(training.y) - training.moments.blind()[0]
        smallest = training.class_counts.min()
        genes = np.flatnonzero((flags > 1) | (flags > 0) & (2 + missing >= smallest))
        odd = np.union1d(np.append(genes, 0), np.flatnonzero(missing >= FEWEST_CELLS))
        genes = odd if len(odd) <= 2 * len(genes) + 1 else np.union1d(genes, [0])
        few = replace(self, training=of_genes(training, genes))
        gappy = few if genes is odd else replace(self, training=of_genes(training, odd))
        for index in range(len(self)):
            found, view = [part[..., index, :] for part in parts], few[index]
            for part, own in zip(found, view.regression(kappa), strict=False):
                part[..., genes] = own
            states = states_of(view if gappy is few else gappy[index], training.n_genes)
            yield Regression(*found), states._replace(genes=odd[states.genes])


def of_genes(training: Training, genes: Indices, stands_for: Any = None) -> Training:
    """Return the same samples with only some genes, which are in ascending order."""
    data, odd = training.data, training.data.irregular
    if odd is not None:
        odd = odd.where(np.isin(odd.genes, genes))
        odd = odd._replace(genes=np.searchsorted(genes, odd.genes))
    X = read_only(np.ascontiguousarray(dense(data.X[:, genes])))
    ids = data.genes[genes], data.samples
    some = Checked(X, data.design, *ids, irregular=odd, stands_for=stands_for)
    return Training.of(some, training.outliers).without(np.setdiff1d(range(len(X)), training.rows))


def _apply(shared: tuple[Any, Views], index: int) -> Any:
    function, views = shared
    return function(views[index], index)
