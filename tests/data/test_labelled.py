import numpy as np
import pandas as pd
import pytest

from thompsonlab.data.labelled import read_labelled
from thompsonlab.errors import InputError

FRAME = pd.DataFrame(
    {
        "size": [1.0, 2.0, 3.0, 6.0],
        "fixed": [0.1] * 4,
        "colour": ["red", "blue", "RED", "blue"],
        "Sold": ["yes", "No", "no", "YES"],
    }
)


def test_the_design_matrix():
    data = read_labelled(FRAME, "sold")
    assert data.names == ("size", "fixed", "colour=blue", "colour=red", "intercept")
    np.testing.assert_allclose(
        data.features[:, 0], np.array([-2, -1, 0, 3]) / np.sqrt(3.5), atol=1e-12
    )
    assert data.features[:, 1:].tolist() == [[0, 0, 1, 1], [0, 1, 0, 1]] * 2
    assert (data.rewards.tolist(), data.trials.tolist()) == ([1, 0, 0, 1], [1] * 4)
    assert data.features.dtype == data.rewards.dtype == np.float64


def test_chosen_columns_unscaled_or_none():
    raw = read_labelled(FRAME, "sold", features=["SIZE"], standardize=False)
    assert raw.features.tolist() == [[1, 1], [2, 1], [3, 1], [6, 1]]
    assert read_labelled(FRAME, "sold", features=[]).features.tolist() == [[1]] * 4


def test_a_missing_feature_is_a_value(tmp_path):
    path = tmp_path / "horses.csv"
    path.write_text("pulse,gut,cut,lived\n40,firm,yes,1\n?,?,?,0\n80,,no,1\nNaN,firm,no,0\n")
    names = "pulse", "gut=(missing)", "gut=firm", "cut", "pulse missing", "cut missing", "intercept"
    expected = [
        [40, 0, 1, 1, 0, 0, 1],
        [60, 1, 0, 1 / 3, 1, 1, 1],
        [80, 1, 0, 0, 0, 0, 1],
        [60, 0, 1, 0, 1, 0, 1],
    ]
    for source in (path, pd.read_csv(path), pd.read_csv(path, na_values="?")):
        data = read_labelled(source, "lived", standardize=False)
        assert data.names == names
        np.testing.assert_allclose(data.features, expected)
    np.testing.assert_allclose(
        read_labelled(path, "lived").features[:, 0], [-1, 0, 1, 0], atol=1e-9
    )


def test_a_few_levels_of_numbers_and_words_are_categories():
    cars = pd.DataFrame({"seats": ["2", "4", "more"] * 4, "y": 1})
    assert read_labelled(cars, "y").names == ("seats=2", "seats=4", "seats=more", "intercept")


def test_columns_may_be_named_by_integers():
    data = read_labelled(pd.DataFrame([[1, 5, 7], [0, 6, 8]]), 0, features=[2], standardize=False)
    assert (data.features.tolist(), data.rewards.tolist()) == ([[7, 1], [8, 1]], [1, 0])


def test_other_labels():
    assert read_labelled(FRAME, "colour", positive="red").rewards.tolist() == [1, 0, 1, 0]
    assert read_labelled(FRAME, "size", positive=2).rewards.tolist() == [0, 1, 0, 0]
    assert read_labelled(FRAME, "size", outcome="count").rewards.tolist() == [1, 2, 3, 6]
    assert read_labelled(FRAME, "fixed", outcome="real").rewards.tolist() == [0.1] * 4
    colours = read_labelled(FRAME, "colour", outcome="category")
    assert (colours.classes, colours.rewards.tolist()) == (("blue", "red"), [1, 0, 1, 0])
    counted = read_labelled(FRAME.assign(shown=6), "size", trials="shown")
    assert counted.trials.tolist() == [6] * 4
    assert "shown" not in counted.names


@pytest.mark.parametrize(
    ("frame", "label", "options", "message"),
    [
        (FRAME, "bought", {}, "no column 'bought'.*--reward"),
        (FRAME, "size", {}, "'size', row 2 .* not binary.*--positive"),
        (FRAME, "colour", {"positive": "green"}, "never holds 'green'"),
        (FRAME.assign(n=5), "size", {"trials": "n"}, "'size', row 4 .* more than 'n'"),
        (FRAME.assign(Sold=[1, np.nan, 0, 1]), "sold", {}, "'Sold', row 2 .* missing"),
        (FRAME.assign(size=[1, 2, "big", 3]), "sold", {}, "'size', row 3 .*'big'"),
        (pd.DataFrame({"who": [f"u{i}" for i in range(30)], "y": 1}), "y", {}, "'who'.*identifier"),
        (pd.DataFrame({"user_id": range(30), "y": 1}), "y", {}, "'user_id'.*identifier"),
        (FRAME, "sold", {"features": ["sold"]}, "cannot also be a feature"),
    ],
)
def test_refusals(frame, label, options, message):
    with pytest.raises(InputError, match=message):
        read_labelled(frame, label, **options)
