"""Langevin dynamics without a Metropolis test, as in Russo and others' tutorial."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.frame import Frame, tamed
from thompsonlab.samplers.history import History
from thompsonlab.samplers.markov import Chain, MarkovSampler


class Langevin(MarkovSampler):
    """Unadjusted Langevin steps, preconditioned by the inverse Hessian at the mode.

    An approximation: even a Gaussian's variance comes out 1 / (2 `substeps` − 1) too large, and
    more where the posterior is steeper than at its mode.

    Attributes:
        model: Any twice differentiable model.
        steps: Transitions before each draw. Each follows the diffusion for one unit of time.
        substeps: Gradient steps in a transition. The tutorial takes 200.
    """

    steps: int = eqx.field(static=True, default=1)
    substeps: int = eqx.field(static=True, default=20)

    def __check_init__(self) -> None:
        require_range("substeps", self.substeps, 2, 100_000)

    def init(self, key: Array, spec: Spec) -> Chain:
        frame = Frame.of_prior(self.model, spec)
        white = frame.start(key, self.model, spec)
        return Chain(History.empty(spec), frame.parameters(white), frame.origin, (frame, white))

    def observe(self, state: Chain, feedback: Feedback) -> Chain:
        history, (old, white) = state.history.append(feedback), state.kernel
        frame = old.refit(self.model, history)
        centre = state.centre + frame.origin - old.origin
        return Chain(history, frame.parameters(white), centre, (frame, white))

    def placed(self, chain: Chain, position: Array) -> Chain:
        frame, _ = chain.kernel
        return chain._replace(position=position, kernel=(frame, frame.white(position)))

    def transition(self, key: Array, chain: Chain) -> tuple[Chain, Info]:
        frame, white = chain.kernel

        def move(white: Array, noise: Array) -> tuple[Array, None]:
            drift = tamed(frame.gradient(self.model, chain.history, white) / self.substeps)
            return white + drift + jnp.sqrt(2 / self.substeps) * noise, None

        white, _ = jax.lax.scan(move, white, jax.random.normal(key, (self.substeps, *white.shape)))
        moved = chain._replace(position=frame.parameters(white), kernel=(frame, white))
        return moved, {"gradients": jnp.asarray(self.substeps)}
