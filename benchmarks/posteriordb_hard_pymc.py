"""The hard hierarchical posteriors in PyMC, in either form. `effects` states a group's effects."""

import numpy as np
import pymc as pm
from posteriordb_hard_models import SCHOOLS


def eight_schools(effects):
    theta = effects("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
    pm.Normal("y", theta, SCHOOLS[1], observed=SCHOOLS[0])


def funnel(effects):
    effects("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=9)


def pilots(effects, n_groups, n_scenarios, group_id, scenario_id, y, **_):
    a, b = (
        effects(
            name, 10 * pm.Normal(f"mu_{name}"), pm.Uniform(f"sigma_{name}", 0, 100), shape=count
        )
        for name, count in (("a", n_groups), ("b", n_scenarios))
    )
    pm.Normal("y", a[group_id - 1] + b[scenario_id - 1], pm.Uniform("sigma_y", 0, 100), observed=y)


def radon(effects, J, county_idx, floor_measure, log_radon, **_):
    alpha, beta = (
        effects(name, pm.Normal(f"mu_{name}", 0, 10), pm.HalfNormal(f"sigma_{name}"), shape=J)
        for name in ("alpha", "beta")
    )
    means = alpha[county_idx - 1] + floor_measure * beta[county_idx - 1]
    pm.Normal("y", means, pm.HalfNormal("sigma_y"), observed=log_radon)


def seeds(effects, n, N, x1, x2, **_):
    plates = effects("c", 0, pm.HalfCauchy("sigma", 1), shape=len(n))
    fixed = np.column_stack([np.ones(len(n)), x1, x2, x1 * x2]) @ pm.Normal("alpha", shape=4)
    pm.Binomial("n", N, logit_p=fixed + plates - plates.mean(), observed=n)


def surgical(effects, n, r, **_):
    spread = pm.math.sqrt(pm.InverseGamma("sigmasq", 0.001, 0.001))
    logits = effects("b", pm.Normal("mu", 0, 1000), spread, shape=len(n))
    pm.Binomial("r", n, logit_p=logits, observed=r)


def non_centred(name, location, scale, shape):
    return pm.Deterministic(name, location + scale * pm.Normal(f"{name}_offset", shape=shape))


def stated(bound, centred):
    """The PyMC model of the same name and data as this bound NumPyro one."""
    with pm.Model() as model:
        globals()[bound.func.__name__](pm.Normal if centred else non_centred, **bound.keywords)
    return model
