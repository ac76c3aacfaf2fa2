"""What a score of gene sets must supply, and what it may supply to be faster.

A scoring is any object with ``bind(training, fit) -> objective``, and an objective is any callable
from gene positions to a number. The base classes here only fill in defaults.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.training.view import Training

NO_GENES = np.empty(0, np.intp)


class Objective(ABC):
    """A score bound to one training set. Larger is better, and NaN means "never choose this".

    Attributes
    ----------
    per_gene : (genes,) or None
        For an additive score, the values whose sum over a set is the set's score.
    predictive : callable or None
        ``predictive(genes)`` is for classifiers to use in place of the model's densities. It
        returns an object with ``genes`` and ``log_joint(X_new, used)``.
    log_null : float or None
        The log evidence of the empty set, if it is not the sum of the fit's ``log_null``.
    forced : positions of the genes that every set holds without a search choosing them
    allowed : (genes,) which may be chosen, or None for all
    telling : positions of genes that may be chosen even if their values cannot be compared
    """

    per_gene: Floats | None = None
    predictive: Any = None
    log_null: Any = None
    forced: Indices = NO_GENES
    allowed: Mask | None = None
    telling: Indices = NO_GENES

    @abstractmethod
    def __call__(self, genes: Indices) -> float:
        """Return the score of a set, which may be empty."""

    def gains(self, genes: Indices, candidates: Indices) -> Floats:
        """Return how much adding each candidate to ``genes`` would raise the score."""
        base = self(genes)
        return np.array([self(np.append(genes, gene)) - base for gene in candidates], dtype=float)

    def most_gains(self, genes: Indices) -> Floats | None:
        """Return, if it is quick, a bound that the gain of each of all genes cannot pass."""
        return None

    def by_size(self, sizes: Indices) -> Floats:
        """Return what an additive score adds to the sum of ``per_gene``, by the size of the set."""
        return np.zeros(len(sizes))

    @property
    def incremental(self) -> bool:
        """Whether ``gains`` is its own, and so faster than scoring each set afresh."""
        return getattr(self.gains, "__func__", None) is not Objective.gains


class Scoring(ABC):
    """How good a gene set is.

    Attributes
    ----------
    additive : whether a set's score is a sum over its genes, so that the top k are the best set
    log_probability : whether the score is a log probability, to which a log prior can be added
    is_evidence : whether it is log p(Data | Model), less that of the empty set
    fits_design : whether ``bind`` allows for ``training.design`` itself, or reads only the fit. If
        not, it is given values from which batches, covariates and pairs have been removed.
    predicts : whether it is given the samples as a classifier reads them, with repeats unmerged
    needs_classes : whether it is refused for a continuous or survival outcome
    genewise : whether ``bind`` can do without ``training.X``, all genes in one array
    calibrated : whether its ``predictive`` needs no temperature
    search : the name of the search that ``"auto"`` means, or None to go by ``additive``
    """

    additive: ClassVar[bool] = False
    log_probability: ClassVar[bool] = False
    is_evidence: ClassVar[bool] = False
    fits_design: ClassVar[bool] = False
    predicts: ClassVar[bool] = False
    needs_classes: ClassVar[bool] = False
    genewise: ClassVar[bool] = False
    calibrated: ClassVar[bool] = False
    search: ClassVar[str | None] = None

    @property
    def plain(self) -> "Scoring":
        """The scoring without any prior knowledge that is wrapped round it."""
        return self

    @property
    def n_forced(self) -> int:
        """How many genes every set holds: the least k that makes sense."""
        return 0

    def for_model(self, model: Any) -> "Scoring":
        """Return the scoring to use with this model, or raise if the two make no sense together."""
        return self

    def for_training(self, training: Training) -> "Scoring":
        """Return the scoring to bind to a view of these samples, which have their whole design."""
        return self

    @abstractmethod
    def bind(self, training: Training, fit: Any) -> Objective:
        """Return the objective for one training set and the model's fit to it."""


class Additive(Objective):
    """The sum of one value for each gene in the set."""

    per_gene: Floats

    def __init__(self, per_gene: Floats, telling: Indices = NO_GENES) -> None:
        self.per_gene, self.telling = per_gene, telling

    def __call__(self, genes: Indices) -> float:
        return float(self.per_gene[np.asarray(genes, dtype=np.intp)].sum())

    def gains(self, genes: Indices, candidates: Indices) -> Floats:
        return self.per_gene[candidates]
