import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from thompsonlab.serving.learning.feedback_rows import REWARDS, SLOT, TRIALS, FeedbackRows, thinned

ROWS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 10**6), st.integers(0, 3)), max_size=30)


@settings(derandomize=True, deadline=None)
@given(ROWS, st.floats(0, 1), st.integers(0, 99))
def test_thinning_keeps_whole_counts_within_one_of_their_share(drawn, keep, seed):
    rows = np.array(
        [(arm, won, won + lost, -1, 0, 0, 0, 7) for arm, lost, won in drawn], float
    ).reshape(-1, 8)
    kept = thinned(rows, keep, "binary", np.random.default_rng(seed))
    assert (kept % 1 == 0).all()
    for arm in range(3):
        before, after = (part[part[:, SLOT] == arm].sum(0) for part in (rows, kept))
        assert abs(after[REWARDS] - keep * before[REWARDS]) <= 1
        assert abs(after[TRIALS] - keep * before[TRIALS]) <= 2


def test_adding_leaves_the_earlier_rows_as_they_were():
    first = FeedbackRows(np.zeros((0, 3)), 0).adding(np.ones((2, 3)))
    first.adding(np.full((1, 3), 9))
    assert first.adding(np.full((1, 3), 2)).rows[:, 0].tolist() == [1, 1, 2]
    assert first.rows[:, 0].tolist() == [1, 1]
