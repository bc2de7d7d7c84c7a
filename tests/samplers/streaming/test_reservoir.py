"""The samplers of bounded memory, against a fit to all rows by NumPy in double precision."""

import jax
import numpy as np
import pytest
from scipy.special import expit, logit

import thompsonlab as tl

FEATURES = 4  # and an intercept
SAMPLERS = {
    "reservoir": tl.ReservoirLaplace(tl.GLM()),
    "autoscaled": tl.Autoscaled(per_arm=False),
    "streaming": tl.StreamingLaplace(tl.GLM()),
}


@pytest.fixture(autouse=True)
def double():
    with jax.enable_x64():
        yield


def clicks(rate, rows, trials, seed):
    rng = np.random.default_rng(seed)
    features = np.column_stack([rng.normal(size=(rows, FEATURES)), np.ones(rows)])
    rates = expit(features @ np.r_[rng.normal(size=FEATURES) / 3, logit(rate)])
    return features, rng.binomial(trials, rates).astype(float), np.full(rows, float(trials))


def full_fit(design, rewards, trials, mean, precision):
    """The mode and the covariance."""
    weights = np.array(mean)
    for _ in range(40):
        rates = expit(design @ weights)
        curvature = precision + design.T * (trials * rates * (1 - rates)) @ design
        step = np.linalg.solve(
            curvature, design.T @ (rewards - trials * rates) + precision @ (mean - weights)
        )
        weights += step / max(1, np.abs(step).max())
    assert np.abs(step).max() < 1e-8
    return weights, np.linalg.inv(curvature)


@jax.jit(static_argnums=0)
def fed(name, batches):
    sampler, spec = SAMPLERS[name], tl.Spec(1, FEATURES + 1, 1, 1, context=FEATURES + 1)
    start = sampler.init(jax.random.key(0), spec)
    return jax.lax.scan(lambda state, rows: (sampler.observe(state, rows), None), start, batches)[0]


def errors(name, rate, rows, batch=1, trials=1, seed=0):
    """Over the first 1,000 users' logits: the worst error of a mean, in sds, and of an sd."""
    design, *counts = clicks(rate, rows, trials, seed)
    columns = np.zeros(rows, np.int32), design, *counts
    state = fed(name, tl.Feedback(*(part.reshape(-1, batch, *part.shape[1:]) for part in columns)))
    prior = np.zeros(FEATURES + 1), np.eye(FEATURES + 1)
    if name == "autoscaled":
        design, prior, state = np.asarray(state.design(design[:, :-1])), state.prior, state.fits
    mode, covariance = full_fit(design, *counts, *map(np.asarray, prior))
    if name == "streaming":
        keys = jax.random.split(jax.random.key(0), 20_000)
        draws = jax.vmap(SAMPLERS[name].parameters, (0, None))(keys, state)[:, 0]
        found, root = draws.mean(0), np.linalg.cholesky(np.cov(draws.T))
    else:
        found, root = state.mode[0], state.root[0]
    users = design[:1000]
    sds = np.sqrt((users @ covariance * users).sum(1))
    widths = np.linalg.norm(users @ root, axis=1) / sds
    return float(np.abs(users @ (found - mode) / sds).max()), float(np.abs(widths - 1).max())


@pytest.mark.parametrize("rate", [0.001, 0.5])
@pytest.mark.parametrize(
    "name", ["reservoir", pytest.param("autoscaled", marks=pytest.mark.thorough)]
)
def test_single_rows_stay_near_the_full_fit(name, rate):
    mean, sd = errors(name, rate, 10_000)
    assert mean < 0.25
    assert sd < 0.15


def test_one_gaussian_update_a_row_does_not():
    assert errors("streaming", 0.001, 10_000)[0] > 1


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.0001, 0.01, 0.5])
@pytest.mark.parametrize("name", ["reservoir", "autoscaled"])
@pytest.mark.parametrize(
    ("rows", "batch", "trials"), [(10**6, 1, 1), (10**6, 1000, 1), (10**5, 1, 10**4)]
)
def test_a_million_rows_and_a_billion_trials(name, rate, rows, batch, trials):
    """`-rP` shows the errors."""
    mean, sd = errors(name, rate, rows, batch, trials, seed=1)
    print(
        f"{name} at {rate}, {rows:,} rows of {trials} by {batch}: mean {mean:.3f} sd, sd {sd:.1%}"
    )
    assert mean < 0.25
    assert sd < 0.15


def test_a_family_whose_rows_cannot_be_merged_is_refused():
    with pytest.raises(tl.InputError, match="use Laplace"):
        tl.ReservoirLaplace(tl.GLM(tl.UnknownNoise()))
