"""The optimistic Gittins index (Gutin and Farias 2016)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import SamplerAgent, best_arm
from thompsonlab.errors import require_positive
from thompsonlab.models.base import Arms, same_as
from thompsonlab.models.rates.shared_effect import moments
from thompsonlab.runtime.programs import quick_program
from thompsonlab.samplers.generative.shared_effect import Beliefs, SharedEffect

NEWTON_STEPS, USUAL_ROUND = 14, 0.02


class OptimisticGittins(SamplerAgent):
    """Play the arm whose index λ = μ + γ E(λ − θ)⁺ is highest, with γ = 1 − 1 / rounds left.

    The index supposes that one round reveals the rate θ. One impression hardly does, so a round
    here is `scale` times as many trials as the arm's belief is worth. θ is taken for lognormal,
    without the part of its variance that all arms share, so the index is an approximation.
    """

    sampler: SharedEffect
    scale: float = USUAL_ROUND

    needs_horizon = True
    posterior = same_as("sampler")

    def __check_init__(self) -> None:
        require_positive("scale", self.scale)

    def act(self, key: Array, state: Beliefs, arms: Arms) -> tuple[Array, Beliefs]:
        mean, variance = moments(state.updated, self.sampler.points, own=True)
        left = jnp.maximum(state.horizon - state.counts.trials.sum(), 0)
        return best_arm(key, _index(mean, variance, left, self.scale), arms.available), state


def gittins_index(mean: np.ndarray, variance: np.ndarray, left: float, scale: float) -> np.ndarray:
    """The agent's index, for NumPy's arrays."""
    return np.asarray(_compiled_index(mean, variance, np.asarray(left, float), np.asarray(scale)))


def _index(mean: Any, variance: Any, left: Any, scale: Any) -> Array:
    return optimistic_index(mean, variance, left * variance / (scale * mean * (1 - mean) + 1e-30))


_compiled_index = quick_program(_index)


def optimistic_index(mean: Array, variance: Array, later: Array) -> Array:
    """The root of λ − μ = later · E(θ − λ)⁺, where `later` is γ / (1 − γ)."""
    sd = jnp.sqrt(jnp.log1p(variance / (mean**2 + 1e-30)) + 1e-12)

    def newton(_: Array, ratio: Array) -> Array:
        above = -jnp.log(ratio) / sd - sd / 2
        part, chance = (jax.lax.erfc(-at / 2**0.5) / 2 for at in (above + sd, above))
        return (1 + later * part) / (1 + later * chance)

    return mean * jax.lax.fori_loop(0, NEWTON_STEPS, newton, jnp.ones_like(mean))
