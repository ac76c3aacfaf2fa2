"""What a member of the average is given, and what it returns.

A member is any object with ``rules(pooled) -> Rules``. Its log likelihood is a weighted sum of
readings of the genes, so the whole average folds into one rule that can be explained and saved.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import best
from bayesgenes.predictors.average.factors import Adjusted


class Rules(NamedTuple):
    """Coefficients for each reading of a gene, or None for a reading that is not used.

    Each is (variants, classes, genes), and may stop short of the pool's last gene. The variants,
    such as sizes or penalties, are weighed separately, and must be as many in every fold.

    Attributes
    ----------
    densities : for the model's log densities
    deviations : for the distances from halfway to each class mean, with the factors taken out
    scores : for the winsorised standard scores
    observed : for 1, if the gene has a value
    """

    densities: Floats | None = None
    deviations: Floats | None = None
    scores: Floats | None = None
    observed: Floats | None = None

    @classmethod
    def linear(cls, slopes: Floats, intercepts: Floats) -> "Rules":
        """Return the log likelihoods ``intercepts`` + ``slopes`` · scores.

        Intercepts are (variants, classes), and leave out the class priors. Each is shared among
        the genes by the size of their slopes, so that a missing gene takes its part away.
        """
        total = np.abs(slopes).sum(axis=-1, keepdims=True)
        shares = np.abs(slopes) / np.where(total > 0, total, 1.0)
        return cls(scores=slopes, observed=intercepts[..., None] * shares)


@dataclass(frozen=True, eq=False)
class Pooled:
    """The training samples in the pool's genes, best first by the model's own score.

    Attributes
    ----------
    y : (samples,) class codes
    class_counts : (classes,) which may hold 0 in a fold
    sizes : numbers of genes that about treble from 1 to the whole pool, the same in every fold
    scores : (samples, genes) standard scores, winsorised at 2.5, and 0 if missing or dropped
    adjusted : class ``offsets`` and ``residuals``, with the shared factors taken out
    """

    y: Indices
    class_counts: Indices
    sizes: Indices
    scores: Floats
    adjusted: Adjusted

    @cached_property
    def by_adjusted(self) -> list[Indices | slice]:
        """For each size, the best genes by their adjusted F statistic."""
        offsets, counts, sizes = self.adjusted.offsets, self.class_counts, self.sizes
        between = counts @ (offsets - counts @ offsets / counts.sum()) ** 2
        n = len(between)
        order = best(between, int(sizes[sizes < n].max(initial=1)), lambda: np.arange(n))
        # The largest size needs no ranking, which saves most of the copying.
        return [order[:k] if k < n else slice(None) for k in sizes]


class Member(ABC):
    """A family of classifiers for ``ModelAverage`` to weigh.

    Attributes
    ----------
    name : its ``kind`` in ``member_weights_``
    reads_counts : whether it allows for library sizes. If not, a model of counts leaves it out.
    """

    name: ClassVar[str]
    reads_counts: ClassVar[bool] = False

    @abstractmethod
    def rules(self, pooled: Pooled) -> Rules:
        """Learn from these samples alone. The scale of a rule does not matter: it is tempered."""
