"""Several classifiers on the same folds, each behind the transform that its model needs."""

from collections.abc import Mapping
from typing import Any

from bayesgenes.analysis.held_out import HeldOut
from bayesgenes.analysis.preparation import require_enough, transform_for
from bayesgenes.data import ids
from bayesgenes.data.dataset import Dataset
from bayesgenes.design.study import check
from bayesgenes.predictors.base import Classifier
from bayesgenes.validation.comparison import Comparison
from bayesgenes.validation.splits import Splits


def compare_rivals(
    classifiers: Mapping[str, Classifier],
    data: Dataset,
    transform: Any,
    metric: str,
    splits: Splits,
    n_jobs: int | None,
) -> tuple[Comparison, list[str]]:
    """Return what ``compare`` gives for pipelines, and the reasons for their transforms."""
    raw = check(data.X, data.y, data.groups)
    require_enough(raw)
    learners = {name: classifier.learner(raw) for name, classifier in classifiers.items()}
    runs, reasons = {}, {}
    for name, learner in learners.items():
        chosen, reasons[name] = transform_for(data.X, transform, learner.settings.model)
        runs[name] = HeldOut(raw, chosen, splits, n_jobs).validation(learner, name)
    method = next(iter(runs.values())).method
    comparison = Comparison(metric, method, runs, ids.ranks(raw.samples), splits.seed)
    return comparison, list(dict.fromkeys(reasons.values()))
