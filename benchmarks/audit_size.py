"""The time and peak memory of an audit of a centred hierarchy with so many parameters.

python benchmarks/audit_size.py 10000

Each group has one estimate of its effect, with a standard error between 0.1 and 10. The exact
posterior follows by quadrature over the spread.
"""

import resource
import sys
import time

import numpy as np
import numpyro.distributions as dist
from numpyro import sample

import thompsonlab as tl

rng, groups = np.random.default_rng(0), int(sys.argv[1]) - 2
errors = 10 ** rng.uniform(-1, 1, groups)
estimates = rng.normal(rng.normal(1, 0.5, groups), errors)


def pooled():
    level, spread = sample("level", dist.Normal(0, 5)), sample("spread", dist.HalfNormal())
    effects = sample("effects", dist.Normal(level, spread).expand([groups]))
    sample("estimates", dist.Normal(effects, errors), obs=estimates)


def exact_means():
    spreads = np.linspace(0.01, 1.5, 600)[:, None]
    weights = 1 / (spreads**2 + errors**2)
    precision, pull = 1 / 25 + weights.sum(1), weights @ estimates
    fit = np.log(weights).sum(1) - weights @ estimates**2 + pull**2 / precision - np.log(precision)
    chances = np.exp((fit - fit.max() - spreads[:, 0] ** 2) / 2)
    levels = (pull / precision)[:, None]
    effects = levels + spreads**2 * weights * (estimates - levels)
    return chances @ np.hstack([levels, spreads, effects]) / chances.sum()


print(result := tl.audit(pooled, samplers=["nuts"]))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB
print(f"{time.process_time():.0f} processor seconds, and at most {peak:.1f} GiB")
summary, exact = result.summary(), exact_means()
for name, found in (("reference", summary["reference"]), ("nuts", summary["samplers"]["nuts"])):
    print(
        f"{name}: largest error of a mean {np.max(abs(found['mean'] - exact) / found['sd']):.3f} sd"
    )
