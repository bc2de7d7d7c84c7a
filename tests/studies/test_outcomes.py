import functools
import json

import jax
import numpy as np
import pandas as pd
import pytest

from tests.click_logs import WORDS
from tests.outcome_tables import long, wide
from thompsonlab.commands.compare import compare
from thompsonlab.data.outcome_split import split_outcomes
from thompsonlab.data.outcomes import read_outcomes
from thompsonlab.errors import InputError
from thompsonlab.studies.outcomes import outcomes

WIDE = wide(200).assign(age=np.arange(200) % 50 + 18.0, town=["a", "b"] * 100)
FEATURES, ITEMS = ["i00", "age", "town"], [f"i{item:02}" for item in range(1, 24)]


def rows(frame=WIDE):
    return long(frame, "age", "town")


@functools.cache
def parts():
    return split_outcomes(read_outcomes(rows(), FEATURES), 10, 0)


def assert_same(first, second):
    jax.tree.map(np.testing.assert_array_equal, first, second)


def test_the_history_is_the_past_users_scaled_outcomes_with_their_contexts():
    study = outcomes(rows().assign(day=1), FEATURES)
    problem, users = study.problem(), WIDE.iloc[parts().past_users]
    assert (problem.spec.outcome, problem.stated, problem.model.per_arm) == ("unit", False, True)
    ages = (users["age"] - users["age"].mean()) / users["age"].std(ddof=0)
    both = parts().training_items, parts().validation_items
    for past, items in zip(problem.trainer.history(), both, strict=True):
        assert past.levels == 11
        assert past.arms == len(items)
        for place, item in enumerate(items):
            paid = ((users[ITEMS[item]] - 1) / 4).dropna()
            contexts = past.contexts[place, : len(paid)]
            found = zip(contexts[:, 1], past.outcomes[place], strict=False)
            expected = zip(ages[paid.index], paid, strict=True)
            np.testing.assert_allclose(sorted(found), sorted(expected), atol=1e-6)
            assert (contexts[:, -1] == 1).all()
            assert past.tallies[place].sum() == pytest.approx(len(paid))
    for told in "least, 1, is 0", "greatest, 5, is 1", "columns: “day”", "categories: “town”":
        assert told in study.about


def test_nothing_of_the_new_users_or_items_reaches_the_history():
    changed, users = WIDE.copy(), parts().new_users
    items = [ITEMS[item] for item in parts().new_items]
    changed[items] = 6 - WIDE[items]
    changed.loc[users, ITEMS] = 6 - WIDE.loc[users, ITEMS]
    changed.loc[users, ["i00", "age", "town"]] = 5, 90, "c"
    before, after = outcomes(rows(), FEATURES), outcomes(rows(changed), FEATURES)
    assert_same(before.history(), after.history())
    np.testing.assert_array_equal(after.environment.rewards, (changed.loc[users, items] - 1) / 4)
    other = outcomes(rows(), FEATURES, split=1)
    assert not np.array_equal(other.history()[0].tallies, before.history()[0].tallies)


def test_regret_is_against_each_users_best_available_item(tmp_path):
    rows().to_csv(tmp_path / "stars.csv", index=False)
    options = {"data": tmp_path / "stars.csv", "features": "i00,town", "runs": 32}
    result = compare("outcomes", agents=["random"], **options)
    cells = result.study.environment.rewards  # a task has all ten new items and all their users
    assert cells.shape == (result.study.horizon, 10)
    expected = (np.nanmax(cells, 1) - np.nanmean(cells, 1)).sum()
    error = float(np.nanvar(cells, 1).sum() / 32) ** 0.5
    assert result.agents["random"].regret.mean() == pytest.approx(expected, abs=5 * error)


def test_zeros_and_ones_are_clicks_and_need_no_features():
    study = outcomes(rows().assign(rating=lambda frame: frame["rating"] > 3))
    assert (study.plan().spec.outcome, study.plan().spec.features) == ("binary", 1)
    assert (study.history()[0].levels, study.unit) == (2, "clicks")


def test_texts_become_attributes_that_the_new_items_do_not_shape(encoder):
    texts = pd.DataFrame({"name": ITEMS, "text": [WORDS[item % 5] for item in range(23)]})
    study = outcomes(rows(), FEATURES, items=texts, encoder=str(encoder))
    past = study.history()[0].attributes
    np.testing.assert_allclose([past.mean(), past.std()], [0, 1], atol=1e-5)
    by_text = dict(zip(parts().training_items % 5, past, strict=True))
    for item, own in zip(parts().new_items, study.environment.attributes, strict=True):
        np.testing.assert_allclose(own, by_text.get(item % 5, own), atol=1e-5)
    texts.loc[parts().new_items, "text"] = ""
    blank = outcomes(rows(), FEATURES, items=texts, encoder=str(encoder))
    assert_same(blank.history(), study.history())
    assert study.environment.attributes.any()
    assert not blank.environment.attributes.any()


def test_a_repeat_finds_the_items_file_or_asks_for_their_frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows().to_csv("stars.csv", index=False)
    (texts := pd.DataFrame({"item": ITEMS, "text": "a"})).to_csv("texts.csv", index=False)
    options = {"data": "stars.csv", "encoder": "none", "agents": ["random"], "runs": 2}
    for name, items in {"file": "texts.csv", "frame": texts}.items():
        settings = compare("outcomes", items=items, **options).settings
        written = {"study": "outcomes", "options": settings["options"]}
        (tmp_path / f"{name}.json").write_text(json.dumps(written, default=str))
    monkeypatch.chdir(tmp_path.parent)
    assert "“text”" in compare(tmp_path / "file.json", agents=["random"], runs=2).study.about
    with pytest.raises(InputError, match="items from memory"):
        compare(tmp_path / "frame.json")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (None, "needs --data"),
        (long(wide(users=40)), "too few users to split: 40"),
        (long(wide(items=19)), "too few items to split.*19 usable"),
        (long(wide(users=5)), "too few users to split: 5"),
        (wide(users=5, items=3), "too few users to split: 5"),
        (long(wide()).assign(user_id=lambda frame: frame.index), "no choice to make"),
    ],
)
def test_a_table_that_cannot_be_split_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        outcomes(frame)


def test_jester_is_split_as_documented(data_folder):
    study = outcomes(data_folder / "jester5k.csv.gz", "j5,j7,j8,j13,j15,j16,j17,j18,j19,j20")
    past, validation = study.history()
    assert (past.contexts.shape, validation.arms) == ((48, 2000, 11), 12)
    assert (study.environment.rewards.shape, study.horizon) == ((2000, 30), 500)
