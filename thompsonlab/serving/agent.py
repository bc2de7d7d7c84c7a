"""Any agent as one stateful object, for real traffic."""

import dataclasses
import functools
import inspect
import math
import secrets
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd

from thompsonlab.agents.base import Agent
from thompsonlab.data.features import Features, several
from thompsonlab.errors import InputError, require_range
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.outcomes import Outcome
from thompsonlab.runtime.forks import refuse_if_forked
from thompsonlab.serving.decision import Decision, LoggedDecision
from thompsonlab.serving.decision_log import DecisionLog
from thompsonlab.serving.files.saving import Parts, loaded, saved
from thompsonlab.serving.files.shared_file import SharedFile
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.contexts import Declaration, declared, one_user
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.inputs.priors import PriorDescriber
from thompsonlab.serving.inputs.rewards import checked_rewards
from thompsonlab.serving.inputs.tables import Visits, aligned, arm_table, many_visits
from thompsonlab.serving.learning.deciding import decided
from thompsonlab.serving.learning.learner import Learner, wants_double
from thompsonlab.serving.learning.options import (
    Describe,
    Options,
    arm_features,
    first_spec,
)
from thompsonlab.serving.learning.period_effect import require_plain
from thompsonlab.serving.learning.posterior import posterior_of
from thompsonlab.serving.learning.recording import recorded
from thompsonlab.serving.learning.slots import ArmSlots
from thompsonlab.serving.learning.state import LiveState
from thompsonlab.serving.log_table import log_table
from thompsonlab.serving.monitoring.assumptions import no_scale_yet
from thompsonlab.serving.monitoring.monitor import Monitor
from thompsonlab.serving.policy.exporting import exported
from thompsonlab.serving.policy.policy import Policy

P = ParamSpec("P")
T = TypeVar("T")

MOST_DRAWS = 100_000
USUAL_HORIZON = 10_000  # in the spec of an agent that does not need one


def _locked(
    method: Callable[Concatenate["LiveAgent", P], T],
) -> Callable[Concatenate["LiveAgent", P], T]:
    @functools.wraps(method)
    def call(self: "LiveAgent", /, *arguments: P.args, **options: P.kwargs) -> T:
        refuse_if_forked()
        with self._lock:
            return method(self, *arguments, **options)

    return call


def _sample_means(users: Features) -> np.ndarray:
    """As `LiveState.seen`: a sample's mean counts as one value."""
    return np.array(
        [(users.means.get(name, 0), name in users.means) for name in users.names], float
    ).T


class LiveAgent:
    """Chooses arms and learns from their rewards. `thompsonlab.live` makes one by name.

    Threads may share it, and a call that raises `InputError` has changed nothing.

    Args:
        agent: Any `Agent`, such as the winner of a comparison.
        arms: A list of ids, which are strings or whole numbers. With features: a dict from id to
            numbers, a DataFrame indexed by id, or a matrix whose rows are arms 0, 1 and so on.
        context: What each call will say of the user: a sample DataFrame, a count of numbers, their
            names, or a dict from names to `float`, to lists of categories, or to `str` for
            categories that are too many to list.
        autoscale: Show the agent features and rewards in standard units, under a weak prior.
        outcome: The kind of reward. By default, the widest that the agent takes.
        half_life: The time, a number or a timedelta, in which half of the data is forgotten.
        period_effect: Become period-ts when first given a time or a late reward, so that a cycle
            which all arms share fools no one. `live` sets it for its default with no features.
        explore: A share of traffic to spread evenly, which makes the log fit to judge any policy.
        draws: How many draws estimate a decision's probabilities. By default, up to 64.
        horizon: The number of trials planned. An agent that stops exploring by then needs it.
        keep_waiting: How many decisions may wait for a reward.
        keep_log: How many rewarded decisions `log` holds.
        describe: Turns a table of arms into the attributes that a sequence model takes.
        seed: Makes the choices repeatable. By default it is taken from the system, and saved.

    Raises:
        InputError: If the agent does not fit the arms or the rewards, or needs a horizon.

    Examples:
        >>> agent = tl.LiveAgent(tl.Thompson(tl.ConjugateBeta()), ["red", "green"])
        >>> decision = agent.choose()
        >>> agent.reward(decision, 1)
        >>> len(agent.log())
        1
    """

    def __init__(
        self,
        agent: Agent,
        arms: Any,
        *,
        context: Declaration = 0,
        autoscale: bool = False,
        outcome: Outcome | None = None,
        half_life: Any = None,
        period_effect: bool = False,
        explore: float = 0.0,
        draws: int | None = None,
        horizon: int | None = None,
        keep_waiting: int = 100_000,
        keep_log: int = 10_000,
        describe: Describe | None = None,
        seed: int | None = None,
    ) -> None:
        refuse_if_forked()
        if not isinstance(agent, Agent):
            raise InputError("LiveAgent wraps an Agent; to make one by name, use thompsonlab.live.")
        require_range("explore", explore, 0, 1)
        require_range("draws", 1 if draws is None else draws, 1, MOST_DRAWS)
        if horizon is None and agent.needs_horizon:
            raise InputError(
                "This agent stops exploring as the traffic runs out; give horizon, the number of "
                "trials that you expect in all."
            )
        horizon = USUAL_HORIZON if horizon is None else horizon
        require_range("horizon", horizon, 1, 10**9)
        require_range("keep_waiting", keep_waiting, 1)
        require_range("keep_log", keep_log, 0)
        table, clock, users = arm_table(arms), Clock.start(half_life), declared(context)
        require_range("The number of arms", len(table), 1)
        as_features = not agent.uses_attributes and describe is None
        draws = None if draws is None else int(draws)
        takes_missing = autoscale or getattr(agent.belief, "takes_missing", False)
        seen = None if takes_missing or not users.columns else _sample_means(users)
        users = users.with_spare_flags() if takes_missing else dataclasses.replace(users, flags=())
        own = arm_features(table) if as_features else None
        options = Options(
            users, list(table.columns), as_features, float(explore), draws, own, period_effect
        )
        descriptions = options.descriptions(table, describe)
        arm_slots, _ = ArmSlots({}, {}, descriptions[:0]).adding(list(table.index), descriptions)
        spec = first_spec(agent, options, arm_slots.descriptions, int(horizon), outcome)
        if period_effect:
            require_plain(agent, spec)
        seed = secrets.randbits(32) if seed is None else seed
        learner = Learner.start(
            agent, spec, int(seed), wants_double(agent), half_life is not None, autoscale
        )
        if users.columns and not agent.uses_features:
            warnings.warn("This agent ignores the context, which is only logged.", stacklevel=2)
        state = LiveState.of(options, arm_slots, learner, clock, seen)
        decisions = DecisionLog(int(keep_waiting), int(keep_log))
        self._open(Parts(state, decisions, Monitor({}, {}), describe))

    def _open(self, parts: Parts, file: SharedFile | None = None) -> Self:
        self._state, self._decisions, self._monitor, self._describe = parts
        self._file, self._lock = file or SharedFile(), threading.RLock()
        return self

    @property
    def _parts(self) -> Parts:
        return Parts(self._state, self._decisions, self._monitor, self._describe)

    def _replicate(self, seed: int) -> None:
        """Go on with other randomness than the saved agent would have."""
        self._state = self._state._replace(learner=self._state.learner.reseeded(seed))

    @property
    def arms(self) -> list[ArmId]:
        """The ids of the arms that have been added and not retired."""
        return list(self._state.arm_slots.slots)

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
            features: A row for each eligible arm, in place of its own features, for this decision.
            time: A number or a datetime. An agent with a half-life needs it.
            user: An id. A user who returns gets the same arm again, while it is eligible.
        """
        rows, unknown = one_user(self._state.options.context, context)
        return self._decide(Visits(rows, [eligible], [time], [user]), unknown, 1, features)[0]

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
        rows, unknown = one_user(self._state.options.context, context)
        return self._decide(Visits(rows, [eligible], [time], [None]), unknown, k, features)

    def choose_many(
        self, users: Any, *, eligible: Any = None, time: Any = None, user: Any = None
    ) -> list[Decision]:
        """Choose for each row of a table of contexts, or for a number of users if there is none.

        `eligible` and `time` hold for all, or else have an entry for each row, as `user` has.
        `eligible` may also be a table with a column of True or False for each arm.
        """
        context = self._state.options.context
        return self._decide(*many_visits(context, users, eligible, time, user), 1, None)

    @_locked
    def _decide(self, visits: Visits, unknown: Any, k: int, features: Any) -> list[Decision]:
        if self._file.taken():
            self._replicate(secrets.randbits(31))
        self._state, entries, users = decided(self._state, self._decisions, visits, k, features)
        self._decisions.open(entries, users)
        self._monitor.count(unknown, visits.contexts, self._state.seen is None)
        return [Decision(*entry[:3]) for entry in entries]

    @_locked
    def reward(self, decision: Any, reward: Any, *, time: Any = None) -> None:
        """Learn what a decision, given itself or by its id, paid. Both may be lists.

        Rewards may come late and in any order. A second one for the same decision is refused.
        An agent that models delays takes one after `expire` too, and learns from its `time`.
        """
        decision, reward = aligned(decision=decision, reward=reward)
        entries = self._decisions.find(several(decision), self._state.takes_late)
        self._close(entries, reward, time, expiring=False)

    @_locked
    def expire(self, before: Any = None, reward: float = 0.0) -> int:
        """Give a reward to all that still wait, or those made before a time. Gives their number."""
        moment = None if before is None else self._state.clock.read(before)[0]
        waiting = self._decisions.waiting.values()
        if moment is not None and any(math.isnan(entry.time) for entry in waiting):
            raise InputError(
                "Some waiting decisions were made with no time, so before cannot place them; give "
                "time to choose, or leave out before."
            )
        due = [entry for entry in waiting if moment is None or entry.time < moment]
        self._close(due, [reward] * len(due), None, expiring=True)
        return len(due)

    def _close(self, entries: list[LoggedDecision], reward: Any, time: Any, expiring: bool) -> None:
        rewards = checked_rewards(reward, np.ones(len(entries)), self._state.learner.spec.outcome)
        state = self._state if time is None else self._state.at(time)[1]
        self._state = state.rewarded(entries, rewards)
        self._decisions.close(entries, rewards, state.clock.now, expiring)
        if entries:
            self._monitor.watch(self._state.learner)

    @_locked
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
        """Learn from counts or from history: an arm's total reward in so many new trials.

        All may be lists or columns. These rows have no propensity, and are not logged. For rewards
        other than clicks, give `sum_of_squares` too: each trial's reward squared, and added up.
        Without it, noise is learned only from how rows differ. revenue-ts needs `orders`, the
        trials that paid. A reward in 0 trials is a late one, for the visits of that `time`.
        """
        totals = {"rewards": rewards, "trials": trials, "sum_of_squares": sum_of_squares}
        self._state = recorded(
            self._state, self._monitor, arm=arm, **totals, orders=orders, context=context, time=time
        )

    @_locked
    def add(self, arms: Any) -> None:
        """Add arms, described as the first ones were. They start from the prior."""
        if len(table := arm_table(arms)):
            descriptions = self._state.options.descriptions(table, self._describe)
            self._state = self._state.adding(list(table.index), descriptions)

    @_locked
    def retire(self, arms: Any) -> None:
        """Stop offering an arm, or a list of them. Their late rewards are still accepted."""
        self._state = self._state._replace(arm_slots=self._state.arm_slots.retiring(arms))

    @_locked
    def advance(self, time: Any) -> None:
        """Move the clock on, however far, and forget accordingly."""
        self._state = self._state.at(time, any_jump=True)[1]

    def probabilities(
        self, context: Any = None, *, eligible: Any = None, features: Any = None, draws: int = 2000
    ) -> pd.Series:
        """Each eligible arm's share of traffic now. Reading changes nothing."""
        require_range("draws", draws, 1, MOST_DRAWS)
        return self._state.probabilities(context, eligible, features, draws)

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
        """
        require_range("level", level, 0, 1)
        require_range("draws", draws, 1, MOST_DRAWS)
        table = self._state.beliefs(context, eligible, features, level, draws)
        with self._lock:
            self._monitor.check(self._state.learner)
        return self._monitor.shown_with(table, *no_scale_yet(self._state.learner))

    def to_arviz(self, context: Any = None, *, draws: int = 1000) -> Any:
        """Draws for ArviZ: each arm's `mean_reward` for this user, and the model's variables."""
        require_range("draws", draws, 1, MOST_DRAWS)
        return posterior_of(self._state, context, draws)

    def diagnostics(self) -> dict[str, int]:
        """How often each thing has gone wrong, such as a fit that did not converge."""
        return self._state.learner.diagnostics() | self._monitor.counts

    @_locked
    def log(self, clear: bool = False) -> pd.DataFrame:
        """The rewarded decisions, as a table that `replay` reads. `clear` starts a new one."""
        state, entries = (
            self._state,
            sorted(self._decisions.rewarded.values(), key=lambda entry: entry.serial),
        )
        table = log_table(entries, state.options.context.names, bool(state.clock.dates))
        if clear:
            self._decisions.rewarded.clear()
        return table

    @_locked
    def save(self, path: str | Path) -> None:
        """Write everything to one file. An interruption leaves the earlier file whole."""
        self._file.write(Path(path).expanduser(), saved(self._parts))

    @_locked
    def export(self, path: str | Path | None = None) -> Policy:
        """Today's beliefs as a `Policy`, which chooses with NumPy alone. Saves it, given a path."""
        policy = Policy(exported(self._parts))
        if path is not None:
            policy.save(path)
        return policy

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        agent: Agent | None = None,
        model: Any = None,
        prior: ItemPrior | str | Path | None = None,
        describe: Describe | None = None,
        explore: float | None = None,
        seed: int | None = None,
    ) -> Self:
        """Carry on from a file, with new ids and the choices that would have followed anyway.

        The file holds no code, so an `agent`, a program as `model`, or a `describe` of your own
        must be given again. Give the `prior` only to add arms once its folder has moved.
        With a `seed` it is a replica, whose choices are its own. So is a second agent that
        starts to choose from the same file.
        """
        describe = describe if prior is None else PriorDescriber.of(prior)
        file, path = SharedFile(), Path(path).expanduser()
        parts = loaded(file.read(path, claims=seed is None), path, agent, describe, model)
        if explore is not None:
            require_range("explore", explore, 0, 1)
            options = dataclasses.replace(parts.state.options, explore=float(explore))
            parts = parts._replace(state=parts.state._replace(options=options))
        live = cls.__new__(cls)._open(parts, file)
        if seed is not None:
            live._replicate(seed)
        return live

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and name in inspect.signature(LiveAgent).parameters:
            raise InputError(f"{name} is fixed when the agent is made; make one with that setting.")
        super().__setattr__(name, value)

    @_locked
    def __getstate__(self) -> tuple[bytes, Agent, Describe | None, dict[str, Any]]:
        """The saved file's bytes, and what the file cannot hold, for `pickle` and `deepcopy`."""
        own = {name: value for name, value in vars(self).items() if name[0] != "_"}
        return saved(self._parts), self._state.learner.agent, self._describe, own

    def __setstate__(self, state: tuple[bytes, Agent, Describe | None, dict[str, Any]]) -> None:
        data, agent, describe, own = state
        self._open(loaded(data, "the pickle", agent, describe))
        vars(self).update(own)

    def __repr__(self) -> str:
        kind, decisions = type(self._state.learner.agent).__name__, self._decisions
        return (
            f"<LiveAgent: {kind}, {len(self.arms):,} arms, {decisions.count:,} "
            f"decisions, {len(decisions.waiting):,} waiting for a reward>"
        )
