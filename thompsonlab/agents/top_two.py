"""Top-two Thompson sampling (Russo 2020), on any sampler's draws."""

import jax.numpy as jnp
from jax import Array

from thompsonlab.agents.base import best_shares
from thompsonlab.agents.on_draws import OnDraws
from thompsonlab.errors import require_range
from thompsonlab.models.elementwise import ratio


class TopTwo(OnDraws):
    """Play a draw's best arm, or else its likeliest challenger. It is for finding the best arm.

    It never stops exploring, so its regret grows in step with the traffic.

    Attributes:
        sampler: Where the draws come from.
        draws: How many each decision takes.
        leader: The share of decisions in which the draw's best arm is played.

    Examples:
        >>> agent = tl.live(["a", "b"], tl.TopTwo(tl.ConjugateBeta()))
        >>> agent.record(["a", "b"], [100, 900], trials=1000)
        >>> agent.probabilities().round(2).tolist()
        [0.5, 0.5]
    """

    leader: float = 0.5

    def __check_init__(self) -> None:
        require_range("leader", self.leader, 0, 1)

    def shares(self, drawn: Array, available: Array) -> Array:
        best = best_shares(drawn, available)
        wins = best.mean(0)
        # Where no other arm won a draw, the challenger is whichever came second.
        rest = available & (jnp.arange(len(wins)) != wins.argmax())
        second = best_shares(drawn, rest | available & ~rest.any()).mean(0)
        odds = ratio(wins, 1 - wins)
        challenges = jnp.where(wins.max() < 1 - 1e-6, wins * (odds.sum() - odds), second)
        return self.leader * wins + (1 - self.leader) * challenges
