"""Hard posteriors as their authors wrote them: seven of posteriordb's, and two classics."""

import functools
import gzip
import json

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import sample

SCHOOLS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
STEPS_A_YEAR = 4  # of the Runge-Kutta method


def eight_schools():
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    theta = sample("theta", dist.Normal(mu, tau).expand([8]))
    sample("y", dist.Normal(theta, SCHOOLS[1]), obs=SCHOOLS[0])


def funnel():
    sample("x", dist.Normal(0, jnp.exp(sample("v", dist.Normal(0, 3)) / 2)).expand([9]))


def pilots(n_groups, n_scenarios, group_id, scenario_id, y, **_):
    effects = {}
    for name, count in (("a", n_groups), ("b", n_scenarios)):
        level = 10 * sample(f"mu_{name}", dist.Normal())
        spread = sample(f"sigma_{name}", dist.Uniform(0, 100))
        effects[name] = sample(name, dist.Normal(level, spread).expand([count]))
    means = effects["a"][group_id - 1] + effects["b"][scenario_id - 1]
    sample("y", dist.Normal(means, sample("sigma_y", dist.Uniform(0, 100))), obs=y)


def radon(J, county_idx, floor_measure, log_radon, **_):
    effects = {}
    for name in ("alpha", "beta"):
        level = sample(f"mu_{name}", dist.Normal(0, 10))
        spread = sample(f"sigma_{name}", dist.HalfNormal())
        effects[name] = sample(name, dist.Normal(level, spread).expand([J]))[county_idx - 1]
    means = effects["alpha"] + floor_measure * effects["beta"]
    sample("y", dist.Normal(means, sample("sigma_y", dist.HalfNormal())), obs=log_radon)


def seeds(n, N, x1, x2, **_):
    weights = sample("alpha", dist.Normal().expand([4]))
    plates = sample("c", dist.Normal(0, sample("sigma", dist.HalfCauchy())).expand([len(n)]))
    logits = np.column_stack([np.ones(len(n)), x1, x2, x1 * x2]) @ weights + plates - plates.mean()
    sample("n", dist.Binomial(N, logits=logits), obs=n)


def surgical(n, r, **_):
    mu = sample("mu", dist.Normal(0, 1000))
    variance = sample("sigmasq", dist.InverseGamma(0.001, 0.001))
    logits = sample("b", dist.Normal(mu, jnp.sqrt(variance)).expand([len(n)]))
    sample("r", dist.Binomial(n, logits=logits), obs=r)


def lotka_volterra(y_init, y, **_):
    priors = np.array([1, 0.05, 1, 0.05]), np.array([0.5, 0.05, 0.5, 0.05])
    birth, predation, death, growth = sample("theta", dist.TruncatedNormal(*priors, low=0))
    first = jnp.log(sample("z_init", dist.LogNormal(np.log(10), 1).expand([2])))
    sigma, step = sample("sigma", dist.LogNormal(-1, 1).expand([2])), 1 / STEPS_A_YEAR

    def rates(logs):
        prey, predators = jnp.exp(logs)
        return jnp.stack([birth - predation * predators, growth * prey - death])

    def advance(logs, _):
        slopes = [rates(logs)]
        for share in (0.5, 0.5, 1):
            slopes.append(rates(logs + share * step * slopes[-1]))
        return (logs + step / 6 * np.array([1, 2, 2, 1]) @ jnp.stack(slopes),) * 2

    path = jax.lax.scan(advance, first, length=len(y) * STEPS_A_YEAR)[1]
    yearly = jnp.vstack([first, path[STEPS_A_YEAR - 1 :: STEPS_A_YEAR]])
    sample("y", dist.LogNormal(yearly, sigma, validate_args=False), obs=np.vstack([y_init, y]))


def horseshoe(x, y, scale_icept, scale_global, slab_scale, slab_df, **_):
    """Regularised, and non-centred. The data's degrees of freedom are 1."""
    overall = sample("tau", dist.HalfCauchy(2 * scale_global))
    scales = overall * sample("lambda", dist.HalfCauchy().expand([x.shape[1]]))
    slab = slab_scale**2 * sample("caux", dist.InverseGamma(slab_df / 2, slab_df / 2))
    white = sample("z", dist.Normal().expand([x.shape[1]]))
    weights = white * scales / jnp.sqrt(1 + scales**2 / slab)
    logits = sample("beta0", dist.Normal(0, scale_icept)) + x @ weights
    sample("y", dist.Bernoulli(logits=logits), obs=y)


HARD = {  # the function, its file, and the variables that its other form does not centre
    "eight_schools": (eight_schools, None, ["theta"]),
    "funnel": (funnel, None, ["x"]),
    "pilots": (pilots, "pilots-pilots", ["a", "b"]),
    "seeds": (seeds, "seeds_data-seeds_centered_model", ["c"]),
    "surgical": (surgical, "surgical_data-surgical_model", ["b"]),
    "radon_mn": (radon, "radon_mn-radon_variable_intercept_slope_centered", ["alpha", "beta"]),
    "radon_all": (radon, "radon_all-radon_variable_intercept_slope_centered", ["alpha", "beta"]),
    "lotka_volterra": (lotka_volterra, "hudson_lynx_hare-lotka_volterra", []),
    "ovarian": (horseshoe, "ovarian-logistic_regression_rhs", []),
}


def load_hard(folder, name):
    """The model with its data bound, and Stan's summaries if they are published."""
    model, file, _ = HARD[name]
    if file is None:
        return functools.partial(model), None
    path = folder / "posteriordb-hard" / f"{file}.json.gz"
    entry = json.loads(gzip.decompress(path.read_bytes()))
    data = {key: np.array(v) if isinstance(v, list) else v for key, v in entry["data"].items()}
    return functools.partial(model, **data), entry.get("reference")
