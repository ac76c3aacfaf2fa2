"""The tiny data sets that the checks run on, and the invariances that every extension keeps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.training.view import Training

N_SAMPLES, N_GENES = 30, 12
MARKER, NOISE, CONSTANT = 3, 5, 8
HELD_OUT = np.array([0, 4, 11])


class ContractError(AssertionError):
    """An extension does not keep its side of the contract."""


@dataclass(frozen=True, eq=False)
class Case:
    """Data in which gene ``MARKER`` differs clearly between classes, and ``CONSTANT`` is."""

    description: str
    X: pd.DataFrame
    y: Indices

    def training(self, outliers: Any = None) -> Training:
        return Training(self.X, self.y, outliers=outliers)


def cases(counts: bool, several_classes: bool = True, missing: bool = True) -> Iterator[Case]:
    """Yield plain data, and then each complication on its own."""
    yield _case("two classes", 2, counts, 0.0)
    if several_classes:
        yield _case("three classes (several_classes=False skips this)", 3, counts, 0.0)
    if missing:
        yield _case("missing values (missing=False skips this)", 2, counts, 0.1)


def _case(description: str, n_classes: int, counts: bool, missing: float) -> Case:
    rng, y = np.random.default_rng(0), np.arange(N_SAMPLES) % n_classes
    X = rng.normal(size=(N_SAMPLES, N_GENES))
    X[:, MARKER] += 10 * y
    X = rng.poisson(50 * np.exp(X / 4)).astype(float) if counts else X
    X[:, CONSTANT] = 0.0
    X[rng.random(X.shape) < missing] = np.nan
    samples, genes = [f"s{i:02}" for i in range(N_SAMPLES)], [f"g{g:02}" for g in range(N_GENES)]
    return Case(description, pd.DataFrame(X, samples, genes), y)


@contextmanager
def trying(what: str, description: str) -> Iterator[None]:
    """Say, of any failure, which extension failed on which data."""
    try:
        yield
    except ContractError as error:
        raise ContractError(f"{what}, on data with {description}: {error}") from None
    except Exception as error:
        hint = " Inputs are shared: work on a copy." if "read-only" in str(error) else ""
        raise ContractError(
            f"{what}, on data with {description}, raised {type(error).__name__}: {error}{hint}"
        ) from error


def expect(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ContractError(otherwise)


def expect_same(got: Any, expected: Any, otherwise: str) -> None:
    """Compare to a tolerance that iterative estimates can meet."""
    got, expected = np.asarray(got, float), np.asarray(expected, float)
    expect(got.shape == expected.shape, f"{otherwise} Got shape {got.shape}, not {expected.shape}.")
    differs = ~np.isclose(got, expected, rtol=1e-6, atol=1e-8, equal_nan=True)
    if differs.any():
        raise ContractError(
            f"{otherwise} Got {got[differs][0]:.8g} where {expected[differs][0]:.8g} was expected."
        )


def expect_invariant(
    measure: Callable[[Training, Indices], Floats], case: Case, outliers: Any = None
) -> None:
    """Check that a result depends on nothing but the training samples' values and ids.

    ``measure(training, columns)`` gets the column of each of the case's genes.
    """
    genes, X, y = np.arange(N_GENES), case.X, case.y

    def on(X: pd.DataFrame, y: Indices, columns: Indices = genes) -> Floats:
        return measure(Training(X, y, outliers=outliers), columns)

    result = on(X, y)
    expect_same(on(X, y), result, "two runs differ. Seed any randomness, and keep no state.")
    rows = np.random.default_rng(1).permutation(N_SAMPLES)
    expect_same(on(X.iloc[rows], y[rows]), result, "the result depends on the order of the rows.")
    order = np.random.default_rng(2).permutation(N_GENES)
    expect_same(
        on(X.iloc[:, order], y, np.argsort(order)),
        result,
        "the result depends on the order of the columns.",
    )
    kept = np.delete(np.arange(N_SAMPLES), HELD_OUT)
    expect_same(
        measure(case.training(outliers).without(HELD_OUT), genes),
        on(X.iloc[kept], y[kept]),
        "a fold differs from the same samples given alone, so held-out samples leak into it. "
        "Learn from training.X, .y and .moments, never from training.data.",
    )
