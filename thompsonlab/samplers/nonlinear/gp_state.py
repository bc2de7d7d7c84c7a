"""What a Gaussian process remembers."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.regression.families import Bernoulli
from thompsonlab.models.regression.inducing_basis import InducingBasis
from thompsonlab.models.regression.moment_matching import Match, matched
from thompsonlab.models.regression.quantiles import Quantiles
from thompsonlab.samplers.nonlinear.change_detection import ChangeDetector
from thompsonlab.samplers.nonlinear.extremes import Extremes
from thompsonlab.samplers.nonlinear.first_rows import FirstRows
from thompsonlab.samplers.nonlinear.reward_scales import RewardScales

# The intercept's sd, and the kernel's variance until it is learned. With a wider intercept, a
# few failures for some users would rule an arm out for all the others.
CLICKS_PRIOR, REAL_PRIOR = (0.5, 25.0), (2.0, 1.0)
# How far a lone reward may lie below and above the others, in their range. An arm that is rated too
# high is played, and so put right; one that is rated too low is not.
REWARD_REACH = 0.5, 4.0


class ProcessState(eqx.Module):
    """The predictor is `level` + basis · weights.

    Attributes:
        mean, root: (blocks, size) and (blocks, size, size) The weights are `mean + noise @ root`.
        sites: (rows, 3) Each row's precision, its precision times mean, and its squared slope.
        spread: (blocks,) Each one's amplitude over the basis's, and so its weights' prior
            variance. It stays 1 for clicks.
        noise: (blocks,) The variance of a real reward, in the predictor's unit.
        trials: (blocks,) How many each has had.
        worth: (blocks,) What each one's trial counts for against a rare reward, if not for 1.
        extremes: Of real rewards, if a lone one far from the others is to be clipped.
        detector: Of a change, if one is to start the process afresh.
        context: As in `Spec`.
    """

    rows: FirstRows
    basis: InducingBasis
    mean: Array
    root: Array
    sites: Array
    level: Array
    scales: RewardScales
    spread: Array
    noise: Array
    trials: Array
    worth: Array | None
    extremes: Extremes | None
    detector: ChangeDetector | None
    context: int = eqx.field(static=True)
    clicks: bool = eqx.field(static=True)

    @classmethod
    def prior(
        cls,
        rows: FirstRows,
        size: int,
        context: int,
        clicks: bool,
        robust: bool,
        detector: ChangeDetector | None,
    ) -> Self:
        """Before any data, with the room of these empty rows and a basis of this size."""
        blocks, features, zero = len(rows.counts), rows.features.shape[1], jnp.zeros(())
        intercept, amplitude = zero + jnp.array(CLICKS_PRIOR if clicks else REAL_PRIOR)
        quantiles, relevance = Quantiles.none(features), jnp.ones(features)
        return cls(
            rows=rows,
            basis=InducingBasis.empty(quantiles, relevance, intercept, amplitude, size),
            mean=jnp.zeros((blocks, size)),
            root=jnp.tile(jnp.eye(size), (blocks, 1, 1)),
            sites=jnp.zeros((len(rows.trials), 3)),
            level=zero,
            scales=RewardScales.none(clicks),
            spread=jnp.ones(blocks),
            noise=jnp.ones(blocks),
            trials=jnp.zeros(blocks),
            worth=jnp.ones(blocks) if robust and not clicks else None,
            extremes=Extremes.none() if robust and not clicks else None,
            detector=detector,
            context=context,
            clicks=clicks,
        )

    @property
    def counted_trials(self) -> Array:
        """(blocks,) The trials that speak against a rare reward not seen so far."""
        return self.trials if self.worth is None else self.trials * self.worth

    def mean_reward(self, predictor: Array) -> Array:
        """In the rewards' own unit."""
        zero, unit, _ = self.scales
        return jax.nn.sigmoid(predictor) if self.clicks else zero + unit * predictor

    def match(
        self, block: Array, mean: Array, variance: Array, rewards: Array, trials: Array
    ) -> Match:
        """For rows of one block."""
        if self.clicks:
            return matched(Bernoulli(), mean, variance, rewards, trials)
        total = self.noise[block] + trials * variance
        residual = self.scales.standard(rewards, trials) - mean
        return Match(trials * residual / total, trials / total)

    def clipped(self, rewards: Array, trials: Array) -> Array:
        """Rows' rewards, with a lone one far from the others brought nearer."""
        if self.extremes is None:
            return rewards
        return jnp.where(trials == 1, rewards.clip(*self.extremes.limits(*REWARD_REACH)), rewards)

    def importance(self, block: Array, information: Array) -> Array:
        """Rows' priority as inducing rows. An arm with little noise or variation needs few."""
        return information if self.clicks else information * (self.noise * self.spread)[block]
