"""An agent that explores an arm only as far as the traffic left can repay it."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import SamplerAgent, best_arm
from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Spec, same_as
from thompsonlab.models.exported import Export
from thompsonlab.models.rates.shared_effect import moments
from thompsonlab.runtime.programs import quick_program
from thompsonlab.samplers.generative.shared_effect import Beliefs, SharedEffect

DEFAULT_SCALE = 1.0


class HorizonAware(SamplerAgent):
    """Play the arm with the highest `index`. With no traffic left, that is the best mean.

    This is a heuristic in the shape of a finite-horizon Gittins index, not that index itself.

    Attributes:
        sampler: The belief about the rates.
        scale: Multiplies the bonus for exploring.

    Raises:
        InputError: If the scale is negative.

    Examples:
        >>> aware = tl.HorizonAware(tl.SharedEffect())
        >>> agent = tl.live(["tried", "new"], aware, horizon=1000, seed=0)
        >>> agent.record("tried", 60, trials=100)
        >>> agent.choose().arm
        'new'
    """

    sampler: SharedEffect
    scale: float = DEFAULT_SCALE

    needs_horizon = True
    posterior = same_as("sampler")

    def __check_init__(self) -> None:
        require_range("scale", self.scale, 0)

    def act(self, key: Array, state: Beliefs, arms: Arms) -> tuple[Array, Beliefs]:
        return best_arm(key, _scores(self, state), arms.available), state

    def export(self, key: Array, state: Beliefs, spec: Spec, arms: Arms | None) -> Export | None:
        export = self.sampler.export(key, state, spec, arms) if self._export_is_current else None
        return export and export._replace(scores=np.asarray(_scores(self, state), float))


@quick_program
def _scores(agent: HorizonAware, state: Beliefs) -> Array:
    mean, variance = moments(state.updated, agent.sampler.points)
    left = jnp.maximum(state.horizon - state.counts.trials.sum(), 0)
    return index(mean, variance, left, agent.scale)


def index(mean: Any, variance: Any, left: Any, scale: float) -> Any:
    """mean + scale · sd · log(1 + left / n), where the belief is worth n trials. JAX or NumPy."""
    worth = (mean * (1 - mean) + 1e-30) / (variance + 1e-30)
    return mean + scale * variance**0.5 * mean.__array_namespace__().log1p(left / worth)
