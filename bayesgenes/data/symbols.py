"""Gene labels that carry a symbol, such as "1636_g_at (ABL1)".

With the symbol in the label, every result shows it without knowing about annotation.
"""

import re
from collections.abc import Iterable
from typing import Any

_VERSION = re.compile(r"^(ENS[A-Z]*\d{11})\.\d+")


def with_symbol(id_: str, symbol: str) -> str:
    """Return the label of a gene. Brackets in the symbol are squared, so that it can be undone."""
    return f"{id_} ({symbol.replace('(', '[').replace(')', ']')})"


def bare_id(label: str) -> str:
    """Return the id in a label.

    An id that itself ends in brackets loses them, so try the whole label first.

    >>> bare_id("1636_g_at (ABL1)"), bare_id("1636_g_at")
    ('1636_g_at', '1636_g_at')
    """
    return re.sub(r"(?<=.) \([^()]+\)$", "", label) if label.endswith(")") else label


def unversioned(label: str) -> str:
    """Return an Ensembl id without its version or symbol, and any other label as it is.

    >>> unversioned("ENSG00000097007.19 (ABL1)"), unversioned("AC004151.1")
    ('ENSG00000097007', 'AC004151.1')
    """
    return _VERSION.sub(r"\1", bare_id(label)) if label.startswith("ENS") else label


class KnownGenes:
    """The labels of a model's genes, which a file may give without symbols or in other versions."""

    def __init__(self, labels: Iterable[str] = ()) -> None:
        self.labels = list(dict.fromkeys(labels))
        self._ids = {unversioned(id_) for label in self.labels for id_ in (label, bare_id(label))}

    def __contains__(self, id_: Any) -> bool:
        return unversioned(id_) in self._ids

    def among(self, ids: Iterable[str]) -> set[str]:
        return set(filter(self.__contains__, ids if self.labels else ()))

    def __len__(self) -> int:
        return len(self.labels)
