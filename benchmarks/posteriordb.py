"""Audits of ten outside posteriors, and the recommended sampler's speed beside two rivals.

python benchmarks/posteriordb.py [NAME ...]     # needs nutpie, and THOMPSONLAB_DATA

Everything runs on one core in double precision. Times include warm-up, and leave out compiling.
Each rival runs one chain from within the posterior, so that it warms up once and cannot get lost.
"""

import os
import sys
import time
from pathlib import Path

if hasattr(os, "sched_setaffinity"):  # before JAX counts the processors
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import numpy as np
import nutpie
from numpyro.infer.hmc import hmc
from posteriordb_models import MODELS, errors, load
from posteriordb_pymc import stated

import thompsonlab as tl
from thompsonlab.evaluation.quality.mixing import mixing

DRAWS, WARM_UP = 4000, 400


def rates(values, seconds, gradients):
    """The smallest bulk ESS of one chain's (draws, any), a second and a gradient."""
    ess = mixing(values.reshape(4, -1, values.shape[-1])).ess_bulk.min()
    return ess / seconds, ess / gradients


def numpyro_nuts(problem):
    def chain(key):
        begin, move = hmc(lambda at: -problem.model.log_density(at), algo="NUTS")
        state = begin(problem.model.peak, WARM_UP, dense_mass=True, rng_key=key)
        kept = jax.lax.scan(
            lambda at, _: (move(at), (at.z, at.num_steps)), state, length=WARM_UP + DRAWS
        )
        return [part[WARM_UP:] for part in kept[1]]

    with jax.enable_x64():
        compiled = jax.jit(chain).lower(key := jax.random.key(0)).compile()
        began = time.perf_counter()
        draws, steps = jax.device_get(compiled(key))
        seconds = time.perf_counter() - began
        return rates(problem.quantities(draws), seconds, steps.sum())


def pymc_nutpie(bound, result):
    """The faster of its diagonal and low-rank metrics."""
    model, mode = stated(bound), result.to_arviz("reference").posterior.median(("chain", "draw"))
    start = {rv.name: mode[rv.name].to_numpy() for rv in model.free_RVs}
    start |= {
        name: start[name] / start[name].sum() for name in start if name in ("theta1", "theta2")
    }
    compiled = nutpie.compile_pymc_model(model, initial_points=start, jitter_rvs=set())
    settings, found = {"chains": 1, "cores": 1, "seed": 0, "progress_bar": False}, []
    nutpie.sample(compiled, draws=1, tune=1, **settings)  # its first call loads libraries
    for low_rank in (True, False)[: 1 if "diamonds" in bound.func.__name__ else 2]:
        began = time.perf_counter()
        trace = nutpie.sample(
            compiled, draws=DRAWS, tune=WARM_UP, low_rank_modified_mass_matrix=low_rank, **settings
        )
        seconds = time.perf_counter() - began
        values = np.hstack([trace.posterior[name].to_numpy().reshape(DRAWS, -1) for name in start])
        found.append(rates(values, seconds, trace.sample_stats["n_steps"].to_numpy().sum()))
    return max(found)


def main(folder, names):
    print(
        "posterior | reference's errors | ours | ESS a second and a gradient: ours, NumPyro, nutpie"
    )
    ratios = []
    for name in names:
        bound, stan = load(folder, name)
        result = tl.audit(bound, samplers=["laplace-hmc", "dense-nuts"])
        figures = result.figures(result.recommended)
        ours = figures["ess_per_second"], figures["ess_per_gradient"]
        rivals = numpyro_nuts(result.problem), pymc_nutpie(bound, result)
        ratios.append(ours[0] / max(rivals)[0])
        cells = [name, "{:.3f} sd, {:.1%}".format(*errors(result, "reference", stan))]
        cells += [result.recommended, *("{:,.0f}, {:.3f}".format(*r) for r in (ours, *rivals))]
        print(*cells, f"{ratios[-1]:.2f}", sep=" | ", flush=True)
    print(f"Over the faster rival: {np.exp(np.log(ratios).mean()):.2f} times in geometric mean")


if __name__ == "__main__":
    main(Path(os.environ["THOMPSONLAB_DATA"]), sys.argv[1:] or MODELS)
