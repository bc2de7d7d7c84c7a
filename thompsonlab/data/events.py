"""Reading a table with a row for each decision."""

import ast
import functools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from thompsonlab.data import event_groups, event_rows, time_columns
from thompsonlab.data.class_values import Values, class_values
from thompsonlab.data.column_names import USER_NAMES, words
from thompsonlab.data.decision_features import with_decision_features
from thompsonlab.data.event_log import Events, LogReading
from thompsonlab.data.features import numbers
from thompsonlab.data.labelled import design, levels, read_features
from thompsonlab.data.positions import POSITION_NAMES, find_positions
from thompsonlab.data.repeats import fold_repeats, with_lost_propensities
from thompsonlab.data.table import Source, Table, notice_near_duplicates, open_table
from thompsonlab.data.user_ids import fill_blank_users
from thompsonlab.errors import InputError, look_up

USUAL_NAMES = {
    "arm": ("arm", "action", "item_id", "arm_id", "item", "variant"),
    "reward": ("reward", "click", "clicked", "clicks", "converted"),
    "propensity": ("propensity", "propensity_score", "pscore", "probability"),
    "time": ("time", "timestamp", "date", "datetime", "event_time", "event_date"),
    "eligible": ("eligible",),
    "user": (*USER_NAMES, "customer", "account_id", "device_id", "session_id"),
    "converted_at": ("converted_at", "conversion_time", "ordered_at"),
    "position": POSITION_NAMES,
}
ROLES = {
    "arm": "the arm",
    "reward": "the reward",
    "propensity": "the propensity",
    "time": "the time",
    "eligible": "the arms on offer",
    "user": "the user",
    "converted_at": "the reward's time",
    "position": "the position",
}
CONTEXT_PREFIXES = ("context", "user_feature", "user feature")
SMALLEST_PROPENSITY = 1e-12
MOST_CELLS = 5_000_000_000  # events times arms
FEWEST_SETTLED, MOST_SETTLED = 0.25, 0.99  # of the rows, for the rest to be left out


def read_events(
    source: Source,
    *,
    arm: str | None = None,
    reward: str | None = None,
    propensity: str | None = None,
    time: str | None = None,
    eligible: str | None = None,
    user: str | None = None,
    converted_at: str | None = None,
    position: str | None = None,
    features: Sequence[str] | None = None,
    items: Source | None = None,
    picks: Sequence[str] = (),
    outcome: str | None = None,
    values: Values | Sequence[float] | None = None,
    direction: str | None = None,
) -> Events:
    """Read a path or a DataFrame. `picks` name columns of arms; `replay` describes the rest."""
    with open_table(source) as table:
        arm, reward = _required(table, "arm", arm), _required(table, "reward", reward)
        categories, rows = outcome == "category", table.rows
        given = {"time": time, "eligible": eligible, "user": user, "converted_at": converted_at}
        given["position"] = position
        found = table.roles(
            {"arm": arm, "reward": reward, **given}, {role: USUAL_NAMES[role] for role in given}
        )
        pruned = fold_repeats(table, arm, [] if categories else [reward], found["position"])
        context = _context_columns(table, features, (arm, reward))
        if user is None and found["user"] in context:
            found["user"] = None
        found |= _times(table, given, found, reward, [arm, propensity, *context, *picks])
        time, eligible = found["time"], found["eligible"]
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
            logged = _propensities(table, propensity)
            propensities = with_lost_propensities(logged, pruned, played, offered)
        layout, positions, lower = None, None, np.zeros(table.rows, bool)
        if column := found["position"]:
            chance = table.find(propensity)
            layout = find_positions(table, column, arm, chance, eligible, position is not None)
        if layout:
            positions = table.values(layout.column, "number").astype(int)
            lower = positions > layout.first
        found["position"] = layout.column if layout else None
        rewards, class_rewards = _rewards(table, reward, categories, values)
        table.refuse_where(reward, np.abs(rewards) > 1e15, "is over the limit of 10^15; rescale it")
        times = np.zeros(table.rows) if time is None else table.values(time, "time")
        in_time = np.argsort(times, kind="stable")
        event_rows.refuse_totals(table, reward, rewards, context)
        event_rows.refuse_running_totals(reward, rewards[in_time], played[in_time])
        rewards = _directed(rewards, direction, bool(class_rewards))
        pipeline, users = read_features(table, context)
        item_matrix = np.ones((len(arms), 1)) if items is None else item_features(items, arm, arms)
        roles = dict.fromkeys(context, "context") | dict.fromkeys(picks, "a policy's choices")
        if "features" in table.columns and "features" not in context:
            item_matrix = with_decision_features(table, arms, offers[offered], item_matrix)
            roles |= {"features": "the arms' features"} if item_matrix.ndim == 3 else {}
        picked = {name: _picks(table, name, arms, offers, offered, lower) for name in picks}

        settled = np.ones(table.rows, bool)
        if time and found["converted_at"]:
            settled = event_rows.settled_rows(table, found["converted_at"], time, times, played)
        found["converted_at"] = time and found["converted_at"]
        columns = {"arm": arm, "reward": reward, "propensity": propensity, **found}
        roles = _roles(table, columns, roles, folded=rows > table.rows or bool(pruned.any()))
        if user is None and not found["user"]:
            spare = [column for column, role in roles.items() if role == "ignored"]
            split = arm, len(arms), float(propensities.mean())
            if column := event_groups.randomised_column(table, spare, *split):
                columns["user"], roles[column] = column, ROLES["user"]
        units, guests = None, (0, 1.0)
        if who := columns["user"]:
            spare = [column for column, role in roles.items() if role == "ignored"]
            if column := fill_blank_users(table, who, arm, spare):
                roles[column] = f"the user where “{who}” is blank"
            units = event_groups.user_codes(table, who)
            guests = event_groups.blank_users(table, who, arm)
        checked = [*context, *(column for column, role in roles.items() if role == "checked")]
        checked += [layout.column] if layout else []
        segments = {column: event_groups.segment_codes(table, column) for column in checked}
    columns |= {role: "none" for role in given if given[role] == "none" and not columns[role]}
    unsettled = bool(settled.mean() < FEWEST_SETTLED)
    recent = 0 if unsettled or settled.mean() > MOST_SETTLED else int((~settled).sum())
    events = Events(
        tuple(arms),
        played,
        rewards,
        propensities,
        users,
        pipeline,
        item_matrix,
        offers,
        offered,
        event_rows.time_order(times, played, rewards),
        picked,
        {**columns, "features": context},
        class_rewards,
        outcome,
        units,
        segments,
        LogReading(
            roles, rows - len(played), None, unsettled, int(pruned.sum()), guests, direction, recent
        ),
        positions,
    )
    events = events.take(settled) if recent else events
    return events.first_position() if layout and not layout.pooled else events


def _times(
    table: Table,
    given: Mapping[str, str | None],
    found: Mapping[str, str | None],
    reward: str,
    taken: Sequence[str | None],
) -> dict[str, str | None]:
    """The columns of the decisions' times and of the rewards', where no usual name told."""
    used = {table.find(name) for name in (*found.values(), reward, *taken) if name}
    time, late = found["time"], found["converted_at"]
    free = [c for c in table.columns if c not in used and table.columns.count(c) == 1]
    if given["time"] is None:  # the order of the rows is a better guess than that of sign-ups
        own = [column for column in free if not time_columns.OTHER_MOMENT.search(words(column))]
        time = time_columns.visit_time(table, time, own)
    if time and not late and given["converted_at"] is None:
        late = time_columns.conversion_time(table, [c for c in free if c != time], reward, time)
    return {"time": time, "converted_at": late}


def _directed(rewards: np.ndarray, direction: str | None, listed: bool) -> np.ndarray:
    """Agents seek more, so where less is better they earn 1 less a share, or minus an amount."""
    if not look_up("direction", direction or "higher", {"higher": False, "lower": True}):
        return rewards
    if listed:
        raise InputError("values say what is better; leave direction out, and make harms negative.")
    return float(((rewards >= 0) & (rewards <= 1)).all()) - rewards


def _roles(
    table: Table, columns: Mapping[str, str | None], others: Mapping[str, str], folded: bool
) -> dict[str, str]:
    """The role of every column, in the table's order."""
    roles = {table.find(name): "checked" for name in event_groups.SEGMENT_NAMES}
    roles |= {table.find("repeat"): "the mark of a repeat"} if folded else {}
    roles |= {table.find(name): role for name, role in others.items()}
    roles |= {column: ROLES[role] for role, column in columns.items()}
    return {column: roles.get(column, "ignored") for column in table.columns}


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
    table: Table,
    name: str,
    arms: pd.Index,
    offers: np.ndarray,
    offered: np.ndarray,
    lower: np.ndarray,
) -> np.ndarray:
    """In a `lower` position the pick need not be on offer, as it may have been shown above."""
    column = table.require(name)
    picked = arms.get_indexer(table.values(column, "category"))
    wrong = (picked < 0) | ~(offers[offered, picked] | lower)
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
