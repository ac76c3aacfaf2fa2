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
from bayesgenes.io.contents import Contents, Dialect, check_sample_ids
from bayesgenes.io.delimited import Text
from bayesgenes.io.limits import check_size, read_bytes
from bayesgenes.io.table import as_text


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
    parts = {None: (data.X, data.var), "raw": data.raw and (data.raw.X, data.raw.var)}
    parts |= {key: (values, data.var) for key, values in data.layers.items()}
    if (part := parts.get(layer)) is None or part[0] is None:
        choices = name_some((key for key, part in parts.items() if key and part), 20) or "none"
        raise ValueError(f"{name} has no layer {layer or 'X'!r}. Those for layer= are: {choices}.")
    values, genes = part
    store: Any = sparse.csr_matrix if sparse.issparse(values) else np.array
    values = store(values, dtype=np.float32 if values.dtype == np.float32 else float, copy=True)
    samples, genes = (table.rename(index=as_text) for table in (data.obs, genes))
    check_sample_ids(name, list(samples.index), lambda row: f"row {row + 1:,} of obs")
    return Contents(name, values, samples, genes)


def read_10x(source: Path, dialect: Dialect) -> Contents | None:
    """Read a matrix, if there is one, with the features and barcodes that share its prefix."""
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    if not (found := [file for file in files if ".mtx" in file.suffixes[-2:]]):
        return None
    if len(found) > 1:
        raise ValueError(f"{source} holds {name_some(f.name for f in found)}. Name one of them.")
    path, prefix = found[0], found[0].name.partition(".mtx")[0].removesuffix("matrix")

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
