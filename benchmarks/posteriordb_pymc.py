"""The same ten posteriors in PyMC, for nutpie."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

ORDERED = pm.distributions.transforms.ordered


def autoregression(K, y, **_):
    lags = np.column_stack([y[K - lag : len(y) - lag] for lag in range(1, K + 1)])
    means = pm.Normal("alpha", 0, 10) + lags @ pm.Normal("beta", 0, 10, shape=K)
    pm.Normal("y", means, pm.HalfCauchy("sigma", 2.5), observed=y[K:])


def recurrence(inputs, first, factor):
    """Each output is its input plus `factor` times the output before."""
    steps = {"sequences": inputs, "outputs_info": pt.as_tensor(np.float64(first))}
    return pytensor.scan(lambda now, last, by: now + by * last, non_sequences=factor, **steps)[0]


def arma(y, **_):
    mu, phi, theta = pm.Normal("mu", 0, 10), pm.Normal("phi", 0, 2), pm.Normal("theta", 0, 2)
    errors = recurrence(y - mu - phi * pt.concatenate([mu[None], y[:-1]]), 0, -theta)
    pm.Potential("y", pm.logp(pm.Normal.dist(0, pm.HalfCauchy("sigma", 2.5)), errors))


def diamonds(X, Y, **_):
    centred = X[:, 1:] - X[:, 1:].mean(0)
    slopes = pm.Normal("b", shape=centred.shape[1])
    means = centred @ slopes + pm.StudentT("Intercept", nu=3, mu=8, sigma=10)
    pm.Normal("Y", means, pm.HalfStudentT("sigma", nu=3, sigma=10), observed=Y)


def eight_schools(y, sigma, **_):
    offsets, mu = pm.Normal("theta_trans", shape=len(y)), pm.Normal("mu", 0, 5)
    pm.Normal("y", mu + pm.HalfCauchy("tau", 5) * offsets, sigma, observed=y)


def garch(y, sigma1, **_):
    mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Beta("alpha1", 1, 2)
    beta1 = pm.Uniform("beta1", 0, 1 - alpha1)  # with that Beta, flat on the triangle
    later = recurrence(alpha0 + alpha1 * (y[:-1] - mu) ** 2, sigma1**2, beta1)
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([[sigma1**2], later])), observed=y)


def gaussian_process(x, k, **_):
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    covariance = alpha**2 * pt.exp(-(((x - x[:, None]) / rho) ** 2) / 2) + 1e-10 * np.eye(len(x))
    f = pt.linalg.cholesky(covariance, on_error="nan") @ pm.Normal("f_tilde", shape=len(x))
    pm.Poisson("k", pt.exp(f), observed=k)


def hidden_markov(y, **_):
    moves = pt.stack([pm.Dirichlet(name, np.ones(2)) for name in ("theta1", "theta2")])
    mu = pm.Normal("mu", [3, 10], transform=ORDERED)  # its bound at 0 is over 10 sds away
    emitted = pm.logp(pm.Normal.dist(mu), y[:, None])
    passed, _ = pytensor.scan(
        lambda now, before, log_moves: pt.logsumexp(before[:, None] + log_moves, 0) + now,
        emitted[1:],
        emitted[0],
        pt.log(moves),
    )
    pm.Potential("y", pt.logsumexp(passed[-1]))


def kid_scores(kid_score, mom_hs, mom_iq, **_):
    design = np.column_stack([np.ones(len(mom_iq)), mom_hs, mom_iq, mom_hs * mom_iq])
    means = design @ pm.Flat("beta", shape=4)
    pm.Normal("score", means, pm.HalfCauchy("sigma", 2.5), observed=kid_score)


def gaussian_mixture(y, **_):
    mu = pm.Normal("mu", 0, 2, shape=2, transform=ORDERED, initval=[-1, 1])
    sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
    first, second = (pm.logp(pm.Normal.dist(mu[part], sigma[part]), y) for part in (0, 1))
    pm.Potential("y", pt.logaddexp(pt.log(theta) + first, pt.log1p(-theta) + second))


def correlated_regression(X, y, **_):
    means = X @ pm.Normal("beta", 0, 10, shape=X.shape[1])
    pm.Normal("y", means, pm.HalfNormal("sigma", 10), observed=y)


def stated(bound):
    """The PyMC model of the same name and data as this bound NumPyro one."""
    with pm.Model() as model:
        globals()[bound.func.__name__](**bound.keywords)
    return model
