"""An exported policy holds no user's row, and chooses as the agent does all the same."""

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from thompsonlab.runtime.tensor_file import unpacked

CONTEXT = {"income": float, "age": float}
AGENTS = [
    {"outcome": "real"},
    {"agent": "auto"},
    pytest.param({"agent": "linear-ts", "outcome": "real"}, marks=pytest.mark.thorough),
]


def trained(count, **options):
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"income": rng.lognormal(10, 1, count), "age": rng.uniform(18, 90, count)})
    users.loc[5::7, "income"] = np.nan
    rewards = rng.random(count) < users["age"] / 100
    if options.get("outcome"):
        rewards = 500 + users["age"] + users["income"].fillna(0) / 1000 + rng.normal(size=count)
    agent = tl.live(["a", "b"], context=CONTEXT, **options, seed=0)
    agent.record(rng.choice(["a", "b"], count), rewards, context=users)
    return agent, users, rewards


def found(values, frozen):
    """How many of the values stand in the file, to single precision."""
    arrays, _ = unpacked(frozen.to_bytes())
    held = np.concatenate(
        [[frozen.zero], *(a.ravel() for n, a in arrays.items() if "root" not in n)]
    )
    held = np.append(np.sort(held[np.isfinite(held)]), np.inf)
    values = np.asarray(values, float).ravel()
    values = values[values > 1]
    return (held[np.searchsorted(held, values * (1 - 2e-7))] < values * (1 + 2e-7)).sum()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("count", [1, 600])
@pytest.mark.parametrize("options", AGENTS, ids=str)
def test_no_value_of_a_user_is_in_the_file(options, count):
    agent, users, rewards = trained(count, **options)
    own, policy = agent._exported(), agent.export()._frozen
    assert found(users, own) or (options.get("agent") in ("linear-ts", None) and count > 1)
    assert not found(users, policy)
    if count == 1:
        return
    assert not found(rewards, policy)
    if hasattr(policy.belief, "centres"):  # the inducing rows, on the scale of the quantiles
        np.testing.assert_allclose(policy.belief.centres * 40, np.round(policy.belief.centres * 40))
    within = 0.5 if options.get("agent") == "auto" else 0.15  # sds; the draws' own error is 0.02
    for row in ([3e4, 40], [np.nan, 70]):
        exact, drawn = (f.mean_rewards(f.items, np.array(row), 4000) for f in (own, policy))
        for figure in (np.mean, np.std):
            assert (np.abs(figure(drawn, 0) - figure(exact, 0)) < within * exact.std(0)).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("others", [0, 588])
@pytest.mark.parametrize("options", AGENTS, ids=str)
def test_one_user_who_returns_or_who_alone_gives_a_number_is_not_in_the_file(options, others):
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"income": [73129.37] * 12 + [np.nan] * others, "age": 41.25})
    users.loc[12:, "age"] = rng.uniform(18, 90, others)
    rewards = rng.random(len(users)) < users["age"] / 100
    agent = tl.live(["a", "b"], context=CONTEXT, **options, seed=0)
    agent.record(rng.choice(["a", "b"], len(users)), rewards, context=users)
    own, policy = agent._exported(), agent.export()._frozen
    assert found([73129.37], own)
    assert not found([73129.37, 41.25], policy)
    row = np.array([np.nan if others else 73129.37, 41.25])
    exact, drawn = (f.mean_rewards(f.items, row, 4000) for f in (own, policy))
    assert (np.abs(drawn.mean(0) - exact.mean(0)) < 0.5 * exact.std(0)).all()


def test_a_sample_of_one_user_that_declares_the_context_is_not_in_the_file():
    sample = pd.DataFrame({"income": [73129.37], "age": [41.25]})
    agent = tl.live(["a", "b"], context=sample, outcome="real")
    assert b"73129" in agent._exported().to_bytes()
    assert b"73129" not in agent.export()._frozen.to_bytes()
