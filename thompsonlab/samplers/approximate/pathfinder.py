"""Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022), by BlackJAX."""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.elementwise import lane_by_lane, only_if
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.history import History, log_posterior
from thompsonlab.samplers.on_program import GradientSampler

NO_PATH = "fits in which no point of the path gave a usable Gaussian"
MEMORY, ELBO_DRAWS, LINE_SEARCH = 6, 16, 30


class Path(NamedTuple):
    """The data, where every path starts, the fit as BlackJAX's arrays, and whether it is stale."""

    history: History
    start: Array
    fit: tuple[Array, ...]
    stale: Array
    failures: Array


class Pathfinder(GradientSampler):
    """The best of the Gaussians along one L-BFGS path from a draw of the prior.

    An approximation. Its covariance is diagonal plus a low rank, and it misses skew.

    Attributes:
        model: Any differentiable model.
        iterations: The longest path.
    """

    iterations: int = eqx.field(static=True, default=60)

    def __check_init__(self) -> None:
        require_range("iterations", self.iterations, 2, 100)

    def init(self, key: Array, spec: Spec) -> Path:
        start, rank = self.model.sample_prior(key, spec), 2 * MEMORY
        unit = jnp.ones(start.size), jnp.zeros((start.size, rank)), jnp.zeros((rank, rank))
        fit = jnp.zeros(()), self.model.prior_centre(spec), jnp.zeros_like(start), *unit
        return Path(History.empty(spec), start, fit, jnp.ones((), bool), jnp.int32(0))

    def observe(self, state: Path, feedback: Feedback) -> Path:
        stale = state.stale | (feedback.trials > 0).any()
        return state._replace(history=state.history.append(feedback), stale=stale)

    def step(self, key: Array, state: Path) -> tuple[Path, Info]:
        def refitted(old: tuple[Any, Array]) -> tuple[Any, Array]:
            # Two large batches of factorisations side by side would deadlock jaxlib.
            fit = lane_by_lane(Pathfinder._fit, self, key, state.history, state.start)
            found = jnp.isfinite(fit.elbo)
            kept = jax.tree.map(lambda *pair: jnp.where(found, *pair), tuple(fit), old[0])
            return kept, old[1] + ~found

        fit, failures = only_if(state.stale, refitted, (state.fit, state.failures))
        return state._replace(fit=fit, stale=jnp.zeros((), bool), failures=failures), {}

    def parameters(self, key: Array, state: Path) -> Array:
        from blackjax.vi import pathfinder

        drawn: Any = pathfinder.sample(key, pathfinder.PathfinderState(*state.fit))
        return drawn[0]

    def centre(self, state: Path) -> Array:
        return state.fit[1]

    def draws(self, key: Array, state: Path, arms: Arms, count: int) -> Array:
        step_key, draw_key = jax.random.split(key)
        return super().draws(draw_key, self.step(step_key, state)[0], arms, count)

    def diagnostics(self, state: Path) -> Info:
        return {NO_PATH: state.failures}

    def _fit(self, key: Array, history: History, start: Array) -> Any:
        from blackjax.vi import pathfinder

        log_density = functools.partial(log_posterior, self.model, history)
        limits: Any = {"maxiter": self.iterations, "maxcor": MEMORY, "maxls": LINE_SEARCH}
        return pathfinder.approximate(key, log_density, start, ELBO_DRAWS, **limits)[0]
