"""The bytes of a file, and how many there may be once it is expanded."""

import bz2
import gzip
import lzma
import re
import zlib
from pathlib import Path
from typing import Any

# 500 × 850,000 methylation values at full precision take 8 GB, or 17 MB on a sample's line.
LARGEST_FILE, LONGEST_LINE = 16 * 10**9, 100 * 10**6
# Measurements shrink up to a hundredfold, if nearly all are zeros. Small files may shrink freely.
LARGEST_RATIO, SMALL_FILE = 200, 50 * 10**6

# By their opening bytes, since R gives its compressed files no suffix of their own.
_CODECS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}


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


def read_bytes(path: Path, has_lines: bool = True, until: bytes = b"") -> bytes:
    """Expand a file. What follows ``until`` may be left unread."""
    check_size(path, path.stat().st_size)
    blocks, size, line = [], 0, 0
    with path.open("rb") as stored:
        codec = next((c for magic, c in _CODECS.items() if re.match(magic, stored.peek())), None)
        file = codec.open(stored) if codec else stored
        try:
            while block := file.read1(2**16) if codec else file.read(2**25):
                blocks.append(block)
                size += len(block)
                end = block.rfind(b"\n" if b"\n" in block else b"\r")
                line = line + len(block) if end < 0 else len(block) - end
                if has_lines and line > LONGEST_LINE:
                    raise RefusedError(
                        f"{path.name} has a line longer than the limit of {LONGEST_LINE / 1e6:g} "
                        "MB. Is it a table of text, with a line for each row?"
                    )
                if end >= 0 or not has_lines:
                    check_size(path, size, stored.tell() if stored.seekable() else size)
                if until and until in block:
                    return b"".join(blocks).partition(until)[0]
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):  # the fault of the disk
                raise
            n_lines = sum(block.count(b"\n") for block in blocks)
            place = f" after line {n_lines:,}" * has_lines
            raise ValueError(
                f"{path.name} is cut off or damaged{place} ({error}). Copy or download it again."
            ) from None
    return b"".join(blocks)
