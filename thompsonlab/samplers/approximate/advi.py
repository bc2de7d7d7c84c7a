"""Full-rank automatic differentiation variational inference (Kucukelbir and others 2017)."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.frame import Frame
from thompsonlab.samplers.history import History, log_posterior
from thompsonlab.samplers.mcmc.self_tuning import PRIOR_TRIALS
from thompsonlab.samplers.on_program import GradientSampler

LEARNING_RATES = 0.002, 0.05  # Adam's, at the end and the start, in the frame's sds
ELBO_DRAWS, MOST_PARAMETERS = 8, 2000


class Variational(NamedTuple):
    """The data, the Laplace frame, BlackJAX's state in it, and the iterations that are due."""

    history: History
    frame: Frame
    fit: tuple[Any, ...]
    due: Array


class ADVI(GradientSampler):
    """The Gaussian with the highest evidence lower bound, climbed from the Laplace fit by BlackJAX.

    An approximation. It finds a skewed posterior's mean better than `Laplace`, but is too narrow.

    Attributes:
        model: Any twice differentiable model.
        iterations: Of a whole fit. New data get iterations in proportion to their share of all.
    """

    iterations: int = eqx.field(static=True, default=1000)

    def __check_init__(self) -> None:
        require_range("iterations", self.iterations, 1, 1_000_000)

    def init(self, key: Array, spec: Spec) -> Variational:
        from blackjax.vi import fullrank_vi

        frame = Frame.of_prior(self.model, spec)
        require_range("The number of parameters", frame.origin.size, 0, MOST_PARAMETERS)
        fit = tuple(fullrank_vi.init(frame.origin, _adam(0.0)))
        return Variational(History.empty(spec), frame, fit, jnp.int32(self.iterations))

    def observe(self, state: Variational, feedback: Feedback) -> Variational:
        history = state.history.append(feedback)
        share = feedback.trials.sum() / (history.trials.sum() + PRIOR_TRIALS)
        due = jnp.maximum(state.due, jnp.ceil(share * self.iterations).astype(jnp.int32))
        return Variational(history, state.frame.refit(self.model, history), state.fit, due)

    def step(self, key: Array, state: Variational) -> tuple[Variational, Info]:
        from blackjax.vi import fullrank_vi

        def log_density(white: Array) -> Array:
            return log_posterior(self.model, state.history, state.frame.parameters(white))

        def climb(number: Array, fit: tuple[Any, ...]) -> tuple[Any, ...]:
            left = state.due - number
            rate = jnp.interp(left, jnp.array([0, self.iterations]), jnp.array(LEARNING_RATES))
            given = jax.random.fold_in(key, number), fullrank_vi.FRVIState(*fit), log_density
            after, _ = fullrank_vi.step(*given, _adam(rate), ELBO_DRAWS)
            finite = jnp.array([jnp.isfinite(part).all() for part in jax.tree.leaves(after)]).all()
            return jax.tree.map(lambda *pair: jnp.where(finite, *pair), tuple(after), fit)

        fit = jax.lax.fori_loop(0, state.due, climb, state.fit)
        return state._replace(fit=fit, due=jnp.int32(0)), {}

    def parameters(self, key: Array, state: Variational) -> Array:
        from blackjax.vi import fullrank_vi

        return state.frame.parameters(fullrank_vi.sample(key, fullrank_vi.FRVIState(*state.fit))[0])

    def centre(self, state: Variational) -> Array:
        return state.frame.parameters(state.fit[0])


def _adam(rate: Any) -> Any:
    import optax

    return optax.adam(rate, b2=0.9)  # a short memory, since the target keeps changing
