"""Labels and other columns of a sample sheet, matched to the rows of X."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesgenes as bg
from bayesgenes.data.matrix import aligned, check_matrix, per_sample

DATA = bg.simulate(24, 30, 5, effect=2)
X, y = DATA.X, DATA.y
SHEET = pd.DataFrame(
    {"age": np.arange(24) + 40, "dose": pd.Categorical(["low", "high"] * 12, ["low", "high"])},
    X.index,
)
LIBRARIES = [pl.DataFrame, pl.LazyFrame, pa.table]


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET[::-1],
        {"age": SHEET["age"][::-1], "dose": SHEET["dose"].array},
        pl.DataFrame(SHEET.to_dict("list"), schema_overrides={"dose": pl.Enum(["low", "high"])}),
    ],
)
def test_a_sheet_keeps_its_types_and_levels(sheet):
    pd.testing.assert_frame_equal(aligned(X, sheet, X.index, "covariates"), SHEET)


def test_rows_of_a_list_keep_their_types_and_gaps():
    found = aligned(X[:2], [[40, "f"], [np.nan, None]], X.index[:2], "covariates")
    assert found[0].dtype == float
    assert found.isna().to_numpy().tolist() == [[False, False], [True, True]]
    with pytest.raises(ValueError, match=r"covariates\['age'\] have inconsistent numbers"):
        aligned(X, {"age": [1, 2]}, X.index, "covariates")


def test_row_numbers_in_two_orders_are_refused():
    numbered, labels = X.reset_index(drop=True), y.reset_index(drop=True)
    shuffled = numbered.sample(frac=1, random_state=0)
    rebuilt = pd.Series(labels[shuffled.index].to_numpy())
    for table, given in ((shuffled, rebuilt), (numbered, labels[::-1])):
        with pytest.raises(ValueError, match=r"two ways.*y\.loc\[X\.index\].*y\.to_numpy\(\)"):
            bg.NaiveBayes().fit(table, given)
    for table, given in (
        (shuffled, labels[::-1]),
        (shuffled, labels.rename_axis("patient")),
        (shuffled.rename(index=lambda i: i + 1), labels.rename(lambda i: i + 1)),
    ):
        assert list(per_sample(table, given, table.index, "y")) == list(rebuilt)


@pytest.mark.parametrize("frame", LIBRARIES)
@pytest.mark.parametrize("series", [pl.Series, pa.array, lambda v: pa.chunked_array([v])])
def test_other_libraries_give_the_same_genes(frame, series):
    found = bg.score_genes(frame(X.to_dict("list")), series(list(y)))
    pd.testing.assert_frame_equal(found, bg.score_genes(X, y))


@pytest.mark.parametrize("frame", LIBRARIES)
def test_nulls_are_missing_values(frame):
    values = check_matrix(frame({"a": [1, None], "b": [None, 0.5], "c": [True, None]}))[0]
    np.testing.assert_array_equal(values, [[1, np.nan, 1], [np.nan, 0.5, np.nan]])


@pytest.mark.parametrize("frame", [pd.DataFrame, *LIBRARIES])
@pytest.mark.parametrize("cells", [pd.date_range("2020", periods=24), pd.to_timedelta(range(24))])
def test_a_column_of_dates_is_named(frame, cells):
    for columns in ({"gene": X.iloc[:, 0].to_numpy()}, {}):
        with pytest.raises(ValueError, match="column 'collected' has Time"):
            check_matrix(frame({**columns, "collected": cells.to_numpy()}))


@pytest.mark.parametrize("frame", LIBRARIES)
def test_a_dataset_takes_other_libraries(frame):
    data = bg.Dataset(frame(X.to_dict("list")), pl.Series(list(y)))
    assert data.X.to_dict("list") == X.to_dict("list")
    assert data.summary() == bg.Dataset(X, y).summary()
