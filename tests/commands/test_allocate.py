import base64
import dataclasses
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from typer.testing import CliRunner

from tests.click_logs import SAVED_PRIOR
from tests.summaries import assert_keys_are_kept
from thompsonlab.cli.main import app
from thompsonlab.commands.allocate import allocate
from thompsonlab.errors import InputError
from thompsonlab.models.items.drift import Drift
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.regression.gaussian_prior import GaussianPrior

TODAY = pd.DataFrame(
    {
        "headline": ["=1+1", "$x^$<script>alert()</script>", "", "驚くべき\x1b[2J見出し"],
        "section": ["amazing", "amazing", "AMAZING", "never seen"],
        "length": 20,
        "impressions": [1000, 1000, 0, 0],
        "clicks": [60, 50, 0, 0],
    }
)


def test_every_figure_matches_the_closed_form(prior):
    stated = {"head": BetaBernoulli(BetaMixture.of(2, 40)), "drift": Drift([0], [-3], [0])}
    result = allocate(TODAY, dataclasses.replace(prior, **stated), level=0.8)
    assert_keys_are_kept("allocate", result.summary())
    items, grid = result.items, np.linspace(0, 0.5, 20_001)[:, None]
    exact = stats.beta(
        2 + TODAY["clicks"].to_numpy(), 40 + TODAY.eval("impressions - clicks").to_numpy()
    )
    below, error = exact.cdf(grid) + 1e-300, 5 * 0.5 / 100_000**0.5  # five standard errors
    best = integrate.trapezoid(exact.pdf(grid) * below.prod(1, keepdims=True) / below, grid, axis=0)
    highest = integrate.trapezoid(1 - below.prod(1), grid[:, 0])
    np.testing.assert_allclose(items["expected_rate"], exact.mean(), rtol=1e-5)
    np.testing.assert_allclose(
        exact.cdf(items[["low", "high"]].T), [[0.1] * 4, [0.9] * 4], atol=error
    )
    np.testing.assert_allclose(items["probability_best"], best, atol=error)
    assert items["share"].equals(items["probability_best"])
    assert result.stopping_loss == pytest.approx(10_000 * (highest - exact.mean().max()), rel=0.03)


def test_a_variants_clicks_inform_its_own_story_alone(prior):
    today = TODAY.assign(section="amazing", story=["a", "b", "a", "b"], clicks=[110, 25, 0, 0])
    result = allocate(today, prior, per_group=True)
    assert result.items["expected_rate"][2] > 1.8 * result.items["expected_rate"][3]
    np.testing.assert_allclose(result.items.groupby("group")["share"].sum(), 1)
    apart = allocate(today.drop(columns="story"), prior).items["expected_rate"]
    assert apart[2] == apart[3]


def test_blank_counts_are_items_that_have_not_run(prior):
    blank = TODAY.astype({"clicks": float, "impressions": float})
    blank.loc[2:, ["clicks", "impressions"]] = np.nan
    assert allocate(blank, prior).items.equals(allocate(TODAY, prior).items)


def test_a_footer_gets_no_traffic_and_a_missing_feature_does(prior, tmp_path):
    text = TODAY.assign(length=[20, None, 20, 20]).to_csv(index=False)
    (tmp_path / "today.csv").write_text(f"{text}Exported on 2024-07-01\n", encoding="utf-8")
    assert allocate(tmp_path / "today.csv", prior).items.equals(allocate(TODAY, prior).items)


def test_a_short_horizon_exploits_and_a_long_one_explores(prior):
    today = TODAY.assign(section="amazing", clicks=[75, 30, 0, 0])
    short, long = (allocate(today, prior, horizon=n).items["share"] for n in (10, 10**5))
    assert short[0] == 1
    assert long[2:].sum() > 0.1
    assert long[1] == 0


def test_billions_of_impressions_settle_it(prior):
    today = TODAY.assign(impressions=2 * 10**9, clicks=np.array([400, 401, 399, 0]) * 10**5)
    items = allocate(today, prior).items
    np.testing.assert_allclose(items["expected_rate"][:3], [0.02, 0.02005, 0.01995], rtol=1e-4)
    assert items["share"].tolist() == [0, 1, 0, 0]


def test_headlines_stay_text_in_every_output(tmp_path):
    TODAY.to_csv(tmp_path / "today.csv", index=False)
    words = ["allocate", str(tmp_path / "today.csv"), "--prior", str(SAVED_PRIOR)]
    table, csv, printed = (
        CliRunner().invoke(app, [*words, "--out", str(tmp_path), "--format", form]).stdout
        for form in ("table", "csv", "json")
    )
    assert "見出し" in table
    assert "\x1b" not in table
    assert pd.read_csv(io.StringIO(csv))["text"][:2].tolist() == ["'=1+1", TODAY["headline"][1]]
    assert [item["text"] for item in json.loads(printed)["items"]] == TODAY["headline"].tolist()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    picture = base64.b64decode(re.search(r'base64,([^"]+)', page)[1]).decode()
    for shown in (page, picture):
        assert "<script>" not in shown
        assert "&lt;script&gt;alert()&lt;/script&gt;" in shown
        assert "$x^$" in shown


def test_doubtful_input_is_pointed_out_and_like_labels_are_told_apart(prior):
    result = allocate(TODAY.rename(columns={"clicks": "hits", "impressions": "n"}), prior)
    for said in ("rests on the prior alone", "nothing of “never seen”", "left as --horizon"):
        assert said in str(result)
    alike = allocate(TODAY.assign(headline="Same", section="amazing"), prior, horizon=100)
    assert not alike.warnings()
    assert sorted(alike.table()["item"]) == [f"#{place} Same" for place in (1, 2, 3, 4)]


def test_the_settings_repeat_the_run(tmp_path):
    TODAY.assign(story="a").to_csv(tmp_path / "today.csv", index=False)
    first = allocate(tmp_path / "today.csv", SAVED_PRIOR, group="none", seed=5)
    assert allocate(**first.settings).items.equals(first.items)


@pytest.mark.parametrize(
    ("today", "options", "message"),
    [
        (TODAY.drop(columns="section"), {}, "no column 'section'"),
        (TODAY.drop(columns="clicks"), {}, "no column 'clicks'"),
        (TODAY.assign(clicks=[0, 0, 1, 0]), {}, "row 3 .* more than 'impressions'"),
        (TODAY, {"per_group": True}, "--group"),
        (TODAY, {"level": 90}, "level is 90"),
        (TODAY, {"batch": 5}, "--horizon"),
        (TODAY, {"horizn": 5}, "argument.*horizn"),
    ],
)
def test_refusals(prior, today, options, message):
    with pytest.raises(InputError, match=message):
        allocate(today, prior, **options)


def test_a_prior_on_weights_is_no_learned_prior():
    with pytest.raises(InputError, match="GaussianPrior is not a learned prior"):
        allocate(TODAY, GaussianPrior())


def test_a_plain_beta_prior_gives_the_exact_posterior_and_a_floor_keeps_every_item(tmp_path):
    today = pd.DataFrame(
        {"item": list("abc"), "clicks": [10, 80, 0], "impressions": [1000, 1000, 900]}
    )
    result = allocate(today, (2, 98), floor=0.05, out=tmp_path)
    np.testing.assert_allclose(
        result.items["expected_rate"], [12 / 1100, 82 / 1100, 2 / 1000], rtol=1e-4
    )
    np.testing.assert_allclose(result.items["share"], [0.05, 0.9, 0.05])
    assert json.loads((tmp_path / "settings.json").read_text())["prior"] == "beta:2.0,98.0"
    assert allocate(today, "beta:2,98", floor=0.05).items.equals(result.items)
    with pytest.raises(InputError, match="floor"):
        allocate(today, "uniform", floor=0.4)
