"""Is the classifier better than chance? The whole pipeline is run again on shuffled labels."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes._helpers.results import Result, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.splits import Fold, Splits
from bayesgenes.design.study import check
from bayesgenes.models.race import at_once
from bayesgenes.predictors.regression.estimators import outcome_for
from bayesgenes.training.view import Training
from bayesgenes.training.views import Views
from bayesgenes.validation.metrics import metric_of
from bayesgenes.validation.outcomes import as_validation
from bayesgenes.validation.predictions import OutOfFold, check_metric
from bayesgenes.validation.procedures import Procedure, procedure_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def permutation_test(
    classifier: Any,
    X: Any,
    y: Any,
    *,
    n_permutations: int = 199,
    metric: str = "auto",
    cv: Any = 10,
    repeats: int = 1,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "PermutationTest":
    """Test whether a cross-validated loss is lower than labels unrelated to X would give.

    Every permutation chooses genes and calibrates afresh. Where that leaves ample ways to shuffle
    (from about six samples to a fold), and there are no groups or repeats, labels are shuffled
    within the folds, which is as exact and much faster. Otherwise each permutation draws its own.

    Parameters
    ----------
    n_permutations : int
        The p-value is at least 1/(n_permutations + 1).
    metric : "auto", "balanced_error", "error", "log_loss" or "brier"
        ``"auto"`` is the balanced error. Other outcomes have the metrics of ``compare``.
    groups : one id for each sample, optional
        Labels are shuffled within a group that holds several classes, and between whole groups
        that hold one. A group's samples of one class keep a common label.
    batches : one id for each sample, optional
        Labels are shuffled within batches, so that telling batches apart does not count.
    covariates : DataFrame, optional
        Shuffled labels follow these as closely as the real ones do, so the test is of what the
        genes add.

    The other parameters are those of ``cross_validate``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=200)
    >>> bg.permutation_test(bg.NaiveBayes(k=10), data.X, data.y, n_permutations=19, cv=3).p_value
    0.05
    """
    check_count("n_permutations", n_permutations)
    data = check(X, outcome_for(classifier, y), groups, batches, covariates, any_outcome=True)
    splits, outcome, sign = Splits(cv, repeats, as_seed(random_state)), data.design.outcome, 1
    if outcome.categorical:
        check_metric(metric := "balanced_error" if metric == "auto" else metric)
    else:
        metric, sign, _ = metric_of(metric, outcome)
    procedure = procedure_of(classifier, Training.of(data), has_named_columns(X), splits.seed)
    observed, *null = _losses(procedure, splits, metric, n_permutations, n_jobs)
    found = metric, sign * observed, sign * np.array(null), sign
    return PermutationTest(procedure.description, splits.describe(data), *found)


def p_values(observed: Floats | float, null: Floats) -> Floats:
    """Return the share of null values, the observed one included, that are at least as large."""
    smaller = np.searchsorted(np.sort(null), observed - 1e-9 * np.abs(observed))
    return (1 + len(null) - smaller) / (1 + len(null))


@result
class PermutationTest(Result):
    """The ``observed`` loss, the losses under shuffled labels (``null``), and the ``p_value``."""

    classifier: str
    method: str
    metric: str
    observed: float
    null: Floats
    _sign: int = 1  # −1 if a higher metric is better

    @property
    def p_value(self) -> float:
        return float(p_values(-self._sign * self.observed, -self._sign * self.null))

    def summary(self) -> str:
        limit = " (the least possible)" if self.p_value == 1 / (len(self.null) + 1) else ""
        stuck = (self.null == self.observed).all()
        doubt = "\nNo shuffle changed the result: is the design confounded with class?" * int(stuck)
        return (
            f"{self.classifier}; {self.method}.\n{self.metric} {self.observed:.3f}, against "
            f"{self.null.mean():.3f} on average under {len(self.null):,} permutations: "
            f"p = {self.p_value:.3g}{limit}.{doubt}"
        )

    def to_frame(self) -> pd.DataFrame:
        low, high = np.quantile(self.null, [0.025, 0.975])
        null = {"null_mean": self.null.mean(), "null_low": low, "null_high": high}
        return pd.DataFrame(
            {"observed": self.observed, **null, "p_value": self.p_value}, [self.metric]
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the observed loss against those of shuffled labels."""
        from bayesgenes.plots.performance import draw_null

        return draw_null(self.null, self.observed, self.metric.replace("_", " "), ax)


class _Shuffled(NamedTuple):
    """A procedure to run on other labels, with the ``folds`` that all share, if any."""

    procedure: Procedure
    splits: Splits
    metric: str
    folds: list[Fold] | None
    like: list[Training] | None

    def losses(self, labels: Indices, n_jobs: int | None = 1) -> list[float]:
        views = map(self.procedure.training.relabelled, labels)
        labelled = [(view, self.folds or self.splits.folds(view.data)) for view in views]
        return [_loss(run, self.metric) for run in self.procedure.runs(labelled, n_jobs, self.like)]


def _losses(
    procedure: Procedure, splits: Splits, metric: str, n: int, n_jobs: int | None
) -> list[float]:
    """Return the loss under the real labels, and then under each of n shuffles."""
    training, (folds, blocks) = procedure.training, splits.for_shuffles(procedure.training.data)
    labels = Views.of_shuffles(training, n, splits.seed, blocks).labels
    assert labels is not None
    like = list(Views.of_folds(training, folds)) if folds and training.outliers else None
    each = 1
    if procedure.plain:
        each = min(at_once(training, procedure.plain.learner.sizes[-1]), (n + 1) // 2)
        procedure = replace(procedure, plain=procedure.plain.with_race())
    shuffled = _Shuffled(procedure, splits, metric, folds, like)
    observed = shuffled.losses(real := training.design.outcome.codes[None], n_jobs)
    if procedure.plain:  # where no sample is off the scale, the shuffles need not look for one
        unguarded = shuffled._replace(procedure=procedure.unguarded())
        same = np.allclose(unguarded.losses(real, n_jobs), observed, rtol=1e-9)
        shuffled = unguarded if same else shuffled
    batches = np.split(labels, range(each, n, each))
    null = run_tasks(_Shuffled.losses, shuffled, batches, n_jobs, "permutations", each > 1)
    return observed + [loss for batch in null for loss in batch]


def _loss(run: OutOfFold, metric: str) -> float:
    if not run.outcome.categorical:
        return float(metric_of(metric, run.outcome).losses(as_validation(run)).mean())
    check_metric(metric, run)
    return float(run.losses(metric).mean())
