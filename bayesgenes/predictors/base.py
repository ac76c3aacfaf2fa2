"""The scikit-learn face of our classifiers, round a learner that works on plain arrays.

``Classifier.learner(data)`` checks the parameters once. The learner turns any ``Training``, whole
or a fold, into a frozen ``Predictor``. So ``fit`` and cross-validation run the same code.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.results import name_some
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.study import Checked, check
from bayesgenes.inference.settings import Settings
from bayesgenes.predictors.calibration import log_posterior
from bayesgenes.predictors.matching import NEW_DESIGN, GeneClassifier, NewData, given
from bayesgenes.predictors.novelty import Novelty
from bayesgenes.training.adjustment import Adjustment, for_prediction, read
from bayesgenes.training.view import New, Training

# A sample with more than this share of the chosen genes set aside is on another scale.
OFF_SCALE_SHARE = 0.25
# A sample less typical than this resembles no class.
NOVELTY_ALPHA = 0.01
# How many of the best genes judge that. Weaker ones would only dilute them.
NOVELTY_GENES = 100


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

    @abstractmethod
    def learn(self, training: Training) -> Predictor:
        """Learn everything from these samples alone."""


class Classifier(GeneClassifier, ABC):
    """Base of ``NaiveBayes`` and ``ModelAverage``."""

    __metadata_request__predict_proba: ClassVar = NEW_DESIGN
    __metadata_request__predict_log_proba: ClassVar = NEW_DESIGN

    @abstractmethod
    def learner(self, data: Checked) -> Learner:
        """Check the parameters, and return what ``fit`` and every fold call."""

    def fit(
        self, X: Any, y: Any, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Self:
        """Learn from samples in rows, with the design as in ``score_genes``.

        Genes are chosen by the same evidence as there. A group stays whole in the inner folds.
        """
        data = check(X, y, groups, batches, covariates)
        learner = self.learner(data)
        training = learner.settings.training(data)
        self.predictor_ = learner.learn(training)
        view = for_prediction(training, learner.settings.model.expects_counts)[0]
        self.novelty_ = Novelty.learn(view, self.predictor_.genes[:NOVELTY_GENES])
        self.classes_, self.settings_ = data.classes, learner.settings.names()
        self._remember(data.genes, has_named_columns(X))
        return self

    @property
    def genes_(self) -> pd.Index:
        """Ids of the chosen genes, best first."""
        return self.all_genes_[self._chosen]

    @property
    def reserve_genes_(self) -> pd.Index:
        """Ids of the genes that are used if new data has them, but are not required."""
        return self.all_genes_[self.predictor_.genes[self.predictor_.n_chosen :]]

    @property
    def class_prior_(self) -> Floats:
        return self.predictor_.priors

    def predict(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> np.ndarray:
        """Return the most probable class of each sample."""
        best = self.predict_log_proba(X, **given(batches=batches, covariates=covariates)).argmax(
            axis=1
        )
        return self.classes_[best]

    def predict_proba(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Floats:
        """Return (samples, classes) probabilities, in the order of ``classes_``.

        A classifier that was fitted with ``covariates`` needs them. ``batches`` may be left out or
        new, and genes then count for less the more that batches moved them. ``groups`` changes
        nothing, since each sample is predicted alone.
        """
        return np.exp(self.predict_log_proba(X, **given(batches=batches, covariates=covariates)))

    def predict_log_proba(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Floats:
        """Return the logarithm of ``predict_proba``, exact even where that rounds to 0 or 1."""
        new = self._new(X, groups, batches, covariates)
        off_scale = self._share_set_aside(new) > OFF_SCALE_SHARE
        if off_scale.any():
            warnings.warn(
                "Over a quarter of the chosen genes fit no class, and were set aside, in samples "
                f"{name_some(new.samples[off_scale])}. Are they on the scale of the training data "
                "(logged and normalised in the same way)? See .diagnose(X).",
                stacklevel=3,
            )
        return np.concatenate([self.predictor_.log_proba(rows) for rows in new.chunks()])

    def diagnose(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> pd.DataFrame:
        """Predict, and say which predictions should not be trusted.

        Returns
        -------
        DataFrame by sample
            ``predicted`` and its ``probability``; ``set_aside``, the share of the chosen genes
            whose value fits no class, and ``off_scale`` if that is over a quarter; ``p_typical``,
            the chance that a true member of the nearest class is this far from it, and
            ``resembles_no_class`` if that is under 0.01. A probability only compares the classes,
            so it can be high for a sample that belongs to none.
        """
        new = self._new(X, groups, batches, covariates)
        log_proba = np.concatenate([self.predictor_.log_proba(rows) for rows in new.chunks()])
        share = self._share_set_aside(new)
        p_typical = np.concatenate(
            [self.novelty_.p_typical(values) for values in self._values(new)]
        )
        columns = {
            "predicted": self.classes_[log_proba.argmax(axis=1)],
            "probability": np.exp(log_proba.max(axis=1)),
            "set_aside": share,
            "off_scale": share > OFF_SCALE_SHARE,
            "p_typical": p_typical,
            "resembles_no_class": p_typical < NOVELTY_ALPHA,
        }
        return pd.DataFrame(columns, index=new.samples)

    def explain(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> pd.DataFrame:
        """Split each prediction into what every gene said.

        Returns
        -------
        DataFrame by sample and gene
            The gene's ``value``, whether it was ``set_aside``, and the ``log_odds`` that it adds
            for the ``predicted`` class ``against`` the runner-up. A sample's log odds, with those
            of the class priors and covariates, add up to the log ratio of the two predicted
            probabilities.
        """
        new = self._new(X, groups, batches, covariates)
        predictor, parts = self.predictor_, []
        for rows in new.chunks():
            first, second = np.argsort(-predictor.log_proba(rows), axis=1, kind="stable").T[:2]
            values = read(predictor.adjustment, rows)[0]
            terms, sample = predictor.contributions(values), np.arange(len(values))
            columns = {
                "value": rows.X[:, predictor.genes].ravel(),
                "set_aside": predictor.set_aside(values).ravel(),
                "log_odds": (terms[sample, first] - terms[sample, second]).ravel(),
                "predicted": self.classes_[first].repeat(len(predictor.genes)),
                "against": self.classes_[second].repeat(len(predictor.genes)),
            }
            parts.append(pd.DataFrame(columns))
        levels = [new.samples.to_flat_index(), self.all_genes_[predictor.genes]]
        return pd.concat(parts).set_axis(
            pd.MultiIndex.from_product(levels, names=["sample", "gene"])
        )

    @property
    def _chosen(self) -> Indices:
        check_is_fitted(self)
        return self.predictor_.genes[: self.predictor_.n_chosen]

    def _new(self, X: Any, *design: Any) -> NewData:
        return self._match(X, self._chosen, self.predictor_.adjustment, design)

    def _values(self, new: NewData) -> Iterator[Floats]:
        return (read(self.predictor_.adjustment, rows)[0] for rows in new.chunks())

    def _share_set_aside(self, new: NewData) -> Floats:
        k = self.predictor_.n_chosen
        counts = [self.predictor_.set_aside(X)[:, :k].sum(axis=1) for X in self._values(new)]
        return np.concatenate(counts) / max(k, 1)
