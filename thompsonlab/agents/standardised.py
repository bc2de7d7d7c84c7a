"""Standard units for any agent whose prior was not made for the data's own."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent, shares_of
from thompsonlab.agents.ucb import UCB
from thompsonlab.models.base import (
    Arms,
    Feedback,
    Model,
    Spec,
    parts_of,
    same_as,
    uncrossed,
    uncrossed_size,
)
from thompsonlab.models.elementwise import lane_by_lane, largest_in_batch, ratio
from thompsonlab.models.exported import Export
from thompsonlab.models.regression.autoscaling import QuasiFamily
from thompsonlab.models.regression.families import Family
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.moments import RunningMoments
from thompsonlab.models.regression.units import Units
from thompsonlab.runtime.splitmix import SPLITMIX
from thompsonlab.samplers.base import Info, Sampler, State, still_finite

KEPT_ROWS, CHUNK = 4096, 256
SURPRISE = 4  # a value so many times as far out as any before calls for new units at once
WARM_UP = 20  # steps of a Markov chain that has started again


class DataSoFar(NamedTuple):
    """What the units are learned from: the moments of the first rows, and those rows.

    Attributes:
        features, rewards: The moments of each raw feature, and of each block's rewards.
        observations: As for `Units.of`.
        rows: (KEPT_ROWS, 4 + raw features) Each one's arm, rewards, trials, scatter and features.
        size: How many rows are kept.
        starts: (blocks,) Where each block's rows begin. Earlier ones were a retired arm's.
    """

    features: RunningMoments
    rewards: RunningMoments
    observations: Array
    rows: Array
    size: Array
    starts: Array


class StandardisedState(NamedTuple):
    """The inner agent's state, the units that it is in, and all that makes it again in others.

    Attributes:
        reaches: (raw features + 1,) The largest distance of each raw feature, and last of the
            reward, from its centre when the units were set.
        trials: How many trials the units were learned from.
        seed, spec: What the inner agent starts from. The seed is a key's raw data.
    """

    inner: State
    units: Units
    evidence: DataSoFar
    reaches: Array
    trials: Array
    seed: Array
    spec: Spec


class Standardised(Agent):
    """Show an agent centred features with an sd near 1, and an intercept, under a weak prior.

    A linear model also sees rewards whose sd is that of its noise. Other models have the prior of
    their intercept moved to the rewards' level. So no unit or origin of the data changes a choice.

    The units are learned from the first 4,096 rows. Whenever the trials have doubled, or a value
    lies far beyond all before it, the agent starts again from the rows so far, in new units.

    Attributes:
        agent: Any agent. Its `GaussianPrior`s are replaced.

    Examples:
        >>> model = tl.GLM(tl.Gaussian(), per_arm=True)
        >>> linear = tl.Standardised(tl.Thompson(tl.ConjugateLinear(model)))
        >>> agent = tl.LiveAgent(linear, ["a", "b"], outcome="real")
        >>> agent.record(["a", "b"] * 50, [1e9, 2e9, 1.2e9, 2.2e9] * 25)
        >>> (agent.beliefs()["mean"] / 1e9).round().tolist()
        [1.0, 2.0]
    """

    agent: Agent

    uses_features = same_as("agent.uses_features")
    uses_attributes = same_as("agent.uses_attributes")
    needs_horizon = same_as("agent.needs_horizon")
    double_precision = True  # raw numbers may differ only in their last digits
    takes_missing = True

    @property
    def posterior(self) -> Sampler | None:
        return None if self.agent.posterior is None else InOwnUnits(self)

    @property
    def belief(self) -> Sampler | None:
        return None if self.agent.belief is None else InOwnUnits(self)

    @property
    def learns_noise(self) -> bool:
        return self._linear or self.agent.learns_noise

    def init(self, key: Array, spec: Spec) -> StandardisedState:
        raw, blocks = uncrossed_size(spec), spec.arms if self._per_arm else 1
        moments = RunningMoments.none(raw), RunningMoments.none(blocks), jnp.zeros(())
        rows = jnp.zeros((KEPT_ROWS, 4 + raw)).at[:, 4:].set(jnp.nan)  # as a missing feature is
        evidence = DataSoFar(*moments, rows, jnp.int32(0), jnp.full(blocks, KEPT_ROWS, jnp.int32))
        seed = jax.random.bits(key, (2,), "uint32")
        spec = dataclasses.replace(spec, features=spec.features + (not spec.context))
        units, reaches, trials = self._units(evidence, spec)
        inner = self.under(units, spec).init(_key(seed), spec)
        return StandardisedState(inner, units, evidence, reaches, trials, seed, spec)

    def act(self, key: Array, state: StandardisedState, arms: Arms) -> tuple[Array, State]:
        agent = self.under(state.units, state.spec)
        arm, inner = agent.act(key, state.inner, standard_arms(state, arms))
        return arm, state._replace(inner=inner)

    def probabilities(
        self, key: Array, state: StandardisedState, arms: Arms, draws: int
    ) -> tuple[Array, State]:
        agent = self.under(state.units, state.spec)
        shares, inner = shares_of(agent, key, state.inner, standard_arms(state, arms), draws)
        return shares, state._replace(inner=inner)

    def update(self, state: StandardisedState, feedback: Feedback) -> StandardisedState:
        raw = _uncrossed(state, feedback.cleaned())
        state = state._replace(evidence=self._measured(state.evidence, raw))
        size, added = state.evidence.size, (raw.trials > 0).sum()
        doubled = state.evidence.rewards.weight.sum() >= 2 * state.trials
        far = _reaches(state.evidence, state.units, self._linear) > SURPRISE * state.reaches
        due = (doubled | far.any() | (size + added >= KEPT_ROWS)) & (size < KEPT_ROWS) & (added > 0)

        def restarted(carried: tuple[StandardisedState, Array]) -> tuple[StandardisedState, Array]:
            return lane_by_lane(_restarted_if, self, *carried), jnp.zeros_like(due)

        # A loop that runs once at most: a branch would copy the state at every update.
        state, _ = jax.lax.while_loop(lambda c: largest_in_batch(c[1]), restarted, (state, due))
        if self._linear:
            # Equal rewards are all 0 to the agent, so their unit can be set without a restart.
            units, reaches, _ = self._units(state.evidence, state.spec)
            equal = state.reaches[-1] == 0
            state = state._replace(
                units=state.units._replace(unit=jnp.where(equal, units.unit, state.units.unit)),
                reaches=state.reaches.at[-1].add(equal * reaches[-1]),
            )
        agent = self.under(state.units, state.spec)
        inner = agent.update(state.inner, state.units.rows(raw, state.spec.context))
        return state._replace(inner=inner, evidence=self._kept(state.evidence, raw))

    def diagnostics(self, state: StandardisedState) -> Info:
        return self.agent.diagnostics(state.inner)

    def export(
        self, key: Array, state: StandardisedState, spec: Spec, arms: Arms | None
    ) -> Export | None:
        agent, (centres, widths, zero, unit, *_) = self.under(state.units, state.spec), state.units
        export = agent.export(key, state.inner, state.spec, arms and standard_arms(state, arms))
        return export and export.converted(np.array([centres, widths]), float(zero), float(unit))

    def under(self, units: Units, spec: Spec) -> Agent:
        """The inner agent, with the prior that goes with these units."""
        mean = jnp.zeros(spec.features).at[-1].set(units.intercept)
        sd = jnp.ones(spec.features).at[-1].set(units.intercept_sd)

        def is_prior(part: Any) -> bool:
            return isinstance(part, GaussianPrior)

        def moved(part: Any) -> Any:
            if not is_prior(part):
                return part
            return eqx.tree_at(lambda prior: (prior.location, prior.spread), part, (mean, sd))

        return jax.tree.map(moved, self.agent, is_leaf=is_prior)

    @property
    def _per_arm(self) -> bool:
        return all(getattr(model, "per_arm", True) for model in parts_of(self.agent, Model))

    @property
    def _family(self) -> Family | None:
        return next(iter(parts_of(self.agent, Family)), None)

    @property
    def _noise_sd(self) -> Any:
        """The sd that the agent expects of a reward, if its rewards may be put in any unit."""
        if isinstance(self.agent, UCB):
            return 0.5
        return None if self._family is None else self._family.noise_scale

    @property
    def _linear(self) -> bool:
        return self._noise_sd is not None

    def _units(self, evidence: DataSoFar, spec: Spec) -> tuple[Units, Array, Array]:
        """The units that the data so far give, and the state's `reaches` and `trials` for them."""
        quasi = QuasiFamily.of("real") if self._linear else QuasiFamily.around(self._family)
        units = Units.of(quasi, self._noise_sd, *evidence[:3])
        return units, _reaches(evidence, units, self._linear), evidence.rewards.weight.sum()

    def _measured(self, evidence: DataSoFar, raw: Feedback) -> DataSoFar:
        """The evidence with these rows in its moments."""
        features, (scatter, observations) = raw.features, raw.spread()
        columns = jnp.broadcast_to(jnp.arange(features.shape[1]), features.shape)
        weights = raw.trials[:, None] * ~jnp.isnan(features)
        block, means = raw.arm.astype(int) * self._per_arm, ratio(raw.rewards, raw.trials)
        return evidence._replace(
            features=evidence.features.adding(columns, jnp.nan_to_num(features), weights),
            rewards=evidence.rewards.adding(block, means, raw.trials, scatter),
            observations=evidence.observations + observations.sum(),
        )

    def _kept(self, evidence: DataSoFar, raw: Feedback) -> DataSoFar:
        """The evidence with as many of these rows as there is room for."""
        real = raw.trials > 0
        places = jnp.where(real, evidence.size + real.cumsum() - 1, KEPT_ROWS).astype(jnp.int32)
        scatter = jnp.full(len(real), -1.0) if raw.scatter is None else raw.scatter
        rows = jnp.column_stack([raw.arm, raw.rewards, raw.trials, scatter, raw.features])
        return evidence._replace(
            rows=evidence.rows.at[places].set(rows, mode="drop"),
            size=jnp.minimum(evidence.size + real.sum(), KEPT_ROWS).astype(jnp.int32),
            starts=evidence.starts.at[raw.arm.astype(int) * self._per_arm].min(places),
        )


class InOwnUnits(Sampler):
    """A `Standardised` agent's belief, which takes raw features and gives raw mean rewards."""

    wrapper: Standardised

    uses_features = same_as("_own.uses_features")
    side_by_side = same_as("_own.side_by_side")
    quick_draws = same_as("_own.quick_draws")
    takes_steps = same_as("_own.takes_steps")
    is_chain = same_as("_own.is_chain")
    needs_shuffling = True  # so that the first rows of a sorted history represent all of it
    learns_scale = True

    def init(self, key: Array, spec: Spec) -> StandardisedState:
        return self.wrapper.init(key, spec)

    def observe(self, state: StandardisedState, feedback: Feedback) -> StandardisedState:
        return self.wrapper.update(state, feedback)

    def step(self, key: Array, state: StandardisedState) -> tuple[StandardisedState, Info]:
        inner, info = self.inner(state).step(key, state.inner)
        return state._replace(inner=inner), info

    def draw(self, key: Array, state: StandardisedState, arms: Arms) -> Array:
        drawn = self.inner(state).draw(key, state.inner, standard_arms(state, arms))
        return state.units.raw(drawn)

    def draws(self, key: Array, state: StandardisedState, arms: Arms, count: int) -> Array:
        drawn = self.inner(state).draws(key, state.inner, standard_arms(state, arms), count)
        return state.units.raw(drawn)

    def joint_draw(self, key: Array, state: StandardisedState, slates: Arms) -> Array:
        slates = jax.vmap(standard_arms, (None, 0))(state, slates)
        return state.units.raw(self.inner(state).joint_draw(key, state.inner, slates))

    def estimate(self, state: StandardisedState, arms: Arms) -> Array:
        return state.units.raw(self.inner(state).estimate(state.inner, standard_arms(state, arms)))

    def predict(self, state: StandardisedState, arms: Arms, arm: Array) -> Array:
        mean = self.inner(state).predict(state.inner, standard_arms(state, arms), arm)
        return state.units.raw(mean)

    def stayed_finite(
        self, before: StandardisedState, after: StandardisedState, feedback: Feedback
    ) -> Array:
        rows = standard_rows(after, feedback)
        finite = self.inner(after).stayed_finite(before.inner, after.inner, rows)
        return finite & still_finite(before.units, after.units)

    def fitted(self, state: StandardisedState, rows: Feedback, arms: int) -> Array:
        means = self.inner(state).fitted(state.inner, standard_rows(state, rows), arms)
        return state.units.raw(means)

    def reward_variance(self, state: StandardisedState, means: np.ndarray) -> np.ndarray | None:
        zero, unit = float(state.units.zero), float(state.units.unit)
        variances = self._own.reward_variance(state.inner, (means - zero) / unit)
        return None if variances is None else variances * unit**2

    def scale_unknown(self, state: StandardisedState) -> bool:
        return self.wrapper._linear and not np.asarray(state.reaches)[-1]

    def inner(self, state: StandardisedState) -> Sampler:
        """The sampler that reads `state.inner`, in standard units."""
        sampler = self.wrapper.under(state.units, state.spec).belief
        assert sampler is not None
        return sampler

    @property
    def _own(self) -> Sampler:
        assert self.wrapper.agent.belief is not None
        return self.wrapper.agent.belief


def standard_arms(state: StandardisedState, arms: Arms) -> Arms:
    """A round's arms, as the inner agent sees them."""
    context = state.spec.context
    return arms._replace(features=state.units.design(uncrossed(arms.features, context), context))


def standard_rows(state: StandardisedState, rows: Feedback) -> Feedback:
    """Rows of feedback, as the inner agent sees them."""
    return state.units.rows(_uncrossed(state, rows), state.spec.context)


def _uncrossed(state: StandardisedState, rows: Feedback) -> Feedback:
    return dataclasses.replace(rows, features=uncrossed(rows.features, state.spec.context))


def _key(seed: Array) -> Array:
    return jax.random.wrap_key_data(seed, impl=SPLITMIX)


def _reaches(evidence: DataSoFar, units: Units, linear: bool) -> Array:
    def reach(moments: RunningMoments, centre: Array) -> Array:
        return jnp.maximum(moments.high - centre, centre - moments.low).clip(0)

    rewards = reach(evidence.rewards.pooled(), units.zero) if linear else 0
    return jnp.append(reach(evidence.features, units.centres), rewards)


def _restarted_if(wrapper: Standardised, state: StandardisedState, due: Array) -> StandardisedState:
    return jax.lax.cond(due, lambda: _restarted(wrapper, state), lambda: state)


def _restarted(wrapper: Standardised, state: StandardisedState) -> StandardisedState:
    """The state in new units, with the inner agent made again from the rows that are kept."""
    evidence, spec, key = state.evidence, state.spec, _key(state.seed)
    # The barrier keeps XLA from working the units out twice, with different rounding.
    units, reaches, trials = jax.lax.optimization_barrier(wrapper._units(evidence, spec))
    agent = wrapper.under(units, spec)

    def learn(number: Array, inner: State) -> State:
        chunk = jax.lax.dynamic_slice_in_dim(evidence.rows, number * CHUNK, CHUNK)
        arm, rewards, counts, scatter = chunk[:, :4].T
        arm = arm.astype(jnp.int32)
        present = number * CHUNK + jnp.arange(CHUNK) >= evidence.starts[arm * wrapper._per_arm]
        rows = Feedback(arm, chunk[:, 4:], rewards, counts * present, spec.single, scatter)
        return agent.update(inner, units.rows(rows, spec.context))

    inner = jax.lax.fori_loop(0, -(-evidence.size // CHUNK), learn, agent.init(key, spec))
    if (sampler := agent.belief) is not None and sampler.takes_steps:
        key = jax.random.fold_in(key, evidence.size)
        inner = jax.lax.fori_loop(
            0, WARM_UP, lambda n, inner: sampler.step(jax.random.fold_in(key, n), inner)[0], inner
        )
    inner = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), inner, state.inner)
    return state._replace(inner=inner, units=units, reaches=reaches, trials=trials)
