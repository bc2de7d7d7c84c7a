"""An upper credible bound on a Laplace fit, whose level falls as the horizon nears."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from thompsonlab.agents.base import Agent, best_arm
from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.exported import Export
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.approximate.laplace import Laplace, LaplaceState
from thompsonlab.samplers.base import Info, Sampler


class LaplaceUCBState(NamedTuple):
    """The fit, the trials so far, and those planned in all."""

    fit: LaplaceState
    trials: Array
    horizon: Array


class LaplaceUCB(Agent):
    """Play the largest x·ŵ + scale · √log(T / t) · sd(x·w), at trial t of T. After T, be greedy.

    The level has the shape of Lai's (1987) finite-horizon bound. Here it is a heuristic.

    Attributes:
        model: A regression with one weight for each feature.
        scale: Multiplies the bonus for exploring.

    Raises:
        InputError: If the scale is negative.

    Examples:
        >>> agent = tl.live(["tried", "new"], tl.LaplaceUCB(tl.GLM(per_arm=True)), horizon=1000)
        >>> agent.record("tried", 55, trials=100)
        >>> agent.choose().arm
        'new'
    """

    model: GLM
    scale: float = 1.0

    needs_horizon = True

    def __check_init__(self) -> None:
        require_range("scale", self.scale, 0)

    @property
    def belief(self) -> Sampler:
        return _Fit(self)

    def init(self, key: Array, spec: Spec) -> LaplaceUCBState:
        fit = Laplace(self.model).init(key, spec)
        if fit.mode.shape[1] != spec.features:
            raise InputError("It needs a model with one weight for each feature; use laplace-ts.")
        return LaplaceUCBState(fit, jnp.zeros(()), jnp.asarray(float(spec.horizon)))

    def act(self, key: Array, state: LaplaceUCBState, arms: Arms) -> tuple[Array, LaplaceUCBState]:
        blocks, size = state.fit.mode.shape
        columns = arms.features.reshape(blocks, len(arms.features) // blocks, size).swapaxes(1, 2)
        mean = (state.fit.mode[..., None] * columns).sum(1)
        sd = jnp.linalg.norm(solve_triangular(state.fit.factor, columns, lower=True), axis=1)
        level = jnp.sqrt(jnp.log(state.horizon / (state.trials + 1)).clip(0))
        return best_arm(key, (mean + self.scale * level * sd).ravel(), arms.available), state

    def update(self, state: LaplaceUCBState, feedback: Feedback) -> LaplaceUCBState:
        fit = Laplace(self.model).observe(state.fit, feedback)
        return state._replace(fit=fit, trials=state.trials + feedback.cleaned().trials.sum())

    def diagnostics(self, state: LaplaceUCBState) -> Info:
        return Laplace(self.model).diagnostics(state.fit)

    def export(
        self, key: Array, state: LaplaceUCBState, spec: Spec, arms: Arms | None
    ) -> Export | None:
        export = Laplace(self.model).closed_form(state.fit) if self._export_is_current else None
        level = np.sqrt(np.log(state.horizon / (state.trials + 1)).clip(0))
        return export and export._replace(bonus=float(self.scale * level))


class _Fit(Sampler):
    """The Laplace fit in the agent's state, from which its beliefs are read."""

    agent: LaplaceUCB

    def init(self, key: Array, spec: Spec) -> LaplaceUCBState:
        return self.agent.init(key, spec)

    def observe(self, state: LaplaceUCBState, feedback: Feedback) -> LaplaceUCBState:
        return self.agent.update(state, feedback)

    def draw(self, key: Array, state: LaplaceUCBState, arms: Arms) -> Array:
        return Laplace(self.agent.model).draw(key, state.fit, arms)

    def estimate(self, state: LaplaceUCBState, arms: Arms) -> Array:
        return Laplace(self.agent.model).estimate(state.fit, arms)
