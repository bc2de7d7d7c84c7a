"""The sampler protocol: given what has been seen, draw a plausible mean reward for each arm."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.base import Arms, Feedback, Model, Spec, is_current, same_as
from thompsonlab.models.exported import DrawnAhead, Export
from thompsonlab.models.programs.program import Program, SizedProgram, as_model
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.runtime.programs import program

State = Any  # a pytree of arrays whose shapes never change
Info = dict[str, Array]  # a step's diagnostics, such as "diverged" or "converged"

FITTED_CELLS = 2**14  # rows times arms, for the fitted rewards that an update reports
SETTLING_STEPS = 100
EXPORTED_CELLS, FEWEST_EXPORTED = 2**19, 64  # numbers in an export of draws, and draws


class Totals(NamedTuple):
    """(arms,) All of each arm's feedback as one row. The fields are as in `Feedback`."""

    rewards: np.ndarray
    trials: np.ndarray
    scatter: np.ndarray


class Sampler(eqx.Module):
    """A belief about the arms. Its state holds what it must remember of the data.

    A new sampler needs the four abstract methods. All else has a default.
    """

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
    def half_life_in_trials(self) -> float | None:
        """After how many later trials it has forgotten half of a row, if it forgets by itself."""
        return None

    @property
    def side_by_side(self) -> bool:
        """Whether simulated runs are faster when vectorised. Those with a large state are not."""
        return True

    @property
    def quick_draws(self) -> int:
        """How many draws one live decision can afford."""
        return 64

    @property
    def takes_steps(self) -> bool:
        """Whether `step` does any work."""
        return type(self).step is not Sampler.step

    @property
    def is_chain(self) -> bool:
        """Whether its draws follow a Markov chain, and so have an effective sample size."""
        return False

    @property
    def cheap_estimate(self) -> bool:
        """Whether `estimate` shares most of its work with `draw`, so skipping it saves nothing."""
        return False

    @property
    def needs_shuffling(self) -> bool:
        """Whether a long history must come in random order, as sorted rows would bias the fit."""
        return False

    @property
    def learns_scale(self) -> bool:
        """Whether the noise that it assumes was set from all the rewards' spread, not stated."""
        return False

    @property
    def keeps_totals(self) -> bool:
        """Whether, with no features, `totals` is all that it knows: it has no informative prior."""
        return False

    @property
    def target_model(self) -> Model | SequenceModel | None:
        """The model whose exact posterior it aims at. By default its field `model`, if any."""
        return getattr(self, "model", None)

    @property
    def sequence_model(self) -> SequenceModel | None:
        """The model of an arm's outcomes whose posterior it draws from, if it has one."""
        return None

    @property
    def _has_closed_form(self) -> bool:
        own = type(self).closed_form is not Sampler.closed_form
        return own and is_current(self, "closed_form", "draw", "draws", "estimate", "parameters")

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

    def joint_draw(self, key: Array, state: State, slates: Arms) -> Array:
        """(slates, arms) One plausible reward function, at several rounds' stacked arms.

        By default `draw` with one key, which is right if the key alone settles the function.
        """
        return jax.vmap(lambda arms: self.draw(key, state, arms))(slates)

    def predicted_draw(self, state: State, arms: Arms) -> Array | None:
        """(arms,) For a sequence model, the mean of its draws if its predictions never drift."""
        return None if self.sequence_model is None else self.estimate(state, arms)

    def diagnostics(self, state: State) -> Info:
        """How often each thing has gone wrong so far, under a name that a report can print."""
        return {}

    def stayed_finite(self, before: State, after: State, feedback: Feedback) -> Array:
        """Whether an update can be kept. By default, every number that was finite still is."""
        return still_finite(before, after)

    def fitted(self, state: State, rows: Feedback, arms: int) -> Array:
        """The fitted mean reward of the first rows, for checks of the model. By default, none."""
        return jnp.zeros(0)

    # These run outside compiled programs, on NumPy arrays.

    def reward_variance(self, state: State, means: np.ndarray) -> np.ndarray | None:
        """The variance of one trial's reward at these means, if the sampler assumes one."""
        return None

    def prior_conflict(self, state: State, means: np.ndarray) -> str | None:
        """How the fit, which gave recent rows these means, contradicts the prior, if it does."""
        return None

    def scale_unknown(self, state: State) -> bool:
        """Whether it learns the rewards' scale, and has yet to see two that differ."""
        return False

    def totals(self, state: State) -> Totals:
        """Each arm's totals, if it `keeps_totals`."""
        raise NotImplementedError

    def closed_form(self, state: State) -> Export | None:
        """The belief as a distribution that NumPy can draw from, if it is one."""
        return None

    def export(self, key: Array, state: State, spec: Spec, arms: Arms | None) -> Export | None:
        """The belief for NumPy: its closed form, or else a set of draws. None if neither serves.

        `arms` is given if every round offers the same.
        """
        if self._has_closed_form and (export := self.closed_form(state)):
            return export
        return self._exported_draws(key, state, spec, arms)

    def _exported_draws(
        self, key: Array, state: State, spec: Spec, arms: Arms | None
    ) -> Export | None:
        if arms is None:
            return None
        drawn = _drawn_means(self, key, state, arms, self._exported_count(spec.arms))
        return Export(DrawnAhead(*(np.asarray(part, float) for part in drawn)))

    def _exported_count(self, cells: int) -> int:
        return max(FEWEST_EXPORTED, min(128 * self.quick_draws, EXPORTED_CELLS // cells))


class ParameterSampler(Sampler):
    """A sampler that draws an explicit model's parameters."""

    model: Model = eqx.field(converter=as_model)

    uses_features = same_as("model.uses_features")

    @property
    def double_precision(self) -> bool:
        return isinstance(self.model, Program | SizedProgram)  # whose scales are not known

    @property
    def _is_regression(self) -> bool:
        return self.model.exportable and is_current(self, "parameter_draws", "draw", "estimate")

    @abc.abstractmethod
    def parameters(self, key: Array, state: State) -> Array:
        """(blocks, size) One draw of the parameters."""

    @abc.abstractmethod
    def centre(self, state: State) -> Array:
        """(blocks, size) The posterior's mean or mode, or an estimate of it."""

    def parameter_draws(self, key: Array, state: State, count: int) -> Array:
        """(count, blocks, size) Many draws from the same belief, which stays as it is."""
        return jax.vmap(self.parameters, (0, None))(jax.random.split(key, count), state)

    def draw(self, key: Array, state: State, arms: Arms) -> Array:
        return self.model.mean_reward(self.parameters(key, state), arms)

    def estimate(self, state: State, arms: Arms) -> Array:
        return self.model.mean_reward(self.centre(state), arms)

    def stayed_finite(self, before: State, after: State, feedback: Feedback) -> Array:
        return self._allows(before, after, feedback) & still_finite(before, after)

    def fitted(self, state: State, rows: Feedback, arms: int) -> Array:
        return estimates_of_rows(self, state, rows, arms)

    def reward_variance(self, state: State, means: np.ndarray) -> np.ndarray | None:
        return self.model.reward_variance(means)

    def prior_conflict(self, state: State, means: np.ndarray) -> str | None:
        return self.model.prior_conflict(np.asarray(self.centre(state), float))

    def _gaussian(self, mean: Any, root: Any) -> Export | None:
        """The closed form of parameters that are `mean + noise @ root`."""
        linear = isinstance(self.model, GLM) and self.model.exportable
        return Export(self.model.exported(mean, root)) if linear else None

    def _exported_draws(
        self, key: Array, state: State, spec: Spec, arms: Arms | None
    ) -> Export | None:
        if not self._is_regression:
            return super()._exported_draws(key, state, spec, arms)
        count = self._exported_count(spec.arms * spec.features)
        found = _drawn_weights(self, key, state, spec.features, count)
        table, centre = (np.asarray(part, float) for part in found)
        return Export(self.model.exported(centre, (table - centre).swapaxes(0, 1), drawn=True))

    def _allows(self, before: State, after: State, feedback: Feedback) -> Array:
        """Whether the model allows the rewards. A chain would only fail at its next step."""
        allowed = ~jnp.isnan(self.model.log_likelihood(self.centre(before), feedback)).any()
        if self.double_precision and not jax.enable_x64.value:  # its sums can lose the prior
            allowed &= jnp.isfinite(self.parameters(jax.random.key(0), after)).all()
        return allowed


def settled(sampler: Sampler, key: Array, state: State) -> State:
    """The state after enough steps for a chain to follow much new data."""

    def step(index: Array, state: State) -> State:
        return sampler.step(jax.random.fold_in(key, index), state)[0]

    return jax.lax.fori_loop(0, SETTLING_STEPS, step, state) if sampler.takes_steps else state


@program
def _drawn_means(
    sampler: Sampler, key: Array, state: State, arms: Arms, count: int
) -> tuple[Array, Array]:
    step_key, draw_key = jax.random.split(key)
    state = settled(sampler, step_key, state)
    return sampler.draws(draw_key, state, arms, count), sampler.estimate(state, arms)


@program
def _drawn_weights(
    sampler: ParameterSampler, key: Array, state: State, features: int, count: int
) -> tuple[Array, Array]:
    step_key, draw_key = jax.random.split(key)
    state, weights = settled(sampler, step_key, state), sampler.model.weights
    drawn = sampler.parameter_draws(draw_key, state, count)
    table = jax.vmap(lambda at: weights(at, features))(drawn)
    return table, weights(sampler.centre(state), features)


def still_finite(before: State, after: State) -> Array:
    """Whether every number that was finite still is."""
    finite = jnp.ones((), bool)
    for old, new in zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True):
        if new is not old and jnp.issubdtype(new.dtype, jnp.floating):
            finite &= (jnp.isfinite(new) | ~jnp.isfinite(old)).all()
    return finite


def estimates_of_rows(sampler: Sampler, state: State, rows: Feedback, arms: int) -> Array:
    """`Sampler.fitted` by way of `estimate`, for as many rows as that can afford."""

    def one(arm: Array, features: Array) -> Array:
        alike = Arms(jnp.tile(features, (arms, 1)), jnp.ones(arms, bool))
        return sampler.estimate(state, alike)[arm]

    first = slice(max(1, FITTED_CELLS // arms))
    return jax.vmap(one)(rows.arm[first], rows.features[first])
