"""Assumed density filtering: one rank-one update a row, which matches the posterior's moments."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.exported import Export
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.moment_matching import Match, conditioned, matched
from thompsonlab.samplers.base import ParameterSampler
from thompsonlab.samplers.gaussian import covariance_root, factorise


class RootGaussian(NamedTuple):
    """(blocks, size) and (blocks, size, size): the weights are `mean + noise @ root`."""

    mean: Array
    root: Array


class AssumedDensity(ParameterSampler):
    """A Gaussian that takes one row at a time, with no factorisation and no data kept.

    An approximation, whose error depends on the order of the rows.
    """

    model: GLM

    double_precision = True

    def __check_init__(self) -> None:
        if not (isinstance(self.model, GLM) and self.model.family.one_predictor):
            raise InputError(
                "AssumedDensity needs a GLM with one weight for each feature; use Laplace instead."
            )

    def init(self, key: Array, spec: Spec) -> RootGaussian:
        mean = self.model.prior_centre(spec)
        _, precision = self.model.prior_curvature(mean)
        return RootGaussian(mean, covariance_root(factorise(precision)).mT)

    def observe(self, state: RootGaussian, feedback: Feedback) -> RootGaussian:
        def one(state: RootGaussian, row: Feedback) -> tuple[RootGaussian, None]:
            block = row.arm.astype(int) * self.model.per_arm
            mean, root = state.mean[block], state.root[block]
            loading = root @ row.features
            given = row.features @ mean, loading @ loading, row.rewards, row.trials
            slope, curvature = matched(self.model.family, *(part[None] for part in given))
            mean, root = conditioned(mean, root, loading, Match(slope[0], curvature[0]))
            means, roots = state.mean.at[block].set(mean), state.root.at[block].set(root)
            return RootGaussian(means, roots), None

        return jax.lax.scan(one, state, feedback.cleaned())[0]

    def parameters(self, key: Array, state: RootGaussian) -> Array:
        noise = jax.random.normal(key, state.mean.shape)
        return state.mean + jnp.einsum("bji,bj->bi", state.root, noise)

    def centre(self, state: RootGaussian) -> Array:
        return state.mean

    def closed_form(self, state: RootGaussian) -> Export | None:
        return self._gaussian(*state)
