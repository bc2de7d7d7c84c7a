"""Loading a file or a DataFrame into a scratch DuckDB table of text cells."""

import csv
import glob
import json
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from thompsonlab.data.layout import SPACES, Layout, find_layout, is_gzip, open_text
from thompsonlab.data.workbooks import is_workbook, largest_sheet, read_sheets
from thompsonlab.errors import InputError

Database: TypeAlias = duckdb.DuckDBPyConnection

MAX_FILE_BYTES = 100 * 2**30
MAX_COLUMNS = 2_000
MAX_ROW_BYTES = 2_000_000
_SCAN_ERRORS = duckdb.InvalidInputException, duckdb.IOException


def load_frame(database: Database, frame: pd.DataFrame) -> tuple[str, ...]:
    """Copy a DataFrame into the table `cells`, and return its column names."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"A table is a path or a DataFrame, and not a {type(frame).__name__}.")
    if frame.empty:
        raise InputError("The table is empty; it needs at least one row and one column.")
    names = tuple(str(name).strip() for name in frame.columns)
    columns = {f"c{i}": _readable(column) for i, (_, column) in enumerate(frame.items())}
    database.register("frame", pd.DataFrame(columns, copy=False))
    _copy(database, "frame", len(names), [])
    return names


def _readable(column: pd.Series) -> pd.Series:
    """The column as text, if DuckDB would guess its type from a sample or cannot read it."""
    column = column.reset_index(drop=True)
    dtype = column.dtype
    odd = not dtype.isnative if isinstance(dtype, np.dtype) else isinstance(dtype, pd.SparseDtype)
    if isinstance(dtype, pd.StringDtype) or (dtype.kind in "biufmM" and not odd):
        return column
    cells = column.astype(object)
    if pd.api.types.infer_dtype(cells) != "string":
        cells = pd.Series([*map(_text, cells)], dtype=object)
    return cells.where(column.notna().to_numpy(bool), None)


def _text(cell: object) -> str:
    if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
        return json.dumps(list(cell), ensure_ascii=False, default=_plain)
    if isinstance(cell, dict):
        return json.dumps({str(k): v for k, v in cell.items()}, ensure_ascii=False, default=_plain)
    return str(cell)


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def load_file(database: Database, path: Path, layout: Layout | None) -> tuple[tuple[str, ...], str]:
    """Copy a file into the table `cells`, and return its column names and its separator."""
    parts = _parquet_parts(path) if path.is_dir() else []
    if path.is_dir() and not parts:
        raise InputError(f"{path} is a folder with no .parquet files; give the path of a file.")
    if not (parts or path.is_file()):
        raise InputError(f"There is no file at {path}; give the path of a CSV or Parquet file.")
    if sum(part.stat().st_size for part in parts or [path]) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of 100 GiB; aggregate or split it first.")
    pattern = glob.escape(str(path.resolve()))  # DuckDB takes every path for a pattern
    try:
        if parts:
            source = "read_parquet(?, union_by_name = true, hive_partitioning = true)"
            return _load_typed(database, source, [glob.escape(str(p)) for p in parts]), ","
        with path.open("rb") as file:
            start = file.read(4)
        if is_workbook(path):
            return load_frame(database, largest_sheet(path, read_sheets(path))), ","
        if start == b"PAR1":
            return _load_typed(database, "read_parquet(?, hive_partitioning = false)", pattern), ","
        with open_text(path) as text:
            if re.match(r'\s*(\[\s*)?\{\s*"', text.read(1000)):
                return _load_typed(database, _json_source(path), pattern), ","
        layout = layout or find_layout(path)
        if layout.separator == SPACES:
            _load_irregular(database, path, layout)
            return layout.names, ","
        try:
            _load_regular(database, path, pattern, layout)
        except _SCAN_ERRORS:
            _load_irregular(database, path, layout)
        return layout.names, layout.separator
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8.") from error
    except (*_SCAN_ERRORS, duckdb.BinderException, OSError, EOFError, zlib.error) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read ({cause}); save or copy it again.") from error


def _parquet_parts(folder: Path) -> list[Path]:
    """The parts in natural order (9 before 10). Files and folders named _… or .… are not."""
    folder = folder.resolve()

    def is_hidden(name: str) -> bool:
        return name[0] == "." or (name[0] == "_" and "=" not in name)  # _day=1 is a partition

    found = [
        part
        for part in folder.rglob("*.parquet")
        if not any(map(is_hidden, part.relative_to(folder).parts))
    ]
    padded = {part: re.sub(r"\d+", lambda n: n.group().zfill(20), str(part)) for part in found}
    return sorted(filter(Path.is_file, found), key=padded.__getitem__)


def _json_source(path: Path) -> str:
    """At a depth of 1 every value stays JSON, so that DuckDB guesses no dates and rounds no ids."""
    compression = "gzip" if is_gzip(path) else "uncompressed"
    return f"""read_json(
        ?, sample_size = -1, maximum_depth = 1, records = true, hive_partitioning = false,
        field_appearance_threshold = 0, map_inference_threshold = -1,
        compression = '{compression}')"""


def _load_typed(database: Database, source: str, paths: Any) -> tuple[str, ...]:
    """Load Parquet or JSON. Lists and records become JSON."""
    described = database.execute(f"DESCRIBE FROM {source}", [paths]).fetchall()
    names, types, *_ = zip(*described, strict=True)
    cells = [_typed_cell(f"#{place}", kind) for place, kind in enumerate(types, 1)]
    _copy(database, f"(SELECT {', '.join(cells)} FROM {source})", len(names), [paths])
    return tuple("" if name.startswith("__index_level_") else name.strip() for name in names)


def _typed_cell(cell: str, kind: str) -> str:
    if kind == "JSON":
        return f"{cell} ->> '$'"
    nested = kind.endswith(("]", ")")) and not kind.startswith(("DECIMAL", "ENUM"))
    return f"to_json({cell})" if nested else cell


def _load_regular(database: Database, path: Path, pattern: str, layout: Layout) -> None:
    """DuckDB's strict, parallel scanner. Its lenient modes drop rows after an open quote."""
    width = len(layout.names)
    columns = {f"c{i}": "VARCHAR" for i in range(width)}
    quote = '"' if layout.quoted else ""
    source = f"""read_csv(
        ?, auto_detect = false, header = false, columns = {columns}, skip = {layout.skip},
        delim = '{layout.separator}', quote = '{quote}', escape = '{quote}',
        hive_partitioning = false, max_line_size = {MAX_ROW_BYTES},
        compression = '{"gzip" if is_gzip(path) else "none"}')"""
    _copy(database, source, width, [pattern])


def _irregular_rows(path: Path, layout: Layout) -> Iterator[list[str]]:
    """Read a file with short rows or mixed line endings, and refuse its first bad line."""
    width = len(layout.names)
    with open_text(path) as file:
        reader = csv.reader(
            file,
            delimiter=layout.separator,
            quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        line = layout.skip + 1
        try:
            for row in islice(reader, layout.skip, None):
                if "".join(row[width:]).strip():
                    raise InputError(
                        f"Line {line:,} of {path} has more cells than the header's {width}; "
                        f"put quotes around cells that hold {layout.separator!r}."
                    )
                if row:
                    yield row[:width] + [""] * (width - len(row))
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"Line {line:,} of {path} has a stray quotation mark or is over the limit of 2 MB; "
                "close the quotes, double any inside them, or shorten the line."
            ) from error


def _load_irregular(database: Database, path: Path, layout: Layout) -> None:
    width, rows = len(layout.names), _irregular_rows(path, layout)
    while chunk := list(islice(rows, 500_000 // width)):
        database.register("frame", pd.DataFrame(chunk, dtype=object))
        _copy(database, "frame", width, [])


def _copy(database: Database, source: str, width: int, values: list[Any]) -> None:
    """Every cell becomes trimmed text, or NULL if blank, so that all sources are checked alike."""
    if width > MAX_COLUMNS:
        raise InputError(f"The table is over the limit of {MAX_COLUMNS:,} columns; drop some.")
    # Tidying is slow, and most cells are plain ASCII that needs none.
    cells = ", ".join(
        f"""CASE WHEN regexp_full_match(c{i}::VARCHAR, '[!-~]([ -~]*[!-~])?') THEN c{i}::VARCHAR
            ELSE nullif(trim(nfc_normalize(replace(c{i}::VARCHAR, chr(160), ' ')), ' \t\r\n'), '')
            END AS c{i}"""
        for i in range(width)
    )
    aliases = ", ".join(f"c{i}" for i in range(width))
    declared = ", ".join(f"c{i} VARCHAR" for i in range(width))
    database.execute(f"CREATE TABLE IF NOT EXISTS cells ({declared})")
    database.execute(f"INSERT INTO cells SELECT {cells} FROM {source} AS t({aliases})", values)
