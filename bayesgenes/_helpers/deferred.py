"""A part of a result that costs as much as all the rest, and is computed when first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Deferred(Generic[Value]):
    """Holds a value, or the work that gives it. Pickling does the work, and saves no data."""

    def __init__(self, work: Callable[[], Value] | None = None, value: Any = None) -> None:
        self._work, self._value = work, value

    def get(self) -> Value:
        if self._work is not None:
            self._value, self._work = self._work(), None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred, (None, self.get())
