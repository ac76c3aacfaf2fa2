"""Has the classifier learnt classes or batches?"""

from typing import Any, NamedTuple

import numpy as np

from bayesgenes.data.dataset import Dataset
from bayesgenes.design.study import Checked
from bayesgenes.validation.cross_validation import cross_validate
from bayesgenes.validation.intervals import Estimate

# More batches than this are held out several at a time.
MOST_BATCH_FOLDS = 10


class BatchCheck(NamedTuple):
    """Whether the classifier has learnt classes or batches.

    Attributes
    ----------
    baseline : the error of predicting the largest class of each sample's own batch
    error : the error on batches that were held out whole; None if no batch can be spared. For
        another outcome it is R² or C, and there is no baseline.
    """

    baseline: float
    error: Estimate | None


def across_batches(classifier: Any, data: Dataset, raw: Checked, **work: Any) -> BatchCheck | None:
    if (batches := raw.design.batches) is None:
        return None
    y, units = raw.y, np.arange(len(raw.y)) if raw.groups is None else raw.groups
    counts = np.zeros((batches.max() + 1, len(raw.classes)))
    np.add.at(counts, (batches, y), 1)
    baseline, folds, part = (
        float(1 - counts.max(axis=1).sum() / len(y)),
        [],
        batches % MOST_BATCH_FOLDS,
    )
    for held in np.unique(part):
        train = ~np.isin(units, units[part == held])
        sizes = [len(set(units[train & (y == c)])) for c in range(counts.shape[1])]
        # A class that the other batches cannot teach would be missed by any method.
        test = (part == held) & (np.array(sizes)[y] >= 2)
        if test.any() and sum(size >= 2 for size in sizes) >= min(len(sizes), 2):
            folds.append((train, test))
    baseline = baseline if raw.design.outcome.categorical else np.nan
    if not folds:
        return BatchCheck(baseline, None)
    run = cross_validate(classifier, data.X, data.y, cv=folds, **data.design, **work)
    return BatchCheck(baseline, run.performance)
