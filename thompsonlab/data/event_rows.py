"""Whether a log's rows are single decisions, their order, and which have had time to pay."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from thompsonlab.data.table import Table
from thompsonlab.data.time_columns import too_early
from thompsonlab.errors import InputError

TRIALS_NAMES = "trials", "impressions", "visitors", "exposures", "users", "views"
FEWEST_RISES = 10
ARRIVED = 0.99  # of an arm's conversions, within the wait that is allowed for them
FEWEST_DELAYS = 10


def refuse_totals(
    table: Table, reward: str, rewards: np.ndarray, features: Collection[str]
) -> None:
    """Refuse rows that each count the rewards of many decisions."""
    if rewards.max() <= 1 or (rewards % 1).any():
        return
    for column in filter(None, map(table.find, TRIALS_NAMES)):
        cells = table.feature_column(column)
        if column not in features and cells.dtype.kind == "f" and (cells >= rewards).all():
            raise InputError(
                f"Each row seems to count {reward!r} out of {column!r}, and replay needs a row for "
                f"each decision. Give totals to analyze; or, if {column!r} describes the user, "
                "name it in --features."
            )


def refuse_running_totals(reward: str, rewards: np.ndarray, played: np.ndarray) -> None:
    """Refuse rewards, given in the order of time, that often rise and never fall within an arm."""
    steps = pd.Series(rewards).groupby(played).diff()
    if (steps > 0).sum() >= FEWEST_RISES and not (steps < 0).any():
        raise InputError(
            f"{reward!r} never falls within an arm, as in a running total; give each decision's "
            "own reward. If the rows are only sorted by it, name their order with --time."
        )


def time_order(times: np.ndarray, played: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """The rows from the earliest to the latest.

    Rows of one time keep their order, unless an export sorted them by arm or by reward. That
    order says nothing of time, and would mislead whatever learns, so a fixed shuffle replaces it.
    """
    order = np.argsort(times, kind="stable")
    tied = np.diff(times[order]) == 0
    for values in (played[order], rewards[order]):
        changes = tied & (np.diff(values) != 0)
        starts = np.append(True, changes | ~tied)
        runs = pd.DataFrame({"time": times[order][starts], "value": values[starts]})
        if 0 < changes.sum() < tied.sum() / 4 and not runs.duplicated().any():
            return np.lexsort((np.random.default_rng(0).random(len(times)), times))
    return order


def settled_rows(
    table: Table, column: str, time: str, times: np.ndarray, played: np.ndarray
) -> np.ndarray:
    """(events,) Whether the log ran on long enough for nearly every arm's reward to arrive.

    The wait is measured on the earliest third of the conversions, which had the longest to come.
    """
    when = table.sql(column, "time", "correct it, or pass --converted-at none", missing=True)
    table.refuse(
        column, too_early(when, table.sql(time, "time")), f"is before {time!r}; correct it"
    )
    query = f"SELECT ({when})::DOUBLE AS value FROM cells ORDER BY rowid"
    arrived = table.query(query)["value"].to_numpy(float, na_value=np.nan)
    if not (timed := ~np.isnan(arrived)).any():
        return np.ones(len(times), bool)
    early = timed & (times <= np.quantile(times[timed], 1 / 3))
    delays = pd.Series((arrived - times)[early].clip(0))
    by_arm = delays.groupby(played[early])
    waits = by_arm.quantile(ARRIVED)[by_arm.size() >= FEWEST_DELAYS]
    return times <= max(times.max(), arrived[timed].max()) - max([delays.quantile(ARRIVED), *waits])
