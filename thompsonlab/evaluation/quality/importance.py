"""A regression's posterior by importance sampling, which is far quicker than a long chain."""

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.programs import program
from thompsonlab.samplers.frame import Frame
from thompsonlab.samplers.history import History

PROPOSALS, FREEDOM, AT_ONCE = 12_000, 8, 200


@program
def importance_resampled(model: GLM, spec: Spec, rows: Feedback, key: Array) -> tuple[Array, Array]:
    """(PROPOSALS, blocks, size) Draws, and how many independent ones they are worth.

    The proposal is Student's t around the Laplace fit, whose tails are heavier than the
    posterior's. Blocks are independent, so each is weighted and resampled by itself.
    """
    history = History.empty(spec).append(rows)
    frame = Frame.of_prior(model, spec).refit(model, history)
    (blocks, size), keys = frame.origin.shape, jax.random.split(key, 3)
    chi_square = (jax.random.normal(keys[0], (PROPOSALS, blocks, FREEDOM)) ** 2).mean(-1)
    white = jax.random.normal(keys[1], (PROPOSALS, blocks, size)) / jnp.sqrt(chi_square)[..., None]
    proposed = frame.parameters(white)

    def log_densities(at: Array) -> Array:
        def term(_: Array, chunk: Feedback) -> Array:
            member = jax.nn.one_hot(chunk.arm * model.per_arm, blocks)
            return model.log_likelihood(at, chunk) @ member

        return history.total(term) + jax.vmap(model.log_prior)(at[:, None])

    logs = jax.lax.map(log_densities, proposed, batch_size=AT_ONCE)
    logs += (FREEDOM + size) / 2 * jnp.log1p((white**2).sum(-1) / FREEDOM)
    weights = jax.nn.softmax(jnp.nan_to_num(logs, nan=-jnp.inf, neginf=-jnp.inf), 0)

    def resampled(key: Array, own: Array, shares: Array) -> Array:
        return jax.random.choice(key, own, (PROPOSALS,), p=shares)

    draws = jax.vmap(resampled, (0, 1, 1), 1)(jax.random.split(keys[2], blocks), proposed, weights)
    return draws, 1 / ((weights**2).sum(0).max() + 1 / PROPOSALS)
