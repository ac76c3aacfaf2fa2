"""Plain functions as scores."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, read_only
from bayesgenes._helpers.names import name_of
from bayesgenes._helpers.results import name_some
from bayesgenes.scores.protocol import Additive, Objective, Scoring
from bayesgenes.training.view import Training

# Searches come back to the same small sets. This many remembered scores take about 30 MB.
MOST_REMEMBERED = 200_000


def gene_score(
    function: Callable[[Floats, Indices], Any], *, log_probability: bool = False
) -> "GeneScore":
    """Make a ``scoring`` from a function that scores every gene on its own.

    A set scores the sum over its genes, so the top k are the best set.

    Parameters
    ----------
    function : callable
        ``function(X, y)`` returns one number for each column, larger being better. ``X`` is the
        read-only (samples, genes) training matrix, with NaN for missing and dropped values, and
        ``y`` holds class codes 0 ... C − 1, the values of a ``Continuous`` outcome, or the fields
        ``time`` and ``event`` of a ``Survival`` one. A gene that scores NaN is never chosen.
    log_probability : bool
        Whether the numbers are log Bayes factors, which ``posterior`` and size priors need.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> @bg.gene_score
    ... def median_gap(X, y):
    ...     return abs(np.nanmedian(X[y == 0], axis=0) - np.nanmedian(X[y == 1], axis=0))
    >>> data = bg.simulate(n_genes=100, n_informative=2, effect=3)
    >>> set(bg.select(data.X, data.y, k=2, scoring=median_gap).genes) == set(data.informative)
    True
    """
    return GeneScore(function, log_probability)


def set_score(
    function: Callable[[Floats, Indices], Any], *, log_probability: bool = False
) -> "SetScore":
    """Make a ``scoring`` from a function that scores a set of genes together.

    Parameters
    ----------
    function : callable
        ``function(X, y)`` returns one number, larger being better. ``X`` holds the training values
        of the set's genes, sorted by id, with NaN for missing and dropped values, and ``y`` holds
        class codes 0 ... C − 1. A set that scores NaN is never chosen. The same set must always
        get the same score.
    log_probability : bool
        Whether the number is a log probability, which ``posterior`` and size priors need. The
        function is then also asked about the empty set, as an ``X`` with no columns.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> @bg.set_score
    ... def distance(X, y):
    ...     return np.linalg.norm(np.nanmean(X[y == 0], axis=0) - np.nanmean(X[y == 1], axis=0))
    >>> data = bg.simulate(n_genes=50, n_informative=2, effect=3)
    >>> set(bg.select(data.X, data.y, k=2, scoring=distance).genes) == set(data.informative)
    True
    """
    return SetScore(function, log_probability)


@dataclass(frozen=True)
class _FunctionScore(Scoring):
    function: Callable[[Floats, Indices], Any]
    log_probability: bool = False  # type: ignore[misc]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"function must be callable as function(X, y); got {self.function!r}.")

    def __reduce__(self) -> Any:
        # Used as a decorator, this object takes the name under which pickle seeks the function.
        name = getattr(self.function, "__qualname__", "")
        if getattr(self.function, "__globals__", {}).get(name) is self:
            self.function.__qualname__ = f"{name}.function"
        return type(self), (self.function, self.log_probability)

    @property
    def name(self) -> str:
        return name_of(self.function)

    def numbers(self, X: Floats, y: Indices, count: int, wanted: str) -> Floats:
        """Call the function, and refuse an answer of the wrong kind."""
        answer = self.function(X, y)
        if isinstance(answer, tuple):
            got = "a tuple. Return only the statistic, without its p-value"
        elif (values := np.asarray(answer)).dtype.kind not in "fiub":
            got = reprlib.repr(answer)
        elif values.size != count or values.squeeze().ndim > 1:
            got = f"shape {values.shape}"
        else:
            return values.astype(float).ravel()
        raise ValueError(f"The score {self.name} must return {wanted}; got {got}.")

    def infinite(self, genes: Any) -> ValueError:
        return ValueError(
            f"The score {self.name} is infinite for {name_some(genes)}, so sets cannot be "
            "compared. Keep its denominator above zero, or return NaN to leave genes out."
        )


class GeneScore(_FunctionScore):
    """The scoring that ``gene_score`` returns."""

    additive: ClassVar[bool] = True

    def bind(self, training: Training, fit: Any) -> Additive:
        wanted = f"one number for each of the {training.n_genes:,} genes"
        # Constant genes divide by zero in most statistics, and are never chosen anyway.
        with np.errstate(divide="ignore", invalid="ignore"):
            values = self.numbers(training.X, read_only(training.y), training.n_genes, wanted)
        if (infinite := values == np.inf).any():
            if (faulty := infinite & training.moments.comparable()).any():
                raise self.infinite(training.data.genes[faulty])
            values[infinite] = np.nan
        return Additive(np.fmax(values, -np.inf))


class SetScore(_FunctionScore):
    """The scoring that ``set_score`` returns."""

    def bind(self, training: Training, fit: Any) -> Objective:
        return _OfFunction(self, training)


class _OfFunction(Objective):
    def __init__(self, score: SetScore, training: Training) -> None:
        self.score, self.training = score, training
        self.X, self.y, self.ranks = training.X, read_only(training.y), training.gene_ranks
        self.known: dict[bytes, float] = {} if score.log_probability else {b"": 0.0}

    def __call__(self, genes: Indices) -> float:
        genes = genes[self.ranks[genes].argsort()]
        if (value := self.known.get(key := genes.tobytes())) is None:
            value = float(self.score.numbers(self.X[:, genes], self.y, 1, "one number")[0])
            if value == np.inf:
                raise self.score.infinite(self.training.data.genes[genes])
            if len(self.known) < MOST_REMEMBERED:
                self.known[key] = value
        return value
