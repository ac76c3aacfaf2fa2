"""Parquet, through pyarrow."""

from pathlib import Path

from bayesgenes.io.extras import library_for
from bayesgenes.io.limits import check_size
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import Table, TypedTable

SUFFIXES = (".parquet", ".pq")


def read_table(path: Path, dialect: Dialect) -> Table:
    """Read a file as a table. An index saved by pandas becomes its first column."""
    with library_for(path, "pyarrow.parquet") as parquet, parquet.ParquetFile(path) as file:
        about = file.metadata
        encoded = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        # A zero takes eight bytes here and two in text, so sound files shrink further.
        check_size(path, max(encoded, 8 * about.num_rows * about.num_columns), ratio=1000)
        data = file.read().to_pandas()
    return TypedTable(path.name, data, dialect)
