"""A Gaussian process whose weights are drawn by any sampler of logistic regressions."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Arms, Feedback, Spec, same_as, uncrossed
from thompsonlab.models.elementwise import only_if
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.base import Info, ParameterSampler, Sampler, State
from thompsonlab.samplers.nonlinear.gaussian_process import GaussianProcess
from thompsonlab.samplers.nonlinear.gp_refit import weights_prior
from thompsonlab.samplers.nonlinear.gp_state import ProcessState


class SampledState(eqx.Module):
    """The process, which learns the basis; the sampler's state on that basis, and its spec."""

    process: ProcessState
    inner: State
    spec: Spec


class SampledProcess(Sampler):
    """A Gaussian process of clicks, whose weights another sampler draws from all the rows.

    That one starts again whenever the basis is learned again. The process must not restart.
    """

    process: GaussianProcess
    sampler: ParameterSampler

    takes_missing = True
    side_by_side = False
    quick_draws = same_as("sampler.quick_draws")
    is_chain = same_as("sampler.is_chain")

    def init(self, key: Array, spec: Spec) -> SampledState:
        spec.require_outcome("This sampler of a Gaussian process", "binary")
        process = self.process.init(key, spec)
        on_basis = {"features": self.process.size, "context": 0, "attributes": None}
        spec = dataclasses.replace(spec, **on_basis)  # type: ignore[arg-type]
        if spec.repeats:  # equal rows need not stay equal while the basis grows
            spec = dataclasses.replace(spec, repeats=False, capacity=spec.horizon)
        return SampledState(process, self._inner(process).init(key, spec), spec)

    def observe(self, state: SampledState, feedback: Feedback) -> SampledState:
        rows, before = feedback.cleaned(), state.process.rows
        process = self.process.observe(state.process, rows)
        sampler, first = self._inner(process), process.rows
        refitted = first.due != before.due

        def afresh(_: State) -> State:
            key = jax.random.fold_in(jax.random.key(0), first.size)
            design = jax.lax.map(lambda row: process.basis(row), first.features, batch_size=256)
            kept = Feedback(first.block, design, first.rewards, first.trials, rows.single)
            return sampler.observe(sampler.init(key, state.spec), kept)

        held = refitted & (before.size + jnp.cumsum(rows.trials > 0) <= first.size)
        design = process.basis(uncrossed(rows.features, process.context))
        new = Feedback(rows.arm, design, rows.rewards * ~held, rows.trials * ~held, rows.single)
        inner = sampler.observe(only_if(refitted, afresh, state.inner), new)
        return SampledState(process, inner, state.spec)

    def step(self, key: Array, state: SampledState) -> tuple[SampledState, Info]:
        inner, info = self._inner(state.process).step(key, state.inner)
        return dataclasses.replace(state, inner=inner), info

    def draw(self, key: Array, state: SampledState, arms: Arms) -> Array:
        return self._inner(state.process).draw(key, state.inner, self._on_basis(state, arms))

    def draws(self, key: Array, state: SampledState, arms: Arms, count: int) -> Array:
        sampler = self._inner(state.process)
        return sampler.draws(key, state.inner, self._on_basis(state, arms), count)

    def estimate(self, state: SampledState, arms: Arms) -> Array:
        return self._inner(state.process).estimate(state.inner, self._on_basis(state, arms))

    def diagnostics(self, state: SampledState) -> Info:
        return self.sampler.diagnostics(state.inner)

    def _inner(self, process: ProcessState) -> ParameterSampler:
        model = GLM(prior=weights_prior(process), per_arm=self.process.per_arm)
        return eqx.tree_at(lambda sampler: sampler.model, self.sampler, model)

    def _on_basis(self, state: SampledState, arms: Arms) -> Arms:
        return arms._replace(features=self.process.design(state.process, arms))
