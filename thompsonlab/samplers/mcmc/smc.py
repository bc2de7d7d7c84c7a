"""Tempered sequential Monte Carlo (Chopin 2002), with BlackJAX's resampling and HMC moves."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.elementwise import lane_by_lane, only_if
from thompsonlab.models.programs.density import Density
from thompsonlab.samplers.base import Info, ParameterSampler
from thompsonlab.samplers.frame import Frame
from thompsonlab.samplers.gaussian import factorise
from thompsonlab.samplers.history import History, log_posterior

UNFINISHED = "updates whose tempering did not reach the posterior"
MOST_STAGES, BISECTIONS, SMALLEST_LOG = 200, 24, -80.0
LEAPFROG_STEPS, ACCEPTANCE = 4, 0.75


class Particles(NamedTuple):
    """Weighted draws of the posterior as it was at the last step.

    Attributes:
        positions: (particles, blocks, size)
        log_weights: (particles,)
        pending: (particles,) What is still to be added to those, for the data that have come since.
        step_size: Of the moves, in the particles' own standard deviations.
    """

    positions: Array
    log_weights: Array
    pending: Array
    step_size: Array


class Population(NamedTuple):
    """The data, the rewards and trials that the weights already hold, and the particles.

    `cover` is the Gaussian proposal that they were drawn from, for a model that is a bare density.
    """

    history: History
    weighed: tuple[Array, Array]
    particles: Particles
    cover: Frame | None
    failures: Array


class SMC(ParameterSampler):
    """Particles that new rows reweight. Once the weights are uneven, it resamples and moves them.

    Data come in by tempering, so it keeps every peak that its first particles found. It is exact
    only as the particles grow many.

    Attributes:
        model: Any differentiable model whose prior can be drawn from.
        particles: How many there are.
        moves: HMC trajectories after each resampling.
    """

    particles: int = eqx.field(static=True, default=1024)
    moves: int = eqx.field(static=True, default=4)

    def __check_init__(self) -> None:
        require_range("particles", self.particles, 16, 1_000_000)
        require_range("moves", self.moves, 1, 1000)

    def init(self, key: Array, spec: Spec) -> Population:
        if not getattr(self.model, "proper", True):
            raise InputError(
                "SMC starts from the prior, and this one is flat, or a factor or a fixed "
                "observation changes it; use dense-nuts."
            )
        history, zeros, cover = History.empty(spec), jnp.zeros(self.particles), None
        keys = jax.random.split(key, self.particles)
        if isinstance(self.model, Density):
            cover = self._cover(keys[0], self.model, spec, history)
            white = jax.random.normal(key, (self.particles, *cover.origin.shape))
            positions = cover.parameters(white)
            pending = jax.vmap(self.model.log_prior)(positions) + (white**2).sum((1, 2)) / 2
        else:
            positions, pending = jax.vmap(lambda k: self.model.sample_prior(k, spec))(keys), zeros
        particles = Particles(positions, zeros, _finite(pending), jnp.full((), 0.5, zeros.dtype))
        return Population(history, _counts(history), particles, cover, jnp.int32(0))

    def observe(self, state: Population, feedback: Feedback) -> Population:
        rows, particles = feedback.cleaned(), state.particles
        added = jax.vmap(self.model.log_likelihood, (0, None))(particles.positions, rows).sum(1)
        particles = particles._replace(pending=_finite(particles.pending + added))
        return state._replace(history=state.history.append(feedback), particles=particles)

    def step(self, key: Array, state: Population) -> tuple[Population, Info]:
        def uneven(particles: Particles) -> Array:
            return ~_even(particles.log_weights + particles.pending)

        def tempered(_: Particles) -> Particles:  # runs seldom need it in the same round
            return lane_by_lane(SMC._tempered, self, key, state)

        particles = only_if(uneven(state.particles), tempered, state.particles)
        weights = jax.nn.log_softmax(particles.log_weights + particles.pending)
        failures = state.failures + uneven(particles)
        particles = particles._replace(log_weights=weights, pending=jnp.zeros_like(weights))
        state = state._replace(weighed=_counts(state.history), particles=particles)
        return state._replace(failures=failures), {}

    def parameters(self, key: Array, state: Population) -> Array:
        weights = _weights(state.particles)
        return jax.random.choice(key, state.particles.positions, p=weights) + 0 * weights[0]

    def centre(self, state: Population) -> Array:
        return jnp.tensordot(_weights(state.particles), state.particles.positions, 1)

    def draws(self, key: Array, state: Population, arms: Arms, count: int) -> Array:
        step_key, draw_key = jax.random.split(key)
        return super().draws(draw_key, self.step(step_key, state)[0], arms, count)

    def diagnostics(self, state: Population) -> Info:
        return {UNFINISHED: state.failures}

    def _tempered(self, key: Array, state: Population) -> Particles:
        """Temper, resample and move the particles until the rest of `pending` is safe to add."""
        from blackjax.smc.resampling import systematic

        history, cover = state.history, state.cover
        counts = tuple(part.reshape(history.trials.shape) for part in state.weighed)
        before = eqx.tree_at(lambda each: (each.rewards, each.trials), history, counts)

        def ends(at: Array) -> Array:
            """The log densities at the start and at the end of the tempering."""
            now = log_posterior(self.model, history, at)
            if cover is not None:
                return jnp.stack([-jnp.sum(cover.white(at) ** 2) / 2, now])
            return jnp.stack([log_posterior(self.model, before, at), now])

        def stage(carried: tuple[Particles, Array, Array]) -> tuple[Particles, Array, Array]:
            particles, done, number = carried
            pick_key, move_key = jax.random.split(jax.random.fold_in(key, number))
            share = _largest_share(particles)
            weights = jax.nn.softmax(particles.log_weights + share * particles.pending)
            done += share * (1 - done)
            positions, step_size = self._moved(
                move_key,
                particles.positions[systematic(pick_key, weights, self.particles)],
                particles.step_size,
                lambda at: ends(at) @ jnp.stack([1 - done, done]),
            )
            pending = _finite((1 - done) * jnp.diff(jax.vmap(ends)(positions))[:, 0])
            return Particles(positions, 0 * weights, pending, step_size), done, number + 1

        def unfinished(carried: tuple[Particles, Array, Array]) -> Array:
            particles, _, number = carried
            return ~_even(particles.log_weights + particles.pending) & (number < MOST_STAGES)

        start = state.particles, jnp.zeros(()), jnp.int32(0)
        return jax.lax.while_loop(unfinished, stage, start)[0]

    def _moved(
        self, key: Array, positions: Array, step_size: Array, log_density: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """HMC in the frame of the particles' own covariance, with a step that tunes itself."""
        import blackjax

        gaps = positions - positions.mean(0)
        covariance = jnp.einsum("nbi,nbj->bij", gaps, gaps) / len(gaps)
        axes = factorise(covariance * (1 + 1e-5 * jnp.eye(gaps.shape[2])))

        def one(key: Array, position: Array, step_size: Array) -> tuple[Array, Array]:
            frame, zero = Frame(position, axes), jnp.zeros_like(position)
            jitter_key, move_key = jax.random.split(key)
            hmc = blackjax.hmc(
                lambda white: log_density(frame.parameters(white)),
                step_size * jax.random.uniform(jitter_key, minval=0.3),
                jnp.ones(zero.size),
                LEAPFROG_STEPS,
            )
            moved, info = hmc.step(move_key, hmc.init(zero))
            after = jnp.where(info.is_accepted, frame.parameters(moved.position), position)
            return after, info.acceptance_rate

        def sweep(carried: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], None]:
            keys = jax.random.split(key, self.particles)
            positions, accepted = jax.vmap(one, (0, 0, None))(keys, *carried)
            step_size = carried[1] * jnp.exp(jnp.nan_to_num(accepted).mean() - ACCEPTANCE)
            return (positions, jnp.clip(step_size, 1e-4, 1)), None

        return jax.lax.scan(sweep, (positions, step_size), jax.random.split(key, self.moves))[0]

    def _cover(self, key: Array, model: Density, spec: Spec, history: History) -> Frame:
        """A Gaussian twice as wide as the posterior seems to be, around all its known peaks."""
        scattered = Frame.round(model.starts.mean(0)[None])
        fit = Frame.of_prior(model, spec).refit(model, history)
        fit, gaps = fit.or_closer(scattered, key, model, history), model.peaks - model.peaks.mean(0)
        covariance = 4 * (fit.axes @ fit.axes.mT + gaps.T @ gaps / len(gaps))
        return Frame(fit.origin - gaps[0], factorise(covariance))


def _counts(history: History) -> tuple[Array, Array]:
    return history.rewards.ravel(), history.trials.ravel()


def _finite(log_weights: Array) -> Array:
    return jnp.where(jnp.isfinite(log_weights), log_weights, -jnp.inf)


def _weights(particles: Particles) -> Array:
    return jax.nn.softmax(particles.log_weights + particles.pending)


def _even(log_weights: Array) -> Array:
    """Whether the effective sample size is at least half of the particles."""
    weights = jax.nn.softmax(log_weights)
    return weights @ weights <= 2 / len(weights)


def _largest_share(particles: Particles) -> Array:
    """The largest share of `pending` that leaves the weights `_even`, by bisection of its log."""

    def halve(number: Array, guess: Array) -> Array:
        even = _even(particles.log_weights + jnp.exp(guess) * particles.pending)
        return guess + jnp.where(even, -SMALLEST_LOG, SMALLEST_LOG) / 2.0 ** (number + 2)

    start = jnp.full((), SMALLEST_LOG / 2, particles.pending.dtype)
    return jnp.exp(jax.lax.fori_loop(0, BISECTIONS, halve, start))
