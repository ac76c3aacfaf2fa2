"""Arrays, ids and parameters as strict JSON, and back.

Whatever is not a JSON literal or list becomes an object with a ``type``. Reading looks that word
up in a fixed table, so a file can never make the library import or call anything else.
"""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

# A few bytes of a damaged file could otherwise ask for any amount of memory, or of stack.
MOST_ITEMS, MOST_DEPTH = 2**25, 20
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
    raise NotStorable(type(value).__name__)


def decode(stored: Any, depth: int = 0) -> Any:
    """Undo ``encode``. Nonsense raises KeyError, TypeError, ValueError or OverflowError."""
    if not isinstance(stored, list | dict):
        return stored
    if depth > MOST_DEPTH:
        raise ValueError("its values are nested too deeply")
    if isinstance(stored, list):
        return [decode(item, depth + 1) for item in stored]
    match stored["type"]:
        case "float":
            return float(stored["value"])
        case "tuple":
            return tuple(decode(stored["values"], depth + 1))
        case "range":
            if len(numbers := range(*stored["values"])) > MOST_ITEMS:
                raise ValueError(f"{numbers} is too long")
            return numbers
        case "mapping":
            return dict(decode(stored["values"], depth + 1))
        case "ids":
            ids, name = decode([stored["values"], stored["name"]], depth)
            return pd.Index(ids, name=name, tupleize_cols=False)
        case "array":
            return _decode_values(stored["dtype"], stored["values"], depth).reshape(stored["shape"])
    raise KeyError(stored["type"])


def _encode_array(array: np.ndarray) -> dict[str, Any]:
    dtype, flat = "str" if array.dtype.kind == "U" else array.dtype.name, array.ravel()
    if not _DTYPE.fullmatch(dtype):
        raise NotStorable(dtype)
    values = encode(flat.tolist()) if dtype == "object" else flat.tolist()
    if array.dtype.kind == "f":
        for place in np.flatnonzero(~np.isfinite(flat)):
            values[place] = str(values[place])
    return {"type": "array", "dtype": dtype, "shape": list(array.shape), "values": values}


def _decode_values(dtype: str, values: list[Any], depth: int) -> np.ndarray:
    if not _DTYPE.fullmatch(dtype):
        raise ValueError(f"unknown dtype {dtype!r}")
    if dtype == "object":
        return np.fromiter(decode(values, depth + 1), object)
    if dtype == "str":  # every item takes the room of the longest
        dtype = f"U{max([1, *map(len, values)])}"
        if len(values) * int(dtype[1:]) > MOST_ITEMS:
            raise ValueError("an array of text is too large")
    return np.fromiter(values, dtype)
