"""What every result has in common: it is frozen, prints well and has a table view."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from typing import Any, TypeVar, dataclass_transform

import pandas as pd

ROWS_SHOWN = 10

ResultClass = TypeVar("ResultClass", bound="type[Result]")


class Result(ABC):
    """Base of all results. Subclasses are decorated with ``@result``."""

    @abstractmethod
    def summary(self) -> str:
        """Say in a few lines what was found, with the settings and any reason for doubt."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return the main table."""

    def __repr__(self) -> str:
        table, rest = self._head()
        text = table.to_string(float_format="{:.4g}".format) if len(table) else ""
        return "\n".join(part for part in (self.summary(), text, rest) if part)

    def _repr_html_(self) -> str:
        table, rest = self._head()
        lines = "<br>".join(escape(line) for line in self.summary().splitlines())
        return f"<p>{lines}</p>{table.to_html(float_format='{:.4g}'.format)}<p>{rest}</p>"

    def _head(self) -> tuple[pd.DataFrame, str]:
        table = self.to_frame()
        hidden = len(table) - ROWS_SHOWN
        return table.head(ROWS_SHOWN), f"... {hidden:,} more in .to_frame()" if hidden > 0 else ""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def result(cls: ResultClass) -> ResultClass:
    """Make a ``Result`` subclass a frozen dataclass that keeps the shared display."""
    return dataclass(frozen=True, repr=False, eq=False)(cls)  # type: ignore[return-value]


def name_some(ids: Iterable[Any], most: int = 5) -> str:
    """List the first few ids for a message, and count the others."""
    ids = list(ids)
    shown = ", ".join(repr(str(id_)) if isinstance(id_, str) else str(id_) for id_ in ids[:most])
    return shown if len(ids) <= most else f"{shown} and {len(ids) - most:,} more"
