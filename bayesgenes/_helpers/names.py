"""Words for settings: from a name to its object, and back."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from bayesgenes._helpers.protocols import Completed


def by_name(argument: str, value: Any, known: Mapping[str, Callable[[], Any]]) -> Any:
    """Return the object that a name stands for, or ``value`` itself if it is not a name."""
    if not isinstance(value, str):
        return value
    if value not in known:
        raise ValueError(
            f"{argument} must be one of {', '.join(known)}, or an object; got {value!r}."
        )
    return known[value]()


def name_of(setting: Any) -> str:
    """Return a setting's word, followed by those of its parameters that are not the defaults."""
    if setting is None:
        return "none"
    setting = setting.given if isinstance(setting, Completed) else setting
    name = getattr(setting, "name", None) or getattr(setting, "__name__", type(setting).__name__)
    changed = [
        f"{field.name}={getattr(setting, field.name)!r}"
        for field in (fields(setting) if is_dataclass(setting) else ())
        if field.repr
        and field.default is not MISSING
        and repr(getattr(setting, field.name)) != repr(field.default)
    ]
    return f"{name}({', '.join(changed)})" if changed else str(name)
