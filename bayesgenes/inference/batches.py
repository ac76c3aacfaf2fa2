"""Known batches: whether they are confounded with class, and outliers within them."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chdtri

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.results import name_some
from bayesgenes.inference.blocks import Design, invert, of_difference
from bayesgenes.models.robust_estimates import MedianMAD
from bayesgenes.outliers.thompson import OutlierRule
from bayesgenes.training.view import Training

# Batches are called confounded if they take the first share of the information on a difference,
# and random allocation would rarely (1 in 20) take as much; or if they take the second.
NOTABLE_LOSS, GRAVE_LOSS = 0.1, 0.5


def confounding(training: Training, batches: Indices, names: Any) -> str | None:
    """Say how batches are confounded with class, if they are; raise if they are wholly so."""
    adjusted, null_space, rank = invert(Design(training, batches).complete_gene()[0])
    plain = invert(Design(training, None).complete_gene()[0])[0]
    table = np.zeros((len(names), training.n_classes), int)
    np.add.at(table, (batches, training.y), 1)
    classes = training.data.classes
    pure = [
        f"batch {name_some([names[b]])} holds only {name_some(classes[table[b] > 0])}"
        for b in np.flatnonzero(np.count_nonzero(table, axis=1) == 1)
    ]
    examples = f" ({'; '.join(pure[:3])}{'; ...' if pure[3:] else ''})" if pure else ""
    if not rank:
        raise ValueError(
            f"batches is wholly confounded with class{examples}, so no analysis can tell a class "
            "difference from a batch effect. Run samples of several classes in one batch; or leave "
            "out batches, and read every finding as class or batch."
        )
    lost = {
        (a, b): 1.0
        if of_difference(null_space, a, b) > 1e-6
        else 1 - float(of_difference(plain, a, b) / of_difference(adjusted, a, b))
        for a, b in combinations(range(training.n_classes), 2)
    }
    pair = max(lost, key=lost.__getitem__)
    by_chance = chdtri(max(len(names) - 1, 1), 0.05) / len(training.y)
    if lost[pair] < min(max(NOTABLE_LOSS, by_chance), GRAVE_LOSS):
        return None
    first, second = (name_some([classes[c]]) for c in pair)
    cost = (
        f"{first} and {second} cannot be compared at all"
        if lost[pair] == 1
        else f"{lost[pair]:.0%} of the information on {first} against {second} is lost"
    )
    return (
        f"batches is partly confounded with class{examples}: {cost}. Only differences within "
        "batches count as evidence."
    )


@dataclass(frozen=True, eq=False)
class WithinBatches:
    """An outlier rule applied to distances from each batch's median, which ignores the class.

    On the values themselves, a small shifted batch would be dropped whole, and large batch effects
    would hide real errors.
    """

    rule: OutlierRule
    batches: Indices

    def __call__(self, X: Floats, y: Indices) -> Mask:
        centred = np.full(X.shape, np.nan)
        for batch in np.unique(self.batches):
            rows = self.batches == batch
            centred[rows] = X[rows] - MedianMAD().estimate(X[rows])[0]
        # A median's own distance is 0 by construction, and would make the others look extreme.
        centred[centred == 0] = np.nan
        mask, plainly = self.rule(centred, y), self.rule(X, y)
        # A class that is rare in its batch stands out from the median in just its markers. So most
        # of a batch's class is dropped only if it is extreme without centring too.
        cells = self.batches * (y.max() + 1) + y
        for cell in np.unique(cells):
            rows = cells == cell
            few = 2 * mask[rows].sum(axis=0) < np.isfinite(X[rows]).sum(axis=0)
            mask[rows] &= few | plainly[rows]
        return mask
