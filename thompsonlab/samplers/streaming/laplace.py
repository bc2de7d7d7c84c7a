"""A Laplace approximation that keeps no data (Chapelle and Li 2011)."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.exported import Export
from thompsonlab.samplers.approximate.laplace import UNCONVERGED
from thompsonlab.samplers.base import Info, ParameterSampler
from thompsonlab.samplers.gaussian import draw_gaussian, factorise
from thompsonlab.samplers.newton import Expansion, concave, expand_likelihood, newton


class StreamingState(NamedTuple):
    """The present Gaussian, and a count of failed fits."""

    mean: Array
    precision: Array
    failures: Array


class StreamingLaplace(ParameterSampler):
    """Fit each batch with the last Gaussian as its prior, in constant time and memory.

    An approximation whose errors add up from batch to batch.

    Attributes:
        diagonal: Drop the correlations between weights after each batch.
    """

    diagonal: bool = eqx.field(static=True, default=False)

    double_precision = True

    def init(self, key: Array, spec: Spec) -> StreamingState:
        mean = self.model.prior_centre(spec)
        precision = concave(self.model, self.model.prior_curvature(mean)[1])
        return StreamingState(mean, self._kept(precision), jnp.int32(0))

    def observe(self, state: StreamingState, feedback: Feedback) -> StreamingState:
        rows = feedback.cleaned()

        def expand(at: Array) -> Expansion:
            value, gradient, precision = expand_likelihood(self.model, at, rows)
            pull = jnp.einsum("bij,bj->bi", state.precision, state.mean - at)
            value += jnp.vdot(pull, at - state.mean) / 2
            return value, gradient + pull, concave(self.model, precision + state.precision)

        fit = newton(expand, state.mean)
        precision = state.precision + self._kept(self.model.curvature(fit.mode, rows)[1])
        failures = state.failures + ~fit.converged
        return StreamingState(fit.mode, concave(self.model, precision), failures)

    def parameters(self, key: Array, state: StreamingState) -> Array:
        return draw_gaussian(key, state.mean, factorise(state.precision))

    def centre(self, state: StreamingState) -> Array:
        return state.mean

    def diagnostics(self, state: StreamingState) -> Info:
        return {UNCONVERGED: state.failures}

    def closed_form(self, state: StreamingState) -> Export | None:
        return self._gaussian(state.mean, np.linalg.inv(np.linalg.cholesky(state.precision)))

    def _kept(self, precision: Array) -> Array:
        return precision * jnp.eye(precision.shape[-1]) if self.diagonal else precision
