"""A weak prior on a regression's weights that takes its scales from the data.

Each arm's level is normal around the level of all arms. Each feature's effect is normal around 0,
over the feature's own scale. Both sds are 2 in logits or logs, or twice the rewards' sd.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.elementwise import ratio
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.regression.families import Bernoulli, Family, Gaussian, Poisson
from thompsonlab.models.regression.links import WIDEST_PREDICTOR
from thompsonlab.models.regression.moments import RunningMoments

PRIOR_SD = 2.0
UNKNOWN_SPREAD = 1e6  # the rewards' sd until two of them have differed
TOLERANCE = 0.04  # a scale is replaced once it is out by this share


class QuasiFamily(NamedTuple):
    """A family, its link, and a reward's variance up to a factor, as a function of its mean."""

    family: Family
    link: Callable[[Array], Array]
    variance: Callable[[Array], Array]

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        """For this kind of reward."""
        if outcome in ("binary", "unit"):
            return cls(Bernoulli(), jax.scipy.special.logit, lambda mean: mean * (1 - mean) + 1e-20)
        if outcome == "count":
            return cls(Poisson(), jnp.log, lambda mean: mean + 1e-20)
        return cls(Gaussian(), lambda mean: mean, jnp.ones_like)

    @classmethod
    def around(cls, family: Family | None) -> Self:
        """For a family whose rewards keep their unit. If it has no one link, every level is 0."""

        def link(mean: Array) -> Array:
            if family is None or (predictor := family.predictor_at(mean)) is None:
                return jnp.zeros_like(mean)
            reached = (mean != 0) & (jnp.abs(predictor) < 0.99 * WIDEST_PREDICTOR)
            return jnp.where(reached, predictor, jnp.nan)

        return cls(family or Bernoulli(), link, jnp.ones_like)

    @property
    def linear(self) -> bool:
        """Whether the link is the identity, so that the weights are in the rewards' own unit."""
        return isinstance(self.family, Gaussian)


class Scales(NamedTuple):
    """What the prior is made from.

    Attributes:
        centres, widths: Each raw feature's mean and scale.
        level, level_sd: The prior on a block's predictor at the features' centres.
        effect_sd: The prior sd of the effect of one width of a feature.
    """

    centres: Array
    widths: Array
    level: Array
    level_sd: Array
    effect_sd: Array

    @classmethod
    def of(cls, quasi: QuasiFamily, features: RunningMoments, rewards: RunningMoments) -> Self:
        """From the moments of each raw feature, and of each block's rewards."""
        whole, own = rewards.pooled(), quasi.link(rewards.mean)
        level, half = quasi.link(whole.mean), 0.5 / (whole.weight + 1)
        if quasi.linear:
            sd = jnp.sqrt(ratio(whole.squares, whole.weight))
            unit = jnp.where(whole.varied, sd, UNKNOWN_SPREAD)
        else:  # with no success yet, or no failure, count half of one
            unit, edge = jnp.ones(()), quasi.link(jnp.where(whole.mean > 0, 1 - half, half))
            level = jnp.where(jnp.isfinite(level), level, edge)
        known = (rewards.weight > 0) & jnp.isfinite(own)
        between = ratio(jnp.where(known, (own - level) ** 2, 0).sum(), known.sum())
        level_sd = jnp.sqrt((PRIOR_SD * unit) ** 2 + between)
        return cls(features.mean, features.scale(), level, level_sd, PRIOR_SD * unit)

    def differs(self, other: Self) -> Array:
        """Whether the two priors are far enough apart to matter."""
        mine, theirs = (jnp.hstack(each) for each in (self, other))
        units = jnp.hstack([self.widths, self.widths, self.level_sd, self.level_sd, self.effect_sd])
        return (jnp.abs(mine - theirs) > TOLERANCE * units).any()

    def prior(self, context: int) -> tuple[Array, Array]:
        """The mean and precision of the weights of the products of an arm's and a user's features.

        The last `context` raw features are the user's. Each side is followed by a 1.
        """

        def raw_from_standard(part: slice) -> Array:
            matrix = jnp.diag(jnp.append(self.widths[part], 1))
            return matrix.at[:-1, -1].set(self.centres[part])

        split = len(self.widths) - context
        raw = jnp.kron(*map(raw_from_standard, (slice(split), slice(split, None))))
        scaled = raw / jnp.full(len(raw), self.effect_sd).at[-1].set(self.level_sd)
        return jnp.zeros(len(raw)).at[-1].set(self.level), scaled @ scaled.T
