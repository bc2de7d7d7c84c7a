"""From what a user gives as a store to a file's path or a PostgreSQL URL."""

import os
import re
from pathlib import Path

import sqlalchemy as sa

from thompsonlab.data.stores import is_url
from thompsonlab.errors import InputError, import_extra

# No message here quotes what was given, as it may hold a password.
NOT_A_STORE = "A store is the path of an SQLite file, or a PostgreSQL URL; give one of them."
NOT_VALID = (
    "The store's URL is not valid; give a text like postgresql://user:password@host/database, "
    "with any @ or / in the password escaped."
)
UNEXPANDED = r"\$[{(]?[A-Za-z_]|%[A-Za-z_]\w{2,}%|\{\{"  # by a shell, by Windows, or by a template
DRIVER = "postgresql+psycopg"


def address_of(source: str | os.PathLike[str]) -> Path | sa.URL:
    """It also takes libpq's `host=... dbname=...`, and a JDBC URL."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(NOT_A_STORE)
    text = re.sub(r"(?i)^\s*jdbc:", "", os.fspath(source))
    if is_url(source) and re.match(r"\s*\w+\s*=", text):
        return _from_keywords(text)
    if is_url(source) or "://" in text:
        try:
            url = sa.make_url(text.strip())
        except (sa.exc.ArgumentError, ValueError):
            url = None
        if url is None or (url.drivername != "sqlite" and "@" in f"{url.host}{url.database}"):
            raise InputError(NOT_VALID)
        if url.get_backend_name().lower().startswith("postgres"):
            import_extra("psycopg", "postgres")
            return url.set(drivername=DRIVER)
        if url.get_backend_name() != "sqlite":
            raise InputError(NOT_A_STORE)
        text = url.database or ""
    if (path := Path(text).expanduser().resolve()).is_dir() or path.name == ":memory:":
        raise InputError(f"A store must be a file that processes can share, and not {path}.")
    if re.search(UNEXPANDED, text) and not path.exists():
        raise InputError(
            "The store's name holds a variable that was not expanded, as in $NAME; give its value, "
            "such as os.environ['NAME']."
        )
    return path


def _from_keywords(text: str) -> sa.URL:
    psycopg, keywords = import_extra("psycopg", "postgres"), None
    try:
        if not re.search(r";\s*\w[\w ]*=", text):  # as ODBC and .NET separate them
            keywords = psycopg.conninfo.conninfo_to_dict(text)
    except psycopg.Error:
        pass
    if keywords is None:
        raise InputError(NOT_VALID)
    return sa.URL.create(DRIVER, query=keywords)
