"""Which estimator of location and scale predicts best on these data."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.deferred import Deferred
from bayesgenes._helpers.results import name_some, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.design.study import check
from bayesgenes.robustness.estimators.classifiers import (
    ESTIMATORS,
    check_classifiers,
    classifiers_for,
)
from bayesgenes.robustness.estimators.contamination import RATES, Injected, Simulated, Study
from bayesgenes.robustness.estimators.contamination_results import ContaminationStudy
from bayesgenes.training.view import Training
from bayesgenes.validation.across import AcrossSets, compare_across
from bayesgenes.validation.comparison import Comparison, compare


def compare_estimators(
    X: Any,
    y: Any = None,
    estimators: Any = ESTIMATORS,
    *,
    k: Any = "auto",
    pooled: bool = True,
    metric: str = "log_loss",
    cv: Any = 10,
    repeats: int = 1,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    study: str = "injected",
    rates: Sequence[float] = RATES,
    checkpoint: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "EstimatorComparison | AcrossSets":
    """Say which way of coping with outliers to use, or that these data cannot tell.

    Each estimator drives a calibrated ``NaiveBayes``, and chooses its own genes inside the same
    folds. The verdict rests on the paired held-out loss, as in ``bayesgenes.compare``. With under
    a hundred samples and few outliers, expect "indistinguishable"; ``.study`` then shows how much
    contamination it would take to part them.

    The methods also differ in what they do with a wild *new* value. Thompson sets it aside and
    Student-t discounts it, but the other robust estimates protect only the training.

    Parameters
    ----------
    X : (samples, genes) DataFrame, array or sparse matrix, on a log scale
        Or several data sets by name, as in ``compare_across``, with no ``y`` or design.
    y : class labels
    estimators : sequence, or mapping from a name
        By default ``ESTIMATORS``: ``"mean-sd"``, ``"thompson"`` (the same after Thompson removal),
        ``"median-mad"``, ``"trimmed"``, ``"huber"`` and ``"student"``. Each can also be a model,
        such as ``plug_in(function)``, which runs without outlier removal; or a ``NaiveBayes``,
        which runs as it is.
    k : int, "auto" or sequence of int
        The number of genes. By default each estimator tunes its own on inner folds.
    pooled : bool
        Whether the plug-ins given by name share one scale between classes, as ``"student"`` does.
    metric : "log_loss", "brier", "error" or "balanced_error"
    cv, repeats, groups, batches, covariates, random_state, n_jobs
        As in ``cross_validate``.
    study : "injected" or "simulated"
        Whether ``.study`` puts errors into X, or into simulated data with its shape and class
        sizes. It runs when it is first read. ``contamination_study`` has more options.
    checkpoint : path, optional
        For several data sets, as in ``compare_across``.
    rates : sequence of float
        The shares of cells that ``.study`` spoils.

    Returns
    -------
    EstimatorComparison, or for several data sets what ``compare_across`` returns

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=300, gross_errors=0.1)
    >>> compare_estimators(data.X, data.y, ["mean-sd", "thompson"], k=30, cv=5).verdict
    "Use 'thompson': it is clearly ahead of 'mean-sd'."
    """
    if study not in ("injected", "simulated"):
        raise ValueError(f'study must be "injected" or "simulated"; got {study!r}.')
    seed = as_seed(random_state)
    classifiers = classifiers_for(estimators, pooled, k=k, random_state=seed)
    if len(classifiers) < 2:
        raise ValueError(f"estimators must hold at least two; got {name_some(classifiers)}.")
    options = {"metric": metric, "cv": cv, "repeats": repeats, "n_jobs": n_jobs}
    design = {"groups": groups, "batches": batches, "covariates": covariates}
    if isinstance(X, Mapping):
        if any(part is not None for part in (y, *design.values())):
            raise ValueError(
                "Several data sets each bring their own y and design. Name the other arguments, "
                "as in estimators=[...]."
            )
        return compare_across(classifiers, X, checkpoint=checkpoint, random_state=seed, **options)
    if checkpoint is not None:
        raise ValueError('checkpoint is for several data sets: pass {"name": (X, y), ...} as X.')
    data = check(X, y, **design)
    check_classifiers(classifiers, data)

    source: Injected | Simulated
    if study == "injected":
        source = Injected(Training.of(data).detached().data)
    else:
        shape = dict(zip(("n_samples", "n_genes"), data.X.shape, strict=True))
        source = Simulated({**shape, "class_shares": np.bincount(data.y).tolist()})
    size = int(k) if isinstance(k, int | np.integer) else None
    plan = Study(source, classifiers, rates, size, seed, n_jobs)

    found = compare(classifiers, X, y, random_state=seed, **options, **design)
    parts = {field.name: getattr(found, field.name) for field in fields(found)}
    return EstimatorComparison(**parts, _study=Deferred(plan.run))


@result
class EstimatorComparison(Comparison):
    """A ``Comparison`` of estimators, with a ``verdict`` and a contamination ``study``."""

    _study: Deferred[ContaminationStudy]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Best first: the metrics, and each one's paired ``difference`` from the winner."""
        return super().table.rename_axis("estimator")

    @property
    def behind(self) -> list[str]:
        """The estimators that are clearly worse than the winner (``p_adjusted`` < 0.05)."""
        close = self.indistinguishable
        return [name for name in self._ranking[1:] if name not in close]

    @property
    def verdict(self) -> str:
        """Which to use, in plain words."""
        close, behind = self.indistinguishable, name_some(self.behind, most=10)
        if not close:
            return f"Use {self.winner!r}: it is clearly ahead of {behind}."
        if not behind:
            return f"These data favour none: all {len(self.runs)} estimators are indistinguishable."
        return (
            f"Use any of {name_some([self.winner, *close], most=10)}, which are indistinguishable "
            f"from the best. Clearly behind: {behind}."
        )

    @property
    def study(self) -> ContaminationStudy:
        """The same estimators under added gross errors. It runs when it is first read."""
        return self._study.get()

    def summary(self) -> str:
        best = self.runs[self.winner]
        expected = "{:.3f} (95% interval {:.3f} to {:.3f})".format(*self.corrected)
        lines = [
            f"{len(self.runs)} estimators, each choosing its own genes; {self.method}.",
            self.verdict,
            f"Lowest {self.metric}: {self.winner!r}, {getattr(best, self.metric):.3f}. Allowing "
            f"for that choice, expect {expected}.",
        ]
        if best.metrics.loc["error", "high"] >= best.baseline:
            lines.append("Its error is not clearly below that of always naming the largest class.")
        return "\n".join([*lines, "See .study for bias and gene recovery under added errors."])
