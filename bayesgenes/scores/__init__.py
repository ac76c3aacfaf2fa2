"""How good a gene set is: set scores and priors on their size."""

from collections.abc import Callable
from typing import Any

from bayesgenes._helpers import supplied
from bayesgenes._helpers.names import by_name
from bayesgenes._helpers.protocols import completed, required
from bayesgenes.models.protocol import Model
from bayesgenes.scores.correlated import Correlated
from bayesgenes.scores.evidence import Evidence, EvidenceOrGScore
from bayesgenes.scores.g_score import GScore
from bayesgenes.scores.held_out import Accuracy, Conditional
from bayesgenes.scores.protocol import Scoring

SCORINGS: dict[str, Callable[[], Scoring]] = {
    "evidence": Evidence,
    "correlated": Correlated,
    "conditional": Conditional,
    "g-score": GScore,
    "accuracy": Accuracy,
    **supplied.SCORINGS,
}


def scoring_for(scoring: Any, model: Model) -> Scoring:
    """Return the scoring that a name or an object stands for under this model."""
    automatic = {True: Evidence, False: GScore, None: EvidenceOrGScore}[model.has_evidence]
    scoring = by_name("scoring", scoring, {"auto": automatic, **SCORINGS})
    required("scoring", scoring, "bind", "Wrap a function in bg.gene_score or bg.set_score.")
    return completed(completed(scoring, Scoring).for_model(model), Scoring)
