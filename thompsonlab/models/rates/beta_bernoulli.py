"""The explicit model of independent arms whose rates come from a mixture of Betas."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.regression.families import Bernoulli
from thompsonlab.models.sequence.mixture import MixtureModel


class BetaBernoulli(Model, MixtureModel):
    """Every arm has the same prior. It is both an explicit model and a sequence model.

    As an explicit model, its parameters are the logits of the rates, of shape (arms, 1).

    Attributes:
        prior: One Beta or several. By default, the uniform prior.
    """

    prior: BetaMixture = eqx.field(default_factory=BetaMixture.of)

    uses_features = False

    def encode(self, attributes: Array) -> BetaMixture:
        return self.prior

    def prior_centre(self, spec: Spec) -> Array:
        self.check(spec)
        return jnp.full((spec.arms, 1), jax.scipy.special.logit(self.prior.mean()))

    def sample_prior(self, key: Array, spec: Spec) -> Array:
        return jax.vmap(self.prior.sample_logit)(jax.random.split(key, spec.arms))[:, None]

    def log_prior(self, parameters: Array) -> Array:
        log_weights, alpha, beta = self.prior
        densities = -alpha * jax.nn.softplus(-parameters) - beta * jax.nn.softplus(parameters)
        scaled = log_weights + densities - jax.scipy.special.betaln(alpha, beta)
        return jax.nn.logsumexp(scaled, axis=-1).sum()

    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        return Bernoulli().log_likelihood(parameters[rows.arm, 0], rows)

    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        return jax.nn.sigmoid(parameters[:, 0])

    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        return Bernoulli().sample(key, parameters[rows.arm, 0], rows.trials)

    def prior_conflict(self, parameters: np.ndarray) -> str | None:
        weights, alpha, beta = (np.asarray(part, float) for part in self.prior)
        if (alpha <= 1).all() and (beta <= 1).all():
            return None
        rates = scipy.special.expit(parameters)
        below = scipy.special.betainc(alpha, beta, rates) @ np.exp(weights)
        unlikely = (tails := np.minimum(below, 1 - below)).min() < 1e-5
        rate = rates[tails.argmin(), 0]
        return f"it all but rules out a rate of {rate:.3g}" if unlikely else None
