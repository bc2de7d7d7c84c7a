"""Page's CUSUM test of whether rewards have fallen below what a model predicts.

Each test bets on a fall, and its evidence is the logarithm of the wealth won since its lowest
point. Right predictions make the bets unfavourable, whatever the noise's distribution.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.elementwise import ratio

FALLS = np.array([0.2, 0.45, 0.8])  # the shares of its clicks that an arm may have lost
STAKES = np.array([0.12, 0.35, 0.8])  # on a real reward's shortfall, over the size of a large one
TOLERANCE = 0.03  # over that size, the shortfall that is no evidence
THRESHOLD = 16.0  # of evidence
MOST_PER_ROW = 2.0  # so that a few odd rows are no change
MOST_PER_RUN = 6.0  # of zeros in one batch, which is how expired decisions arrive

Evidence = tuple[Array, Array]  # (stakes,) of a fall, and of a rise


class ChangeDetector(NamedTuple):
    """The tests' state.

    Attributes:
        falls: (blocks, 2, stakes) The evidence in all of a block's rows, and in those predicted to
            pay more than usual. These fall when a pattern reverses, though the mean may not.
        rises: (stakes,) The evidence of a rise, in all blocks' rows together.
        threshold: It grows to twice the greatest evidence of a rise. So rewards that go up and
            down, in a cycle or because zeros are reported late, do not pass for a change.
        run: The evidence from the present run of zeros.
        changes: How many have been acted on.
    """

    falls: Array
    rises: Array
    threshold: Array
    run: Array
    changes: Array

    @classmethod
    def none(cls, blocks: int) -> Self:
        """Before any rows."""
        zero, falls = jnp.zeros(()), jnp.zeros((blocks, 2, len(STAKES)))
        return cls(falls, jnp.zeros(len(STAKES)), zero + THRESHOLD, zero, jnp.int32(0))

    @property
    def found(self) -> Array:
        """Whether the blocks' evidence together, less what chance gives each, shows a change."""
        beyond_chance = jnp.maximum(self.falls - np.log(len(self.falls)), 0)
        return beyond_chance.sum(0).max() > self.threshold

    def new_batch(self) -> Self:
        """A batch's first row always counts, so zeros that come one by one have no cap."""
        return self._replace(run=jnp.minimum(self.run, MOST_PER_RUN))

    def adding(self, block: Array, evidence: Evidence, promising: Array, paid: Array) -> Self:
        """With one row, which was predicted to pay more than usual or not, and paid or not."""
        fall, rise = (jnp.minimum(each, MOST_PER_ROW) for each in evidence)
        fall = jnp.where(paid | (self.run <= MOST_PER_RUN), fall, jnp.minimum(fall, 0))
        own = self.falls[block] + jnp.stack([fall, jnp.where(promising, fall, 0)])
        rises = jnp.maximum(self.rises + rise, 0)
        return self._replace(
            falls=self.falls.at[block].set(jnp.maximum(own, 0)),
            rises=rises,
            threshold=jnp.maximum(self.threshold, 2 * rises.max()),
            run=jnp.where(paid, 0, self.run + jnp.maximum(fall.max(), 0)),
        )

    def restarted(self) -> Self:
        """Once a change has been acted on."""
        return self._replace(falls=jnp.zeros_like(self.falls), changes=self.changes + 1)


def click_evidence(low: Array, high: Array, clicks: Array, trials: Array) -> Evidence:
    """Log likelihood ratios: of rates below that at the logit `low`, and of odds above `high`."""
    kept = np.log1p(-FALLS)
    fall = clicks * kept + (trials - clicks) * jnp.logaddexp(0, low + np.log(FALLS))
    rise = trials * (jnp.logaddexp(0, high) - jnp.logaddexp(0, high - kept)) - clicks * kept
    return fall, rise


def real_evidence(shortfall: Array, excess: Array, trials: Array, outlier_size: Array) -> Evidence:
    """From the gaps to a row's mean reward. All sizes are in sds of the rewards.

    Stakes shrink as large rewards get rarer, so that a bet can bear the loss when one comes.
    Otherwise the zeros between two of them would pass for a fall.
    """

    def won(gap: Array) -> Array:
        gain = ratio(gap - ratio(TOLERANCE, outlier_size), outlier_size)
        return trials * jnp.log(jnp.maximum(1 + STAKES * gain, 1e-30))

    return won(shortfall), won(excess)
