"""The sampler protocol: given what has been seen, draw a plausible mean reward for each arm."""

import abc
from typing import Any

import equinox as eqx
import jax
from jax import Array

from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.programs.program import Program, SizedProgram, as_model

State = Any  # a pytree of arrays whose shapes never change
Info = dict[str, Array]  # a step's diagnostics, such as "diverged" or "converged"


class Sampler(eqx.Module):
    """A belief about the arms. Its state holds what it must remember of the data."""

    @property
    def uses_features(self) -> bool:
        """Whether a round's features can change the draws."""
        return True

    @property
    def uses_attributes(self) -> bool:
        """Whether an arm's own numbers are read as `Spec.attributes`, and not as features."""
        return not self.uses_features

    @property
    def needs_horizon(self) -> bool:
        """Whether the draws stop exploring once `Spec.horizon` is reached."""
        return False

    @property
    def double_precision(self) -> bool:
        """Whether it runs in double precision live, as it must if its sums grow without end."""
        return False

    @property
    def learns_noise(self) -> bool:
        """Whether it reads `Feedback.scatter`."""
        return False

    @property
    def takes_missing(self) -> bool:
        """Whether a feature may be NaN."""
        return False

    @property
    def takes_times(self) -> bool:
        """Whether it reads `Feedback.timing`, and so takes rewards after their visits."""
        return False

    @property
    def counts_orders(self) -> bool:
        """Whether it needs `Feedback.orders` for rows of several trials."""
        return False

    @property
    def side_by_side(self) -> bool:
        """Whether simulated runs gain from moving together. Those with a large state do not."""
        return True

    @property
    def quick_draws(self) -> int:
        """How many draws one live decision can afford."""
        return 64

    @abc.abstractmethod
    def init(self, key: Array, spec: Spec) -> State:
        """The state before any data. Refuses a problem that the sampler does not fit."""

    @abc.abstractmethod
    def observe(self, state: State, feedback: Feedback) -> State:
        """Take in rows of feedback."""

    def step(self, key: Array, state: State) -> tuple[State, Info]:
        """Do the work that precedes a fresh draw, such as a Markov chain's moves."""
        return state, {}

    @abc.abstractmethod
    def draw(self, key: Array, state: State, arms: Arms) -> Array:
        """(arms,) One plausible mean reward for each arm."""

    @abc.abstractmethod
    def estimate(self, state: State, arms: Arms) -> Array:
        """(arms,) A central estimate of each arm's mean reward, with no exploration in it."""

    def predict(self, state: State, arms: Arms, arm: Array) -> Array:
        """The expected reward of this arm's next trial. By default, its central estimate."""
        return self.estimate(state, arms)[arm]

    def draws(self, key: Array, state: State, arms: Arms, count: int) -> Array:
        """(count, arms) Many draws from the same belief, which stays as it is."""
        return jax.vmap(lambda key: self.draw(key, state, arms))(jax.random.split(key, count))

    def diagnostics(self, state: State) -> Info:
        """How often each thing has gone wrong so far, under a name that a report can print."""
        return {}


class ParameterSampler(Sampler):
    """A sampler that draws an explicit model's parameters."""

    model: Model = eqx.field(converter=as_model)

    @property
    def uses_features(self) -> bool:
        return self.model.uses_features

    @property
    def double_precision(self) -> bool:
        return isinstance(self.model, Program | SizedProgram)  # whose scales are not known

    @abc.abstractmethod
    def parameters(self, key: Array, state: State) -> Array:
        """(blocks, size) One draw of the parameters."""

    @abc.abstractmethod
    def centre(self, state: State) -> Array:
        """(blocks, size) The posterior's mean or mode, or an estimate of it."""

    def draw(self, key: Array, state: State, arms: Arms) -> Array:
        return self.model.mean_reward(self.parameters(key, state), arms)

    def estimate(self, state: State, arms: Arms) -> Array:
        return self.model.mean_reward(self.centre(state), arms)
