"""An experiment's table, added up by period and arm out of core."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from thompsonlab.data.repeats import fold_repeats
from thompsonlab.data.table import Source, Table, notice_near_duplicates, open_table
from thompsonlab.data.variants import UPWORTHY_GROUP, in_unrandomised_weeks
from thompsonlab.errors import InputError

USUAL_NAMES = {
    "arm": ("variant", "arm", "variation", "treatment", "group", "bucket", "action", "item_id"),
    "time": ("date", "day", "time", "timestamp", "datetime", "period", "week", "hour"),
    "trials": ("visitors", "users", "trials", "impressions", "sessions", "visits", "exposures"),
    "orders": (
        *("conversions", "orders", "converted", "conversion", "purchases"),
        *("clicks", "click", "clicked"),
    ),
    "reward": ("revenue", "reward"),
    "propensity": ("propensity", "propensity_score", "pscore"),
    "converted_at": ("converted_at", "conversion_time", "ordered_at"),
}
MOST_ARMS, MOST_PERIODS = 100, 20_000
FEWEST_VISITORS = 30  # for each arm, in a period that is made from visitors' own times


class Metric(NamedTuple):
    """A metric's totals, and its sums of squares and orders if known: each (periods, arms)."""

    name: str
    totals: np.ndarray
    squares: np.ndarray | None
    orders: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Experiment:
    """A checked table.

    Attributes:
        arms: Their names, sorted.
        times: (periods,) Each period's start: in days since 1970 if `dated`.
        visitors: (periods, arms) The counts.
        metric, guardrails: The metric to raise, and those that must not be harmed.
        weights: (2, arms) Sums of inverse propensities and of their squares, if those were logged.
        delays: (periods,) The summed delays of the conversions, if their times were logged.
        now: The latest time in the table.
        columns: The columns that were used, by their role.
    """

    arms: Sequence[str]
    times: np.ndarray
    dated: bool
    visitors: np.ndarray
    metric: Metric
    guardrails: Sequence[Metric]
    weights: np.ndarray | None
    delays: np.ndarray | None
    now: float
    columns: Mapping[str, str | None]


def read_experiment(
    source: Source, given: Mapping[str, str], guardrails: Sequence[str]
) -> Experiment:
    """From a row for each period and arm, or for each visitor. `given` names columns by role."""
    with open_table(source) as table:
        columns = _columns(table, given)
        arm, time, trials, reward = (columns[role] for role in ("arm", "time", "trials", "reward"))
        arm, reward = str(arm), str(reward)
        metrics = [reward, *(table.require(each, flag="--guardrail") for each in guardrails)]
        if not trials:
            fold_repeats(table, arm, metrics)
        visitors = table.sql(trials, "count") if trials else "1"
        sums = {"visitors": visitors}
        for place, name in enumerate(metrics):
            squares = given.get("sum_of_squares") if place == 0 else None
            sums |= _sums(table, name, place, trials, squares)
        if (orders := columns["orders"]) and trials:
            sums["orders"] = table.sql(orders, "count")
        if propensity := columns["propensity"]:
            probability = table.sql(propensity, "number")
            outside = f"NOT ({probability} > 0 AND {probability} <= 1)"
            table.refuse(propensity, outside, "is not a propensity")
            sums["weights"] = f"{visitors} / {probability}"
            sums["weights2"] = f"{visitors} / {probability} ** 2"
        timestamp = table.sql(time, "time") if time else "rowid" if propensity else "0"
        latest = timestamp
        if (late := columns["converted_at"]) and time and not trials:
            when = table.sql(late, "time", missing=True)
            table.refuse(late, f"{when} < {timestamp}", f"is before {time!r}; correct the row")
            latest = f"greatest({when}, {timestamp})"
            sums["delays"] = f"coalesce({when} - {timestamp}, 0)"
            sums["timed"] = f"({when} IS NOT NULL)::INT"
        dated = bool(time) and _is_dated(table, str(time), timestamp)
        span = f"SELECT min({timestamp}), max({timestamp}), max({latest}) FROM cells"
        first, last, now = table.query(span).iloc[0]
        step = max(1 / 24 if dated else 0, (last - first) / MOST_PERIODS) or 1
        frame = table.query(
            f"""SELECT floor(({timestamp} - {first}) / {step} + 1e-6) AS period,
                {table.sql(arm, "category")} AS arm,
                {", ".join(f"sum(({sql})::DOUBLE) AS {name}" for name, sql in sums.items())}
                FROM cells GROUP BY ALL LIMIT {MOST_ARMS * MOST_PERIODS + 1}"""
        )
    if not 2 <= (count := frame["arm"].nunique()) <= MOST_ARMS:
        raise InputError(
            f"Column {arm!r} has {count:,} variant(s), and an experiment takes 2 to {MOST_ARMS}; "
            "name the column of variants with --arm."
        )
    if not trials:
        frame["period"] = _merge_periods(frame, FEWEST_VISITORS * count)
    wide = frame.groupby(["period", "arm"]).sum().unstack(fill_value=0.0)
    notice_near_duplicates("variants", arms := wide["visitors"].columns)
    part = {name: wide[name].to_numpy(float) for name in sums}
    found = [
        _metric(name, part[f"totals{place}"], part.get(f"squares{place}"), part["visitors"])
        for place, name in enumerate([reward, *guardrails])
    ]
    timed = "timed" in part and np.array_equal(part["timed"], found[0].totals)
    return Experiment(
        arms=list(arms),
        times=first + step * wide.index.to_numpy(float),
        dated=dated,
        visitors=part["visitors"],
        metric=found[0]._replace(orders=part.get("orders")),
        guardrails=found[1:],
        weights=np.array([part[n].sum(0) for n in ("weights", "weights2")]) if propensity else None,
        delays=part["delays"].sum(1) if timed else None,
        now=float(now),
        columns=columns,
    )


def read_past_experiments(source: Source) -> pd.DataFrame:
    """The `experiment`, `visitors` and `conversions` of each variant of past tests."""
    with open_table(source) as table:
        names = "experiment", "experiment_id", "test", "test_id", "clickability_test_id"
        tests = table.values(table.require(*names), "category")
        if within := table.find("eyecatcher_id"):  # Upworthy's variants must also share their image
            tests = tests + "/" + table.values(within, "text")
        arm, week = table.find(*USUAL_NAMES["arm"]), table.find("test_week")
        frame = pd.DataFrame({"experiment": tests})
        frame["arm"] = table.values(arm, "category") if arm else range(table.rows)
        for role, name in (("trials", "visitors"), ("orders", "conversions")):
            frame[name] = table.values(table.require(*USUAL_NAMES[role]), "count")
        if week and table.find(UPWORTHY_GROUP):
            frame = frame[~in_unrandomised_weeks(table.values(week, "time"))]
    return frame.groupby(["experiment", "arm"], as_index=False).sum()


def _columns(table: Table, given: Mapping[str, str]) -> dict[str, str | None]:
    found = table.roles(given, USUAL_NAMES)
    found["arm"] = found["arm"] or table.require(*USUAL_NAMES["arm"], flag="--arm")
    if found["reward"] is None:
        found["reward"] = found["orders"] or table.require(*USUAL_NAMES["orders"], flag="--reward")
        found["orders"] = None
    return found


def _sums(
    table: Table, name: str, place: int, trials: str | None, squares: str | None
) -> dict[str, str]:
    """The SQL for a metric and its squares. In a row for one visitor, a blank counts as 0."""
    value = table.sql(name, table.reward_kind(name), missing=trials is None)
    sums = {f"totals{place}": f"coalesce({value}, 0)"}
    usual = [f"{name} {ending}" for ending in ("squares", "squared", "sum of squares", "sq")]
    usual += ["sum of squares"] * (place == 0)
    if trials is None:
        sums[f"squares{place}"] = f"coalesce({value}, 0)::DOUBLE ** 2"
    elif column := table.choose(squares, usual, "--sum-of-squares"):
        sums[f"squares{place}"] = table.sql(column, "number")
    elif table.find(*USUAL_NAMES["orders"]) == name:
        over = f"{value} > {table.sql(trials, 'count')}"
        table.refuse(name, over, f"is more than {trials!r}; correct it, or give its sum of squares")
        sums[f"squares{place}"] = value  # a visitor converts once or not at all
    return sums


def _metric(
    name: str, totals: np.ndarray, squares: np.ndarray | None, visitors: np.ndarray
) -> Metric:
    if (totals.sum(0) < 0).any():
        raise InputError(f"{name!r} adds up to less than 0 for some variant, so it has no lift.")
    if (totals[visitors == 0] != 0).any():
        raise InputError(f"Some {name!r} has no visitors behind it; date it by the visit.")
    if squares is not None and (squares * visitors < 0.999 * totals**2).any():
        raise InputError(f"The sums of squares of {name!r} are too small; square each visitor's.")
    return Metric(name, totals, squares)


def _is_dated(table: Table, column: str, timestamp: str) -> bool:
    """Whether its times were read as dates, and not as the numbers that they are."""
    cell = f"try_cast({table.sql(column, 'text')} AS DOUBLE)"
    as_written = f"SELECT bool_and({cell} IS NOT DISTINCT FROM {timestamp}) FROM cells"
    return not table.query(as_written).iloc[0, 0]


def _merge_periods(frame: pd.DataFrame, fewest: int) -> pd.Series:
    """Each row's period, with neighbours merged until each has `fewest` visitors."""
    starts, start, held = {}, 0.0, fewest
    for period, visitors in frame.groupby("period")["visitors"].sum().items():
        start, held = (period, visitors) if held >= fewest else (start, held + visitors)
        starts[period] = start
    return frame["period"].map(starts)
