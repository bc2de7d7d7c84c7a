"""Thompson sampling, on any sampler."""

import jax
from jax import Array

from thompsonlab.agents.base import SamplerAgent, best_arm, best_shares
from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Spec, same_as
from thompsonlab.models.exported import Export
from thompsonlab.samplers.base import State


class Thompson(SamplerAgent):
    """Play the arm with the largest draw.

    Attributes:
        sampler: Where the draws come from.
        scale: Multiplies each draw's distance from the sampler's central estimate. At 1 this is
            Thompson sampling proper. Less explores less, which often pays at a short horizon.

    Raises:
        InputError: If the scale is negative.

    Examples:
        >>> cautious = tl.Thompson(tl.ConjugateBeta(), scale=0.5)
        >>> tl.live(["a", "b"], cautious).probabilities().round(1).tolist()
        [0.5, 0.5]
    """

    scale: float = 1.0

    needs_horizon = same_as("sampler.needs_horizon")
    posterior = same_as("sampler")

    def __check_init__(self) -> None:
        require_range("scale", self.scale, 0)

    def act(self, key: Array, state: State, arms: Arms) -> tuple[Array, State]:
        step_key, draw_key, tie_key = jax.random.split(key, 3)
        state, _ = self.sampler.step(step_key, state)
        scores = self._scaled(self.sampler.draw(draw_key, state, arms), state, arms)
        return best_arm(tie_key, scores, arms.available), state

    def probabilities(
        self, key: Array, state: State, arms: Arms, draws: int
    ) -> tuple[Array, State]:
        step_key, draw_key = jax.random.split(key)
        state, _ = self.sampler.step(step_key, state)
        scores = self._scaled(self.sampler.draws(draw_key, state, arms, draws), state, arms)
        return best_shares(scores, arms.available).mean(0), state

    def export(self, key: Array, state: State, spec: Spec, arms: Arms | None) -> Export | None:
        export = self.sampler.export(key, state, spec, arms) if self._export_is_current else None
        return export and export._replace(scale=float(self.scale))

    def _scaled(self, drawn: Array, state: State, arms: Arms) -> Array:
        def shrunk() -> Array:
            return self.scale * drawn + (1 - self.scale) * self.sampler.estimate(state, arms)

        if self.sampler.cheap_estimate:  # a branch would repeat the draw's work
            return shrunk()
        # An estimate can cost as much as a draw, and at a scale of 1 it has no part in the score.
        return jax.lax.cond(self.scale == 1, lambda: drawn.astype(float), shrunk)
