import jax
import numpy as np
import pytest
import scipy

from thompsonlab import GLM, Feedback, Spec
from thompsonlab.evaluation.quality.importance import importance_resampled
from thompsonlab.runtime.keys import root_key


def test_each_arm_has_the_moments_that_quadrature_gives():
    clicks, trials = np.array([0.0, 7.0]), np.array([30.0, 9.0])
    rows = Feedback(np.arange(2), np.ones((2, 1)), clicks, trials)
    with jax.enable_x64():
        given = GLM(per_arm=True), Spec(2, 1, 2, 2), rows, root_key(0, "test")
        draws, ess = map(np.asarray, importance_resampled(*given))
    grid = np.linspace(-8, 8, 4001)[:, None]
    density = scipy.stats.binom.pmf(clicks, trials, scipy.special.expit(grid)) * np.exp(
        -(grid**2) / 2
    )
    mean = (density * grid).sum(0) / density.sum(0)
    sd = np.sqrt((density * (grid - mean) ** 2).sum(0) / density.sum(0))
    assert 4000 < ess < len(draws) / 2
    assert (abs(draws.mean(0)[:, 0] - mean) < 4.5 * sd / ess**0.5).all()
    assert draws.std(0)[:, 0] == pytest.approx(sd, rel=4.5 / ess**0.5)
