"""A centred model of pooled click rates, and its posterior by quadrature."""

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import signal, special, stats


def centred(arm, reward, arms):
    mu, tau = numpyro.sample("mu", dist.Normal(-1, 1)), numpyro.sample("tau", dist.HalfNormal(0.5))
    with numpyro.plate("arms", arms):
        theta = numpyro.sample("theta", dist.Normal(mu, tau))
    numpyro.sample("click", dist.Bernoulli(logits=theta[arm]), obs=reward)


def exact_intervals(clicks, trials):
    """(arms, 2) Each rate's 90% interval, on an even grid of logits that μ and each θ share."""
    logits, taus = np.linspace(-8, 6, 7001), (np.arange(100) + 0.5) / 50
    fits = np.outer(clicks, logits) - np.outer(trials, np.logaddexp(0, logits))
    fits, total = np.exp(fits - fits.max(1, keepdims=True)), 0

    def blurred(rows, tau):
        kernel = stats.norm.pdf(logits + 1, 0, tau)[None]
        return signal.fftconvolve(rows, kernel / kernel.sum(), "same", axes=1).clip(1e-300)

    for tau in taus:
        given_mu = blurred(fits, tau)
        others = np.exp(np.log(given_mu).sum(0) - np.log(given_mu)) * stats.norm.pdf(logits, -1)
        total += stats.halfnorm.pdf(tau, scale=0.5) * fits * blurred(others, tau)
    shares = total.cumsum(1) / total.sum(1, keepdims=True)
    return special.expit([np.interp([0.05, 0.95], each, logits + 0.001) for each in shares])
