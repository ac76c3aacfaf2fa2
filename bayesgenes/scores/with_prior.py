"""Prior knowledge about the gene set, wrapped round any score."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.names import name_of
from bayesgenes._helpers.results import name_some
from bayesgenes.scores import scoring_for
from bayesgenes.scores.evidence import Evidence, EvidenceOrGScore
from bayesgenes.scores.problem import Problem
from bayesgenes.scores.protocol import Objective, Scoring
from bayesgenes.scores.size_priors import size_prior_of
from bayesgenes.training.view import Training

Weights: TypeAlias = Mapping[Any, float] | pd.Series


def _of_inner(name: str) -> Any:
    """What the wrapped scoring says of itself, once ``for_model`` has made it an object."""
    return property(lambda self: getattr(self.scoring, name, False))


@dataclass(frozen=True, eq=False)
class WithPrior(Scoring):
    """A ``scoring`` that adds prior knowledge to another, for use wherever a scoring is taken.

    ``select`` and ``posterior`` take the same keywords directly. The knowledge must not come from
    the samples being analysed, or cross-validation will flatter the result.

    Parameters
    ----------
    scoring : str or object
        The score to wrap. ``size_prior`` and ``weights`` need a log probability.
    size_prior : "beta-binomial", "bernoulli" or SizePrior, optional
        A prior on the number of genes besides those in ``include``.
    weights : mapping or Series from gene id to number, optional
        Relative prior odds of being in the set. Genes not named weigh 1, and 0 excludes a gene.
    include, exclude : gene ids
        Genes that every set holds, and that none does. Those included count towards ``k``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=100)
    >>> known = data.X.columns[7]
    >>> scoring = WithPrior("correlated", include=[known])
    >>> bg.select(data.X, data.y, k=3, scoring=scoring).genes[0] == known
    True
    """

    scoring: Any = field(default="auto", repr=False)
    _: KW_ONLY
    size_prior: Any = field(default=None, repr=False)
    weights: Weights | None = field(default=None, repr=False)
    include: Iterable[Hashable] = field(default=(), repr=False)
    exclude: Iterable[Hashable] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.scoring, WithPrior):
            raise ValueError(
                "scoring is already a WithPrior: give all prior knowledge to that one."
            )
        object.__setattr__(self, "size_prior", size_prior_of(self.size_prior))
        object.__setattr__(self, "weights", _checked_weights(self.weights))
        object.__setattr__(self, "include", _listed(self.include))
        object.__setattr__(self, "exclude", _listed(self.exclude))
        if both := sorted(set(self.include) & set(self.exclude), key=str):
            raise ValueError(f"include and exclude both name {name_some(both)}.")

    def __repr__(self) -> str:
        return f"WithPrior({self.name})"

    @property
    def name(self) -> str:
        parts = [self.scoring if isinstance(self.scoring, str) else name_of(self.scoring)]
        parts += [] if self.size_prior is None else [f"{name_of(self.size_prior)} prior"]
        parts += [] if self.weights is None else ["weights"]
        for word, genes in (("included", self.include), ("excluded", self.exclude)):
            parts += [f"{len(list(genes)):,} {word}"] if genes else []
        return " + ".join(parts)

    additive, log_probability = _of_inner("additive"), _of_inner("log_probability")
    fits_design, predicts, genewise = map(_of_inner, ("fits_design", "predicts", "genewise"))
    calibrated, search = _of_inner("calibrated"), _of_inner("search")

    @property
    def plain(self) -> Scoring:
        return self.scoring

    @property
    def n_forced(self) -> int:
        return len(list(self.include))

    def for_model(self, model: Any) -> "WithPrior":
        scoring = scoring_for(self.scoring, model)
        if self.size_prior is not None or self.weights is not None:
            if isinstance(scoring, EvidenceOrGScore):  # no prior can be added to a g-score
                scoring = Evidence()
            if not scoring.log_probability:
                raise not_log_probability("A size prior or weights", scoring)
        return replace(self, scoring=scoring)

    def for_training(self, training: Training) -> "WithPrior":
        inner = self.scoring.for_training(training)
        return self if inner is self.scoring else replace(self, scoring=inner)

    def bind(self, training: Training, fit: Any) -> Objective:
        inner, data = Problem(self.scoring.bind(training, fit), training), training.data
        forced = data.positions(self.include, "include")
        weights = np.ones(training.n_genes)
        if self.weights is not None:
            weights[data.positions(self.weights.keys(), "weights")] = pd.Series(self.weights)
        weights[data.positions(self.exclude, "exclude")] = 0.0
        allowed = np.zeros(training.n_genes, bool)
        allowed[inner.others(forced)] = True
        allowed &= weights > 0
        log_weights = np.full(training.n_genes, -np.inf)
        log_weights[forced] = 0.0
        if allowed.any():
            # Weights average 1, so that they move probability between genes, not between sizes.
            log_weights[allowed] = np.log(weights[allowed] / weights[allowed].mean())
        sizes = np.arange(allowed.sum() + 1)
        by_size = np.zeros(len(sizes))
        if self.size_prior is not None:
            by_size = np.asarray(self.size_prior.log_prior(sizes, len(sizes) - 1), float)
            if by_size.shape != sizes.shape or not np.isfinite(by_size).all():
                raise ValueError(
                    "size_prior.log_prior(sizes, n_genes) must return a finite number for each "
                    "size. To rule sizes out, pass a range as k."
                )
        return _WithPrior(inner, forced, allowed, log_weights, by_size)


def not_log_probability(what: str, scoring: Any) -> ValueError:
    return ValueError(
        f"{what} can only be used with a score that is a log probability, and {name_of(scoring)} "
        'is not. Use "evidence", "correlated" or "conditional", or pass log_probability=True to '
        "gene_score or set_score if yours is one (in a class of your own, it is an attribute)."
    )


class _WithPrior(Objective):
    """Scores a set together with the forced genes, whether or not it lists them."""

    def __init__(
        self, inner: Problem, forced: Indices, allowed: Mask, log_weights: Floats, by_size: Floats
    ) -> None:
        self.inner, self.forced, self.allowed = inner, forced, allowed
        self.log_weights, self.log_prior = log_weights, np.append(by_size, -np.inf)
        self.predictive, self.telling = inner.objective.predictive, inner.objective.telling
        self._free = np.ones(len(allowed), bool)
        self._free[forced] = False
        if inner.per_gene is not None:
            self.per_gene = inner.per_gene + log_weights

    @property
    def incremental(self) -> bool:
        return self.inner.incremental

    def __call__(self, genes: Indices) -> float:
        chosen, whole = self._split(genes)
        if (weight := float(self.log_weights[chosen].sum())) == -np.inf:
            return weight
        return self.inner(whole) + weight + self.log_prior[len(chosen)]

    def gains(self, genes: Indices, candidates: Indices) -> Floats:
        chosen, whole = self._split(genes)
        step = self.log_prior[len(chosen) + 1] - self.log_prior[len(chosen)]
        return self.inner.gains(whole, candidates) + (self.log_weights[candidates] + step)

    def most_gains(self, genes: Indices) -> Floats | None:
        chosen, whole = self._split(genes)
        step = self.log_prior[len(chosen) + 1] - self.log_prior[len(chosen)]
        most = self.inner.most_gains(whole)
        return None if most is None else most + (self.log_weights + step)

    def by_size(self, sizes: Indices) -> Floats:
        return self.log_prior[sizes] + self.inner(self.forced)

    def _split(self, genes: Indices) -> tuple[Indices, Indices]:
        if not len(self.forced):
            return genes, genes
        chosen = genes[self._free[genes]]
        return chosen, np.concatenate([self.forced, chosen])


def _listed(genes: Any) -> tuple[Hashable, ...]:
    if genes is None:
        return ()
    if isinstance(genes, set | frozenset):
        return tuple(sorted(genes, key=str))
    return tuple(genes) if pd.api.types.is_list_like(genes) else (genes,)


def _checked_weights(weights: Any) -> pd.Series | None:
    if weights is None:
        return None
    if not isinstance(weights, Mapping | pd.Series):
        raise ValueError(
            f"weights must be a dict or a Series from gene id to number; got a "
            f"{type(weights).__name__}. For one value per column, pass "
            "pd.Series(weights, index=X.columns)."
        )
    numbers = pd.to_numeric(pd.Series(weights), errors="coerce").astype(float)
    if (bad := ~(np.isfinite(numbers) & (numbers >= 0))).any():
        raise ValueError(
            f"weights must be finite and not negative; those of {name_some(numbers.index[bad])} "
            "are not."
        )
    return numbers
