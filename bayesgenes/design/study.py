"""A matrix with its design, checked once."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.moments import Cells
from bayesgenes.data import ids
from bayesgenes.data.matrix import Matrix, check_matrix, per_sample, sample_ids
from bayesgenes.design.copies import with_copies
from bayesgenes.design.covariates import Terms, check_sheet
from bayesgenes.design.design import Design
from bayesgenes.design.measured import as_measured
from bayesgenes.design.outcomes import Outcome, check_classes


@dataclass(frozen=True, eq=False)
class Checked:
    """A matrix and a design that have passed every check.

    Attributes
    ----------
    X : (samples, genes) read-only row-major floats, or a sparse matrix
    genes, samples : ids; positions when the input had none
    borrowed : whether X may share memory with the caller's data
    given : the groups, batches and covariates that the caller named, as pandas objects
    irregular : cells that are the mean of only some of their repeats, each with a row of the sheet
    stands_for : if X is a sample of the genes, how many each stands for
    """

    X: Matrix
    design: Design
    genes: pd.Index
    samples: pd.Index
    borrowed: bool = False
    given: dict[str, Any] = field(default_factory=dict)
    irregular: Cells | None = None
    stands_for: Indices | None = None

    @property
    def y(self) -> Indices:
        """Class codes 0 ... C − 1; all 0 for a continuous or survival outcome."""
        return self.design.outcome.classes

    @property
    def classes(self) -> np.ndarray:
        """The labels that the codes stand for, sorted."""
        return self.design.outcome.labels

    @property
    def groups(self) -> Indices | None:
        return self.design.groups

    def positions(self, genes: Iterable[Hashable], argument: str = "genes") -> Indices:
        """Return the columns of the given gene ids."""
        return ids.find(self.genes, genes, argument)


def check(
    X: Any,
    y: Any,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    reference: Any = None,
    *,
    any_outcome: bool = False,
) -> Checked:
    """Check a matrix with its labels and design. The caller's data is never changed."""
    (values, genes, samples), measured = check_matrix(X), as_measured(y)
    if sample_ids(X) is None:
        listed = y if measured is None or measured.ids is None else measured.to_frame()
        _refuse_other_orders(y=listed, groups=groups, batches=batches, covariates=covariates)
    if measured is None:
        outcome: Outcome = check_classes(X, y, samples, reference)
    else:
        outcome = measured = measured.matched(X, samples)
        if not any_outcome:
            raise measured.needs_classes("This")
        measured.refuse(reference=reference)
        measured.require_information()
    batches, covariates = check_sheet(X, samples, batches, covariates)
    codes = None
    if groups is not None:
        groups = pd.Series(per_sample(X, groups, samples, "groups"), samples)
        codes = pd.factorize(groups, sort=True)[0]
    codes = with_copies(values, outcome.codes, codes, samples)
    terms = Terms.of(batches, covariates)
    sheet = terms.columns(len(samples), batches, covariates)
    design = Design(outcome, ids.ranks(samples), codes, sheet, terms)
    first_gene = X.iloc[:, 0] if isinstance(X, pd.DataFrame) else X
    borrowed = sparse.issparse(values) or np.may_share_memory(values, first_gene)
    named = {"groups": groups, "batches": batches, "covariates": covariates}
    given = {keyword: value for keyword, value in named.items() if value is not None}
    return Checked(values, design, genes, samples, borrowed, given)


def _refuse_other_orders(**columns: Any) -> None:
    """Without ids in X, all goes by position. Columns that list their ids differently cannot."""
    if isinstance(covariates := columns["covariates"], Mapping):
        columns |= {f"covariates[{name!r}]": column for name, column in covariates.items()}
    indexed = {k: v.index for k, v in columns.items() if isinstance(v, pd.Series | pd.DataFrame)}
    for (first, ours), (second, theirs) in combinations(indexed.items(), 2):
        if not ours.equals(theirs) and set(ours) == set(theirs):
            raise ValueError(
                f"{first} and {second} have the same sample ids in different orders, and X has no "
                "ids to say which is its own. Put both in the order of X's rows."
            )
