"""What is believed of each gene, once all genes have been seen: the one route to a probability."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.inference.discoveries import Discoveries, EffectPrior, discoveries
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.normal_evidence import NormalEvidence
from bayesgenes.models.protocol import Fit, Model
from bayesgenes.models.spread import overstated
from bayesgenes.scores.evidence import Evidence
from bayesgenes.scores.protocol import Additive
from bayesgenes.training.states import states_of
from bayesgenes.training.view import Training


class Weighed(NamedTuple):
    """Each gene's log Bayes factor, as its q-value is to take it, and which genes have one.

    ``floor`` is a least q-value for each gene, where there is no ``family`` to give one.
    """

    log_bf: Floats
    usable: Mask
    family: NormalEvidence | None
    floor: Floats | None = None

    def believed(
        self, prior: EffectPrior | None = None, order: Indices | None = None
    ) -> Discoveries:
        """Return the discoveries in the order of X's columns. ``order`` saves sorting the genes."""
        order = np.argsort(-self.log_bf) if order is None else order
        order = order[(self.usable & ~np.isnan(self.log_bf))[order]]
        floor = None if self.floor is None else self.floor[order]
        found = discoveries(self.log_bf[order], self.family, floor, prior)

        def placed(values: Floats, otherwise: float) -> Floats:
            every = np.full(len(self.usable), otherwise)
            every[order] = values
            return every

        shrinkage = None if found.shrinkage is None else placed(found.shrinkage, 0.0)
        log_odds, q_value = placed(found.log_odds, -np.inf), placed(found.q_value, 1.0)
        return Discoveries(found.prior, log_odds, q_value, shrinkage)


def nearest_family(model: Model, training: Training, fit: Fit) -> NormalEvidence | None:
    """Return the fit's own normal family, or else that of the Gaussian model with its prior."""
    normal = Gaussian(model.effect_scale)
    return fit.normal_evidence(training) or normal.fit(training).normal_evidence(training)


def overstatement(
    model: Model, training: Training, fit: Fit, favour: Floats | float = 0.0
) -> Floats | float:
    """Return what must come off ``log_bf`` before it can be set against a null distribution."""
    family = nearest_family(model, training, fit) if model.pools_spread else None
    return 0.0 if family is None else overstated(training, fit.log_bf + favour, family)


def weighed(model: Model, training: Training, fit: Fit) -> Weighed:
    """Return the evidence of each gene's values and states, as ``score_genes`` weighs it."""
    evidence, usable = Evidence().bind(training, fit), training.comparable()
    usable[evidence.telling] = True
    favour = model.favour(training, fit)
    log_bf = evidence.per_gene - overstatement(model, training, fit, favour) + favour
    return Weighed(log_bf, usable, fit.normal_evidence(training))


@dataclass(frozen=True)
class LearntPrior(Evidence):
    """The evidence with the prior that ``score_genes`` learns: a gene's term is its log odds."""

    model: Model

    name: ClassVar[str] = "evidence + learnt prior"

    def bind(self, training: Training, fit: Fit) -> Additive:
        found = weighed(self.model, training, fit).believed()
        return Additive(found.log_odds, states_of(training).genes)
