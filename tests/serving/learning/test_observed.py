"""The live default on traffic that is not the textbook's, against the rates that made it."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import thompsonlab as tl
from tests.serving.decisions import counts

pytestmark = pytest.mark.filterwarnings("ignore:The log holds")
RATES = np.array([0.12, 0.09, 0.06])
BEHIND = {"agent": "uniform-ts", "exposure": True}
AGENTS = pytest.mark.parametrize("options", [{}, BEHIND], ids=["default", "another"])


def within(agent, truth, context=None, level=0.9995):
    beliefs = agent.beliefs(context, level=level, draws=40_000)
    return ((beliefs["low"] < truth) & (truth < beliefs["high"])).all()


def arms_of(decisions):
    return np.array([each.arm for each in decisions])


@pytest.mark.filterwarnings("ignore:Recent rewards stray")
def test_a_small_total_that_turns_the_ranking_moves_the_very_next_choice():
    shares = []
    for seed in range(20):
        agent = tl.live(["a", "b"], seed=seed)
        agent.record(["a", "b"], [100, 130], trials=[1000, 1000])
        agent.record("a", 60, trials=60)
        decision = agent.choose()
        shares.append(decision.propensity if decision.arm == "a" else 1 - decision.propensity)
    rates = np.linspace(0, 1, 20_001)
    exact = np.trapezoid(stats.beta.pdf(rates, 161, 901) * stats.beta.cdf(rates, 131, 871), rates)
    assert np.mean(shares) == pytest.approx(exact, abs=4 * stats.sem(shares))


def test_plain_clicks_have_the_exact_beta_posterior_before_and_after_rows_are_merged():
    agent, rng = tl.live(range(3), seed=0), np.random.default_rng(0)
    for _ in range(30):
        made = agent.choose_many(70)
        agent.reward(made, rng.random(70) < RATES[arms_of(made)])
    clicks, trials = agent.log().groupby("arm")["reward"].agg(["sum", "size"]).to_numpy().T
    drawn = agent.to_arviz(draws=5000).posterior["mean_reward"].values.reshape(-1, 3)
    levels = stats.beta(1 + clicks, 1 + trials - clicks).cdf(drawn)
    assert len(agent._state.observer.model.ledger.merged)
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 1e-5


@pytest.mark.parametrize("context", [0, 2])
def test_choices_follow_the_probabilities_and_their_propensities_are_true(context):
    agent, rng = (
        tl.live(range(3), context=context, seed=0, unrewarded="unknown"),
        np.random.default_rng(0),
    )
    users = rng.normal(size=(300, 2)) if context else None
    agent.record(rng.integers(3, size=300), rng.random(300) < 0.3, context=users)
    user = [0.5, -1.0] if context else None
    made = [agent.choose(user) for _ in range(6400)]
    shares = np.bincount(arms_of(made), minlength=3) / 6400
    assert shares == pytest.approx(agent.probabilities(user, draws=50_000), abs=0.045)
    likeliest = np.array([(each.arm == shares.argmax()) / each.propensity for each in made])
    assert likeliest.mean() == pytest.approx(1, abs=0.08)


@AGENTS
def test_positions_are_not_taken_for_arms(options):
    agent, rng = tl.live(range(6), seed=0, **options), np.random.default_rng(0)
    rates, seen = np.linspace(0.3, 0.1, 6), np.array([1, 0.5, 0.25])
    for _ in range(2000):
        top = agent.choose_top(3)
        agent.reward(top, rng.random(3) < rates[arms_of(top)] * seen)
    assert [each.position for each in top] == [1, 2, 3]
    assert within(agent, rates)
    assert list(agent.beliefs().attrs["visibility"].values()) == pytest.approx(seen, rel=0.3)


@AGENTS
def test_recorded_positions_and_periods_are_allowed_for(options):
    """Arm 0 is the better, but is shown lower, and more in the poor period."""
    agent = tl.live([0, 1], seed=0, **options)
    for time, level, visits in (1, 1, [20_000, 200_000]), (2, 0.3, [200_000, 20_000]):
        trials = np.outer(visits, [1, 1]) * [[1, 4], [4, 1]]
        clicks = (trials * level * np.outer([0.011, 0.01], [1, 0.4])).round().ravel()
        agent.record([0, 0, 1, 1], clicks, trials.ravel(), time=time, position=[1, 2, 1, 2])
    means = agent.beliefs(draws=50_000)["mean"]
    assert means[0] / means[1] == pytest.approx(1.1, abs=0.01)


@AGENTS
@pytest.mark.parametrize("timed", [False, True])
def test_a_site_that_reports_only_its_clicks_gets_the_right_rates(options, timed):
    agent, rng = tl.live(range(3), seed=0, **options), np.random.default_rng(0)
    for visit in range(3000):
        decision = agent.choose(time=visit if timed else None)
        if rng.random() < RATES[decision.arm]:
            agent.reward(decision, 1)
    assert within(agent, RATES)
    assert not agent.beliefs().attrs["warnings"]
    with pytest.warns(UserWarning, match="The log lacks"):
        agent.log()
    agent.expire()
    assert within(agent, RATES)
    assert not agent.beliefs().attrs["warnings"]


def test_rewards_that_come_in_late_batches_are_not_taken_for_zeros():
    agent, rng, waiting = tl.live(range(3), seed=0), np.random.default_rng(0), []
    for day in range(8):
        waiting.append(agent.choose_many(1000, time=day))
        if day >= 3:
            agent.reward(made := waiting.pop(0), rng.random(1000) < RATES[arms_of(made)])
    log = agent.log().groupby("arm")["reward"].agg(["sum", "size"])
    assert counts(agent) == {arm: tuple(row) for arm, row in log.iterrows()}


@pytest.mark.parametrize(("outcome", "size"), [("binary", 1), ("count", 3), ("real", 40.0)])
@pytest.mark.filterwarnings("ignore:Only some decisions")
def test_delayed_conversions_with_a_context_and_a_trend(outcome, size):
    agent = tl.live(range(3), context=["age"], outcome=outcome, explore=0.3, seed=0)
    rng, arrivals, ids = np.random.default_rng(0), np.zeros(0), np.zeros(0, int)
    for day in np.arange(0, 20, 0.25):
        due = arrivals <= day
        agent.reward(ids[due], np.full(due.sum(), size), time=day)
        made = agent.choose_many(ages := rng.normal(40, 10, (150, 1)), time=day)
        rates = expit(logit(RATES[arms_of(made)]) + (ages[:, 0] - 40) / 40 + (day - 10) / 40)
        paid = np.array([each.id for each in made])[rng.random(150) < rates]
        ids, arrivals = (
            np.r_[ids[~due], paid],
            np.r_[arrivals[~due], day + rng.exponential(3, len(paid))],
        )
    assert within(agent, size * RATES, [40])
    assert agent.beliefs([40])["probability_best"][0] > 0.8


@AGENTS
def test_users_who_return_and_never_buy_again_do_not_count_against_their_arm(options):
    agent, rng = tl.live([0, 1], seed=0, keep_log=15_000, **options), np.random.default_rng(0)
    rates = np.array([0.1, 0.13])
    for day in range(12):
        new = agent.choose_many(400, user=range(400 * day, 400 * day + 400))
        agent.reward(new, rng.random(400) < rates[arms_of(new)])
        agent.reward(
            agent.choose_many(800, user=rng.integers(400 * day + 400, size=800)), [0] * 800
        )
    first = agent.log().query("not repeat").groupby("arm")["reward"]
    exact, beliefs = stats.beta(1 + first.sum(), 1 + first.size() - first.sum()), agent.beliefs()
    assert (np.abs(beliefs["mean"] - exact.mean()) < exact.std() / 2).all()
    np.testing.assert_allclose(beliefs["high"] - beliefs["low"], 3.29 * exact.std(), rtol=0.15)


def test_one_keen_user_is_one_trial_and_can_be_forgotten():
    agent = tl.live(["a", "b", "c"], seed=0)
    first = agent.choose_top(2, user="keen")
    agent.reward(first, [1, 0])
    for _ in range(50):
        agent.reward(again := agent.choose_top(2, user="keen"), [1, 0])
    assert [each.arm for each in again] == [each.arm for each in first]
    assert counts(agent)[first[0].arm] == (1, 1)
    assert agent.forget("keen") == 102
    assert b"keen" not in pickle.dumps(agent)


def test_a_peak_in_price_is_found():
    prices = np.arange(10, 55, 5)
    agent = tl.live({int(price): [price] for price in prices}, outcome="real", seed=0)
    rng, earned = np.random.default_rng(0), []
    for _ in range(100):
        shown = arms_of(made := agent.choose_many(40))
        agent.reward(made, shown * (rng.random(40) < expit((27 - shown) / 4)))
        earned.append((shown * expit((27 - shown) / 4)).mean())
    assert np.mean(earned[50:]) > 0.95 * (prices * expit((27 - prices) / 4)).max()


@pytest.mark.parametrize("outcome", ["binary", "count"])
def test_a_new_arm_starts_from_what_the_others_taught(outcome):
    agent, rng = tl.live(range(40), outcome=outcome, seed=0), np.random.default_rng(0)
    clicks = rng.binomial(5000, rng.beta(10, 190, 40))
    squares = None if outcome == "binary" else clicks
    agent.record(range(40), clicks, 5000, sum_of_squares=squares)
    agent.retire(range(30))
    agent.add("new")
    new = agent.beliefs().loc["new"]
    assert new["mean"] == pytest.approx(clicks.mean() / 5000, rel=0.15)
    assert 0.015 < new["low"] < 0.04 < 0.06 < new["high"] < 0.11


@pytest.mark.parametrize("options", [{}, {"agent": "autoscaled-ts", "exposure": True}])
def test_one_wild_reward_is_named_does_no_harm_and_can_be_corrected(options):
    agent, rng = tl.live([0, 1], outcome="real", seed=0, **options), np.random.default_rng(0)
    agent.record([0, 1] * 200, rng.normal([22, 20] * 200, 3))
    with pytest.warns(UserWarning, match=r"A reward of 1e\+06 is far"):
        agent.reward(typo := agent.choose(eligible=1), 1e6)
    assert within(agent, [22, 20])
    assert agent.probabilities()[0] > 0.99
    agent.correct(typo, 19.0)
    assert agent.log()["reward"].tolist() == [19]
    assert not any(agent.diagnostics().values())
    assert not agent.beliefs().attrs["warnings"]


def test_one_wild_feature_does_no_harm():
    agent, rng = tl.live([0, 1], context=["age"], seed=0), np.random.default_rng(0)
    arms, ages = rng.integers(2, size=3000), rng.normal(40, 10, (3000, 1))
    paid = rng.random(3000) < expit((2 * arms - 1) * (ages[:, 0] - 40) / 20)
    ages[7] = 19850412
    with pytest.warns(UserWarning, match="A value of 'age' is far"):
        agent.record(arms, paid, context=ages)
    assert within(agent, expit([-1, 1]), [60])


@AGENTS
@pytest.mark.filterwarnings("ignore:Recent rewards stray")
def test_a_correction_gives_what_the_right_reward_would_have(options):
    agent = tl.live(["a"], seed=0, unrewarded="unknown", **options)
    made = agent.choose_many(900)
    for first in range(0, 900, 100):  # so that the first are merged by the end
        agent.reward(made[first : first + 100], [1] * 100)
    agent.correct(made[:200], [0] * 200)
    agent.correct(made[200:300], None)
    agent.record("a", -50, trials=0)
    assert counts(agent) == {"a": (550, 800)}
    assert agent.log()["reward"].agg(["sum", "size"]).tolist() == [600, 800]
    agent.reward(made[200], 0)
    for wrong, words in (
        (made[201], "no reward yet"),
        ([made[0]] * 2, "twice"),
        (5, "not in the log"),
    ):
        with pytest.raises(tl.InputError, match=words):
            agent.correct(wrong, np.ones(np.size(wrong)))
    assert counts(agent) == {"a": (550, 801)}


@pytest.mark.parametrize("name", [None, "uniform-ts"])
@pytest.mark.parametrize(
    "times",
    [[0, 10, 20, 385, 21, 22], [1.7e12, *1.7e9 + np.array([10, 20, 21, 22, 23])]],
    ids=["a year late", "the first in milliseconds"],
)
def test_one_wrong_time_loses_no_data_and_blocks_no_call(name, times):
    agent = tl.live(["a"], name, half_life=30, seed=0)
    for time in times:
        agent.record("a", 100, 1000, time=time)
    assert 4500 < counts(agent)["a"][1] <= 6000
    agent.record("a", 0, 0, time=times[-1] + 30)
    assert 2000 < counts(agent)["a"][1] < 3600


def test_a_true_pause_forgets():
    agent, day = tl.live(["a"], half_life=datetime.timedelta(1)), pd.Timestamp("2026-01-01")
    for days in 0, 1, 20, 20.1, 22, 1:
        agent.record("a", 100, 1000, time=day + pd.Timedelta(days=days))
    assert counts(agent)["a"][1] == pytest.approx(1000 * (1 + 2**-2 + 2**-1.9), abs=2)


@pytest.mark.parametrize("outcome", ["binary", "real", "count"])
def test_merging_old_rows_changes_the_posterior_little(outcome):
    rng = np.random.default_rng(0)
    arms, users = rng.integers(3, size=20_000), rng.normal(size=(20_000, 2))
    times = np.arange(20_000) // 500
    predictor = (users * rng.normal(0, 0.4, (3, 2))[arms]).sum(1) + np.sin(times) / 2 - 1
    rewards = {
        "binary": rng.random(20_000) < expit(predictor),
        "real": rng.normal(predictor),
        "count": rng.poisson(np.exp(predictor)),
    }[outcome]
    whole, stream = (tl.live(range(3), context=2, outcome=outcome, seed=0) for _ in "12")
    whole.record(arms, rewards, context=users, time=times)
    for part in np.split(np.arange(20_000), 40):
        stream.record(arms[part], rewards[part], context=users[part], time=times[part])
    assert len(stream._state.observer.model.ledger.recent) < 5000
    exact, merged = (agent.beliefs([1.0, -1.0], draws=20_000) for agent in (whole, stream))
    widths = exact["high"] - exact["low"]
    assert ((merged["mean"] - exact["mean"]).abs() < widths / 4).all()
    np.testing.assert_allclose(merged["high"] - merged["low"], widths, rtol=0.1)


@pytest.mark.parametrize("options", [{"context": 1}, {}, BEHIND])
def test_a_reloaded_agent_goes_on_alike_with_everything_at_once(options):
    def play(agent, visits):
        shown = []
        for visit in visits:
            rng = np.random.default_rng(visit)
            user = [rng.normal()] if "context" in options else None
            top = agent.choose_top(2, user, time=visit, user=rng.integers(300))
            paid = [each for each in top if rng.random() < RATES[each.arm] / each.position]
            agent.reward(paid, [1] * len(paid))
            shown += [(each.arm, each.propensity) for each in top]
        return shown

    agent = tl.live(range(3), seed=0, half_life=2000, **options)
    play(agent, range(433))
    copy = pickle.loads(pickle.dumps(agent))
    assert play(copy, range(433, 600)) == play(agent, range(433, 600))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: tl.live({"price": (10, 50)}), "looks like a range"),
        (lambda: tl.live([0], "mixed-ts", exposure=False), "need exposure"),
        (lambda: tl.live([0], values=[0, 1, 5], exposure=True), "categories"),
        (lambda: tl.live([0], unrewarded="zeros"), "unrewarded"),
        (lambda: tl.live(range(2000), context=1000), "GiB"),
        (lambda: tl.live([0], "uniform-ts").record(0, 1, position=2), "positions"),
        (lambda: tl.live([0], "uniform-ts").correct(1, 1), "exposure=True"),
    ],
)
def test_what_cannot_be_served_is_refused(make, words):
    with pytest.raises(tl.InputError, match=words):
        make()


@pytest.mark.parametrize("arms", [34, 300])
def test_many_rare_rates_are_not_raised_by_their_priors(arms):
    agent = tl.live(range(arms), seed=0)
    agent.record(range(arms), clicks := np.random.default_rng(0).binomial(200, 0.004, arms), 200)
    assert agent.beliefs()["mean"].mean() == pytest.approx(clicks.mean() / 200, rel=0.2)
    assert not agent.beliefs().attrs["warnings"]


@pytest.mark.parametrize("at_once", [False, True])
def test_a_split_that_follows_the_week_fools_no_one_over_a_year(at_once):
    days = np.arange(365).repeat(2)
    weekend, arms = days % 7 >= 5, np.arange(730) % 2
    trials = np.where(weekend == arms, 18_000, 2000)
    clicks, agent = trials * np.where(weekend, 0.045, 0.03), tl.live([0, 1], seed=0)
    for part in np.split(np.arange(730), 1 if at_once else 73):
        agent.record(arms[part], clicks[part].round(), trials[part], time=days[part])
    drawn = logit(agent.to_arviz().posterior["mean_reward"].values) @ [1, -1]
    exact = (0.09 * clicks * (1 - clicks / trials)).sum() ** -0.5  # from splits of 90 to 10
    assert abs(drawn.mean()) < exact / 4
    assert drawn.std() == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize("squares", [True, False])
@pytest.mark.parametrize("share", [-0.1, 0.25], ids=["refunds", "a backfill"])
@pytest.mark.filterwarnings("ignore:These totals")
def test_late_totals_of_revenue_give_what_the_final_totals_would(share, squares):
    rng, (late, final) = np.random.default_rng(0), [tl.live([0, 1], outcome="real") for _ in "12"]
    changes = []
    for day, arm in np.ndindex(14, 2):
        orders = rng.lognormal(3.8, 0.5, rng.binomial(5000, 0.03))
        more = orders[: rng.binomial(len(orders), abs(share))]
        changes.append((arm, np.sign(share) * more.sum(), day))
        for agent, sign in (late, 0), (final, np.sign(share)):
            given = {"sum_of_squares": orders @ orders + sign * more @ more} if squares else {}
            agent.record(arm, orders.sum() + sign * more.sum(), 5000, time=day, **given)
    late.advance(14)
    for arm, total, day in changes:
        late.record(arm, total, 0, time=day)
    found, exact = (agent.beliefs(draws=20_000) for agent in (late, final))
    np.testing.assert_allclose(found["mean"], exact["mean"], rtol=0.01)
    np.testing.assert_allclose(found["high"] - found["low"], exact["high"] - exact["low"], rtol=0.1)
    assert found.attrs["warnings"] == exact.attrs["warnings"]


def test_a_half_life_as_short_as_the_delay_leaves_the_rate_as_it_is():
    agent = tl.live(["a"], half_life=24, seed=0)
    for hour in range(0, 240, 4):
        agent.record("a", 0, 100_000, time=hour)
        earlier = np.arange(0, hour, 4)
        due = 5000 * np.exp((earlier - hour) / 24) * np.expm1(4 / 24)
        if hour:
            agent.record(["a"] * len(earlier), due.round(), 0, time=earlier)
    assert agent.beliefs()["mean"]["a"] == pytest.approx(0.05, rel=0.05)


def test_visits_since_the_nightly_report_are_not_yet_zeros():
    agent, rng = tl.live(["a"], seed=0), np.random.default_rng(0)
    for day in range(5):
        made = [each for hour in range(8) for each in agent.choose_many(100, time=day + hour / 8)]
        paid = [each for each in made if rng.random() < 0.1]
        agent.reward(paid, [1] * len(paid), time=day + 0.99)
    agent.add("new")
    before = agent.beliefs()
    for hour in range(8):
        agent.choose_many(500, eligible="new", time=5 + hour / 8)
    assert agent.beliefs()["mean"].tolist() == pytest.approx(before["mean"].tolist(), rel=0.15)
