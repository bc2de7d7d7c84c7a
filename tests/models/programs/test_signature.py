"""A saved agent is loaded only with the program that it was saved with."""

import functools

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special

import thompsonlab as tl
from thompsonlab.models.programs.signature import require_same_program, signature

SPEC = tl.Spec(arms=2, features=1, horizon=10, capacity=10)


def clicks(arm, reward, trials, arms, name="logit", sd=1000.0, shift=0.0, worth=1.0, extra=0):
    logit = numpyro.sample(name, dist.Normal(0, sd).expand([arms + extra]))[arm] + shift
    numpyro.deterministic("mean", worth * dist.Bernoulli(logits=logit).mean)
    numpyro.sample("clicks", dist.Binomial(trials, logits=logit), obs=reward)


def test_the_numbers_that_files_hold_never_change():
    point = 0.5 * np.sin([1, 2])
    rates = special.expit(point)
    successes, trials = np.array([0, 2]), np.array([1 + 3 + 2, 2 + 1])
    exact = np.r_[-point / 1000**2, successes - trials * rates, rates]
    np.testing.assert_allclose(signature(tl.Program(clicks), SPEC), exact, rtol=1e-6)


def test_an_edit_to_the_prior_the_likelihood_the_mean_or_a_shape_is_refused():
    stored = signature(tl.Program(clicks), SPEC)
    for edit in {"sd": 2000.0}, {"shift": 0.1}, {"worth": 2.0}, {"extra": 1}:
        with pytest.raises(tl.InputError, match="not the one that it was saved with"):
            require_same_program(tl.Program(functools.partial(clicks, **edit)), SPEC, stored)


def test_a_file_opens_with_a_renamed_program_and_not_with_another(tmp_path):
    tl.live(["a", "b"], "laplace-ts", model=clicks).save(path := tmp_path / "agent")
    with pytest.raises(tl.InputError, match="not the one that it was saved with"):
        tl.LiveAgent.load(path, model=functools.partial(clicks, sd=1.0))
    assert tl.LiveAgent.load(path, model=functools.partial(clicks, name="new")).arms == ["a", "b"]
