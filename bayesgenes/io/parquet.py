"""Parquet, through pyarrow."""

from pathlib import Path

from bayesgenes.io.extras import library_for
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import Table, TypedTable

SUFFIXES = (".parquet", ".pq")


def read_table(path: Path, dialect: Dialect) -> Table:
    """Read a file as a table. An index saved by pandas becomes its first column."""
    with library_for(path, "pyarrow.parquet") as parquet, parquet.ParquetFile(path) as file:
        data = file.read().to_pandas()
    return TypedTable(path.name, data, dialect)
