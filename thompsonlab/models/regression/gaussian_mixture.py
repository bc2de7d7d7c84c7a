"""A Dirichlet-process mixture of linear regressions (Urteaga and Wiggins 2021)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.outcomes import OUTCOMES
from thompsonlab.models.regression.families import require_single_trials
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.models.variates import log_gamma


class GaussianMixture(Model):
    """Each reward comes from one of several regressions, each with its own weights and noise.

    The process is cut off at `components`, an approximation: the last one takes all the share that
    is left, on average (c / (1 + c)) ** (components − 1) for a concentration c. A block holds each
    component's weights and log σ, and then the logits of the stick-breaking fractions.

    Attributes:
        family, prior: Each component's prior on its noise, and on its weights.
        per_arm: Each arm has a mixture of its own.
        concentration: How readily a new component opens.
        components: The most that can open.
    """

    family: UnknownNoise = eqx.field(default_factory=UnknownNoise)
    prior: GaussianPrior = eqx.field(default_factory=GaussianPrior)
    per_arm: bool = eqx.field(static=True, default=True)
    concentration: float = 0.1
    components: int = eqx.field(static=True, default=5)

    def __check_init__(self) -> None:
        require_range("concentration", self.concentration, 0.001, 1000)
        require_range("components", self.components, 1, 100)

    @property
    def component(self) -> GLM:
        """The model of one component."""
        return GLM(self.family, self.prior, self.per_arm)

    def split(self, parameters: Array) -> tuple[Array, Array]:
        """The regressions, (blocks, components, features + 1), and the fractions' logits."""
        regressions, sticks = jnp.split(parameters, [parameters.shape[1] - self.components + 1], 1)
        return regressions.reshape(len(parameters), self.components, -1), sticks

    def join(self, regressions: Array, sticks: Array) -> Array:
        """The inverse of `split`."""
        return jnp.hstack([regressions.reshape(len(sticks), -1), sticks])

    def log_shares(self, sticks: Array) -> Array:
        """(blocks, components) Each takes its fraction of what the earlier ones left."""
        taken, left = jax.nn.log_sigmoid(sticks), jax.nn.log_sigmoid(-sticks).cumsum(1)
        return jnp.pad(taken, [(0, 0), (0, 1)]) + jnp.pad(left, [(0, 0), (1, 0)])

    def sample_sticks(self, key: Array, counts: Array) -> Array:
        """The fractions' logits, given the (blocks, components) rows that each component holds."""
        later = counts.sum(1, keepdims=True) - counts.cumsum(1)
        taken, left = log_gamma(key, jnp.stack([1 + counts, self.concentration + later]))
        return (taken - left)[:, :-1]

    def average(self, parameters: Array) -> Array:
        """(blocks, features + 1) The components averaged by share: one with the same mean."""
        regressions, sticks = self.split(parameters)
        return (jnp.exp(self.log_shares(sticks))[..., None] * regressions).sum(1)

    def log_joint(self, parameters: Array, rows: Feedback) -> Array:
        """(components, rows) The log density of each row's reward and its being from each."""
        regressions, sticks = self.split(parameters)
        weights, log_sd = regressions[..., :-1], regressions[..., -1:]
        # Products with indicators are many times faster than gathering each row's own block.
        member = jax.nn.one_hot(self.block(rows), len(parameters), axis=0)
        scaled = jnp.concatenate([weights, -jnp.ones_like(log_sd)], -1) * jnp.exp(-log_sd)
        columns = member[:, None] * jnp.vstack([rows.features.T, rows.rewards])
        residuals = jnp.einsum("bki,bin->kn", scaled, columns)
        return (self.log_shares(sticks) - log_sd[..., 0]).T @ member - residuals**2 / 2

    def block(self, rows: Feedback) -> Array:
        """(rows,) The block that each row belongs to."""
        return rows.arm if self.per_arm else jnp.zeros_like(rows.arm)

    def prior_centre(self, spec: Spec) -> Array:
        spec.require_outcome("A mixture of Gaussians", *OUTCOMES)
        require_single_trials("A mixture of Gaussians", spec)
        centre = self.component.prior_centre(spec)
        sticks = jnp.full((len(centre), self.components - 1), -jnp.log(self.concentration))
        return self.join(jnp.tile(centre, self.components), sticks)

    def sample_prior(self, key: Array, spec: Spec) -> Array:
        blocks, (own_key, stick_key) = len(self.prior_centre(spec)), jax.random.split(key)
        shape = blocks * self.components, spec.features + 1
        sticks = self.sample_sticks(stick_key, jnp.zeros((blocks, self.components)))
        return self.join(self.component.joint_prior.sample(own_key, shape), sticks)

    def log_prior(self, parameters: Array) -> Array:
        regressions, sticks = self.split(parameters)
        beta = jax.nn.log_sigmoid(sticks) + self.concentration * jax.nn.log_sigmoid(-sticks)
        return self.component.log_prior(jax.lax.collapse(regressions, 0, 2)) + beta.sum()

    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        return jnp.where(rows.trials > 0, jax.nn.logsumexp(self.log_joint(parameters, rows), 0), 0)

    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        return self.component.mean_reward(self.average(parameters), arms)

    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        (regressions, sticks), block = self.split(parameters), self.block(rows)
        pick_key, noise_key = jax.random.split(key)
        picked = jax.random.categorical(pick_key, self.log_shares(sticks)[block])
        predictor = self.family.predictor(regressions[block, picked], rows.features)
        return self.family.sample(noise_key, predictor, rows.trials)
