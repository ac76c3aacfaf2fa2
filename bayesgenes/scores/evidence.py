"""The marginal likelihood of naive Bayes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesgenes._helpers.names import name_of
from bayesgenes.models.protocol import states_for
from bayesgenes.scores.g_score import GScore
from bayesgenes.scores.protocol import Additive, Scoring
from bayesgenes.training.states import states_of
from bayesgenes.training.view import Training


@dataclass(frozen=True)
class Evidence(Scoring):
    """log p(Data | Model), less that of the empty set: the sum of the set's log Bayes factors.

    Genes in the set depend on the class. Those outside it do not, but are still explained, so
    every set is scored on the same data. A gene's factor is that of its ordinary values, times
    those of where its gaps and its outliers fall.
    """

    name: ClassVar[str] = "evidence"
    additive: ClassVar[bool] = True
    log_probability: ClassVar[bool] = True
    is_evidence: ClassVar[bool] = True
    fits_design: ClassVar[bool] = True
    genewise: ClassVar[bool] = True

    def for_model(self, model: Any) -> "Evidence":
        if model.has_evidence is False:
            raise _no_evidence(name_of(model))
        return self

    def bind(self, training: Training, fit: Any) -> Additive:
        if fit.log_bf is None:
            raise _no_evidence("this model")
        log_bf = np.asarray(fit.log_bf, dtype=float)
        if log_bf.shape != (training.n_genes,):
            raise ValueError(
                f"The model's log_bf must have one value for each of the {training.n_genes:,} "
                f"genes; got shape {log_bf.shape}."
            )
        return Additive(states_for(fit, training).added_to(log_bf), states_of(training).genes)


@dataclass(frozen=True)
class EvidenceOrGScore(Evidence):
    """``"auto"`` for a model without ``has_evidence``: only its fit shows if it is a plug-in."""

    name: ClassVar[str] = "evidence-or-g-score"

    def bind(self, training: Training, fit: Any) -> Additive:
        return GScore().bind(training, fit) if fit.log_bf is None else super().bind(training, fit)


def _no_evidence(model: str) -> ValueError:
    return ValueError(
        f"Evidence needs a marginal likelihood, and {model} is a plug-in estimate, which has "
        'none. Rank by scoring="g-score", or use a model such as "gaussian" or "student".'
    )
