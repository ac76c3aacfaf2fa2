"""Arrays, ids and the parts of a predictor as strict JSON, and back.

Whatever is not a JSON literal or list becomes an object with a ``type``. Reading looks that word
up in a fixed table, so a file can never make the library import or call anything else.
"""

import math
import re
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes.models.counts import NegativeBinomial
from bayesgenes.models.discrete import Binned
from bayesgenes.models.location_scale import LocationScale
from bayesgenes.predictors.average.factors import Factors
from bayesgenes.predictors.average.members import Pool
from bayesgenes.predictors.average.predictor import AveragePredictor
from bayesgenes.predictors.naive_bayes import NaivePredictor
from bayesgenes.predictors.novelty import Novelty
from bayesgenes.predictors.signature import Signature
from bayesgenes.scores.multivariate_t import MultivariateT

# These words, and the fields of their classes, are the file format: saved models depend on them.
PARTS: dict[str, Any] = {
    "naive-predictor": NaivePredictor,
    "signature": Signature,
    "average-predictor": AveragePredictor,
    "pool": Pool,
    "factors": Factors,
    "novelty": Novelty,
    "location-scale": LocationScale,
    "multivariate-t": MultivariateT,
    "binned": Binned,
    "negative-binomial": NegativeBinomial,
}
_WORDS = {part: word for word, part in PARTS.items()}
_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|str|object")


class NotStorable(TypeError):
    """A value has no place in the format. The message is the name of its type."""


def encode(value: Any) -> Any:
    """Return ``value`` as something that ``json.dumps(..., allow_nan=False)`` takes."""
    if isinstance(value, np.bool_ | np.number | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"type": "tuple", "values": encode(list(value))}
    if isinstance(value, range):
        return {"type": "range", "values": [value.start, value.stop, value.step]}
    if isinstance(value, dict):
        return {"type": "mapping", "values": [encode([*item]) for item in value.items()]}
    if isinstance(value, pd.Index):
        is_range = isinstance(value, pd.RangeIndex)
        ids = range(value.start, value.stop, value.step) if is_range else value.to_numpy()
        return {"type": "ids", "name": encode(value.name), "values": encode(ids)}
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if type(value) not in _WORDS:
        raise NotStorable(type(value).__name__)
    if isinstance(value, MultivariateT):
        # The density needs only A'A. Its triangular root, unlike A, has no row for each sample.
        value = replace(value, residuals=np.linalg.qr(value.residuals).R)
    parts = {field.name: encode(getattr(value, field.name)) for field in fields(value)}
    return {"type": _WORDS[type(value)], **parts}


def decode(stored: Any) -> Any:
    """Undo ``encode``. Nonsense raises KeyError, TypeError or ValueError."""
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    match stored["type"]:
        case "float":
            return float(stored["value"])
        case "tuple":
            return tuple(decode(stored["values"]))
        case "range":
            return range(*stored["values"])
        case "mapping":
            return dict(decode(stored["values"]))
        case "ids":
            return pd.Index(
                decode(stored["values"]), name=decode(stored["name"]), tupleize_cols=False
            )
        case "array":
            return _decode_array(stored["dtype"], stored["shape"], stored["values"])
        case word:
            return PARTS[word](**{key: decode(v) for key, v in stored.items() if key != "type"})


def _encode_array(array: np.ndarray) -> dict[str, Any]:
    dtype, flat = "str" if array.dtype.kind == "U" else array.dtype.name, array.ravel()
    if not _DTYPE.fullmatch(dtype):
        raise NotStorable(dtype)
    values = encode(flat.tolist()) if dtype == "object" else flat.tolist()
    if array.dtype.kind == "f":
        for place in np.flatnonzero(~np.isfinite(flat)):
            values[place] = str(values[place])
    return {"type": "array", "dtype": dtype, "shape": list(array.shape), "values": values}


def _decode_array(dtype: str, shape: list[int], values: list[Any]) -> np.ndarray:
    if not _DTYPE.fullmatch(dtype):
        raise ValueError(f"unknown dtype {dtype!r}")
    flat = np.fromiter(decode(values), object) if dtype == "object" else np.array(values, dtype)
    return flat.reshape(shape)
