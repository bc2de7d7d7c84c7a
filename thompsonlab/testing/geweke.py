"""Geweke's (2004) test that a Markov kernel leaves the joint distribution unchanged."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.quality.audited import read_samplers
from thompsonlab.evaluation.quality.chains import Effort
from thompsonlab.evaluation.quality.problem import in_full_precision
from thompsonlab.evaluation.quality.ranks import require_prior
from thompsonlab.models.base import Feedback, Model, Spec
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import program
from thompsonlab.samplers.base import ParameterSampler
from thompsonlab.samplers.markov import MarkovSampler
from thompsonlab.testing.setting import FALSE_ALARM, problem_for, require_rate

TRANSITIONS = 5  # of a chain, in each round


def assert_geweke(
    sampler: Any,
    problem: Any = None,
    *,
    chains: int = 2000,
    rounds: int = 5,
    false_alarm: float = FALSE_ALARM,
    seed: int = 0,
    **options: Any,
) -> None:
    """Fail unless drawing data and parameters in turn leaves the prior as it was.

    A Markov chain is put at the truth, so it is tested however slowly it mixes.

    Args:
        sampler: A `ParameterSampler`, or a name.
        chains: Independent chains, each from a draw of the prior.
        rounds: How often each gets new data, and then moves.
        problem, false_alarm, seed, **options: As for `assert_matches_reference`.

    Raises:
        AssertionError: With the statistic that drifted most.

    Examples:
        >>> from thompsonlab.testing import assert_geweke
        >>> assert_geweke(tl.ConjugateLinear(tl.GLM(tl.Gaussian())))
    """
    __tracebackhide__ = True
    _check(chains, rounds, false_alarm)
    with jax.enable_x64():
        require_prior(posed := problem_for(sampler, problem, options, seed))
        (audited,) = read_samplers({"sampler": sampler}, posed, seed, Effort()).values()
        if not isinstance(audited.sampler, ParameterSampler):
            raise InputError("A Geweke test needs a ParameterSampler; use assert_calibrated.")
        keys = jax.random.split(root_key(seed, "Geweke"), chains)
        sampler = audited.sampler  # on a program, its kernel is tested in the program's coordinates
        sampler = getattr(sampler, "as_given", sampler)
        given = in_full_precision(sampler), posed.model, posed.spec, posed.rows
        before, after = map(np.asarray, _first_and_last(*given, keys, np.asarray(rounds)))
    _compare(before, after, [*posed.parameter_names, "the log likelihood"], false_alarm)


def assert_keeps_prior(
    sample_prior: Callable[[Array], Any],
    regenerate: Callable[[Array, Any], Any],
    statistics: Callable[[Any], Array] = jnp.ravel,
    *,
    chains: int = 4000,
    rounds: int = 15,
    false_alarm: float = FALSE_ALARM,
    seed: int = 0,
) -> None:
    """The same test of any kernel that JAX can trace, with no `Sampler` or `Model` around it.

    Args:
        sample_prior: From a key to parameters.
        regenerate: From a key and parameters to the next: it draws data given them, and moves.
        statistics: From parameters to a vector. Each element's level and spread are compared.
        chains, rounds, false_alarm, seed: As for `assert_geweke`.

    Raises:
        AssertionError: With the statistic that drifted most.

    Examples:
        >>> from thompsonlab.testing import assert_keeps_prior
        >>> def regenerate(key, mean):
        ...     noise = jax.random.normal(key, (2,))
        ...     return (mean + noise[0]) / 2 + noise[1] * 0.5**0.5
        >>> assert_keeps_prior(jax.random.normal, regenerate)
    """
    __tracebackhide__ = True
    _check(chains, rounds, false_alarm)

    def ends(key: Array) -> tuple[Array, Array]:
        first = sample_prior(jax.random.fold_in(key, rounds))
        last = jax.lax.fori_loop(
            0, rounds, lambda n, at: regenerate(jax.random.fold_in(key, n), at), first
        )
        return statistics(first), statistics(last)

    keys = jax.random.split(root_key(seed, "Geweke"), chains)
    before, after = map(np.asarray, jax.jit(jax.vmap(ends))(keys))
    _compare(before, after, [f"statistic {n}" for n in range(before.shape[1])], false_alarm)


def _check(chains: int, rounds: int, false_alarm: float) -> None:
    require_rate(false_alarm)
    require_range("chains", chains, 100, 1_000_000)
    require_range("rounds", rounds, 1, 10_000)


@program
def _first_and_last(
    sampler: ParameterSampler, model: Model, spec: Spec, rows: Feedback, keys: Array, rounds: Array
) -> tuple[Array, Array]:
    """Each chain's first and last parameters, and its last log likelihood before and after."""

    def regenerate(key: Array, truth: Array) -> tuple[Array, Array]:
        reward_key, init_key, step_key, move_key = jax.random.split(key, 4)
        rewards = model.sample_reward(reward_key, truth, rows)
        data = eqx.tree_at(lambda part: part.rewards, rows, rewards).cleaned()
        state, _ = sampler.step(step_key, sampler.observe(sampler.init(init_key, spec), data))
        if isinstance(sampler, MarkovSampler):  # which that step has tuned, knowing only the data
            state = sampler.walk(move_key, sampler.placed(state, truth), TRANSITIONS)[0]
        moved = sampler.parameters(move_key, state)
        return moved, jnp.stack([model.log_likelihood(at, data).sum() for at in (truth, moved)])

    def one(key: Array) -> tuple[Array, Array]:
        def round_of(number: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
            return regenerate(jax.random.fold_in(key, number), carried[0])

        first = model.sample_prior(jax.random.fold_in(key, rounds), spec)
        last, fits = jax.lax.fori_loop(0, rounds, round_of, (first, jnp.zeros(2)))
        return jnp.append(first, fits[0]), jnp.append(last, fits[1])

    return jax.vmap(one)(keys)


def _compare(
    before: np.ndarray, after: np.ndarray, names: Sequence[str], false_alarm: float
) -> None:
    """Paired tests of normal scores, which are robust to heavy tails, and of their squares."""
    __tracebackhide__ = True
    if not np.isfinite(after).all():
        raise AssertionError("Some chains are no longer finite. The likely cause is an overflow.")
    if (before == after).all(1).mean() > 0.9:
        raise AssertionError(
            f"{(before == after).all(1).mean():.0%} of the chains never moved. The likely cause is "
            "a proposal that is always rejected, or a position that is not stored."
        )
    ranks = scipy.stats.rankdata(np.concatenate([before, after]), axis=0)
    first, last = np.split(scipy.special.ndtri(ranks / (len(ranks) + 1)), 2)
    change = np.stack([last - first, last**2 - first**2])
    scores = change.mean(1) / np.maximum(scipy.stats.sem(change, axis=1), 1e-300)
    limit = scipy.stats.t.isf(false_alarm / 2 / scores.size, len(before) - 1)
    of_spread, place = np.unravel_index(np.abs(scores).argmax(), scores.shape)
    if abs(score := scores[of_spread, place]) > limit:
        moved = [("fell", "rose"), ("narrowed", "widened")][of_spread][int(score > 0)]
        cause = {
            "widened": "a dropped or too wide prior, or a missing Metropolis test",
            "narrowed": "a missing Jacobian, a wrong acceptance ratio, or a reused key",
        }.get(moved, "a wrong likelihood, a missing Jacobian, or a wrong acceptance ratio")
        raise AssertionError(
            f"The kernel does not keep the joint distribution: {names[place]} {moved} by "
            f"{abs(score):.1f} standard errors, and chance allows {limit:.1f}. The likely cause is "
            f"{cause}."
        )
