"""Delimited text: CSV, TSV and what R, Excel and featureCounts write."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bayesgenes.io.header import Row, commonest, tabulate
from bayesgenes.io.limits import LONGEST_LINE, TooLargeError, check_size
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import Table

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

# In order of preference: a file with semicolons often has decimal commas too.
_SEPARATORS = "\t;,|"
_LINES_PROBED = 100
_BLOCK = 2**16


def read_lines(path: Path, encoding: str) -> list[str]:
    """Return the lines of a text file, which may be compressed."""
    check_size(path, path.stat().st_size)
    # Lines take far more memory than their text, so none is split off until all is within limits.
    blocks: list[str] = []
    size, expand = 0, OPENERS.get(path.suffix.lower(), lambda stored: stored)
    try:
        with path.open("rb") as stored, io.TextIOWrapper(expand(stored), encoding) as file:
            while block := file.read(_BLOCK):
                if len(rest := file.readline(LONGEST_LINE)) == LONGEST_LINE:
                    raise TooLargeError(
                        f"{path.name} has a line longer than the limit of {LONGEST_LINE / 1e6:g} "
                        "MB. Is it a table of text, with a line for each row?"
                    )
                blocks.append(block + rest)
                size += len(blocks[-1])
                check_size(path, size, stored.tell() if stored.seekable() else size)
    except UnicodeError as error:
        raise ValueError(
            f"{path.name} is not {encoding} text ({error}). Give its encoding=, such as 'cp1252' "
            "or 'utf-16', or save it as UTF-8. A compressed or Excel file needs its usual suffix."
        ) from None
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not a known text encoding.") from None
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        n_lines = sum(block.count("\n") for block in blocks)
        raise ValueError(
            f"{path.name} is cut off or damaged after line {n_lines:,} ({error}). Copy or "
            "download it again."
        ) from None
    lines = [line for block in blocks for line in block.removesuffix("\n").split("\n")]
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
    return lines


def read_table(name: str, lines: list[str], dialect: Dialect, expect: str = "") -> Table:
    """Split lines into a table, finding the separator and the header."""
    separator, skipped = dialect.separator, dialect.skip_lines
    if lines and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # Excel's own hint
        separator, skipped = separator or told[1], max(skipped, 1)
    separator = separator or _find_separator(lines[skipped:])
    rows = list(split(name, lines[skipped:], separator, first=skipped + 1))
    return tabulate(name, rows, replace(dialect, separator=separator), expect=expect)


def split(name: str, lines: Iterable[str], separator: str = "\t", first: int = 1) -> Iterator[Row]:
    """Yield each row with tabs between its cells, and without the quotes around them."""
    numbered = enumerate(lines, first)
    for number, line in numbered:
        if separator == " ":
            line = line.strip()
        elif '"' not in line:
            yield (
                number,
                line if separator == "\t" else line.replace("\t", " ").replace(separator, "\t"),
            )
            continue
        # A quoted cell may go on over several lines, but a comment never does.
        following = () if line.startswith("#") else (text + "\n" for _, text in numbered)
        reader = csv.reader(
            chain([line + "\n"], following), delimiter=separator, skipinitialspace=True
        )
        try:
            cells = next(reader)
        except csv.Error:
            raise _open_quote(name, number) from None
        if reader.line_num > 1 and any(
            "\n" in cell and cell.count(separator) >= max(1, len(cells) - 1) for cell in cells
        ):
            raise _open_quote(name, number)
        yield number, "\t".join([cell.replace("\t", " ") for cell in cells]).replace("\n", " ")


def _open_quote(name: str, number: int) -> ValueError:
    return ValueError(
        f"{name}, line {number:,}: a quotation mark opens a cell and is not closed, so the cell "
        "would swallow the rows below. Remove or close it."
    )


def _find_separator(lines: list[str]) -> str:
    """Return the mark that cuts the most lines into the same number of cells."""
    content = (line for line in lines if line.strip() and not line.startswith("#"))
    probed = [re.sub(r'"[^"]*"', "", line) for line in islice(content, _LINES_PROBED)]

    def agreement(separator: str) -> int:
        counts = [line.count(separator) for line in probed]
        present = [count for count in counts if count]
        if not present or 3 * len(present) < len(counts):
            return 0
        # Tabs are never part of the text of so many lines, however ragged these are.
        if separator == "\t" and len(present) > 0.8 * len(counts):
            return len(counts)
        return present.count(commonest(present))

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else " "
