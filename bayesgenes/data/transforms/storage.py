"""A fitted transformer as plain data, for storing with a model."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayesgenes.data.transforms.base import Transform
from bayesgenes.data.transforms.intensity import LogIntensity
from bayesgenes.data.transforms.library_size import LibrarySize
from bayesgenes.data.transforms.quantile import QuantileNormalizer

_KINDS: dict[str, type[Transform]] = {
    "LogIntensity": LogIntensity,
    "LibrarySize": LibrarySize,
    "QuantileNormalizer": QuantileNormalizer,
}


def to_dict(transform: Transform) -> dict[str, Any]:
    """Describe a fitted transformer with nothing but what JSON can hold.

    Examples
    --------
    >>> stored = to_dict(LibrarySize(total=10).fit([[30, 70]]))
    >>> from_dict(stored).transform([[3, 7]])
    array([[2., 3.]])
    """
    name = type(transform).__name__
    if _KINDS.get(name) is not type(transform):
        raise ValueError(f"Cannot store the transformer {name}: only {', '.join(_KINDS)} can be.")
    check_is_fitted(transform)
    genes = transform.genes_
    return {
        "kind": name,
        "parameters": {key: _plain(value) for key, value in transform.get_params().items()},
        "genes": len(genes) if genes.equals(pd.RangeIndex(len(genes))) else genes.tolist(),
        "learnt": {key: _plain(getattr(transform, key)) for key in transform.learnt},
        "stable": transform.stable_.tolist(),
    }


def from_dict(stored: dict[str, Any]) -> Transform:
    """Rebuild the transformer that ``to_dict`` described."""
    try:
        transform = _KINDS[stored["kind"]](**stored["parameters"])
        genes = stored["genes"]
        transform.set_genes(pd.RangeIndex(genes) if isinstance(genes, int) else pd.Index(genes))
        learnt = stored["learnt"]
        if set(learnt) == {"shares_"}:  # version 1 divided by the total, and thinned nothing
            learnt = dict.fromkeys(transform.learnt, 0) | learnt
            learnt["total_"] = stored["parameters"]["total"]
        for key in transform.learnt:
            value = np.array(learnt[key], dtype=float)
            if value.shape not in ((), (transform.n_features_in_,)) or not np.isfinite(value).all():
                raise ValueError(f"{key} is not one finite number for each gene")
            setattr(transform, key, value if value.ndim else float(value))
        stable = np.array(stored.get("stable", []), np.intp).ravel()
        if not ((stable >= 0) & (stable < transform.n_features_in_)).all():
            raise ValueError("stable must hold positions among the genes")
        transform.stable_ = stable
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"The stored transformer is damaged or unknown: {error!r}.") from None
    return transform


def _plain(value: Any) -> Any:
    return np.asarray(value).tolist()
