"""A live agent's state if it allows for periods, positions, delays and returning users."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.agents.mixed import MixedEffects
from thompsonlab.errors import InputError
from thompsonlab.models.mixed_belief import Mixed, standard
from thompsonlab.models.observation.returning import Visitors
from thompsonlab.models.observation.rows import Journal
from thompsonlab.samplers.mixed.ledger import Structure
from thompsonlab.samplers.mixed.orders import with_orders
from thompsonlab.samplers.mixed.state import MixedState, Posterior
from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.inputs.records import Records
from thompsonlab.serving.inputs.schema import InputSchema, Offer
from thompsonlab.serving.inputs.tables import win_shares
from thompsonlab.serving.learning.drawing import WeightDraws
from thompsonlab.serving.learning.learner import Learner
from thompsonlab.serving.learning.observer import Observer, in_parts
from thompsonlab.serving.learning.options import Options
from thompsonlab.serving.learning.relay import Relay
from thompsonlab.serving.learning.slots import ArmSlots
from thompsonlab.serving.learning.state import LiveState, affordable, picked

CENTRED_DRAWS = 500  # so many draws are moved to have the mean, where that is known
RELAYED_SHARE = 0.25  # of the recent rows, which are new before another agent relearns them all


class ObservedState(NamedTuple):
    """As `LiveState`. Without a `relay`, the observation model's own posterior chooses.

    Attributes:
        turn: How many arms it has drawn.
        fits: How many times it has been fitted.
        held: The latest `WeightDraws`, by what they follow from.
    """

    observer: Observer
    turn: int
    relay: Relay | None
    options: Options
    arm_slots: ArmSlots
    clock: Clock
    items: np.ndarray
    draws: int
    schema: InputSchema
    seed: int
    fits: int
    held: dict[Any, WeightDraws]

    @classmethod
    def start(
        cls,
        options: Options,
        arm_slots: ArmSlots,
        clock: Clock,
        structure: Structure,
        seed: int,
        inner: LiveState | None,
    ) -> Self:
        """Before any data."""
        model = MixedState.start(structure, _present_items(options, arm_slots, structure))
        if inner and inner.schema.counts_orders:
            model = model.with_order_values()
        blocks = {arm: block for block, arm in enumerate(arm_slots.slots)}
        observer = Observer(model, blocks, Visitors(), Journal([]))
        return cls.of(
            observer,
            inner and Relay.start(inner, structure.size > 1),
            options,
            arm_slots,
            clock,
            seed,
        )

    @classmethod
    def of(
        cls,
        observer: Observer,
        relay: Relay | None,
        options: Options,
        arm_slots: ArmSlots,
        clock: Clock,
        seed: int,
        turn: int = 0,
        fits: int = 0,
    ) -> Self:
        """The state, with its schema and its arms' features worked out."""
        outcome = (relay.inner.schema if relay else observer.model.ledger.structure).outcome
        items = relay.inner.items if relay else options.items(arm_slots.descriptions)
        draws = relay.inner.draws if relay else options.decision_draws(None, len(items))
        takes = {"takes_late": True, "exposure": True, "learns_noise": outcome != "binary"}
        takes["counts_orders"] = observer.model.values is not None
        schema = options.schema(arm_slots, items, outcome=outcome, **takes)
        parts = options, arm_slots, clock, items, draws, schema
        return cls(observer, turn, relay, *parts, seed, fits, {})

    @property
    def learner(self) -> Learner | None:
        """Of the agent behind it, if there is one."""
        return self.relay and self.relay.inner.learner

    @property
    def agent(self) -> Agent | MixedEffects:
        """What chooses."""
        return self.relay.inner.agent if self.relay else MixedEffects()

    @property
    def seen(self) -> np.ndarray | None:
        """As for `LiveState`."""
        return self.relay and self.relay.inner.seen

    @property
    def posterior(self) -> Posterior:
        """Of the last fit."""
        return self.observer.model.posterior

    def belief(self) -> Mixed:
        """With a block for every slot."""
        blocks = np.zeros(len(self.items), int)
        for arm, slot in self.arm_slots.slots.items():
            blocks[slot] = self.observer.blocks[arm]
        return self.posterior.belief.of_arms(blocks)

    def current(self) -> Self:
        """Fitted to all that has happened, for a reader."""
        observer = self.observer
        stale = observer.fresh or observer.now != observer.model.ledger.now
        return self._refitted(merging=False) if stale else self

    def at(self, clock: Clock) -> Self:
        """The state once its clock has moved on to this one."""
        if clock is self.clock:
            return self
        observer = self.observer.at(clock, self.options.context)
        relay = self.relay and self.relay.both(lambda state: state.at(clock))
        return self._replace(clock=clock, relay=relay)._with(observer)

    def choosing(self, offer: Offer, context: np.ndarray) -> tuple[int, float, Self]:
        """An eligible arm's place, its propensity, and the next state."""
        if self.relay:
            place, propensity, inner = self.relay.inner.choosing(offer, context)
            return place, propensity, self._replace(relay=self.relay._replace(inner=inner))
        batch, use = divmod(self.turn, self.draws)
        if (draws := self.held.get(seed := (self.seed, self.fits, batch))) is None:
            self.held.clear()
            belief = self.belief(), self.posterior.units, self.options.context
            draws = self.held[seed] = WeightDraws(*belief, self.draws, seed)
        shares, cumulative = draws.shares(offer, context, offer.items is self.items)
        choice = picked(shares, cumulative, draws.uniforms[use], self.options.explore)
        return *choice, type(self)._make((self.observer, self.turn + 1, *self[2:]))

    def shares(self, offer: Offer, context: np.ndarray, draws: int) -> np.ndarray:
        """Each eligible arm's probability."""
        if self.relay:
            return self.relay.inner.shares(offer, context, draws)
        shares, explore = win_shares(self.drawn(offer, context, draws)), self.options.explore
        return (1 - explore) * shares + explore / len(shares)

    def drawn(self, offer: Offer, context: np.ndarray, draws: int, chain: int = 0) -> np.ndarray:
        """(draws, eligible) Posterior draws of the mean rewards."""
        if self.relay:
            return self.relay.inner.drawn(offer, context, draws, chain)
        units, split = self.posterior.units, self.items.shape[1] - 1
        items = standard(offer.items[offer.slots, :-1], units[:, :split])
        (user,) = standard(self.options.context.flagged(context)[None], units[:, split:])
        rng = np.random.default_rng([self.seed, self.turn, chain, 1])
        belief = self.belief().of_arms(offer.slots)
        drawn, centres = belief.draws(rng, items, user, affordable(draws, len(self.items)))
        exact = belief.link == "identity" and len(drawn) >= CENTRED_DRAWS
        return drawn - drawn.mean(0) + centres if exact else drawn

    def opened(self, entries: Sequence[LoggedDecision]) -> Self:
        """Once these decisions have been made. Each must be opened once, before its reward."""
        return self._with(self.observer.opened(entries))

    def rewarded(self, entries: Sequence[LoggedDecision], rewards: Sequence[float]) -> Self:
        """After these decisions' rewards. Those of expired ones are late."""
        state, before = self, [0.0 if entry.expired else math.nan for entry in entries]
        if self.relay:
            plain = not any(entry.expired or entry.repeat for entry in entries)
            plain &= not (self.schema.counts_orders and min(rewards, default=0) < 0)
            state = self._passing(lambda inner: inner.rewarded(entries, rewards), plain)
        return state._with(self.observer.closed(entries, before, rewards))

    def corrected(self, entries: Sequence[LoggedDecision], rewards: np.ndarray) -> Self:
        """With these rewards in place of the decisions' own. NaN takes one back."""
        before = [entry.reward for entry in entries]
        observer = self.observer.closed(entries, before, rewards.tolist())
        return self._passing(lambda inner: inner, False)._with(observer._replace(fresh=math.inf))

    def recorded(self, records: Records) -> Self:
        """After these counts, or rows of history."""
        state, context = self.at(records.clock), self.options.context
        late = ((records.trials == 0) & (records.rewards != 0)).any()
        state = state._passing(lambda inner: inner.recorded(records), not late)
        state = state._replace(observer=state.observer.flushed(context).after_a_call())
        rows = state.observer.totals(records, self.items[self.arm_slots.of(records.arms)], context)
        real, squares = records.trials > 0, records.sum_of_squares
        scatter = np.where(real, records.scatter, -1 if squares is None else np.abs(squares))
        low, high = self.posterior.usual
        counts = records.trials if records.orders is None else records.orders
        means = records.rewards / np.maximum(counts, 1)
        for part in in_parts(rows):
            observer = state.observer
            if records.orders is None:
                model = observer.model.recording(rows[part], scatter[part])
            else:
                model = with_orders(observer.model, rows[part], scatter[part], records.orders[part])
            urgent = (~real[part] | (means[part] < low) | (means[part] > high)).any()
            # A total can be of few trials and still turn the ranking. A relay has seen it already.
            urgent |= not self.relay and (records.trials[part] > 1).any()
            fresh = math.inf if urgent else observer.fresh + records.trials[part].sum()
            state = state._with(observer._replace(model=model, fresh=fresh))
        return state

    def adding(self, ids: Sequence[ArmId], descriptions: np.ndarray) -> Self:
        """The state with these arms, which start from what the others have taught."""
        arm_slots, _ = self.arm_slots.adding(ids, descriptions)
        relay = self.relay and self.relay.both(lambda state: state.adding(ids, descriptions))
        observer = self.observer.flushed(self.options.context)
        structure = observer.model.ledger.structure
        structure.require_fits(len(arm_slots.slots))
        present = np.array([observer.blocks[arm] for arm in self.arm_slots.slots], int)
        model, kept = observer.model.with_arms(len(ids), present)
        places = kept.cumsum() - 1
        blocks = {arm: int(places[block]) for arm, block in observer.blocks.items() if kept[block]}
        blocks |= {arm: block for block, arm in enumerate(ids, int(kept.sum()))}
        model = model._replace(items=_present_items(self.options, arm_slots, structure))
        observer = observer._replace(model=model, blocks=blocks)
        return self._again(observer, relay, arm_slots)._refitted()

    def retiring(self, ids: Sequence[ArmId]) -> Self:
        """The state once these arms are no longer offered."""
        relay = self.relay and self.relay.both(lambda state: state.retiring(ids))
        return self._again(self.observer, relay, self.arm_slots.retiring(ids))

    def reseeded(self, seed: int) -> Self:
        """With other randomness from here on."""
        relay = self.relay and self.relay.both(lambda state: state.reseeded(seed))
        return self._replace(seed=int(seed), relay=relay)

    def with_options(self, options: Options) -> Self:
        """With another share of even exploration."""
        relay = self.relay and self.relay.both(lambda state: state.with_options(options))
        return self._replace(options=options, relay=relay)

    def forget(self, user: str) -> None:
        """Drop what is kept of a user, in every version of the state."""
        self.observer.visitors.forget(user)

    def _again(self, observer: Observer, relay: Relay | None, arm_slots: ArmSlots) -> Self:
        counts = self.seed, self.turn, self.fits
        return self.of(observer, relay, self.options, arm_slots, self.clock, *counts)

    def _passing(self, change: Callable[[LiveState], LiveState], plain: bool) -> Self:
        return self._replace(relay=self.relay.passing(change, plain)) if self.relay else self

    def _with(self, observer: Observer) -> Self:
        """With this observer, and fitted again if that is due."""
        state, due = type(self)._make((observer, *self[1:])), observer.model.posterior.due
        if self.relay and self.relay.by_row:
            due = max(due, RELAYED_SHARE * len(observer.model.ledger.recent))
        return state._refitted() if observer.fresh >= due else state

    def _refitted(self, merging: bool = True) -> Self:
        observer, relay = self.observer.flushed(self.options.context), self.relay
        model = observer.model if self.clock.jump else observer.model.without_future()
        try:
            model, refit = model.refitted(merging)
        except np.linalg.LinAlgError as error:
            raise InputError("The model cannot be fitted to this feedback; check it.") from error
        if relay:
            slots = np.full(model.ledger.arms, -1)
            for arm, slot in (self.arm_slots.slots | self.arm_slots.retired).items():
                if arm in observer.blocks:
                    slots[observer.blocks[arm]] = slot
            rng = np.random.default_rng([self.seed, self.fits])
            relay = relay.following(refit, slots, rng)
        observer = observer._replace(model=model, fresh=0.0)
        return self._replace(observer=observer, relay=relay, fits=self.fits + 1, held={})


def _present_items(options: Options, arm_slots: ArmSlots, structure: Structure) -> np.ndarray:
    """The features that the model reads, of the arms on offer."""
    return options.items(arm_slots.descriptions)[list(arm_slots.slots.values()), -structure.items :]


AnyState = LiveState | ObservedState
