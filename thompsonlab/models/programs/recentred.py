"""A hierarchical program in the coordinates of a centring."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.programs.centring import Centring
from thompsonlab.models.programs.hierarchy import Hierarchy


class Recentred(Model):
    """The same posterior as `model`'s, with no funnel. `sample_prior` gives mere starts."""

    model: Model
    hierarchy: Hierarchy = eqx.field(static=True)
    centring: Centring

    def placed(self, parameters: Array) -> tuple[Array, Array]:
        """`model`'s parameters at these, and the log of the map's Jacobian."""
        at, log_jacobian = self.centring.placed(self.hierarchy, parameters[0])
        return at[None], log_jacobian

    def prior_centre(self, spec: Spec) -> Array:
        return jnp.where(self.hierarchy.moved, 0, self.model.prior_centre(spec))

    def sample_prior(self, key: Array, spec: Spec) -> Array:
        own_key, white_key = jax.random.split(key)
        own, centre = self.model.sample_prior(own_key, spec), self.prior_centre(spec)
        near = jnp.clip(own, centre - 4, centre + 4)  # a vague prior draws scales such as 1e100
        return jnp.where(self.hierarchy.moved, jax.random.normal(white_key, own.shape), near)

    def log_prior(self, parameters: Array) -> Array:
        at, log_jacobian = self.placed(parameters)
        return self.model.log_prior(at) + log_jacobian

    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        return self.model.log_likelihood(self.placed(parameters)[0], rows)

    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        return self.model.mean_reward(self.placed(parameters)[0], arms)

    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        return self.model.sample_reward(key, self.placed(parameters)[0], rows)
