"""The exact posterior of linear regression with known noise."""

from typing import NamedTuple

import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.exported import Export
from thompsonlab.models.regression.families import Gaussian
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.base import ParameterSampler
from thompsonlab.samplers.gaussian import colour, draw_gaussian, factorise, whiten


class LinearState(NamedTuple):
    """The Gaussian posterior, with its precision's Cholesky factor."""

    mean: Array
    precision: Array
    factor: Array


class ConjugateLinear(ParameterSampler):
    """Update the Gaussian posterior in closed form, keeping no data."""

    model: GLM

    double_precision = True

    def __check_init__(self) -> None:
        if not (isinstance(self.model, GLM) and isinstance(self.model.family, Gaussian)):
            raise InputError("ConjugateLinear needs a Gaussian family; use Laplace for others.")

    def init(self, key: Array, spec: Spec) -> LinearState:
        mean = self.model.prior_centre(spec)
        _, precision = self.model.prior_curvature(mean)
        return LinearState(mean, precision, factorise(precision))

    def observe(self, state: LinearState, feedback: Feedback) -> LinearState:
        gradient, added = self.model.curvature(state.mean, feedback.cleaned())
        precision = state.precision + added
        factor = factorise(precision)
        return LinearState(state.mean + colour(factor, whiten(factor, gradient)), precision, factor)

    def parameters(self, key: Array, state: LinearState) -> Array:
        return draw_gaussian(key, state.mean, state.factor)

    def centre(self, state: LinearState) -> Array:
        return state.mean

    def closed_form(self, state: LinearState) -> Export | None:
        return self._gaussian(state.mean, np.linalg.inv(state.factor))
