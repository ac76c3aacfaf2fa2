"""The scikit-learn face of our classifiers, round a learner that works on plain arrays.

``Classifier.learner(data)`` checks the parameters once. The learner turns any ``Training``, whole
or a fold, into a frozen ``Predictor``. So ``fit`` and cross-validation run the same code.
"""

import warnings
from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.results import name_some
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.study import Checked, check
from bayesgenes.predictors.calibration import check_priors
from bayesgenes.predictors.cohort import FEWEST_SAMPLES, Cohort, Profile
from bayesgenes.predictors.matching import (
    NEW_DESIGN,
    GeneClassifier,
    NewData,
    given,
    unusable,
    warn_of,
)
from bayesgenes.predictors.novelty import Novelty
from bayesgenes.predictors.protocol import Learner as Learner
from bayesgenes.predictors.protocol import Predictor as Predictor
from bayesgenes.predictors.reading import OFF_SCALE_SHARE, Predicted, Reader
from bayesgenes.predictors.scale import Scale
from bayesgenes.training.adjustment import for_prediction, read

# A sample less typical than this resembles no class.
NOVELTY_ALPHA = 0.01
# How many of the best genes judge that. Weaker ones would only dilute them.
NOVELTY_GENES = 100

_ADAPT = (
    "If they are logged and normalised like the training data, but come from another laboratory "
    "or platform, use .adapt(X) to get a classifier for them."
)


class Classifier(GeneClassifier, ABC):
    """Base of ``NaiveBayes`` and ``ModelAverage``."""

    __metadata_request__predict_proba: ClassVar = NEW_DESIGN
    __metadata_request__predict_log_proba: ClassVar = NEW_DESIGN

    predictor_: Predictor
    scale_: Scale | None
    profile_: Profile | None
    cohort_: Cohort | None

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
        view, adjustment = for_prediction(training, learner.settings.model.expects_counts)
        self.novelty_ = Novelty.learn(view, self.predictor_.genes[:NOVELTY_GENES])
        self.scale_, self.profile_, self.cohort_ = learner.scale(training), None, None
        if self.scale_:
            predictor: Any = self.predictor_
            reads = np.union1d(self.scale_.genes, (predictor.adjustment or predictor).genes)
            self.profile_ = Profile.learn(training.ungrouped(), reads)
            if adjustment and predictor.adjustment:  # witnesses are judged with the design removed
                self.predictor_ = replace(predictor, adjustment=adjustment.of_genes(reads))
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
        """Return each sample's most probable class. Refuse ten or more if most are off scale."""
        log_proba, _, off, _, drifted = self._judged(X, groups, batches, covariates)
        if len(off) > 1 and len(self.genes_) and np.allclose(np.exp(log_proba), self.class_prior_):
            rows = self._new(X, None, batches, covariates).chunks()
            if all(np.isnan(part.X[:, self.predictor_.genes]).all() for part in rows):
                raise unusable(self.genes_)
        if len(off) >= FEWEST_SAMPLES and off.mean() > (0.1 if drifted else 0.5):
            raise ValueError(
                f"{off.sum():,} of the {len(off):,} samples of X are off the scale of the "
                f"training data, so their classes would be guesses. {_ADAPT}"
            )
        if type(self).predict_log_proba is not Classifier.predict_log_proba:  # a subclass decides
            log_proba = self.predict_log_proba(X, **given(batches=batches, covariates=covariates))
        return self.classes_[log_proba.argmax(axis=1)]

    def predict_proba(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Floats:
        """Return (samples, classes) probabilities, in the order of ``classes_``.

        A classifier that was fitted with ``covariates`` needs them. ``batches`` may be left out or
        new, and genes then count for less the more that batches moved them. ``groups`` changes
        nothing, since each sample is predicted alone.

        An unusual shift that is common to all a sample's genes is taken away, with a warning. If
        the levels of the training samples varied, every sample is brought to their mean. A sample
        that is off the scale even so gets the class priors, with a warning. Samples that have only
        the classifier's own genes all get them if, together, they lie beyond every class.
        """
        return np.exp(self.predict_log_proba(X, **given(batches=batches, covariates=covariates)))

    def predict_log_proba(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Floats:
        """Return the logarithm of ``predict_proba``, exact even where that rounds to 0 or 1."""
        return self._judged(X, groups, batches, covariates).log_proba

    def _judged(self, X: Any, *design: Any) -> Predicted:
        """Predict, and warn of what is in doubt."""
        new = self._new(X, *design)
        _, shift, off, share, drifted = predicted = self._reader.predict(new)
        doubts = {
            "Off the scale of the training data, and given only the class priors: samples {}. "
            + _ADAPT: off,
            "A shift common to all their genes was taken from samples {}. Are they normalised "
            "like the training data?": shift != 0,
            "Over a quarter of the chosen genes fit no class, and were set aside as if missing, "
            "in samples {}. "
            "Are they on the scale of the training data (logged and normalised in the same way)?": (
                share > OFF_SCALE_SHARE
            ),
            "As a cohort, samples {} differ from the training data far more than by their classes. "
            + _ADAPT: np.full(len(off), drifted and off.mean() <= 0.5),
        }
        warn_of(doubts, new.samples, " See .diagnose(X).")
        return predicted

    def needs_adapting(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> bool:
        """Tell whether a cohort is mostly off the scale, or has drifted far from it as a whole."""
        predicted = self._reader.predict(self._new(X, groups, batches, covariates))
        return bool(predicted.off.mean() > 0.5 or predicted.drifted)

    def adapt(
        self,
        X: Any,
        priors: Any = None,
        *,
        groups: Any = None,
        batches: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Return a fitted classifier for a cohort from another laboratory or platform.

        It needs no labels. Each gene is given the mean and SD that it would have had in training,
        had the classes been as common there as in the cohort. If the cohort differs by no more than
        its classes and chance explain, only a shift common to all genes is taken away. The result
        predicts each sample alone, later ones included, and can be saved.

        Parameters
        ----------
        X : at least 10 samples of one laboratory, on a log scale
            They should hold every class. If one may be rare or absent, give ``priors``.
        priors : None, "equal", mapping or sequence
            The share of each class in the cohort. None takes the classifier's own ``priors`` or,
            if it has none, estimates them. A class with a share of 0 can still be predicted
            later, with the prior of half a sample.
        groups, batches, covariates : as in ``predict_proba``
            What they explain is not taken for the laboratory's effect.

        Examples
        --------
        >>> import bayesgenes as bg
        >>> data = bg.simulate(n_samples=100, n_genes=200, effect=2)
        >>> fitted = bg.NaiveBayes(k=5).fit(data.X[::2], data.y[::2])
        >>> elsewhere = 3 * data.X[1::2] + np.arange(200)
        >>> fitted.adapt(elsewhere).score(elsewhere, data.y[1::2]) > 0.9
        True
        """
        new, adapted = self._new(X, groups, batches, covariates), copy(self)
        priors = self.get_params().get("priors") if priors is None else priors
        reader = self._reader.adapted(new, check_priors(priors, self.classes_, zeros=True))
        adapted.predictor_, adapted.scale_ = reader.predictor, reader.scale
        adapted.cohort_ = reader.cohort
        return adapted

    def diagnose(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> pd.DataFrame:
        """Predict, and say which predictions should not be trusted.

        Returns
        -------
        DataFrame by sample
            ``predicted`` and its ``probability``; ``set_aside``, the share of the chosen genes
            whose value fits no class; ``off_scale``, if it got only the class priors; any unusual
            ``shift`` that was taken from all its genes; ``p_typical``,
            the chance that a true member of the nearest class is this far from it, and
            ``resembles_no_class`` if that is under 0.01. A probability only compares the classes,
            so it can be high for a sample that belongs to none.
        """
        new = self._new(X, groups, batches, covariates)
        log_proba, shift, off, share, _ = self._reader.predict(new)
        # The training samples were measured at their own levels, so an ordinary level stays in.
        reader = replace(self._reader, scale=self.scale_ and replace(self.scale_, enough=None))
        adjusted = (read(self.predictor_.adjustment, rows)[0] for rows, _ in reader.rows(new))
        p_typical = np.concatenate([self.novelty_.p_typical(values) for values in adjusted])
        columns = {
            "predicted": self.classes_[log_proba.argmax(axis=1)],
            "probability": np.exp(log_proba.max(axis=1)),
            "set_aside": share,
            "off_scale": off if self.scale_ else share > OFF_SCALE_SHARE,
            "p_typical": p_typical,
            "resembles_no_class": p_typical < NOVELTY_ALPHA,
            "shift": shift,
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
            of the class priors, covariates and cohort, add up to the log ratio of the two
            predicted probabilities. Values are as read, after any shift or adapting.
        """
        new = self._new(X, groups, batches, covariates)
        predictor, predicted, start, parts = self.predictor_, self._reader.predict(new), 0, []
        ranked = np.argsort(-predicted.log_proba, axis=1, kind="stable")
        for rows, _ in self._reader.rows(new):
            values, sample = read(predictor.adjustment, rows)[0], np.arange(len(rows.X))
            (first, second), off = ranked[start + sample].T[:2], predicted.off[start + sample]
            terms, start = predictor.contributions(values) * ~off[:, None, None], start + len(off)
            terms[..., self._reader.unmeasured(new)] = 0.0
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

    def _require(self, X: pd.DataFrame, has: np.ndarray, required: Indices) -> None:
        """A gene whose NaN means undetected may be absent: nothing else can say "not measured"."""
        if has[required].all() or not has.any():
            super()._require(X, has, required)
            return
        said = self.predictor_.contributions(np.full((1, self.n_features_in_), np.nan))[0]
        on_off = np.ptp(said, axis=0)[: len(required)] > 1e-9
        super()._require(X, has, required[~on_off])
        warnings.warn(
            f"Predicting without {name_some(self.all_genes_[required[~has[required]]])}, which X "
            "lacks. If they were measured and not detected, add them as columns of NaN: that is "
            "evidence of a class.",
            stacklevel=6,
        )

    def _new(self, X: Any, *design: Any) -> NewData:
        return self._match(X, self._chosen, self.predictor_.adjustment, design)

    @property
    def _reader(self) -> Reader:
        check_is_fitted(self)
        return Reader(self.predictor_, self.scale_, self.profile_, self.cohort_)
