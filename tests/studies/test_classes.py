import json

import jax
import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from thompsonlab.environments.exploration import Wheel
from thompsonlab.models.base import Spec
from thompsonlab.registry.catalogue.choosing import picked
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.studies.classes import classes, mushroom

TABLE = pd.DataFrame({"x": np.arange(60.0), "class": np.arange(60) // 30})


def rounds(study, run):
    plan = study.plan()
    return jax.jit(jax.vmap(lambda n: plan.round(run, plan.task(run)[0], n)))(np.arange(60))


def test_each_row_is_shown_once_in_an_order_of_the_runs_own():
    first, second = (
        np.asarray(rounds(classes(TABLE), run).arms.features[:, 0, 0]) for run in (0, 1)
    )
    assert len(set(first)) == 60
    assert sorted(first) == sorted(second) != list(first)
    assert (first != second).any()
    np.testing.assert_array_equal(rounds(classes(TABLE), 0).means[:, 1], first > 0)
    with pytest.raises(tl.InputError, match="shown only once"):
        tl.compare("classes", data=TABLE, agents=["random"], horizon=61)


def test_mushrooms_and_the_wheel_pay_as_published():
    played = rounds(mushroom(TABLE), 0)
    assert set(np.ravel(played.means).tolist()) == {0, 5, -15}
    assert set(np.ravel(played.rewards).tolist()) == {0, 5, -35}
    keys = jax.random.split(jax.random.key(0), 20_000)
    means = np.asarray(jax.jit(jax.vmap(lambda key: Wheel(0.8).round(key, ()).means))(keys))
    np.testing.assert_allclose((means == 50).mean(0), [0, *[0.36 / 4] * 4], atol=0.01)


def test_a_prediction_is_scored_before_its_reward_is_learned():
    result = tl.compare("classes", data=TABLE, agents=["uniform-ts"], runs=4, horizon=1)
    assert result.summary()["agents"]["uniform-ts"]["log_loss"] == pytest.approx(np.log(2))
    assert "reliability" in result.plots()
    assert "90% coverage" not in result.table()


def test_a_folder_of_tables_gives_one_report_with_standings(tmp_path):
    (tmp_path / "more").mkdir()
    TABLE.to_csv(tmp_path / "one.csv", index=False)
    TABLE[::-1].to_csv(tmp_path / "more" / "two.csv.gz", index=False)
    tl.compare("classes", data=tmp_path, agents=["linear-ts", "random"], out=tmp_path / "out")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert {name: own["horizon"] for name, own in summary["scenarios"].items()} == {
        "one": 60,
        "two": 60,
    }
    assert summary["standings"]["linear-ts"] == {"wins": 2, "ties": 0, "losses": 0, "mean_rank": 1}
    assert summary["standings"]["random"]["losses"] == 2


@pytest.mark.parametrize(
    ("features", "outcome", "name"),
    [(1, "binary", "uniform-ts"), (1, "count", "autoscaled-ts"), (3, "binary", "gp-ts")],
)
def test_what_auto_picks(features, outcome, name):
    spec = Spec(2, features, 10, 10, outcome=outcome, context=features)
    assert picked(BanditProblem(spec=spec, model=tl.GLM()))["agent"] == name


def test_auto_says_what_it_picked_and_forgetting_pays_under_drift():
    result = tl.compare("drift", agents=["auto", "discounted-ts"], runs=16)
    assert "auto picked uniform-ts." in result.finding()
    assert result.agents["discounted-ts"].regret.mean() < 0.7 * result.agents["auto"].regret.mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "published"), [("magic", 1490), ("mushroom", 54), ("shuttle", 107)]
)
def test_auto_beats_the_published_regret(name, published, data_folder):
    table = data_folder / "tables" / "reported" / f"{name}.csv.gz"
    assert (
        tl.compare("classes", data=table, agents=["auto"]).agents["auto"].regret.mean() < published
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["wheel", "mushroom"])
def test_auto_keeps_up_with_linear_thompson_sampling_on_rare_large_rewards(name, data_folder):
    table = {"data": data_folder / "tables" / "reported" / "mushroom.csv.gz"}
    agents = ["auto", "linear-ts-unknown-noise"]
    result = tl.compare(name, agents=agents, runs=32, **(table if name == "mushroom" else {}))
    auto, linear = (result.agents[each].regret.mean() for each in agents)
    assert auto < 1.1 * linear
