"""An agent's methods, compiled to take flat lists of arrays.

One live decision is so little arithmetic that taking pytrees apart would cost more than all of it.
"""

import functools
import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent, shares_of
from thompsonlab.models.base import Arms, Spec, crossed, parts_of, with_sized_models
from thompsonlab.models.programs.program import SizedProgram
from thompsonlab.runtime.executables import Optimisation
from thompsonlab.runtime.keys import PHILOX
from thompsonlab.runtime.programs import (
    CachedFunction,
    Skeleton,
    make_room,
    program,
    quick_program,
    taken_apart,
)
from thompsonlab.samplers.base import ParameterSampler, State, settled, still_finite
from thompsonlab.serving.learning.feedback_rows import as_feedback
from thompsonlab.serving.learning.packing import Packing

Leaves = list[Array]
Method = Callable[..., tuple[np.ndarray, Leaves]]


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


@quick_program
def initial_state(agent: Agent, key: Array, spec: Spec) -> State:
    """The state before any data."""
    with jax.default_matmul_precision("highest"):
        return _strongly_typed(agent.init(key, spec))


def compile_agent(agent: Agent, key: Array, spec: Spec) -> tuple["CompiledAgent", Leaves, Leaves]:
    """The methods, which agents of one structure share; this one's settings; its first state."""
    make_room()
    agent = with_sized_models(agent, spec)
    first, layout = jax.tree.flatten(initial_state(agent, key, spec))
    traced = jax.tree.map(lambda leaf: placed(leaf) if isinstance(leaf, float) else leaf, agent)
    settings, skeleton = taken_apart(traced)
    # A centring is many small operations, which are slow to optimise and gain little by it.
    recentred = any(model.bridge.hierarchy for model in parts_of(agent, SizedProgram))
    level: Optimisation = "light" if recentred else "full"
    compiled = CompiledAgent(_Form(skeleton, layout, Packing.of(first), spec.single), level)
    return compiled, [*map(placed, settings)], compiled.arrays_of(first)


@dataclass(frozen=True)
class _Form:
    """What turns flat lists back into an agent and its state."""

    agent: Skeleton
    state: Any
    packing: Packing
    single: bool


class CompiledAgent:
    """Each method takes the agent's settings and the arrays of its state first.

    It gives a NumPy array and those of the next state. Only those that changed are copied.
    """

    def __init__(self, form: _Form, level: Optimisation) -> None:
        self.structure, self._packing = form.state, form.packing
        self.decide, self.draw, self.learn, self.fit, self.settle, self.walk = (
            _method(each, form, level) for each in (_decide, _draw, _learn, _fit, _settle, _walk)
        )

    def arrays_of(self, leaves: list[Any]) -> Leaves:
        """What the methods take, for a state with these leaves."""
        return [*map(placed, self._packing.packed(jax.device_get(leaves), np))]

    def leaves_of(self, arrays: Leaves) -> list[Any]:
        """The leaves of the state that these arrays hold."""
        return self._packing.unpacked(jax.device_get(arrays))


def _method(flat: CachedFunction[Any], form: _Form, level: Optimisation) -> Method:
    ready: dict[Any, Any] = {}  # the state's shapes never change, so the other arguments decide

    def call(
        settings: Leaves, leaves: Leaves, *arrays: Any, **static: int
    ) -> tuple[np.ndarray, Leaves]:
        kind = jax.enable_x64.value, *static.values(), *[(type(a), a.shape) for a in arrays]
        if (compiled := ready.get(kind)) is None:
            given = form, settings, leaves, arrays, static
            compiled = ready[kind] = flat.compiled(*given, level=level)
        output, *changed = compiled.flat(*settings, *leaves, *arrays)
        if 0 < len(changed) < len(leaves):
            pairs = zip(leaves, compiled.result.filled([output, *changed])[1], strict=True)
            changed = [old if new is None else new for old, new in pairs]
        return np.asarray(output), changed or leaves

    return call


def _on_leaves(method: Callable[..., tuple[Array, State]]) -> CachedFunction[Any]:
    """Compile a function of (agent, state, whether rows are single trials, ...) for flat lists."""

    @functools.wraps(method)
    def flat(form: _Form, settings: Leaves, leaves: Leaves, arrays: Any, static: Any) -> Any:
        agent = form.agent.filled(settings)
        state = form.state.unflatten(form.packing.unpacked(leaves))
        output, after = method(agent, state, form.single, *arrays, **static)
        before, after = jax.tree.leaves(state), jax.tree.leaves(_strongly_typed(after))
        same = all(map(operator.is_, before, after))
        pairs = zip(leaves, leaves if same else form.packing.packed(after), strict=True)
        return output, [None if new is old else new for old, new in pairs]

    return program(flat)


@_on_leaves
def _decide(agent: Agent, state: State, _: bool, *asked: Array, draws: int) -> tuple[Array, State]:
    """Every slot's probability, with one uniform number after them."""
    (agent_key, pick_key), arms = _round(*asked)
    probabilities, state = shares_of(agent, agent_key, state, arms, draws)
    return jnp.concatenate([probabilities, jax.random.uniform(pick_key, (1,))]), state


@_on_leaves
def _draw(agent: Agent, state: State, _: bool, *asked: Array, draws: int) -> tuple[Array, State]:
    """(draws, slots) Plausible mean rewards."""
    (step_key, draw_key), arms = _round(*asked)
    sampler = agent.belief
    assert sampler is not None
    return sampler.draws(draw_key, sampler.step(step_key, state)[0], arms, draws), state


@_on_leaves
def _learn(agent: Agent, state: State, single: bool, rows: Array, arms: int) -> tuple[Array, State]:
    """Whether the state stayed finite, the sum of its diagnostics, and some fitted rewards."""
    sampler, feedback = agent.belief, as_feedback(agent, single, rows)
    after = _strongly_typed(agent.update(state, feedback))
    failures = sum(jnp.sum(count) for count in agent.diagnostics(after).values())
    if sampler is None:
        return jnp.hstack([still_finite(state, after), failures]), after
    finite = sampler.stayed_finite(state, after, feedback)
    return jnp.hstack([finite, failures, sampler.fitted(after, feedback, arms)]), after


@_on_leaves
def _fit(agent: Agent, state: State, single: bool, rows: Array, arms: int) -> tuple[Array, State]:
    """The fitted rewards alone."""
    assert agent.belief is not None
    return agent.belief.fitted(state, as_feedback(agent, single, rows), arms), state


@_on_leaves
def _settle(agent: Agent, state: State, _: bool, words: Array) -> tuple[Array, State]:
    """Take extra steps of a Markov chain, so that it catches up with a large update."""
    assert agent.belief is not None
    return words, settled(agent.belief, _key(words), state)


@_on_leaves
def _walk(agent: Agent, state: State, _: bool, words: Array, draws: int) -> tuple[Array, State]:
    """(draws, blocks, size) The parameters after each of so many steps."""
    sampler = agent.belief
    assert isinstance(sampler, ParameterSampler)

    def step(state: State, key: Array) -> tuple[State, Array]:
        step_key, draw_key = jax.random.split(key)
        state, _ = sampler.step(step_key, state)
        return state, sampler.parameters(draw_key, state)

    return jax.lax.scan(step, state, jax.random.split(_key(words), draws))[1], state


def request(key: np.ndarray, turn: int, context: Any = (), available: Any = ()) -> np.ndarray:
    """A call's key, context and available arms in one uint32 array, as each costs a transfer."""
    numbers = f"{len(context) + 1}{'d' if jax.enable_x64.value else 'f'}"
    head = struct.pack(f"=3I{numbers}", *key.tolist(), turn % 2**32, *context, 1)
    return np.frombuffer(head + np.asarray(available, np.uint32).tobytes(), np.uint32)


def _key(words: Array) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(words[:2], impl=PHILOX), words[2])


def _round(items: Array, words: Array) -> tuple[Array, Arms]:
    packed = words[3 : -len(items)]
    packed = packed.reshape(-1, 2) if jax.enable_x64.value else packed
    context = jax.lax.bitcast_convert_type(packed, jnp.result_type(float))
    arms = Arms(crossed(items, context), words[-len(items) :] > 0)
    return jax.random.split(_key(words)), arms


def _strongly_typed(state: State) -> State:
    """No weak types, so that a state from a file compiles as one that never left memory."""

    def strong(leaf: Any) -> Array:
        leaf = jnp.asarray(leaf)
        return jax.lax.convert_element_type(leaf, leaf.dtype) if leaf.weak_type else leaf

    return jax.tree.map(strong, state)
