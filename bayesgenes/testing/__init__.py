"""Contract checks for extensions: one for each of model, outliers, scoring and search.

Each runs the extension on a few tiny data sets. It returns None, or raises ``ContractError``,
which says what was promised, what happened and what to change.
"""

from bayesgenes.testing.cases import ContractError
from bayesgenes.testing.models import check_model, check_outliers
from bayesgenes.testing.sets import check_scoring, check_search

__all__ = ["ContractError", "check_model", "check_outliers", "check_scoring", "check_search"]
