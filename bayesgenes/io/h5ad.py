"""AnnData, as an object or an .h5ad file. Samples (obs) are its rows by definition."""

import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesgenes._helpers.results import name_some
from bayesgenes.io.contents import Contents, check_sample_ids
from bayesgenes.io.extras import library_for
from bayesgenes.io.limits import check_size
from bayesgenes.io.table import as_text


def is_anndata(source: Any) -> bool:
    """Recognise the object without importing its library."""
    return all(hasattr(source, name) for name in ("obs_names", "var_names", "layers"))


def read_file(path: Path, layer: str | None) -> Contents:
    """Read an .h5ad file."""
    with library_for(path, "anndata") as anndata, warnings.catch_warnings():
        with import_module("h5py").File(path) as file:  # anndata requires it
            sizes: list[int] = []
            file.visititems(lambda _, part: sizes.append(getattr(part, "nbytes", 0)))
        check_size(path, sum(sizes))
        # Old layouts are converted with warnings about parts that are not used here, and repeated
        # ids are dealt with later.
        warnings.simplefilter("ignore")
        data = anndata.read_h5ad(path)
    return read_object(data, layer, path.name)


def read_object(data: Any, layer: str | None, name: str = "The AnnData") -> Contents:
    """Take a copy of ``X``, a layer or ``raw``, with ``obs`` and ``var``."""
    if data.isbacked:
        data = data.to_memory()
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
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    if sparse.issparse(values):
        values = sparse.csr_matrix(values, dtype=dtype, copy=True)
    else:
        values = np.array(values, dtype=dtype)
    samples = _with_text_ids(data.obs)
    check_sample_ids(name, list(samples.index), lambda row: f"row {row + 1:,} of obs")
    return Contents(name, values, samples, _with_text_ids(genes))


def _with_text_ids(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis([as_text(id_) for id_ in table.index])
