import jax
import numpy as np
import pytest

import thompsonlab as tl
from thompsonlab.testing import assert_no_worse

SPEC = tl.Spec(arms=2, features=3, horizon=1, capacity=1)


@pytest.mark.parametrize("kind", [tl.Hierarchical, tl.PooledSegments])
def test_two_arms_weights_share_the_priors_variance_and_differ_by_the_spreads(kind):
    model = kind(prior=tl.GaussianPrior(mean=[0, 1, -2], sd=2), spread=0.2)

    def weights(key):
        return model.variables(model.sample_prior(key, SPEC), SPEC)["weights"]

    drawn = np.asarray(jax.jit(jax.vmap(weights))(jax.random.split(jax.random.key(0), 40_000)))
    np.testing.assert_allclose(drawn.mean((0, 1)), [0, 1, -2], atol=0.06)
    gaps = drawn - drawn.mean(0)
    np.testing.assert_allclose((gaps[:, 0] * gaps[:, 1]).mean(0), 4, rtol=0.05)
    mean_gap = 0.2 * np.exp(0.5) * 2 / np.sqrt(np.pi)  # E spread × E|z − z'|
    np.testing.assert_allclose(np.abs(gaps[:, 0] - gaps[:, 1]).mean(0), mean_gap, rtol=0.06)


def test_a_family_with_more_than_weights_is_refused():
    with pytest.raises(tl.InputError, match="write a Program"):
        tl.Hierarchical(tl.UnknownNoise())


@pytest.mark.slow
def test_pooling_pays_where_arms_rank_alike_and_does_no_harm_elsewhere():
    with pytest.raises(AssertionError, match="The agent lost"):
        assert_no_worse("laplace-hmc-ts", "pooled-ts", "segments", margin=0.2)
    assert_no_worse("pooled-ts", "laplace-hmc-ts", "unlike-segments", margin=0.05)
