"""An agent that explores an arm only as far as the traffic left can repay it."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import SamplerAgent, best_arm
from thompsonlab.errors import look_up, require_range
from thompsonlab.models.base import Arms, Spec, same_as
from thompsonlab.models.exported import Export
from thompsonlab.models.rates.shared_effect import moments
from thompsonlab.runtime.programs import quick_program
from thompsonlab.samplers.generative.shared_effect import Beliefs, SharedEffect

DEFAULT_BONUS = "gittins"
DEFAULT_SCALE = 1.0


class HorizonAware(SamplerAgent):
    """Play the arm with the highest `index`. With no traffic left, that is the best mean.

    The index is an approximation, in closed form, of the finite-horizon Gittins index.

    Attributes:
        sampler: The belief about the rates.
        scale: Multiplies the bonus for exploring.
        bonus: "gittins", or "log" for sd · log(1 + trials left / n), where the belief is worth n
            trials. That one needs its scale tuned to the horizon.

    Raises:
        InputError: If the scale is negative, or the bonus unknown.

    Examples:
        >>> aware = tl.HorizonAware(tl.SharedEffect())
        >>> agent = tl.live(["tried", "new"], aware, horizon=1000, seed=0)
        >>> agent.record("tried", 60, trials=100)
        >>> agent.choose().arm
        'new'
    """

    sampler: SharedEffect
    scale: float = DEFAULT_SCALE
    bonus: str = eqx.field(static=True, default=DEFAULT_BONUS)

    needs_horizon = True
    posterior = same_as("sampler")

    def __check_init__(self) -> None:
        require_range("scale", self.scale, 0)
        look_up("bonus", self.bonus, BONUSES)

    def act(self, key: Array, state: Beliefs, arms: Arms) -> tuple[Array, Beliefs]:
        return best_arm(key, _scores(self, state), arms.available), state

    def export(self, key: Array, state: Beliefs, spec: Spec, arms: Arms | None) -> Export | None:
        export = self.sampler.export(key, state, spec, arms) if self._export_is_current else None
        return export and export._replace(scores=np.asarray(_scores(self, state), float))


@quick_program
def _scores(agent: HorizonAware, state: Beliefs) -> Array:
    mean, variance = moments(state.updated, agent.sampler.points)
    left = jnp.maximum(state.horizon - state.counts.trials.sum(), 0)
    return index(mean, variance, left, agent.scale, agent.bonus)


def index(
    mean: Any, variance: Any, left: Any, scale: float = DEFAULT_SCALE, bonus: str = DEFAULT_BONUS
) -> Any:
    """The index of a rate with this mean and variance, with `left` trials to go. JAX or NumPy."""
    worth = (mean * (1 - mean) + 1e-30) / (variance + 1e-30)  # in trials
    span = mean.__array_namespace__().log1p(left / worth)
    return look_up("bonus", bonus, BONUSES)(mean, variance, worth, span, scale)


def _gittins(mean: Any, variance: Any, worth: Any, span: Any, scale: float) -> Any:
    """The upper end of Wilson's interval, which allows for a rate's skew, at z standard deviations.

    z² grows in proportion to `span`, five times as fast with much traffic left as with little, as
    it does for the exact index. The tests measure the error against backward induction.
    """
    square = scale**2 * 1.7 * span * (span + 1.5) / (span + 7.5)
    weight = square / worth
    return (mean + weight / 2 + (square * variance + weight**2 / 4) ** 0.5) / (1 + weight)


def _log(mean: Any, variance: Any, worth: Any, span: Any, scale: float) -> Any:
    return mean + scale * variance**0.5 * span


BONUSES = {"gittins": _gittins, "log": _log}
