"""A tour: three small studies that need no download, and one page that links their reports."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from thompsonlab.commands.audit import audit
from thompsonlab.commands.compare import compare
from thompsonlab.reports.page import Report, Section
from thompsonlab.reports.result import Result, output_folder
from thompsonlab.runtime.progress import notice
from thompsonlab.runtime.storage import replacing
from thompsonlab.studies.classes import biopsies

QUESTIONS = {
    "ps-ar": "Which sampler should I use: an explicit one, or PS-AR?",
    "agents": "Does exploring pay on a real table?",
    "audit": "Which sampler can be trusted when clicks are rare?",
}
ABOUT = (
    "Three small studies, just run on this computer: five explicit samplers beside PS-AR on one "
    "posterior, exploring beside greedy play where a mistake is costly, and three samplers beside "
    "a reference posterior."
)


def demo(out: str | Path, *, seed: int = 0) -> Path:
    """Write three reports and their front page into the folder `out`.

    Returns:
        The path of the front page.

    Raises:
        InputError: If the folder cannot be written.

    Examples:
        >>> page = tl.demo("tour")
        >>> reports = [path.relative_to("tour") for path in page.parent.glob("*/report.html")]
        >>> sorted(path.parent.name for path in reports if path.as_posix() in page.read_text())
        ['agents', 'audit', 'ps-ar']
        >>> "Use " in page.read_text().partition("</h2>")[2][:10]
        True
        >>> "gp-greedy clearly lost more" in page.read_text()
        True
    """
    folder, results = output_folder(out), dict[str, Result]()
    notice(f"1 of 3. {QUESTIONS['ps-ar']}")
    small: dict[str, Any] = {"arms": 3, "past_arms": 1000, "runs": 24, "horizon": 150}
    results["ps-ar"] = compare("explicit-vs-generative", **small, seed=seed, out=folder / "ps-ar")
    notice(f"2 of 3. {QUESTIONS['agents']}")
    results["agents"] = compare(biopsies(), seed=seed, out=folder / "agents")
    notice(f"3 of 3. {QUESTIONS['audit']}")
    samplers = "laplace-hmc", "pg-gibbs", "laplace"
    results["audit"] = audit("rare-clicks", samplers=samplers, seed=seed, out=folder / "audit")
    with replacing(folder / "index.html") as scratch:
        scratch.write_text(front_page(results).html(), encoding="utf-8")
    return folder / "index.html"


def front_page(results: Mapping[str, Result]) -> Report:
    """Each result's question, finding and first two figures, by the name of its folder."""
    sections = []
    for name, result in results.items():
        figures = [figure for section in result._report.sections for figure in section.figures]
        finding = " ".join(result.finding())
        link = f"{name}/report.html"
        sections.append(Section(QUESTIONS[name], [finding], figures[:2], link=link))
    return Report("thompsonlab: Thompson sampling that you can check", [ABOUT], sections)
