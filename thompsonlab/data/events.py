"""A log of decisions: which arm was shown, how likely that was, and what it paid."""

import ast
import functools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from thompsonlab.data.class_values import Values, class_values
from thompsonlab.data.decision_features import with_decision_features
from thompsonlab.data.features import Features, numbers
from thompsonlab.data.labelled import design, levels, read_features, standardized
from thompsonlab.data.repeats import fold_repeats
from thompsonlab.data.table import Source, Table, notice_near_duplicates, open_table
from thompsonlab.errors import InputError

USUAL_NAMES = {
    "arm": ("arm", "action", "item_id", "arm_id", "item", "variant"),
    "reward": ("reward", "click", "clicked", "clicks", "converted"),
    "propensity": ("propensity", "propensity_score", "pscore", "probability"),
    "time": ("time", "timestamp", "date"),
    "eligible": ("eligible",),
}
CONTEXT_PREFIXES = ("context", "user_feature", "user feature")
SMALLEST_PROPENSITY = 1e-12
MOST_CELLS = 5_000_000_000  # events times arms


@dataclass(frozen=True, eq=False)
class Events:
    """A checked log, in the order of its rows.

    Attributes:
        arms: The arms' ids, as text.
        played, rewards, propensities: (events,) The arm's index, its reward and its probability.
        users: (events, any) The user's features as logged, with NaN for those missing.
        pipeline: The encoder that made `users` from the columns.
        items: (arms, any) The arms' features, with a last column of ones. (events, arms, any) if
            decisions had features of their own.
        offers: (sets, arms) Each set of eligible arms that occurs.
        offered: (events,) Which of those sets the event had.
        order: (events,) The rows from the earliest to the latest.
        picks: For each column that names a policy's choices, the index of each row's arm.
        columns: The columns that were used, by their role.
        values: What each category pays, if the rewards are categories.
    """

    arms: tuple[str, ...]
    played: np.ndarray
    rewards: np.ndarray
    propensities: np.ndarray
    users: np.ndarray
    pipeline: Features
    items: np.ndarray
    offers: np.ndarray
    offered: np.ndarray
    order: np.ndarray
    picks: Mapping[str, np.ndarray]
    columns: Mapping[str, str | list[str] | None]
    values: tuple[float, ...] = ()

    @functools.cached_property
    def context(self) -> np.ndarray:
        """(events, any) The user's features, filled in and standardised, and a column of ones."""
        size = self.users.shape[1] + len(self.pipeline.flags)
        context = np.ones((len(self.users), size + 1))
        for rows in np.array_split(np.arange(len(context)), 1 + len(context) // 100_000):
            context[rows, :-1] = self.pipeline.complete(self.users[rows])
        for column in context.T[:-1]:
            column[:] = standardized(column)
        return context

    @functools.cached_property
    def binary(self) -> bool:
        """Whether every reward is 0 or 1."""
        return bool(np.isin(self.rewards, (0, 1)).all())


def read_events(
    source: Source,
    *,
    arm: str | None = None,
    reward: str | None = None,
    propensity: str | None = None,
    time: str | None = None,
    eligible: str | None = None,
    features: Sequence[str] | None = None,
    items: Source | None = None,
    picks: Sequence[str] = (),
    categories: bool = False,
    values: Values | Sequence[float] | None = None,
) -> Events:
    """Read a path or a DataFrame. `picks` name columns of arms; `replay` describes the rest."""
    with open_table(source) as table:
        arm, reward = _required(table, "arm", arm), _required(table, "reward", reward)
        fold_repeats(table, arm, [] if categories else [reward])
        time = table.choose(time, USUAL_NAMES["time"], "--time")
        eligible = table.choose(eligible, USUAL_NAMES["eligible"], "--eligible")
        shown = table.values(arm, "category")
        offered, lists = _eligible_lists(table, eligible)
        arms = pd.Index(sorted(set(shown).union(*lists)))
        if table.rows * len(arms) > MOST_CELLS:
            raise InputError(
                f"{table.rows:,} events of {len(arms):,} arms are over the limit of {MOST_CELLS:,} "
                f"pairs; check that {arm!r} names the arm, or replay a part of the log."
            )
        notice_near_duplicates("arms", arms)
        played = arms.get_indexer(shown)
        offers = np.array([arms.isin(ids) for ids in lists or [arms]])
        unlisted = ~offers[offered, played]
        table.refuse_where(arm, unlisted, f"is not in the row's {eligible!r}; correct the row")
        if propensity == "uniform" and table.find(propensity) is None:
            propensities = 1 / offers.sum(1)[offered]
        else:
            propensity = _propensity_column(table, propensity)
            propensities = _propensities(table, propensity)
        rewards, class_rewards = _rewards(table, reward, categories, values)
        table.refuse_where(reward, np.abs(rewards) > 1e15, "is over the limit of 10^15; rescale it")
        times = np.arange(table.rows) if time is None else table.values(time, "time")
        context = _context_columns(table, features, (arm, reward))
        pipeline, users = read_features(table, context)
        item_matrix = np.ones((len(arms), 1)) if items is None else item_features(items, arm, arms)
        if "features" in table.columns and "features" not in context:
            item_matrix = with_decision_features(table, arms, offers[offered], item_matrix)
        picked = {name: _picks(table, name, arms, offers, offered) for name in picks}
    columns = {"arm": arm, "reward": reward, "propensity": propensity, "time": time}
    return Events(
        tuple(arms),
        played,
        rewards,
        propensities,
        users,
        pipeline,
        item_matrix,
        offers,
        offered,
        np.argsort(times, kind="stable"),
        picked,
        {**columns, "eligible": eligible, "features": context},
        class_rewards,
    )


def _rewards(
    table: Table, column: str, categories: bool, values: Values | Sequence[float] | None
) -> tuple[np.ndarray, tuple[float, ...]]:
    """Each event's reward, and the distinct values of any categories."""
    if not categories:
        return table.values(column, table.reward_kind(column)), ()
    if isinstance(values, Sequence | np.ndarray) and not isinstance(values, str):  # as for `live`
        listed, paid = numbers("values", values).ravel(), table.values(column, "number")
        table.refuse_where(column, ~np.isin(paid, listed), "is not among the values; add it")
        return paid, tuple(listed.tolist())
    codes, classes = levels(table, column)
    class_rewards = class_values(classes, values)
    return class_rewards[codes], tuple(np.unique(class_rewards).tolist())


def _required(table: Table, role: str, given: str | None) -> str:
    return table.require(*(USUAL_NAMES[role] if given is None else [given]), flag=f"--{role}")


def _propensity_column(table: Table, given: str | None) -> str:
    if (column := table.choose(given, USUAL_NAMES["propensity"], "--propensity")) is None:
        raise InputError(
            f"{table.name} has no column of propensities, the probability with which each arm was "
            "shown; name it with --propensity, or pass --propensity uniform if arms were drawn "
            "evenly at random."
        )
    return column


def _propensities(table: Table, column: str) -> np.ndarray:
    values = table.values(column, "number", "write the probability of showing that arm, as in 0.25")
    refuse = functools.partial(table.refuse_where, column)
    refuse(values == 0, "cannot be the propensity of an arm that was shown; log it unrounded")
    refuse((values < 0) | (values > 1), "is not a probability; give propensities from 0 to 1")
    tiny = values < SMALLEST_PROPENSITY
    refuse(tiny, "is too small to be true of an arm that was shown; check it")
    return values


def _eligible_lists(table: Table, column: str | None) -> tuple[np.ndarray, list[list[str]]]:
    """Each row's index among the distinct lists of ids, and those lists."""
    if column is None:
        return np.zeros(table.rows, int), []
    codes, cells = pd.factorize(table.values(column, "category"))
    lists = []
    for code, cell in enumerate(cells):
        if (ids := _parse_list(cell)) is None:
            table.refuse_where(
                column, codes == code, 'is not a list of arms; write like ["a", "b"]'
            )
        lists.append([str(each).strip() for each in ids or ()])
    return codes, lists


def _parse_list(cell: str) -> Sequence[object] | None:
    """A list in JSON, or in Python's spelling, which pandas writes to CSV."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ids if isinstance(ids := parse(cell), list | tuple) else None
    return None


def _context_columns(
    table: Table, given: Sequence[str] | None, outcomes: Sequence[str]
) -> list[str]:
    if given is None:
        return sorted(c for c in table.columns if c.casefold().startswith(CONTEXT_PREFIXES))
    columns = table.require_all(given, "--features")
    for column in set(columns) & set(outcomes):
        raise InputError(f"{column!r} is not known before a decision; leave it out of --features.")
    return columns


def _picks(
    table: Table, name: str, arms: pd.Index, offers: np.ndarray, offered: np.ndarray
) -> np.ndarray:
    column = table.require(name)
    picked = arms.get_indexer(table.values(column, "category"))
    wrong = (picked < 0) | ~offers[offered, picked]
    table.refuse_where(column, wrong, "is not an arm that the log had on offer; pick one that was")
    return picked


def item_features(source: Source, arm: str, arms: Sequence[str]) -> np.ndarray:
    """(arms, any) The features in a table of items, with a last column of ones."""
    with open_table(source) as table:
        column, rows = item_rows(table, arm, arms)
        others = [other for other in table.columns if other != column]
        return design(table, others, standardize=False)[0][rows]


def item_rows(table: Table, arm: str, arms: Sequence[str]) -> tuple[str, np.ndarray]:
    """The column of ids in a table of items, and each arm's row."""
    column = table.require(arm, *USUAL_NAMES["arm"], "id")
    ids = pd.Index(table.values(column, "category"))
    table.refuse_where(column, ids.duplicated(), "is listed twice; keep one row for each arm")
    if len(missing := pd.Index(arms).difference(ids)):
        raise InputError(f"{table.name} has no row for the arm {missing[0]!r}; add one.")
    return column, ids.get_indexer(arms)
