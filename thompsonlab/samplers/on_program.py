"""What a sampler that follows gradients needs on a user's program, whose shape nobody has checked.

It moves in coordinates whose centring follows the data, and other peaks are searched for.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.base import Arms, Feedback, Model, Spec, same_as
from thompsonlab.models.elementwise import only_if
from thompsonlab.models.programs.centring import Centring
from thompsonlab.models.programs.program import SizedProgram
from thompsonlab.models.programs.recentred import Recentred
from thompsonlab.samplers.base import Info, ParameterSampler, State
from thompsonlab.samplers.history import History, log_posterior
from thompsonlab.samplers.peaks import STARTS, has_several_peaks

SEVERAL_PEAKS = "posteriors with several peaks, of which it may keep to one; use smc"


class GradientSampler(ParameterSampler):
    """A sampler that follows gradients from one place. Its state keeps the data as `history`."""

    def sized(self, spec: Spec) -> ParameterSampler:
        """The sampler for this problem. Every command calls it, as it does a model's."""
        model = self.model.sized(spec)
        sized = self if model is self.model else _with_model(self, model)
        return OnProgram(model, sized) if isinstance(model, SizedProgram) else sized


class ProgramState(NamedTuple):
    """The sampler's own state, and what is known of the posterior's shape.

    Attributes:
        own: In the centring's coordinates.
        centring: None if the program is not hierarchical.
        starts: (any, 1, size) Where the search for peaks sets out from.
        searched: The number of trials at the last search.
        several_peaks: Whether it found more than one.
    """

    own: Any
    centring: Centring | None
    starts: Array
    searched: Array
    several_peaks: Array


class OnProgram(ParameterSampler):
    """A `GradientSampler` on a program. Its parameters are the program's own.

    When data arrive the sampler keeps its coordinates while the centring changes. As those are
    nearly standard normal both before and after, that carries it along with the posterior.
    """

    model: SizedProgram
    sampler: GradientSampler

    as_given = same_as("sampler")
    is_chain = same_as("sampler.is_chain")
    quick_draws = same_as("sampler.quick_draws")
    takes_steps = same_as("sampler.takes_steps")

    def sized(self, spec: Spec) -> ParameterSampler:
        """The sampler for this problem."""
        return self if self.model.sized(spec) is self.model else self.sampler.sized(spec)

    def init(self, key: Array, spec: Spec) -> ProgramState:
        hierarchy, centre = self.model.bridge.hierarchy, self.model.prior_centre(spec)
        centring = None if hierarchy is None else Centring.of_prior(hierarchy, centre[0])
        sampler = self._under(centring)
        keys = jax.random.split(jax.random.key(0), STARTS)
        starts = jax.vmap(lambda key: self.model.sample_prior(key, spec))(keys)
        if hierarchy is not None:
            white = np.random.default_rng(0).normal(size=starts.shape).astype(starts.dtype)
            starts = jnp.where(hierarchy.moved, white, starts)
        own = sampler.init(key, spec)
        return ProgramState(own, centring, starts, jnp.zeros(()), jnp.zeros((), bool))

    def observe(self, state: ProgramState, feedback: Feedback) -> ProgramState:
        history: History = state.own.history.append(feedback)
        trials, centring = history.trials.sum(), state.centring
        if centring is not None:
            centring = self._refitted(centring, history, feedback.trials.sum() / (trials + 1e-9))
        sampler = self._under(centring)

        def search(_: Any) -> tuple[Array, Array]:
            return trials, has_several_peaks(sampler.model, history, state.starts)

        found = only_if(trials > 2 * state.searched, search, (state.searched, state.several_peaks))
        return ProgramState(sampler.observe(state.own, feedback), centring, state.starts, *found)

    def step(self, key: Array, state: ProgramState) -> tuple[ProgramState, Info]:
        own, info = self._under(state.centring).step(key, state.own)
        return state._replace(own=own), info

    def parameters(self, key: Array, state: ProgramState) -> Array:
        return self._placed(state, self._under(state.centring).parameters(key, state.own))

    def centre(self, state: ProgramState) -> Array:
        return self._placed(state, self._under(state.centring).centre(state.own))

    def parameter_draws(self, key: Array, state: ProgramState, count: int) -> Array:
        drawn = self._under(state.centring).parameter_draws(key, state.own, count)
        return jax.vmap(lambda each: self._placed(state, each))(drawn)

    def draw(self, key: Array, state: ProgramState, arms: Arms) -> Array:
        return self._under(state.centring).draw(key, state.own, arms)

    def draws(self, key: Array, state: ProgramState, arms: Arms, count: int) -> Array:
        return self._under(state.centring).draws(key, state.own, arms, count)

    def diagnostics(self, state: ProgramState) -> Info:
        peaks = {SEVERAL_PEAKS: state.several_peaks.astype(int)}
        return self.sampler.diagnostics(state.own) | peaks

    def prior_conflict(self, state: State, means: Any) -> None:
        return None  # a program states no way to tell

    def _under(self, centring: Centring | None) -> GradientSampler:
        hierarchy = self.model.bridge.hierarchy
        if centring is None or hierarchy is None:
            return self.sampler
        return _with_model(self.sampler, Recentred(self.model, hierarchy, centring))

    def _placed(self, state: ProgramState, parameters: Array) -> Array:
        model = self._under(state.centring).model
        return model.placed(parameters)[0] if isinstance(model, Recentred) else parameters

    def _refitted(self, centring: Centring, history: History, share: Array) -> Centring:
        model, hierarchy = self.model, self.model.bridge.hierarchy
        assert hierarchy is not None

        def rows_gradient(at: Array) -> Array:
            slope = jax.grad(lambda at, rows: model.log_likelihood(at[None], rows).sum())
            return history.total(lambda _, rows: slope(at, rows))

        def log_density(at: Array) -> Array:
            return log_posterior(model, history, at[None])

        return centring.fitted(hierarchy, log_density, rows_gradient, share)


def _with_model(sampler: GradientSampler, model: Model) -> GradientSampler:
    return eqx.tree_at(lambda each: each.model, sampler, model)
