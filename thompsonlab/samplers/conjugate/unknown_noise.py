"""The exact posterior of linear regression with unknown noise."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.exported import Export, Regression
from thompsonlab.models.regression.families import Gaussian
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.models.variates import log_gamma
from thompsonlab.samplers.base import ParameterSampler
from thompsonlab.samplers.conjugate.linear import ConjugateLinear, LinearState
from thompsonlab.samplers.gaussian import colour


class NoiseState(NamedTuple):
    """The weights' posterior were σ equal to 1, and each block's inverse-Gamma law of σ²."""

    weights: LinearState
    shape: Array
    scale: Array


class ConjugateNoise(ParameterSampler):
    """Update the Normal-inverse-Gamma posterior in closed form, keeping no data."""

    model: GLM

    double_precision = True
    learns_noise = True

    def __check_init__(self) -> None:
        if not (isinstance(self.model, GLM) and isinstance(self.model.family, UnknownNoise)):
            raise InputError(
                "ConjugateNoise needs the UnknownNoise family; use Laplace for others."
            )

    def init(self, key: Array, spec: Spec) -> NoiseState:
        weights, family = self._unit_noise().init(key, spec), self.model.family
        assert isinstance(family, UnknownNoise)
        ones = jnp.ones(len(weights.mean))
        return NoiseState(weights, family.shape * ones, family.scale * ones)

    def observe(self, state: NoiseState, feedback: Feedback) -> NoiseState:
        rows, known = feedback.cleaned(), self._unit_noise()
        weights = known.observe(state.weights, rows)
        # The textbook's yᵀy − mᵀΛm would lose its digits; these two sums of squares equal it.
        moved = jnp.einsum("bij,bi->bj", state.weights.factor, weights.mean - state.weights.mean)
        misfit = -known.model.log_likelihood(weights.mean, rows)
        block = rows.arm if self.model.per_arm else jnp.zeros_like(rows.arm)
        scatter, observed = rows.spread()
        return NoiseState(
            weights,
            state.shape.at[block].add(observed / 2),
            state.scale.at[block].add(misfit + scatter / 2) + (moved**2).sum(-1) / 2,
        )

    def parameters(self, key: Array, state: NoiseState) -> Array:
        mean, _, factor = state.weights
        return draw_normal_inverse_gamma(key, mean, factor, state.shape, state.scale)

    def centre(self, state: NoiseState) -> Array:
        return jnp.column_stack([state.weights.mean, jnp.log(state.scale / state.shape) / 2])

    def closed_form(self, state: NoiseState) -> Export | None:
        (mean, _, factor), shape, scale = jax.device_get(state)
        root = np.linalg.inv(factor) * np.sqrt(scale / shape)[:, None, None]
        belief = Regression(mean, root, "identity", 2 * shape)
        return Export(belief) if self.model.exportable else None

    def _unit_noise(self) -> ConjugateLinear:
        return ConjugateLinear(GLM(Gaussian(1.0), self.model.prior, self.model.per_arm))


def draw_normal_inverse_gamma(
    key: Array, mean: Array, factor: Array, shape: Array, scale: Array
) -> Array:
    """(blocks, size + 1) Weights from N(mean, σ² precision⁻¹), and then log σ."""
    noise_key, weight_key = jax.random.split(key)
    log_sd = (jnp.log(scale) - log_gamma(noise_key, shape))[:, None] / 2
    offsets = colour(factor, jax.random.normal(weight_key, mean.shape))
    return jnp.hstack([mean + jnp.exp(log_sd) * offsets, log_sd])
