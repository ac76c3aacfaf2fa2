"""Error against the number of genes."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.results import Result, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.splits import Splits
from bayesgenes.design.study import check
from bayesgenes.inference.settings import Settings, resolve
from bayesgenes.predictors.naive_bayes import NaiveBayes, check_sizes
from bayesgenes.scores.problem import Problem
from bayesgenes.training.view import Training
from bayesgenes.validation.intervals import Estimate, rate_interval
from bayesgenes.validation.optimism import corrected_minimum
from bayesgenes.validation.plain import PlainFolds
from bayesgenes.validation.predictions import LOSSES, OutOfFold, Predictions
from bayesgenes.validation.procedures import Procedure, of_learner, own_parts, procedure_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def error_curve(
    classifier: Any,
    X: Any,
    y: Any,
    *,
    k: Any = "auto",
    cv: Any = 10,
    repeats: int = 1,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "ErrorCurve":
    """Cross-validate a classifier at every number of genes in ``k``, on the same folds.

    Each point equals ``cross_validate`` at that k. For ``NaiveBayes`` with a nested search (top-k
    or greedy), alone or after our transforms, the whole curve costs about as much as one point.
    Any other classifier must have exactly one parameter called ``k``, as a pipeline with a selector
    has, and is refitted for each. The curve's minimum is too low an estimate: report
    ``corrected``.

    The other parameters are those of ``cross_validate``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.datasets.leukemia()
    >>> curve = bg.error_curve(bg.NaiveBayes(), data.X, data.y, k=range(1, 51))
    >>> bool(curve.corrected.estimate >= curve.error.min())
    True
    """
    data, splits = (
        check(X, y, groups, batches, covariates),
        Splits(cv, repeats, as_seed(random_state)),
    )
    whole, (transforms, ours) = Training.of(data), own_parts(classifier)
    if isinstance(ours, NaiveBayes):
        learner = clone(ours).set_params(k=k).learner(data)
        procedure = of_learner(ours, learner, transforms, whole, learner.log_proba_by_size)
        plain = None if transforms else PlainFolds.of(learner, procedure.training, by_size=True)
        return ErrorCurve.of(replace(procedure, plain=plain), learner.sizes, splits, n_jobs)
    bind = partial(procedure_of, whole=whole, named=has_named_columns(X), seed=splits.seed)
    first = bind(classifier)
    names = [name for name in classifier.get_params() if name.split("__")[-1] == "k"]
    if len(names) != 1:
        raise ValueError(
            f"error_curve needs a classifier with one parameter called k, but "
            f"{first.description} has {len(names)}. Put bg.GeneSelector in front of it."
        )
    sizes = check_sizes(k, len(data.genes), resolve())
    variants = [bind(clone(classifier).set_params(**{names[0]: int(size)})) for size in sizes]
    return ErrorCurve.of(
        replace(first, predict=partial(_each, variants), plain=None), sizes, splits, n_jobs
    )


def leaky_error_curve(
    classifier: NaiveBayes,
    X: Any,
    y: Any,
    *,
    k: Any = "auto",
    cv: Any = 10,
    repeats: int = 1,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "ErrorCurve":
    """The biased procedure: choose genes on ALL samples, then cross-validate only the rest.

    The held-out samples have helped to choose the genes, so even pure noise gets a low error. It
    exists to show that bias, as Bréhélin and Major do in "Supervised classification and outliers
    detection in gene expression data". Never report it as performance: use ``error_curve``.
    """
    if not isinstance(classifier, NaiveBayes):
        raise ValueError(f"leaky_error_curve takes a NaiveBayes; got {classifier!r}.")
    data, splits = (
        check(X, y, groups, batches, covariates),
        Splits(cv, repeats, as_seed(random_state)),
    )
    learner, whole = clone(classifier).set_params(k=k).learner(data), Training.of(data)
    everything = whole.with_outliers(learner.settings.outliers)
    learner = replace(learner, settings=_Leaky(**vars(learner.settings), everything=everything))
    procedure = of_learner(classifier, learner, [], whole, learner.log_proba_by_size)
    return ErrorCurve.of(procedure, learner.sizes, splits, n_jobs, leaky=True)


def _each(variants: list[Procedure], fold: Training, test: Indices) -> Predictions:
    predicted, score, known, _ = zip(*(each.predict(fold, test) for each in variants), strict=True)
    return Predictions(np.stack(predicted), np.stack(score), known[0])


@dataclass(frozen=True)
class _Leaky(Settings):
    """Takes the genes from all samples, while densities and temperature are learnt in the fold."""

    everything: Training
    answers: dict[int, Indices] = field(default_factory=dict)

    def ranked(self, problem: Problem, k: int, n_reserves: int, seed: int) -> Indices:
        if k not in self.answers:
            self.answers[k] = super().ranked(self.problem(self.everything), k, n_reserves, seed)
        return self.answers[k]


@result
class ErrorCurve(Result):
    """Cross-validated performance for each number of genes."""

    classifier: str
    method: str
    leaky: bool
    k: Indices
    out_of_fold: OutOfFold
    _sample_ranks: Indices
    _seed: int

    @classmethod
    def of(
        cls,
        procedure: Procedure,
        sizes: Indices,
        splits: Splits,
        n_jobs: int | None,
        leaky: bool = False,
    ) -> "ErrorCurve":
        """Run the folds of a procedure that predicts at each of ``sizes``."""
        data = procedure.training.data
        run, method = procedure.run(splits.folds(data), n_jobs), splits.describe(data)
        return cls(procedure.description, method, leaky, sizes, run, data.design.ranks, splits.seed)

    @property
    def error(self) -> pd.Series:
        """The error, from 0 to 1, by k."""
        errors = self.out_of_fold.losses("error").mean()
        return pd.Series(errors, pd.Index(self.k, name="k"), name="error")

    @property
    def misses(self) -> pd.DataFrame:
        """The share of wrong predictions by sample id (rows) and k, for pairing with other runs."""
        run = self.out_of_fold
        return pd.DataFrame(run.losses("error").values.T, run.tested_ids, self.error.index)

    @property
    def best_k(self) -> int:
        """The smallest k that has the lowest error."""
        return int(self.error.round(12).idxmin())

    @cached_property
    def corrected(self) -> Estimate:
        """The error to expect at ``best_k``, allowing for its choice: estimate, low and high."""
        ranks = self._sample_ranks[self.out_of_fold.tested]
        return corrected_minimum(self.out_of_fold.losses("error"), ranks, "error", self._seed)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By k: error with its 95% interval, balanced error, log loss and Brier score."""
        errors = self.out_of_fold.losses("error")
        intervals = [rate_interval(errors._replace(values=values)) for values in errors.values]
        table = pd.DataFrame(intervals, self.error.index, ["error", "low", "high"])
        return table.assign(**{m: self.out_of_fold.losses(m).mean() for m in LOSSES[1:]})

    def summary(self) -> str:
        lowest = f"Lowest error {self.error.min():.1%}, at k = {self.best_k}."
        if self.leaky:
            doubt = "LEAKY: the genes were chosen on the test samples too. Do not report this."
        else:
            doubt = f"Allowing for that choice, expect {self.corrected:.1%}."
        lines = [f"{self.classifier}; {self.method}.", f"{lowest} {doubt}"]
        return "\n".join(lines + self.out_of_fold.doubts())

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def plot(self, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw error against k. Pass the same axes to a leaky curve to see the two together."""
        from bayesgenes.plots.performance import draw_error_curve

        band = None if self.leaky else self.table[["low", "high"]].to_numpy().T
        default = "leaky: genes chosen on all samples" if self.leaky else "honest"
        return draw_error_curve(self.k, self.error.to_numpy(), band, label or default, ax)
