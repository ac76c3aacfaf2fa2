"""Check users' input once, and turn it into the plain arrays that everything else reads."""

from collections.abc import Mapping
from typing import Any, Self

import narwhals.stable.v2 as nw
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


class WithIds(np.ndarray):
    """An array that takes the ids of its rows to the next step of a pipeline.

    ``Pipeline.score`` shows y to the last step alone. Slices and copies have no ids.
    """

    samples: pd.Index | None = None

    def __new__(cls, values: Floats, samples: pd.Index) -> Self:
        array = values.view(cls)
        array.samples = samples
        return array

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        return array[()] if scalar else np.asarray(array)


def sample_ids(X: Any) -> pd.Index | None:
    """Return the ids of X's rows, if it has any."""
    if isinstance(X, WithIds):
        return X.samples
    return X.index if isinstance(X, pd.DataFrame) else None


def has_named_columns(X: Any) -> bool:
    """Tell whether X is a frame of any library: pandas, polars, pyarrow and so on."""
    return isinstance(X, pd.DataFrame) or isinstance(_wrapped(X), nw.DataFrame | nw.LazyFrame)


def as_pandas(data: Any) -> Any:
    """Return another library's frame or series as that of pandas, and anything else as it is."""
    # The libraries' own ``to_pandas`` needs pyarrow, and is slow on a wide table.
    other = _wrapped(data)
    if isinstance(other, nw.Series):
        if isinstance(other.dtype, nw.Enum | nw.Categorical):
            levels = other.dtype.categories if isinstance(other.dtype, nw.Enum) else None
            return pd.Series(pd.Categorical(other.to_list(), levels), name=other.name)
        return pd.Series(other.to_numpy(), name=other.name)
    if isinstance(other, nw.LazyFrame):
        return as_pandas(other.collect().to_native())
    if not isinstance(other, nw.DataFrame):
        return data
    types = set(other.schema.dtypes())
    if len(types) == 1 and types.pop().is_numeric():
        return pd.DataFrame(other.to_numpy(), columns=other.columns, copy=False)
    return pd.DataFrame({column.name: as_pandas(column) for column in other.iter_columns()})


def frame_like(X: Any, values: Matrix, genes: pd.Index) -> Any:
    """Return values in a frame of the library that X is from, which is not pandas."""
    library = _wrapped(X).implementation
    return nw.from_numpy(dense(values), [*map(str, genes)], backend=library).to_native()


def _wrapped(data: Any) -> Any:
    if isinstance(data, np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(data):
        return data
    return nw.from_native(data, pass_through=True, allow_series=True)


def check_matrix(X: Any) -> tuple[Matrix, pd.Index, pd.Index]:
    """Return the values, gene ids and sample ids of a frame, array or sparse matrix."""
    X = as_pandas(X)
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
    elif not values.has_canonical_format:  # a cell may be stored in several parts
        values = values.copy()
        values.sum_duplicates()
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
        # As objects, or dates would pass for numbers.
        cells = table.loc[:, [dtype.kind not in "fiub" for dtype in table.dtypes]].astype(object)
        text = (cells.apply(pd.to_numeric, errors="coerce").isna() & cells.notna()).to_numpy()
        row, column = np.unravel_index(text.argmax(), text.shape)
        raise ValueError(
            f"X must hold numbers, but column {name_some([cells.columns[column]])} has "
            f"{cells.iat[row, column]!r} for sample {name_some([cells.index[row]])}. Leave out "
            "label and annotation columns, and use NaN for missing values."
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


def aligned(X: Any, values: Any, samples: pd.Index, argument: str) -> Any:
    """Return a Series or DataFrame in the order of X's rows, and indexed by ``samples``.

    Rows are matched by id where both sides have ids, and else by position. ``values`` is a series
    or frame of any library, a dict of columns, an array or a list. Types and gaps are kept.
    """
    if isinstance(values, Mapping):
        columns = {k: aligned(X, v, samples, f"{argument}[{k!r}]") for k, v in values.items()}
        return pd.DataFrame(columns, samples)
    if (rows := sample_ids(X)) is not None and isinstance(values, pd.Series | pd.DataFrame):
        values = _align(values, rows, argument)
    table = as_pandas(values)
    if not isinstance(table, pd.Series | pd.DataFrame):
        keeps_types = isinstance(table, list | tuple | pd.Index | pd.api.extensions.ExtensionArray)
        array = np.asanyarray(table, dtype=object if keeps_types else None)
        if array.ndim not in (1, 2):
            raise _not_a_column(argument, f"shape {array.shape}" if array.ndim else repr(values))
        if array.ndim == 2:
            table = pd.DataFrame(array).infer_objects()
        else:
            table = pd.Series(table if keeps_types else array)
    if len(table) != len(samples):
        turned = getattr(X, "shape", ())[1:] == (len(table),)
        raise ValueError(
            f"X and {argument} have inconsistent numbers of samples: {len(samples):,} rows and "
            f"{len(table):,} values." + (" Samples must be rows: pass X.T." if turned else "")
        )
    return table.set_axis(samples)


def per_sample(X: Any, values: Any, samples: pd.Index, argument: str) -> np.ndarray:
    """Return one value for each row of X, as ``aligned`` matches them. None may be missing."""
    array = np.asarray(aligned(X, values, samples, argument))
    if array.shape[1:] not in ((), (1,)):
        raise _not_a_column(argument, f"shape {array.shape}")
    array = array if array.ndim == 1 and array.dtype.kind != "c" else column_or_1d(array, warn=True)
    missing = pd.isna(array)
    if array.dtype == object:
        missing |= [isinstance(value, str) and not value.strip() for value in array]
    if missing.any():
        raise ValueError(
            f"{argument} is missing (NaN or empty) for samples {name_some(samples[missing])}. "
            "Fill it in, or leave those samples out."
        )
    # pandas holds NumPy's text as objects.
    is_text = isinstance(values, list | tuple | np.ndarray) and np.asarray(values).dtype.kind == "U"
    return array.astype(str) if is_text else array


def _not_a_column(argument: str, got: str) -> ValueError:
    return ValueError(
        f"{argument} should be a 1d array or Series, with a value for each sample; got {got}."
    )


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
    for whose, index in (("X", samples), (argument, values.index)):
        if index.name is None and index.equals(pd.RangeIndex(len(index))):
            raise ValueError(
                f"X and {argument} can be matched in two ways: {whose} is numbered 0, 1, 2, ..., "
                "as pandas numbers rows that have no ids, and the other has those numbers in "
                f"another order. Pass {argument}.loc[X.index] to match by id, or "
                f"{argument}.to_numpy() to match by position."
            )
    return values.iloc[values.index.get_indexer(samples)]
