"""AnnData, as an object or an .h5ad file, and the Matrix Market folders of 10x Genomics."""

import io
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesgenes._helpers.results import name_some
from bayesgenes.io.binary import library_for
from bayesgenes.io.contents import Contents, check_sample_ids
from bayesgenes.io.delimited import Text
from bayesgenes.io.limits import check_size, read_bytes
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import as_text


def is_anndata(source: Any) -> bool:
    """Recognise the object without importing its library."""
    return all(hasattr(source, name) for name in ("obs_names", "var_names", "layers"))


def read_anndata(data: Any, layer: str | None) -> Contents:
    """Take a copy of ``X``, a layer or ``raw``, with ``obs`` and ``var``."""
    name = data.name if isinstance(data, Path) else "The AnnData"
    if isinstance(data, Path):
        with library_for(data, "anndata") as anndata, import_module("h5py").File(data) as file:
            sizes: list[int] = []
            file.visititems(lambda _, part: sizes.append(getattr(part, "nbytes", 0)))
            check_size(data, sum(sizes))
            data = anndata.read_h5ad(data)
    data = data.to_memory() if data.isbacked else data
    layers = [key for key in data.layers if key is not None]
    if layer in layers:
        values, genes = data.layers[layer], data.var
    elif layer == "raw" and data.raw is not None:
        values, genes = data.raw.X, data.raw.var
    elif layer is None and data.X is not None:
        values, genes = data.X, data.var
    else:
        choices = name_some(layers + ["raw"] * (data.raw is not None), 20) or "none"
        problem = "no X" if layer is None else f"no layer {layer!r}"
        raise ValueError(f"{name} has {problem}. The choices for layer= are: {choices}.")
    store: Any = sparse.csr_matrix if sparse.issparse(values) else np.array
    values = store(values, dtype=np.float32 if values.dtype == np.float32 else float, copy=True)
    samples, genes = (
        table.set_axis(list(map(as_text, table.index))) for table in (data.obs, genes)
    )
    check_sample_ids(name, list(samples.index), lambda row: f"row {row + 1:,} of obs")
    return Contents(name, values, samples, genes)


def find_matrix(path: Path) -> Path | None:
    """Return the Matrix Market file that a path is, or that is alone in it."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    found = [file for file in files if file.name.endswith((".mtx", ".mtx.gz"))]
    if len(found) > 1:
        raise ValueError(f"{path} holds {name_some([f.name for f in found])}. Name one of them.")
    return found[0] if found else None


def read_10x(path: Path, dialect: Dialect) -> Contents:
    """Read a matrix with the lists of features and barcodes beside it, which share its prefix."""
    prefix = path.name.partition(".mtx")[0].removesuffix("matrix")

    def listed(*stems: str) -> list[list[str]]:
        names = [f"{prefix}{stem}.tsv{end}" for stem in stems for end in (".gz", "")]
        if not (file := next(filter(Path.exists, map(path.with_name, names)), None)):
            raise ValueError(f"{path} holds no ids. It needs {name_some(names, 4)} beside it.")
        lines = Text(file.name, read_bytes(file), dialect.encoding).lines()
        return [line.strip().split("\t") for line in lines if line.strip()]

    features, barcodes = listed("features", "genes"), [row[0] for row in listed("barcodes")]
    check_sample_ids(f"{prefix}barcodes.tsv", barcodes, lambda row: f"line {row + 1:,}")
    data = read_bytes(path)
    with library_for(path, "scipy.io") as market:
        n_genes, n_cells, n_values, *_ = market.mminfo(io.BytesIO(data))
        if (n_genes, n_cells) != (len(features), len(barcodes)) or n_values > len(data):
            raise ValueError(
                f"it declares {n_values:,} values of {n_genes:,} × {n_cells:,}, beside "
                f"{len(features):,} features and {len(barcodes):,} barcodes"
            )
        values = sparse.csr_matrix(market.mmread(io.BytesIO(data)).T, dtype=float)
    genes = pd.DataFrame(features).rename(columns={1: "symbol", 2: "type"}).set_index(0)
    contents = Contents(path.name, values, pd.DataFrame(index=barcodes), genes)
    if "type" in genes and (is_gene := genes["type"] == "Gene Expression").any():
        contents.drop_genes(~is_gene.to_numpy(), "of antibodies, peaks or other features")
    return contents
