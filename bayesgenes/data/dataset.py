"""An expression matrix with what is known of its samples and genes."""

from dataclasses import field
from typing import Any, Protocol, runtime_checkable

import pandas as pd
from scipy import sparse

from bayesgenes._helpers.results import Result, result
from bayesgenes.data.matrix import Matrix, as_pandas, row_major


@runtime_checkable
class Described(Protocol):
    """An outcome other than classes, as far as a data set needs to know it."""

    def describe(self) -> str: ...

    def matched(self, X: Any, samples: pd.Index) -> Any: ...


@result
class Dataset(Result):
    """Expression values with their labels and annotation, all in the same order.

    Attributes
    ----------
    X : DataFrame of shape (n_samples, n_genes)
        The values; NaN means missing.
    y : Series, Continuous, Survival or None
        The class or other outcome of each sample, or None if no label was asked for.
    groups : Series or None
        Samples that must stay on one side of every fold, such as those of one patient.
    batches : Series or None
        The batch of each sample.
    samples : DataFrame
        The sample sheet, by sample id. It has no columns if there was none.
    genes : DataFrame
        Gene annotation, indexed like the columns of ``X``. It has no columns if there was none.
    notes : tuple of str
        What was merged, left out or renamed on the way in.
    covariates : DataFrame or None
        Numbers or categories to allow for, such as age and sex, by sample id.

    Examples
    --------
    >>> X = pd.DataFrame({"ABL1": [9.1, 7.2]}, index=["a", "b"])
    >>> print(Dataset(X, pd.Series(["case", "control"], index=X.index)).summary())
    2 samples × 1 genes
    Classes: case 1, control 1
    """

    X: pd.DataFrame
    y: Any = None
    groups: pd.Series | None = None
    batches: pd.Series | None = None
    samples: pd.DataFrame = field(default_factory=pd.DataFrame)
    genes: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: tuple[str, ...] = ()
    covariates: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        for name in ("X", "y", "groups", "batches", "samples"):
            object.__setattr__(self, name, as_pandas(getattr(self, name)))
        if not isinstance(self.X, pd.DataFrame):
            raise TypeError(
                f"X must be a DataFrame, as from pd.DataFrame(X); got {type(self.X).__name__}."
            )
        for name, ids in (("samples", self.X.index), ("genes", self.X.columns)):
            if getattr(self, name).empty:
                object.__setattr__(self, name, pd.DataFrame(index=ids))

    @property
    def design(self) -> dict[str, Any]:
        """``groups``, ``batches`` and ``covariates``, to pass on as ``**data.design``."""
        return {"groups": self.groups, "batches": self.batches, "covariates": self.covariates}

    def summary(self) -> str:
        """Give the size, the classes and the notes."""
        lines = ["{:,} samples × {:,} genes".format(*self.X.shape)]
        if isinstance(self.y, Described):
            lines.append(f"{type(self.y).__name__} outcome: {self.y.describe()}")
        elif self.y is not None:
            sizes = self.y.value_counts().sort_index()
            lines.append("Classes: " + ", ".join(f"{name} {n:,}" for name, n in sizes.items()))
        for name, column in (("Groups", self.groups), ("Batches", self.batches)):
            if column is not None:
                lines.append(f"{name}: {column.nunique():,}")
        if self.covariates is not None:
            lines.append("Covariates: " + ", ".join(map(str, self.covariates.columns)))
        return "\n".join([*lines, *self.notes])

    def to_frame(self) -> pd.DataFrame:
        """Return the sample sheet, with each sample's class as it will be analysed."""
        if self.y is None:
            return self.samples.copy()
        if isinstance(self.y, Described):
            return self.samples.assign(**self.y.matched(self.X, self.X.index).to_frame())
        return self.samples.assign(**{str(self.y.name or "class"): self.y})


def as_frame(values: Matrix, samples: pd.Index | None, genes: pd.Index) -> pd.DataFrame:
    """Put ids on a matrix without copying it. A sparse one stays sparse."""
    if not sparse.issparse(values):
        return pd.DataFrame(row_major(values), samples, genes, copy=False)
    frame = pd.DataFrame.sparse.from_spmatrix(values, samples, genes)
    if frame.iloc[:, 0].dtype.fill_value == 0:
        return frame
    # Some releases of pandas 3 take the cells that are not stored as NaN.
    zeros = pd.SparseDtype(values.dtype, 0)
    columns = {
        gene: pd.arrays.SparseArray(
            column.array.sp_values, sparse_index=column.array.sp_index, dtype=zeros
        )
        for gene, column in frame.items()
    }
    return pd.DataFrame(columns, samples).set_axis(genes, axis=1)
