"""Information-directed sampling (Russo and Van Roy 2018), on any sampler's draws."""

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.agents.base import best_shares
from thompsonlab.agents.on_draws import OnDraws
from thompsonlab.models.elementwise import ratio

CANDIDATES = 16  # arms among which the best pair is sought


class InformationDirected(OnDraws):
    """Play the mixture of two arms with the lowest ratio of squared regret to information.

    An arm's information is how much its expected reward varies with which arm is best.

    Attributes:
        sampler: Where the draws come from.
        draws: How many each decision takes.

    Examples:
        >>> agent = tl.live(["a", "b"], tl.InformationDirected(tl.ConjugateBeta()))
        >>> agent.record(["a", "b"], [100, 900], trials=1000)
        >>> agent.choose().arm
        'b'
    """

    def shares(self, drawn: Array, available: Array) -> Array:
        best = best_shares(drawn, available)
        drawn = jnp.where(available, drawn - (best * drawn).sum(1, keepdims=True).mean(), 0)
        drawn = ratio(drawn, jnp.abs(drawn).max())  # any unit gives the same choice
        regret = jnp.where(available, jnp.maximum(-drawn.mean(0), 0), jnp.inf)
        wins, gaps = best.mean(0), drawn - drawn.mean(0)
        promise = jnp.where(available, wins - 1e-3 * regret, -jnp.inf)
        _, kept = jax.lax.top_k(promise, min(CANDIDATES, len(wins)))
        information = wins @ ratio(best.T @ gaps[:, kept] / len(drawn), wins[:, None]) ** 2
        share, cost = _mixtures(regret[kept], information)
        first, second = jnp.unravel_index(cost.argmin(), cost.shape)
        shares = jnp.zeros(len(wins)).at[kept[first]].add(share[first, second])
        shares = shares.at[kept[second]].add(1 - share[first, second])
        # With nothing to learn, or nothing to lose, it is as good to play the probable best.
        return jnp.where(jnp.isfinite(cost.min()) & (regret.min() > 0), shares, wins)


def _mixtures(regret: Array, information: Array) -> tuple[Array, Array]:
    """(arms, arms) The first's best share in each pair, and the pair's information ratio there."""
    more_regret, more_information = regret[:, None] - regret, information[:, None] - information
    unbounded = jnp.nan_to_num(regret / more_regret - 2 * information / more_information)
    share = jnp.clip(unbounded, 0, 1)
    cost = (regret + share * more_regret) ** 2 / (information + share * more_information)
    return share, jnp.where(jnp.isnan(cost), jnp.inf, cost)
