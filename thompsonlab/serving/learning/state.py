"""A live agent's arms, beliefs and clock, as one value that each call replaces whole."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jax import Array

from thompsonlab.data.features import as_pandas
from thompsonlab.errors import InputError
from thompsonlab.models.base import crossed
from thompsonlab.runtime.forks import refuse_if_forked
from thompsonlab.samplers.streaming.period_effects import MOST_ARMS
from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.contexts import completed, one_user
from thompsonlab.serving.inputs.features import (
    ArmId,
    require_offer,
    rows_by_label,
    with_features,
    with_ones,
)
from thompsonlab.serving.inputs.tables import beliefs_table
from thompsonlab.serving.learning import shapes
from thompsonlab.serving.learning.compiled import placed
from thompsonlab.serving.learning.feedback_rows import (
    FEATURES,
    KNOWN,
    ORDERS,
    REWARDS,
    SCATTER,
    SLOT,
    TRIALS,
    UNKNOWN_SCATTER,
    VISITED,
)
from thompsonlab.serving.learning.learner import Learner, precision
from thompsonlab.serving.learning.options import Options
from thompsonlab.serving.learning.period_effect import with_periods
from thompsonlab.serving.learning.slots import ArmSlots

READING_CELLS = 5_000_000  # draws times arms at once


class Offer(NamedTuple):
    """The eligible arms' ids and slots, and every slot's features on the host and as sent."""

    ids: tuple[ArmId, ...]
    slots: np.ndarray
    items: np.ndarray
    sent: Array | np.ndarray

    def arms(self, context: np.ndarray, slots: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        """What a compiled method takes, with these slots available."""
        available = np.zeros(len(self.items), bool)
        available[slots] = True
        return self.sent, context, available


class LiveState(NamedTuple):
    """`items` and `sent` hold the arms' side of the features, on the host and on the device.

    If the agent takes no missing number, `seen` holds the sum and the count of each of the
    context's numbers so far. `draws` is the number behind a decision.
    """

    options: Options
    arm_slots: ArmSlots
    learner: Learner
    clock: Clock
    items: np.ndarray
    sent: Array | np.ndarray
    seen: np.ndarray | None
    draws: int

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
            sent = items if learner.scaling is not None and items.shape[1] > 1 else placed(items)
        draws = options.decision_draws(learner.agent, len(items))
        return cls(options, arm_slots, learner, clock, items, sent, seen, draws)

    def at(self, time: Any, any_jump: bool = False) -> tuple[float, Self]:
        """The time as a number, and the state once the clock has reached it."""
        moment, clock = self.clock.read(time)
        if not any_jump:
            self.clock.refuse_jump(moment)
        if clock is self.clock:
            return moment, self
        keep, learner = (
            None if self.clock.now is None else clock.keep(self.clock.now),
            self._timed(),
        )
        learner = learner if keep is None or keep == 1 else learner.forgetting(keep)
        return moment, self._replace(learner=learner, clock=clock)

    @property
    def takes_late(self) -> bool:
        """Whether a reward may follow its visit."""
        return self.learner.takes_times or (
            self.options.period_effect and len(self.items) <= MOST_ARMS
        )

    @property
    def means(self) -> np.ndarray | None:
        """What stands in for the context's missing numbers, if the agent takes none."""
        return None if self.seen is None else self.seen[0] / np.maximum(self.seen[1], 1)

    def completed(self, contexts: np.ndarray) -> np.ndarray:
        """Contexts as the agent takes them."""
        return completed(self.options.context, self.means, contexts)

    def offer(self, eligible: Any, features: Any) -> Offer:
        """The arms on offer, with these features in place of their own."""
        ids, slots = self.arm_slots.find(eligible)
        if not ids or eligible is not None:
            require_offer(ids)
        if features is None:
            return Offer(ids, slots, self.items, self.sent)
        if isinstance(features := as_pandas(features), pd.DataFrame):
            rows = rows_by_label(features, ids)
            features = self.options.descriptions(rows.rename(columns=str), None)
        items = with_features(self.items, slots, features)
        return Offer(ids, slots, items, items)

    def choosing(
        self, offer: Offer, context: np.ndarray, above: Sequence[ArmId]
    ) -> tuple[ArmId, float, np.ndarray, Self]:
        """An arm not among those above, its propensity and its features."""
        places = np.arange(len(offer.ids))
        if above:
            places = places[~np.isin(offer.slots, self.arm_slots.find(above)[1])]
        slots = offer.slots[places]
        draws = self.draws
        arms = offer.arms(self.completed(context), slots)
        shares, uniform, learner = self.learner.deciding(*arms, draws=draws)
        shares = self._explored(shares[slots])
        passed = shares.cumsum()
        pick = passed.searchsorted(uniform * passed[-1], "right")
        arm, item = offer.ids[places[pick]], offer.items[slots[pick]].copy()
        return arm, min(float(shares[pick]), 1.0), item, self._replace(learner=learner)

    def rewarded(self, entries: Sequence[LoggedDecision], rewards: np.ndarray) -> Self:
        """After these decisions' rewards. Those of expired ones are late."""
        if not entries:
            return self
        slots, retired = self.arm_slots.slots, self.arm_slots.retired
        places = [slots.get(entry.arm, retired.get(entry.arm, -1)) for entry in entries]
        trials = np.array([not entry.expired for entry in entries], float)
        # An arm whose slot has been cleared can still inform weights that all arms share.
        if -1 in places and any(shapes.arm_axes(self.learner.agent, self.learner.spec)):
            trials, rewards = (part * np.not_equal(places, -1) for part in (trials, rewards))
        items = np.array([entry.item for entry in entries])
        contexts = np.array([entry.context for entry in entries])
        times = [entry.time for entry in entries]
        totals = rewards, trials, UNKNOWN_SCATTER, 1
        return self._learning([max(place, 0) for place in places], totals, items, contexts, times)

    def recorded(
        self, arms: Any, totals: tuple[Any, ...], contexts: np.ndarray, times: np.ndarray
    ) -> Self:
        """After rows whose `totals` are their rewards, trials, scatter and orders."""
        _, slots = self.arm_slots.find(arms, retired=True)
        return self._learning(slots, totals, self.items[slots], contexts, times) if arms else self

    def adding(self, ids: Sequence[ArmId], descriptions: np.ndarray) -> Self:
        """The state once these arms have slots, in which they start from the prior."""
        if descriptions.shape != (len(ids), self.arm_slots.descriptions.shape[1]):
            raise InputError("These arms are described otherwise than the first; do so alike.")
        arm_slots, stands = self.arm_slots.adding(ids, descriptions)
        learner, spec = self.learner, self.options.sized(self.learner.spec, arm_slots.descriptions)
        if spec.attributes is not None:
            stands[arm_slots.find(ids)[1]] = False
        if not stands.all():
            learner = learner.reshaped(spec, stands)
        return self.of(self.options, arm_slots, learner, self.clock, self.seen)

    def probabilities(self, context: Any, eligible: Any, features: Any, draws: int) -> pd.Series:
        """Each eligible arm's probability of being chosen."""
        offer, index, arms, draws = self.reading(context, eligible, features, draws)
        shares = self.learner.deciding(*arms, draws=draws)[0][offer.slots]
        return pd.Series(self._explored(shares), index, name="probability")

    def beliefs(
        self, context: Any, eligible: Any, features: Any, level: float, draws: int
    ) -> pd.DataFrame:
        """Each eligible arm's posterior."""
        if self.learner.agent.belief is None:
            raise InputError("This agent has no posterior; read its probabilities() instead.")
        offer, index, arms, draws = self.reading(context, eligible, features, draws)
        return beliefs_table(self.learner.drawn(*arms, draws=draws)[:, offer.slots], index, level)

    def reading(
        self, context: Any, eligible: Any, features: Any, draws: int
    ) -> tuple[Offer, pd.Index, tuple[Any, ...], int]:
        """The offer, its ids, what the learner is to be asked, and the draws that it can afford."""
        refuse_if_forked()
        offer = self.offer(eligible, features)
        arms = offer.arms(
            self.completed(one_user(self.options.context, context)[0][0]), offer.slots
        )
        affordable = max(1, min(int(draws), READING_CELLS // len(self.items)))
        return offer, pd.Index(offer.ids, name="arm"), arms, affordable

    def _timed(self) -> Learner:
        """The learner, made period-ts if it is to be."""
        due = self.options.period_effect and self.takes_late and not self.learner.takes_times
        return with_periods(self.learner) if due else self.learner

    def _explored(self, shares: np.ndarray) -> np.ndarray:
        explore, total = self.options.explore, math.fsum(shares.tolist())
        if not abs(total - 1) < 0.01:
            raise FloatingPointError("The agent had a score of NaN; rescale the features.")
        shares = shares * ((1 - explore) / total)
        return shares + explore / len(shares) if explore else shares

    def _learning(self, slots: Any, totals: Any, items: Any, contexts: Any, times: Any) -> Self:
        rows = np.empty((len(slots), FEATURES.start + self.learner.spec.features))
        rows[:, REWARDS], rows[:, TRIALS], rows[:, SCATTER], rows[:, ORDERS] = totals
        rows[:, SLOT], rows[:, VISITED] = slots, times
        rows[:, KNOWN] = math.nan if self.clock.now is None else self.clock.now
        state = self
        if self.seen is not None:
            known = ~np.isnan(contexts)
            added = np.where(known, contexts, 0).sum(0), known.sum(0)
            state = self._replace(seen=np.add(self.seen, added))
        rows[:, FEATURES] = crossed(items, with_ones(state.completed(contexts)))
        keep, real = self.clock.keep(times), rows[:, TRIALS] > 0
        if np.count_nonzero(real) < len(rows):
            if (late := ~real & (rows[:, REWARDS] != 0)).any():
                state, real = state._replace(learner=self._timed()), real | late
            rows, keep = rows[real], None if keep is None else keep[real]
        learner = state.learner.learning(rows, keep)
        return state._replace(learner=learner)
