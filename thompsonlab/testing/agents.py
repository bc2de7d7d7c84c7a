"""Assertions on agents: the protocol's contract, and regret beside a rival's."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from thompsonlab.agents.base import Agent, shares_of
from thompsonlab.commands.compare import compare
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.comparison.result import Comparison
from thompsonlab.models.base import Arms, Feedback, Spec, with_sized_models
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import forget_users_code, quick_program
from thompsonlab.testing.setting import FALSE_ALARM, require_rate

ROWS = 30


def assert_agent_contract(
    agent: Agent,
    spec: Spec | None = None,
    *,
    choices: int = 400,
    false_alarm: float = FALSE_ALARM,
    seed: int = 0,
) -> None:
    """Fail unless the agent keeps the protocol on inputs that have broken other libraries.

    Its state keeps its shapes. It plays an available arm, the same one from the same key, and its
    draws are finite. It plays as often as its `probabilities` say.

    Args:
        agent: An `Agent`.
        spec: The problem. By default, clicks on 3 arms with 3 features.
        choices: How many are set against its probabilities. With 0, that check is left out.
        false_alarm: The most often that a right agent fails that check. The others are exact.
        seed: The root of all randomness.

    Raises:
        AssertionError: With the input, and what went wrong.

    Examples:
        >>> from thompsonlab.testing import assert_agent_contract
        >>> assert_agent_contract(tl.Thompson(tl.ConjugateBeta()))
    """
    __tracebackhide__ = True
    require_rate(false_alarm)
    require_range("choices", choices, 0, 1_000_000)
    if not isinstance(agent, Agent):
        raise InputError("The contract is that of an Agent; compare a plain class with a rival.")
    forget_users_code()
    spec = spec or Spec(arms=3, features=3, horizon=2 * ROWS, capacity=2 * ROWS, single=True)
    agent = with_sized_models(agent, spec)
    key, cases = root_key(seed, "contract"), hard_inputs(spec)
    features = np.random.default_rng(seed).normal(size=(spec.arms, spec.features))
    arms = Arms(jnp.asarray(features), jnp.ones(spec.arms, bool))
    _require_fixed_state_shapes(agent, key, spec, cases["one row"], arms)
    for place, (case, rows) in enumerate(cases.items()):
        available = (np.arange(spec.arms) != place % spec.arms) | (spec.arms == 1)
        given = agent, key, spec, rows, arms._replace(available=jnp.asarray(available))
        (arm, draw), again = _decide(*given), _decide(*given)
        if not (0 <= arm < spec.arms and available[arm]):
            cause = "a score of NaN" if arm < 0 else "that it ignores Arms.available"
            raise AssertionError(f"After {case}, it chose arm {arm}. The likely cause is {cause}.")
        if draw is not None and not np.isfinite(draw).all():
            raise AssertionError(
                f"After {case}, it drew {draw}. The likely cause is an overflow, or padding that "
                "is multiplied by zero and not first cleaned."
            )
        if not eqx.tree_equal((arm, draw), again):
            raise AssertionError(
                f"After {case}, one key gave two results; use no other randomness."
            )
    if choices:
        played, stated = _frequencies(agent, key, spec, cases["one row"], arms, choices)
        _require_stated_probabilities(np.asarray(played), np.asarray(stated), false_alarm)


def assert_no_worse(
    agent: Any,
    rival: Any,
    study: Any,
    *,
    margin: float = 0.0,
    false_alarm: float = FALSE_ALARM,
    **options: Any,
) -> None:
    """Fail if the agent clearly loses more than the rival, on the same tasks.

    A pass is no proof that it is as good: few runs show only large differences.

    Args:
        agent, rival: Each a name, settings, an `Agent` or a plain class, as for `compare`.
        study: As for `compare`.
        margin: How much more it may lose, as a share of the rival's regret.
        false_alarm: The most often that an agent within the margin fails, by a paired t-test.
        **options: As for `compare`, such as `runs`, `horizon` and `seed`.

    Raises:
        AssertionError: With both regrets, or with the error that stopped the agent.

    Examples:
        >>> from thompsonlab.testing import assert_no_worse
        >>> assert_no_worse("linear-ts", "random", "logistic", runs=8, horizon=150)
    """
    __tracebackhide__ = True
    require_rate(false_alarm)
    require_range("margin", margin, 0)
    result = compare(study, agents={"agent": agent, "rival": rival}, **options)
    if not isinstance(result, Comparison):
        raise InputError("A list of values makes a sweep; give each setting one value.")
    require_range("runs", result.study.runs, 2)
    for label, why in result.failures.items():
        raise AssertionError(f"The {label} did not finish: {why}")
    ours, theirs = (result.agents[label].regret for label in ("agent", "rival"))
    excess = ours - (1 + margin) * theirs
    error = scipy.stats.sem(excess)
    if excess.mean() > scipy.stats.t.isf(false_alarm, len(excess) - 1) * error:
        heavy_tailed = np.median(excess) <= 0
        cause = (
            "too little exploring, as a few runs lose the most"
            if heavy_tailed
            else "too much exploring, or a model that misses what the rival's sees"
        )
        raise AssertionError(
            f"The agent lost {ours.mean():.4g} and the rival {theirs.mean():.4g}, with a paired "
            f"standard error of {error:.2g} over {len(excess)} runs. The likely cause is {cause}."
        )


def hard_inputs(spec: Spec) -> dict[str, Feedback]:
    """Feedback that has broken other libraries. Rows without trials are padding."""
    arm, ones = np.arange(ROWS) % spec.arms, np.ones(ROWS)
    x = np.random.default_rng(0).normal(size=(ROWS, spec.features))
    mixed, first = np.arange(ROWS) % 2, np.arange(ROWS) == 0
    table = {
        "no data": (np.nan * x, np.nan * ones, 0 * ones),
        "one row": (x, first, first),
        "all rewards 0": (x, 0 * ones, ones),
        "separation": (x, x[:, :1].sum(1) > 0, ones),
        "constant columns": (1 + 0 * x, mixed, ones),
        "large collinear columns": (1000 * x[:, :1] + 0 * x, mixed, ones),
    }
    if not spec.single:
        table["millions of trials"] = (x, 5e4 * (1 + arm % 10), 5e6 * ones)
    return {
        case: Feedback(jnp.asarray(arm), *(jnp.asarray(part, float) for part in parts), spec.single)  # type: ignore[call-arg,arg-type]
        for case, parts in table.items()
    }


def _require_fixed_state_shapes(
    agent: Agent, key: Array, spec: Spec, rows: Feedback, arms: Arms
) -> None:
    __tracebackhide__ = True

    def states() -> tuple[Any, Any]:
        first = agent.init(key, spec)
        return first, agent.update(agent.act(key, first, arms)[1], rows)

    before, after = (jax.tree.map(lambda s: (s.shape, s.dtype), s) for s in jax.eval_shape(states))
    if before != after:
        raise AssertionError(
            f"The state went from {before} to {after}. A compiled loop needs it to keep its "
            "structure, shapes and types."
        )


@quick_program
def _decide(agent: Agent, key: Array, spec: Spec, rows: Feedback, arms: Arms) -> tuple[Array, Any]:
    init_key, act_key = jax.random.split(key)
    arm, state = agent.act(act_key, agent.update(agent.init(init_key, spec), rows), arms)
    return arm, agent.posterior and agent.posterior.draw(act_key, state, arms)


@quick_program
def _frequencies(
    agent: Agent, key: Array, spec: Spec, rows: Feedback, arms: Arms, count: int
) -> tuple[Array, Array]:
    """(count, arms) Independent agents' choices as indicators, and their stated probabilities."""

    def one(key: Array) -> tuple[Array, Array]:
        init_key, act_key, share_key = jax.random.split(key, 3)
        state = agent.update(agent.init(init_key, spec), rows)
        played = jax.nn.one_hot(agent.act(act_key, state, arms)[0], spec.arms)
        return played, shares_of(agent, share_key, state, arms, 4)[0]

    return jax.vmap(one)(jax.random.split(key, count))


def _require_stated_probabilities(
    played: np.ndarray, stated: np.ndarray, false_alarm: float
) -> None:
    """Fail if choices and stated probabilities differ by more than Bernstein's bound allows."""
    __tracebackhide__ = True
    count, arms = played.shape
    log = np.log(2 * arms / false_alarm)
    limit, gaps = np.sqrt(log / count) + 2 * log / (3 * count), (played - stated).mean(0)
    if not np.abs(gaps).max() <= limit:
        arm = np.abs(gaps).argmax()
        raise AssertionError(
            f"It played arm {arm} in {played[:, arm].mean():.0%} of {count} choices, but gave it a "
            f"probability of {stated[:, arm].mean():.0%}. The likely cause is that act and "
            "probabilities have drifted apart, so its propensities would be wrong."
        )
