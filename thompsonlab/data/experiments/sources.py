"""Bringing an export into one long table, from a file or a column for each variant."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from thompsonlab.data.column_names import words
from thompsonlab.data.experiments.roles import USUAL_NAMES, control_by_name
from thompsonlab.data.table import Source, Table, is_path, literal, open_stacked, open_table
from thompsonlab.data.workbooks import is_workbook, read_sheets
from thompsonlab.errors import InputError

Sources: TypeAlias = Source | Sequence[Source] | Mapping[str, Source]

SUFFIXES = ".csv", ".tsv", ".txt", ".gz", ".json", ".jsonl", ".xlsx", ".xls", ".ods"
MOST_MEASURES = 30  # rows of a table that has a row for each measure
_MEASURES = [name for role in ("trials", "orders", "reward", "mean") for name in USUAL_NAMES[role]]
_VARIANT = re.compile(r"(?i)[a-h]|(new|test|treat|variant|variation|challenger|v\d).*")


@contextmanager
def open_export(source: Sources, given: Mapping[str, str]) -> Iterator[Table]:
    """The export, with its variants in one column."""
    with _opened(source, given.get("arm")) as table:
        if "arm" in given:
            yield table
        else:
            yield _from_paired_columns(table, given) or _from_plain_columns(table) or table


def _opened(source: Sources, arm: str | None = None) -> AbstractContextManager[Table]:
    if is_path(source):
        path = Path(source).expanduser()
        if path.is_dir() and not any(path.rglob("*.parquet")):
            files = [f for f in sorted(path.iterdir()) if f.suffix.lower() in SUFFIXES]
            return _opened([file for file in files if file.name[0] not in "._~"] or [path])
        if is_workbook(path):
            alike = _alike(read_sheets(path), arm)
            return open_stacked(alike, "sheet") if len(alike) > 1 else open_table(path)
    if isinstance(source, list | tuple):
        paths = [Path(each) for each in source if is_path(each)]
        named = {Path(path.name.removesuffix(".gz")).stem: path for path in paths}
        if len(named) < len(source):
            raise InputError(
                "These tables lack names of their own; give a dict of them by variant."
            )
        return open_table(paths[0]) if len(paths) == 1 else _opened(named)
    if isinstance(source, Mapping):
        if not source:
            raise InputError("No table was given; give one, or one for each variant.")
        return open_stacked({str(name): each for name, each in source.items()}, "file")
    return open_table(source)  # type: ignore[arg-type]


def _alike(sheets: Mapping[str, pd.DataFrame], arm: str | None) -> dict[str, pd.DataFrame]:
    """The sheets with the largest one's columns, in any order. A variant's may have a few more."""
    headers = {name: {words(c): c for c in sheet if c} for name, sheet in sheets.items()}
    largest = headers[max(sheets, key=lambda name: sheets[name].size)].keys()
    arms = {*map(words, [arm] if arm else USUAL_NAMES["arm"])} - {"sheet"}
    alike = [
        name
        for name, own in headers.items()
        if own.keys() == largest
        or (2 * len(own.keys() & largest) > len(largest) and not arms & {*own, *largest})
    ]
    every = {key: column for name in alike for key, column in headers[name].items()}
    return {
        name: sheets[name].assign(**{c: "" for key, c in every.items() if key not in headers[name]})
        for name in alike
    }


def _from_paired_columns(table: Table, given: Mapping[str, str]) -> Table | None:
    """From columns such as `A visitors`, `A orders`, `B visitors` and `B orders`."""
    if table.find(*USUAL_NAMES["arm"][:5]) or table.find(*USUAL_NAMES["trials"]):
        return None
    known = {words(name) for name in (*_MEASURES, *given.values())}
    for label_first in (True, False):
        by_measure: dict[str, dict[str, str]] = defaultdict(dict)
        for column in table.columns:
            for gap in re.finditer(r"[\W_]+", column.rstrip(")]")):
                parts = column[: gap.start()], column[gap.end() :].rstrip(")]")
                label, measure = parts if label_first else parts[::-1]
                by_measure[measure][label] = column
        found = (set(of) for m, of in by_measure.items() if words(m) in known and len(of) > 1)
        for labels in found:
            measures = {m: of for m, of in by_measure.items() if set(of) >= labels}
            if len(measures) > 1 or control_by_name(sorted(labels)):
                return _unpivoted(table, sorted(labels), measures)
    return None


def _from_plain_columns(table: Table) -> Table | None:
    """From columns named for the variants, which hold visitors' values or a measure in each row."""
    labels = [c for c in table.columns if control_by_name([c]) or _VARIANT.fullmatch(c)]
    if len(labels) < 2 or not control_by_name(labels):
        return None
    if table.find(*(name for name in USUAL_NAMES["arm"] if name not in map(str.lower, labels))):
        return None
    if any(table.kind_of(label) == "category" for label in labels) or table.find(*_MEASURES):
        return None
    others = [column for column in table.columns if column not in labels]
    table = _unpivoted(table, labels, {"reward": dict(zip(labels, labels, strict=True))})
    for column in others:
        cell = table.sql(column, "text")
        query = f"SELECT DISTINCT {cell} FROM cells ORDER BY 1 LIMIT {MOST_MEASURES}"
        measures = list(table.query(query).iloc[:, 0])
        if {*map(words, measures)} & {*map(words, USUAL_NAMES["trials"])}:
            keys = [name for name in table.columns if name not in (column, "reward")]
            value = table.sql("reward", "text")
            cells = [table.sql(key, "text") for key in keys]
            cells += [f"max({value}) FILTER ({cell} = {literal(name)})" for name in measures]
            query = f"SELECT {', '.join(cells)} FROM cells GROUP BY ALL ORDER BY min(rowid)"
            return table.rearranged([*keys, *measures], query)
    return table


def _unpivoted(
    table: Table, labels: Sequence[str], measures: Mapping[str, Mapping[str, str]]
) -> Table:
    """A row for each variant, but none where all of its cells are blank."""
    spread = {of[label] for of in measures.values() for label in labels}
    shared = [column for column in table.columns if column not in spread]
    selects = []
    for label in labels:
        own = [table.sql(of[label], "text") for of in measures.values()]
        cells = [*(table.sql(column, "text") for column in shared), literal(label), *own]
        selects.append(f"SELECT {', '.join(cells)} FROM cells WHERE {' || '.join(own)} != ''")
    return table.rearranged([*shared, "variant", *measures], " UNION ALL ".join(selects))
