"""Finding the separator and the header of a delimited text file.

DuckDB's own sniffer takes a title padded with separators for the header, and skips every row above
a ragged one silently, so the layout is found here and handed to it.
"""

import csv
import gzip
import io
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from thompsonlab.errors import InputError
from thompsonlab.runtime.progress import notice

SEPARATORS = ",\t;|"
SPACES = " "  # any run of them, as in many files of the UCI repository
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
MISSING = "", "?", "NA", "NaN", "nan"
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 130_000  # under the csv module's limit for one field


@dataclass(frozen=True)
class Layout:
    """How a text file is laid out: its column names, and how many rows come before the data."""

    separator: str
    names: tuple[str, ...]
    skip: int
    quoted: bool = True


def is_gzip(path: Path) -> bool:
    """Whether the file is compressed with gzip, whatever its name."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_text(path: Path) -> TextIO:
    """Open a UTF-8 file, compressed or not."""
    if is_gzip(path):
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


@dataclass(frozen=True)
class NamedFile:
    """The path of a text file, with names for its columns."""

    path: str | os.PathLike[str]
    layout: Layout

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def with_names(source: Any, names: str | Sequence[str] | None) -> Any:
    """The source, read under these names if any are given. They replace a header, if it has one."""
    if names is None:
        return source
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path is None or not path.is_file():
        raise InputError("names is for the columns of a text file; give the path of one.")
    listed = [str(name).strip() for name in (names.split(",") if isinstance(names, str) else names)]
    try:
        return NamedFile(source, find_layout(path, listed))
    except (UnicodeDecodeError, OSError, EOFError) as error:
        raise InputError(f"names is for a text file, and {path} is not UTF-8 text.") from error


def find_layout(path: Path, names: Sequence[str] = ()) -> Layout:
    """The separator that splits the first rows most evenly, and the first row that is full."""
    with open_text(path) as file:
        sample = file.read(SAMPLE_CHARACTERS)
    splits = {separator: _split(sample, separator) for separator in SEPARATORS}
    separator = max(splits, key=lambda candidate: _evenness(splits[candidate]))
    rows = splits[separator]
    if not _evenness(rows)[0] and (aligned := _split_at_spaces(sample)):
        separator, rows = SPACES, aligned
    position = header_position(rows)
    if position is None:
        raise InputError(f"{path} is empty; it needs a header and at least one row.")
    first = [cell.strip() for cell in rows[position]]
    no_header = _is_data(first, rows[position + 1 :])
    if names and len(names) != len(first):
        raise InputError(f"There are {len(names)} names for the {len(first)} columns of {path}.")
    if no_header and not names:
        names = [f"column{place + 1}" for place in range(len(first))]
        notice(f"{path} has no header, so its columns are column1 to {names[-1]}; see --names.")
    if names and not no_header and first != list(names):
        notice(f"The first row of {path} is taken for a header, and the names given replace it.")
    while no_header and position and _is_sparse_data(rows[position - 1], len(first)):
        position -= 1
    return Layout(separator, tuple(names or first), skip=position + (not no_header))


def _is_data(first: list[str], below: list[list[str]]) -> bool:
    """Whether the first row is like the others: numbers above numbers, and words that recur."""
    rows = [[cell.strip() for cell in row] for row in below if len(row) == len(first)]
    numbers = [float(cell) for cell in first if NUMBER.fullmatch(cell)]
    numbered = len(numbers) > 1 and numbers == list(range(len(numbers))) and first not in rows
    if not rows or numbered:  # 0, 1, 2, ... is the header that pandas writes by default
        return False
    above_numbers = recurring = 0
    for cell, column in zip(first, zip(*rows, strict=True), strict=True):
        numeric = _mostly_numbers(column)
        if numeric and not (NUMBER.fullmatch(cell) or cell in MISSING):
            return False
        above_numbers += numeric
        recurring += not numeric and cell in column
    if (alike := above_numbers + recurring) == len(first):
        return bool(numbers) or len({*first}) < len(first) or first not in rows
    years = sorted({number for number in numbers if number.is_integer()})  # a header may list some
    return numbers != years or (recurring > 0 and 2 * alike > len(first) + 1)


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _is_sparse_data(row: list[str], width: int) -> bool:
    """Whether a row with too many blanks for a header holds data, and not a title."""
    return len(row) == width and any(NUMBER.fullmatch(cell.strip()) for cell in row)


def _split_at_spaces(sample: str) -> list[list[str]]:
    """Rows split at spaces, if all are equally wide and two columns are numeric; or else none."""
    rows = _split("\n".join(line.strip() for line in sample.splitlines()), SPACES)
    whole = [row for row in rows[: -1 if len(sample) == SAMPLE_CHARACTERS else None] if row]
    even = len({len(row) for row in whole}) == 1
    return rows if even and sum(map(_mostly_numbers, zip(*whole, strict=True))) > 1 else []


def _split(sample: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    return list(islice(reader, SAMPLE_ROWS))


def _count_filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _evenness(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest width above 1, and that width; (0, 1) if few share it."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and _count_filled(row))
    enough = min(sum(map(bool, map(_count_filled, rows))) / 2, SAMPLE_ROWS // 4)
    return max(((n, width) for width, n in widths.items() if n >= enough), default=(0, 1))


def header_position(rows: list[list[str]]) -> int | None:
    """The first row about as full as a typical one. Titles and notes above it are sparser."""
    counts = sorted(count for row in rows if (count := _count_filled(row)))
    if not counts:
        return None
    typical = counts[len(counts) // 2]
    for position, row in enumerate(rows):
        filled = _count_filled(row)
        is_note = bool(row) and row[0].startswith(("# ", "sep=")) and filled < typical
        # A saved index has no name, so a header may have one cell fewer than the rows.
        has_index = len(row) > 2 and not row[0].strip()
        if filled + has_index >= min(typical, max(3, typical * 3 // 4)) and not is_note:
            return position
    return None
