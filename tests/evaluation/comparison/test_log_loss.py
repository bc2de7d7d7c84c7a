import numpy as np
import pytest
import scipy

from thompsonlab.evaluation.comparison.log_loss import OutcomeSets

TASKS, DRAWS = 400, 250


def gap(held_out, draws, baseline):
    """The mean excess joint and marginal loss, and their standard errors."""
    gaps = np.subtract(held_out.losses(draws), held_out.losses(baseline))
    return gaps.mean(1), gaps.std(1) / TASKS**0.5


@pytest.mark.parametrize("outcome", ["binary", "count", "real"])
def test_exact_draws_have_no_excess_and_too_narrow_ones_lose_in_the_joint_loss(outcome):
    rng = np.random.default_rng(0)
    link = {"binary": scipy.special.expit, "count": np.exp, "real": lambda x: x}[outcome]

    def means(draws, width=1.0):
        weights = width * rng.normal(size=(TASKS, draws, 1, 2))
        return link(weights * np.array([1, 0.9, 0.8, 1.1])[:, None])

    truth = means(1)[:, 0]
    held_out = OutcomeSets.dyadic(truth, rng.normal(truth), outcome, rng)
    exact = means(DRAWS)
    again, error = gap(held_out, means(DRAWS), exact)
    assert (abs(again) < 4.5 * error).all()
    (half, _), (error, _) = gap(held_out, means(DRAWS, 0.5), exact)
    (mode, marginal), _ = gap(held_out, means(1, 0), exact)
    assert mode > half > 3 * error
    assert mode > 10 * marginal or outcome != "binary"


def test_the_losses_of_a_uniform_prior_are_those_of_the_beta_binomial():
    clicks = np.array([1, 0, 0, 1, 0, 0, 0, 1, 0, 0.0]).reshape(1, 10, 1)
    rates = np.tile(((np.arange(2000) + 0.5) / 2000)[None, :, None, None], (1, 1, 10, 1))
    joint, marginal = OutcomeSets.observed(clicks, "binary").losses(rates)
    assert joint == pytest.approx(-scipy.special.betaln(4, 8), abs=1e-4)
    assert marginal == pytest.approx(np.log(2), abs=1e-4)


@pytest.mark.parametrize("outcome", ["count", "real"])
def test_one_draw_scores_its_own_density_and_an_unavailable_arm_counts_for_nothing(outcome):
    rewards = np.array([[1, 4, 0, 2, 2, 3, 1, 0, 5, 2.0], [np.nan] * 10]).T[None]
    held_out, paid = OutcomeSets.observed(rewards, outcome), rewards[0, :, 0]
    density = scipy.stats.poisson(2).logpmf(paid)
    if outcome == "real":
        density = scipy.stats.norm(2, paid.std(ddof=1)).logpdf(paid)
    joint, marginal = held_out.losses(np.full((1, 1, 10, 2), 2.0))
    assert (joint[0], marginal[0]) == pytest.approx((-density.sum(), -density.mean()))
