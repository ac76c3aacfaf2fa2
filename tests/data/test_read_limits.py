"""Files that would expand past memory are refused before they fill it."""

import bz2
import gzip
import lzma
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bayesgenes as bg
from bayesgenes.io import limits

UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
import bayesgenes as bg
for path in sys.argv[1:]:
    try:
        print(bg.read(path).X.shape)
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_refusals_fit_in_two_gigabytes(tmp_path, monkeypatch):
    rows = b"A,0\n" * 250_000
    # Streams may follow one another, so each of these expands to 6 GB.
    for suffix, module in (("gz", gzip), ("bz2", bz2), ("xz", lzma)):
        (tmp_path / f"rows.csv.{suffix}").write_bytes(module.compress(rows) * 6000)
    for name in ("matrix.rds", "matrix.RData"):
        (tmp_path / name).write_bytes(gzip.compress(bytes(10**6)) * 6000)
    (tmp_path / "line.csv.gz").write_bytes(gzip.compress(b"0," * 500_000) * 6000)
    for name, size in (("line.csv", 6 * 10**9), ("plain.csv", 17 * 10**9)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)  # a hole, which takes no room
    for name in ("book.xlsx", "book.ods"):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("content.xml", rows * 51)
    with h5py.File(tmp_path / "cells.h5ad", "w") as file:
        file.create_dataset("X", (30_000, 30_000), "f8", compression="gzip")
    zeros = pa.table({"S1": np.zeros(10**7)})
    pq.write_table(zeros, tmp_path / "zeros.parquet", compression="zstd")

    paths = sorted(tmp_path.iterdir())
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves address space
    run = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True, text=True, check=True
    )
    for path, message in zip(paths, run.stdout.splitlines(), strict=True):
        assert message.startswith(path.name)
        assert ("limit of 100 MB" if "line" in path.name else "limit is 16 GB") in message


@pytest.mark.parametrize("name", ["counts.csv.gz", "counts.parquet"])
def test_counts_that_are_nearly_all_zero_are_within_the_ratio(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "SMALL_FILE", 0)
    counts = np.random.default_rng(0).poisson(0.01, (3000, 100))
    table = pd.DataFrame(counts).add_prefix("S").rename(index="G{}".format).rename_axis("gene")
    (table.to_parquet if "parquet" in name else table.to_csv)(tmp_path / name)
    np.testing.assert_array_equal(bg.read(tmp_path / name).X.T, counts)


@pytest.mark.parametrize("name", ["matrix.mtx.gz", "features.tsv.gz", "S1.counts.gz"])
def test_the_files_of_a_folder_have_the_same_limit(tmp_path, name):
    if "counts" not in name:
        for other in ("matrix.mtx.gz", "features.tsv.gz", "barcodes.tsv.gz"):
            (tmp_path / other).write_bytes(gzip.compress(b"A\n"))
    (tmp_path / name).write_bytes(gzip.compress(b"1 1 1\n" * 10**5) * 1000)
    with pytest.raises(ValueError, match=f"{name} is too large once expanded"):
        bg.read(tmp_path)
