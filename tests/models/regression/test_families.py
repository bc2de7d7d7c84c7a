"""What a family says of itself, against SciPy."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import thompsonlab as tl
from thompsonlab.models.regression.links import inverted

AT, TRIALS, REWARDS = np.array([-1.5, 0.3, 1.0]), np.array([1.0, 4, 9]), np.array([0.0, 3, 5])
TOTALS = {
    "logit": (tl.Bernoulli(), lambda mean, n: stats.binom(n, mean)),
    "probit": (tl.Bernoulli(tl.Probit()), lambda mean, n: stats.binom(n, mean)),
    "log": (tl.Poisson(), lambda mean, n: stats.poisson(n * mean)),
    "softplus": (tl.Poisson(tl.Softplus()), lambda mean, n: stats.poisson(n * mean)),
    "identity": (tl.Gaussian(0.7), lambda mean, n: stats.norm(n * mean, 0.7 * np.sqrt(n))),
}


@pytest.mark.parametrize("name", TOTALS)
def test_its_density_variance_and_link_are_right(name):
    (family, law), rows = TOTALS[name], tl.Feedback(np.zeros(3, int), AT[:, None], REWARDS, TRIALS)
    mean = np.asarray(family.mean(jnp.asarray(AT)), float)
    total = law(mean, TRIALS)
    wanted = (total.logpdf if name == "identity" else total.logpmf)(REWARDS)
    assert np.asarray(family.log_density(jnp.asarray(AT), rows)) == pytest.approx(wanted, abs=1e-4)
    assert family.variance(mean) == pytest.approx(law(mean, 1).var())
    assert np.asarray(family.predictor_at(jnp.asarray(mean))) == pytest.approx(AT, abs=1e-4)
    assert family.noise_scale == (0.7 if name == "identity" else None)


def test_any_monotone_mean_is_inverted():
    for sign in (1, -1):
        found = inverted(lambda at, sign=sign: jnp.exp(sign * at), jnp.exp(AT))
        assert np.asarray(found) == pytest.approx(sign * AT, abs=1e-4)
    assert tl.Categorical([0, 1]).predictor_at(0.5) is None
