"""Finding each role's column, by its name or else by what it holds."""

import re
from collections.abc import Mapping, Sequence

from thompsonlab.data import spellings
from thompsonlab.data.column_names import USER_NAMES, words
from thompsonlab.data.table import Table
from thompsonlab.data.time_columns import conversion_time, first_cells, visit_time
from thompsonlab.errors import InputError


def _with_totals(*names: str) -> tuple[str, ...]:
    prefixes = "", "total ", "unique ", "cumulative ", "cum ", "num ", "n "
    return tuple(prefix + name for prefix in prefixes for name in names)


USUAL_NAMES = {
    "arm": (
        *("variant", "arm", "variation", "treatment", "group", "bucket", "action", "item_id"),
        *("variant_name", "variant_id", "variation_name", "variation_id", "test_group"),
        *("experiment_group", "ab_group", "file", "sheet", "condition", "version"),
    ),
    "time": ("date", "day", "time", "timestamp", "datetime", "period", "week", "hour"),
    "trials": (
        *_with_totals("visitors", "users", "trials", "impressions", "sessions", "visits"),
        *("exposures", "sample_size", "n", "count"),
    ),
    "orders": (
        *_with_totals("conversions", "orders"),
        *("converted", "conversion", "purchases", "clicks", "click", "clicked"),
    ),
    "reward": (*_with_totals("revenue"), "reward"),
    "mean": ("mean", "average", "avg", "conversion_rate", "rate", "cvr", "ctr"),
    "variance": ("variance", "var"),
    "sd": ("sd", "std", "stddev", "stdev", "standard_deviation"),
    "user": USER_NAMES,
    "propensity": ("propensity", "propensity_score", "pscore"),
    "converted_at": (
        *("converted_at", "conversion_time", "conversion_date", "ordered_at", "order_time"),
        *("order_date", "purchased_at", "purchase_time", "purchase_date"),
    ),
}
CONTROLS = (
    *("control", "baseline", "original", "default", "a", "0", "ctrl", "old", "current"),
    *("existing", "champion", "holdout", "before", "off", "false"),
)
STACKS = re.compile(
    r"(ab |clickability )?(experiment|exp|test|study|metric|kpi|sheet|feature flag|flag key)"
    r"( ?(id|name|key))?|variant id"
)
MEASURE = re.compile(r"\b(metric|kpi|event|goal|measure|action|outcome|conversion type)\b")
MONEY = re.compile(r"\b(revenue|sales|amount|spend|value|profit|gmv)\b")
ATTRIBUTE = re.compile(
    r"^context |\b(device|platform|browser|os|country|region|city|market|locale|language|channel"
    r"|source|segment|cohort|tier|gender|age|hour|weekday|mobile|new|returning|position|eligible)\b"
)
_NUMBERED = r"(?i)(day|week|period|[dw])[ _-]?(\d+)"


def control_by_name(arms: Sequence[str]) -> str | None:
    """The arm whose name says that it is the control, if one does."""
    parts = {word: arm for arm in reversed(arms) for word in words(arm).split()}
    whole = {arm.casefold(): arm for arm in arms}
    if whole.keys() == {"c", "t"}:
        return whole["c"]
    found = (whole.get(name) or (parts.get(name) if len(name) > 1 else None) for name in CONTROLS)
    lettered = (arm for arm in arms if re.fullmatch(r"(variant|group|arm|version) a", words(arm)))
    return next(filter(None, found), None) or next(lettered, None)


def find_roles(
    table: Table, given: Mapping[str, str], reserved: Sequence[str]
) -> dict[str, str | None]:
    """Each role's column. Only those that were given, or that the verdict needs, can refuse.

    Args:
        given: The columns that the user named, by role.
        reserved: Those that the user named for something else, such as guardrails.
    """
    named = {table.find(name) for name in (*given.values(), *reserved)}
    hidden = {*_unusable(table)} - named
    table.columns = tuple(column for column in table.columns if column not in hidden)
    kept = {table.find(name) for name in reserved}
    usual = {
        role: [n for n in of if table.find(n) not in kept - {None}]
        for role, of in USUAL_NAMES.items()
    }
    found = table.roles(given, usual)
    found["arm"] = found["arm"] or table.require(*USUAL_NAMES["arm"], flag="--arm")

    def free() -> list[str]:
        return [c for c in table.columns if c not in found.values() and c not in named]

    if "mean" in given or not (found["reward"] or found["orders"]):
        found["reward"], found["orders"] = found["mean"], None
    else:
        found["mean"] = None
        if not found["reward"] or (found["reward"] == found["orders"]):
            found["reward"], found["orders"] = found["orders"], None
    if found["time"] and all(re.fullmatch(_NUMBERED, c) for c in first_cells(table, found["time"])):
        bare = f"regexp_replace({{time}}, '^{_NUMBERED}$', '\\2')"  # "Day 3" is 3
        table.change(f"UPDATE cells SET {{time}} = {bare}", time=found["time"])
    if found["time"] and "time" not in given and not _starts_with_times(table, found["time"]):
        found["time"] = None
    if "time" not in given:
        found["time"] = visit_time(table, found["time"], free())
        if found["trials"] and not found["time"]:
            found["time"] = _counter(table, str(found["arm"]), free())
    if not found["reward"]:
        numeric = [column for column in free() if table.kind_of(column) != "category"]
        if len(numeric) != 1:
            table.require(*USUAL_NAMES["orders"], flag="--reward")
        found["reward"] = numeric[0] if numeric else None
    if "orders" not in given:  # they tell the spread of revenue, and of nothing else
        reward = str(found["reward"])
        paid = MONEY.search(words(reward)) or words(reward) == "reward"
        orders = table.find(*USUAL_NAMES["orders"]) if paid and not found["mean"] else None
        found["orders"] = orders if orders == found["orders"] or orders in kept else None
    if found["user"] and ("user" in given or "trials" not in given):
        found["trials"] = None  # a user's sessions are not independent trials
    unused = ["user", "converted_at"] if found["trials"] else ["variance", "sd", "mean"]
    for role in unused + ["converted_at"] * (not found["time"]) + ["sd"] * bool(found["variance"]):
        found[role] = None
    if found["time"] and not (found["trials"] or found["converted_at"] or "converted_at" in given):
        found["converted_at"] = conversion_time(table, free(), str(found["reward"]), found["time"])
    for role, kind in (("orders", "count"), ("converted_at", "time")):
        if (column := found[role]) and role not in given:
            try:
                table.sql(column, kind, missing=True)  # type: ignore[arg-type]
            except InputError:
                found[role] = None
    return found


def _unusable(table: Table) -> list[str]:
    """Columns that are empty, or share their name with another while having no usual name."""
    usual = {words(name) for names in USUAL_NAMES.values() for name in names}
    twice = [c for c in table.columns if table.columns.count(c) > 1]
    columns = [column for column in table.columns if column not in twice]
    filled = (
        f"bool_or(lower(nullif({table.sql(c, 'text')}, '')) NOT IN {spellings.MISSING_MARKS})"
        for c in columns
    )
    found = table.query(f"SELECT true, {', '.join(filled)} FROM cells").fillna(False).iloc[0, 1:]
    empty = [column for column, any_ in zip(columns, found, strict=True) if not any_]
    return empty + [column for column in twice if words(column) not in usual]


def _starts_with_times(table: Table, column: str) -> bool:
    """Not so for a `day` that holds "Monday", or a `time` that holds "14:05"."""
    cells = first_cells(table, column)
    return not all(re.fullmatch(r"\D+( ?\d{1,3})?|\d\d?:[\d:]+( ?[AP]M)?", cell) for cell in cells)


def _counter(table: Table, arm: str, columns: Sequence[str]) -> str | None:
    """In a table of totals, a column of numbers that each have as many rows, of several arms."""
    for column in columns:
        if ATTRIBUTE.search(words(column)) or STACKS.fullmatch(words(column)):
            continue
        number = spellings.plain_number(table.sql(column, "text"))
        (counts,) = table.query(
            f"""SELECT count(*) > 2 AND bool_and(value IS NOT NULL) AND min(n) = max(n)
                AND min(arms) > 1
            FROM (SELECT {number} AS value, count(DISTINCT {table.sql(arm, "text")}) AS arms,
                count(*) AS n FROM cells GROUP BY value)"""
        ).iloc[0]
        if counts:
            return column
    return None
