import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.posteriors import FALSE_ALARM, feedback
from thompsonlab.commands.compare import compare
from thompsonlab.data.class_values import class_values
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.regret_growth import regret_bound
from thompsonlab.evaluation.statistics import standard_error
from thompsonlab.registry.names import AGENTS
from thompsonlab.runtime.keys import root_key
from thompsonlab.studies.names import STUDIES

LINEAR = "linear-ts-unknown-noise"
CLASSES = ("Buy", "click", "skip")
VISITS = pd.DataFrame(
    {
        "minutes": np.arange(30.0),
        "action": np.repeat(["skip", "click", "Buy"], 10),
        "pages": np.repeat([0, 2, 7], 10),
    }
)


@eqx.filter_jit
def first_rounds(plan, runs):
    def first(run):
        return plan.round(run, plan.task(run)[0], jnp.zeros_like(run))

    return jax.vmap(first)(jnp.arange(runs))


def margin(result, winner, loser):
    """The paired difference in regret, in standard errors."""
    gaps = result.agents[loser].regret - result.agents[winner].regret
    return gaps.mean() / standard_error(gaps)


@pytest.mark.parametrize("name", ["poisson", "categorical", "gaussian-mixture"])
def test_rewards_average_to_the_means_that_regret_is_measured_by(name):
    offered = first_rounds(STUDIES[name](arms=3).plan(), 20_000)
    errors = np.asarray(offered.rewards - offered.means, float)
    assert stats.ttest_1samp(errors, 0).pvalue.min() > FALSE_ALARM / 3
    if name == "gaussian-mixture":
        slopes = offered.means / offered.arms.features.sum(-1)
        np.testing.assert_allclose(slopes[0], [1, 1.5, 2.2], rtol=1e-5)


def test_the_exact_linear_agent_is_calibrated_and_its_report_draws_no_bound():
    result = compare("linear", agents=[LINEAR], runs=400, horizon=20, arms=2, features=2)
    shares = result.agents[LINEAR].played.curves["coverage"][:, -1]
    assert stats.ttest_1samp(shares, result.curves.level.values).pvalue.min() > FALSE_ALARM / 4
    page = result.report().html()
    assert "growth exponent" in page
    assert "No bound is drawn" in page


def test_a_report_states_the_bound_and_says_when_it_is_vacuous():
    result = compare("categorical", agents=["random"], runs=4, horizon=50)
    most = regret_bound(result.study.plan()).at(50)
    assert f"at most {most:.0f} units of reward" in result.report().html()
    assert most > 50
    assert "vacuous" in result.report().html()


def test_the_top_category_agent_sees_a_click_as_a_skip():
    study = STUDIES["categorical"](features=1, values="skip=-1,click=1,buy=5")
    agent = AGENTS["top-category-ts"].build(study.problem())

    @jax.jit
    def seen():
        state = agent.init(root_key(0, "test"), study.plan().task(0)[1])
        return agent.update(state, feedback(np.ones((3, 1)), [-1, 1, 5])).history.rewards

    assert seen()[0, :3].tolist() == [0, 0, 1]
    assert agent.agent.sampler.model.family.base_rates == pytest.approx((0.99, 0.01))


def test_a_table_of_classes_pays_their_values():
    study = STUDIES["categorical"](VISITS, "action", "click=0.1, BUY=1", features=["minutes"])
    assert study.model.family.values == (0, 0.1, 1)
    assert study.environment.values.tolist() == np.repeat([0, 0.1, 1], 10).tolist()
    assert np.corrcoef(study.environment.fitted, study.environment.values)[0, 1] > 0.8
    offered = first_rounds(study.plan(), 2)
    buys = offered.arms.features[..., 0] > (19.5 - 14.5) / np.arange(30).std()
    np.testing.assert_array_equal(offered.rewards == 1, buys)
    merged = STUDIES["categorical"](VISITS, "action", {"buy": 1}, features=["minutes"])
    assert merged.model.family.values == (0, 1)
    assert "pay alike count as one" in merged.about


@pytest.mark.parametrize("name", ["linear", "poisson"])
def test_a_table_of_numbers_is_fitted_by_the_study_s_own_model(name):
    rows = STUDIES[name](VISITS, "pages", features=["minutes"]).environment
    assert rows.values.mean() == pytest.approx({"linear": 0, "poisson": 3}[name], abs=1e-9)
    assert rows.fitted.mean() == pytest.approx(rows.values.mean(), abs=0.05)
    assert (np.diff(rows.fitted) > 0).all()


def test_classes_that_are_numbers_pay_themselves():
    assert class_values(("1", "2.5", "5"), None).tolist() == [1, 2.5, 5]
    assert class_values(("1", "2.5", "5"), {5: 1}).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "not numbers; say what each class pays, as in --values 'Buy=0,click=1,skip=2'"),
        ("0,0.1,1", "cannot be read"),
        ("click=0,1,buy=1", "cannot be read"),
        ([0, 0.1, 1], "cannot be read"),
        ("clik=1", "did you mean click"),
        ("buy=1,Buy=2", "twice"),
        ("buy=nan", "value of 'Buy' is nan"),
        ("", "Every class pays the same"),
    ],
)
def test_unclear_values_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        class_values(CLASSES, given)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("poisson", {"agents": ["pg-ts"]}, r"logistic likelihood; use Laplace \(laplace-ts\)"),
        ("linear", {"agents": ["top-category-ts"]}, "are categories"),
        ("linear", {"reward": "pages"}, "give both --data FILE and --reward"),
        ("poisson", {"data": VISITS.assign(pages=-1), "reward": "pages"}, "pages"),
        ("gaussian-mixture", {"arms": 4}, "from 2 to 3"),
        ("categorical", {"values": "buy=1"}, "must differ"),
        ("categorical", {"correlation": "high"}, "correlation"),
        ("categorical", {"features": 1500}, "parameters is 3,000"),
    ],
)
def test_mistakes_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        compare(name, runs=2, horizon=10, **options)


@pytest.mark.parametrize("name", ["linear", "poisson", "categorical"])
def test_a_logistic_model_refuses_other_rewards_and_names_an_agent_that_takes_them(name):
    study = STUDIES[name]()
    with pytest.raises(InputError, match="Logistic regression cannot take") as refusal:
        compare(dataclasses.replace(study, model=STUDIES["logistic"]().model), agents=["pg-ts"])
    assert type(study.model.family).__name__ in str(refusal.value)
    named = AGENTS[str(refusal.value).rpartition("(")[2].rstrip(").")].build(study.problem())
    eqx.filter_eval_shape(lambda: named.init(root_key(0, "test"), study.plan().task(0)[1]))


@pytest.mark.slow
def test_seeing_clicks_beats_seeing_only_purchases():
    agents = {"pg-ts": {"steps": 10}, "top-category-ts": {}}
    assert margin(compare("categorical", agents=agents), "pg-ts", "top-category-ts") > 3
