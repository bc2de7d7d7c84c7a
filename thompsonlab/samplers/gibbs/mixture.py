"""Blocked Gibbs sampling for a mixture of linear regressions (Ishwaran and James 2001)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Feedback
from thompsonlab.models.regression.gaussian_mixture import GaussianMixture
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.conjugate.unknown_noise import draw_normal_inverse_gamma
from thompsonlab.samplers.gaussian import colour, factorise, whiten
from thompsonlab.samplers.markov import CENTRE_MEMORY, Chain, MarkovSampler


class MixtureGibbs(MarkovSampler):
    """Assign every row to a component at once, then redraw the components and their shares.

    Attributes:
        model: A mixture of Gaussians.
        steps: Sweeps before each draw.
    """

    model: GaussianMixture
    steps: int = eqx.field(static=True, default=10)

    def __check_init__(self) -> None:
        if not isinstance(self.model, GaussianMixture):
            raise InputError("Mixture Gibbs needs a GaussianMixture; use Laplace for other models.")

    def transition(self, key: Array, chain: Chain) -> tuple[Chain, Info]:
        model, (assign_key, own_key, stick_key) = self.model, jax.random.split(key, 3)
        blocks, components, size = model.split(chain.position)[0].shape
        prior_mean = model.prior.mean(size - 1)

        def products(index: Array, rows: Feedback) -> Array:
            """Σ z zᵀ for each component of each block, with z = (x, y − x·prior mean, 1)."""
            odds = self.log_odds(chain.position, rows)
            picked = _pick(jax.random.fold_in(assign_key, index), odds)
            group = model.block(rows) * components + picked
            columns = rows.features.T
            z = jnp.vstack([columns, rows.rewards - prior_mean @ columns, rows.trials])
            member = jax.nn.one_hot(group, blocks * components, axis=0)
            return jnp.einsum("gn,ijn->gij", member, z[:, None] * z)

        sums = chain.history.total(products)
        factor = factorise(sums[:, :-2, :-2] + model.prior.precision(size - 1))
        white, counts = whiten(factor, sums[:, :-2, -2]), sums[:, -1, -1]
        unexplained = jnp.maximum(sums[:, -2, -2] - (white**2).sum(-1), 0)
        mean = prior_mean + colour(factor, white)
        shape, scale = model.family.shape + counts / 2, model.family.scale + unexplained / 2
        regressions = draw_normal_inverse_gamma(own_key, mean, factor, shape, scale)
        sticks = model.sample_sticks(stick_key, counts.reshape(blocks, components))
        return chain._replace(position=model.join(regressions, sticks)), {}

    def log_odds(self, position: Array, rows: Feedback) -> Array:
        """(components, rows) Of each row's belonging to each component."""
        return self.model.log_joint(position, rows)

    def step(self, key: Array, state: Chain) -> tuple[Chain, Info]:
        # Components swap places, so the running centre holds their average in every place.
        chain, positions, info = self.walk(key, state, self.steps)
        recent = jax.vmap(self.model.average)(positions).sum(0)
        past = CENTRE_MEMORY * self.model.average(chain.centre)
        average = jnp.tile((past + recent) / (CENTRE_MEMORY + self.steps), self.model.components)
        centre = self.model.join(average, self.model.split(chain.centre)[1])
        return chain._replace(centre=centre), info


def _pick(key: Array, log_odds: Array) -> Array:
    """One category for each column, from one uniform each where Gumbel's trick needs many."""
    reached = jnp.exp(log_odds - log_odds.max(0))
    reached = jnp.tri(len(reached)) @ reached
    return (reached[:-1] <= jax.random.uniform(key, reached.shape[1:]) * reached[-1]).sum(0)
