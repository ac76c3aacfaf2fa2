"""Finished work in a JSON file, under keys that change when its data or its code does."""

import hashlib
import inspect
import json
import pickle
import re
import sys
from functools import cache, cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any
from uuid import uuid4

import joblib
from scipy.stats import rv_continuous, rv_discrete

from bayesgenes import __version__
from bayesgenes.io.writes import check_destination, write_together

_FORMAT = "bayesgenes checkpoint 1"
# What Python and scikit-learn add to a class by themselves.
_MADE = re.compile(r"__|_abc_|_sklearn_|set_\w+_request")
_Cached: Any = type(cache(int))


class Checkpoint:
    """Nothing is ever removed from the file, and a file of any other kind is left alone."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path, self.records = Path(path), dict[str, Any]()
        check_destination(self.path.parent, [self.path.name])
        if self.path.exists():
            try:
                self.records = json.loads(self.path.read_bytes())[_FORMAT]
            except (ValueError, KeyError, TypeError):
                raise ValueError(
                    f"checkpoint names {self.path}, which is not a checkpoint. Name a new file."
                ) from None

    def get(self, key: str) -> Any:
        return self.records.get(key)

    def add(self, key: str, record: Any) -> None:
        if key not in self.records:
            self.records[key] = record
            write_together(self.path.parent, {self.path.name: json.dumps({_FORMAT: self.records})})


def fingerprint(data: Any, methods: Any) -> str:
    digest = hashlib.sha256(f"{__version__} {joblib.hash(data)}".encode())
    try:
        _WithCode(SimpleNamespace(write=digest.update)).dump(methods)
    except (pickle.PicklingError, TypeError, ValueError, OSError, RecursionError):
        return uuid4().hex  # what cannot be compared is always run again
    return digest.hexdigest()


class _WithCode(pickle.Pickler):
    """Pickles name a function or class. This writes a user's code, and all that it refers to."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, 4)
        self.fast, self.seen = True, set[int]()  # equal objects give equal bytes, shared or not

    def persistent_id(self, part: Any) -> Any:
        if isinstance(part, set | frozenset):
            return sorted(map(repr, part))
        if isinstance(part, CodeType):
            return part.co_code, part.co_consts, part.co_names
        if isinstance(part, ModuleType):
            return part.__name__ if _is_library(part.__name__) else inspect.getsource(part)
        if isinstance(part, rv_continuous | rv_discrete):  # which hold the global random state
            return part.name
        if isinstance(part, property | cached_property):
            return [part.fget if isinstance(part, property) else part.func]
        if isinstance(part, staticmethod | classmethod | _Cached):
            return [part.__wrapped__]
        if not isinstance(part, FunctionType | type) or _is_library(part.__module__):
            return None
        if id(part) in self.seen:
            return part.__qualname__
        self.seen.add(id(part))
        if isinstance(part, type):
            own = {k: v for k, v in vars(part).items() if callable(v) or not _MADE.match(k)}
            return part.__qualname__, part.__bases__, own
        used = [part.__globals__.get(name) for name in _names(part.__code__)]
        closure = [cell.cell_contents for cell in part.__closure__ or ()]
        return part.__code__, part.__defaults__, part.__kwdefaults__, closure, used


def _names(code: CodeType) -> list[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *chain.from_iterable(inner)]


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in ("bayesgenes", *sys.stdlib_module_names) or "-packages" in file
