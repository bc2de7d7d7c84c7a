"""Stein variational gradient descent (Liu and Wang 2016), by BlackJAX's kernel."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.frame import Frame
from thompsonlab.samplers.history import History
from thompsonlab.samplers.on_program import GradientSampler

BISECTIONS = 18  # which leave the median within 0.01%, if it is above 2⁻³² of the largest
LEARNING_RATE = 0.05  # Adam's, in the Laplace fit's standard deviations


class Swarm(NamedTuple):
    """The data, the Laplace frame, the particles' coordinates in it, and Adam's state."""

    history: History
    frame: Frame
    white: Array
    optimiser: Any


class SVGD(GradientSampler):
    """Particles that climb the posterior and repel each other. A draw is one of them.

    An approximation: with more than a few parameters the particles are too close. They move
    in the Laplace fit's frame, which carries them along as data arrive.

    Attributes:
        model: Any twice differentiable model.
        steps: Moves of all particles before each draw.
        particles: How many there are.
    """

    steps: int = eqx.field(static=True, default=2)
    particles: int = eqx.field(static=True, default=32)

    def __check_init__(self) -> None:
        require_range("steps", self.steps, 1, 100_000)
        require_range("particles", self.particles, 2, 2000)

    def init(self, key: Array, spec: Spec) -> Swarm:
        frame = Frame.of_prior(self.model, spec)
        keys = jax.random.split(key, self.particles)
        white = jax.vmap(lambda key: frame.start(key, self.model, spec))(keys)
        return Swarm(History.empty(spec), frame, white, _adam().init(white))

    def observe(self, state: Swarm, feedback: Feedback) -> Swarm:
        history = state.history.append(feedback)
        return state._replace(history=history, frame=state.frame.refit(self.model, history))

    def step(self, key: Array, state: Swarm) -> tuple[Swarm, Info]:
        from blackjax.vi import svgd

        def gradient(white: Array) -> Array:
            return state.frame.gradient(self.model, state.history, white)

        def move(_: Array, moving: tuple[Array, Any]) -> tuple[Array, Any]:
            swarm = svgd.SVGDState(moving[0], {"length_scale": bandwidth(moving[0])}, moving[1])
            swarm = svgd.build_kernel(_adam())(swarm, gradient, svgd.rbf_kernel)
            return swarm.particles, swarm.opt_state  # type: ignore[return-value]

        white, optimiser = jax.lax.fori_loop(0, self.steps, move, (state.white, state.optimiser))
        info = {"gradients": jnp.asarray(self.steps * self.particles)}
        return state._replace(white=white, optimiser=optimiser), info

    def parameters(self, key: Array, state: Swarm) -> Array:
        return state.frame.parameters(jax.random.choice(key, state.white))

    def centre(self, state: Swarm) -> Array:
        return state.frame.parameters(state.white.mean(0))


def bandwidth(particles: Array) -> Array:
    """The median heuristic: the median squared distance between particles, over log(particles).

    The median is found by bisection of its logarithm, since XLA's sort would be most of a step.
    """
    first, second = np.triu_indices(len(particles), 1)
    flat = particles.reshape(len(particles), -1)
    squares = ((flat[first] - flat[second]) ** 2).sum(1)

    def halve(_: Array, search: tuple[Array, Array]) -> tuple[Array, Array]:
        guess, factor = search
        too_high = 2 * (squares <= guess).sum() >= len(squares)
        return jnp.where(too_high, guess / factor, guess * factor), jnp.sqrt(factor)

    start = squares.max() / 2**16, jnp.asarray(2**8, squares.dtype)
    return jax.lax.fori_loop(0, BISECTIONS, halve, start)[0] / math.log(len(particles))


def _adam() -> Any:
    import optax

    return optax.adam(LEARNING_RATE, b2=0.9)  # a short memory, since the target keeps changing
