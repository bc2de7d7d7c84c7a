"""The Laplace approximation: a Gaussian at the posterior's mode."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.exported import Export
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.gaussian import draw_gaussian, factorise
from thompsonlab.samplers.history import History
from thompsonlab.samplers.newton import concave, fit_posterior
from thompsonlab.samplers.on_program import GradientSampler

UNCONVERGED = "updates in which Newton's method did not converge"


class LaplaceState(NamedTuple):
    """The data, the mode, the precision's Cholesky factor, and a count of failed fits."""

    history: History
    mode: Array
    factor: Array
    failures: Array


class Laplace(GradientSampler):
    """Refit the mode and the full Hessian on all data at every update.

    An approximation: it misses skew, which is large when successes are few or separated.
    """

    def init(self, key: Array, spec: Spec) -> LaplaceState:
        mode = self.model.prior_centre(spec)
        _, precision = self.model.prior_curvature(mode)
        factor = factorise(concave(self.model, precision))
        return LaplaceState(History.empty(spec), mode, factor, jnp.int32(0))

    def observe(self, state: LaplaceState, feedback: Feedback) -> LaplaceState:
        history = state.history.append(feedback)
        fit = fit_posterior(self.model, history, state.mode)
        return LaplaceState(history, fit.mode, fit.factor, state.failures + ~fit.converged)

    def parameters(self, key: Array, state: LaplaceState) -> Array:
        return draw_gaussian(key, state.mode, state.factor)

    def centre(self, state: LaplaceState) -> Array:
        return state.mode

    def diagnostics(self, state: LaplaceState) -> Info:
        return {UNCONVERGED: state.failures}

    def closed_form(self, state: LaplaceState) -> Export | None:
        return self._gaussian(state.mode, np.linalg.inv(state.factor))
