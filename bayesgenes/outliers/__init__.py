"""Which values are dropped: calibrated Thompson tests, or a user's rule."""

from typing import Any

from bayesgenes._helpers.names import by_name
from bayesgenes._helpers.protocols import completed, required
from bayesgenes.outliers.protocol import OutlierRule
from bayesgenes.outliers.thompson import Thompson


def rule_for(outliers: Any, automatic: bool = True) -> OutlierRule | None:
    """Return the rule that ``outliers`` stands for. "auto" is Thompson's if ``automatic``."""
    names = {"auto": Thompson if automatic else type(None), "thompson": Thompson}
    outliers = by_name("outliers", outliers, names | {"none": type(None)})
    if outliers is None:
        return None
    remedy = "It is called as outliers(X, y) for a mask."
    return completed(required("outliers", outliers, "__call__", remedy), OutlierRule)
