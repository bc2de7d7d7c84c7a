"""Pólya-Gamma Gibbs sampling for softmax regression (Polson, Scott and Windle 2013)."""

from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError, look_up
from thompsonlab.models.base import Feedback
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.glm import GLM, weighted_sums
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.gaussian import drawn_step
from thompsonlab.samplers.gibbs.logistic import SOURCES
from thompsonlab.samplers.markov import Chain, MarkovSampler


class CategoricalPGGibbs(MarkovSampler):
    """Sweep over the categories, each a logistic regression given the others' weights.

    It mixes slowly when a category is rare, or the prior ties the categories closely together.

    Attributes:
        model: A GLM of the `Categorical` family.
        steps: Sweeps before each draw.
        source: Where Pólya-Gamma draws come from, as in `PGGibbs`.
    """

    model: GLM
    steps: int = eqx.field(static=True, default=10)
    source: Literal["compiled", "polyagamma"] = eqx.field(static=True, default="compiled")

    def __check_init__(self) -> None:
        look_up("source", self.source, SOURCES)
        if not (isinstance(self.model, GLM) and isinstance(self.model.family, Categorical)):
            raise InputError(
                "Categorical PG Gibbs needs a softmax likelihood; use Laplace for other models."
            )

    @property
    def family(self) -> Categorical:
        """The model's family."""
        assert isinstance(self.model.family, Categorical)
        return self.model.family

    def transition(self, key: Array, chain: Chain) -> tuple[Chain, Info]:
        def redraw(category: Array, position: Array) -> Array:
            moved = chain._replace(position=position)
            return self._redraw(jax.random.fold_in(key, category), moved, category)

        position = jax.lax.fori_loop(1, len(self.family.values), redraw, chain.position)
        return chain._replace(position=position), {}

    def log_odds(self, logits: Array, category: Array) -> Array:
        """(rows,) Of one category against all the others together."""
        others = jnp.where((jnp.arange(len(logits)) == category)[:, None], -jnp.inf, logits)
        return logits[category] - jax.nn.logsumexp(others, 0)

    def _redraw(self, key: Array, chain: Chain, category: Array) -> Array:
        """The position with one category's weights drawn afresh."""
        position, (latent_key, noise_key) = chain.position, jax.random.split(key)
        blocks, sets, own = len(position), len(self.family.values) - 1, category - 1
        features = position.shape[1] // sets

        def augment(index: Array, rows: Feedback) -> tuple[Array, Array]:
            odds = self.log_odds(self.family.logits(self.model.predictor(position, rows)), category)
            draw = SOURCES[self.source]
            omega = draw(jax.random.fold_in(latent_key, index), rows.trials, odds, single=True)
            kappa = self.family.indicators(rows)[category] - rows.trials / 2
            return weighted_sums(rows, kappa - omega * odds, omega, blocks)

        # A Gaussian prior's conditional has its gradient, and its precision's diagonal block.
        gradient, precision = chain.history.total(augment)
        prior_gradient, prior_precision = self.model.prior_curvature(position)
        gradient += prior_gradient.reshape(blocks, sets, features)[:, own]
        precision += prior_precision.reshape(blocks, sets, features, sets, features)[:, own, :, own]
        step = drawn_step(noise_key, gradient, precision)
        return position.reshape(blocks, sets, features).at[:, own].add(step).reshape(position.shape)
