"""The back end that keeps any agent in this process, for real traffic."""

import dataclasses
import inspect
import math
import secrets
import threading
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from thompsonlab.agents.base import Agent
from thompsonlab.agents.mixed import MixedEffects
from thompsonlab.agents.standardised import Standardised
from thompsonlab.errors import InputError, require_range, warn
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.observation.delays import Unrewarded
from thompsonlab.models.outcomes import Outcome
from thompsonlab.runtime.forks import refuse_if_forked
from thompsonlab.serving.decision import LoggedDecision, user_at
from thompsonlab.serving.decision_log import DecisionLog
from thompsonlab.serving.files.saving import Parts, loaded, saved
from thompsonlab.serving.files.shared_file import SharedFile
from thompsonlab.serving.front import UNTIMED, FrontEnd, Pick
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.contexts import Declaration, declared
from thompsonlab.serving.inputs.features import ArmId, require_new
from thompsonlab.serving.inputs.priors import PriorDescriber
from thompsonlab.serving.inputs.records import Records
from thompsonlab.serving.inputs.schema import Offer
from thompsonlab.serving.inputs.tables import arm_table
from thompsonlab.serving.inputs.visits import Visit, Visits
from thompsonlab.serving.learning.observed import AnyState, ObservedState
from thompsonlab.serving.learning.options import Describe, Options, arm_features
from thompsonlab.serving.learning.posterior import posterior_of
from thompsonlab.serving.learning.slots import ArmSlots
from thompsonlab.serving.learning.starting import Observing, first_state
from thompsonlab.serving.log_table import LACKS_ZEROS, log_table
from thompsonlab.serving.monitoring.assumptions import TOTALS_ALONE
from thompsonlab.serving.monitoring.findings import caveats, diagnostics, omits_zeros, visibility
from thompsonlab.serving.monitoring.monitor import Monitor
from thompsonlab.serving.policy.exporting import exported
from thompsonlab.serving.policy.frozen import Frozen
from thompsonlab.serving.policy.policy import MOST_DRAWS

USUAL_HORIZON = 10_000  # in the spec of an agent that does not need one


class LiveAgent(FrontEnd[AnyState]):
    """Chooses arms and learns from their rewards. `thompsonlab.live` makes one by name.

    Threads may share it, and a call that raises `InputError` has changed nothing.

    Args:
        agent: Any `Agent`, such as the winner of a comparison, or `MixedEffects`.
        arms: A list of ids, which are strings or whole numbers. With features: a dict from id to
            numbers, a DataFrame indexed by id, or a matrix whose rows are arms 0, 1 and so on.
        context: What each call will say of the user: a sample DataFrame, a count of numbers, their
            names, or a dict from names to `float`, to lists of categories, or to `str` for
            categories that are too many to list.
        autoscale: Show the agent features and rewards in standard units, under a weak prior.
        outcome: The kind of reward. By default, the widest that the agent takes.
        half_life: The time, a number or a timedelta, in which half of the data is forgotten.
        exposure: Allow for periods, positions, delays and returning users, and take corrections.
            It is on for the defaults, auto, period-ts, revenue-ts and discounted-ts.
        period_effect: Compare arms within periods once times are given, so that a cycle which all
            arms share fools no one. By default, wherever there is `exposure`.
        unrewarded: What a decision is that goes on waiting: "zero" or "unknown". By default it is
            learned from how rewards are reported.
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
        agent: Agent | MixedEffects,
        arms: Any,
        *,
        context: Declaration = 0,
        autoscale: bool = False,
        outcome: Outcome | None = None,
        half_life: Any = None,
        exposure: bool | None = None,
        period_effect: bool | None = None,
        unrewarded: Unrewarded | None = None,
        explore: float = 0.0,
        draws: int | None = None,
        horizon: int | None = None,
        keep_waiting: int = 100_000,
        keep_log: int = 10_000,
        describe: Describe | None = None,
        seed: int | None = None,
    ) -> None:
        refuse_if_forked()
        if not isinstance(agent, Agent | MixedEffects):
            raise InputError("LiveAgent wraps an Agent; to make one by name, use thompsonlab.live.")
        if autoscale and not isinstance(agent, Standardised | MixedEffects):
            agent = Standardised(agent)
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
        require_new(table.index)
        as_features = not agent.uses_attributes and describe is None
        draws = None if draws is None else int(draws)
        flags = users.with_spare_flags().flags if agent.takes_missing else ()
        users = dataclasses.replace(users, flags=flags)
        own = arm_features(table) if as_features else None
        options = Options(users, list(table.columns), as_features, float(explore), draws, own)
        descriptions = options.descriptions(table, describe)
        arm_slots, _ = ArmSlots({}, {}, descriptions[:0]).adding(list(table.index), descriptions)
        seed = secrets.randbits(32) if seed is None else seed
        require_range("seed", seed, 0, 2**63 - 1)
        settings = Observing(exposure, period_effect, unrewarded), outcome, int(horizon), int(seed)
        state = first_state(agent, options, arm_slots, clock, *settings)
        if users.columns and not agent.uses_features:
            warnings.warn("This agent ignores the context, which is only logged.", stacklevel=2)
        decisions = DecisionLog(int(keep_waiting), int(keep_log))
        self._open(Parts(state, decisions, Monitor({}, {}), describe))

    def _open(self, parts: Parts, file: SharedFile | None = None) -> Self:
        self._state, self._decisions, self._monitor, self._describe = parts
        self._file, self._lock = file or SharedFile(), threading.RLock()
        return self

    @property
    def _parts(self) -> Parts:
        return Parts(self._state, self._decisions, self._monitor, self._describe)

    def to_arviz(self, context: Any = None, *, draws: int = 1000) -> Any:
        """Draws for ArviZ: each arm's `mean_reward` for this user, and the model's variables."""
        state, _, row = self._reading(context, None, None, draws)
        return posterior_of(state, row, draws)

    def diagnostics(self) -> dict[str, int]:
        """How often each thing has gone wrong, such as a fit that did not converge."""
        return diagnostics(self._latest()) | self._monitor.counts

    def log(self, clear: bool = False) -> pd.DataFrame:
        """The rewarded decisions, as a table that `replay` reads. `clear` starts a new one."""
        with self._guard():
            state, rewarded = self._state, self._decisions.rewarded
            entries = sorted(rewarded.values(), key=lambda entry: entry.serial)
            table = log_table(entries, state.options.context.names, bool(state.clock.dates))
            if (waiting := len(self._decisions.waiting)) > len(entries) and omits_zeros(state):
                warn(LACKS_ZEROS.format(waiting))
            if clear:
                rewarded.clear()
        return table

    def save(self, path: str | Path) -> None:
        """Write everything to one file. An interruption leaves the earlier file whole."""
        with self._guard():
            self._file.write(Path(path).expanduser(), saved(self._parts))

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
            parts = parts._replace(state=parts.state.with_options(options))
        if seed is not None:
            require_range("seed", seed, 0, 2**63 - 1)
            parts = parts._replace(state=parts.state.reseeded(seed))
        return cls.__new__(cls)._open(parts, file)

    def __getstate__(self) -> tuple[bytes, Any, Describe | None, dict[str, Any]]:
        """The saved file's bytes, and what the file cannot hold, for `pickle` and `deepcopy`."""
        own = {name: value for name, value in vars(self).items() if name[0] != "_"}
        with self._guard():
            return saved(self._parts), self._state.agent, self._describe, own

    def __setstate__(self, state: tuple[bytes, Any, Describe | None, dict[str, Any]]) -> None:
        data, agent, describe, own = state
        self._open(loaded(data, "the pickle", agent, describe))
        vars(self).update(own)

    def __repr__(self) -> str:
        kind, decisions = type(self._state.agent).__name__, self._decisions
        return (
            f"<LiveAgent: {kind}, {len(self.arms):,} arms, {decisions.count:,} "
            f"decisions, {len(decisions.waiting):,} waiting for a reward>"
        )

    def _guard(self) -> AbstractContextManager[Any]:
        refuse_if_forked()
        return self._lock

    def _view(self) -> AnyState:
        return self._state

    def _latest(self) -> AnyState:
        with self._guard():
            return self._state.current()

    def _pick(self, state: AnyState, visit: Visit, offer: Offer, position: int) -> Pick[AnyState]:
        if self._file.source is not None and self._file.taken():
            state = state.reseeded(secrets.randbits(32))
        state, log = state.at(visit.clock), self._decisions
        user = None if visit.user is None else user_at(visit.user, position)
        earlier = None if user is None else log.users.get(user)
        if repeat := earlier is not None and earlier in offer.ids:
            arm, propensity = earlier, 1.0
        else:
            place, propensity, state = state.choosing(offer, visit.context)
            arm = offer.ids[place]
        assert arm is not None
        if user is not None and earlier not in state.schema.slots:
            log.users[user] = arm
        log.made += 1
        return state, (log.made - 1, arm, propensity), repeat

    def _keep(self, state: AnyState, entries: list[LoggedDecision], visits: Visits) -> None:
        entries = self._decisions.numbered(entries, state.clock.now)
        self._state = state.opened(entries)
        self._decisions.open(entries)
        if visits.contexts.size:
            self._monitor.count(visits.unknown, visits.contexts, state.seen is None)

    def _reward(
        self, state: AnyState, ids: list[int], rewards: list[float], time: float, clock: Clock
    ) -> None:
        entries = self._decisions.find(ids, state.schema.takes_late)
        self._close(state.at(clock), entries, rewards, expiring=False)

    def _correct(self, state: AnyState, ids: list[int], rewards: np.ndarray) -> None:
        assert isinstance(state, ObservedState)
        entries = self._decisions.logged(ids)
        self._state = state.corrected(entries, rewards)
        self._decisions.correct(entries, rewards)
        self._monitor.watch(self._state)

    def _expire(
        self, state: AnyState, before: float | None, dates: bool | None, reward: float
    ) -> int:
        waiting = self._decisions.waiting.values()
        if before is not None and any(math.isnan(entry.time) for entry in waiting):
            raise InputError(UNTIMED)
        due = [entry for entry in waiting if before is None or entry.time < before]
        self._close(state, due, [reward] * len(due), expiring=True)
        return len(due)

    def _close(
        self, state: AnyState, entries: list[LoggedDecision], rewards: list[float], expiring: bool
    ) -> None:
        self._state = state.rewarded(entries, rewards)
        self._decisions.close(entries, rewards, state.clock.now, expiring)
        if entries:
            self._monitor.watch(self._state, expiring * len(entries))

    def _record(self, state: AnyState, records: Records) -> None:
        self._state = state = state.recorded(records)
        self._monitor.count(records.unknown, records.contexts, state.seen is None)
        totals_alone = records.sum_of_squares is None and records.orders is None
        learns_noise = (state.learner or state.schema).learns_noise
        if totals_alone and learns_noise and (records.trials > 1).any():
            self._monitor.warn("totals", TOTALS_ALONE)
        if records.arms:
            self._monitor.watch(state)

    def _add(self, table: pd.DataFrame) -> None:
        descriptions = self._state.options.descriptions(table, self._describe)
        self._state = self._state.adding(list(table.index), descriptions)

    def _retire(self, arms: Sequence[ArmId]) -> None:
        self._state = self._state.retiring(arms)

    def _advance(self, state: AnyState, time: float, clock: Clock) -> None:
        self._state = state.at(clock)

    def _forget(self, user: str) -> int:
        self._state.forget(user)
        return self._decisions.forget(user)

    def _shares(self, state: AnyState, offer: Offer, context: np.ndarray, draws: int) -> Any:
        return state.shares(offer, context, draws)

    def _drawn(self, state: AnyState, offer: Offer, context: np.ndarray, draws: int) -> np.ndarray:
        return state.drawn(offer, context, draws)

    def _warnings(self, state: AnyState) -> list[str]:
        with self._lock:
            self._monitor.report(state)
            if self._state.learner is not None:
                self._monitor.check(self._state.learner)
            return [*self._monitor.warned.values(), *caveats(state)]

    def _visibility(self, state: AnyState) -> list[list[float]]:
        return visibility(state)

    def _exported(self) -> Frozen:
        return exported(self._parts)


def _fixed(name: str) -> property:
    """A setting that cannot be assigned, as doing so would change nothing."""

    def absent(agent: LiveAgent) -> None:
        raise AttributeError(name)

    def refuse(agent: LiveAgent, value: Any) -> None:
        raise InputError(f"{name} is fixed when the agent is made; make one with that setting.")

    return property(getattr(getattr(LiveAgent, name, None), "fget", absent), refuse)


for _setting in inspect.signature(LiveAgent).parameters:
    setattr(LiveAgent, _setting, _fixed(_setting))
