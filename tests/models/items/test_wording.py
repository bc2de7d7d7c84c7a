import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from tests.click_logs import made_up_log
from thompsonlab.data.click_log import Columns
from thompsonlab.data.periods import open_log
from thompsonlab.data.variants import contrasts
from thompsonlab.evaluation.clicks.pairs import ordered_pairs
from thompsonlab.models.items.text_encoder import usual_prefix
from thompsonlab.models.items.wording import Wording


def fitted(table):
    log = open_log(table, Columns())
    return log, *Wording.fit(log, np.zeros(len(log)), np.zeros((len(log), 0)))


def test_a_word_that_only_marks_good_stories_raises_the_first_score_alone():
    table = made_up_log()
    good = table.groupby("story")["clicks"].transform("mean") > table["clicks"].mean()
    _, wording, _ = fitted(
        table.assign(headline=table["headline"] + np.where(good, " cat", " dog"))
    )
    texts = ["amazing w1 cat", "boring w1 cat", "amazing w1 dog"]
    base, duller, other = wording.scores(texts, np.zeros((3, 0)))
    assert base[1] - duller[1] == pytest.approx(1.2, abs=0.3)
    assert base[0] - other[0] > 0.15 > 2 * abs(base[1] - other[1])


def test_the_training_scores_never_saw_their_own_clicks():
    table = made_up_log(text_effect=0)
    table["headline"] = [f"only{n} only{n}" for n in np.arange(len(table)) // 2]
    log, _, scores = fitted(table)
    pairs = ordered_pairs(log, scores[:, 1])["0.05"]
    assert abs(pairs.accuracy - 0.5) < 3.5 * pairs.se
    assert ordered_pairs(log, -log.rates)["0.05"].accuracy < 0.3


@pytest.mark.parametrize("text", ["", "one", "日本語の見出し", "x" * 50_000])
def test_texts_with_nothing_to_learn_from_score_alike(text):
    _, wording, scores = fitted(made_up_log(30).assign(headline=text))
    assert np.abs([*scores, *wording.scores(["new"], np.zeros((1, 0)))]).max() < 0.01


def test_upworthys_faulty_tests_give_no_contrast():
    table = made_up_log(2).rename(columns={"story": "clickability_test_id"})
    table["date"] = pd.to_datetime(["2013-09-01"] * 4 + ["2014-09-01"] * 4)
    assert contrasts(open_log(table, Columns()))["row"].min() == 4
    assert (
        len(contrasts(open_log(table.rename(columns={"clickability_test_id": "test"}), Columns())))
        == 8
    )


def test_only_e5_gets_its_prefix():
    assert [usual_prefix(n) for n in ("intfloat/e5-small-v2", "/tmp/e5/t5-small")] == [
        "query: ",
        "",
    ]


@pytest.mark.thorough
def test_a_prior_on_ngrams_orders_variants_names_its_words_and_needs_no_torch(tmp_path):
    result = tl.pretrain(made_up_log(), encoder="ngrams", out=tmp_path)
    assert result.summary()["held_out"]["pairs"]["0.001"]["accuracy"] > 0.9
    words = result.report().sections[0].tables[-1].frame["word"]
    assert (words.iloc[0], words.iloc[-1]) == ("amazing", "boring")
    code = f"""import sys, thompsonlab as tl
agent = tl.live(["boring w1", "amazing w1"], prior={str(tmp_path)!r}, variants=True)
assert agent.probabilities()["amazing w1"] > 0.9 and "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)
