"""A live agent's arms, beliefs and clock, as one value that each call replaces whole."""

import bisect
import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.data.features import with_ones
from thompsonlab.errors import InputError
from thompsonlab.models.base import crossed, parts_of
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.samplers.streaming.period_effects import MOST_ARMS, PeriodEffects
from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.inputs.records import Records
from thompsonlab.serving.inputs.schema import InputSchema, Offer
from thompsonlab.serving.learning import shapes
from thompsonlab.serving.learning.compiled import placed
from thompsonlab.serving.learning.feedback_rows import TRIALS, UNKNOWN_SCATTER, is_late, rows_of
from thompsonlab.serving.learning.learner import Learner, precision
from thompsonlab.serving.learning.options import Options
from thompsonlab.serving.learning.slots import ArmSlots

READING_CELLS = 5_000_000  # draws times arms at once
NO_POSTERIOR = "This agent has no posterior; read its probabilities() instead."


class LiveState(NamedTuple):
    """`items` and `on_device` hold the arms' side of the features, on the host and on the device.

    If the agent takes no missing number, `seen` holds the sum and the count of each of the
    context's numbers so far. `draws` is the number behind a decision. `unforgotten` holds the
    rows from before the clock's jump, and how many of them are left.
    """

    options: Options
    arm_slots: ArmSlots
    learner: Learner
    clock: Clock
    items: np.ndarray
    on_device: Array | np.ndarray
    seen: np.ndarray | None
    draws: int
    schema: InputSchema
    unforgotten: tuple[np.ndarray, int] | None = None

    @classmethod
    def of(
        cls,
        options: Options,
        arm_slots: ArmSlots,
        learner: Learner,
        clock: Clock,
        seen: np.ndarray | None,
    ) -> Self:
        """The state, with the arms' features worked out and sent to the device."""
        items = options.items(arm_slots.descriptions)
        with precision(learner.double):
            on_device = placed(items)
        draws = options.decision_draws(learner.agent.belief, len(items))
        schema = _schema(options, arm_slots, items, learner)
        return cls(options, arm_slots, learner, clock, items, on_device, seen, draws, schema)

    def at(self, clock: Clock) -> Self:
        """The state once its clock has moved on to this one."""
        if clock is self.clock:
            return self
        learner, now, held = self._with_periods(), self.clock.now, self.unforgotten
        if now is None or clock.now is None or learner.feedback is None or not learner.forgets:
            return self._replace(learner=learner, clock=clock)
        rows = learner.feedback.rows
        if self.clock.jump and self.clock.undoes(clock.now):
            now = self.clock.jump[0]
            if held is not None:
                rows = np.vstack([held[0], rows[held[1] :]])
                learner = learner.rebuilt(learner.spec, rows)
        if (keep := clock.keep(now)) < 1:
            learner = learner.forgetting(keep)
        assert learner.feedback is not None
        if clock.jump != self.clock.jump:
            held = clock.jump and (rows, learner.feedback.size)  # type: ignore[assignment]
        elif held is not None and keep < 1:  # the few rows since the jump may then be lost
            held = held[0], learner.feedback.size
        return self._replace(learner=learner, clock=clock, unforgotten=held)

    @property
    def agent(self) -> Agent:
        """What chooses."""
        return self.learner.agent

    @property
    def means(self) -> np.ndarray | None:
        """What replaces the context's missing numbers, if the agent takes none."""
        return None if self.seen is None else self.seen[0] / np.maximum(self.seen[1], 1)

    def asking(self, offer: Offer, context: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        """What a compiled method takes: the arms' features, the user's, and the available slots."""
        available = np.zeros(len(self.items), bool)
        available[offer.slots] = True
        items = self.on_device if offer.items is self.items else offer.items
        return items, self.options.context.flagged(context, self.means), available

    def current(self) -> Self:
        """For a reader. It is always up to date."""
        return self

    def choosing(self, offer: Offer, context: np.ndarray) -> tuple[int, float, Self]:
        """An eligible arm's place, its propensity, and the next state."""
        shares, uniform, learner = self._deciding(offer, context, self.draws)
        cumulative = list(itertools.accumulate(listed := shares.tolist()))
        choice = picked(listed, cumulative, uniform, self.options.explore)
        return *choice, self._replace(learner=learner)

    def shares(self, offer: Offer, context: np.ndarray, draws: int) -> np.ndarray:
        """Each eligible arm's probability."""
        shares = self._deciding(offer, context, affordable(draws, len(self.items)))[0]
        return (1 - self.options.explore) * shares + self.options.explore / len(shares)

    def drawn(self, offer: Offer, context: np.ndarray, draws: int, chain: int = 0) -> np.ndarray:
        """(draws, eligible) Posterior draws of the mean rewards. Each chain gives others."""
        if self.agent.belief is None:
            raise InputError(NO_POSTERIOR)
        learner = self.learner._replace(turn=self.learner.turn + chain)
        draws = affordable(draws, len(self.items))
        return learner.drawn(*self.asking(offer, context), draws=draws)[:, offer.slots]

    def opened(self, entries: Sequence[LoggedDecision]) -> Self:
        """Once these decisions have been made, which tells it nothing."""
        return self

    def rewarded(self, entries: Sequence[LoggedDecision], paid: Sequence[float]) -> Self:
        """After these decisions' rewards. Those of expired ones are late."""
        if not entries:
            return self
        slots, retired = self.arm_slots.slots, self.arm_slots.retired
        places = [slots.get(entry.arm, retired.get(entry.arm, -1)) for entry in entries]
        trials, rewards = np.array([[not entry.expired for entry in entries], paid], float)
        # An arm whose slot has been cleared can still inform weights that all arms share.
        if -1 in places and any(shapes.arm_axes(self.learner.agent, self.learner.spec)):
            trials, rewards = (part * np.not_equal(places, -1) for part in (trials, rewards))
        items = np.array([entry.item for entry in entries])
        contexts = np.array([entry.context for entry in entries])
        times = [entry.time for entry in entries]
        totals = rewards, trials, UNKNOWN_SCATTER, 1
        return self.learning([max(place, 0) for place in places], totals, items, contexts, times)

    def recorded(self, records: Records) -> Self:
        """After these counts, or rows of history."""
        slots, state = self.arm_slots.of(records.arms), self.at(records.clock)
        orders = 1 if records.orders is None else records.orders
        totals = records.rewards, records.trials, records.scatter, orders
        rows = slots, totals, self.items[slots], records.contexts, records.times
        return state.learning(*rows) if slots else state

    def adding(self, ids: Sequence[ArmId], descriptions: np.ndarray) -> Self:
        """The state once these arms have slots, in which they start from the prior."""
        arm_slots, kept = self.arm_slots.adding(ids, descriptions)
        learner, spec = self.learner, self.options.sized(self.learner.spec, arm_slots.descriptions)
        if spec.attributes is not None:
            kept[[arm_slots.slots[arm] for arm in ids]] = False
        if not kept.all():
            learner = learner.reshaped(spec, kept)
        return self.of(self.options, arm_slots, learner, self.clock, self.seen)

    def retiring(self, ids: Sequence[ArmId]) -> Self:
        """The state once these arms are no longer offered."""
        arm_slots = self.arm_slots.retiring(ids)
        schema = _schema(self.options, arm_slots, self.items, self.learner)
        return self._replace(arm_slots=arm_slots, schema=schema)

    def reseeded(self, seed: int) -> Self:
        """With other randomness from here on."""
        return self._replace(learner=self.learner.reseeded(seed))

    def with_options(self, options: Options) -> Self:
        """With another share of even exploration."""
        return self._replace(options=options)

    def forget(self, user: str) -> None:
        """It keeps nothing under a user's id."""

    def _deciding(
        self, offer: Offer, context: np.ndarray, draws: int
    ) -> tuple[np.ndarray, float, Learner]:
        shares, uniform, learner = self.learner.deciding(*self.asking(offer, context), draws=draws)
        shares = shares[offer.slots]
        if not abs((total := math.fsum(shares.tolist())) - 1) < 0.01:
            raise FloatingPointError("The agent had a score of NaN; rescale the features.")
        return shares / total, uniform, learner

    def _with_periods(self) -> Learner:
        """The learner, changed to period-ts if `period_effect` asks for that."""
        due = self.options.period_effect and self.schema.takes_late and not self.learner.takes_times
        return _as_period_ts(self.learner) if due else self.learner

    def learning(self, slots: Any, totals: Any, items: Any, contexts: Any, times: Any) -> Self:
        """After these rows. `totals` are as `rows_of` takes them."""
        state = self
        if self.seen is not None:
            known = ~np.isnan(contexts)
            added = np.where(known, contexts, 0).sum(0), known.sum(0)
            state = self._replace(seen=np.add(self.seen, added))
        users = with_ones(self.options.context.flagged(contexts, state.means))
        now = math.nan if self.clock.now is None else self.clock.now
        rows = rows_of(slots, np.asarray(crossed(items, users)), totals, times, now)
        keep, real = self.clock.keep(times), rows[:, TRIALS] > 0
        if np.count_nonzero(real) < len(rows):
            if (late := is_late(rows)).any():
                state, real = state._replace(learner=self._with_periods()), real | late
            rows, keep = rows[real], None if keep is None else keep[real]
        return state._replace(learner=state.learner.learning(rows, keep))


def affordable(draws: int, slots: int) -> int:
    """So many draws, or as many as fit in memory."""
    return max(1, min(int(draws), READING_CELLS // slots))


def picked(
    shares: list[float], cumulative: list[float], uniform: float, explore: float
) -> tuple[int, float]:
    """A place and its probability, once `explore` of the traffic has been spread evenly."""
    if explore:
        shares = [(1 - explore) * share + explore / len(shares) for share in shares]
        cumulative = list(itertools.accumulate(shares))
    place = bisect.bisect_right(cumulative, uniform * cumulative[-1])
    return place, min(shares[place], 1.0)


def _schema(options: Options, slots: ArmSlots, items: np.ndarray, learner: Learner) -> InputSchema:
    """What the agent accepts. It allows for a change to period-ts, so only the arms alter it."""
    periods, outcome = options.period_effect and len(items) <= MOST_ARMS, learner.spec.outcome
    family = next(iter(parts_of(learner.agent.belief, Categorical)), None)
    return options.schema(
        slots,
        items,
        outcome=outcome,
        values=family and family.values,
        takes_late=learner.takes_times or periods,
        learns_noise=learner.learns_noise or (periods and outcome != "binary"),
        counts_orders=getattr(learner.agent.belief, "counts_orders", False),
    )


def _as_period_ts(learner: Learner) -> Learner:
    """A learner of period-ts, for which all that this one has seen is one period."""
    assert isinstance(learner.agent, Thompson)
    agent = Thompson(PeriodEffects(), learner.agent.scale)
    spec = dataclasses.replace(learner.spec, single=False, attributes=None)
    changed = Learner.start(agent, spec, learner.seed, True, learner.forgets)
    if learner.feedback is None:
        rewards, trials, scatter = learner.agent.sampler.totals(learner.state)
        rows = rows_of(range(len(trials)), np.ones((1, 1)), (rewards, trials, scatter, 1))
        rows = rows[trials > 0]
    else:
        rows = learner.feedback.rows
    return changed._replace(turn=learner.turn).learning(rows)
