"""Audits of hierarchical posteriors as written, beside a twin in the other form and two rivals.

python benchmarks/posteriordb_hard.py [NAME ...]     # needs nutpie, and THOMPSONLAB_DATA

All is in double precision on one core, and is timed in processor seconds, with warm-up and without
compiling. Our time includes the centring's fit and the Laplace fit. Each rival runs one chain from
within the posterior. The twin is NumPyro's NUTS on the non-centred form, at an acceptance of 0.99.
NumPyro has the faster of JAX's compiler options and ours.
"""

import os
import sys
from pathlib import Path

from posteriordb_timing import each_way, timed, timed_audit  # isort: split

import jax
import numpy as np
import nutpie
from numpyro import handlers
from numpyro.infer import init_to_value
from numpyro.infer.hmc import hmc
from numpyro.infer.reparam import LocScaleReparam
from numpyro.infer.util import initialize_model
from posteriordb_hard_models import HARD, load_hard
from posteriordb_hard_pymc import stated

from thompsonlab.evaluation.quality.mixing import least_bulk_ess

DRAWS, WARM_UP, TWIN_RUNS = 4000, 400, 4
HIERARCHICAL = [name for name, (_, _, centred) in HARD.items() if centred]


def as_table(variables, names):
    return np.hstack([np.reshape(variables[name], (DRAWS, -1)) for name in names])


def rate(table, seconds):
    return least_bulk_ess(table.reshape(4, -1, table.shape[1])) / seconds


def numpyro_nuts(model, start):
    """A function from a seed and an acceptance to draws, divergences and seconds."""
    found = initialize_model(jax.random.key(0), model, init_strategy=init_to_value(values=start))

    def chain(key, acceptance):
        begin, move = hmc(found.potential_fn, algo="NUTS")
        state = begin(found.param_info, WARM_UP, target_accept_prob=acceptance, rng_key=key)
        kept = jax.lax.scan(
            lambda s, _: (move(s), (s.z, s.diverging)), state, length=WARM_UP + DRAWS
        )
        draws, diverged = jax.tree.map(lambda part: part[WARM_UP:], kept[1])
        return jax.vmap(found.postprocess_fn)(draws), diverged.sum()

    ways = each_way(jax.jit(chain).lower(jax.random.key(0), 0.8))
    compiled = min(ways, key=lambda way: timed(way, jax.random.key(0), 0.8)[1])
    return lambda seed, acceptance: timed(compiled, jax.random.key(seed), acceptance)


def pymc_nutpie(model, start, offsets):
    """The faster of its diagonal and low-rank metrics: its rate and its divergences."""
    points = {rv.name: start.get(rv.name) for rv in model.free_RVs}
    points |= {f"{name}_offset": at for name, at in offsets.items() if f"{name}_offset" in points}
    compiled = nutpie.compile_pymc_model(model, initial_points=points, jitter_rvs=set())
    settings, found = {"chains": 1, "cores": 1, "seed": 0, "progress_bar": False}, []
    nutpie.sample(compiled, draws=1, tune=1, **settings)  # its first call loads libraries
    for low_rank in (True, False):
        own = {"draws": DRAWS, "tune": WARM_UP, "low_rank_modified_mass_matrix": low_rank}
        trace, seconds = timed(nutpie.sample, compiled, **own, **settings)
        table = as_table({name: trace.posterior[name].to_numpy() for name in start}, start)
        found.append((rate(table, seconds), int(trace.sample_stats["diverging"].sum())))
    return max(found)


def compared(folder, name):
    """Print a posterior's line, and give our rate over the faster rival's on each form."""
    model, centred = load_hard(folder, name)[0], HARD[name][2]
    exact = ["nuts", "hmc"] if name.startswith("radon") else ["laplace-hmc", "dense-nuts"]
    result, ours = timed_audit(model, exact)
    names = list(dict.fromkeys(each.partition("[")[0] for each in result.problem.names))
    posterior = result.to_arviz("reference").posterior
    start = {each: posterior[each].to_numpy()[0, -1] for each in names}
    figures, rivals = result.figures(result.recommended), []
    with jax.enable_x64():
        for form in (model, handlers.reparam(model, dict.fromkeys(centred, LocScaleReparam(0)))):
            run = numpyro_nuts(form, start)
            (draws, diverged), seconds = run(0, 0.8)
            rivals.append((rate(as_table(draws, names), seconds), int(diverged)))
        runs = 1 if name == "radon_all" else TWIN_RUNS
        twin = np.stack([as_table(run(1 + seed, 0.99)[0][0], names) for seed in range(runs)])
    offsets = {each: np.asarray(draws[f"{each}_decentered"][-1]) for each in centred}
    rivals += [pymc_nutpie(stated(model, form), start, offsets) for form in (True, False)]
    if name == "funnel":  # whose x has no usable mean
        twin = twin[..., :1]
    means = [result.summary()["reference"]["mean"], figures["mean"]]
    errors = np.abs(np.array(means)[:, : twin.shape[-1]] - twin.mean((0, 1))) / twin.std((0, 1))
    cells = [name, "{:.3f}, {:.3f}".format(*errors.max(1)), f"{least_bulk_ess(twin):,.0f}"]
    cells += [result.recommended, f"{ours:,.0f} ({figures['diverged']:.2%})"]
    print(*cells, *("{:,.0f} ({})".format(*each) for each in rivals), sep=" | ", flush=True)
    return ours / max(rivals[::2])[0], ours / max(rivals)[0]


if __name__ == "__main__":
    print(
        "posterior | errors of a mean (sd): reference, sampler | twin's ESS | sampler | ESS a "
        "second (divergences): ours | NumPyro centred | non-centred | nutpie centred | non-centred"
    )
    data = Path(os.environ["THOMPSONLAB_DATA"])
    ratios = np.exp(np.log([compared(data, each) for each in sys.argv[1:] or HIERARCHICAL]).mean(0))
    print("Over the faster rival: {:.1f} times as written, {:.1f} on either form".format(*ratios))
