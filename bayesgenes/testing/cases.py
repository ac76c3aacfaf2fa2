"""The tiny data sets that the checks run on, and the invariances that every extension keeps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.data.matrix import dense
from bayesgenes.design.study import Checked, check
from bayesgenes.training.view import Training

N_SAMPLES, N_GENES = 30, 12
MARKER, NOISE, CONSTANT = 3, 5, 8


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


def cases(
    counts: bool, several_classes: bool = True, missing: bool = True, X: Any = None, y: Any = None
) -> Iterator[Case]:
    """Yield plain data, and then each complication on its own. Values are those of X, if given."""
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither.")
    make = partial(_simulated, counts) if X is None else partial(_from, check(X, y))
    yield _case("two classes" if X is None else "your values and classes", *make(None), 0.0)
    if several_classes:
        yield _case("three classes (several_classes=False skips this)", *make(3), 0.0)
    if missing:
        yield _case("missing values (missing=False skips this)", *make(None), 0.1)


def _case(description: str, X: pd.DataFrame, y: Indices, missing: float) -> Case:
    samples = [f"s{i:02}" for i in range(len(y))]
    gaps = np.random.default_rng(3).random(X.shape) < missing
    return Case(description, X.mask(gaps).set_axis(samples), y)


def _simulated(counts: bool, n_classes: int | None) -> tuple[pd.DataFrame, Indices]:
    rng, y = np.random.default_rng(0), np.arange(N_SAMPLES) % (n_classes or 2)
    X = rng.normal(size=(N_SAMPLES, N_GENES))
    X[:, MARKER] += 10 * y
    X = rng.poisson(50 * np.exp(X / 4)).astype(float) if counts else X
    X[:, CONSTANT] = 0.0
    return pd.DataFrame(X).rename(columns="g{:02}".format), y


def _from(data: Checked, n_classes: int | None) -> tuple[pd.DataFrame, Indices]:
    """Make a marker, noise and a constant by moving values, so that all stay in their range."""
    X, rng = pd.DataFrame(dense(data.X).astype(float)), np.random.default_rng(0)
    y = data.y if n_classes is None else np.arange(len(X)) % n_classes
    variety = X.nunique().to_numpy()
    if len(X) < N_GENES or variety.max() < 2:
        raise ValueError(
            f"The checks need {N_GENES} samples, and a gene that varies; X is {X.shape}."
        )
    # The first genes are the ones that are scored, so they are those with most distinct values.
    order, genes = np.argsort(-variety, kind="stable"), [*data.genes]
    values, genes = X.to_numpy()[:, order], [genes[place] for place in order]
    seen = np.sort(values[~np.isnan(values[:, 0]), 0])
    richest = seen[np.linspace(0, len(seen) - 1, len(y)).round().astype(np.intp)]
    n_more = max(N_GENES - int(np.sum(variety > 1)), 0)
    values = np.column_stack([*(rng.permutation(richest) for _ in range(n_more)), values])
    genes = [*(f"shuffled {place}" for place in range(n_more)), *genes]
    values[np.argsort(y, kind="stable"), MARKER] = richest
    within = (pd.Series(y).groupby(y).cumcount().to_numpy() + 0.5) / np.bincount(y)[y]
    values[np.argsort(within, kind="stable"), NOISE] = richest
    values[:, CONSTANT] = richest[len(y) // 2]
    return pd.DataFrame(values, columns=genes), y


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
    genes, X, y = np.arange(case.X.shape[1]), case.X, case.y

    def on(X: pd.DataFrame, y: Indices, columns: Indices = genes) -> Floats:
        return measure(Training(X, y, outliers=outliers), columns)

    result = on(X, y)
    expect_same(on(X, y), result, "two runs differ. Seed any randomness, and keep no state.")
    rows = np.random.default_rng(1).permutation(len(y))
    expect_same(on(X.iloc[rows], y[rows]), result, "the result depends on the order of the rows.")
    order = np.random.default_rng(2).permutation(genes)
    expect_same(
        on(X.iloc[:, order], y, np.argsort(order)),
        result,
        "the result depends on the order of the columns.",
    )
    held_out = np.array([0, 4, 11])
    kept = np.delete(np.arange(len(y)), held_out)
    expect_same(
        measure(case.training(outliers).without(held_out), genes),
        on(X.iloc[kept], y[kept]),
        "a fold differs from the same samples given alone, so held-out samples leak into it. "
        "Learn from training.X, .y and .moments, never from training.data.",
    )
