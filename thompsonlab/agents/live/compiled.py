"""An agent's methods, compiled to take flat lists of arrays.

One live decision is so little arithmetic that taking pytrees apart would cost more than all of it.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent, SamplerAgent, shares_of
from thompsonlab.agents.live.features import crossed
from thompsonlab.agents.live.ledger import FEATURES, REWARDS, SLOT, TRIALS
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.runtime.compile_room import make_room
from thompsonlab.samplers.base import ParameterSampler, Sampler, State

Leaves = list[Array]
Method = Callable[..., tuple[np.ndarray, Leaves]]

SETTLING_STEPS = 100

# Two programs that factorise batches of matrices at once can deadlock jaxlib's pool of threads.
_ONE_AT_A_TIME = threading.RLock()


@functools.cache
def _device() -> Any:
    """A processor on which small programs run in the calling thread.

    JAX's own hands each call to another thread, and waking that one takes longer than the work.
    Its setting for this is global, so live agents get a client of their own.
    """
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(asynchronous=False)
        return client.devices()[0]
    except (ImportError, TypeError):  # jaxlib does not promise to keep it; this is only slower
        return jax.devices("cpu")[0]


def placed(array: Any) -> Array:
    """The array where live agents compute."""
    return jax.device_put(jax.device_get(array), _device())


def sampler_of(agent: Agent) -> Sampler | None:
    """What reads the agent's state as a belief, whether or not the agent draws from it."""
    return agent.sampler if isinstance(agent, SamplerAgent) else agent.posterior


@eqx.filter_jit
def initial_state(agent: Agent, key: Array, spec: Spec) -> State:
    """The state before any data."""
    with jax.default_matmul_precision("highest"):
        return _firm(agent.init(key, spec))


def compile_agent(agent: Agent, key: Array, spec: Spec) -> tuple["Compiled", Leaves, Leaves]:
    """The methods, which agents of one structure share; this one's settings; its first state."""
    make_room()
    with _ONE_AT_A_TIME:
        first, layout = jax.tree.flatten(jax.block_until_ready(initial_state(agent, key, spec)))
    leaves, structure = jax.tree.flatten(agent)
    traced = [isinstance(leaf, float) or eqx.is_array(leaf) for leaf in leaves]
    fixed = tuple(None if flag else leaf for leaf, flag in zip(leaves, traced, strict=True))
    settings = [placed(leaf) for leaf, flag in zip(leaves, traced, strict=True) if flag]
    return _shared(structure, fixed, layout, spec.single), settings, [*map(placed, first)]


class Compiled:
    """Each method takes the agent's settings and its state's leaves first.

    It gives a NumPy array and the next state's leaves. Only those that changed are copied.
    """

    def __init__(self, agent: Any, fixed: tuple[Any, ...], state: Any, single: bool) -> None:
        self._agent, self._fixed, self.structure, self._single = agent, fixed, state, single
        self.decide = self._compile(self._decide, static=4)
        self.draw = self._compile(self._draw, static=4)
        self.learn = self._compile(self._learn)
        self.settle = self._compile(self._settle)

    def _compile(self, method: Callable[..., Any], static: int | None = None) -> Method:
        @functools.partial(jax.jit, static_argnums=static)
        def flat(settings: Leaves, leaves: Leaves, *others: Any) -> Any:
            given = iter(settings)
            parts = [next(given) if leaf is None else leaf for leaf in self._fixed]
            agent, state = self._agent.unflatten(parts), self.structure.unflatten(leaves)
            output, state = method(agent, state, *others)
            pairs = zip(leaves, jax.tree.leaves(_firm(state)), strict=True)
            return output, [None if new is old else new for old, new in pairs]

        def call(settings: Leaves, leaves: Leaves, *others: Any) -> tuple[np.ndarray, Leaves]:
            with _ONE_AT_A_TIME:
                output, changed = flat(settings, leaves, *others)
                output = np.asarray(output)
            pairs = zip(leaves, changed, strict=True)
            return output, [old if new is None else new for old, new in pairs]

        return call

    def _decide(self, agent: Agent, state: State, *asked: Any) -> tuple[Array, State]:
        """Every slot's probability, with one uniform number after them."""
        (agent_key, pick_key), arms, draws = _round(*asked)
        probabilities, state = shares_of(agent, agent_key, state, arms, draws)
        return jnp.concatenate([probabilities, jax.random.uniform(pick_key, (1,))]), state

    def _draw(self, agent: Agent, state: State, *asked: Any) -> tuple[Array, State]:
        """(draws, slots) Plausible mean rewards."""
        (step_key, draw_key), arms, draws = _round(*asked)
        sampler = sampler_of(agent)
        assert sampler is not None
        return sampler.draws(draw_key, sampler.step(step_key, state)[0], arms, draws), state

    def _learn(self, agent: Agent, state: State, rows: Array) -> tuple[Array, State]:
        """Whether the model allows the rewards, and every array that was finite still is."""
        columns = rows[:, SLOT].astype(int), rows[:, FEATURES], rows[:, REWARDS], rows[:, TRIALS]
        feedback, sampler = Feedback(*columns, single=self._single), sampler_of(agent)
        after, sound = _firm(agent.update(state, feedback)), jnp.ones((), bool)
        if isinstance(sampler, ParameterSampler):  # a chain would only fail at its next step
            sound = ~jnp.isnan(sampler.model.log_likelihood(sampler.centre(state), feedback)).any()
        for old, new in zip(jax.tree.leaves(state), jax.tree.leaves(after), strict=True):
            if new is not old and jnp.issubdtype(new.dtype, jnp.floating):
                sound &= (jnp.isfinite(new) | ~jnp.isfinite(old)).all()
        return sound, after

    def _settle(self, agent: Agent, state: State, words: Array) -> tuple[Array, State]:
        """Give a chain time to follow much new data."""
        sampler, key = sampler_of(agent), _key(words)
        assert sampler is not None

        def step(index: Array, state: State) -> State:
            return sampler.step(jax.random.fold_in(key, index), state)[0]

        return words, jax.lax.fori_loop(0, SETTLING_STEPS, step, state)


_shared = functools.lru_cache(maxsize=32)(Compiled)


def request(key: np.ndarray, turn: int, context: Any = (), available: Any = ()) -> np.ndarray:
    """What a method is asked, as the words of one array: each further array costs a transfer."""
    features = np.array([*context, 1], np.float32).view(np.uint32)
    parts = key, [turn % 2**32], features, available
    return np.concatenate(parts, dtype=np.uint32, casting="unsafe")


def _key(words: Array) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(words[:2], impl="philox4x32"), words[2])


def _round(items: Array, words: Array, draws: int) -> tuple[Array, Arms, int]:
    context = jax.lax.bitcast_convert_type(words[3 : -len(items)], jnp.float32)
    arms = Arms(crossed(items, context), words[-len(items) :] > 0)
    return jax.random.split(_key(words)), arms, draws


def _firm(state: State) -> State:
    """No weak types, so that a state from a file compiles as one that never left memory."""

    def firm(leaf: Any) -> Array:
        leaf = jnp.asarray(leaf)
        return jax.lax.convert_element_type(leaf, leaf.dtype) if leaf.weak_type else leaf

    return jax.tree.map(firm, state)
