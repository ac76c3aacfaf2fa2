"""How large a file may be once expanded."""

from pathlib import Path

# 500 × 850,000 methylation values at full precision take 8 GB, or 17 MB on a sample's line.
LARGEST_FILE, LONGEST_LINE = 16 * 10**9, 100 * 10**6
# Measurements shrink up to a hundredfold, if nearly all are zeros. Small files may shrink freely.
LARGEST_RATIO, SMALL_FILE = 200, 50 * 10**6


class TooLargeError(ValueError):
    """A file is past a limit, and may well be undamaged."""


def check_size(path: Path, expanded: int, stored: int = 0, ratio: int = LARGEST_RATIO) -> None:
    """Refuse a file if ``stored`` of its bytes (by default, all) expand to too many."""
    if expanded > min(LARGEST_FILE, max(SMALL_FILE, ratio * (stored or path.stat().st_size))):
        raise TooLargeError(
            f"{path.name} is too large once expanded ({expanded / 1e6:,.0f} MB or more). The limit "
            f"is {LARGEST_FILE / 1e9:g} GB, and {ratio:,} times the compressed size. If the file "
            "is sound, load it with pandas or anndata and pass the result to bg.read."
        )
