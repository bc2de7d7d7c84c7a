"""Effective draws a second of `laplace-hmc`, beside compiled NumPyro NUTS and PyMC with nutpie.

python benchmarks/sampler_speed.py             # needs nutpie, and THOMPSONLAB_DATA
python benchmarks/sampler_speed.py --scaling   # the time from 10,000 to 100,000 rows

Everything runs on one core and keeps 4,000 draws. Times are processor seconds, with warm-up;
compiling is shown apart. Each rival runs a single chain, so that it warms up only once, and has its
best mass matrix. NumPyro is run as JAX compiles it, and then with our compiler options.
The JAX samplers use JAX's default single precision, and nutpie uses double.
"""

import argparse
import os
from pathlib import Path

from posteriordb_timing import timed  # isort: split

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc
from scipy.special import expit

from thompsonlab.data.labelled import Labelled, read_labelled
from thompsonlab.data.public import covertype
from thompsonlab.evaluation.quality.chains import Effort, run_chains
from thompsonlab.evaluation.quality.mixing import mixing
from thompsonlab.runtime.executables import OPTIONS
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.mcmc.laplace_hmc import LaplaceHMC
from thompsonlab.studies.problems import rare_clicks, regression

DRAWS, CHAINS, WARM_UP = 4000, 4, 400
OUR_CHAINS, OUR_TUNING = 16, 16  # chosen on another seed; they share each pass over a long table
RATIOS = "{:.1f} times in bulk, {:.1f} in tail; with our options, {:.1f} and {:.1f}"


def correlations(problem):
    """Whether the mass matrix has them. Cover Type's collinear shades need them badly."""
    return (True,) if problem.name == "Cover Type" else (False, True)


def laplace_hmc(problem):
    effort = Effort(OUR_CHAINS, DRAWS // OUR_CHAINS, warm_up=1, wanted_ess=0)  # it warms itself up
    sampler = LaplaceHMC(problem.model, steps=1, tuning=OUR_TUNING)
    found = run_chains(sampler, problem, root_key(0, "speed"), effort)
    yield "laplace-hmc", found.values, found.seconds, found.compile_seconds


def numpyro_nuts(problem, options=None):
    signed = problem.rows.features.T * (1 - 2 * problem.rows.rewards)

    def chain(key, signed, dense):
        begin, move = hmc(lambda w: w @ w / 2 + jax.nn.softplus(w @ signed).sum(), algo="NUTS")
        state = begin(jnp.full(len(signed), 0.01), WARM_UP, dense_mass=dense, rng_key=key)
        _, draws = jax.lax.scan(lambda at, _: (move(at), at.z), state, length=WARM_UP + DRAWS)
        return draws[WARM_UP:].reshape(CHAINS, -1, len(signed))

    for dense in correlations(problem):
        key = root_key(0, "speed")
        lowered, lowering = timed(jax.jit(chain, static_argnums=2).lower, key, signed, dense)
        compiled, compiling = timed(lowered.compile, options)
        draws, seconds = timed(lambda run=compiled, key=key: np.asarray(run(key, signed)))
        name = f"{'same options' if options else 'NumPyro'}, {'dense' if dense else 'diagonal'}"
        yield name, draws, seconds, lowering + compiling


def numpyro_with_our_options(problem):
    return numpyro_nuts(problem, OPTIONS["looped"])


def pymc_nutpie(problem):
    import nutpie
    import pymc as pm

    x, y = np.asarray(problem.rows.features, float), np.asarray(problem.rows.rewards, int)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.math.dot(x, pm.Normal("w", shape=x.shape[1])), observed=y)
    compiled, compiling = timed(nutpie.compile_pymc_model, model)
    settings = {"chains": 1, "cores": 1, "seed": 0, "progress_bar": False}
    nutpie.sample(compiled, draws=1, tune=1, **settings)  # its first call loads libraries
    for low_rank in correlations(problem):
        settings["low_rank_modified_mass_matrix"] = low_rank
        found, seconds = timed(nutpie.sample, compiled, draws=DRAWS, tune=WARM_UP, **settings)
        draws = found.posterior["w"].to_numpy().reshape(CHAINS, -1, x.shape[1])
        yield f"nutpie, {'low rank' if low_rank else 'diagonal'}", draws, seconds, compiling


def speed(folder):
    problems = [
        regression("German credit", "", read_labelled(folder / "german_credit.csv", "bad")),
        rare_clicks(),
        regression("Cover Type", "", covertype(folder / "covertype.csv.gz")),
    ]
    ratios = []
    for problem in problems:
        print(f"\n{problem.name:22} seconds  compiling  bulk ESS/s  tail ESS/s  means apart (sd)")
        rates, ours = [], None
        for method in (laplace_hmc, pymc_nutpie, numpyro_nuts, numpyro_with_our_options):
            for name, values, seconds, compiling in method(problem):
                values = np.asarray(values, float)
                mixed, ours = mixing(values), values if ours is None else ours
                bulk, tail = mixed.ess_bulk.min() / seconds, mixed.ess_tail.min() / seconds
                apart = np.abs((values.mean((0, 1)) - ours.mean((0, 1))) / ours.std((0, 1))).max()
                rates.append((bulk, tail))
                row = f"{seconds:7.3f} {compiling:10.1f} {bulk:11,.0f} {tail:11,.0f} {apart:17.2f}"
                print(f"{name:22} {row}", flush=True)
        rivals = rates[1 : -len(correlations(problem))], rates[1:]
        ratios.append(np.hstack([rates[0] / np.max(each, axis=0) for each in rivals]))
        print("Over the fastest rival:", RATIOS.format(*ratios[-1]))
    print("\nGeometric mean:", RATIOS.format(*np.exp(np.log(ratios).mean(0))))


def scaling():
    rng, sizes, times = np.random.default_rng(0), (10_000, 30_000, 100_000), []
    weights = rng.normal(0, 0.3, 11)
    for rows in sizes:
        x = np.c_[rng.normal(size=(rows, 10)), np.ones(rows)]
        clicks = rng.binomial(1, expit(x @ weights))
        table = Labelled(x, tuple("abcdefghijk"), clicks, np.ones(rows))
        _, values, seconds, _ = next(laplace_hmc(regression("simulated", "", table)))
        times.append(seconds)
        print(f"{rows:7,} rows: {seconds:.2f} s, ESS {mixing(values).ess_bulk.min():,.0f}")
    print(f"Time grows as rows to the power {np.polyfit(np.log(sizes), np.log(times), 1)[0]:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scaling", action="store_true")
    if parser.parse_args().scaling:
        scaling()
    elif folder := os.environ.get("THOMPSONLAB_DATA"):
        speed(Path(folder))
    else:
        parser.error("THOMPSONLAB_DATA must name the folder of real data sets")
