"""Telling a store of live agents from a table, and naming one without its password."""

import os
import re
from pathlib import Path
from typing import Any

SUFFIXES = ".db", ".sqlite", ".sqlite3"
FORMS = (
    r"(postgres(ql)?|sqlite|mysql|mssql)(\+\w+)?:/|jdbc:",
    r"([\w+.-]{2,}:/+)?[^/\\:@]*:[^/\\]*@",  # user:password@host
    r"(.*[\s;?&])?\w*(password|pwd)\s*=",
    # libpq's keywords. A folder of a partitioned table, such as host=a, has only one.
    r"\w+\s*=\s*\S+[\s;]+\w+\s*=|(dbname|service)\s*=[^/\\]*$",
)


def is_url(source: Any) -> bool:
    """Whether it names a database, and no file, even if a `Path` has merged its slashes."""
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    return any(re.match(form, text.strip(), re.IGNORECASE | re.DOTALL) for form in FORMS)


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
    if re.match(r"\s*[\w ]+=", text := os.fspath(url)):
        value = r"'(\\.|[^'\\])*'|(\\.|\S)*"
        return re.sub(rf"(?is)\s*\w*(password|pwd)\s*=\s*({value})", "", text).strip()
    text = re.sub(r"(?i)([?&;])\w*(password|pwd)=[^&]*&?", r"\1", text).rstrip("?&;")
    return re.sub(r"^((?:[\w+.:-]*:/+)?+[^:/]*):.*@", r"\1@", text, flags=re.DOTALL)
