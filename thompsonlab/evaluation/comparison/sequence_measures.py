"""Measures of a sequence model or a sampler on new arms: loss, exchangeability and coverage."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.environments.base import Environment, Task
from thompsonlab.evaluation.simulation.coverage import coverage_and_width
from thompsonlab.models.base import Feedback
from thompsonlab.models.sequence.base import SequenceModel, attributes_of
from thompsonlab.runtime.keys import split
from thompsonlab.runtime.programs import light_program
from thompsonlab.samplers.base import Sampler

ARMS_AT_ONCE = 50  # bounds the memory used
ORDERS = 8  # in which each arm's outcomes are shown, to measure exchangeability


class Sequences(NamedTuple):
    """Arms' attributes (arms, any), rewards in order (arms, length), and features in each round."""

    attributes: Array
    rewards: Array
    contexts: Array | None = None


@light_program
def sample_sequences(environment: Environment, key: Array, arms: int, length: int) -> Sequences:
    """New arms from an environment of fixed arms, each played `length` times."""

    def one_task(key: Array) -> Sequences:
        task_key, round_key = jax.random.split(key)
        task, keys = environment.init(task_key), jax.random.split(round_key, length)
        rounds = jax.vmap(environment.round, (0, None))(keys, task)
        attributes = attributes_of(environment.spec(task, length))
        return Sequences(attributes, rounds.rewards.T, rounds.arms.features.swapaxes(0, 1))

    keys = jax.random.split(key, math.ceil(arms / len(jax.eval_shape(one_task, key).rewards)))
    return jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2)[:arms], jax.vmap(one_task)(keys))


@light_program
def held_out_loss(model: SequenceModel, arms: Sequences) -> Array:
    """(arms,) The sequence loss of each arm's rewards, in nats."""

    return -jax.lax.map(lambda arm: model.log_probability(*arm), arms[:2], batch_size=ARMS_AT_ONCE)


@light_program
def excess_loss(model: SequenceModel, truth: SequenceModel, arms: Sequences) -> Array:
    """(arms,) Terms whose mean estimates ℓ(model) − ℓ(truth), for arms that follow the truth.

    Each outcome's difference in loss is replaced by its expectation given the outcomes before it,
    a KL divergence. The mean stays the same, and most of the noise goes.
    """

    def one_arm(arm: tuple[Array, Array]) -> Array:
        true = truth.predictions(*arm)
        return (jnp.exp(true) * (true - model.predictions(*arm))).sum()

    return jax.lax.map(one_arm, arms[:2], batch_size=ARMS_AT_ONCE)


@light_program
def order_sensitivity(model: SequenceModel, arms: Sequences, key: Array) -> Array:
    """The standard deviation of a sequence's log probability over orders of the same outcomes.

    It is in nats, as a root mean square over arms. An exchangeable model has zero, bar rounding.
    """

    def one_arm(given: tuple[Array, Array, Array]) -> Array:
        key, attributes, outcomes = given
        orders = jax.random.permutation(key, jnp.tile(outcomes, (ORDERS, 1)), 1, independent=True)
        return jax.vmap(model.log_probability, (None, 0))(attributes, orders).var(ddof=1)

    given = jax.random.split(key, len(arms.rewards)), *arms[:2]
    return jnp.sqrt(jax.lax.map(one_arm, given, batch_size=ARMS_AT_ONCE // ORDERS).mean())


@light_program
def losses(
    model: SequenceModel, truth: SequenceModel | None, arms: Sequences, key: Array
) -> tuple[Array, Array, Array | None]:
    """The held-out loss, the order sensitivity and any excess loss, from one program."""
    excess = None if truth is None else excess_loss(model, truth, arms)
    return held_out_loss(model, arms), order_sensitivity(model, arms, key), excess


def regret_bound(arms: int, horizon: int, excess: float) -> float:
    """The PS-AR paper's Proposition 1: a bound on regret for each trial, by its equation 4."""
    return math.sqrt(arms * math.log(arms) / (2 * horizon)) + math.sqrt(arms * max(excess, 0) / 2)


def coverage_after(
    sampler: Sampler,
    environment: Environment,
    key: Array,
    seen: Sequence[int],
    *,
    tasks: int,
    horizon: int,
    draws: int = 250,
) -> tuple[np.ndarray, np.ndarray]:
    """(tasks, seen, levels) each: coverage and width once every arm has so many outcomes."""
    keys = split(key, tasks)
    drawn, truth = _draws_after(sampler, environment, keys, tuple(seen), horizon, draws)
    return coverage_and_width(
        np.moveaxis(np.asarray(drawn), 2, 0), truth, np.ones(truth.shape, bool)
    )


@light_program
def _draws_after(
    sampler: Sampler,
    environment: Environment,
    keys: Array,
    seen: tuple[int, ...],
    horizon: int,
    draws: int,
) -> tuple[Array, Array]:
    def one_task(key: Array) -> tuple[Array, Array]:
        task_key, round_key, sampler_key = jax.random.split(key, 3)
        task: Task = environment.init(task_key)
        spec = environment.spec(task, horizon)
        arm, once = jnp.arange(spec.arms), jnp.ones(spec.arms)

        def play_all(number: Array, state: Task) -> Task:
            played = environment.round(jax.random.fold_in(round_key, number), task)
            rows = Feedback(arm, played.arms.features, played.rewards, once, single=True)
            return sampler.observe(state, rows)

        def measure(state: Task, span: Array) -> tuple[Task, tuple[Array, Array]]:
            state = jax.lax.fori_loop(span[0], span[1], play_all, state)
            offered = environment.round(jax.random.fold_in(round_key, span[1]), task)
            key = jax.random.fold_in(sampler_key, 1 + span[1])
            return state, (sampler.draws(key, state, offered.arms, draws), offered.means)

        spans = jnp.array([(0, *seen[:-1]), seen]).T
        return jax.lax.scan(measure, sampler.init(jax.random.fold_in(sampler_key, 0), spec), spans)[
            1
        ]

    return jax.lax.map(one_task, keys)
