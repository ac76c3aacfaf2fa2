"""Check users' input once, and turn it into the plain arrays that everything else reads."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from bayesgenes._helpers.arrays import Floats, compiled, read_only
from bayesgenes._helpers.memory import require_memory
from bayesgenes._helpers.results import name_some
from bayesgenes.data import ids

# A dense array, or a sparse one in compressed-column form.
Matrix = Any

# Sums of squares of larger values would overflow.
LARGEST_VALUE = 1e100

_CELLS_PER_COPY = 2**15  # a block that stays in the processor's cache while it is transposed


def check_matrix(X: Any) -> tuple[Matrix, pd.Index, pd.Index]:
    """Return the values, gene ids and sample ids of a DataFrame, array or sparse matrix."""
    given = _numbers_of(X) if isinstance(X, pd.DataFrame) else X
    if isinstance(given, np.ma.MaskedArray):
        given = np.where(given.mask, np.nan, given.data)
    if isinstance(given, np.ndarray) and given.dtype not in (np.float64, np.float32):
        require_memory(8 * given.size, "Converting X to floating point")
    values = check_array(
        given,
        accept_sparse="csc",
        dtype=(np.float64, np.float32),
        ensure_all_finite=False,
        input_name="X",
    )
    if isinstance(X, pd.DataFrame):
        genes, samples = ids.tell_apart(X.columns), X.index
    else:
        genes, samples = pd.RangeIndex(values.shape[1]), pd.RangeIndex(values.shape[0])
    if not sparse.issparse(values):
        values = read_only(row_major(values))
    _refuse_infinities(values, genes, samples)
    return values, genes, samples


def dense(X: Matrix) -> Floats:
    """Return a (small part of a) matrix as a row-major array."""
    if not sparse.issparse(X):
        return X
    require_memory(X.dtype.itemsize * X.shape[0] * X.shape[1], "Making X dense")
    return X.toarray(order="C")


def row_major(values: Floats) -> Floats:
    """Like ``np.ascontiguousarray``, which takes twice as long on a DataFrame's layout."""
    if values.flags.c_contiguous:
        return values
    require_memory(values.nbytes, "A row-major copy of X")
    copy = np.empty(values.shape, values.dtype)
    width = max(64, _CELLS_PER_COPY // len(values))
    for start in range(0, values.shape[1], width):
        copy[:, start : start + width] = values[:, start : start + width]
    return copy


def _numbers_of(table: pd.DataFrame) -> Matrix:
    def of_zeros(dtype: Any) -> bool:
        return isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0

    # The first column is asked first, because listing all the types of a wide table is slow.
    if table.size and of_zeros(table.iloc[:, 0].dtype) and all(map(of_zeros, set(table.dtypes))):
        return table.sparse.to_coo()
    values = table.to_numpy()
    if values.dtype.kind in "fiubc":
        return values
    try:
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except (TypeError, ValueError):
        text = table.apply(pd.to_numeric, errors="coerce").isna().to_numpy() & pd.notna(values)
        row, column = np.unravel_index(text.argmax(), text.shape)
        raise ValueError(
            f"X must hold numbers, but column {table.columns[column]!r} has "
            f"{values[row, column]!r} for sample {table.index[row]!r}. Leave out label and "
            "annotation columns, and use NaN for missing values."
        ) from None


def _refuse_infinities(values: Matrix, genes: pd.Index, samples: pd.Index) -> None:
    cells = values.data if sparse.issparse(values) else values.reshape(-1)
    if not _count_huge(read_only(cells)):
        return
    rows, columns = (abs(values) > np.float64(LARGEST_VALUE)).nonzero()
    value = values[rows[0], columns[0]]
    cause = "log(0): add an offset before taking logs" if value < 0 else "a division by zero"
    cause = cause if np.isinf(value) else "a code for a missing value"
    raise ValueError(
        f"X has {value} for gene {name_some([genes[columns[0]]])} in sample "
        f"{name_some([samples[rows[0]]])} ({len(rows):,} such values in all). The likely cause is "
        f"{cause}. Use NaN for a value that is missing."
    )


@compiled
def _count_huge(cells: Floats) -> int:
    n = 0
    for i in range(len(cells)):
        n += abs(cells[i]) > LARGEST_VALUE
    return n


def per_sample(X: Any, values: Any, samples: pd.Index, argument: str) -> np.ndarray:
    """Return one value for each row of X: by id where both sides have ids, else by position."""
    if isinstance(X, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame):
        values = _align(values, samples, argument)
    if isinstance(values, list | tuple) and pd.isna(np.array(values, dtype=object)).any():
        values = np.array(values, dtype=object)  # or NaN among strings would become "nan"
    array = np.asarray(values)
    if array.shape[1:] not in ((), (1,)) or not array.ndim:
        got = f"shape {array.shape}" if array.ndim else repr(values)
        raise ValueError(
            f"{argument} should be a 1d array or Series, with a value for each sample; got {got}."
        )
    array = column_or_1d(array, warn=True)
    if len(array) != len(samples):
        turned = X.shape[1:] == (len(array),) if hasattr(X, "shape") else False
        raise ValueError(
            f"X and {argument} have inconsistent numbers of samples: {len(samples):,} rows and "
            f"{len(array):,} values." + (" Samples must be rows: pass X.T." if turned else "")
        )
    missing = pd.isna(array)
    if array.dtype.kind in "OU":
        missing |= [isinstance(value, str) and not value.strip() for value in array]
    if missing.any():
        raise ValueError(
            f"{argument} is missing (NaN or empty) for samples {name_some(samples[missing])}. "
            "Fill it in, or leave those samples out."
        )
    return array


def _align(values: Any, samples: pd.Index, argument: str) -> Any:
    if values.index.equals(samples):
        return values
    for whose, index in (("X", samples), (argument, values.index)):
        if index.has_duplicates:
            raise ValueError(
                f"{argument} cannot be aligned with X by id, because {whose} repeats the sample "
                f"ids {name_some(index[index.duplicated()].unique())}."
            )
    unknown = values.index.difference(samples, sort=False)
    absent = samples.difference(values.index, sort=False)
    if len(unknown) or len(absent):
        sides = ((argument, unknown), ("X", absent))
        found = "; ".join(f"only {side} has {name_some(only)}" for side, only in sides if len(only))
        raise ValueError(
            f"The sample ids of X (its rows) and {argument} differ: {found}. Make them agree, or "
            f"pass {argument}.to_numpy() to match by position."
        )
    return values.loc[samples]
