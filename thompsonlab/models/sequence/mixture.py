"""Sequence models that are the predictive distribution of a mixture of Betas."""

import abc

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.sequence.base import Prefix, SequenceModel
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.variates import binomial


class MixtureModel(SequenceModel):
    """An exactly exchangeable model: `encode` turns an arm's attributes into its rate's prior."""

    @abc.abstractmethod
    def encode(self, attributes: Array) -> BetaMixture:
        """The prior of one arm."""

    def posterior(self, prefix: Prefix) -> BetaMixture:
        """The distribution of the arm's rate, given its outcomes."""
        return prefix.encoding.updated(prefix.counts)

    def logits(self, prefix: Prefix) -> Array:
        log_weights, alpha, beta = self.posterior(prefix)
        return jax.nn.logsumexp(log_weights + jnp.log(jnp.stack([beta, alpha]) / (alpha + beta)), 1)

    def generate(self, key: Array, prefix: Prefix, count: Array | int) -> Array:
        """One beta-binomial draw, which by de Finetti's theorem equals the whole loop."""
        rate_key, count_key = jax.random.split(key)
        return binomial(count_key, jnp.asarray(count), self.posterior(prefix).sample(rate_key))

    def loss(self, key: Array, arm: PastArms, length: int) -> Array:
        """The loss of the whole history. Every order has the same, so nothing is resampled."""
        return -self.encode(arm.attributes).log_evidence(arm.counts)
