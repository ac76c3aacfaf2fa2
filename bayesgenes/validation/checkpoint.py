"""Finished work in a JSON file, under keys that change when its data or its code does."""

import hashlib
import json
import pickle
import sys
from os import PathLike
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import joblib

from bayesgenes import __version__
from bayesgenes.io.writes import check_destination, write_together

_FORMAT = "bayesgenes checkpoint 1"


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
    _WithCode(SimpleNamespace(write=digest.update)).dump(methods)
    return digest.hexdigest()


class _WithCode(pickle.Pickler):
    """Pickles name a function or class. This writes its code, which a user may have edited."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, 4)
        self.fast, self.seen = (
            True,
            set[int](),
        )  # equal objects must give equal bytes, shared or not

    def persistent_id(self, part: Any) -> Any:
        if isinstance(part, ModuleType):
            return part.__name__
        if isinstance(part, CodeType):
            return part.co_code, part.co_consts, part.co_names
        if not isinstance(part, FunctionType | type) or _is_installed(part):
            return None
        if id(part) in self.seen:
            return part.__qualname__
        self.seen.add(id(part))
        if isinstance(part, type):
            own = (getattr(each, "fget", each) for each in vars(part).values())
            return part.__qualname__, part.__bases__, [*filter(_is_plain, own)]
        used = (part.__globals__.get(name) for name in part.__code__.co_names)
        closure = [cell.cell_contents for cell in part.__closure__ or ()]
        return (
            part.__code__,
            part.__defaults__,
            part.__kwdefaults__,
            closure,
            [*filter(_is_plain, used)],
        )


def _is_installed(part: Any) -> bool:
    package = part.__module__.partition(".")[0]
    return package in (
        "bayesgenes",
        "sklearn",
        "numpy",
        "scipy",
        "pandas",
        *sys.stdlib_module_names,
    )


def _is_plain(part: Any) -> bool:
    return isinstance(part, FunctionType | type | int | float | str | tuple)
