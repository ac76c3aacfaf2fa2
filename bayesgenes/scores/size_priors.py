"""Priors on gene sets that depend on their size alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.special import betaln

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.names import by_name


class SizePrior(ABC):
    """A prior under which all sets of one size are equally likely.

    The prior of a fixed size needs no object: pass ``k``.
    """

    @abstractmethod
    def log_prior(self, sizes: Indices, n_genes: int) -> Floats:
        """Return the finite log probability of one particular set of each size."""


@dataclass(frozen=True)
class Bernoulli(SizePrior):
    """Each of G genes is in the set independently, with probability π = ``expected_size``/G.

    A gene then needs a Bayes factor above (1 − π)/π, whatever the other genes show.

    Examples
    --------
    >>> np.exp(Bernoulli(expected_size=1).log_prior(np.arange(3), n_genes=2))
    array([0.25, 0.25, 0.25])
    """

    expected_size: float = 1.0

    name: ClassVar[str] = "bernoulli"

    def __post_init__(self) -> None:
        _check_positive("expected_size", self.expected_size)

    def log_prior(self, sizes: Indices, n_genes: int) -> Floats:
        if self.expected_size >= n_genes:
            raise ValueError(
                f"expected_size must be below the {n_genes:,} genes that can be chosen; "
                f"got {self.expected_size!r}."
            )
        share = self.expected_size / n_genes
        return sizes * np.log(share) + (n_genes - sizes) * np.log1p(-share)


@dataclass(frozen=True)
class BetaBinomial(SizePrior):
    """Each of G genes is in the set with probability π, which is learnt: π ~ Beta(a, b).

    The first gene needs a Bayes factor of the order of G, which allows for having looked at G
    genes. The bar falls as more are found.

    Parameters
    ----------
    a, b : float
        ``b`` is G by default. With ``a=1``, one gene is then expected, and each size is about half
        as likely as the one before. ``BetaBinomial(1, 1)`` makes all sizes equally likely.

    Examples
    --------
    >>> np.exp(BetaBinomial(1, 1).log_prior(np.arange(3), n_genes=2)).round(3)
    array([0.333, 0.167, 0.333])
    """

    a: float = 1.0
    b: float | None = None

    name: ClassVar[str] = "beta-binomial"

    def __post_init__(self) -> None:
        _check_positive("a", self.a)
        if self.b is not None:
            _check_positive("b", self.b)

    def log_prior(self, sizes: Indices, n_genes: int) -> Floats:
        b = max(n_genes, 1) if self.b is None else self.b
        return betaln(self.a + sizes, b + n_genes - sizes) - betaln(self.a, b)


SIZE_PRIORS: dict[str, Callable[[], SizePrior]] = {
    "beta-binomial": BetaBinomial,
    "bernoulli": Bernoulli,
}


def size_prior_of(size_prior: Any) -> SizePrior | None:
    """Return the prior that a name or an object stands for."""
    prior = by_name("size_prior", size_prior, SIZE_PRIORS)
    if prior is not None and (isinstance(prior, type) or not hasattr(prior, "log_prior")):
        raise ValueError(
            "size_prior must be a name or an object such as bg.BetaBinomial() or "
            f"bg.Bernoulli(10); got {size_prior!r}. To fix the size, pass k."
        )
    return prior


def _check_positive(argument: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise ValueError(f"{argument} must be a positive number; got {value!r}.")
