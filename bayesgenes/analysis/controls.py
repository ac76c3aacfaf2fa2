"""Which class is the control, so that "raised" in a report means what its reader expects."""

import re
from typing import Any

import pandas as pd

CONTROLS = {
    "baseline", "benign", "control", "controls", "ctl", "ctrl", "dmso", "healthy", "mock", "neg",
    "negative", "normal", "parental", "placebo", "sham", "unstimulated", "untreated", "veh",
    "vehicle", "wild", "wildtype", "wt",
}  # fmt: skip


def reference_for(y: Any, reference: Any) -> tuple[Any, str]:
    """Return the class that effects are measured from, and why it was taken."""
    if reference is not None:
        return reference, "as was asked"
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return pd.Categorical(y).remove_unused_categories().categories[0], "the first level"
    labels = sorted(set(y))
    words = [set(re.findall("[a-z]+", str(label).lower())) for label in labels]
    marks = [0 if {"non", "not"} & each else len(each & CONTROLS) for each in words]
    if marks.count(max(marks)) == 1:
        return labels[marks.index(max(marks))], "whose name marks it as the control"
    return labels[0], "the first in sorted order; reference= names another"
