"""Error against the number of genes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.results import Result, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.classifiers.naive_bayes import NaiveBayes, NaiveLearner, check_sizes
from bayesgenes.data.matrix import Checked, check
from bayesgenes.scores.problem import Problem
from bayesgenes.search.protocol import Found
from bayesgenes.selection.settings import Settings, resolve
from bayesgenes.training import Training
from bayesgenes.validation.intervals import Estimate, rate_interval
from bayesgenes.validation.optimism import corrected_minimum
from bayesgenes.validation.predictions import LOSSES, Outcome, OutOfFold
from bayesgenes.validation.runners import OurRunner, Runner, bind, is_ours
from bayesgenes.validation.splits import Fold, Splits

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
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "ErrorCurve":
    """Cross-validate a classifier at every number of genes in ``k``, on the same folds.

    Each point equals ``cross_validate`` at that k. For ``NaiveBayes`` with a nested search (top-k
    or greedy) the whole curve costs about as much as one point. Any other classifier must have
    exactly one parameter called ``k``, as a pipeline with a selector has, and is refitted for
    each. The curve's minimum is too low an estimate: report ``corrected``.

    The other parameters are those of ``cross_validate``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.datasets.leukemia()
    >>> curve = bg.error_curve(bg.NaiveBayes(), data.X, data.y, k=range(1, 51))
    >>> bool(curve.corrected.estimate >= curve.error.min())
    True
    """
    data, splits = check(X, y, groups), Splits(cv, repeats, as_seed(random_state))
    if isinstance(classifier, NaiveBayes) and is_ours(classifier):
        runner: _SizesRunner | _RefittingRunner = _SizesRunner(classifier, k, data)
    else:
        runner = _RefittingRunner(classifier, k, data, X, splits.seed)
    return _curve(runner, splits, n_jobs, leaky=False)


def leaky_error_curve(
    classifier: NaiveBayes,
    X: Any,
    y: Any,
    *,
    k: Any = "auto",
    cv: Any = 10,
    repeats: int = 1,
    groups: Any = None,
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
    data, splits = check(X, y, groups), Splits(cv, repeats, as_seed(random_state))
    runner = _SizesRunner(classifier, k, data)
    learner, training = runner.learner, runner.training
    search = _LeakySearch(learner.settings, training, learner.seed)
    runner.learner = replace(learner, settings=replace(learner.settings, search=search))
    return _curve(runner, splits, n_jobs, leaky=True)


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

    @property
    def error(self) -> pd.Series:
        """The error, from 0 to 1, by k."""
        errors = self.out_of_fold.losses("error").mean()
        return pd.Series(errors, pd.Index(self.k, name="k"), name="error")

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
            doubt = (
                "Allowing for that choice, expect {:.1%} (95% interval {:.1%} to {:.1%})."
            ).format(*self.corrected)
        return f"{self.classifier}; {self.method}.\n{lowest} {doubt}"

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def plot(self, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw error against k. Pass the same axes to a leaky curve to see the two together."""
        from bayesgenes._helpers.drawing.performance import draw_error_curve

        band = None if self.leaky else self.table[["low", "high"]].to_numpy().T
        default = "leaky: genes chosen on all samples" if self.leaky else "honest"
        return draw_error_curve(self.k, self.error.to_numpy(), band, label or default, ax)


def _curve(runner: Any, splits: Splits, n_jobs: int | None, leaky: bool) -> ErrorCurve:
    training = runner.training
    run = runner.run(splits.folds(training), n_jobs)
    method, ranks = splits.describe(training), training.sample_ranks
    return ErrorCurve(runner.description, method, leaky, runner.sizes, run, ranks, splits.seed)


class _SizesRunner(OurRunner):
    learner: NaiveLearner

    def __init__(self, classifier: NaiveBayes, k: Any, data: Checked) -> None:
        learner = clone(classifier).set_params(k=k).learner(data)
        super().__init__(learner, type(classifier).__name__, data, None)
        self.sizes = learner.sizes

    def predict(self, training: Training, fold: Fold) -> Outcome:
        learnt_from, X_new = training.without(fold.left_out), training.raw(fold.test)
        return Outcome.of(self.learner.log_proba_by_size(learnt_from, X_new))


class _RefittingRunner(Runner):
    def __init__(self, classifier: Any, k: Any, data: Checked, X: Any, seed: int) -> None:
        first = bind(classifier, data, X, seed)
        names = [name for name in classifier.get_params() if name.split("__")[-1] == "k"]
        if len(names) != 1:
            raise ValueError(
                f"error_curve needs a classifier with one parameter called k, but "
                f"{first.description} has {len(names)}. Put bg.GeneSelector in front of it."
            )
        self.sizes = check_sizes(k, len(data.genes), resolve())
        variants = (clone(classifier).set_params(**{names[0]: int(size)}) for size in self.sizes)
        self.runners = [bind(variant, data, X, seed) for variant in variants]
        self.training, self.description = first.training, first.description

    def predict(self, training: Training, fold: Fold) -> Outcome:
        predicted, score, known = zip(
            *(r.predict(training, fold) for r in self.runners), strict=True
        )
        return Outcome(np.stack(predicted), np.stack(score), known[0])


@dataclass
class _LeakySearch:
    """Ignores the fold that it is given, and answers from all the samples."""

    settings: Settings
    everything: Training
    seed: int
    answers: dict[range, Found] = field(default_factory=dict)
    random = False

    @property
    def nested(self) -> bool:
        return self.settings.nested

    def __call__(self, objective: Problem, sizes: range, rng: Any) -> Found:
        if sizes not in self.answers:
            whole = self.settings.problem(self.everything, self.settings.model.fit(self.everything))
            self.answers[sizes] = self.settings.find(whole, sizes, self.seed)
        return self.answers[sizes]
