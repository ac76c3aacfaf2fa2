"""The bytes of a file, and how many there may be once it is expanded."""

from io import BytesIO
from pathlib import Path

import numpy as np
from xopen import xopen

# 500 × 850,000 methylation values at full precision take 8 GB, or 17 MB on a sample's line.
LARGEST_FILE, LONGEST_LINE = 16 * 10**9, 100 * 10**6
# Measurements shrink up to a hundredfold, if nearly all are zeros. Small files may shrink freely.
LARGEST_RATIO, SMALL_FILE = 200, 50 * 10**6


class RefusedError(ValueError):
    """A file is not read, though it may well be undamaged."""


def check_size(path: Path, expanded: int, stored: int = 0, ratio: int = LARGEST_RATIO) -> None:
    """Refuse a file if ``stored`` of its bytes (by default, all) expand to too many."""
    if expanded > min(LARGEST_FILE, max(SMALL_FILE, ratio * (stored or path.stat().st_size))):
        raise RefusedError(
            f"{path.name} is too large once expanded ({expanded / 1e6:,.0f} MB or more). The limit "
            f"is {LARGEST_FILE / 1e9:g} GB, and {ratio:,} times the compressed size. If the file "
            "is sound, load it with pandas or anndata and pass the result to bg.read."
        )


def read_bytes(path: Path, has_lines: bool = True, until: bytes = b"") -> bytes | memoryview:
    """Expand a file. What follows ``until`` may be left unread."""
    check_size(path, on_disk := path.stat().st_size)
    whole, size, line = BytesIO(), 0, 0
    with path.open("rb") as stored, xopen(stored, "rb", threads=0) as file:
        if file is stored and 0 < on_disk <= LONGEST_LINE and not until:
            return np.fromfile(path, np.uint8).data  # NumPy's memory is much the quicker to fill
        try:
            while line <= LONGEST_LINE and (block := file.read1(2**17)):  # type: ignore
                size += whole.write(block)
                end = block.rfind(b"\n" if b"\n" in block else b"\r") if has_lines else len(block)
                line = line + len(block) if end < 0 else len(block) - end
                if end >= 0:
                    check_size(path, size, stored.tell() if stored.seekable() else size)
                if until and until in block:
                    return whole.getvalue().partition(until)[0]
        except (RefusedError, MemoryError):
            raise
        except Exception as error:  # each codec has a type of its own
            place = " after line {:,}".format(whole.getvalue().count(b"\n")) * has_lines
            raise ValueError(f"{path.name} is cut off or damaged{place} ({error}).") from None
    if line > LONGEST_LINE:
        raise ValueError(f"{path.name} has a line over the limit of {LONGEST_LINE / 1e6:g} MB.")
    return whole.getvalue()
