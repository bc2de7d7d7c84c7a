"""Any agent as one stateful object, for real traffic."""

import dataclasses
import functools
import inspect
import math
import tempfile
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
from thompsonlab.models.base import Outcome
from thompsonlab.models.item_prior import ItemPrior
from thompsonlab.serving import saving
from thompsonlab.serving.assumptions import TOTALS_ALONE, no_scale_yet
from thompsonlab.serving.clock import Clock
from thompsonlab.serving.compiled import sampler_of
from thompsonlab.serving.contexts import Declaration, context_rows, declared
from thompsonlab.serving.decision_log import Decision, DecisionLog, LoggedDecision
from thompsonlab.serving.features import ArmId, aligned, arm_table, numbers
from thompsonlab.serving.feedback_rows import UNKNOWN_SCATTER
from thompsonlab.serving.learner import Learner, wants_double
from thompsonlab.serving.monitor import Monitor
from thompsonlab.serving.options import (
    Describe,
    Options,
    arm_features,
    checked_rewards,
    checked_scatter,
    first_spec,
)
from thompsonlab.serving.posterior import posterior_of
from thompsonlab.serving.priors import PriorDescriber
from thompsonlab.serving.slots import ArmSlots
from thompsonlab.serving.state import LiveState

P = ParamSpec("P")
T = TypeVar("T")

MOST_DRAWS = 100_000
MOST_USERS = 1_000_000
USUAL_HORIZON = 10_000  # in the spec of an agent that does not need one


def _locked(
    method: Callable[Concatenate["LiveAgent", P], T],
) -> Callable[Concatenate["LiveAgent", P], T]:
    @functools.wraps(method)
    def call(self: "LiveAgent", /, *arguments: P.args, **options: P.kwargs) -> T:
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
        explore: A share of traffic to spread evenly, which makes the log fit to judge any policy.
        draws: How many draws estimate a decision's probabilities. By default, up to 64.
        horizon: The number of trials planned. An agent that stops exploring by then needs it.
        keep_waiting: How many decisions may wait for a reward.
        keep_log: How many rewarded decisions `log` holds.
        describe: Turns a table of arms into the attributes that a sequence model takes.
        seed: The root of all randomness.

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
        explore: float = 0.0,
        draws: int | None = None,
        horizon: int | None = None,
        keep_waiting: int = 100_000,
        keep_log: int = 10_000,
        describe: Describe | None = None,
        seed: int = 0,
    ) -> None:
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
        takes_missing = autoscale or getattr(sampler_of(agent), "takes_missing", False)
        seen = None if takes_missing or not users.columns else _sample_means(users)
        users = users.with_spare_flags() if takes_missing else dataclasses.replace(users, flags=())
        own = arm_features(table) if as_features else None
        options = Options(users, list(table.columns), as_features, float(explore), draws, own)
        descriptions = options.descriptions(table, describe)
        arm_slots, _ = ArmSlots({}, {}, descriptions[:0]).adding(list(table.index), descriptions)
        spec = first_spec(agent, options, arm_slots.descriptions, int(horizon), outcome)
        learner = Learner.start(
            agent, spec, int(seed), wants_double(agent), half_life is not None, autoscale
        )
        if users.columns and not agent.uses_features:
            warnings.warn("This agent ignores the context, which is only logged.", stacklevel=2)
        state = LiveState.of(options, arm_slots, learner, clock, seen)
        decisions = DecisionLog(int(keep_waiting), int(keep_log))
        self._open(state, decisions, Monitor({}, {}), describe)

    def _open(
        self, state: LiveState, decisions: DecisionLog, monitor: Monitor, describe: Describe | None
    ) -> None:
        self._state, self._decisions, self._describe = state, decisions, describe
        self._monitor, self._lock = monitor, threading.RLock()

    @property
    def arms(self) -> list[ArmId]:
        """The ids of the arms that have been added and not retired."""
        return list(self._state.arm_slots.slots)

    def choose(
        self, context: Any = None, *, eligible: Any = None, features: Any = None, time: Any = None
    ) -> Decision:
        """Choose an arm for one user.

        Args:
            context: The user, as declared: a list of numbers, a dict, or a row of a DataFrame.
            eligible: The ids of the arms that may be shown. By default, all.
            features: A row for each eligible arm, in place of its own features, for this decision.
            time: A number or a datetime. An agent with a half-life needs it.
        """
        return self.choose_top(1, context, eligible=eligible, features=features, time=time)[0]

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
        return self._decide(*self._state.one_user(context), k, eligible, features, time)

    def choose_many(self, users: Any, *, eligible: Any = None, time: Any = None) -> list[Decision]:
        """Choose for each row of a table of contexts, or for a number of users if there is none."""
        counted = isinstance(users, int | np.integer)
        contexts, unknown = context_rows(self._state.options.context, None if counted else users)
        require_range("The number of users", users if counted else len(contexts), 0, MOST_USERS)
        contexts = contexts.repeat(users if counted else 1, 0)
        return self._decide(contexts, unknown, 1, eligible, None, time)

    @_locked
    def _decide(
        self, contexts: np.ndarray, unknown: Any, k: int, eligible: Any, features: Any, time: Any
    ) -> list[Decision]:
        moment, state = self._state.at(time)
        offer, entries = state.offer(eligible, features), list[LoggedDecision]()
        require_range("k", k, 1, len(offer.ids))
        own = None if features is None else offer.items[offer.slots, :-1]
        for context in contexts:
            above: tuple[ArmId, ...] = ()
            for _ in range(k):
                arm, propensity, item, state = state.choosing(offer, context, above)
                number = self._decisions.made + len(entries)
                made = number, arm, propensity, moment, offer.ids, above, context, item
                entries.append(LoggedDecision(*made, features=own))
                above += (arm,)
        self._state = state
        self._decisions.open(entries)
        self._monitor.count(unknown, contexts, state.seen is None)
        return [Decision(*entry[:3]) for entry in entries]

    @_locked
    def reward(self, decision: Any, reward: Any) -> None:
        """Learn what a decision, given itself or by its id, paid. Both may be lists.

        Rewards may come late and in any order. A second one for the same decision is refused.
        """
        decision, reward = aligned(decision=decision, reward=reward)
        entries = self._decisions.find(several(decision))
        outcome = self._state.learner.spec.outcome
        rewards = checked_rewards(reward, np.ones(len(entries)), outcome)
        self._state = self._state.rewarded(entries, rewards)
        self._decisions.close(entries, rewards)
        if entries:
            self._monitor.watch(self._state.learner)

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
        due = [entry.id for entry in waiting if moment is None or entry.time < moment]
        self.reward(due, [reward] * len(due))
        return len(due)

    @_locked
    def record(
        self,
        arm: Any,
        rewards: Any,
        trials: Any = 1,
        *,
        sum_of_squares: Any = None,
        context: Any = None,
        time: Any = None,
    ) -> None:
        """Learn from counts or from history: an arm's total reward in so many new trials.

        All but `time` may be lists or columns. These rows have no propensity, and are not logged.
        For rewards other than clicks, give `sum_of_squares` too: each trial's reward squared, and
        added up. Without it, noise is learned only from how rows differ.
        """
        moment, state = self._state.at(time)
        arm, rewards, trials, sum_of_squares, context = aligned(
            arm=arm, rewards=rewards, trials=trials, sum_of_squares=sum_of_squares, context=context
        )
        arms, counts = several(arm), numbers("trials", trials).ravel()
        contexts, unknown = context_rows(state.options.context, context)
        if {len(counts), len(contexts)} - {1, len(arms)} or ((counts < 0) | (counts % 1 > 0)).any():
            raise InputError(
                "Give one context and one whole number of trials, or one for each row."
            )
        counts, learner = np.broadcast_to(counts, len(arms)), state.learner
        totals = checked_rewards(rewards, counts, learner.spec.outcome)
        scatter: Any = UNKNOWN_SCATTER
        if sum_of_squares is not None:
            if not learner.learns_noise:
                raise InputError("This agent does not learn its noise; leave out sum_of_squares.")
            scatter = checked_scatter(sum_of_squares, totals, counts)
        self._state = state.recorded(arms, (totals, counts, scatter), contexts, moment)
        self._monitor.count(unknown, contexts, state.seen is None)
        if sum_of_squares is None and learner.learns_noise and (counts > 1).any():
            self._monitor.warn("totals", TOTALS_ALONE)
        if arms:
            self._monitor.watch(self._state.learner)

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

    def troubles(self) -> dict[str, int]:
        """Another name for `diagnostics`."""
        return self.diagnostics()

    @_locked
    def log(self, clear: bool = False) -> pd.DataFrame:
        """The rewarded decisions, as a table that `replay` reads. `clear` starts a new one."""
        state = self._state
        table = self._decisions.table(state.options.context.names, bool(state.clock.dates))
        if clear:
            self._decisions.rewarded.clear()
        return table

    @_locked
    def save(self, path: str | Path) -> None:
        """Write everything to one file. An interruption leaves the earlier file whole."""
        parts = self._state, self._decisions, self._monitor, self._describe
        saving.save(Path(path).expanduser(), *parts)

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        agent: Agent | None = None,
        model: Any = None,
        prior: ItemPrior | str | Path | None = None,
        describe: Describe | None = None,
    ) -> Self:
        """Carry on from a file, with the very decisions that would have followed without a break.

        The file holds no code, so an `agent`, a program as `model`, or a `describe` of your own
        must be given again. Give the `prior` only to add arms once its folder has moved.
        """
        describe = describe if prior is None else PriorDescriber.of(prior)
        loaded = cls.__new__(cls)
        loaded._open(*saving.load(Path(path).expanduser(), agent, describe, model))
        return loaded

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and name in inspect.signature(LiveAgent).parameters:
            raise InputError(f"{name} is fixed when the agent is made; make one with that setting.")
        super().__setattr__(name, value)

    @_locked
    def __getstate__(self) -> tuple[bytes, Agent, Describe | None, dict[str, Any]]:
        """The saved file's bytes, and what the file cannot hold, for `pickle` and `deepcopy`."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder) / "agent")
            own = {name: value for name, value in vars(self).items() if name[0] != "_"}
            return path.read_bytes(), self._state.learner.agent, self._describe, own

    def __setstate__(self, state: tuple[bytes, Agent, Describe | None, dict[str, Any]]) -> None:
        saved, agent, describe, own = state
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "agent").write_bytes(saved)
            self._open(*saving.load(path, agent, describe))
        vars(self).update(own)

    def __repr__(self) -> str:
        kind, decisions = type(self._state.learner.agent).__name__, self._decisions
        return (
            f"<LiveAgent: {kind}, {len(self.arms):,} arms, {decisions.made:,} decisions, "
            f"{len(decisions.waiting):,} waiting for a reward>"
        )
