from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from thompsonlab.errors import InputError
from thompsonlab.evaluation.quality.own_draws import read_draws

PROBLEM = SimpleNamespace(names=("mu", "rate[0]", "rate[1]", "grid[1, 0]"), view=None)
DRAWS = np.random.default_rng(0).normal(size=(2, 20, 4)).round(5)


def as_cmdstan(draws, warmup=0):
    """One chain's file. Its last draw diverged, and so did each of the warm-up's."""
    rows = [",".join(map(str, [-1, int(n == len(draws) - 1), *row])) for n, row in enumerate(draws)]
    lines = [
        *("# model = m", f"#     num_warmup = {2 * warmup}", "#     thin = 2"),
        f"#     save_warmup = {'true' if warmup else 'false (Default)'}",
        "lp__,divergent__,mu,rate.1,rate.2,grid.2.1",
        *["-1,1,9,9,9,9"] * warmup,
        *("# Adaptation terminated", "# 1, 1, 1, 1", *rows, "# ", "#  Elapsed Time: 0.1 seconds"),
    ]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("warmup", [0, 3])
def test_a_folder_or_a_list_of_chains(tmp_path, warmup):
    paths = [tmp_path / "m-1.csv", tmp_path / "m-2.csv"]
    for path, chain in zip(paths, DRAWS, strict=True):
        path.write_text(as_cmdstan(chain, warmup))
    for given in (tmp_path, paths):
        drawn = read_draws(given, PROBLEM)
        np.testing.assert_allclose(drawn.values, DRAWS)
        assert drawn.diverged == 1 / 20


@pytest.mark.parametrize(
    ("old", "new"), [("\n", "\r\n"), ("\n", "\r"), (",", ";"), (",", ", "), ("# \n", ",,,,,\n")]
)
def test_one_chain_saved_again_is_split_in_two(tmp_path, old, new):
    (tmp_path / "m.csv").write_bytes(as_cmdstan(DRAWS.reshape(-1, 4)).replace(old, new).encode())
    drawn = read_draws(tmp_path / "m.csv", PROBLEM)
    np.testing.assert_allclose(drawn.values, DRAWS)
    assert drawn.diverged == 1 / 40


def test_a_frame_from_stans_interfaces_counts_from_one():
    frame = pd.DataFrame(DRAWS.reshape(-1, 4), columns=["mu", "rate[1]", "rate[2]", "grid[2,1]"])
    drawn = read_draws(frame.assign(chain__=np.repeat([1, 2], 20), divergent__=1.0), PROBLEM)
    np.testing.assert_allclose(drawn.values, DRAWS)
    assert drawn.diverged == 1


def test_a_draw_that_is_not_finite_is_named(tmp_path):
    (tmp_path / "m.csv").write_text(as_cmdstan(DRAWS[0] * [1, np.nan, 1, 1]))
    with pytest.raises(InputError, match=r"'rate\.1', row 1 .*'nan' is not a finite"):
        read_draws(tmp_path / "m.csv", PROBLEM)
