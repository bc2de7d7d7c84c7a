"""An exact sampler at close to the Laplace approximation's cost.

In the Laplace fit's frame the log posterior is a standard normal's plus a small remainder. The
normal's Hamiltonian flow is a rotation, known exactly, so only the remainder needs numerical
steps (Shahbaba, Lan, Johnson and Neal 2014; Casas, Sanz-Serna and Shaw 2022). A quarter turn gives
an independent draw, and a Metropolis test removes all error.
"""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.frame import Frame, tamed
from thompsonlab.samplers.history import History, log_posterior
from thompsonlab.samplers.markov import Chain
from thompsonlab.samplers.mcmc.self_tuning import SelfTuningSampler, Tuning

QUARTER_TURN = math.pi / 2
LONGEST_STEP = 1.0  # a quarter turn in one step ignores the gradient, and sticks in heavy tails
MOST_LEAPFROG_STEPS = 256
POOR_FIT = "chains whose Laplace fit was too poor to move in; use dense-nuts"


class Point(NamedTuple):
    """White coordinates, with the log posterior and the remainder's gradient there."""

    white: Array
    value: Array
    force: Array


class Orbit(NamedTuple):
    """The frame, the chain's point in it, and a running mean of its squared coordinates."""

    frame: Frame
    point: Point
    spread: Array


class LaplaceHMC(SelfTuningSampler):
    """Exact Hamiltonian Monte Carlo around the Laplace fit, at close to that fit's cost.

    Two gradients make a trajectory where the posterior is nearly Gaussian. On a skewed
    posterior it tunes itself to more and shorter steps, and to longer trajectories.

    Attributes:
        model: Any twice differentiable model. It is fast when the log posterior is concave.
        steps: Trajectories before each draw.
        tuning: The length of a warm-up.
        acceptance: The mean acceptance that tuning aims for.
    """

    steps: int = eqx.field(static=True, default=2)
    tuning: int = eqx.field(static=True, default=60)

    def init(self, key: Array, spec: Spec) -> Chain:
        history, frame = History.empty(spec), Frame.of_prior(self.model, spec)
        white = frame.start(key, self.model, spec)
        orbit = Orbit(frame, self._point(frame, history, white), jnp.ones(()))
        kernel = Tuning.start(LONGEST_STEP, orbit)
        return Chain(history, frame.parameters(white), frame.origin, kernel)

    def observe(self, state: Chain, feedback: Feedback) -> Chain:
        # The chain keeps its white coordinates, which carries it along with the posterior.
        chain = super().observe(state, feedback)
        old = chain.kernel.own
        frame = old.frame.refit(self.model, chain.history)
        orbit = Orbit(frame, self._point(frame, chain.history, old.point.white), old.spread)
        return chain._replace(
            position=frame.parameters(old.point.white),
            centre=chain.centre + frame.origin - old.frame.origin,
            kernel=chain.kernel._replace(own=orbit),
        )

    def transition(self, key: Array, chain: Chain) -> tuple[Chain, Info]:
        kernel, history = chain.kernel, chain.history
        frame, point, spread = kernel.own
        momentum_key, uniform_key = jax.random.split(key)
        momentum = jax.random.normal(momentum_key, point.white.shape)
        jitter, chance = jax.random.uniform(uniform_key, (2,))

        # A posterior much wider than its fit takes longer to cross.
        duration = QUARTER_TURN * jnp.sqrt(jnp.maximum(spread, 1))
        step_size = jnp.exp(kernel.log_step)
        needed = jnp.ceil(duration / step_size)
        leapfrog_steps = jnp.minimum(needed, MOST_LEAPFROG_STEPS).astype(int)
        angle = jnp.minimum(duration / leapfrog_steps, step_size) * (0.85 + 0.3 * jitter)
        cosine, sine = jnp.cos(angle), jnp.sin(angle)

        # A regression's gradient is cheaper without its value. Any other's brings it along.
        value_apart = isinstance(self.model, GLM)

        def leapfrog(_: Array, moving: tuple[Point, Array]) -> tuple[Point, Array]:
            # Clipped kicks still depend on the position alone, so the map stays reversible.
            (white, value, force), speed = moving
            speed += tamed(angle / 2 * force)
            white, speed = cosine * white + sine * speed, cosine * speed - sine * white
            reached = self._point(frame, history, white)
            reached = reached._replace(value=value) if value_apart else reached
            return reached, speed + tamed(angle / 2 * reached.force)

        proposal, speed = jax.lax.fori_loop(0, leapfrog_steps, leapfrog, (point, momentum))
        if value_apart:
            proposal = proposal._replace(value=self._value(frame, history, proposal.white))
        gain = proposal.value - point.value + (jnp.sum(momentum**2) - jnp.sum(speed**2)) / 2
        acceptance = jnp.exp(jnp.minimum(gain, 0))
        point = jax.tree.map(lambda *pair: jnp.where(chance < acceptance, *pair), proposal, point)

        weight = (kernel.age < self.tuning) * 2 / (kernel.age + 8)
        spread += weight * (jnp.sum(point.white**2) / max(point.white.size, 1) - spread)
        kernel = self._tuned(kernel, acceptance, eagerness=0.8)
        log_step = jnp.minimum(kernel.log_step, math.log(LONGEST_STEP))
        kernel = kernel._replace(log_step=log_step, own=Orbit(frame, point, spread))
        # A chain at a NaN cannot move, and an agent must not act on it as if all were well.
        position = frame.parameters(point.white) + 0 * point.value
        info = {"diverged": jnp.isnan(gain), "gradients": leapfrog_steps + value_apart}
        info["energy"] = jnp.sum(jnp.where(chance < acceptance, speed, momentum) ** 2) / 2
        info["energy"] -= point.value
        return chain._replace(position=position, kernel=kernel), info

    def placed(self, chain: Chain, position: Array) -> Chain:
        orbit = chain.kernel.own
        point = self._point(orbit.frame, chain.history, orbit.frame.white(position))
        kernel = chain.kernel._replace(own=orbit._replace(point=point))
        return chain._replace(position=position, kernel=kernel)

    def diagnostics(self, state: Chain) -> Info:
        stalled = state.kernel.log_step < math.log(QUARTER_TURN / MOST_LEAPFROG_STEPS)
        return super().diagnostics(state) | {POOR_FIT: stalled.astype(int)}

    def _point(self, frame: Frame, history: History, white: Array) -> Point:
        if isinstance(self.model, GLM):
            value = self._value(frame, history, white)
            return Point(white, value, frame.gradient(self.model, history, white) + white)

        def height(white: Array) -> Array:
            return log_posterior(self.model, history, frame.parameters(white))

        value, slope = jax.value_and_grad(height)(white)
        return Point(white, value, slope + white)

    def _value(self, frame: Frame, history: History, white: Array) -> Array:
        at = frame.parameters(white)
        likelihood = history.total(lambda _, rows: self.model.log_likelihood(at, rows).sum())
        return self.model.log_prior(at) + likelihood
