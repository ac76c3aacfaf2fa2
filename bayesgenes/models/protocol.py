"""What a model must supply, and what it may supply to be faster or to be stored.

A model is any object with ``fit(training) -> Fit``, and a fit is any object with ``log_bf`` and
``log_density``. The base classes here only fill in defaults.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.protocols import completed
from bayesgenes.models.normal_evidence import NormalEvidence
from bayesgenes.training.estimates import Estimates
from bayesgenes.training.evidence import for_evidence
from bayesgenes.training.states import States, states_of
from bayesgenes.training.view import Training
from bayesgenes.training.views import Views


class Predictive(ABC):
    """The distribution of some genes in a new sample of each class, as plain arrays."""

    genes: Indices

    @abstractmethod
    def log_density(self, X_new: Floats) -> Floats:
        """Return (samples, classes, len(genes)) log densities; for NaN, as a rule, 0.

        ``X_new`` has all the columns of the training matrix. Read it as ``X_new[:, genes]``: in a
        fold it is a view that copies only what is asked for.
        """

    def expects(self, X_new: Floats) -> Mask | None:
        """Return which (samples, len(genes)) values it reads even if they fit no class, if any."""
        return None

    @property
    def reads(self) -> Indices | slice:
        """The columns of ``X_new`` that it reads."""
        return self.genes


class Fit:
    """A model's view of one training set. It needs ``log_density`` or ``predictive``.

    Attributes
    ----------
    log_bf : (genes,) or None
        Log Bayes factor of "depends on the class" against "does not"; 0 for a gene that is
        constant or observed in under two classes. None if the model has no marginal likelihood.
    log_null : (genes,) or None
        Log marginal likelihood under "does not". ``log_evidence`` needs it.
    location, scale : (classes, genes) or None
        Estimates for the g-score, which otherwise uses means and standard deviations.
    explains_gaps : bool
        Whether ``log_bf`` and the densities already weigh which values are missing.
    """

    log_bf: Any = None
    log_null: Any = None
    location: Any = None
    scale: Any = None
    explains_gaps: bool = False

    def predictive(self, genes: Indices) -> Predictive:
        """Return what predicting from these genes needs."""
        return UsersPredictive(genes, self)

    def log_density(self, X_new: Floats, genes: Indices) -> Floats:
        """Return (samples, classes, len(genes)) predictive log densities, and 0 for NaN."""
        if isinstance(predictive := self.predictive(genes), UsersPredictive):
            raise ValueError("This fit has no log_density(X_new, genes), so it cannot predict.")
        return predictive.log_density(X_new)

    def left_out_log_odds(self, training: Training, wrong: Indices) -> Floats | None:
        """Return what ``Model.refit`` without each sample in turn would give, if that is quicker.

        ``wrong`` is (rivals, classes): the classes to set against each. The result is the (genes,
        rivals, samples) log density of a rival less that of the sample's own class, and 0 for NaN.
        """
        return None

    def normal_evidence(self, training: Training) -> NormalEvidence | None:
        """Describe ``log_bf`` if it is a normal model's. q-values then learn the effect scale."""
        return None


class Model(ABC):
    """How one gene is distributed in a class.

    Attributes
    ----------
    has_evidence : whether fits have Bayes factors. If not, ``scoring="auto"`` is the g-score.
    drops_outliers : whether ``outliers="auto"`` is Thompson's test. Robust models leave it off.
    expects_counts : whether raw counts are the right input.
    pools_spread : whether it takes the classes to share one spread. Probabilities and intervals
        then allow for a small class that varies more.
    fits_design : whether ``fit`` allows for ``training.design`` itself. If not, it is given
        values from which batches, covariates and pairs have been removed.
    needs_classes : whether it is refused for a continuous or survival outcome
    genewise : whether ``fit`` can do without ``training.X``, all genes in one array.
    effect_scale, variance_prior : as in ``Gaussian``. They are the prior of ``contrast`` and
        ``min_effect``, and of the linear members of ``ModelAverage``.
    """

    has_evidence: ClassVar[bool | None] = True
    drops_outliers: ClassVar[bool] = False
    expects_counts: ClassVar[bool] = False
    pools_spread: ClassVar[bool] = False
    fits_design: ClassVar[bool] = False
    needs_classes: ClassVar[bool] = True
    genewise: ClassVar[bool] = True
    effect_scale: float = 1.0
    variance_prior: Any = "learnt"

    @abstractmethod
    def fit(self, training: Training) -> Fit:
        """Learn from the training samples alone."""

    def estimates(self, training: Training, fit: Fit) -> Estimates:
        """Return the class means for the table of effects. By default, with Welch's intervals."""
        moments = training.moments
        return Estimates.of(moments.mean, moments.variance(), moments, pooled=False)

    def favour(self, training: Training, fit: Fit) -> Floats | float:
        """Return what each gene's own prior adds to ``log_bf``, for probabilities and q-values."""
        return 0.0

    def refit(self, fit: Fit, training: Training, rows: Indices) -> Fit:
        """Return the fit without some samples, of which only the densities will be used."""
        return fitted(self, training.without(rows))

    def tuner(self, fit: Fit, training: Training, k: int) -> Callable[[Training], Fit] | None:
        """Return a quicker way, if any, to fit the folds that only tune a classifier of k genes.

        Only ``log_bf`` and the best genes' densities are used, so it may be −inf for genes far
        from the top. The folds may take over what ``fit`` has learnt of ``training`` across genes,
        or blind to class. There is no design.
        """
        return None

    def log_bfs(self, views: Views) -> Iterator[Floats]:
        """Yield the evidence of values and states in each view; −inf where a gene has none."""
        for view in views:
            fit = fitted(self, seen := seen_by(self, view))
            log_bf = np.where(seen.comparable(), fit.log_bf, -np.inf)
            yield states_for(fit, seen).added_to(log_bf)


def seen_by(model: Model, training: Training) -> Training:
    """Return what a model weighs evidence on: repeats merged, and the design fitted or removed."""
    merged = training.merged(add=model.expects_counts)
    return merged if model.fits_design else for_evidence(merged, model.expects_counts)


def states_for(fit: Fit, training: Training) -> States:
    """Return the evidence of the gaps and outliers that a fit has left out."""
    states = states_of(training)
    return states._replace(log_bf=states.log_bf * [[0], [1], [1]]) if fit.explains_gaps else states


def fitted(model: Model, training: Training) -> Fit:
    """Fit a model, and give its fit every member of the protocol."""
    return completed(model.fit(training), Fit)


@dataclass(frozen=True, eq=False)
class UsersPredictive(Predictive):
    """The predictive of a fit that supplies only ``log_density``."""

    genes: Indices
    fit: Any

    @property
    def reads(self) -> slice:
        return slice(None)

    def log_density(self, X_new: Floats) -> Floats:
        X_new = np.asarray(X_new)
        density = np.asarray(self.fit.log_density(X_new, self.genes), dtype=float)
        if density.ndim != 3 or density.shape[::2] != (len(X_new), len(self.genes)):
            raise ValueError(
                "The model's log_density(X_new, genes) must have shape (samples, classes, "
                f"len(genes)), here ({len(X_new)}, classes, {len(self.genes)}); got "
                f"{density.shape}. Do not sum over the genes."
            )
        gaps = np.isnan(X_new[:, None, self.genes])
        unmeant = np.isnan(density)
        if not self.fit.explains_gaps and np.any(gaps & ~unmeant & (density != 0)):
            unmeant |= self._taken_for_a_value(X_new.shape[1])
        return np.where(gaps & unmeant, 0.0, density)

    def _taken_for_a_value(self, n_columns: int) -> Mask:
        """Tell, by gene, whether NaN merely falls through a comparison, or is replaced by 0."""

        def at(value: float) -> Floats:
            return np.asarray(self.fit.log_density(np.full((1, n_columns), value), self.genes))[0]

        gap, same = at(np.nan), np.zeros(len(self.genes), bool)
        for value in (-np.inf, 0.0, np.inf):
            with suppress(ValueError, IndexError), np.errstate(all="ignore"):  # outside its range
                same |= (at(value) == gap).all(axis=0)
        return same
