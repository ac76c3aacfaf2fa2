"""A learner turns any ``Training``, whole or a fold, into a frozen predictor."""

from abc import ABC, abstractmethod

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.inference.settings import Settings
from bayesgenes.predictors.calibration import class_priors, log_posterior
from bayesgenes.predictors.scale import Scale, Witnesses
from bayesgenes.training.adjustment import Adjustment, read
from bayesgenes.training.view import New, Training


class Predictor(ABC):
    """All that predicting needs, as plain arrays. ``X_new`` has all the training columns.

    Attributes
    ----------
    priors : (classes,) class probabilities before any gene is seen
    adjustment : for batches and covariates. The methods that take ``X_new`` take it adjusted.
    """

    priors: Floats
    adjustment: Adjustment | None

    @property
    @abstractmethod
    def genes(self) -> Indices:
        """The genes that it reads, most important first."""

    @property
    def n_chosen(self) -> int:
        """How many of ``genes`` new data must have. The others are reserves."""
        return len(self.genes)

    @abstractmethod
    def log_likelihood(self, X_new: Floats) -> Floats:
        """Return (samples, classes) calibrated log likelihoods, up to a constant per sample."""

    @abstractmethod
    def contributions(self, X_new: Floats) -> Floats:
        """Return (samples, classes, genes) terms that add up to ``log_likelihood``."""

    @abstractmethod
    def set_aside(self, X_new: Floats) -> Mask:
        """Return which (samples, genes) values fit no class, and are ignored."""

    def log_proba(self, new: New) -> Floats:
        X_new, log_odds = read(self.adjustment, new)
        return log_posterior(self.log_likelihood(X_new) + log_odds, self.priors)


class Learner(ABC):
    """A classifier's parameters, checked against one data set."""

    settings: Settings
    priors: Floats | None

    def class_priors(self, training: Training) -> Floats:
        """Return the priors of the predictor that ``learn`` would give."""
        return class_priors(training, self.priors)

    def scale(self, training: Training, witnesses: Witnesses | None = None) -> Scale | None:
        """Return what ordinary samples are like. A model of counts allows for depth itself."""
        if self.settings.model.expects_counts:
            return None
        return Scale.learn(training.ungrouped(), witnesses, not self.is_plain)

    @property
    def is_plain(self) -> bool:
        """Whether it is Bayes's rule on the values as they are, which ordinary samples keep."""
        return False

    @abstractmethod
    def learn(self, training: Training) -> Predictor:
        """Learn everything from these samples alone."""
