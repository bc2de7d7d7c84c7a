import dataclasses
import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import thompsonlab as tl
from tests.click_logs import made_up_log
from tests.serving.decisions import choices
from tests.summaries import assert_keys_are_kept
from thompsonlab.cli.main import app
from thompsonlab.commands.backtest import DEFAULT_AGENTS, backtest
from thompsonlab.commands.compare import compare
from thompsonlab.commands.live import live
from thompsonlab.data.click_log import Columns
from thompsonlab.data.periods import open_log
from thompsonlab.errors import InputError
from thompsonlab.evaluation.clicks.period_study import make_slates
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.serving.agent import LiveAgent

AGENTS = ["even-split", "uniform-ts", "ps-ar-mixture-no-text", "ps-ar-mixture"]


@pytest.fixture(scope="module")
def log():
    return made_up_log().drop(columns="story")


def play(log, encoder, **options):
    return backtest(log, encoder=encoder, agents=AGENTS, runs=200, horizon=1000, **options)


@pytest.fixture(scope="module")
def result(log, encoder, tmp_path_factory):
    out = tmp_path_factory.mktemp("backtest")
    return play(log, encoder, out=out), out


def test_text_that_matters_gains_clicks(result):
    result, out = result
    summary = json.loads((out / "summary.json").read_text())
    assert_keys_are_kept("backtest", summary)
    assert summary["recommended"] == ItemPrior.load(out).recommended == "ps-ar-mixture"
    assert summary["text_helps"]
    gain = summary["agents"]["ps-ar-mixture"]["gain_over"]["uniform-ts"]["mean"]
    regrets = {name: agent["regret"] for name, agent in summary["agents"].items()}
    assert gain == pytest.approx(10 * (regrets["uniform-ts"] - regrets["ps-ar-mixture"]))
    assert gain == pytest.approx(sum(part["mean"] for part in summary["sources"].values()))
    rates = result.deals[1].rates[result.deals[1].slates]
    even = summary["agents"]["even-split"]
    assert (
        abs(even["regret"] - 1000 * (rates.max(1) - rates.mean(1)).mean()) < 5 * even["regret_se"]
    )
    assert "simulated from logged rates" in (out / "report.html").read_text(encoding="utf-8")


def test_the_test_period_touches_neither_the_choice_nor_the_prior_played(log, encoder, result):
    first, changed = result[0], log.copy()
    late = changed["date"] >= pd.to_datetime(first.held_out.items["time"].min(), unit="D")
    changed.loc[late, "clicks"] = np.random.default_rng(0).permutation(changed["clicks"][late])
    second = play(changed, encoder)
    assert second.validation.curves.regret.equals(first.validation.curves.regret)
    predicted = (np.sort(each.held_out.scores["learned"].mean) for each in (first, second))
    np.testing.assert_allclose(*predicted, rtol=1e-5)
    # The shuffle also cut the later texts from their clicks.
    assert "Text gives no gain" in " ".join(second.finding())


def test_texts_become_live_arms_through_the_prior_even_after_a_reload(result, tmp_path):
    result[0].prior.save(tmp_path / "prior")
    agent = live(["boring w1 w2 w3 w4", "boring w5 w6 w7 w8"], prior=tmp_path / "prior")
    agent.record("boring w1 w2 w3 w4", 20, 1000)
    agent.save(tmp_path / "agent")
    reloaded = LiveAgent.load(tmp_path / "agent")
    for each in (agent, reloaded):
        each.add({17: "amazing w1 w2 w3 w4"})
    assert choices(agent.choose_many(10)) == choices(reloaded.choose_many(10))
    means = reloaded.beliefs()["mean"]
    assert means[17] > 1.5 * means["boring w5 w6 w7 w8"]

    (tmp_path / "prior").rename(tmp_path / "moved")
    without = LiveAgent.load(tmp_path / "agent")
    assert without.choose().arm in without.arms
    with pytest.raises(InputError, match="no prior in"):
        without.add("amazing")
    LiveAgent.load(tmp_path / "agent", prior=tmp_path / "moved").add("amazing")


@pytest.mark.parametrize(
    ("agents", "own_groups"),
    [
        (["horizon-aware"], False),
        pytest.param([*DEFAULT_AGENTS, "ps-ar-flexible"], True, marks=pytest.mark.everything),
    ],
)
def test_the_reports_snippets_run_whichever_agent_wins(agents, own_groups, request, tmp_path):
    encoder = request.getfixturevalue("encoder") if own_groups else "none"
    log, today = made_up_log(60), tmp_path / "today.csv"
    log[:4].to_csv(today, index=False)
    shape = {"runs": 4, "horizon": 200, "slate": 4, "own_groups": own_groups}
    played = backtest(log, encoder=encoder, agents=agents, **shape)
    for name in agents:
        prior = dataclasses.replace(played.prior, recommended=name)
        dataclasses.replace(played, recommended=name, prior=prior).save(folder := tmp_path / name)
        page = html.unescape((folder / "report.html").read_text(encoding="utf-8"))
        calls = re.findall(r"thompsonlab\.\w+\(.*?\)", page)
        assert calls or "again with --encoder none" in page
        for call in calls:
            items = log["headline"][:4].tolist()
            agent = eval(call, {"thompsonlab": tl, "items": items, "FOLDER": folder, "LOG": log})
            assert agent.choose().arm in items
        for command in re.findall(r"run: thompsonlab (.*?)\. ", page):
            given = {"TODAY": str(today), "FOLDER": str(folder)}
            words = [given.get(word, word) for word in command.split()]
            words += ["--out", str(tmp_path / "split")]
            assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
            shares = pd.read_csv(tmp_path / "split" / "allocation.csv")["share"]
            assert shares.sum() == pytest.approx(1, abs=1e-3)
        assert ("run: thompsonlab allocate" in page) == (
            len(calls) == 1 and "past=" not in calls[0]
        )


def test_a_small_log_is_played_with_a_notice():
    small = made_up_log(3).assign(impressions=300, clicks=5)
    period = make_slates("test", open_log(small, Columns()), 10, False, 0)
    assert period.slates.shape[1] == 6
    assert "200 impressions in slates of 6" in period.notice
    assert make_slates("test", open_log(made_up_log(10), Columns()), 10, False, 0).notice is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agents": ["horizon-awar"]}, "did you mean horizon-aware"),
        ({"horizon": 1005}, "multiple of the batch"),
        ({"own_groups": True}, "two variants"),
        ({"fine_tune": 1}, "needs text and an encoder"),
    ],
)
def test_refusals(log, options, message):
    with pytest.raises(InputError, match=message):
        backtest(log, encoder="none", **options)


@pytest.mark.slow
@pytest.mark.parametrize(("horizon", "pays"), [(2000, False), (200_000, True)])
def test_sharing_within_a_story_costs_clicks_at_first_and_pays_later(horizon, pays):
    # Knowing that variants are close, Thompson sampling takes longer to favour one of them.
    log, agents = made_up_log(600, text_effect=0, story_sd=0.8), ["ps-ar-mixture", "ps-ar-story"]
    shape = {"runs": 2000, "horizon": horizon, "batch": horizon // 200}
    gain = backtest(log, encoder="none", agents=agents, own_groups=True, **shape).sources()["story"]
    assert gain.low > 0 if pays else gain.high < 0


@pytest.mark.everything
@pytest.mark.usefixtures("optimised")
def test_upworthy_without_its_text(data_folder):
    agents = ["uniform-ts", "ps-ar-mixture"]
    result = backtest(data_folder / "upworthy.csv.gz", agents=agents, encoder="none", runs=200)
    assert result.gain("ps-ar-mixture", "uniform-ts").low > 0
    assert 0.85 <= result.test.figures("ps-ar-mixture")["coverage"]["0.9"] <= 0.95


@pytest.mark.slow
def test_upworthy(data_folder):
    pytest.importorskip("transformers")
    summary = backtest(data_folder / "upworthy.csv.gz").summary()
    lost = {name: agent["regret"] for name, agent in summary["agents"].items()}
    assert lost["ps-ar-mixture"] <= 0.8 * lost["uniform-ts"]
    assert lost[summary["recommended"]] <= 0.44 * lost["uniform-ts"]
    assert 0.87 <= summary["agents"]["ps-ar-mixture"]["coverage"]["0.9"] <= 0.93
    assert summary["text_helps"]


@pytest.mark.slow
def test_upworthy_with_its_headlines_shuffled(data_folder):
    pytest.importorskip("transformers")
    log = pd.read_csv(data_folder / "upworthy.csv.gz")
    log["headline"] = np.random.default_rng(0).permutation(log["headline"])
    assert "Text gives no gain" in str(backtest(log, agents=AGENTS))


@pytest.mark.slow
def test_figure_6_on_upworthy(data_folder):
    pytest.importorskip("transformers")
    summary = compare("headlines", data=data_folder / "upworthy.csv.gz").summary()
    order = ["ps-ar-flexible", "uniform-ts", "neural-linear", "ucb"]
    assert (np.diff([summary["agents"][name]["regret"] for name in order]) > 0).all()
    assert summary["intervals_95"]["ps-ar-flexible"]["coverage"] > 0.9
    assert summary["intervals_95"]["ensemble"]["coverage"] < 0.5
