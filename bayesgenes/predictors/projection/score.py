"""How well a gene set reproduces a reference model."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import rel_entr, softmax

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.names import name_of
from bayesgenes.models import model_for
from bayesgenes.models.protocol import fitted, seen_by
from bayesgenes.predictors.average.estimator import ModelAverage
from bayesgenes.predictors.average.members import winsorise
from bayesgenes.predictors.base import Classifier, Predictor
from bayesgenes.predictors.calibration import class_priors
from bayesgenes.predictors.projection.rule import RIDGE, WINSOR_SD, Projected
from bayesgenes.scores.protocol import Objective, Scoring
from bayesgenes.training.adjustment import read
from bayesgenes.training.view import Training

# What a gene must add, in nats, to be worth its place when the score decides the size.
COST = 1.0


@dataclass(frozen=True)
class Projection(Scoring):
    """How much of a reference model's information a set of genes reproduces, less 1 nat a gene.

    A search on a few dozen labels fits their noise. The reference has averaged much of that away,
    so genes are chosen to imitate its log odds instead: the projection of Piironen, Paasiniemi and
    Vehtari, here by ridge regression on winsorised genes. The information is the divergence of the
    reference's probabilities from the class frequencies, and a set gets the share of it that the
    regression explains. Classifiers predict from that regression, and are calibrated by it.

    Every fold fits a reference of its own. ``short_list`` measures what the genes keep.

    Parameters
    ----------
    reference : ModelAverage or NaiveBayes, optional
        By default it is ``ModelAverage``, with the caller's ``model`` and ``outliers``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=200, n_informative=3, effect=2)
    >>> fitted = bg.NaiveBayes(k=3, scoring="projection").fit(data.X, data.y)
    >>> set(fitted.genes_) == set(data.informative)
    True
    """

    reference: Any = None
    _model: Any = field(default="gaussian", repr=False, kw_only=True)
    _source: Training | None = field(default=None, repr=False, kw_only=True)

    name: ClassVar[str] = "projection"
    predicts: ClassVar[bool] = True
    calibrated: ClassVar[bool] = True
    search: ClassVar[str] = "greedy"

    def for_model(self, model: Any) -> "Projection":
        if model.expects_counts:
            raise ValueError(
                f'scoring="projection" knows no library sizes, so it cannot take model='
                f"{name_of(model)}. Put bg.LibrarySize in front of the default model."
            )
        if not isinstance(self.reference, Classifier | None):
            raise ValueError(
                f"reference must be a ModelAverage or a NaiveBayes; got {self.reference!r}. To "
                "imitate a rule of your own, make it a member: bg.ModelAverage(members=[...])."
            )
        return replace(self, _model=model)

    def for_training(self, training: Training) -> "Projection":
        return replace(self, _source=training)

    def bind(self, training: Training, fit: Any) -> "Imitation":
        source = self._source or training
        teacher = self.teacher(source)
        X = read(teacher.adjustment, source.new(source.rows))[0]
        objective = Imitation(training, teacher.log_likelihood(X))
        # The regression sees no pairs, nor what adjusting cost. The evidence does, so under a
        # design a gene also pays −log of the chance, at even odds, that it differs at all.
        if source.has_effects:
            model = model_for(self._model)
            log_bf = fitted(model, seen_by(model, source)).log_bf
            objective.cost += 0.0 if log_bf is None else np.logaddexp(0, -np.fmax(log_bf, -30))
        return objective

    def teacher(self, training: Training) -> Predictor:
        """Return the reference, fitted to these samples once."""
        key = "reference", id(self.reference), id(self._model)
        return training.remembered(key, lambda: self._fit(training))

    def _fit(self, training: Training) -> Predictor:
        reference = self.reference
        if reference is None:
            reference = ModelAverage(model=self._model, outliers=training.outliers, n_jobs=1)
        learner = reference.learner(training.data)
        return learner.learn(training.with_outliers(learner.settings.outliers))


class Imitation(Objective):
    """With Z the genes' scores and F the reference's, a set explains tr F′Z(Z′Z + λI)⁻¹Z′F."""

    def __init__(self, training: Training, log_likelihood: Floats) -> None:
        count, self.mean, ss = training.moments.blind()
        self.sd = np.sqrt(np.where(ss > 0, ss, 1) / np.maximum(count, 1))
        self.Z = np.empty((training.n_genes, len(training.y)))
        for genes, X in training.blocks():
            self.Z[genes] = winsorise(X, self.mean[genes], self.sd[genes], WINSOR_SD).T
        self.offset = self.Z.mean(axis=1)
        self.Z -= self.offset[:, None]

        priors = class_priors(training, None)
        present = priors > 0
        F = (log_likelihood - log_likelihood[:, present].mean(axis=1, keepdims=True)) * present
        self.centre, self.log_priors = F.mean(axis=0), np.log(np.where(present, priors, 1))
        chances = softmax((F + self.log_priors)[:, present], axis=1)
        F -= self.centre
        self.cross, self.total = self.Z @ F, float(np.sum(F * F))
        self.squares = np.einsum("gi,gi->g", self.Z, self.Z) + RIDGE
        self.cost, self._rows = np.full(training.n_genes, COST), dict[int, Floats]()
        self.worth = rel_entr(chances, priors[present]).sum() / (self.total or 1.0)

    def __call__(self, genes: Indices) -> float:
        return float(self.worth * np.sum(self._whitened(genes)[1] ** 2) - self.cost[genes].sum())

    def gains(self, genes: Indices, candidates: Indices) -> Floats:
        inverse, explained = self._whitened(genes)
        shared = inverse @ self._products(genes, candidates)
        left = self.cross.take(candidates, axis=0).T - explained.T @ shared
        new = self.squares[candidates] - np.einsum("kg,kg->g", shared, shared)
        explains = np.einsum("cg,cg->g", left, left) / np.maximum(new, RIDGE)
        return self.worth * explains - self.cost[candidates]

    def predictive(self, genes: Indices) -> Projected:
        Z = self.Z[genes]
        by_gene = self.mean[genes], self.sd[genes], self.offset[genes], Z @ Z.T, self.cross[genes]
        return Projected(genes, *by_gene, self.total, self.centre, self.log_priors, Z.shape[1])

    def _products(self, genes: Indices, candidates: Indices) -> Floats:
        """Return their part of Z′Z. Rows are kept, as a search's next set has most of them."""
        Z, known = self.Z, self._rows
        if 4 * len(candidates) <= len(Z):  # then copying them costs less than the others do
            return Z[genes] @ Z[candidates].T
        rows = [known[gene] if gene in known else Z @ Z[gene] for gene in genes]
        self._rows = dict(zip(genes, rows, strict=True))
        return np.reshape(rows, (-1, len(Z))).take(candidates, axis=1)

    def _whitened(self, genes: Indices) -> tuple[Floats, Floats]:
        """Return L⁻¹ and L⁻¹Z′F, where LL′ = Z′Z + λI."""
        Z = self.Z[genes]
        inverse = np.linalg.inv(np.linalg.cholesky(Z @ Z.T + RIDGE * np.eye(len(Z))))
        return inverse, inverse @ self.cross[genes]
