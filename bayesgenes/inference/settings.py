"""The four keywords ``model``, ``outliers``, ``scoring`` and ``search``, resolved in one place."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.names import by_name, name_of
from bayesgenes._helpers.seeds import stream
from bayesgenes.data.scale import check_scale
from bayesgenes.design.study import Checked
from bayesgenes.models import MODELS
from bayesgenes.outliers.thompson import OutlierRule, Thompson
from bayesgenes.scores import require, scoring_for
from bayesgenes.scores.evidence import Evidence
from bayesgenes.scores.g_score import GScore
from bayesgenes.scores.problem import Problem
from bayesgenes.scores.with_prior import WithPrior
from bayesgenes.search import SEARCHES
from bayesgenes.search.protocol import Found, run_checked
from bayesgenes.search.top_k import TopK
from bayesgenes.training.view import Training


@dataclass(frozen=True)
class Settings:
    """Objects for the four keywords, known to make sense together."""

    model: Any
    outliers: OutlierRule | None
    scoring: Any
    search: Any

    def training(self, data: Checked) -> Training:
        """Return the training view of all samples, warning if their scale is wrong for it."""
        counts = getattr(self.model, "expects_counts", False)
        check_scale(data.X, data.genes, name_of(self.model), counts)
        training = Training(data, self.outliers)
        # Refuse now, not after a long fit, if some step will need all the values in one array.
        if not (
            isinstance(self.plain_scoring, Evidence | GScore)
            and isinstance(self.outliers, Thompson | None)
            and getattr(self.model, "genewise", True)
        ):
            training.require_room(training.n_genes)
        return training

    def problem(self, training: Training, fit: Any) -> Problem:
        """Return the objective that a search works on."""
        return Problem(self.scoring.bind(training, fit), training)

    def find(self, problem: Problem, sizes: range, seed: int, *task: int) -> Found:
        """Run the search, on the random stream of the given task.

        ``sizes`` counts the forced genes, which come first in the answer. The answer is smaller
        than was asked only if too few genes can be chosen.
        """
        forced = problem.forced
        if problem.per_gene is None and getattr(self.search, "needs_additive", False):
            raise _not_additive(self.search, self.scoring)
        if isinstance(self.search, TopK):
            found = self.search(problem, problem.free_sizes(sizes, problem.n_genes), None)
        else:
            rng = stream(seed, *task) if self.random else None
            found = run_checked(self.search, problem, problem.free_sizes(sizes), rng)
        if not len(forced):
            return found
        trace = dict(found.trace)
        if "size" in trace:
            trace["size"] = np.add(trace["size"], len(forced))
        return Found(np.concatenate([forced, found.genes]), found.score, trace)

    def ranked(self, problem: Problem, k: int, n_reserves: int, seed: int) -> Indices:
        """Return the best k genes followed by the next best."""
        self.check_room(k)
        size = k + n_reserves if self.nested else k
        genes = self.find(problem, range(size, size + 1), seed).genes
        if self.nested or not n_reserves or not len(others := problem.others(genes)):
            return genes
        scores = np.full(problem.n_genes, -np.inf)
        scores[others] = problem.with_each(genes, others)
        return np.concatenate([genes, problem.best(scores, n_reserves)])

    def check_room(self, k: int) -> None:
        """Refuse a set too small for the genes that it must hold."""
        if k < self.n_forced:
            raise ValueError(
                f"k={k} is below the {self.n_forced} genes of include, which it counts."
            )

    @property
    def plain_scoring(self) -> Any:
        """The scoring without any prior knowledge that is wrapped round it."""
        return self.scoring.scoring if isinstance(self.scoring, WithPrior) else self.scoring

    @property
    def n_forced(self) -> int:
        """How many genes every set holds: the least k that makes sense."""
        return len(getattr(self.scoring, "include", ()))

    @property
    def random(self) -> bool:
        return getattr(self.search, "random", True)

    @property
    def nested(self) -> bool:
        return getattr(self.search, "nested", False)

    def names(self, *, search: bool = True) -> dict[str, str]:
        """Return each keyword's word. Leave out the search where none is run."""
        used = {key: value for key, value in vars(self).items() if search or key != "search"}
        return {keyword: name_of(setting) for keyword, setting in used.items()}

    def __str__(self) -> str:
        return ", ".join(f"{keyword}={name}" for keyword, name in self.names().items())


def resolve(
    model: Any = "gaussian", outliers: Any = "auto", scoring: Any = "auto", search: Any = "auto"
) -> Settings:
    """Turn names and ``"auto"`` into objects, and refuse what makes no sense."""
    model = by_name("model", model, MODELS)
    require("model", model, "fit", "Wrap a location-and-scale function in bg.plug_in.")

    def automatic_rule() -> Thompson | None:
        # Dropping points in front of a robust model would confound any comparison with it.
        return Thompson() if getattr(model, "drops_outliers", False) else None

    rules = {"auto": automatic_rule, "thompson": Thompson, "none": lambda: None}
    outliers = by_name("outliers", outliers, rules)
    if outliers is not None:
        require("outliers", outliers, "__call__", "It is called as outliers(X, y) for a mask.")

    scoring = scoring_for(scoring, model)
    additive = getattr(scoring, "additive", False)
    automatic_search = SEARCHES["top-k" if additive else "floating"]
    search = by_name("search", search, {"auto": automatic_search, **SEARCHES})
    require("search", search, "__call__", "It is called as search(objective, sizes, rng).")
    settings = Settings(model, outliers, scoring, search)
    # If a scoring does not say, ``find`` sees whether its objective has ``per_gene``.
    if getattr(search, "needs_additive", False) and not getattr(
        settings.plain_scoring, "additive", True
    ):
        raise _not_additive(search, scoring)
    return settings


def _not_additive(search: Any, scoring: Any) -> ValueError:
    return ValueError(
        f"search={name_of(search)} needs a score that is a sum over genes, and "
        f'{name_of(scoring)} is not. Use "greedy", "floating" or "annealing".'
    )
