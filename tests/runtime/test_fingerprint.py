import jax.numpy as jnp

from thompsonlab.agents.thompson import Thompson
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.fingerprint import fingerprint
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.approximate.laplace import Laplace
from thompsonlab.samplers.gibbs.logistic import PGGibbs


def things():
    return [
        Thompson(PGGibbs(GLM())),
        Thompson(PGGibbs(GLM()), 0.5),
        Thompson(PGGibbs(GLM(), 99)),
        Thompson(PGGibbs(GLM(per_arm=True))),
        Thompson(PGGibbs(GLM(prior=GaussianPrior(sd=2)))),
        Thompson(Laplace(GLM())),
        *(root_key(seed, "test") for seed in range(2)),
        *(jnp.zeros(5000).at[2500].set(value) for value in range(2)),
    ]


def test_equal_things_digest_alike_and_any_difference_shows():
    digests = [fingerprint(thing) for thing in things()]
    assert digests == [fingerprint(thing) for thing in things()]
    assert len(set(digests) - {None}) == len(digests)


def test_code_from_outside_has_no_digest():
    assert fingerprint(things) is None
    assert fingerprint(lambda: 0) is None
