"""The arguments of `choose` and `choose_many`, as one checked visit for each decision."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thompsonlab.data.features import several
from thompsonlab.errors import InputError, require_range
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.contexts import context_rows
from thompsonlab.serving.inputs.features import user_id
from thompsonlab.serving.inputs.schema import InputSchema, Offer
from thompsonlab.serving.inputs.tables import aligned, for_each_row

MOST_USERS = 1_000_000


class Visit(NamedTuple):
    """One decision's checked arguments. `time` is NaN if none was given; `clock` has reached it."""

    offer: Offer
    context: np.ndarray
    time: float
    clock: Clock
    user: str | None


class Visits(NamedTuple):
    """One call's visits, their contexts as a matrix, and its unknown categories by column."""

    each: list[Visit]
    contexts: np.ndarray
    unknown: Mapping[str, int]


def one_visit(
    schema: InputSchema,
    clock: Clock,
    context: Any,
    eligible: Any,
    features: Any,
    time: Any,
    user: Any,
) -> Visits:
    """From the arguments of `choose`."""
    rows, unknown = schema.user(context)
    offer, user = schema.offer(eligible, features), None if user is None else user_id(user)
    return Visits([Visit(offer, rows[0], *clock.read(time), user)], rows, unknown)


def many_visits(
    schema: InputSchema, clock: Clock, users: Any, eligible: Any, time: Any, user: Any
) -> Visits:
    """`users` is a table of contexts, or a count. The others hold for all, or for each row."""
    by_row = isinstance(eligible, pd.DataFrame)
    lists = [] if eligible is None or by_row else several(eligible)
    by_row |= bool(lists) and all(isinstance(e, list | tuple | set | np.ndarray) for e in lists)
    users, rows, time, user = aligned(
        users=users, eligible=eligible if by_row else None, time=time, user=user
    )
    if isinstance(rows, pd.DataFrame):
        if not rows.isin([True, False]).all(axis=None):
            raise InputError("A table of eligible arms has a column of True or False for each.")
        rows = [list(rows.columns[row]) for row in rows.to_numpy(bool)]
    counted = isinstance(users, int | np.integer)
    contexts, unknown = context_rows(schema.context, None if counted else users)
    count = users if counted else len(contexts)
    require_range("The number of users", count, 0, MOST_USERS)
    if user is not None and len(user := several(user)) != count:
        raise InputError(f"user has {len(user)} ids for {count} rows; give one each.")
    rows = rows if by_row else [None if eligible is None else lists]
    given = {"eligible": rows, "time": time, "user": user}
    columns = [for_each_row(name, column, count) for name, column in given.items()]
    contexts, offers, visits = contexts.repeat(count if counted else 1, 0), dict[int, Offer](), []
    for context, arms, when, who in zip(contexts, *columns, strict=True):
        if id(arms) not in offers:
            offers[id(arms)] = schema.offer(arms, None)
        moment, clock = clock.read(when)
        who = None if who is None else user_id(who)
        visits.append(Visit(offers[id(arms)], context, moment, clock, who))
    return Visits(visits, contexts, unknown)
