import itertools

import jax
import numpy as np
import pytest

import thompsonlab as tl

DRAWS = np.random.default_rng(0).normal([0.0, 0.3, -0.4, 9], [1.0, 0.05, 2, 1], (4000, 4))
AVAILABLE = np.array([True, True, True, False])
BEST = DRAWS[:, :3].argmax(1)
WINS = np.bincount(BEST) / len(BEST)


def shares(agent, draws=DRAWS):
    return np.asarray(jax.jit(lambda: agent.shares(draws * AVAILABLE, AVAILABLE))())


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_no_mixture_has_a_lower_information_ratio(unit):
    means = DRAWS[:, :3].mean(0)
    regret = DRAWS[:, :3].max(1).mean() - means
    information = sum(WINS[b] * (DRAWS[b == BEST, :3].mean(0) - means) ** 2 for b in range(3))
    grid = np.array([p for p in itertools.product(range(41), repeat=3) if sum(p) == 40]) / 40
    found = shares(tl.InformationDirected(tl.ConjugateBeta()), unit * DRAWS)
    assert (found.sum(), found[3]) == (pytest.approx(1), 0)
    least = ((grid @ regret) ** 2 / (grid @ information)).min()
    assert (found[:3] @ regret) ** 2 / (found[:3] @ information) <= 1.001 * least


def test_top_two_gives_the_shares_of_drawing_again_until_another_arm_wins():
    challenger = sum(
        WINS[a] * np.where(np.arange(3) == a, 0, WINS) / (1 - WINS[a]) for a in range(3)
    )
    found = shares(tl.TopTwo(tl.ConjugateBeta(), leader=0.7))
    np.testing.assert_allclose(found, [*(0.7 * WINS + 0.3 * challenger), 0], rtol=1e-4)
    np.testing.assert_allclose(
        shares(tl.TopTwo(tl.ConjugateBeta()), DRAWS + np.array([99, 50, 0, 0])), [0.5, 0.5, 0, 0]
    )
