"""Caches only save time, so one that is damaged or cannot be written must not stop a run.

Matplotlib finds itself a temporary folder. Numba, PyTensor and ArviZ 0.23 raise an error instead.
"""

import atexit
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache


class _ForgivingCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be flushed
            super().save_overload(sig, data)


def numba_cache(function: Any) -> Any:
    """Return a cache for a compiled function: in Numba's usual places, a private one, or none."""
    with suppress(RuntimeError):
        return _ForgivingCache(function)
    with suppress(RuntimeError, OSError):
        numba.config.CACHE_DIR = private_folder()  # type: ignore[attr-defined]
        return _ForgivingCache(function)
    return NullCache()


@contextmanager
def writable_home() -> Iterator[None]:
    """While PyMC is imported, give PyTensor and ArviZ a private folder if home is read-only."""
    if not _is_writable("~/.pytensor"):
        flags = os.environ.get("PYTENSOR_FLAGS", "")  # the user's come last, and so prevail
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir='{private_folder()}',{flags}"
    usual = os.environ.get("XDG_CACHE_HOME")
    if not _is_writable(f"{usual or '~/.cache'}/arviz"):
        os.environ["XDG_CACHE_HOME"] = private_folder()
    try:
        yield
    finally:  # other libraries may have something to read there
        os.environ.pop("XDG_CACHE_HOME", None)
        os.environ.update({} if usual is None else {"XDG_CACHE_HOME": usual})


@cache
def private_folder() -> str:
    """Return a temporary folder that nobody else can write to, since cached code gets run."""
    if os.name == "posix":
        folder = Path(tempfile.gettempdir(), f"bayesgenes-{os.getuid()}")
        with suppress(FileExistsError):
            folder.mkdir(0o700)
        found = folder.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o77:
            return str(folder)
    for_this_run = tempfile.mkdtemp(prefix="bayesgenes-")
    atexit.register(shutil.rmtree, for_this_run, ignore_errors=True)
    return for_this_run


def _is_writable(folder: str) -> bool:
    path = Path(os.path.expanduser(folder)).absolute()
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
