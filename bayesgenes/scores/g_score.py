"""The signal-to-noise ratio of Golub and colleagues."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.moments import Moments
from bayesgenes.scores.protocol import Additive, Scoring
from bayesgenes.training.view import Training


@dataclass(frozen=True)
class GScore(Scoring):
    """|m₀ − m₁| / (s₀ + s₁) for each gene, summed over the set.

    The locations m and scales s are the model's own if it has them (plug-in estimates, ``student``
    and ``counts``), and otherwise means and standard deviations. With more classes, the score is
    the mean over pairs of classes, weighted by the product of their sizes so that the noise of a
    tiny class cannot decide it.
    """

    name: ClassVar[str] = "g-score"
    additive: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = True
    genewise: ClassVar[bool] = True

    def bind(self, training: Training, fit: Any) -> Additive:
        moments = training.moments
        location, scale = location_and_scale(fit, moments)
        total, pairs = np.zeros(training.n_genes), np.zeros(training.n_genes)
        for a, b in combinations(range(training.n_classes), 2):
            weight = moments.count[a] * moments.count[b]
            ratio = np.abs(location[a] - location[b]) / (scale[a] + scale[b])
            total += np.where(weight > 0, weight * ratio, 0)
            pairs += weight
        return Additive(total / np.maximum(pairs, 1))


def location_and_scale(fit: Any, moments: Moments) -> tuple[Floats, Floats]:
    """Return the fit's own estimates by class and gene, or else means and standard deviations."""
    if fit.location is not None and fit.scale is not None:
        return fit.location, fit.scale
    return moments.mean, moments.floored(np.sqrt(moments.variance()))


def own_merit(training: Training, fit: Any) -> Floats:
    """Return each gene's log Bayes factor, or its g-score if the model has none."""
    return GScore().bind(training, fit).per_gene if fit.log_bf is None else fit.log_bf
