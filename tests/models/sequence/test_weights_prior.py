import jax
import numpy as np
import pytest
import scipy

from thompsonlab import InputError, PastArms
from thompsonlab.models.regression.moment_matching import matched_click, mean_click_logit
from thompsonlab.models.sequence.weights_prior import WeightsPrior

USERS = np.array([[0.0, 0], [1, 0], [0, 1]])


def history(rng, weights, users, attributes=None, graded=False):
    """Each arm's weights are an intercept and two slopes."""
    contexts = rng.normal(size=(len(weights), users, 2))
    predictors = weights[:, :1] + (contexts * weights[:, None, 1:]).sum(-1)
    if graded:
        paid = rng.normal(predictors, 0.05).clip(0, 1)
        return PastArms.from_sequences(paid, attributes, levels=11, contexts=contexts)
    clicks = rng.random(predictors.shape) < scipy.special.expit(predictors)
    return PastArms.from_sequences(clicks, attributes, contexts=contexts)


def moments(prior, attributes=()):
    """The prior mean and covariance of the intercept and the slopes."""
    rows = np.array(jax.vmap(prior, (None, 0))(np.array(attributes, float), USERS))
    rows[1:] -= rows[0]
    return rows[:, -1], rows[:, :-1] @ rows[:, :-1].T


@pytest.mark.parametrize(("level", "sd", "users"), [(0, 1, 20), (-5.5, 0.8, 400), (0, 4, 200)])
def test_the_prior_of_clicks_is_found_from_short_rare_or_separable_histories(level, sd, users):
    rng = np.random.default_rng(0)
    weights = rng.normal([level, 0, 0], sd, (1500, 3))
    mean, covariance = moments(WeightsPrior(history(rng, weights, users)))
    assert mean == pytest.approx(weights.mean(0), abs=0.15 * sd)
    assert covariance == pytest.approx(np.cov(weights.T), abs=0.25 * sd**2)


def test_attributes_that_matter_move_the_mean_and_those_that_do_not_leave_it_wide():
    rng = np.random.default_rng(1)
    attributes = rng.normal(size=(200, 1))
    weights = rng.normal([0.5, 0, 0], 0.03, (200, 3)) + attributes * [0, 0.04, 0]
    prior = WeightsPrior(history(rng, weights, 100, attributes, graded=True))
    mean, covariance = moments(prior, [2])
    assert mean == pytest.approx([0.5, 0.08, 0], abs=0.02)
    assert np.diag(covariance) ** 0.5 == pytest.approx(0.03, rel=0.25)
    assert float(prior.noise.value[0]) ** 0.5 == pytest.approx(0.05, rel=0.05)
    useless = rng.normal(size=(200, 300))  # enough to fit every past arm exactly
    prior = WeightsPrior(history(rng, weights, 100, useless, graded=True))
    assert np.diag(moments(prior, useless[0])[1]) == pytest.approx(weights.var(0), rel=0.25)


def test_a_history_with_no_contexts_is_refused():
    with pytest.raises(InputError, match="contexts"):
        WeightsPrior(PastArms.from_counts([1, 2], [5, 5]))


@pytest.mark.parametrize(("mean", "variance"), [(0, 1), (1, 3), (-5, 1), (-12, 2), (3, 0.1)])
@pytest.mark.parametrize("click", [0, 1])
def test_the_closed_form_of_a_click_is_near_quadrature(mean, variance, click):
    logits = mean + variance**0.5 * (grid := np.linspace(-9, 9, 2001))
    prior = scipy.special.softmax(-(grid**2) / 2)
    posterior = prior * scipy.special.expit((2 * click - 1) * logits)
    moved = np.average(logits, weights=posterior)
    sd = np.average((logits - moved) ** 2, weights=posterior) ** 0.5
    slope, curvature = matched_click(*np.array([mean, variance, click], float))
    rate = prior @ scipy.special.expit(logits)
    assert mean_click_logit(mean, variance, np) == pytest.approx(
        scipy.special.logit(rate), abs=0.04
    )
    assert mean + variance * slope == pytest.approx(moved, abs=0.05 * sd)
    assert (variance - variance**2 * curvature) ** 0.5 == pytest.approx(sd, rel=0.03)
