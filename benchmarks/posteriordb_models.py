"""Ten posteriors of posteriordb (Magnusson and others, BSD-3), as NumPyro models.

Each takes the database's own data by name. Nothing is rescaled.
"""

import functools
import gzip
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import deterministic, factor, sample
from numpyro.distributions import constraints


def flat(name, support=constraints.real, shape=()):
    return sample(name, dist.ImproperUniform(support, (), shape))


def autoregression(K, y, **_):
    lags = np.column_stack([y[K - lag : len(y) - lag] for lag in range(1, K + 1)])
    alpha, beta = (
        sample("alpha", dist.Normal(0, 10)),
        sample("beta", dist.Normal(0, 10).expand([K])),
    )
    sample("y", dist.Normal(alpha + lags @ beta, sample("sigma", dist.HalfCauchy(2.5))), obs=y[K:])


def arma(y, **_):
    mu = sample("mu", dist.Normal(0, 10))
    phi, theta = sample("phi", dist.Normal(0, 2)), sample("theta", dist.Normal(0, 2))
    surprises = y - mu - phi * jnp.append(mu, y[:-1])
    _, errors = jax.lax.scan(lambda last, now: (now - theta * last,) * 2, jnp.zeros(()), surprises)
    factor("y", dist.Normal(0, sample("sigma", dist.HalfCauchy(2.5))).log_prob(errors))


def diamonds(X, Y, **_):
    centred = X[:, 1:] - X[:, 1:].mean(0)
    slopes = sample("b", dist.Normal().expand([centred.shape[1]]))
    level = sample("Intercept", dist.StudentT(3, 8, 10))
    sigma = sample("sigma", dist.FoldedDistribution(dist.StudentT(3, 0, 10)))
    sample("Y", dist.Normal(level + centred @ slopes, sigma), obs=Y)


def eight_schools(y, sigma, **_):
    offsets = sample("theta_trans", dist.Normal().expand([len(y)]))
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    sample("y", dist.Normal(deterministic("theta", mu + tau * offsets), sigma), obs=y)


def garch(y, sigma1, **_):
    mu, alpha0 = flat("mu"), flat("alpha0", constraints.positive)
    alpha1 = flat("alpha1", constraints.unit_interval)
    beta1 = flat("beta1", constraints.interval(0, 1 - alpha1))
    first, shocks = jnp.full((), sigma1**2), alpha0 + alpha1 * (y[:-1] - mu) ** 2
    _, later = jax.lax.scan(lambda last, shock: (shock + beta1 * last,) * 2, first, shocks)
    sample("y", dist.Normal(mu, jnp.sqrt(jnp.append(first, later))), obs=y)


def gaussian_process(x, k, **_):
    rho, alpha = sample("rho", dist.Gamma(25, 4)), sample("alpha", dist.HalfNormal(2))
    covariance = alpha**2 * jnp.exp(-(((x - x[:, None]) / rho) ** 2) / 2) + 1e-10 * np.eye(len(x))
    white = sample("f_tilde", dist.Normal().expand([len(x)]))
    f = deterministic("f", jnp.linalg.cholesky(covariance) @ white)
    sample("k", dist.Poisson(jnp.exp(f)), obs=k)


def hidden_markov(y, **_):
    moves = jnp.stack([sample(name, dist.Dirichlet(np.ones(2))) for name in ("theta1", "theta2")])
    mu = flat("mu", constraints.positive_ordered_vector, (2,))
    factor("mu_prior", dist.Normal(np.array([3.0, 10.0]), 1).log_prob(mu).sum())
    emitted = dist.Normal(mu, 1).log_prob(y[:, None])

    def forward(before, now):
        return jax.nn.logsumexp(before[:, None] + jnp.log(moves), 0) + now, None

    factor("y", jax.nn.logsumexp(jax.lax.scan(forward, emitted[0], emitted[1:])[0]))


def kid_scores(kid_score, mom_hs, mom_iq, **_):
    design = np.column_stack([np.ones(len(mom_iq)), mom_hs, mom_iq, mom_hs * mom_iq])
    means = design @ flat("beta", shape=(4,))
    sample("score", dist.Normal(means, sample("sigma", dist.HalfCauchy(2.5))), obs=kid_score)


def gaussian_mixture(y, **_):
    mu = flat("mu", constraints.ordered_vector, (2,))
    factor("mu_prior", dist.Normal(0, 2).log_prob(mu).sum())
    sigma, theta = sample("sigma", dist.HalfNormal(2).expand([2])), sample("theta", dist.Beta(5, 5))
    first, second = (dist.Normal(mu[part], sigma[part]).log_prob(y) for part in (0, 1))
    factor("y", jnp.logaddexp(jnp.log(theta) + first, jnp.log1p(-theta) + second))


def correlated_regression(X, y, **_):
    beta = sample("beta", dist.Normal(0, 10).expand([X.shape[1]]))
    sample("y", dist.Normal(X @ beta, sample("sigma", dist.HalfNormal(10))), obs=y)


MODELS = {
    "arK-arK": autoregression,
    "arma-arma11": arma,
    "diamonds-diamonds": diamonds,
    "eight_schools-eight_schools_noncentered": eight_schools,
    "garch-garch11": garch,
    "gp_pois_regr-gp_pois_regr": gaussian_process,
    "hmm_example-hmm_example": hidden_markov,
    "kidiq-kidscore_interaction": kid_scores,
    "low_dim_gauss_mix-low_dim_gauss_mix": gaussian_mixture,
    "sblrc-blr": correlated_regression,
}


def load(folder, name):
    """The model with its data bound, and Stan's summary of each element, counted from 0."""
    entry = json.loads(gzip.decompress((folder / "posteriordb" / f"{name}.json.gz").read_bytes()))
    data = {key: np.array(v) if isinstance(v, list) else v for key, v in entry["data"].items()}
    stan = {
        re.sub(r"\[(\d+)", lambda found: f"[{int(found[1]) - 1}", key): summary
        for key, summary in entry["reference"].items()
    }
    return functools.partial(MODELS[name], **data), stan


def errors(result, sampler, stan):
    """The largest error of a mean, in Stan's sds, and of an sd, as a share."""
    posterior, worst = result.to_arviz(sampler).posterior, np.zeros(2)
    for element, summary in stan.items():
        name, _, place = element.partition("[")
        draws = (
            posterior[name].to_numpy()[..., int(place[:-1])]
            if place
            else posterior[name].to_numpy()
        )
        gaps = draws.mean() - summary["mean"], draws.std() - summary["sd"]
        worst = np.maximum(worst, np.abs(gaps) / summary["sd"])
    return worst
