"""Several classifiers on the same folds."""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.splits import Splits
from bayesgenes.design.study import check
from bayesgenes.predictors.regression.estimators import outcome_for
from bayesgenes.training.view import Training
from bayesgenes.validation.cross_validation import CrossValidation, validate
from bayesgenes.validation.intervals import Estimate, interval, paired_difference
from bayesgenes.validation.metrics import metric_of
from bayesgenes.validation.optimism import corrected_minimum
from bayesgenes.validation.predictions import Losses
from bayesgenes.validation.procedures import procedure_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LIMITS = {"auc": (0, 1), "concordance": (0, 1), "r2": (-np.inf, 1)}


def compare(
    classifiers: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    metric: Any = "auto",
    cv: Any = 10,
    repeats: int = 1,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    reference: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "Comparison":
    """Cross-validate classifiers on the same folds, and say whether the best is really better.

    Differences are paired by sample. The winner's own estimate is too good, because it was picked
    for being lowest: report ``corrected``.

    Parameters
    ----------
    classifiers : mapping from a name to one of our classifiers, or any of scikit-learn's
    metric : "auto", "log_loss", "brier", "error", "balanced_error", "auc" or a function
        What ranks them. ``"auto"`` is the log loss, which sees the smallest differences, unless a
        classifier has no probabilities; then it is the error. A function, such as one of
        ``sklearn.metrics``, gets class codes 0, 1, ... and the first of these that it can use: all
        probabilities, those of class 1, or predicted codes. Of two classes, 1 is the one that is
        not the ``reference``. Probabilities are scored within each fold, and predicted codes are
        pooled over each repeat. Higher or lower may be better. A continuous outcome has "r2",
        "mse" and "mae", and survival "concordance" and "brier"; ``"auto"`` is the first.

    The other parameters are those of ``cross_validate``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate()
    >>> candidates = {"one gene": bg.NaiveBayes(k=1), "thirty": bg.NaiveBayes(k=30)}
    >>> bg.compare(candidates, data.X, data.y).winner
    'thirty'
    """
    if not isinstance(classifiers, Mapping) or not classifiers:
        raise ValueError(f"classifiers must map names to classifiers; got {classifiers!r}.")
    if tuples := [name for name in classifiers if isinstance(name, tuple)]:
        raise ValueError(f"Names in classifiers must be text or numbers; got {name_some(tuples)}.")
    y = outcome_for(next(iter(classifiers.values())), y)
    data = check(X, y, groups, batches, covariates, reference, any_outcome=True)
    splits, outcome = Splits(cv, repeats, as_seed(random_state)), data.design.outcome
    measure = None if metric == "auto" and outcome.categorical else metric_of(metric, outcome)
    whole, named = Training.of(data), has_named_columns(X)
    procedures = {n: procedure_of(c, whole, named, splits.seed) for n, c in classifiers.items()}
    folds, runs = splits.folds(data), {}
    for name, procedure in procedures.items():
        try:
            runs[name] = validate(procedure, splits, folds, n_jobs)
        except Exception as error:
            error.add_note(f"This happened while cross-validating {name!r}.")
            raise
    if measure is None:
        known = all(run.out_of_fold.predictions.has_probabilities for run in runs.values())
        measure = metric_of("log_loss" if known else "error", outcome)
    losses = {name: measure.losses(run) for name, run in runs.items()}
    ranks = data.design.ranks[next(iter(runs.values())).out_of_fold.tested]
    method = splits.describe(data)
    return Comparison(measure.name, method, runs, losses, measure.sign, ranks, splits.seed)


@result
class Comparison(Result):
    """Classifiers ranked by ``metric``. ``runs`` holds each one's full cross-validation."""

    metric: str
    method: str
    runs: Mapping[str, CrossValidation]
    _by_name: Mapping[str, Losses]
    _sign: int  # −1 if a higher metric is better
    _sample_ranks: Indices
    _seed: int

    @property
    def winner(self) -> str:
        return self._ranking[0]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Best first: the metrics, and each one's ``difference`` from the winner (see below)."""
        shown = list(self.runs[self.winner].SIGNS)
        rows = [[getattr(self.runs[name], m) for m in shown] for name in self._ranking]
        table = pd.DataFrame(rows, pd.Index(self._ranking, name="classifier"), shown)
        if self.metric not in table:
            table[self.metric] = [self._value(name) for name in self._ranking]
        pairs = self.differences
        behind = pairs[pairs.index.get_level_values("against") == self.winner].droplevel("against")
        table = table.join(behind)
        table.loc[self.winner, ["difference", "low", "high"]] = 0.0
        return table

    @cached_property
    def differences(self) -> pd.DataFrame:
        """For every pair, how far behind the worse one is in ``metric``.

        ``low`` and ``high`` give a 95% interval for that pair alone. ``p_adjusted`` is Holm's
        correction of ``p_value`` over all pairs, and so also allows for picking the winner.
        """
        pairs = [(worse, better) for better, worse in combinations(self._ranking, 2)]
        tests = [
            paired_difference(self._losses(worse), self._losses(better)) for worse, better in pairs
        ]
        index = pd.MultiIndex.from_tuples(pairs, names=["classifier", "against"])
        rows = [[*estimate, p_value] for estimate, p_value in tests]
        table = pd.DataFrame(rows, index, ["difference", "low", "high", "p_value"], dtype=float)
        holm = (table["p_value"].sort_values() * np.arange(len(table), 0, -1)).cummax()
        return table.assign(p_adjusted=holm.clip(upper=1))

    @cached_property
    def corrected(self) -> Estimate:
        """The ``metric`` to expect from the winner, allowing for its having been picked."""
        every = [self._losses(name) for name in self._ranking]
        losses = every[0]._replace(values=np.stack([each.values for each in every]))
        found = corrected_minimum(losses, self._sample_ranks, self.metric, self._seed)
        if self._sign < 0:
            found = Estimate(-found.estimate, -found.high, -found.low)
        return Estimate(*np.clip(found, *_LIMITS.get(self.metric, (-np.inf, np.inf))).tolist())

    @property
    def indistinguishable(self) -> list[str]:
        """The classifiers that are not clearly behind the winner (``p_adjusted`` ≥ 0.05)."""
        p_adjusted = self.differences["p_adjusted"]
        return [name for name in self._ranking[1:] if p_adjusted[name, self.winner] >= 0.05]

    def estimate(self, name: str) -> Estimate:
        """Return one classifier's ``metric`` with its 95% interval, as if it were the only one."""
        losses = self._losses(name)
        return interval(losses._replace(values=self._sign * losses.values), self.metric)

    def summary(self) -> str:
        own, close = self._value(self.winner), self.indistinguishable
        best = "Lowest" if self._sign > 0 else "Highest"
        lines = [
            f"{len(self.runs)} classifier(s); {self.method}.",
            f"{best} {self.metric}: {self.winner!r}, {own:.3f}. Allowing for that choice, "
            f"expect {self.corrected:.3f}.",
        ]
        if close:
            lines.append(f"These data cannot tell it from {name_some(close, most=10)}.")
        elif len(self.runs) > 1:
            lines.append("It is clearly ahead of all the others.")
        return "\n".join(lines + self.runs[self.winner].out_of_fold.doubts())

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each classifier's paired difference from the winner, with its interval."""
        from bayesgenes.plots.performance import draw_differences

        difference, low, high = self.table[["difference", "low", "high"]].to_numpy().T
        return draw_differences(
            self._ranking, difference, low, high, self.metric.replace("_", " "), ax
        )

    @cached_property
    def _ranking(self) -> list[str]:
        return sorted(self.runs, key=lambda name: round(float(self._losses(name).mean()), 12))

    def _losses(self, name: str) -> Losses:
        return self._by_name[name]

    def _value(self, name: str) -> float:
        return self._sign * float(self._losses(name).mean())
