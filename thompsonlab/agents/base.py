"""The agent protocol, and the choice that ends nearly every decision."""

import abc
from collections.abc import Callable
from typing import Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.base import Arms, Feedback, Spec, is_current, same_as
from thompsonlab.models.exported import Export
from thompsonlab.samplers.base import Info, Sampler, State


class Agent(eqx.Module):
    """A policy that learns. Its float settings are traced, so tuning them never recompiles."""

    @property
    def uses_features(self) -> bool:
        """Whether a round's features can change the choice."""
        return True

    @property
    def uses_attributes(self) -> bool:
        """Whether an arm's own numbers are read as `Spec.attributes`, and not as features."""
        return not self.uses_features

    @property
    def needs_horizon(self) -> bool:
        """Whether it stops exploring by `Spec.horizon`, which a live user must then give."""
        return False

    @property
    def posterior(self) -> Sampler | None:
        """The sampler that reads this agent's state as a belief, if the agent acts on one."""
        return None

    @property
    def belief(self) -> Sampler | None:
        """The sampler that can read this agent's state, even if the agent never draws from it."""
        return self.posterior

    @property
    def double_precision(self) -> bool:
        """Whether it runs in double precision on real traffic."""
        return self.belief is not None and self.belief.double_precision

    @property
    def takes_missing(self) -> bool:
        """Whether a feature may be NaN."""
        return self.belief is not None and self.belief.takes_missing

    @property
    def learns_noise(self) -> bool:
        """Whether it reads `Feedback.scatter`."""
        return self.belief is not None and self.belief.learns_noise

    @abc.abstractmethod
    def init(self, key: Array, spec: Spec) -> State:
        """The state before any data. Refuses a problem that the agent does not fit."""

    @abc.abstractmethod
    def act(self, key: Array, state: State, arms: Arms) -> tuple[Array, State]:
        """Choose one of the available arms."""

    @abc.abstractmethod
    def update(self, state: State, feedback: Feedback) -> State:
        """Learn from rows of feedback."""

    def probabilities(
        self, key: Array, state: State, arms: Arms, draws: int
    ) -> tuple[Array, State]:
        """(arms,) How likely `act` is to choose each arm, and the state after one decision's work.

        By default an estimate, from `draws` tries. NaN reports the agent's failure.
        """
        keys = jax.random.split(key, draws)
        chosen, _ = jax.vmap(self.act, (0, None, None))(keys, state, arms)
        shares = jnp.zeros(len(arms.available)).at[chosen].add(1) / draws
        return jnp.where((chosen < 0).any(), jnp.nan, shares), self.act(keys[0], state, arms)[1]

    def diagnostics(self, state: State) -> Info:
        """How often each thing has gone wrong so far, under a name that a report can print."""
        return {}

    def export(self, key: Array, state: State, spec: Spec, arms: Arms | None) -> Export | None:
        """As `Sampler.export`, with the rule by which it scores arms. None if NumPy cannot."""
        return None

    @property
    def _export_is_current(self) -> bool:
        return is_current(self, "export", "act", "probabilities")


class SamplerAgent(Agent):
    """An agent that leaves all its learning to a sampler, and shares the sampler's state."""

    sampler: Sampler

    uses_features = same_as("sampler.uses_features")
    uses_attributes = same_as("sampler.uses_attributes")
    belief = same_as("sampler")

    def init(self, key: Array, spec: Spec) -> State:
        return self.sampler.init(key, spec)

    def update(self, state: State, feedback: Feedback) -> State:
        return self.sampler.observe(state, feedback)

    def diagnostics(self, state: State) -> Info:
        return self.sampler.diagnostics(state)


class PlainAgent(Protocol):
    """An ordinary mutable object that plays one run. Its arguments hold NumPy arrays.

    It is made afresh for each run by calling its class, or any function, with the problem's `Spec`
    and a `numpy.random.Generator`. If it sets `takes_times = True`, a study with delays tells it
    of each visit at once and of its reward when that comes, by `Feedback.timing`.
    """

    def act(self, arms: Arms) -> int:
        """Choose one of the available arms."""

    def update(self, feedback: Feedback) -> None:
        """Learn from rows of feedback."""


AgentFactory = Callable[[Spec, np.random.Generator], PlainAgent]
AnyAgent = Agent | AgentFactory


def shares_of(
    agent: Agent, key: Array, state: State, arms: Arms, draws: int
) -> tuple[Array, State]:
    """`agent.probabilities`, or their estimate if they describe only a parent class's `act`."""
    kind = type(agent) if is_current(agent, "probabilities", "act") else Agent
    return kind.probabilities(agent, key, state, arms, draws)


def highest(scores: Array) -> Array:
    """Which scores of each row share the first place.

    The compiler may work a score out twice, once with fused multiply-adds, so that it differs from
    its own maximum. Scores within rounding therefore tie, and one of them always leads.
    """
    scores = scores.astype(jnp.result_type(scores, float))
    top = scores.max(-1, keepdims=True)
    close = scores >= top * (1 - 2 * jnp.finfo(scores.dtype).eps * jnp.sign(top))
    return close | (jnp.arange(scores.shape[-1]) == scores.argmax(-1, keepdims=True))


def best_arm(key: Array, scores: Array, available: Array) -> Array:
    """The available arm with the highest score, ties broken at random.

    A NaN among the available scores gives -1, which the caller reports as the agent's failure.
    """
    scores = jnp.where(available, scores, -jnp.inf)
    tied = available & highest(scores)
    pick = jnp.floor(jax.random.uniform(key) * tied.sum())
    return jnp.where(jnp.isnan(scores).any(), -1, jnp.argmax(jnp.cumsum(tied) > pick))


def best_shares(scores: Array, available: Array) -> Array:
    """The probabilities with which `best_arm` chooses, for each row of scores. NaN if it fails."""
    scores = jnp.where(available, scores, -jnp.inf)
    tied = available & highest(scores)
    return jnp.where(jnp.isnan(scores).any(), jnp.nan, tied / tied.sum(-1, keepdims=True))
