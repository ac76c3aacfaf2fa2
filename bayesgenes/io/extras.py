"""The libraries that only some formats need."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from bayesgenes.io.limits import TooLargeError


@contextmanager
def library_for(path: Path, module: str) -> Iterator[ModuleType]:
    """Import the reader of a format, and report its failure on a file as bad input."""
    package = module.split(".")[0].replace("_", "-")
    try:
        library = import_module(module)
    except ImportError:
        raise ImportError(
            f"Reading {path.name} needs {package}. Install it with: python -m pip install {package}"
        ) from None
    try:
        yield library
    except (MemoryError, PermissionError, TooLargeError):
        raise
    except Exception as error:  # each library has its own types, and h5py raises OSError
        raise ValueError(
            f"{path.name} is damaged, or is not the {path.suffix} file that its name says "
            f"({package}: {error})."
        ) from error
