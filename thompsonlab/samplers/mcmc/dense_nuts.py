"""NUTS with a dense metric, by BlackJAX's kernel."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.elementwise import only_if
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.frame import Frame
from thompsonlab.samplers.history import History, log_posterior
from thompsonlab.samplers.markov import Chain
from thompsonlab.samplers.mcmc.dense_metric import DenseMetric
from thompsonlab.samplers.mcmc.self_tuning import SelfTuningSampler, Tuning

FIRST_STEP = 0.5
AFRESH = 0.1  # with less than this share of its tuning left, a chain starts again from a new fit
WINDOWS = 10, 40  # the fewest and the most transitions between changes of the metric
MOST_PARAMETERS = 2000  # in a block


class Whitened(NamedTuple):
    """The metric, and the log posterior at the chain's position with its gradient in those axes."""

    metric: DenseMetric
    value: Array
    gradient: Array


class DenseNUTS(SelfTuningSampler):
    """The No-U-Turn sampler with a dense metric, for correlated and badly scaled posteriors.

    It starts from the Laplace fit if that is any good, and goes on to learn its metric.

    Attributes:
        model: Any twice differentiable model.
        steps: Trajectories before each draw.
        tuning: The length of a warm-up.
        acceptance: The mean acceptance that tuning aims for. Raise it if transitions diverge.
        depth: A trajectory takes fewer than 2 ** depth leapfrog steps.
    """

    steps: int = eqx.field(static=True, default=2)
    tuning: int = eqx.field(static=True, default=200)
    acceptance: float = 0.85
    depth: int = eqx.field(static=True, default=8)

    def __check_init__(self) -> None:
        require_range("depth", self.depth, 1, 20)

    def init(self, key: Array, spec: Spec) -> Chain:
        chain = super().init(key, spec)
        require_range("The number of parameters", chain.position.shape[1], 0, MOST_PARAMETERS)
        metric = DenseMetric.start(Frame.round(chain.position, FIRST_STEP).axes)
        own = Whitened(metric, jnp.zeros(()), jnp.zeros_like(chain.position))  # until a step
        return chain._replace(kernel=Tuning.start(FIRST_STEP, own))

    def observe(self, state: Chain, feedback: Feedback) -> Chain:
        return self.placed(super().observe(state, feedback), state.position)

    def placed(self, chain: Chain, position: Array) -> Chain:
        metric = chain.kernel.own.metric
        value, slope = jax.value_and_grad(log_posterior, 2)(self.model, chain.history, position)
        own = Whitened(metric, value, jnp.einsum("bij,bi->bj", metric.axes, slope))
        return chain._replace(position=position, kernel=chain.kernel._replace(own=own))

    def step(self, key: Array, state: Chain) -> tuple[Chain, Info]:
        start_key, step_key = jax.random.split(key)

        def afresh(_: Any) -> tuple[Array, Array, Tuning]:
            return self._afresh(start_key, state)[1:]

        due = state.kernel.age < AFRESH * self.tuning
        return super().step(step_key, Chain(state.history, *only_if(due, afresh, state[1:])))

    def transition(self, key: Array, chain: Chain) -> tuple[Chain, Info]:
        import blackjax

        kernel, (metric, value, gradient) = chain.kernel, chain.kernel.own
        frame, zero = Frame(chain.position, metric.axes), jnp.zeros_like(chain.position)

        def log_density(white: Array) -> Array:
            return log_posterior(self.model, chain.history, frame.parameters(white))

        nuts = blackjax.nuts(
            log_density, jnp.exp(kernel.log_step), jnp.ones(zero.size), max_num_doublings=self.depth
        )
        moved, found = nuts.step(key, blackjax.mcmc.hmc.HMCState(zero, value, gradient))
        tuning = kernel.age < self.tuning
        metric = metric.including(moved.position, moved.logdensity_grad, tuning)
        own = Whitened(metric, moved.logdensity, moved.logdensity_grad)
        own = only_if(metric.draws >= jnp.clip(kernel.age / 3, *WINDOWS), _rebalanced, own)
        kernel = self._tuned(kernel._replace(own=own), found.acceptance_rate, eagerness=1.5)
        position = frame.parameters(moved.position) + 0 * moved.logdensity  # NaN if that is
        info = {"diverged": found.is_divergent, "gradients": found.num_integration_steps}
        return chain._replace(position=position, kernel=kernel), info | {"energy": found.energy}

    def _afresh(self, key: Array, chain: Chain) -> Chain:
        history: History = chain.history
        probe_key, start_key = jax.random.split(key)
        here = Frame(chain.position, chain.kernel.own.metric.axes)
        laplace = here._replace(origin=chain.centre).refit(self.model, history)
        frame = laplace.or_closer(here, probe_key, self.model, history)
        start = frame.parameters(jax.random.normal(start_key, frame.origin.shape))
        own = chain.kernel.own._replace(metric=DenseMetric.start(frame.axes))
        kernel = chain.kernel._replace(log_step=jnp.log(jnp.ones(()) * FIRST_STEP), own=own)
        possible = jnp.isfinite(log_posterior(self.model, history, start))
        chain = chain._replace(centre=frame.origin, kernel=kernel)
        return self.placed(chain, jnp.where(possible, start, frame.origin))


def _rebalanced(own: Whitened) -> Whitened:
    change = own.metric.change()
    gradient = jnp.einsum("bij,bi->bj", change, own.gradient)
    return Whitened(own.metric.changed(change), own.value, gradient)
