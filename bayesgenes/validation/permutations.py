"""Is the classifier better than chance? The whole pipeline is run again on shuffled labels."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgenes._helpers import folds
from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes._helpers.results import Result, result
from bayesgenes._helpers.seeds import RandomState, as_seed, stream
from bayesgenes.design.study import check, check_factor
from bayesgenes.training.view import Training
from bayesgenes.validation.predictions import check_metric
from bayesgenes.validation.runners import Runner, bind
from bayesgenes.validation.splits import Splits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PERMUTATION_STREAM = 4


def permutation_test(
    classifier: Any,
    X: Any,
    y: Any,
    *,
    n_permutations: int = 199,
    metric: str = "balanced_error",
    cv: Any = 10,
    repeats: int = 1,
    groups: Any = None,
    batches: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "PermutationTest":
    """Test whether a cross-validated loss is lower than labels unrelated to X would give.

    Every permutation draws its folds, drops outliers, chooses genes and calibrates afresh.

    Parameters
    ----------
    n_permutations : int
        The p-value is at least 1/(n_permutations + 1).
    metric : "balanced_error", "error", "log_loss" or "brier"
    groups : one id for each sample, optional
        Labels are shuffled within a group that holds several classes, and between whole groups
        that hold one. A group's samples of one class keep a common label.
    batches : one id for each sample, optional
        Labels are shuffled within batches, so that telling batches apart does not count.

    The other parameters are those of ``cross_validate``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=200)
    >>> bg.permutation_test(bg.NaiveBayes(k=10), data.X, data.y, n_permutations=19, cv=3).p_value
    0.05
    """
    check_count("n_permutations", n_permutations)
    check_metric(metric)
    data, splits = check(X, y, groups), Splits(cv, repeats, as_seed(random_state))
    strata = None if batches is None else check_factor(X, batches, data.samples, "batches")[0]
    runner = bind(classifier, data, X, splits.seed)
    statistic, training = partial(_loss, runner, splits, metric), runner.training
    observed = statistic(training, n_jobs)
    null = under_permutations(statistic, training, strata, n_permutations, splits.seed, n_jobs)
    return PermutationTest(runner.description, splits.describe(training), metric, observed, null)


def under_permutations(
    statistic: Callable[[Training], Any],
    training: Training,
    batches: Indices | None,
    n_permutations: int,
    seed: int,
    n_jobs: int | None,
) -> Floats:
    """Return a statistic of the training data for each of some shuffles of its labels."""
    one = partial(_permuted_statistic, statistic, batches, seed)
    return np.array(run_tasks(one, training, range(n_permutations), n_jobs, "permutations"))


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

    @property
    def p_value(self) -> float:
        return float(p_values(-self.observed, -self.null))

    def summary(self) -> str:
        limit = " (the least possible)" if self.p_value == 1 / (len(self.null) + 1) else ""
        stuck = (self.null == self.observed).all()
        doubt = "\nNo shuffle changed the result: are batches confounded with class?" * int(stuck)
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


def _loss(
    runner: Runner, splits: Splits, metric: str, training: Training, n_jobs: int | None = 1
) -> float:
    run = runner.run(splits.folds(training), n_jobs, training)
    check_metric(metric, run)
    return float(run.losses(metric).mean())


def _permuted_statistic(
    statistic: Callable[[Training], Any],
    batches: Indices | None,
    seed: int,
    training: Training,
    index: int,
) -> Any:
    rng = stream(seed, _PERMUTATION_STREAM, index)
    labels = folds.permuted(training.y, training.groups, batches, training.sample_ranks, rng)
    return statistic(training.relabelled(labels))
