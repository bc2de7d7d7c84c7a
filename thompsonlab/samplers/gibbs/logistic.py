"""Pólya-Gamma Gibbs sampling for logistic regression (Polson, Scott and Windle 2013)."""

from typing import Literal

import equinox as eqx
import jax
from jax import Array

from thompsonlab.errors import InputError, look_up
from thompsonlab.models.base import Feedback
from thompsonlab.models.regression.families import Bernoulli
from thompsonlab.models.regression.glm import GLM, weighted_sums
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.gaussian import drawn_step
from thompsonlab.samplers.gibbs.exact_polya_gamma import exact_polya_gamma
from thompsonlab.samplers.gibbs.polya_gamma import polya_gamma
from thompsonlab.samplers.markov import Chain, MarkovSampler

SOURCES = {"compiled": polya_gamma, "polyagamma": exact_polya_gamma}


class PGGibbs(MarkovSampler):
    """Alternate ω ~ PG(trials, x·w) with the Gaussian that the weights follow given ω.

    It needs no tuning, but mixes slowly when successes are rare.

    Attributes:
        model: A logistic regression.
        steps: Sweeps before each draw.
        source: Where Pólya-Gamma draws come from. "compiled" is within 1e-4 of the exact
            distribution function; "polyagamma" is that package, and far slower.
    """

    model: GLM
    steps: int = eqx.field(static=True, default=100)
    source: Literal["compiled", "polyagamma"] = eqx.field(static=True, default="compiled")

    def __check_init__(self) -> None:
        look_up("source", self.source, SOURCES)
        family = self.model.family if isinstance(self.model, GLM) else None
        if not (isinstance(family, Bernoulli) and family.logistic):
            raise InputError(
                "PG Gibbs needs a logistic likelihood; use Laplace (laplace-ts) for other models."
            )

    def transition(self, key: Array, chain: Chain) -> tuple[Chain, Info]:
        weights = chain.position
        latent_key, noise_key = jax.random.split(key)

        def augment(index: Array, rows: Feedback) -> tuple[Array, Array]:
            logits = self.model.predictor(weights, rows)
            omega = self.latent(jax.random.fold_in(latent_key, index), rows, logits)
            kappa = rows.rewards - rows.trials / 2
            return weighted_sums(rows, kappa - omega * logits, omega, len(weights))

        # The conditional mean is found as a step from the present weights, to keep its digits.
        gradient, precision = chain.history.total(augment)
        prior_gradient, prior_precision = self.model.prior_curvature(weights)
        step = drawn_step(noise_key, gradient + prior_gradient, precision + prior_precision)
        return chain._replace(position=weights + step), {}

    def latent(self, key: Array, rows: Feedback, logits: Array) -> Array:
        """Each row's ω."""
        return SOURCES[self.source](key, rows.trials, logits, single=rows.single)
