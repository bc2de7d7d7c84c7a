import numpy as np
import pandas as pd
import pytest

from thompsonlab.data.features import BUCKETS, COMMONEST, Features
from thompsonlab.errors import InputError

SAMPLE = pd.DataFrame({"age": [20, None, 40], "visits": [1, 2, 6], "tone": ["Red", " red", "blue"]})


def test_a_missing_number_is_its_mean_and_sets_a_flag():
    features = Features.of(SAMPLE).with_spare_flags()
    assert features.names == ["age", "visits", "tone=blue", "tone=Red"]
    assert features.flag_names == ["age missing", "visits missing"]
    rows, _ = features.encoded({"age": ["?", 25], "visits": [5, pd.NA], "tone": ["RED", "blue"]})
    assert features.complete(rows).tolist() == [[30, 5, 0, 1, 1, 0], [25, 3, 1, 0, 0, 1]]


def test_an_unknown_category_sets_no_indicator_and_is_counted():
    rows, unknown = Features.of(SAMPLE[["tone"]]).encoded({"tone": ["green", None, "blue"]})
    assert (rows.tolist(), unknown) == ([[0, 0], [0, 0], [1, 0]], {"tone": 2})


def test_a_coded_category_is_matched_whatever_its_type():
    features = Features.of(pd.DataFrame({"zone": pd.Categorical([3, 7, None])}))
    assert features.names == ["zone=(missing)", "zone=3", "zone=7"]
    rows, unknown = features.encoded({"zone": [3, 3.0, " 3", np.nan, "?"]})
    assert (rows.argmax(1).tolist(), unknown) == ([1, 1, 1, 0, 0], {})


def test_rare_categories_among_very_many_are_hashed_the_same_way_everywhere():
    cities = [f"c{n}" for n in (*range(1000), *range(COMMONEST))]
    features = Features.of(pd.DataFrame({"city": cities}))
    assert len(features.names) == COMMONEST + BUCKETS
    rows, unknown = features.encoded({"city": [*cities, "Paris", " PARIS"]})
    assert not unknown
    assert (rows.sum(1) == 1).all()
    assert rows[:, :COMMONEST].sum(0).tolist() == [2] * COMMONEST
    assert rows[:, COMMONEST:].any(0).all()
    # Saved agents rely on a category's bucket never changing.
    assert [features.names[place] for place in rows[-2:].argmax(1)] == ["city=#34"] * 2


def test_digits_as_text_are_categories_unless_a_mark_made_them_text():
    features = Features.of(pd.DataFrame({"postcode": ["01", "02"], "pulse": ["40", "?"]}))
    assert features.names == ["postcode=01", "postcode=02", "pulse"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"age": "old"}, "'age' must hold numbers"),
        ({"age": np.inf}, "'age' must hold finite"),
        ({"age": [1, 2]}, "differ in length"),
        ({"tone": [["red"]]}, "'tone' must hold one category"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(InputError, match=message):
        Features.of(SAMPLE).encoded({"age": 1, "visits": 1, "tone": "red"} | given)
