"""A live agent that many processes share."""

import functools
import os
import time as clock
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import sqlalchemy as sa

from thompsonlab.data.features import as_pandas, several
from thompsonlab.errors import InputError, StoreError, require_range, warn
from thompsonlab.serving.decision import Decision, LoggedDecision
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.features import ArmId, listed_arms, user_id
from thompsonlab.serving.inputs.rewards import checked_rewards
from thompsonlab.serving.inputs.tables import (
    aligned,
    arm_table,
    beliefs_table,
    many_visits,
    with_warnings,
)
from thompsonlab.serving.policy.policy import Policy, Question
from thompsonlab.serving.store import history
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rewarding import Rewarder
from thompsonlab.serving.store.rows import decision_row, from_text, to_text
from thompsonlab.serving.store.schema import AGENTS, DECISIONS, EVENTS, STATES
from thompsonlab.serving.store.users import Users
from thompsonlab.serving.store.worker import Worker

if TYPE_CHECKING:
    from thompsonlab.serving.agent import LiveAgent

PATIENCE, LOOK = 120.0, 0.05  # seconds to wait for the learner, and between two looks


class StoredAgent:
    """An agent in a store, opened without JAX. `live(..., store=...)` makes one.

    Any process or thread may choose, and any may give the reward. One further process learns, and
    is started as needed. The calls are those of `LiveAgent`.

    Args:
        store: The path of an SQLite file, or a PostgreSQL URL.
        name: Which agent, if the store holds several.
        explore: This process's share of traffic to spread evenly, in place of the agent's own.

    Raises:
        InputError: If there is no such agent.
        StoreError: If the store cannot be used. `choose` never raises it.

    Examples:
        >>> with tl.live(["red", "green"], store="shop.db") as agent:
        ...     agent.reward(agent.choose(user="u17").id, 1)
        >>> len(tl.StoredAgent("shop.db").log())
        1
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        name: str | None = None,
        *,
        explore: float | None = None,
    ) -> None:
        self._database = Database(store)
        row = self._database.agent(name)
        self._name, self._id, self._explore = row.name, row.id, explore
        self._worker = Worker(self._database, row.id, explore)
        self._users, self._rewarder = Users(self._worker), Rewarder(self._database, row.id)

    @property
    def arms(self) -> list[ArmId]:
        """The ids of the arms that have been added and not retired."""
        return self._worker.ready().arms

    def choose(
        self,
        context: Any = None,
        *,
        eligible: Any = None,
        features: Any = None,
        time: Any = None,
        user: str | int | None = None,
    ) -> Decision:
        """Choose an arm, and write the decision. While the store is away it goes to a buffer."""
        policy, question = self._asked(context, eligible, features)
        return self._decide(policy, [(question, time, user)], 1)[0]

    def choose_top(
        self,
        k: int,
        context: Any = None,
        *,
        eligible: Any = None,
        features: Any = None,
        time: Any = None,
    ) -> list[Decision]:
        """Choose k different arms, in order. Each propensity is given the arms above it."""
        policy, question = self._asked(context, eligible, features)
        require_range("k", k, 1, len(question.ids))
        return self._decide(policy, [(question, time, None)], k)

    def choose_many(
        self, users: Any, *, eligible: Any = None, time: Any = None, user: Any = None
    ) -> list[Decision]:
        """Choose for each row of a table of contexts, or for a number of users if there is none."""
        policy = self._worker.ready()
        visits, unknown = many_visits(policy._frozen.context, users, eligible, time, user)
        policy._tell_of(unknown)
        rows = zip(*visits, strict=True)
        asked = [(policy._offered(row, offer, None), when, who) for row, offer, when, who in rows]
        return self._decide(policy, asked, 1)

    def reward(self, decision: Any, reward: Any, *, time: Any = None) -> None:
        """Write what a decision paid. Once this returns, it will be counted exactly once.

        Both may be lists. The same reward again changes nothing, so a call that raised
        `StoreError` can be repeated. Another reward for the same decision is refused.
        """
        about = self._worker.ready()._frozen.about
        decision, reward = aligned(decision=decision, reward=reward)
        rewards = self._checked(reward, len(decisions := several(decision)))
        if time is not None:
            self._moment(time)
        self._worker.flush()
        self._rewarder.reward(decisions, rewards, time, about["takes_late"])
        self._worker.tell_warnings()

    def expire(self, before: Any = None, reward: float = 0.0) -> int:
        """Give a reward to all that still wait, or those made before a time. Gives their number.

        A decision that was given no time is placed by the computer's clock, in UTC.
        """
        (reward,) = self._checked(reward, 1)
        self._worker.flush()
        return self._rewarder.expire(self._before(before), reward)

    def record(
        self,
        arm: Any,
        rewards: Any,
        trials: Any = 1,
        *,
        sum_of_squares: Any = None,
        orders: Any = None,
        context: Any = None,
        time: Any = None,
    ) -> None:
        """Learn from counts or from history. It waits for the learner, as `add` and `retire` do."""
        given = {"arm": arm, "rewards": rewards, "trials": trials, "sum_of_squares": sum_of_squares}
        given |= {"orders": orders, "context": as_pandas(context), "time": time}
        given = dict(zip(given, aligned(**given), strict=True))
        if isinstance(context, pd.Series):
            given["context"] = context.rename(str).to_dict()
        self._call("record", given)

    def add(self, arms: Any) -> None:
        """Add arms, described as the first ones were. They start from the prior."""
        self._add(arm_table(arms), only_new=False)

    def retire(self, arms: Any) -> None:
        """Stop offering an arm, or a list of them. Their late rewards are still accepted."""
        self._call("retire", {"arms": listed_arms(arms)})

    def advance(self, time: Any) -> None:
        """Move the clock on, however far, and forget accordingly."""
        self._call("advance", {"time": time})

    def sync(self, timeout: float = PATIENCE) -> None:
        """Wait until this process's beliefs hold every event so far, or raise `StoreError`."""
        self._worker.ready()
        self._worker.flush()
        own, deadline = EVENTS.c.agent == self._id, clock.monotonic() + timeout
        latest = sa.select(sa.func.max(EVENTS.c.number)).where(own, EVENTS.c.batch.is_(None))
        last = sa.literal(self._database.rows(latest)[0][0] or 0, sa.BigInteger)
        new = sa.exists().where(own, EVENTS.c.batch.is_(None), EVENTS.c.number <= last)
        look, wanted = sa.select(AGENTS.c.sealed, new).where(AGENTS.c.id == self._id), None
        while True:
            if wanted is None:
                sealed, waiting = self._database.rows(look)[0]
                wanted = None if waiting else sealed
            self._worker.poll()
            if wanted is not None and self._worker.published >= wanted:
                return self._worker.tell_warnings()
            if clock.monotonic() > deadline:
                raise self._worker.away or StoreError(
                    f"The learner has not caught up in {timeout:g} s; see its errors on stderr."
                )
            clock.sleep(LOOK)

    def probabilities(
        self, context: Any = None, *, eligible: Any = None, features: Any = None, draws: int = 2000
    ) -> pd.Series:
        """Each eligible arm's share of traffic, after `sync` if the store is there."""
        shares = self._latest().probabilities(
            context, eligible=eligible, features=features, draws=draws
        )
        return pd.Series(shares, name="probability").rename_axis("arm")

    def beliefs(
        self,
        context: Any = None,
        *,
        eligible: Any = None,
        features: Any = None,
        level: float = 0.9,
        draws: int = 2000,
    ) -> pd.DataFrame:
        """Each arm's mean reward, credible interval and probability of being best, likewise."""
        require_range("level", level, 0, 1)
        policy = self._latest()
        frozen, (ids, places, items, row) = (
            policy._frozen,
            policy._asked(context, eligible, features),
        )
        drawn = frozen.drawn(np.random.default_rng(0), items, row, policy._affordable(draws))[0]
        table = beliefs_table(frozen.line[0] + frozen.line[1] * drawn[:, places], ids, level)
        return with_warnings(table, frozen.about["warnings"] + frozen.about["caveats"])

    def log(self) -> pd.DataFrame:
        """The rewarded decisions that have not been pruned, as a table that `replay` reads."""
        return history.read_log(self._database, self._id).dropna(subset="reward", ignore_index=True)

    def export(self, path: str | Path | None = None) -> Policy:
        """The latest beliefs as a `Policy`. Saves it, given a path."""
        policy = Policy(self._latest()._frozen)
        if path is not None:
            policy.save(path)
        return policy

    def rebuilt(self) -> "LiveAgent":
        """The state made again from the events, in this process, and apart from the store."""
        from thompsonlab.serving.store.learning import batches, learn, restored

        self.sync()
        database = Database(self._database.source)  # so that this process can choose meanwhile
        with database.transaction(reading=True):
            live, first = restored(database, self._id, "base")
            for batch in batches(database, self._id, first, database.agent(self._name).sealed):
                learn(live, batch)
        database.close()
        return live

    def prune(self, before: Any) -> int:
        """Delete the closed decisions made before a time, and count them. The beliefs stay."""
        self.sync()
        own = STATES.c.agent == self._id, STATES.c.kind == "snapshot"
        snapshot, wanted = sa.select(STATES.c.batch).where(*own), self._worker.published
        deadline = clock.monotonic() + 10
        while self._database.rows(snapshot)[0].batch < wanted and clock.monotonic() < deadline:
            clock.sleep(LOOK)
        return history.prune(self._database, self._id, self._before(before))

    def close(self) -> None:
        """Write any buffered decisions, and stop the learner if this process started it."""
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), explore=self._explore), (
            self._database.source,
            self._name,
        )

    def __repr__(self) -> str:
        arms = len(self._worker.policy.arms)
        return f"<StoredAgent: {self._name!r} in {self._database.name}, {arms:,} arms>"

    def _asked(self, *given: Any) -> tuple[Policy, Question]:
        """An arm that this process has not heard of may just have been added."""
        policy = self._worker.ready()
        try:
            return policy, policy._asked(*given)
        except InputError:
            if self._worker.away is None:
                self._worker.poll()
            return self._worker.policy, self._worker.policy._asked(*given)

    def _decide(
        self, policy: Policy, asked: list[tuple[Question, Any, Any]], k: int
    ) -> list[Decision]:
        checked = [(q, self._moment(t), None if u is None else user_id(u)) for q, t, u in asked]
        entries, rows = list[Decision](), []
        for question, (moment, dates), user in checked:
            places = np.arange(len(question.items))[question.places]
            own = None if question.items is policy._frozen.items else question.items[places, :-1]
            above, left = tuple[ArmId, ...](), question
            for _ in range(k):
                if above:
                    ids = tuple(each for each in question.ids if each not in above)
                    left = question._replace(ids=ids, places=[policy._places[each] for each in ids])
                arm, propensity = policy._choose(left)
                earlier = None if user is None else self._users.earlier(user, arm)
                if repeat := earlier is not None and earlier in question.ids:
                    arm, propensity = question.ids[question.ids.index(earlier)], 1.0
                made, item = (
                    (self._worker.next_id(), arm, propensity),
                    question.items[policy._places[arm]],
                )
                entry = LoggedDecision(
                    *made,
                    moment,
                    question.ids,
                    above,
                    question.row,
                    item,
                    features=own,
                    user=user,
                    repeat=repeat,
                )
                rows.append(decision_row(self._id, entry, dates))
                entries.append(Decision(*made))
                above += (arm,)
        self._worker.write(rows)
        return entries

    def _moment(self, time: Any) -> tuple[float, bool | None]:
        """The time as a number, and whether it is a date."""
        known = Clock(*self._worker.policy._frozen.about["clock"])
        moment, moved = known.read(time)
        known.refuse_jump(moment)
        return moment, None if time is None else moved.dates

    def _before(self, time: Any) -> Any:
        if time is None:
            return sa.true()
        moment, read = Clock(None, None).read(time)
        dates = Clock(*self._worker.ready()._frozen.about["clock"]).dates
        if read.dates and dates is False:
            raise InputError(
                f"before is {time!r}, but this agent's clock needs a number; give one."
            )
        return (
            sa.func.coalesce(DECISIONS.c.time, DECISIONS.c.made) if read.dates else DECISIONS.c.time
        ) < moment

    def _checked(self, rewards: Any, count: int) -> list[float]:
        about = self._worker.ready()._frozen.about
        checked = checked_rewards(rewards, np.ones(count), about["outcome"]).tolist()
        if about["values"] and (others := set(checked) - set(about["values"])):
            raise InputError(f"No category pays {others.pop():g}; give one of {about['values']}.")
        return checked

    def _add(self, table: pd.DataFrame, only_new: bool) -> None:
        self._call("add", {"arms": table.index, "columns": table, "only_new": only_new})

    def _call(self, kind: str, arguments: dict[str, Any]) -> None:
        """Write a call for the learner, and raise its refusal."""
        row = {"agent": self._id, "kind": kind, "made": clock.time(), "details": to_text(arguments)}
        number = self._database.rows(EVENTS.insert().returning(EVENTS.c.number), row)[0].number
        try:
            self.sync()
            own = sa.select(EVENTS.c.refusal).where(EVENTS.c.number == number)
            refusal = self._database.rows(own)[0].refusal
        except StoreError as error:
            return warn(
                f"This {kind} is stored, and has yet to be learned: do not repeat it. {error}"
            )
        if refusal is not None:
            raise InputError(from_text(refusal))
        return None

    def _latest(self) -> Policy:
        try:
            self.sync()
        except StoreError as error:
            warn(f"These are the last beliefs that this process has. {error}")
        return self._worker.policy
