"""Small logistic posteriors whose moments quadrature knows, for testing any sampler."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, stats
from scipy.special import expit, log_expit

from thompsonlab.models.base import Feedback, Spec

FALSE_ALARM = 1e-4


def feedback(features, rewards, trials=None, arm=None):
    count = len(rewards)
    return Feedback(
        jnp.zeros(count, int) if arm is None else jnp.asarray(arm),
        jnp.asarray(features, float),
        jnp.asarray(rewards, float),
        jnp.ones(count) if trials is None else jnp.asarray(trials, float),
        single=trials is None,
    )


def spec_for(rows, arms=1, **others):
    count, features = rows.features.shape
    return Spec(arms, features, count, count, single=rows.single, **others)


@eqx.filter_jit
def observed(sampler, key, spec, rows):
    return sampler.observe(sampler.init(key, spec), rows)


@eqx.filter_jit
def independent_draws(sampler, key, spec, rows, count):
    """(count, blocks, size) One draw from each of many separate chains."""

    def one(key):
        init_key, step_key, draw_key = jax.random.split(key, 3)
        state, _ = sampler.step(step_key, observed(sampler, init_key, spec, rows))
        return sampler.parameters(draw_key, state)

    return jax.vmap(one)(jax.random.split(key, count))


def logistic_mode(rows, mean, covariance):
    """The mode and the inverse Hessian there, by SciPy."""
    x, s, n = (np.asarray(part, float) for part in (rows.features, rows.rewards, rows.trials))
    precision = np.linalg.inv(covariance)

    def gradient(w):
        return x.T @ (n * expit(x @ w) - s) + precision @ (w - mean)

    def hessian(w):
        return (x.T * n * expit(x @ w) * expit(-x @ w)) @ x + precision

    mode = optimize.root(gradient, np.zeros(len(mean)), jac=hessian, tol=1e-12).x
    return mode, np.linalg.inv(hessian(mode))


def logistic_quadrature(rows, mean, covariance):
    """The posterior's mean and covariance in two dimensions, from a fine grid."""
    x, s, n = (np.asarray(part, float) for part in (rows.features, rows.rewards, rows.trials))
    mode, spread = logistic_mode(rows, mean, covariance)
    axis = np.linspace(-14, 14, 201)
    grid = (
        mode + np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2) @ np.linalg.cholesky(spread).T
    )
    logits = grid @ x.T
    log_density = log_expit(logits) @ s + log_expit(-logits) @ (n - s)
    log_density += stats.multivariate_normal(mean, covariance).logpdf(grid)
    weights = np.exp(log_density - log_density.max())
    return np.average(grid, 0, weights), np.cov(grid.T, aweights=weights, ddof=0)


def moments_p_value(draws, mean, covariance):
    """A Bonferroni p-value for independent draws having these first and second moments.

    Squares are so skewed that a plain t-test at 1e-4 rejects ten times too often, so the statistic
    has Hall's (1992) correction.
    """
    white = np.linalg.solve(np.linalg.cholesky(covariance), (np.asarray(draws, float) - mean).T).T
    second = white[:, :, None] * white[:, None] - np.eye(len(mean))
    errors = np.c_[white, second.reshape(len(white), -1)]
    shift, skew, count = errors.mean(0) / errors.std(0), stats.skew(errors), len(errors)
    shift += skew * shift**2 / 3 + skew**2 * shift**3 / 27 + skew / (6 * count)
    return 2 * stats.norm.sf(np.abs(shift).max() * np.sqrt(count)) * errors.shape[1]
