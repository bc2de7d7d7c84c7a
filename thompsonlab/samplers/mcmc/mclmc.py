"""Microcanonical Langevin Monte Carlo (Robnik and Seljak 2023), by BlackJAX's kernel."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_positive
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.frame import Frame
from thompsonlab.samplers.history import History, log_posterior
from thompsonlab.samplers.markov import Chain
from thompsonlab.samplers.mcmc.self_tuning import SelfTuningSampler, Tuning

MOST_SUBSTEPS = 64


class MCLMC(SelfTuningSampler):
    """Moves at a constant speed in the Laplace fit's frame, with no Metropolis test.

    An approximation, whose bias grows with the error in the energy. It tunes its step by that.

    Attributes:
        model: Any twice differentiable model.
        steps: Transitions before each draw. Each runs about as far as the posterior is wide.
        tuning: The length of a warm-up.
        acceptance: How firmly tuning holds to the target. It has no other meaning here.
        energy_variance: The target, for each parameter, of a step's squared error in the energy.
    """

    steps: int = eqx.field(static=True, default=2)
    tuning: int = eqx.field(static=True, default=60)
    energy_variance: float = 5e-4

    def __check_init__(self) -> None:
        require_positive("energy_variance", self.energy_variance)

    def init(self, key: Array, spec: Spec) -> Chain:
        frame = Frame.of_prior(self.model, spec)
        white = frame.start(key, self.model, spec)
        kernel = Tuning.start(0.5, (frame, white))
        return Chain(History.empty(spec), frame.parameters(white), frame.origin, kernel)

    def observe(self, state: Chain, feedback: Feedback) -> Chain:
        chain, (old, white) = super().observe(state, feedback), state.kernel.own
        frame = old.refit(self.model, chain.history)
        centre = chain.centre + frame.origin - old.origin
        kernel = chain.kernel._replace(own=(frame, white))
        return Chain(chain.history, frame.parameters(white), centre, kernel)

    def placed(self, chain: Chain, position: Array) -> Chain:
        frame, _ = chain.kernel.own
        kernel = chain.kernel._replace(own=(frame, frame.white(position)))
        return chain._replace(position=position, kernel=kernel)

    def transition(self, key: Array, chain: Chain) -> tuple[Chain, Info]:
        import blackjax

        frame, white = chain.kernel.own
        size, (spare_key, start_key, move_key) = white.size + 2, jax.random.split(key, 3)

        def log_density(flat: Array) -> Array:
            at = frame.parameters(flat[2:].reshape(white.shape))
            return log_posterior(self.model, chain.history, at) - flat[:2] @ flat[:2] / 2

        width = math.sqrt(size)
        step_size = jnp.minimum(jnp.exp(chain.kernel.log_step), width / 2)
        count = jnp.minimum(jnp.ceil(1.5 * width / step_size), MOST_SUBSTEPS).astype(int)
        mclmc = blackjax.mclmc(log_density, 2 * width, step_size)

        def move(number: Array, carried: tuple[Any, Array]) -> tuple[Any, Array]:
            state, info = mclmc.step(jax.random.fold_in(move_key, number), carried[0])
            return state, carried[1] + jnp.where(info.nonans, info.energy_change**2, jnp.inf)

        # The dynamics need more than one dimension, so two standard normal ones are added.
        start = mclmc.init(jnp.append(jax.random.normal(spare_key, (2,)), white), start_key)
        state, squares = jax.lax.fori_loop(0, count, move, (start, jnp.zeros(())))
        finite = jnp.isfinite(squares)
        white = jnp.where(finite, state.position[2:].reshape(white.shape), white)
        accuracy = self.acceptance ** (squares / (count * size * self.energy_variance))
        kernel = chain.kernel._replace(log_step=jnp.log(step_size), own=(frame, white))
        kernel = self._tuned(kernel, accuracy, eagerness=1.5)
        info = {"diverged": ~finite, "gradients": 2 * count + 1, "energy": jnp.nan * squares}
        return chain._replace(position=frame.parameters(white), kernel=kernel), info
