"""Audits of ten outside posteriors, and the recommended sampler's speed beside two rivals.

python benchmarks/posteriordb.py [NAME ...]     # needs nutpie, and THOMPSONLAB_DATA

Everything runs on one core in double precision. Times are processor seconds, with warm-up and
without compiling. Each rival runs one chain from within the posterior, so that it warms up once and
cannot get lost. If it diverges it is run again at a higher acceptance, as an audit's samplers are,
and only that run is timed. NumPyro is run as JAX compiles it, and with our compiler options.
"""

import functools
import os
import sys
from pathlib import Path

from posteriordb_timing import each_way, timed, timed_audit  # isort: split

import jax
import numpy as np
import nutpie
from numpyro.infer.hmc import hmc
from posteriordb_models import MODELS, errors, load
from posteriordb_pymc import stated

from thompsonlab.evaluation.quality.chains import ACCEPTANCES, MOST_DIVERGED
from thompsonlab.evaluation.quality.mixing import least_bulk_ess

DRAWS, WARM_UP = 4000, 400


def rates(values, seconds, gradients, diverged):
    """The smallest bulk ESS of one chain's (draws, any), a second and a gradient; divergences."""
    ess = least_bulk_ess(values.reshape(4, -1, values.shape[-1]))
    return ess / seconds, ess / gradients, diverged.mean()


def with_care(run):
    """The rates at the first acceptance at which few transitions diverge, or else at the last."""
    for acceptance in (0.8, *ACCEPTANCES):
        if (found := run(acceptance))[2] <= MOST_DIVERGED:
            break
    return found


def numpyro_nuts(problem):
    def chain(key, acceptance):
        begin, move = hmc(lambda at: -problem.model.log_density(at), algo="NUTS")
        settings = {"dense_mass": True, "target_accept_prob": acceptance, "rng_key": key}
        state = begin(problem.model.peak, WARM_UP, **settings)
        kept = jax.lax.scan(
            lambda at, _: (move(at), (at.z, at.num_steps, at.diverging)),
            state,
            length=WARM_UP + DRAWS,
        )
        return [part[WARM_UP:] for part in kept[1]]

    def run(compiled, acceptance):
        (draws, steps, diverged), seconds = timed(compiled, key, acceptance)
        return rates(problem.quantities(np.asarray(draws)), seconds, steps.sum(), diverged)

    with jax.enable_x64():
        lowered = jax.jit(chain).lower(key := jax.random.key(0), 0.8)
        return [with_care(functools.partial(run, compiled)) for compiled in each_way(lowered)]


def pymc_nutpie(bound, result):
    """The faster of its diagonal and low-rank metrics."""
    model, mode = stated(bound), result.to_arviz("reference").posterior.median(("chain", "draw"))
    start = {rv.name: mode[rv.name].to_numpy() for rv in model.free_RVs}
    start |= {
        name: start[name] / start[name].sum() for name in start if name in ("theta1", "theta2")
    }
    compiled = nutpie.compile_pymc_model(model, initial_points=start, jitter_rvs=set())
    settings = {"chains": 1, "cores": 1, "seed": 0, "progress_bar": False}
    nutpie.sample(compiled, draws=1, tune=1, **settings)  # its first call loads libraries

    def run(low_rank, acceptance):
        own = {"low_rank_modified_mass_matrix": low_rank, "target_accept": acceptance}
        trace, seconds = timed(
            nutpie.sample, compiled, draws=DRAWS, tune=WARM_UP, **own, **settings
        )
        values = np.hstack([trace.posterior[name].to_numpy().reshape(DRAWS, -1) for name in start])
        steps, diverged = (trace.sample_stats[name].to_numpy() for name in ("n_steps", "diverging"))
        return rates(values, seconds, steps.sum(), diverged)

    metrics = (True,) if "diamonds" in bound.func.__name__ else (True, False)
    return max(with_care(functools.partial(run, low_rank)) for low_rank in metrics)


def main(folder, names):
    print(
        "posterior | reference's errors | passed | ESS a second and a gradient, and divergences: "
        "ours | nutpie | NumPyro | NumPyro with our options | over the faster of two, and of three"
    )
    ratios = []
    for name in names:
        bound, stan = load(folder, name)
        result, rate = timed_audit(bound, ["laplace-hmc", "dense-nuts"])
        figures = result.figures(result.recommended)
        ours = rate, figures["ess_per_gradient"], figures["diverged"]
        rivals = pymc_nutpie(bound, result), *numpyro_nuts(result.problem)
        ratios.append([ours[0] / max(rivals[:2])[0], ours[0] / max(rivals)[0]])
        cells = [name, "{:.3f} sd, {:.1%}".format(*errors(result, "reference", stan))]
        cells.append(", ".join(name for name, each in result.verdicts.items() if each.passed))
        cells += ["{:,.0f}, {:.3f}, {:.2%}".format(*each) for each in (ours, *rivals)]
        print(*cells, "{:.2f}, {:.2f}".format(*ratios[-1]), sep=" | ", flush=True)
    means = np.exp(np.log(ratios).mean(0))
    print("In geometric mean: {:.2f} times, and {:.2f} with our options".format(*means))


if __name__ == "__main__":
    main(Path(os.environ["THOMPSONLAB_DATA"]), sys.argv[1:] or MODELS)
