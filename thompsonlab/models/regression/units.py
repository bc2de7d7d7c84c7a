"""Standard units, in which one fixed prior suits any data.

They rest on the same `Scales` as the prior of `Autoscaled`: N(0, 1) on a weight in these units is
that prior on the raw one.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Feedback, recrossed
from thompsonlab.models.elementwise import ratio
from thompsonlab.models.regression.autoscaling import PRIOR_SD, QuasiFamily, Scales
from thompsonlab.models.regression.moments import RunningMoments


class Units(NamedTuple):
    """What turns raw features and rewards into standard ones.

    Attributes:
        centres, widths: (raw features,) The value that becomes 0, and the distance that becomes 1.
            A feature that has not varied has the width 0.
        zero, unit: The same for a trial's reward. They are 0 and 1 unless the model is linear.
        intercept, intercept_sd: The prior on the intercept, in standard units.
    """

    centres: Array
    widths: Array
    zero: Array
    unit: Array
    intercept: Array
    intercept_sd: Array

    @classmethod
    def of(
        cls,
        quasi: QuasiFamily,
        noise_sd: Array | float | None,
        features: RunningMoments,
        rewards: RunningMoments,
        observations: Array,
    ) -> Self:
        """From the moments of each raw feature, and of each arm's rewards.

        Args:
            quasi: The link from the rewards' level to the intercept.
            noise_sd: The sd that a linear model expects of a reward, which rewards are given.
            features, rewards: The moments.
            observations: The trials whose own reward is known, plus the rows of bare totals.
        """
        scales, whole = Scales.of(quasi, features, rewards), rewards.pooled()
        widths = jnp.where(features.varied, scales.widths / PRIOR_SD, 0)
        centres, zero = _centre(features), jnp.zeros(())
        if noise_sd is None:
            return cls(centres, widths, zero, zero + 1, scales.level, scales.level_sd)
        sd = scales.effect_sd / PRIOR_SD
        noise = jnp.sqrt(whole.squares / jnp.maximum(observations - 1, 1))
        unit = jnp.where(whole.varied & (noise > 0), noise, sd) / noise_sd
        return cls(centres, widths, _centre(whole), unit, zero, scales.level_sd / sd)

    def design(self, raw: Array, context: int) -> Array:
        """(rows, weights) Standard features, crossed as `Spec.context` says, and an intercept.

        A missing number is put at its centre. With no width, only the side of the centre counts.
        """
        gaps = jnp.nan_to_num(raw - self.centres)
        # Equal rows must stay equal, to be merged. XLA rounds a quotient by the size of its batch.
        standard = jnp.where(self.widths > 0, gaps * ratio(1.0, self.widths), jnp.sign(gaps))
        return recrossed(standard, context)

    def rows(self, raw: Feedback, context: int) -> Feedback:
        """Rows whose features are not yet crossed, as an agent is to see them."""
        rewards = (raw.rewards - self.zero * raw.trials) / self.unit
        scatter = raw.scatter
        if scatter is not None:
            scatter = jnp.where(scatter < 0, scatter, scatter / self.unit**2)
        design = self.design(raw.features, context)
        rows = Feedback(raw.arm, design, rewards, raw.trials, raw.single, scatter)
        return rows.cleaned()

    def raw(self, means: Array) -> Array:
        """Mean rewards in standard units, back in the data's own."""
        return self.zero + self.unit * means


def _centre(moments: RunningMoments) -> Array:
    """The mean, which for a constant must be that very number, with no rounding."""
    return jnp.where(moments.high == moments.low, moments.low, moments.mean)
