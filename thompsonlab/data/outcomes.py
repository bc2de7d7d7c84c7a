"""A table of what each item paid each user: wide, with a column for each item, or long."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from thompsonlab.data import events
from thompsonlab.data.features import several
from thompsonlab.data.item_texts import read_item_texts, texts_beside
from thompsonlab.data.labelled import ID_NAME
from thompsonlab.data.outcome_checks import (
    FEWEST_OUTCOMES,
    check_context,
    check_item_columns,
    check_rewards,
)
from thompsonlab.data.table import Source, Table, notice_near_duplicates, open_table
from thompsonlab.errors import InputError

USUAL_NAMES = {
    "user": ("user", "user_id", "uid", "customer", "customer_id", "visitor", "visitor_id"),
    "arm": (*events.USUAL_NAMES["arm"], "product_id", "movie_id", "article_id", "sku"),
    "reward": (*events.USUAL_NAMES["reward"], "rating", "score", "outcome"),
}
FEWEST_USERS, MOST_USERS, MOST_ITEMS = 50, 20_000, 2_000
LONG = "if a row is one user's outcome for one item, give --user, --arm and --reward"


@dataclass(frozen=True, eq=False)
class UsersByItems:
    """Users by items, in the table's own units.

    Attributes:
        rewards: A row for each user and a column for each item, with NaN for no outcome.
        context: The same rows, with a column of numbers or categories for each feature.
        texts: Each item's text, by its id, if any are given.
        ignored: The columns that have no role.
        notes: Sentences on how the rows were read, and on those left out.
    """

    rewards: pd.DataFrame
    context: pd.DataFrame
    texts: pd.Series | None = None
    ignored: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def read_outcomes(
    source: Source,
    features: Sequence[str] | None = None,
    *,
    user: str | None = None,
    arm: str | None = None,
    reward: str | None = None,
    text: str | None = None,
    items: Source | None = None,
) -> UsersByItems:
    """Read a path or a DataFrame. It is long if it has a column of items' ids, and else wide.

    `features` are columns, or a long table's items. `text` is a column of the table `items`, or
    without one, of a long table.
    """
    with open_table(source) as table:
        found = table.roles({"user": user, "arm": arm, "reward": reward}, USUAL_NAMES)
        named = _feature_names(features, table)
        if found["arm"] is not None or reward is not None:
            user, arm, reward = (
                found[role] or table.require(role, flag=f"--{role}") for role in USUAL_NAMES
            )
            read = _long(table, named, user, arm, reward)
            if items is None:
                read = _with_texts(read, table, arm, text)
        elif text is not None and items is None:
            raise InputError("A wide table has no place for texts; give their table with --items.")
        else:
            read = _wide(table, named, found["user"])
    if items is not None:
        texts, ignored = read_item_texts(items, read.rewards.columns, text)
        read = replace(read, texts=texts, ignored=(*read.ignored, *ignored))
    check_context(read.context)
    check_rewards(read.rewards)
    return read


def _feature_names(features: Sequence[str] | None, table: Table) -> list[str]:
    if isinstance(features, str) and features not in table.columns:
        features = features.split(",")
    names = [str(name).strip() for name in ([] if features is None else several(features))]
    return [] if names == ["none"] else list(filter(None, names))


def _wide(table: Table, named: list[str], user: str | None) -> UsersByItems:
    """Every column of numbers is an item, unless it is a feature or identifies the row."""
    features = table.require_all(named, "--features")
    _require_one_role(user, *features)
    ids = np.arange(table.rows) if user is None else table.values(user, "category")
    if user is not None:
        table.refuse_where(user, pd.Index(ids).duplicated(), f"is in an earlier row too; {LONG}")
    others = [name for name in table.columns if name != user and name not in features]
    cells = {name: table.feature_column(name) for name in others if not re.fullmatch(ID_NAME, name)}
    rewards = pd.DataFrame(
        {name: column for name, column in cells.items() if _holds_outcomes(column)},
        range(table.rows),
    )
    check_item_columns(rewards)
    ignored = tuple(name for name in others if name not in rewards)
    context = pd.DataFrame({name: table.feature_column(name) for name in features}, rewards.index)
    rewards, context = rewards.set_axis(ids), context.set_axis(ids)
    kept, notes = _usable_items(rewards.count())
    users, more = _usable_users(rewards.index[rewards[kept].notna().any(axis=1)], table.rows)
    layout = "Each row is a user" + ("." if user is None else f", named in “{user}”.")
    told = layout, *notes, *more
    return UsersByItems(rewards.loc[users, kept], context.loc[users], None, ignored, told)


def _holds_outcomes(column: pd.Series) -> bool:
    """False for text, for an empty column, and for the rows' numbers in any order."""
    if column.dtype.kind != "f" or column.isna().all():
        return False
    return len(column) < FEWEST_OUTCOMES or not (np.diff(np.sort(column)) == 1).all()


def _long(table: Table, named: list[str], user: str, arm: str, reward: str) -> UsersByItems:
    """A feature is a column that describes the user, or else an item, whose outcome is known."""
    columns = list(dict.fromkeys(filter(None, map(table.find, named))))
    _require_one_role(user, arm, reward, *columns)
    paid = table.sql(reward, table.reward_kind(reward), missing=True)
    ids = table.values(user, "category")
    rows = table.query(f"SELECT ({paid})::DOUBLE AS reward FROM cells ORDER BY rowid")
    rows = rows.assign(user=ids, item=table.values(arm, "category")).dropna()
    notice_near_duplicates("items", pd.Index(rows["item"].unique(), dtype=object))
    repeated = rows.duplicated(["user", "item"])
    rows = rows[~repeated]
    counts = rows["item"].value_counts()
    asked = list(dict.fromkeys(name for name in named if table.find(name) is None))
    for name in asked:
        if name not in counts:
            raise InputError(
                f"The feature {name!r} is neither a column of {table.name} nor an item with an "
                f"outcome in {arm!r}; correct --features."
            )
    kept, notes = _usable_items(counts.drop(asked))
    active = pd.Index(rows["user"][rows["item"].isin(kept)].unique())
    users, more = _usable_users(active, len(pd.unique(ids)))
    rows = rows[rows["user"].isin(users) & rows["item"].isin([*kept, *asked])]
    cells = rows.pivot(index="user", columns="item", values="reward").reindex(users)
    context = cells.reindex(columns=asked)
    for name in columns:
        context[name] = _of_each_user(table, name, ids).reindex(users)
    notes = [f"Each row is the “{reward}” of one “{user}” for one “{arm}”.", *notes, *more]
    if repeated.any():
        notes.append(f"Rows left out as repeats of an earlier user and item: {repeated.sum():,}.")
    ignored = tuple(name for name in table.columns if name not in (user, arm, reward, *columns))
    return UsersByItems(cells.reindex(columns=kept), context, None, ignored, tuple(notes))


def _of_each_user(table: Table, name: str, ids: np.ndarray) -> pd.Series:
    """One that varies within a user might give the outcome away, and is refused."""
    column = table.feature_column(name)
    column = column.mask(column == "")
    first = column.groupby(ids).first()
    differs = column.notna().to_numpy() & (column.to_numpy() != first.loc[ids].to_numpy())
    table.refuse_where(name, differs, "differs from this user's earlier rows; name other features")
    return first


def _with_texts(read: UsersByItems, table: Table, arm: str, text: str | None) -> UsersByItems:
    if (texts := texts_beside(table, arm, text, read.ignored)) is None:
        return read
    ignored = tuple(name for name in read.ignored if name != texts.name)
    return replace(read, texts=texts.reindex(read.rewards.columns, fill_value=""), ignored=ignored)


def _usable_items(counts: pd.Series) -> tuple[pd.Index, list[str]]:
    """The items with the most outcomes, sorted so that the table's order changes nothing."""
    enough = counts[counts >= FEWEST_OUTCOMES].sort_index()
    kept = enough.sort_values(ascending=False, kind="stable").index[:MOST_ITEMS].sort_values()
    if not (left := counts.index.difference(kept)).size:
        return kept, []
    why = f"fewer than {FEWEST_OUTCOMES} outcomes"
    why = why if len(enough) <= MOST_ITEMS else f"fewer outcomes than {MOST_ITEMS:,} others"
    names = ", ".join(f"“{name}”" for name in left[:10]) + ", ..." * (len(left) > 10)
    return kept, [f"Items left out for {why}: {len(left):,} ({names})."]


def _usable_users(active: pd.Index, everyone: int) -> tuple[pd.Index, list[str]]:
    """Those with an outcome, or a random sample of them, sorted."""
    # With no usable item nobody is active, and it is the items that are too few.
    if (count := len(active) or everyone) < FEWEST_USERS:
        raise InputError(
            f"The table has too few users to split: {count}, of {FEWEST_USERS} needed; add some."
        )
    users, idle = active.sort_values(), everyone - len(active)
    notes = [f"Users left out for having no usable outcome: {idle:,}."] * (idle > 0)
    if len(users) > MOST_USERS:
        notes.append(f"A random {MOST_USERS:,} of {len(users):,} users are used.")
        users = users[np.sort(np.random.default_rng(0).permutation(len(users))[:MOST_USERS])]
    return users, notes


def _require_one_role(*columns: str | None) -> None:
    for place, name in enumerate(columns):
        if name in columns[:place]:
            raise InputError(
                f"Column {name!r} has two roles; name it in only one of --user, --arm, --reward "
                "and --features."
            )
