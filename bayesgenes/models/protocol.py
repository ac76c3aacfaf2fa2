"""What a model must supply, and what it may supply to be faster or to be stored.

A model is any object with ``fit(training) -> Fit``, and a fit is any object with ``log_bf`` and
``log_density``. The base classes here only fill in defaults.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.training.view import Training


class Predictive(ABC):
    """The distribution of some genes in a new sample of each class, as plain arrays."""

    genes: Indices

    @abstractmethod
    def log_density(self, X_new: Floats) -> Floats:
        """Return (samples, classes, len(genes)) log densities, and 0 for NaN.

        ``X_new`` has all the columns of the training matrix. Read it as ``X_new[:, genes]``: in a
        fold it is a view that copies only what is asked for.
        """


class Fit(ABC):
    """A model's view of one training set.

    Attributes
    ----------
    log_bf : (genes,) or None
        Log Bayes factor of "depends on the class" against "does not"; 0 for a gene that is
        constant or observed in under two classes. None if the model has no marginal likelihood.
    log_null : (genes,), optional
        Log marginal likelihood under "does not". ``log_evidence`` needs it.
    location, scale : (classes, genes), optional
        Estimates for the g-score, which otherwise uses means and standard deviations.
    """

    log_bf: Floats | None = None

    @abstractmethod
    def predictive(self, genes: Indices) -> Predictive:
        """Return what predicting from these genes needs."""

    def log_density(self, X_new: Floats, genes: Indices) -> Floats:
        """Return (samples, classes, len(genes)) predictive log densities, and 0 for NaN."""
        return self.predictive(genes).log_density(X_new)


class Model(ABC):
    """How one gene is distributed in a class.

    Attributes
    ----------
    has_evidence : whether fits have Bayes factors. If not, ``scoring="auto"`` is the g-score.
    drops_outliers : whether ``outliers="auto"`` is Thompson's test. Robust models leave it off.
    expects_counts : whether raw counts are the right input.
    """

    has_evidence: ClassVar[bool] = True
    drops_outliers: ClassVar[bool] = False
    expects_counts: ClassVar[bool] = False

    @abstractmethod
    def fit(self, training: Training) -> Fit:
        """Learn from the training samples alone."""


@dataclass(frozen=True, eq=False)
class UsersPredictive(Predictive):
    """The predictive of a fit that supplies only ``log_density``."""

    genes: Indices
    fit: Any

    def log_density(self, X_new: Floats) -> Floats:
        X_new = np.asarray(X_new)
        density = np.asarray(self.fit.log_density(X_new, self.genes), dtype=float)
        if density.ndim != 3 or density.shape[::2] != (len(X_new), len(self.genes)):
            raise ValueError(
                "The model's log_density(X_new, genes) must have shape (samples, classes, "
                f"len(genes)), here ({len(X_new)}, classes, {len(self.genes)}); got "
                f"{density.shape}. Do not sum over the genes."
            )
        return np.where(np.isnan(X_new[:, None, self.genes]), 0.0, density)


def predictive_of(fit: Any, genes: Indices) -> Predictive:
    return fit.predictive(genes) if hasattr(fit, "predictive") else UsersPredictive(genes, fit)
