import json

import jax
import numpy as np
import pytest

import thompsonlab as tl
from thompsonlab.environments.misspecified import SCENARIOS, Misspecified


@pytest.mark.parametrize("name", ["heavy-tails", "mostly-zeros", "rare-clicks", "overdispersed"])
def test_rewards_average_to_the_means_that_regret_is_measured_against(name):
    environment = Misspecified.named(name)
    task, keys = environment.init(jax.random.key(0)), jax.random.split(jax.random.key(1), 50_000)
    rounds = jax.jit(jax.vmap(environment.round, (0, None)))(keys, task)
    gaps = np.asarray(rounds.rewards / environment.trials - rounds.means, float)
    assert (np.abs(gaps.mean(0)) < 5 * gaps.std(0) / len(gaps) ** 0.5).all()


@pytest.mark.thorough
def test_the_default_keeps_its_regret_in_other_units_where_a_fixed_prior_does_not(tmp_path):
    names, agents = ["textbook", "large-rewards"], ["autoscaled-ts", "linear-ts"]
    shape = {"runs": 16, "horizon": 300, "out": tmp_path}
    tl.compare("robustness", scenarios=names, agents=agents, prior_sd=1, **shape)
    found = json.loads((tmp_path / "summary.json").read_text())["scenarios"]
    usual, large = (found[name]["agents"] for name in names)
    assert large["autoscaled-ts"]["regret"] / 1e6 == pytest.approx(
        usual["autoscaled-ts"]["regret"], rel=0.1
    )
    assert large["linear-ts"]["regret"] / 1e6 > 2 * usual["linear-ts"]["regret"]
    assert large["linear-ts"]["coverage"]["0.9"] < 0.5 < large["autoscaled-ts"]["coverage"]["0.9"]


@pytest.mark.slow
def test_the_default_keeps_its_coverage_in_every_scenario():
    result = tl.compare("robustness", agents=["autoscaled-ts"], runs=256)
    found = result.summary()["scenarios"]
    assert set(found) == set(SCENARIOS)
    for name, scenario in found.items():
        assert 0.85 <= scenario["agents"]["autoscaled-ts"]["coverage"]["0.9"] <= 0.97, name


def test_an_unknown_scenario_is_named():
    with pytest.raises(tl.InputError, match="heavy-tails"):
        tl.compare("robustness", scenarios=["heavy-tail"])
