import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax
from typer.testing import CliRunner

from tests.summaries import assert_keys_are_kept
from thompsonlab.agents.thompson import Thompson
from thompsonlab.cli.main import app
from thompsonlab.commands.live import live
from thompsonlab.commands.replay import replay
from thompsonlab.data.event_log import Events
from thompsonlab.data.events import read_events
from thompsonlab.data.features import Features
from thompsonlab.errors import InputError
from thompsonlab.evaluation.offline import rejection
from thompsonlab.evaluation.offline.valuing import value_learner, value_policy
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.conjugate.beta import ConjugateBeta

ALARM, LOGS = 1e-6, 1000
SLOPES, LEVELS = np.array([1.0, -1.0, 0.0]), np.array([0.0, 0.3, -0.5])


def simulated(rng, count, base=-1.0, binary=True, slopes=SLOPES):
    """A log whose policy leans on the context, and every arm's true mean at every event."""
    user = rng.choice([-1.0, 1.0], (count, 1))
    means = expit(base + LEVELS + user * slopes)
    logging = softmax([0.6, -0.6, 0] - 0.5 * user * SLOPES, axis=1)
    played = (logging.cumsum(1) > rng.random((count, 1))).argmax(1)
    rows = np.arange(count)
    paid = rng.random(count) < means[rows, played]
    rewards = paid * (1.0 if binary else rng.gamma(4, 1 / 4, count))
    parts = played, rewards, logging[rows, played], user, Features({"context_user": None})
    parts += np.ones((3, 1)), np.ones((1, 3), bool), 0 * rows, rows
    return Events(("a", "b", "c"), *parts, {}, {})


def frame(events):
    return pd.DataFrame(
        {
            "arm": np.array(events.arms)[events.played],
            "reward": events.rewards,
            "propensity": events.propensities,
            "context_user": events.users[:, 0],
        }
    )


def assert_calibrated(estimates, truth, lowest=0.935, highest=0.98):
    """The true coverage is inside these bounds, and the intervals are no wider than that needs."""
    given = ~np.isnan(estimates).any(1)
    assert given.mean() > 0.99  # a true log's weights seldom look so wrong that it gets no interval
    values, low, high = np.array(estimates)[given].T
    hits, logs = np.sum((low <= truth) & (truth <= high)), len(values)
    print(f"covered in {hits / logs:.1%} of {logs} logs")
    assert stats.binom.cdf(hits, logs, lowest) > ALARM
    assert stats.binom.sf(hits - 1, logs, highest) > ALARM
    widest = values.std() * np.sqrt(logs / stats.chi2.ppf(ALARM, logs))
    assert np.median(high - low) / 2 < stats.norm.isf((1 - highest) / 2) * widest


@pytest.mark.parametrize("width", [1.44, 3.2, np.inf])  # for 85%, 99.9% and 100%
def test_the_check_of_intervals_refuses_narrow_and_wide_ones(width):
    values = np.random.default_rng(0).normal(size=(LOGS, 1))
    assert_calibrated(values + np.array([0, -1.96, 1.96]), 0, 0.93, 0.99)
    with pytest.raises(AssertionError):
        assert_calibrated(values + np.array([0, -width, width]), 0, 0.93, 0.99)


@pytest.mark.thorough
@pytest.mark.parametrize(("base", "binary"), [(-1, True), (-5, True), (-1, False)])
def test_intervals_of_a_fixed_policy_cover_its_known_value(base, binary):
    rng, found, naive = np.random.default_rng(0), [], []
    truth = expit(base + LEVELS[:2] + 1).mean()  # of the policy that plays each user's best arm
    for _ in range(LOGS):
        events = simulated(rng, 2000, base, binary)
        policy = np.eye(3)[(events.users[:, 0] < 0).astype(int)]
        valued = value_policy(events, policy.__getitem__)
        found.append(valued.estimates)
        naive.append(events.rewards.mean())
    for method in found[0]:
        assert_calibrated([each[method] for each in found], truth)
    assert stats.ttest_1samp(naive, truth).pvalue < ALARM  # so the weights are needed


@pytest.mark.everything
def test_rejection_replay_covers_what_the_agent_earns_live():
    rng, agent = np.random.default_rng(0), Thompson(ConjugateBeta())
    rates, estimates = expit(LEVELS - 1), []
    for number in range(LOGS):
        events = simulated(rng, 1500, slopes=0)
        _, stream, spec = rejection.as_served(agent, events, rejection.problem_spec(events))
        keys = [root_key(number, f"pass {each}") for each in range(4)]
        passes = np.array([rejection.matches(agent, stream, spec, key) for key in keys])
        estimates.append(value_learner(events, passes, False).estimate)

    won, lost, earned, runs = np.ones((5000, 3)), np.ones((5000, 3)), 0, np.arange(5000)
    for _ in range(spec.horizon):
        arm = rng.beta(won, lost).argmax(1)
        paid = rng.random(5000) < rates[arm]
        won[runs, arm] += paid
        lost[runs, arm] += ~paid
        earned += rates[arm].mean() / spec.horizon
    values = np.transpose(estimates)[0]
    assert_calibrated(estimates, earned, 0.93, 0.99)
    assert stats.ttest_1samp(values, earned).pvalue > ALARM
    assert stats.ttest_1samp(values, rates.mean()).pvalue < ALARM  # it does learn


def test_estimators_by_hand():
    log = pd.DataFrame({"arm": list("aabb"), "reward": [2, 4, 1, 0], "pscore": [0.5, 0.25, 0.5, 1]})
    split = pd.Series({"a": 0.75, "b": 0.25})
    with pytest.raises(InputError, match="a label"):
        replay(log, agents=split)
    result = replay(log, agents={"split": split})
    assert_keys_are_kept("replay", result.summary())
    found = result.agents["split"]
    assert found.estimates["inverse propensity"].value == pytest.approx((3 + 12 + 0.5) / 4)
    assert found.estimates["self-normalised"].value == pytest.approx(15.5 / 5.25)
    assert found.weighted.effective_events == pytest.approx(5.25**2 / (2.25 + 9 + 0.25 + 0.0625))


@pytest.mark.parametrize("clicks", [0, 3, 120, 400])
def test_equal_weights_give_wilsons_interval(clicks):
    log = pd.DataFrame({"arm": "a", "reward": np.arange(400) < clicks, "propensity": 1})
    wilson = stats.binomtest(clicks, 400).proportion_ci(method="wilson")
    assert replay(log, agents="always:a", outcome="binary").logged[1:] == pytest.approx(
        tuple(wilson), rel=5e-3, abs=1e-9
    )


def test_a_clear_lead_is_reported_and_the_order_of_rows_does_not_matter():
    log = frame(simulated(np.random.default_rng(0), 4000)).assign(time=np.arange(4000))
    log["mine"] = np.where(log["context_user"] > 0, "a", "b")
    agents = ["column:mine", "always:c", "uniform-ts"]
    result = replay(log, agents=agents, runs=2)
    assert "column:mine has the highest" in result.finding()[1]
    assert "clearly ahead" in result.finding()[2]
    assert not result.warnings()
    assert "uniform-ts ignored" in result.report().html()
    shuffled = replay(log.sample(frac=1, random_state=0), agents=["uniform-ts"], runs=2)
    learned = [each.agents["uniform-ts"].estimate.value for each in (result, shuffled)]
    assert learned[0] == pytest.approx(learned[1])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "row 2.*missing"),
        (0, "row 2.*cannot be the propensity of an arm that was shown"),
        (1.5, "row 2.*not a probability"),
        (-0.1, "row 2.*not a probability"),
        (1e-40, "row 2.*too small"),
    ],
)
def test_impossible_propensities_are_named(value, message):
    with pytest.raises(InputError, match=message):
        read_events(pd.DataFrame({"arm": ["a", "b"], "reward": 1, "propensity": [0.5, value]}))


def test_other_mistakes_are_named():
    log = pd.DataFrame({"arm": ["a", "b"], "reward": [0, 1]})
    assert read_events(log, propensity="uniform").propensities.tolist() == [0.5, 0.5]
    with pytest.raises(InputError, match=r"no column of propensities.*--propensity uniform"):
        replay(log)
    log["propensity"] = 0.5
    for table, options, message in [
        (log.assign(eligible='["a"]'), {}, "row 2.*not in the row's 'eligible'"),
        (log.assign(eligible="a b"), {}, "not a list of arms"),
        (log, {"features": ["reward"]}, "not known before a decision"),
        (log, {"agents": ["always:z"]}, "no arm called 'z'"),
        (log, {"agents": {"mine": pd.Series({"a": 0.9})}}, "mine.*add up to 1"),
        (log, {"items": pd.DataFrame({"arm": ["a"], "size": 1})}, "no row for the arm 'b'"),
    ]:
        with pytest.raises(InputError, match=message):
            replay(table, **options)


def test_poor_overlap_and_wrong_propensities_are_warned_of():
    log = frame(simulated(np.random.default_rng(0), 3000))
    halved = replay(log.assign(propensity=log["propensity"] / 2), agents=["always:a"])
    assert "propensities are wrong" in halved.withheld[0]
    untried = replay(log.assign(eligible='["a", "b", "c", "d"]'), agents=["random", "always:d"])
    assert all("did not try" in line for line in untried.warnings()[:2])
    assert np.isnan(untried.agents["always:d"].estimate.value)
    assert "Poor overlap" in replay(log[:100], agents=["always:b"]).warnings()[0]


def test_the_log_of_a_live_agent_replays_from_a_file(tmp_path):
    rng, rates = np.random.default_rng(0), {"<b>=a</b>": 0.6, 'é, "b" $x$': 0.3, 7: 0.1}
    agent = live(list(rates)[:2], explore=0.5, seed=0)
    for hour in range(15):
        made = agent.choose_many(100, time=pd.Timestamp("2024-01-01") + pd.Timedelta(hours=hour))
        agent.reward(made, [rng.random() < rates[each.arm] for each in made])
        agent.add([7] if hour == 4 else [])
    agent.log().to_csv(tmp_path / "log.csv")
    result = replay(tmp_path / "log.csv", agents=["random", "always:<b>=a</b>"], out=tmp_path)
    value, low, high = result.agents["random"].estimate
    assert abs(value - (0.45 + 2 / 3) / 3) < (high - low) / 3.92 * stats.norm.isf(ALARM)
    assert not result.warnings()
    assert "<b>=a" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_logged_context_is_a_feature_whatever_its_name():
    log = pd.DataFrame({"arm": ["a", "b"] * 20, "reward": 1, "propensity": 0.5})
    events = read_events(log.assign(context_shop_id=range(40)))
    assert events.users.ravel().tolist() == list(range(40))


@pytest.mark.parametrize(
    ("policy", "held"), [("random", "10,000 events and 46"), ("bts", "3,339 events and 30")]
)
@pytest.mark.everything
def test_open_bandit_reads_as_it_is_and_ranks_nothing(data_folder, tmp_path, policy, held):
    events = data_folder / f"open_bandit_men_{policy}.csv.gz"
    items = ["--items", data_folder / "open_bandit_men_items.csv"] * (policy == "bts")
    options = ["--agents", "random,always:0,uniform-ts", "--runs", "2", "--out", tmp_path, *items]
    output = CliRunner().invoke(app, [*map(str, ["replay", events, *options])]).stdout
    assert f"{held} clicks" in output
    page = (tmp_path / "report.html").read_text("utf-8")
    cause = "too little overlap" if policy == "bts" else "So few clicks cannot rank the fixed"
    assert cause in page
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["format"] == 1
    assert all(a["low"] <= a["value"] < a["high"] for a in summary["agents"].values())


def test_counts_get_the_model_that_they_get_live_and_categories_their_values():
    log = pd.DataFrame({"arm": ["a", "b"] * 200, "propensity": 0.5})
    named = log.assign(reward=["skip", "buy", "click", "buy"] * 100)
    result = replay(named, values="click=1,buy=5", agents=["always:a", "top-category-ts"], runs=2)
    assert result.agents["always:a"].estimates["self-normalised"].value == pytest.approx(0.5)
    assert result.agents["top-category-ts"].estimate.value > 4.5
    counts = log.assign(reward=[1, 6] * 200)
    for run in (
        lambda: replay(counts, agents=["pg-ts"]),
        lambda: live("a", "pg-ts", outcome="count"),
    ):
        with pytest.raises(InputError, match="logistic"):
            run()


@pytest.mark.parametrize(("unit", "outcome"), [(1000, "count"), (0.001, "real")])
def test_the_default_agents_find_the_best_arm_in_any_unit(unit, outcome):
    rng = np.random.default_rng(0)
    arms = rng.integers(3, size=3000)
    rewards = unit * rng.gamma(4, (1 + arms / 2) / 4)
    rewards = rewards.round() if outcome == "count" else rewards
    log = pd.DataFrame({"arm": arms, "reward": rewards, "propensity": 1 / 3})
    result = replay(log, agents=["autoscaled-ts", "laplace-ts-stream"], outcome=outcome, runs=4)
    for agent in result.summary()["agents"].values():
        assert agent["value"] / unit > 1.85  # the best arm pays 2, and a random one 1.5


@pytest.mark.parametrize(
    "given",
    [
        {"agents": ["always:0"], "model": GLM()},
        {"agents": ["uniform-ts"], "model": GLM()},
        {"agents": ["linear-ts"], "family": "probit"},
    ],
)
def test_a_model_that_no_agent_would_use_is_refused(given):
    log = pd.DataFrame({"arm": [0, 1] * 50, "reward": [0, 1] * 50, "propensity": 0.5})
    with pytest.raises(InputError, match="family" if "family" in given else "model"):
        replay(log, **given)
