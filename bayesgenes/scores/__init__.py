"""How good a gene set is: set scores and priors on their size."""

from collections.abc import Callable

from bayesgenes.scores.evidence import Evidence
from bayesgenes.scores.g_score import GScore
from bayesgenes.scores.protocol import Scoring

SCORINGS: dict[str, Callable[[], Scoring]] = {
    "evidence": Evidence,
    "g-score": GScore,
}
