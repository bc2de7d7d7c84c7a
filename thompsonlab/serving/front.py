"""The calls of a live agent, in memory or in a store. Every argument is checked here, and once.

`LiveAgent` and `StoredAgent` are its back ends. They implement the abstract methods, and get only
checked values: ids, arrays, and times as numbers.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import pandas as pd

from thompsonlab.data.features import several
from thompsonlab.errors import InputError, require_range
from thompsonlab.serving.decision import NO_EXPOSURE, Decision, LoggedDecision, no_decision
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.features import ArmId, arm_numbers, require_new, user_id
from thompsonlab.serving.inputs.records import Records, checked_records
from thompsonlab.serving.inputs.schema import InputSchema, Offer
from thompsonlab.serving.inputs.tables import aligned, arm_table, beliefs_table, with_warnings
from thompsonlab.serving.inputs.visits import Visit, Visits, many_visits, one_visit
from thompsonlab.serving.policy.anonymous import anonymous
from thompsonlab.serving.policy.frozen import Frozen
from thompsonlab.serving.policy.policy import MOST_DRAWS, Policy

UNTIMED = (
    "Some waiting decisions were made with no time, so before cannot place them; give time to "
    "choose, or leave out before."
)


class View(Protocol):
    """A back end at one moment. It never changes, so a call is checked and served by the same."""

    @property
    def schema(self) -> InputSchema: ...

    @property
    def clock(self) -> Clock: ...


V = TypeVar("V", bound=View)
T = TypeVar("T")
# The next view; an id, an arm and its propensity; and whether the user already had that arm.
Pick = tuple[V, tuple[int, ArmId, float], bool]


class FrontEnd(ABC, Generic[V]):
    """Threads may share it, and a call that raises `InputError` has changed nothing."""

    @property
    def arms(self) -> list[ArmId]:
        """The ids of the arms that have been added and not retired."""
        return list(self._view().schema.slots)

    def choose(
        self,
        context: Any = None,
        *,
        eligible: Any = None,
        features: Any = None,
        time: Any = None,
        user: str | int | None = None,
    ) -> Decision:
        """Choose an arm for one user.

        Args:
            context: The user, as declared: a list of numbers, a dict, or a row of a DataFrame.
            eligible: The ids of the arms that may be shown. By default, all.
            features: The eligible arms' features for this decision: rows in their order, or a
                DataFrame or dict by id.
            time: A number or a datetime. An agent with a half-life needs it.
            user: An id. A user who returns gets the same arm again, while it is eligible.
        """
        return self._decide(1, one_visit, context, eligible, features, time, user)[0]

    def choose_top(
        self,
        k: int,
        context: Any = None,
        *,
        eligible: Any = None,
        features: Any = None,
        time: Any = None,
        user: str | int | None = None,
    ) -> list[Decision]:
        """Choose k different arms, from the top. Each propensity is given the arms above it.

        A `user` who returns gets the same arm again in each position.
        """

        def top(schema: InputSchema, clock: Clock) -> Visits:
            visits = one_visit(schema, clock, context, eligible, features, time, user)
            visits.each[0].offer.places(k)
            return visits

        return self._decide(k, top)

    def choose_many(
        self, users: Any, *, eligible: Any = None, time: Any = None, user: Any = None
    ) -> list[Decision]:
        """Choose for each row of a table of contexts, or for a number of users if there is none.

        `eligible` and `time` hold for all, or else have an entry for each row, as `user` has.
        `eligible` may also be a table with a column of True or False for each arm.
        """
        return self._decide(1, many_visits, users, eligible, time, user)

    def reward(self, decision: Any, reward: Any, *, time: Any = None) -> None:
        """Learn what a decision, given itself or by its id, paid. Both may be lists.

        Rewards may come late and in any order. A second one for the same decision is refused,
        except that a store ignores the same reward again, so that a failed call can be repeated.
        An agent that models delays takes one after `expire` too, and learns from its `time`.
        That is one time for the whole call: when the rewards came, or for a batch, the present.
        """
        with self._guard():
            view, checked = self._checked(_rewards, decision, reward, time)
            self._reward(view, *checked)

    def correct(self, decision: Any, reward: Any) -> None:
        """Replace a decision's reward, as after a refund or a typing error. Both may be lists.

        With None the reward is taken back, and the decision waits again.
        """
        with self._guard():
            view, checked = self._checked(_corrections, decision, reward)
            self._correct(view, *checked)

    def expire(self, before: Any = None, reward: float = 0.0) -> int:
        """Give a reward to all that still wait, or those made before a time. Gives their number.

        `before` is on the clock of the times given to `choose`, and never on the computer's.
        """
        with self._guard():
            view = self._view()
            (paid,) = view.schema.reward(reward)
            if before is None:
                return self._expire(view, None, None, paid)
            moment, clock = view.clock.read(before, any_gap=True)
            return self._expire(view, moment, clock.dates, paid)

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
        position: Any = None,
    ) -> None:
        """Learn from counts or from history: an arm's total reward in so many new trials.

        All may be lists or columns. These rows have no propensity, and are not logged. For rewards
        other than clicks, give `sum_of_squares` too: each trial's reward squared, and added up.
        Without it, noise is learned only from how rows differ. revenue-ts needs `orders`, the
        trials that paid. A reward in 0 trials is a late one, for the visits of that `time`,
        and a negative one is a refund. `position` is the arm's place in a top list, from 1.
        """
        totals = {"rewards": rewards, "trials": trials, "sum_of_squares": sum_of_squares}
        visits = {"context": context, "time": time, "position": position}
        given = aligned(arm=arm, **totals, orders=orders, **visits)
        with self._guard():
            self._record(*self._checked(checked_records, *given))

    def add(self, arms: Any) -> None:
        """Add arms, described as the first ones were. The default starts them from the others."""
        if len(table := arm_table(arms)):
            with self._guard():
                self._checked(_new_arms, table)
                self._add(table)

    def retire(self, arms: Any) -> None:
        """Stop offering an arm, or a list of them. Their late rewards are still accepted."""
        listed = several(arms)
        with self._guard():
            self._retire(self._checked(lambda schema, _: schema.arms(listed))[1])

    def advance(self, time: Any) -> None:
        """Move the clock on, however far, and forget accordingly."""
        with self._guard():
            view = self._view()
            self._advance(view, *view.clock.read(time, any_gap=True))

    def forget(self, user: str | int) -> int:
        """Delete a user's arm and decisions, in a store from all of its agents, and count those.

        What their rewards taught stays, with nothing to tell whose they were.
        """
        with self._guard():
            return self._forget(user_id(user))

    def probabilities(
        self, context: Any = None, *, eligible: Any = None, features: Any = None, draws: int = 2000
    ) -> pd.Series:
        """Each eligible arm's share of traffic, given all the data. Reading changes nothing."""
        view, offer, row = self._reading(context, eligible, features, draws)
        shares = self._shares(view, offer, row, int(draws))
        return pd.Series(shares, pd.Index(offer.ids, name="arm"), name="probability")

    def beliefs(
        self,
        context: Any = None,
        *,
        eligible: Any = None,
        features: Any = None,
        level: float = 0.9,
        draws: int = 2000,
    ) -> pd.DataFrame:
        """Each arm's mean reward, credible interval and probability of being best, from draws.

        Any warnings so far are printed with the table, and listed in its `attrs["warnings"]`.
        With top lists, means are for the first position, and `attrs["visibility"]` holds how often
        each position is seen for its once.
        """
        require_range("level", level, 0, 1)
        view, offer, row = self._reading(context, eligible, features, draws)
        table = beliefs_table(self._drawn(view, offer, row, int(draws)), offer.ids, level)
        table = with_warnings(table, self._warnings(view))
        if seen := self._visibility(view):
            table.attrs["visibility"] = {int(position): share for position, share in seen}
        return table

    @abstractmethod
    def diagnostics(self) -> dict[str, int]:
        """How often each thing has gone wrong, such as a fit that did not converge."""

    @abstractmethod
    def log(self, clear: bool = False) -> pd.DataFrame:
        """The rewarded decisions in the order of their making, as a table that `replay` reads."""

    def export(self, path: str | Path | None = None) -> Policy:
        """Today's beliefs as a `Policy`, which chooses with NumPy alone. Saves it, given a path.

        It holds no user's row.
        """
        with self._guard():
            policy = Policy(anonymous(self._exported()))
        if path is not None:
            policy.save(path)
        return policy

    def _checked(self, check: Callable[..., T], *given: Any) -> tuple[V, T]:
        """A view, and what `check` makes of these arguments under its schema and clock."""
        view = self._view()
        try:
            return view, check(view.schema, view.clock, *given)
        except InputError:
            if not self._refresh(view):
                raise
        view = self._view()
        return view, check(view.schema, view.clock, *given)

    def _decide(self, k: int, check: Callable[..., Visits], *given: Any) -> list[Decision]:
        with self._guard():
            view, visits = self._checked(check, *given)
            schema, decisions, entries = view.schema, [], []
            for visit in visits.each:
                offer, context, time, _, user = visit
                above: tuple[ArmId, ...] = ()
                own = None if offer.items is schema.items else offer.items[offer.slots, :-1]
                for position in range(1, int(k) + 1):
                    left = offer.without(above) if above else offer
                    view, made, repeat = self._pick(view, visit, left, position)
                    slot = schema.slots[made[1]]
                    item = schema.item(slot) if own is None else offer.items[slot].copy()
                    asked = time, offer.ids, above, context, item, math.nan, own, user, repeat
                    entries.append(LoggedDecision(made[0], made[1], made[2], *asked))
                    decisions.append(Decision(*made, position))
                    above += (made[1],)
            self._keep(view, entries, visits)
        return decisions

    def _reading(
        self, context: Any, eligible: Any, features: Any, draws: int
    ) -> tuple[V, Offer, np.ndarray]:
        require_range("draws", draws, 1, MOST_DRAWS)
        view = self._latest()
        return view, view.schema.offer(eligible, features), view.schema.user(context)[0][0]

    def _guard(self) -> AbstractContextManager[Any]:
        """What a call that changes something holds. A store's database needs no lock here."""
        return nullcontext()

    @abstractmethod
    def _view(self) -> V:
        """As the back end is now. It does not wait."""

    @abstractmethod
    def _latest(self) -> V:
        """A view that has learned from every call so far."""

    def _refresh(self, view: V) -> bool:
        """After a refusal: whether there is a newer view, which may know of a new arm, say."""
        return False

    @abstractmethod
    def _pick(self, view: V, visit: Visit, offer: Offer, position: int) -> Pick[V]: ...

    @abstractmethod
    def _keep(self, view: V, entries: list[LoggedDecision], visits: Visits) -> None:
        """Wait for these decisions' rewards."""

    @abstractmethod
    def _reward(
        self, view: V, ids: list[int], rewards: list[float], time: float, clock: Clock
    ) -> None:
        """Take all of these rewards, or refuse them all. `clock` has reached `time`, if not NaN."""

    @abstractmethod
    def _correct(self, view: V, ids: list[int], rewards: np.ndarray) -> None:
        """Make all of these corrections, or refuse them all. NaN takes a reward back."""

    @abstractmethod
    def _expire(self, view: V, before: float | None, dates: bool | None, reward: float) -> int:
        """Close the waiting decisions, and count them. `dates` says whether `before` was a date."""

    @abstractmethod
    def _record(self, view: V, records: Records) -> None: ...

    @abstractmethod
    def _add(self, table: pd.DataFrame) -> None: ...

    @abstractmethod
    def _retire(self, arms: Sequence[ArmId]) -> None: ...

    @abstractmethod
    def _advance(self, view: V, time: float, clock: Clock) -> None: ...

    @abstractmethod
    def _forget(self, user: str) -> int: ...

    @abstractmethod
    def _shares(self, view: V, offer: Offer, context: np.ndarray, draws: int) -> Any:
        """(arms,) Each one's probability of being chosen."""

    @abstractmethod
    def _drawn(self, view: V, offer: Offer, context: np.ndarray, draws: int) -> np.ndarray:
        """(draws, arms) Posterior draws of the mean rewards."""

    @abstractmethod
    def _warnings(self, view: V) -> list[str]: ...

    @abstractmethod
    def _visibility(self, view: V) -> list[list[float]]: ...

    @abstractmethod
    def _exported(self) -> Frozen: ...


def _rewards(
    schema: InputSchema, clock: Clock, decision: Any, reward: Any, time: Any
) -> tuple[list[int], list[float], float, Clock]:
    moment = math.nan
    if time is not None:
        moment, moved = clock.read(time)
        clock = clock.or_later(moved)
    if type(decision) is Decision and type(decision.id) is int and 0 <= decision.id < 2**63:
        return [decision.id], schema.reward(reward), moment, clock
    if isinstance(decision, pd.Series):
        decision, reward = aligned(decision=decision, reward=reward)
    ids = []
    for each in several(decision):
        number = each.id if isinstance(each, Decision) else each
        if isinstance(number, str) and number.isdecimal() and len(number) < 20:  # as from a URL
            number = int(number)
        whole = isinstance(number, int | np.integer) and type(number) is not bool
        if not (whole and 0 <= number < 2**63):
            raise no_decision(number)
        ids.append(int(number))
    return ids, schema.rewards(reward, [1] * len(ids)).tolist(), moment, clock


def _corrections(
    schema: InputSchema, clock: Clock, decision: Any, reward: Any
) -> tuple[list[int], np.ndarray]:
    if not schema.exposure:
        raise InputError(NO_EXPOSURE.format("change a reward that it has learned from"))
    if isinstance(decision, pd.Series):
        decision, reward = aligned(decision=decision, reward=reward)
    listed, given = several(decision), several(reward)
    given = given * len(listed) if reward is None else given
    numbers = [0 if each is None else each for each in given]
    ids, rewards, *_ = _rewards(schema, clock, listed, numbers, None)
    return ids, np.where([each is None for each in given], np.nan, rewards)


def _new_arms(schema: InputSchema, _: Clock, table: pd.DataFrame) -> None:
    require_new(table.index, schema.slots)
    if schema.columns is not None:
        arm_numbers(table, schema.columns, schema.arm_features)
