"""A Laplace approximation in bounded memory that follows the fit to all data."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Feedback, Model, Spec
from thompsonlab.models.exported import Export
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Bernoulli, Gaussian, Poisson
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.approximate.laplace import UNCONVERGED
from thompsonlab.samplers.base import Info, ParameterSampler, still_finite
from thompsonlab.samplers.streaming.reservoir_fit import BlockFit, Fitter, Normal

FEWEST_ROWS, MOST_ROWS = 8, 8192


class ReservoirLaplace(ParameterSampler):
    """Refit on the most informative rows, and a summary of fixed size for all the others.

    An approximation of `Laplace`, which it equals while the distinct rows fit half the reservoir.

    Attributes:
        rows: The room in each block's reservoir. By default 256, or 32 with one feature.

    Raises:
        InputError: If the model is not a GLM of a built-in family whose noise is known.
    """

    model: GLM
    rows: int = eqx.field(static=True, default=0)

    double_precision = True
    needs_shuffling = True  # rows that leave the reservoir are summarised at the fit so far

    def __check_init__(self) -> None:
        require_range("rows", self.rows or FEWEST_ROWS, FEWEST_ROWS, MOST_ROWS)
        if not self.takes(self.model):
            raise InputError(
                "ReservoirLaplace needs a Bernoulli, Poisson, Gaussian or Categorical family; use "
                "Laplace for others."
            )

    @staticmethod
    def takes(model: Model) -> bool:
        """Whether the model's rows can be merged and weighted."""
        families = Bernoulli, Poisson, Gaussian, Categorical
        return type(model) is GLM and type(model.family) in families

    def init(self, key: Array, spec: Spec) -> BlockFit:
        blocks, size = self.model.prior_centre(spec).shape
        features = spec.features
        rows = self.rows or (256 if size > features == 1 else 0)  # categories are not merged
        return BlockFit.start(self.model.family, self._prior(size), blocks, features, rows)

    def observe(self, state: BlockFit, feedback: Feedback) -> BlockFit:
        (blocks, size), rows = state.mode.shape, feedback.cleaned()
        rows = dataclasses.replace(rows, arm=rows.arm.astype(int) * self.model.per_arm)
        fitter = Fitter(self.model.family, self._prior(size), jnp.ones(blocks))
        return fitter.absorbed(state, rows, jnp.zeros(blocks, bool))

    def parameters(self, key: Array, state: BlockFit) -> Array:
        noise = jax.random.normal(key, state.mode.shape)
        return state.mode + jnp.einsum("bij,bj->bi", state.root, noise)

    def centre(self, state: BlockFit) -> Array:
        return state.mode

    def diagnostics(self, state: BlockFit) -> Info:
        return {UNCONVERGED: state.failures.sum()}

    def stayed_finite(self, before: BlockFit, after: BlockFit, feedback: Feedback) -> Array:
        return self._allows(before, after, feedback) & still_finite(before.summary, after.summary)

    def closed_form(self, state: BlockFit) -> Export | None:
        return self._gaussian(state.mode, state.root.mT)

    def _prior(self, size: int) -> Normal:
        mean = self.model.joint_prior.mean(size).astype(float)
        return Normal(mean, self.model.prior_curvature(mean[None])[1][0])
