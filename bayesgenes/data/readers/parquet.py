"""Parquet, through pyarrow."""

from pathlib import Path

from bayesgenes.data.readers.extras import library_for
from bayesgenes.data.readers.options import Dialect
from bayesgenes.data.readers.table import Table, TypedTable

SUFFIXES = (".parquet", ".pq")


def read_table(path: Path, dialect: Dialect) -> Table:
    """Read a file as a table. An index saved by pandas becomes its first column."""
    with library_for(path, "pyarrow.parquet") as parquet, parquet.ParquetFile(path) as file:
        data = file.read().to_pandas()
    return TypedTable(path.name, data, dialect)
