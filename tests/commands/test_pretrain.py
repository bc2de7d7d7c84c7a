import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

from tests.click_logs import SAVED_PRIOR, made_up_log
from tests.summaries import assert_keys_are_kept
from thompsonlab.cli.main import app
from thompsonlab.commands.allocate import allocate
from thompsonlab.commands.pretrain import pretrain
from thompsonlab.data.click_log import Columns
from thompsonlab.data.periods import open_log
from thompsonlab.errors import InputError
from thompsonlab.evaluation.clicks.held_out import LEARNED, NO_TEXT, HeldOut, Scores
from thompsonlab.models.items.item_prior import ItemPrior

TODAY = pd.DataFrame({"headline": ["amazing w1", "boring w1"], "section": ["amazing", "boring"]})


def test_the_prior_recovers_the_made_up_truth(tmp_path):
    log, path, out = made_up_log(), tmp_path / "log.csv", tmp_path / "out"
    log.assign(section=log["headline"].str.split().str[0]).to_csv(path, index=False)
    shutil.copytree(SAVED_PRIOR, out / "prior")  # as a backtest left it
    words = ["pretrain", str(path), "--encoder", "none", "--out", str(out)]
    assert "better than the uniform prior" in CliRunner().invoke(app, words).stdout
    prior = ItemPrior.load(out)
    assert prior.recommended == "horizon-aware"
    assert prior.settings["horizon-aware"] == {"scale": 0.5, "bonus": "log"}
    rates = allocate(TODAY, out).items["expected_rate"]
    np.testing.assert_allclose(rates, expit([-2.9, -4.1]) * np.exp(0.13 / 2), rtol=0.15)
    assert float(prior.story.sd.value) == pytest.approx(0.3, abs=0.07)
    assert prior.generated == pytest.approx(
        100 / made_up_log().eval("clicks / impressions").mean(), rel=0.2
    )
    summary = json.loads((out / "summary.json").read_text())
    assert_keys_are_kept("pretrain", summary)
    priors = summary["held_out"]["priors"]
    assert priors["learned"]["loss_below_uniform"]["low"] > 2
    assert abs(priors["learned"]["coverage"]["0.9"] - 0.9) < 4 * 0.3 / 60**0.5  # 60 stories
    assert priors["uniform"]["coverage"]["0.9"] < 0.5


@pytest.mark.slow
def test_a_flexible_head_on_text_is_self_contained(encoder, tmp_path):
    copy = shutil.copytree(encoder, tmp_path / "encoder")
    log = made_up_log(300).drop(columns=["story", "date"])
    log = log.assign(impressions=log["impressions"] // 10)  # rates near a third keep m small
    log["clicks"] = log[["clicks", "impressions"]].min(axis=1)
    log.loc[:3, "headline"] = ["", "<b>$x^$</b>", "w1 " * 50_000, "驚くべき見出し"]
    result = pretrain(log, encoder=copy, head="flexible", out=tmp_path / "out")
    assert "Text helps" in str(result)
    assert "no time column" in str(result)
    shutil.rmtree(copy)
    moved = (tmp_path / "out" / "prior").rename(tmp_path / "moved")
    assert allocate(TODAY, moved).items["probability_best"][0] > 0.7
    with pytest.raises(InputError, match="no column 'headline'"):
        allocate(TODAY[["section"]], moved)


@pytest.mark.parametrize(("gain", "helps"), [(0.001, False), (0.1, True)])
def test_a_steady_sliver_of_loss_is_not_credited_to_text(gain, helps):
    items, loss = open_log(made_up_log(10), Columns()), np.arange(40.0)
    scores = {LEARNED: Scores(loss - gain, *[loss] * 3), NO_TEXT: Scores(*[loss] * 4)}
    assert HeldOut(items, scores).text_helps == helps


def test_without_torch_the_remedy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"thompsonlab\[text\].*--encoder none"):
        pretrain(made_up_log(30))
