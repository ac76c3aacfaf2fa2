"""Names that a low layer accepts, for objects of a higher one. The package's root fills them in."""

from collections.abc import Callable
from typing import Any

SCORINGS: dict[str, Callable[[], Any]] = {}
