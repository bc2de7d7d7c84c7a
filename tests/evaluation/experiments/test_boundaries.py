import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thompsonlab as tl
from thompsonlab.evaluation.experiments.boundaries import critical_values


def test_five_even_looks_have_the_published_bounds():
    found = critical_values((0.2, 0.4, 0.6, 0.8, 1.0), 0.05)
    np.testing.assert_allclose(found, [4.877, 3.357, 2.680, 2.290, 2.031], atol=2e-3)


def test_uneven_looks_that_overshoot_spend_the_error_rate():
    rng, runs = np.random.default_rng(0), 100_000
    fractions = np.append(np.sort(rng.random(25)), 1.2)
    steps = rng.normal(size=(runs, 26)) * np.sqrt(np.diff(fractions, prepend=0))
    z = np.abs(steps.cumsum(1)) / np.sqrt(fractions)
    crossed = (z > critical_values(tuple(fractions), 0.05)).any(1).mean()
    assert crossed == pytest.approx(0.05, abs=4.5 * np.sqrt(0.05 * 0.95 / runs))


def test_a_planned_end_needs_little_more_than_the_textbook():
    shape = {"methods": "even", "runs": 4000}
    end = tl.plan(0.03, 0.1, 10_000, days=20, **shape).summary()["planned_end"]
    assert end["visitors"] <= 1.15 * 106_400
    own = tl.plan(0.03, 0.1, 10_000, planned_visitors=end["visitors"], **shape).summary()
    assert own["methods"]["even"]["power"] > stats.binom.ppf(1e-5, 4000, 0.8) / 4000
    assert (
        own["methods"]["even"]["false_winners_if_equal"] < stats.binom.isf(1e-5, 4000, 0.05) / 4000
    )


def test_analyze_takes_a_look_a_day_and_stops_at_the_planned_end():
    def after(days, orders):
        table = pd.DataFrame({"date": pd.date_range("2025-03-03", periods=days).repeat(2)})
        table = table.assign(variant=["A", "B"] * days, visitors=10_000, orders=orders * days)
        return tl.analyze(table, planned_visitors=100_000)

    early = after(3, [300, 326])  # z is 1.83, and at the end 2.36, against 2.68 and 2.03
    assert (early.stop, early.visitors_left, early.days_left) == (False, 40_000, 2)
    assert after(5, [300, 326]).winner == "B"
    late = after(20, [300, 320])  # z is 1.82 at the end, and 3.65 by now
    assert (late.stop, late.winner) == (True, None)
    assert late.finding()[0].startswith("Stop: the planned end has come, and there is no winner.")
