"""Telling a store of live agents from a table, and naming one without its password."""

import os
import re
from pathlib import Path
from typing import Any

SUFFIXES = ".db", ".sqlite", ".sqlite3"


def is_url(source: Any) -> bool:
    """Whether it is a database's URL, even one whose slashes a `Path` has merged."""
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    return re.match(r"(?i)(postgres(ql)?|sqlite|mysql|mssql)(\+\w+)?:/", text) is not None


def is_store(source: Any) -> bool:
    """Whether it is a database's URL, or an SQLite file."""
    if is_url(source) or not isinstance(source, str | os.PathLike):
        return is_url(source)
    path = Path(source).expanduser()
    # Closing a file would drop this process's locks on it, so one that is in use is not opened.
    if path.suffix.lower() in SUFFIXES or Path(f"{path}-wal").exists():
        return True
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def without_password(url: str | os.PathLike[str]) -> str:
    """The URL as messages and `settings.json` give it."""
    text = re.sub(r"(?i)([?&])\w*password=[^&]*&?", r"\1", os.fspath(url)).rstrip("?&")
    return re.sub(r"^([^/]*/+[^:/]*):.*@", r"\1@", text, flags=re.DOTALL)
