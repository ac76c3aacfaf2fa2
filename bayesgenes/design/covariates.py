"""Batches and covariates as columns of the design matrix, for training samples and new ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.results import name_some
from bayesgenes.data.matrix import LARGEST_VALUE, aligned, per_sample


@dataclass(frozen=True, eq=False)
class Terms:
    """How samples become nuisance columns: one for each batch, each number and each level.

    Attributes
    ----------
    batches : the names of the batches, whose columns come first
    names : those of the covariates
    levels : for each covariate, its levels; none for a number
    """

    batches: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    levels: tuple[tuple[str, ...], ...] = ()

    def __post_init__(self) -> None:
        words = [*self.batches, *self.names, *(word for each in self.levels for word in each)]
        if len(self.names) != len(self.levels) or not all(isinstance(w, str) for w in words):
            raise ValueError("batches, covariates and their levels must be named by text")

    @classmethod
    def of(cls, batches: pd.Series | None, covariates: pd.DataFrame | None) -> "Terms":
        """Learn the terms from what ``check_sheet`` returned."""
        columns = {} if covariates is None else dict(covariates.items())
        for name, column in columns.items():
            if column.nunique() == 1:
                raise ValueError(
                    f"The covariate {name!r} is constant: it is {name_some(column[:1])} for every "
                    "sample, so there is nothing to allow for. Leave it out."
                )
        levels = [() if _is_number(name, c) else _levels(c) for name, c in columns.items()]
        return cls(() if batches is None else _levels(batches), tuple(columns), tuple(levels))

    @cached_property
    def term(self) -> Indices:
        """For each column, the position of its covariate in ``names``, or −1 for a batch."""
        widths = [len(self.batches), *(len(levels) or 1 for levels in self.levels)]
        return np.repeat(np.arange(len(widths)) - 1, widths)

    @cached_property
    def is_number(self) -> Mask:
        """For each column, whether it is a number and not the indicator of a level."""
        return np.array([not levels for levels in self.levels] + [False])[self.term]

    def columns(self, n: int, batches: pd.Series | None, covariates: pd.DataFrame | None) -> Floats:
        """Return (n, columns). A sample whose batch is new, or not given, has 0 for every batch."""
        parts = [np.zeros((n, len(self.batches)))]
        if batches is not None:
            parts = [_indicators(batches, self.batches)]
        for name, levels, column in zip(
            self.names, self.levels, self._matched(covariates), strict=True
        ):
            if levels:
                parts.append(_indicators(column, levels))
                if (new := ~parts[-1].any(axis=1)).any():
                    raise ValueError(
                        f"The covariate {name!r} has the new level {name_some(set(column[new]))} "
                        f"in samples {name_some(column.index[new])}, whose effect is unknown: "
                        f"training had {name_some(levels)}. Recode it, or fit again with it."
                    )
                continue
            numbers = _numbers(column)
            if (bad := ~(np.abs(numbers) < LARGEST_VALUE)).any():
                raise ValueError(
                    f"The covariate {name!r} must be a finite number, but is "
                    f"{name_some(column[bad][:1])} in samples {name_some(column.index[bad])}. "
                    "Correct it or, if its values are levels, make it a pandas Categorical."
                )
            parts.append(numbers[:, None])
        return np.hstack(parts)

    def _matched(self, covariates: pd.DataFrame | None) -> list[pd.Series]:
        given = [] if covariates is None else list(covariates)
        if given and not self.names:
            raise ValueError("covariates were given, but the model was fitted without any.")
        unnamed = [str(place) for place in range(len(self.names))]
        by_place = len(given) == len(unnamed) and unnamed in (given, list(self.names))
        wanted = given if by_place else self.names
        if absent := [name for name in wanted if name not in given]:
            raise ValueError(
                f"The model was fitted with covariates, and the new samples lack "
                f"{name_some(absent)}. Give them as covariates=."
            )
        return [] if covariates is None else [covariates[name] for name in wanted]


def check_sheet(
    X: Any, samples: pd.Index, batches: Any, covariates: Any
) -> tuple[pd.Series | None, pd.DataFrame | None]:
    """Return batches and covariates in the order of X's rows. None of them may be missing."""
    if batches is not None:
        batches = pd.Series(per_sample(X, batches, samples, "batches"), samples)
    if covariates is None:
        return batches, None
    table = pd.DataFrame(aligned(X, covariates, samples, "covariates")).rename(columns=str)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()]
        raise ValueError(f"covariates has several columns called {name_some(repeated)}.")
    for name, column in table.items():
        per_sample(None, column, samples, f"The covariate {name!r}")
    return batches, table if table.shape[1] else None


def _is_number(name: str, column: pd.Series) -> bool:
    """Text that is mostly numbers is taken for numbers, so that a stray word is refused by name."""
    if column.dtype.kind in "mM":
        raise ValueError(
            f"The covariate {name!r} holds dates or times. Give a number, such as days since the "
            "first sample, or pass them as batches."
        )
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b":
        return False
    return bool(np.isnan(_numbers(column.drop_duplicates())).mean() < 0.5)


def _numbers(column: pd.Series) -> Floats:
    return np.asarray(pd.to_numeric(column.to_numpy(object), errors="coerce"), float)


def _words(column: pd.Series) -> list[str]:
    """Levels are compared as text, in which a model stores them and a sample sheet gives them."""
    return [f"{v:.15g}" if isinstance(v, float) else str(v) for v in column]


def _levels(column: pd.Series) -> tuple[str, ...]:
    return tuple(sorted(set(_words(column))))


def _indicators(column: pd.Series, levels: tuple[str, ...]) -> Floats:
    places = pd.Index(levels, dtype=object).get_indexer(_words(column))
    return (places[:, None] == np.arange(len(levels))).astype(float)
