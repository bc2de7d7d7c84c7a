"""The one reader of users' tables: text, Parquet, JSON, workbooks and DataFrames, out of core."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeGuard

import duckdb
import numpy as np
import pandas as pd

from thompsonlab.data import spellings
from thompsonlab.data.features import as_pandas, several
from thompsonlab.data.layout import Layout
from thompsonlab.data.loading import load_file, load_frame
from thompsonlab.data.stores import is_url, without_password
from thompsonlab.errors import InputError
from thompsonlab.runtime.progress import notice

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Kind = Literal["text", "category", "number", "count", "binary", "time"]

MAX_ROWS_IN_MEMORY = 50_000_000
MAX_COUNT = 10**15  # whole numbers are exact in float64 up to here
MOST_MIXED_LEVELS = 12

_TOTAL = re.compile(r"(?i)(grand )?totals?:?")
_FOOTER = re.compile(
    r"""(?ix) (report|data) \s (exported|generated|downloaded|printed|created) \b
    | (exported|downloaded) (\s(on|at|by|from)\b|:|\s\d)
    | (generated|printed|created|(last\s)?updated|export\sdate|as\sof) (\s(on|at))? :? \s
        (\w+,?\s){0,2} \d+ ([-/.,:]|\s\w*\s?\d)
    | (generated|printed) \s by \s (\S+$|.*\d{4})
    | page \s \d+ (\s?(of|/)\s?\d+)? $ | \(? \d+ \s (rows?|records?) (\s\w+)? \)? $
    | (©|copyright\s(©|\d)|\#\s) | [-=_`]{3,} $"""
)
# Tags, entities, a terminal's colours, and invisible marks.
_MARKUP = "</?[a-z][^<>]*>|&[a-z]+;|\x1b\\[[0-9;]*m|[\x00-\x1f\u200b-\u200f\ufeff]"
_REMEDY = "correct or remove the row"
_EXPECTED = {
    "category": "a value",
    "number": "a finite number",
    "count": "a whole number from 0 to 10^15",
    "binary": "binary (0/1, true/false or yes/no)",
    "time": "a time such as 2024-01-31 14:00",
}


def is_path(source: Any) -> TypeGuard[str | os.PathLike[str]]:
    """Whether a table is given by its path, and not as a frame."""
    return isinstance(source, str | os.PathLike)


@contextmanager
def open_table(source: Source, layout: Layout | None = None) -> Iterator["Table"]:
    """Open a path or a DataFrame. Give `layout` only for a text file without a header."""
    with _scratch_database() as database:
        yield _load(database, source, layout)


@contextmanager
def open_stacked(sources: Mapping[str, Source], label: str) -> Iterator["Table"]:
    """Open tables with the same columns as one, with their names in a further column, `label`."""
    with _scratch_database() as database:
        header: tuple[str, ...] = ()
        for place, (name, source) in enumerate(sources.items()):
            table = _load(database, source, None)
            header = header or table.columns
            if sorted(map(_key, header)) != sorted(map(_key, table.columns)):
                first = next(iter(sources))
                raise InputError(f"{name!r} has other columns than {first!r}; make them the same.")
            cells = [*map(table._cell, header), literal(name)]
            named = ", ".join(f"{cell} AS c{i}" for i, cell in enumerate(cells))
            into = "INSERT INTO stacked" if place else "CREATE TABLE stacked AS"
            database.execute(f"{into} SELECT {named} FROM cells; DROP TABLE cells")
        database.execute("ALTER TABLE stacked RENAME TO cells")
        name = f"the {label}s, one below the other"
        yield Table(database, name, [*header, label], table._separator)


def literal(text: str) -> str:
    """A user's text as an SQL string."""
    return f"decode(from_hex('{text.encode(errors='replace').hex()}'))"


def _load(database: duckdb.DuckDBPyConnection, source: Source, layout: Layout | None) -> "Table":
    if is_url(source):
        raise InputError("Only replay, analyze and status read a store; give a table's file.")
    if not is_path(source):
        return Table(database, "the table", load_frame(database, as_pandas(source)), ",")
    path = Path(source).expanduser()
    layout = layout or getattr(source, "layout", None)
    return Table(database, str(path), *load_file(database, path, layout))


@contextmanager
def _scratch_database() -> Iterator[duckdb.DuckDBPyConnection]:
    with tempfile.TemporaryDirectory(prefix="thompsonlab-") as folder:
        settings: dict[str, Any] = {
            "memory_limit": "1GB",
            "threads": min(4, os.cpu_count() or 1),
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(Path(folder) / "table.duckdb", config=settings) as database:
            database.execute("SET TimeZone = 'UTC'")
            # In Jupyter without ipywidgets the bar is off, and DuckDB refuses even to turn it off.
            if database.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
                database.execute("SET enable_progress_bar = false")
            database.execute("PRAGMA disable_checkpoint_on_shutdown")
            yield database


def recorded_source(source: Source | None) -> Path | str | None:
    """A table as `settings.json` names it. A DataFrame has to be given again."""
    if not is_path(source):
        return None
    if is_url(source):
        return without_password(source)
    path = Path(source).expanduser()
    return path.resolve() if path.exists() else path


class Table:
    """A table whose columns are checked as they are asked for.

    Messages count rows from 1, below the header. Blank rows and unnamed columns are left out.
    """

    def __init__(
        self, database: duckdb.DuckDBPyConnection, name: str, header: Sequence[str], separator: str
    ) -> None:
        self.name = name
        self.columns = tuple(column for column in header if not _is_unnamed(column))
        self._database, self._header, self._separator = database, list(header), separator
        first = f"coalesce({', '.join(f'c{i}' for i in range(len(header)))})"
        database.execute(f"DELETE FROM cells WHERE {first} IS NULL")
        self._drop_footers()
        self.rows: int = self._one("SELECT count(*) FROM cells")[0]
        if not self.rows:
            raise InputError(f"There are no rows below the header of {name}; add some.")

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, ignoring case, spaces and punctuation."""
        for name in map(str, names):
            found = [column for column in self.columns if column == name]
            found = found or [column for column in self.columns if _key(column) == _key(name)]
            if len(found) > 1:
                raise InputError(
                    f"{self.name} has {len(found)} columns called {name!r}; rename one."
                )
            if found:
                return found[0]
        return None

    def require(self, *names: str, flag: str | None = None) -> str:
        """Like `find`, but a missing column is an error that mentions the option `flag`."""
        if (found := self.find(*names)) is not None:
            return found
        listed = ", ".join(map(_shown, self.columns[:30])) + ", ..." * (len(self.columns) > 30)
        remedy = f"name one with {flag}:" if flag else "its columns are"
        raise InputError(f"There is no column {names[0]!r} in {self.name}; {remedy} {listed}.")

    def require_all(self, names: Sequence[str], flag: str) -> list[str]:
        """The columns in a list of names, or in a text with commas between them, or "none"."""
        if isinstance(names, str):
            parts = [] if names == "none" else [part for part in names.split(",") if part.strip()]
            names = [names] if names in self.columns else parts
        if (names := list(several(names))) == ["none"] and self.find("none") is None:
            return []
        return list(dict.fromkeys(self.require(name, flag=flag) for name in names))

    def choose(
        self, given: str | None, usual: Sequence[str], flag: str | None = None
    ) -> str | None:
        """The column that the user named, which must exist, or else one with a usual name."""
        return self.find(*usual) if given is None else self.require(given, flag=flag)

    def roles(
        self, given: Mapping[str, str | None], usual: Mapping[str, Sequence[str]]
    ) -> dict[str, str | None]:
        """Each role's column: the one given, or one with a usual name that was not given.

        "none" leaves a role empty, unless a column is called that.
        """
        taken = {self.find(name) for name in given.values() if name is not None}
        found = {}
        for role, names in usual.items():
            free = [name for name in names if self.find(name) not in taken]
            unwanted = given.get(role) == "none" and self.find("none") is None
            flag = f"--{role.replace('_', '-')}"
            found[role] = None if unwanted else self.choose(given.get(role), free, flag)
        return found

    def values(self, column: str, kind: Kind, remedy: str = _REMEDY) -> np.ndarray:
        """A checked column: strings for "text" (may be empty) and "category", else float64.

        A "time" is in days since 1970, unless the column holds plain numbers.
        """
        if self.rows > MAX_ROWS_IN_MEMORY:
            raise InputError(f"{self.name} is over the limit of {MAX_ROWS_IN_MEMORY:,} rows.")
        query = f"SELECT {self.sql(column, kind, remedy)} AS value FROM cells ORDER BY rowid"
        return np.asarray(self._database.execute(query).fetchnumpy()["value"])

    def reward_kind(self, column: str) -> Kind:
        """How to read a column of rewards: "binary" for yes and no, and otherwise "number"."""
        return "binary" if self.kind_of(column) == "binary" else "number"

    def feature_column(self, column: str) -> pd.Series:
        """A column of numbers or of categories, whichever it holds. Cells may be missing."""
        if (kind := self.kind_of(column)) == "category":
            return pd.Series(pd.Categorical.from_codes(*pd.factorize(self.values(column, "text"))))
        read = self.sql(column, kind, missing=True)
        return self.query(f"SELECT ({read})::DOUBLE AS value FROM cells ORDER BY rowid")["value"]

    def kind_of(self, column: str) -> Kind:
        """A guess: "number" if most cells are numbers, "binary" for yes and no, else "category".

        A few levels of which some are words, such as 2, 4 and "more", are categories.
        """
        cell = self._cell(column)
        given = f"lower({cell}) NOT IN {spellings.MISSING_MARKS}"
        parsers = [spellings.plain_number(cell), *spellings.numbers(cell, self._separator)]
        filled, numeric, binary = self._one(
            f"""SELECT count(*), count(coalesce({", ".join(parsers)})),
                count({spellings.binary(cell)}) FROM cells WHERE {given}"""
        )
        if 2 * numeric >= filled:
            distinct = f"SELECT count(DISTINCT {cell}) FROM cells"
            worded = filled - numeric >= max(2, filled / 20)
            mixed = worded and self._one(distinct)[0] <= MOST_MIXED_LEVELS
            if not mixed:
                return "number"
        return "binary" if binary == filled else "category"

    def sql(self, column: str, kind: Kind, remedy: str = _REMEDY, missing: bool = False) -> str:
        """Check a column, and give the SQL that reads it in `query`. `missing` allows blanks."""
        cell = self._cell(column)
        given = f"lower({cell}) NOT IN {spellings.MISSING_MARKS}" if missing else "true"
        if kind == "text":
            return f"coalesce({cell}, '')"
        if kind == "time":
            remedy_for_zone = "ends in an ambiguous zone; write its offset, as in +01:00"
            self.refuse(column, spellings.abbreviated_zone(cell), remedy_for_zone)
        best, fewest = cell, self.rows + 1
        for parsers in self._parsers(column, kind):
            counts = ", ".join(f"count(*) - count({r})" for r in parsers)
            failures = self._one(f"SELECT {counts} FROM cells WHERE {given}")
            if complete := [r for r, count in zip(parsers, failures, strict=True) if not count]:
                for other in complete[1:]:
                    form = "2024-01-31" if kind == "time" else "1234.5 or 1234"
                    problem = f"is ambiguous; write like {form}"
                    self.refuse(column, f"{complete[0]} != {other}", problem)
                return complete[0]
            if min(failures) < fewest:
                fewest, best = min(zip(failures, parsers, strict=True))
        (rowid,) = self._one(f"SELECT min(rowid) FROM cells WHERE {best} IS NULL AND {given}")
        raise self._error(column, rowid, f"is not {_EXPECTED[kind]}; {remedy}")

    def fill_blank(self, columns: Sequence[str], value: int) -> None:
        """Put a value in these columns, in the rows where they are all blank."""
        cells = [self._cell(column) for column in columns]
        changes = ", ".join(f"{cell} = '{value}'" for cell in dict.fromkeys(cells))
        self._one(f"UPDATE cells SET {changes} WHERE coalesce({', '.join(cells)}) IS NULL")

    def change(self, sql: str, **columns: str) -> int:
        """Update or delete rows of `cells`, and count them. `{name}` stands for a column's cell."""
        for name, column in columns.items():
            sql = sql.replace(f"{{{name}}}", self._cell(column))
        (changed,) = self._one(sql)
        (self.rows,) = self._one("SELECT count(*) FROM cells")
        return changed

    def rearranged(self, header: Sequence[str], query: str) -> "Table":
        """The table that a query of `cells` gives, which replaces this one."""
        cells = ", ".join(f"nullif(#{i + 1}, '') AS c{i}" for i in range(len(header)))
        self._database.execute(
            f"""CREATE TABLE rearranged AS SELECT {cells} FROM ({query});
            DROP TABLE cells; ALTER TABLE rearranged RENAME TO cells"""
        )
        return Table(self._database, f"{self.name}, rearranged", header, self._separator)

    def query(self, sql: str) -> pd.DataFrame:
        """Run SQL out of core on the table `cells`, whose `rowid` counts rows from 0."""
        return self._database.execute(sql).df()

    def refuse(self, column: str, condition: str, problem: str) -> None:
        """Raise an error about the first row, if any, for which the SQL `condition` holds."""
        if (rowid := self._one(f"SELECT min(rowid) FROM cells WHERE {condition}")[0]) is not None:
            raise self._error(column, rowid, problem)

    def refuse_where(self, column: str, wrong: np.ndarray, problem: str) -> None:
        """Raise an error about the first row, if any, that the mask over `values` marks."""
        if wrong.any():
            query = f"SELECT rowid FROM cells ORDER BY rowid LIMIT 1 OFFSET {wrong.argmax()}"
            raise self._error(column, self._one(query)[0], problem)

    def _drop_footers(self) -> None:
        """Leave out the notes and the total that an export puts below its rows."""
        query = "SELECT rowid, * FROM cells ORDER BY rowid DESC LIMIT 20"
        rows = self._database.execute(query).fetchall()
        filled = [(rowid, [cell for cell in row if cell]) for rowid, *row in rows]
        has_total = False
        for place, (rowid, cells) in enumerate(filled):
            text = " ".join(cells)
            short = len(cells) == 1 or len(cells) == 2 < len(self._header)  # a date's comma splits
            if not has_total and _TOTAL.fullmatch(cells[0]):
                has_total = True
                notice(f"The last row of {self.name} is a total, and is left out.")
            elif short and _FOOTER.match(text):
                notice(f"{_shown(text)} at the end of {self.name} is a note, and is left out.")
            else:
                above = [len(others) for _, others in filled[place + 1 :]]
                if len(cells) == 1 and " " in text and min(above, default=0) > 1:
                    notice(f"{_shown(text)} ends {self.name} alone; remove it if it is a note.")
                return
            self._one(f"DELETE FROM cells WHERE rowid = {rowid}")

    def _error(self, column: str, rowid: int, problem: str) -> InputError:
        (value,) = self._one(f"SELECT {self._cell(column)} FROM cells WHERE rowid = {rowid}")
        fault = f"{_shown(value)} {problem}" if value else "the value is missing; fill it in"
        return InputError(f"Column {column!r}, row {rowid + 1} of {self.name}: {fault}.")

    def _parsers(self, column: str, kind: Kind) -> list[list[str]]:
        """Groups of alternative SQL parsers for a column, the cheap and unambiguous first."""
        cell = self._cell(column)
        if kind == "category":
            return [[cell]]
        if kind == "binary":
            return [[spellings.binary(cell)]]
        if kind == "time":
            groups = [[spellings.compact_time(cell)], [spellings.iso_time(cell, column)]]
            groups.append(spellings.local_times(cell))
        else:
            groups = [[spellings.plain_number(cell)], spellings.numbers(cell, self._separator)]
            if self._separator == ";":  # from a locale in which a point groups thousands
                groups = [groups[1], groups[0]]
        valid = "isfinite({0})"
        if kind == "count":
            valid = f"{{0}} BETWEEN 0 AND {MAX_COUNT} AND {{0}} % 1 = 0"
            groups.append([spellings.binary(cell)])
        return [[f"(CASE WHEN {valid.format(r)} THEN {r} END)" for r in g] for g in groups]

    def _cell(self, column: str) -> str:
        return f"c{self._header.index(self.require(column))}"

    def _one(self, sql: str) -> tuple[Any, ...]:
        return self._database.execute(sql).fetchall()[0]


def notice_near_duplicates(what: str, ids: pd.Index) -> str | None:
    """Give, and return, notice of ids that differ only in case, Unicode form, spacing or markup."""
    bare = ids.str.normalize("NFKC").str.casefold().str.replace(_MARKUP, "", regex=True)
    keys = bare.str.strip(" *_`~\"'“”‘’[]").str.rstrip(".,;").str.replace(r"\s", "", regex=True)
    if not len(alike := ids[keys.duplicated(keep=False) & (keys != "")]):
        return None
    listed = ", ".join(map(_shown, sorted(alike, key=str.casefold)[:6]))
    notice(message := f"The {what} {listed} differ only in case or typing, and are kept apart.")
    return message


def _key(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).casefold()


def _is_unnamed(name: str) -> bool:
    return re.fullmatch(r"(Unnamed: \d+)?", name) is not None


def _shown(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")
