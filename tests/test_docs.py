import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import thompsonlab
from thompsonlab.studies.study_file import read_study_file

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param("README.md", marks=pytest.mark.thorough),
        "docs/guide/start-samplers.md",
        pytest.param("docs/guide/start-click-logs.md", marks=pytest.mark.thorough),
        "docs/guide/compare.md",
        "docs/guide/results.md",
        "docs/guide/extending.md",
        "docs/guide/ps-ar.md",
        "docs/guide/audit.md",
        "docs/guide/live.md",
        "docs/guide/experiments.md",
        pytest.param("docs/guide/serving.md", marks=pytest.mark.thorough),
        "docs/guide/testing.md",
        pytest.param("docs/guide/programs.md", marks=pytest.mark.thorough),
    ],
)
@pytest.mark.usefixtures("own_names")
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python"))
    assert code
    exec(code, {"__name__": __name__})


def test_the_example_study_file_runs(tmp_path):
    path, rng = tmp_path / "study.toml", np.random.default_rng(0)
    path.write_text(*blocks("docs/guide/compare.md", "toml"))
    table = pd.DataFrame({"price": rng.random(40), "bought": np.arange(40) % 2})
    table.to_csv(tmp_path / "orders.csv", index=False)
    assert list(read_study_file(path)["agents"]) == ["laplace-ts", "cautious"]
    study = thompsonlab.compare(path, agents=["random"], runs=2, horizon=50).study
    assert (study.batch, study.seed, study.environment.arms) == (10, 1, 5)


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize("name", ["api", "agents"])
def test_a_generated_page_is_up_to_date(name):
    page = runpy.run_path(ROOT / "docs" / f"make_{name}.py")["page"]()
    assert (ROOT / "docs" / "reference" / f"{name}.md").read_text() == page, f"Run make_{name}.py"
