"""What all Markov chain samplers share: a chain that carries on from round to round."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.samplers.base import Info
from thompsonlab.samplers.history import History
from thompsonlab.samplers.on_program import GradientSampler

CENTRE_MEMORY = 9  # the running centre weighs its past as this many positions
THINNING = 2  # transitions between the draws that make a credible interval
MOST_THINNING = 10  # between exported draws


class Chain(NamedTuple):
    """A Markov chain's state.

    Attributes:
        history: The data.
        position: (blocks, size) The current draw of the parameters.
        centre: A running mean of recent positions.
        kernel: Whatever else the sampler keeps, such as a step size.
    """

    history: History
    position: Array
    centre: Array
    kernel: Any = None


class MarkovSampler(GradientSampler):
    """A sampler that makes `steps` transitions from its last position before each draw."""

    steps: int = eqx.field(static=True)

    is_chain = True
    quick_draws = 8  # each takes passes over all the data

    def __check_init__(self) -> None:
        require_range("steps", self.steps, 1, 100_000)

    @abc.abstractmethod
    def transition(self, key: Array, chain: Chain) -> tuple[Chain, Info]:
        """One move that leaves the posterior unchanged. It may alter the position and kernel."""

    def init(self, key: Array, spec: Spec) -> Chain:
        position = self.model.sample_prior(key, spec)
        return Chain(History.empty(spec), position, self.model.prior_centre(spec))

    def observe(self, state: Chain, feedback: Feedback) -> Chain:
        return state._replace(history=state.history.append(feedback))

    def placed(self, chain: Chain, position: Array) -> Chain:
        """The chain at this position. A kernel that keeps a copy of it must override this."""
        return chain._replace(position=position)

    def walk(self, key: Array, chain: Chain, count: int) -> tuple[Chain, Array, Info]:
        """Make `count` transitions. Gives the chain, every position, and every diagnostic."""

        def move(moving: tuple[Array, Any], key: Array) -> tuple[Any, tuple[Array, Info]]:
            moved, info = self.transition(key, chain._replace(position=moving[0], kernel=moving[1]))
            return (moved.position, moved.kernel), (moved.position, info)

        start, keys = (chain.position, chain.kernel), jax.random.split(key, count)
        (position, kernel), (positions, info) = jax.lax.scan(move, start, keys)
        return chain._replace(position=position, kernel=kernel), positions, info

    def step(self, key: Array, state: Chain) -> tuple[Chain, Info]:
        chain, positions, info = self.walk(key, state, self.steps)
        centre = (CENTRE_MEMORY * chain.centre + positions.sum(0)) / (CENTRE_MEMORY + self.steps)
        return chain._replace(centre=centre), info

    def parameters(self, key: Array, state: Chain) -> Array:
        return state.position

    def centre(self, state: Chain) -> Array:
        return state.centre

    def parameter_draws(self, key: Array, state: Chain, count: int) -> Array:
        thinning = min(max(self.steps, THINNING), MOST_THINNING)
        return self.walk(key, state, thinning * count)[1][thinning - 1 :: thinning]

    def draws(self, key: Array, state: Chain, arms: Arms, count: int) -> Array:
        thinning = THINNING if count > self.quick_draws else 1  # a decision needs no interval
        positions = self.walk(key, state, thinning * count)[1][thinning - 1 :: thinning]
        return jax.vmap(self.model.mean_reward, (0, None))(positions, arms)
