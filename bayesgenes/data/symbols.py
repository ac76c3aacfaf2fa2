"""Gene labels that carry a symbol, such as "1636_g_at (ABL1)".

With the symbol in the label, every result shows it without knowing about annotation.
"""

import re


def with_symbol(id_: str, symbol: str) -> str:
    """Return the label of a gene. Brackets in the symbol are squared, so that it can be undone."""
    return f"{id_} ({symbol.replace('(', '[').replace(')', ']')})"


def bare_id(label: str) -> str:
    """Return the id in a label.

    An id that itself ends in brackets loses them, so try the whole label first.

    >>> bare_id("1636_g_at (ABL1)"), bare_id("1636_g_at")
    ('1636_g_at', '1636_g_at')
    """
    return re.sub(r"(?<=.) \([^()]+\)$", "", label)
