"""Give a user's object every member of a protocol, so that nothing else has to ask what it has."""

from inspect import getattr_static
from typing import Any


def completed(given: Any, protocol: Any, **defaults: Any) -> Any:
    """Return an object that answers as ``given`` does, and otherwise as the base class would."""
    whole = isinstance(given, protocol) or type(given) is Completed
    return given if whole else Completed(given, protocol, defaults)


def required(argument: str, value: Any, method: str, remedy: str) -> Any:
    """Return a setting, unless it is not an instance with the given method."""
    if isinstance(value, type):
        raise ValueError(f"{argument} must be an instance: write {value.__name__}().")
    if not hasattr(value, method):
        raise ValueError(
            f"{argument} must be a name or an object with {method}(); got {value!r}. {remedy}"
        )
    return value


class Completed:
    """Stands in for ``given``, an object that does not inherit from its protocol's base class."""

    def __init__(self, given: Any, protocol: type, defaults: dict[str, Any]) -> None:
        self.given, self._protocol, self._defaults = given, protocol, defaults

    def __getattr__(self, name: str) -> Any:
        if hasattr(self.given, name) or not hasattr(self._protocol, name):
            return getattr(self.given, name)
        default = self._defaults.get(name, getattr_static(self._protocol, name))
        return default.__get__(self) if hasattr(default, "__get__") else default

    def __call__(self, *arguments: Any) -> Any:
        return self.given(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Completed, (self.given, self._protocol, self._defaults)
