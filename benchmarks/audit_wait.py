"""The whole wait for an audit, beside one plain NumPyro fit of the same model with its summary.

python benchmarks/audit_wait.py [NAME ...]     # eight_schools, radon_mn; needs THOMPSONLAB_DATA

Each is a new process. The audit runs its default samplers, from an empty cache and then again. The
fit is 4 chains of 1,000 + 1,000 at NumPyro's defaults. Eight schools is non-centred.
"""

import os
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from time_to_answer import REPOSITORY, seconds

MODELS = {
    "eight_schools": "from benchmarks.posteriordb_models import load\n"
    "model = load(folder, 'eight_schools-eight_schools_noncentered')[0]",
    "radon_mn": "from benchmarks.posteriordb_hard_models import load_hard\n"
    "model = load_hard(folder, 'radon_mn')[0]",
}
FIT = """
import jax
from numpyro.infer import MCMC, NUTS
fit = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4)
fit.run(jax.random.key(0))
fit.print_summary()
"""
AUDIT = "import thompsonlab as tl\nassert tl.audit(model).recommended"


def times(code, folder):
    """A process's wall time and processor time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall = seconds(["-c", code], REPOSITORY, folder)
    return np.array([wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before])


data = Path(os.environ["THOMPSONLAB_DATA"]).resolve()
for name in sys.argv[1:] or MODELS:
    head = f"import pathlib\nfolder = pathlib.Path({str(data)!r})\n{MODELS[name]}\n"
    with tempfile.TemporaryDirectory() as scratch:
        fit = times(head + FIT, Path(scratch))
        print(name, "NumPyro: {:.1f} s, {:.1f} s of processor time".format(*fit))
        for stage in ("empty cache", "again"):
            taken = times(head + AUDIT, Path(scratch))
            line = "{:.1f} s, {:.1f} s of processor time: {:.2f} and {:.2f} times the fit's"
            print(name, f"audit, {stage}:", line.format(*taken, *taken / fit), flush=True)
