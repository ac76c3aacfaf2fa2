"""Several classifiers on the same folds, each behind the transform that its model needs."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from sklearn.base import clone

from bayesgenes.analysis.held_out import HeldOut
from bayesgenes.analysis.preparation import require_enough, transform_for, with_reference_genes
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
    reference_genes: Sequence[Hashable],
    metric: str,
    splits: Splits,
    n_jobs: int | None,
) -> tuple[Comparison, list[str]]:
    """Return what ``compare`` gives for pipelines, and the reasons for their transforms."""
    raw = check(data.X, data.y, data.groups)
    require_enough(raw)
    plans, runs, reasons = {}, {}, {}
    for name, classifier in classifiers.items():
        asked, model = with_reference_genes(reference_genes, transform, classifier.model)
        plans[name] = asked, clone(classifier).set_params(model=model).learner(raw)
    for name, (asked, learner) in plans.items():
        chosen, reasons[name] = transform_for(data.X, asked, learner.settings.model)
        runs[name] = HeldOut(raw, chosen, splits, n_jobs).validation(learner, name)
    method = next(iter(runs.values())).method
    comparison = Comparison(metric, method, runs, ids.ranks(raw.samples), splits.seed)
    return comparison, list(dict.fromkeys(reasons.values()))
