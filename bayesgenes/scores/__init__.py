"""How good a gene set is: set scores and priors on their size."""

from collections.abc import Callable
from typing import Any

from bayesgenes._helpers.names import by_name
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
}


def scoring_for(scoring: Any, model: Any) -> Any:
    """Return the object that ``scoring`` stands for under this model."""
    automatic: Callable[[], Scoring] = EvidenceOrGScore
    if hasattr(model, "has_evidence"):
        automatic = Evidence if model.has_evidence else GScore
    scoring = by_name("scoring", scoring, {"auto": automatic, **SCORINGS})
    require("scoring", scoring, "bind", "Wrap a function in bg.gene_score or bg.set_score.")
    return scoring.for_model(model) if hasattr(scoring, "for_model") else scoring


def require(argument: str, value: Any, method: str, remedy: str) -> None:
    """Refuse a setting that is not an instance with the given method."""
    if isinstance(value, type):
        raise ValueError(f"{argument} must be an instance: write {value.__name__}().")
    if not hasattr(value, method):
        raise ValueError(
            f"{argument} must be a name or an object with {method}(); got {value!r}. {remedy}"
        )
