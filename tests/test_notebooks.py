"""Each notebook, run at a reduced size. `make notebooks` runs these."""

from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))
REDUCED = {
    "1": {"visitors": 200, "runs": 4},
    "2": {"samplers": ["pg-gibbs", "laplace"], "runs": 2, "horizon": 20},
    "3": {"past_arms": 100, "epochs": 2, "runs": 4, "horizon": 25},
    "4": {"items": 300, "runs": 8, "horizon": 500},
    "5": {"runs": 4, "horizon": 50},
    "6": {"rows": 200, "samplers": ["laplace"], "runs": 2, "horizon": 30},
    "8": {"rows": 60, "runs": 2, "horizon": 20, "samplers": ["laplace"], "agents": ["ps-ar"]},
    "7": {"runs": 20},
}


def pictures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return sum("image/png" in output.get("data", ()) for output in outputs)


@pytest.mark.notebook
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_draws_the_pictures_that_it_is_stored_with(path, tmp_path):
    notebook = nbformat.read(path, 4)
    stored = pictures(notebook)
    (sizes,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    sizes.source += "".join(
        f"\n{name} = {value!r}" for name, value in REDUCED[path.name[0]].items()
    )
    nbclient.execute(notebook, cwd=tmp_path, timeout=1200)
    assert pictures(notebook) == stored > 0
    assert "UserWarning" not in str([cell.get("outputs") for cell in notebook.cells])
