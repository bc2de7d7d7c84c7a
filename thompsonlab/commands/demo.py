"""A tour: three small studies that need no download, and one page that links their reports."""

import functools
from collections.abc import Callable, Mapping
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

    Each report's finding and path are shown as soon as it is ready.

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
    small: dict[str, Any] = {"arms": 3, "past_arms": 1000, "runs": 24, "horizon": 150}
    samplers = "laplace-hmc", "pg-gibbs", "laplace"
    studies: dict[str, Callable[..., Result]] = {  # the slowest comes last
        "agents": functools.partial(compare, biopsies()),
        "audit": functools.partial(audit, "rare-clicks", samplers=samplers),
        "ps-ar": functools.partial(compare, "explicit-vs-generative", **small),
    }
    folder, results = output_folder(out), dict[str, Result]()
    for count, (name, study) in enumerate(studies.items(), 1):
        notice(f"{count} of 3. {QUESTIONS[name]}")
        results[name] = study(seed=seed, out=folder / name)
        with replacing(folder / "index.html") as scratch:
            scratch.write_text(front_page(results).html(), encoding="utf-8")
        notice(f"{results[name].finding()[0]}\nReport: {folder / name / 'report.html'}\n")
    return folder / "index.html"


def front_page(results: Mapping[str, Result]) -> Report:
    """Each result's question, finding and first two figures, by the name of its folder."""
    sections = []
    for name in filter(results.__contains__, QUESTIONS):
        result = results[name]
        figures = [figure for section in result._report.sections for figure in section.figures]
        finding = " ".join(result.finding())
        link = f"{name}/report.html"
        sections.append(Section(QUESTIONS[name], [finding], figures[:2], link=link))
    return Report("thompsonlab: Thompson sampling that you can check", [ABOUT], sections)
