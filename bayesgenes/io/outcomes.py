"""The columns of a sheet that hold a continuous outcome, or times and events."""

from typing import Any

import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.design.measured import Continuous, Measured, Survival
from bayesgenes.io.labels import matching
from bayesgenes.io.table import as_text


def outcome_columns(label: Any, continuous: bool, time: Any, event: Any) -> list[str]:
    """Return the names of the columns to read, or none if the outcome is classes."""
    if time is None and event is None:
        if continuous and label is None:
            raise ValueError("continuous= needs label= to name the column of numbers.")
        return [label] if continuous else []
    if time is None or event is None or label is not None or continuous:
        raise ValueError("Survival needs both time= and event=, and no label= or continuous=.")
    return [time, event.partition("=")[0]]


def outcome_of(columns: list[pd.Series], event: str | None) -> Measured:
    """Return the outcome of those columns. ``event`` may end in "=" and the event's value."""
    for column in columns:
        if column.isna().any():
            raise ValueError(
                f"{column.name!r} is missing for samples {name_some(column.index[column.isna()])}. "
                "Fill it in, or leave them out with drop=."
            )
    if event is None:
        return Continuous(columns[0])
    time, status = columns
    if "=" in event:
        happened = matching(status.map(as_text), event.partition("=")[2].split(","), "event", False)
        status = pd.Series(happened, status.index)
    return Survival(time, status)
