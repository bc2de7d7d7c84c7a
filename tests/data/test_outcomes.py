import numpy as np
import pandas as pd
import pytest

from tests.outcome_tables import long, wide
from thompsonlab.data import outcomes
from thompsonlab.data.outcomes import read_outcomes
from thompsonlab.errors import InputError

WIDE = wide(60, 5)
LONG = long(WIDE)
ITEMS = ["i01", "i02", "i03", "i04"]


def test_wide_and_long_tables_give_the_same_cells_and_contexts(tmp_path):
    frame = WIDE.assign(age=np.arange(60) % 7 + 20.0, town=["a", "b", None] * 20)
    rows = long(frame, "age", "town").rename(columns={"user_id": "who", "rating": "stars"})
    rows.to_csv(tmp_path / "long.csv", index=False)
    for read in (
        read_outcomes(frame[::-1], "i00, age,town"),
        read_outcomes(tmp_path / "long.csv", ["i00", "age", "town"], user="who", reward="stars"),
    ):
        assert list(read.rewards) == ITEMS
        assert not read.ignored
        np.testing.assert_array_equal(read.rewards, frame[ITEMS])
        np.testing.assert_array_equal(read.context[["i00", "age"]], frame[["i00", "age"]])
        assert (read.context["town"] == "b").tolist() == [False, True, False] * 20


def test_ids_text_and_empty_columns_are_named_and_are_never_items():
    numbers = np.random.default_rng(0).permutation(60)
    others = {"panel_id": numbers % 4, "respondent": numbers, "note": "hello", "empty": np.nan}
    read = read_outcomes(WIDE.assign(user_id=numbers % 60 / 10, **others))
    assert list(read.rewards) == ["i00", *ITEMS]
    assert read.ignored == tuple(others)


def test_repeats_rare_items_and_idle_users_are_left_out_and_counted():
    extra = pd.DataFrame({"user_id": ["u0000", "idle"], "item": "rare", "rating": [3, None]})
    read = read_outcomes(pd.concat([LONG, LONG[:3].assign(rating=2.5), extra]).assign(day=1))
    np.testing.assert_array_equal(read.rewards, WIDE[["i00", *ITEMS]])
    assert read.ignored == ("day",)
    for told in "20 outcomes: 1 (“rare”)", "usable outcome: 1.", "user and item: 3.":
        assert told in " ".join(read.notes)


def test_a_large_table_keeps_its_fullest_items_and_a_sample_of_users(monkeypatch):
    monkeypatch.setattr(outcomes, "MOST_ITEMS", 2)
    monkeypatch.setattr(outcomes, "MOST_USERS", 30)
    read, cells = read_outcomes(LONG), WIDE.set_index("user_id")
    assert read.rewards.shape == (30, 2)
    assert sorted(cells.count()[read.rewards.columns]) == sorted(cells.count())[-2:]
    np.testing.assert_array_equal(read.rewards, cells.loc[read.rewards.index, read.rewards.columns])


def test_an_item_that_nobody_clicked_is_kept():
    clicks = (WIDE[ITEMS] > 3).assign(dull=False).replace({True: "yes", False: "no"})
    assert read_outcomes(clicks).rewards.sum().to_dict() == {"dull": 0, **(WIDE[ITEMS] > 3).sum()}


def test_texts_come_from_a_second_table_or_a_column_but_never_from_reviews():
    items = pd.DataFrame({"year": 1, "text": ["b", "a", "z"], "joke": ["i01", "i00", "other"]})
    read = read_outcomes(WIDE, items=items)
    assert (read.texts.tolist(), read.ignored) == (["a", "b", "", "", ""], ("year",))
    read = read_outcomes(LONG.assign(title=LONG["item"].str.upper()))
    assert (read.texts["i03"], read.ignored) == ("I03", ())
    read = read_outcomes(LONG.assign(text=LONG["rating"]))
    assert (read.texts, read.ignored) == (None, ("text",))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (WIDE, {"features": "i00,nope"}, "no column 'nope'.*--features"),
        (LONG, {"features": "nope"}, "'nope' is neither a column"),
        (WIDE.assign(age=3), {"features": "age"}, "'age' is constant"),
        (WIDE.assign(i02=3), {}, "'i02' is constant"),
        (LONG.assign(rating=1), {}, "rewards are constant"),
        (WIDE, {"features": "user_id"}, "two roles"),
        (LONG, {"features": "rating"}, "two roles"),
        (WIDE.assign(name=WIDE["user_id"]), {"features": "name"}, "like an identifier"),
        (LONG.assign(mood=LONG["rating"]), {"features": "mood"}, "differs from this user's"),
        (LONG.assign(said=LONG["rating"]), {"text": "said"}, "differs from this item's"),
        (LONG.rename(columns={"item": "book"}), {}, "earlier row too.*--arm"),
        (LONG.rename(columns={"user_id": "who"}), {}, "name one with --user"),
        (WIDE.assign(age=np.arange(60) % 40 + 18), {}, "'age' runs from 18 to 57"),
        (WIDE.fillna(99), {}, "reward of 99.*from 1 to 5"),
        (WIDE.fillna({"i01": 98, "i02": 99}), {}, "reward of 98.*from 1 to 5"),
        (WIDE.fillna(-9), {}, "reward of -9.*from 1 to 5"),
        (WIDE, {"text": "i00"}, "--items"),
        (WIDE, {"items": pd.DataFrame({"id": [1], "text": "a"})}, "holds the items' ids"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(frame, options, message):
    with pytest.raises(InputError, match=message):
        read_outcomes(frame, **options)
