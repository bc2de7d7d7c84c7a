import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

from thompsonlab.runtime.executables import may_deadlock

# Without the guard, this hangs on two processors.
SIDE_BY_SIDE = """
import os
os.environ["PJRT_NPROC"] = "2"
import thompsonlab
thompsonlab.compare("logistic", agents=["linear-ts"], features=60, runs=32, horizon=300)
"""


@pytest.mark.parametrize(
    ("shape", "risky"), [((16, 10, 10), False), ((1, 200, 200), False), ((16, 1, 30, 30), True)]
)
def test_only_large_batches_take_turns(shape, risky):
    program = (
        jax.jit(jnp.linalg.cholesky).trace(jnp.zeros(shape)).lower(lowering_platforms=("cpu",))
    )
    assert may_deadlock(program.as_text()) == risky


def test_blocks_with_large_solves_finish():
    assert subprocess.run([sys.executable, "-c", SIDE_BY_SIDE], timeout=300).returncode == 0
