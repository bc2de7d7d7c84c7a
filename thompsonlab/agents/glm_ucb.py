"""GLM-UCB (Filippi, Cappé, Garivier and Szepesvári 2010)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from thompsonlab.agents.base import Agent, best_arm
from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.regression.glm import GLM, weighted_sums
from thompsonlab.samplers.approximate.laplace import Laplace, LaplaceState
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.gaussian import factorise


class GLMUCBState(NamedTuple):
    """The fitted mode, M = I + Σ x xᵀ for each block of weights, and the trials so far."""

    fit: LaplaceState
    design: Array
    trials: Array


class GLMUCB(Agent):
    """Play the largest mean(x·ŵ) + scale · √(d log t) · √(xᵀ M⁻¹ x).

    Attributes:
        model: The regression whose mode is ŵ.
        scale: The theory's constant explores far too much, so this one is worth tuning.
    """

    model: GLM
    scale: float = 0.1

    def __check_init__(self) -> None:
        require_range("scale", self.scale, 0)

    def init(self, key: Array, spec: Spec) -> GLMUCBState:
        fit = Laplace(self.model).init(key, spec)
        identity = jnp.tile(jnp.eye(spec.features), (len(fit.mode), 1, 1))
        return GLMUCBState(fit, identity, jnp.zeros(()))

    def act(self, key: Array, state: GLMUCBState, arms: Arms) -> tuple[Array, GLMUCBState]:
        blocks, size, _ = state.design.shape
        by_block = arms.features.reshape(blocks, len(arms.features) // blocks, size)
        white = solve_triangular(factorise(state.design), by_block.swapaxes(1, 2), lower=True)
        radius = self.scale * jnp.sqrt(size * jnp.log(state.trials + 2))
        bonus = radius * jnp.linalg.norm(white, axis=1).ravel()
        scores = self.model.mean_reward(state.fit.mode, arms) + bonus
        return best_arm(key, scores, arms.available), state

    def update(self, state: GLMUCBState, feedback: Feedback) -> GLMUCBState:
        rows = feedback.cleaned()
        _, added = weighted_sums(rows, rows.trials, rows.trials, len(state.design))
        fit = Laplace(self.model).observe(state.fit, rows)
        return GLMUCBState(fit, state.design + added, state.trials + rows.trials.sum())

    def diagnostics(self, state: GLMUCBState) -> Info:
        return Laplace(self.model).diagnostics(state.fit)
