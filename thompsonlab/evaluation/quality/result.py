"""The result of auditing several samplers on one posterior."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.errors import look_up
from thompsonlab.evaluation.quality import report as pages
from thompsonlab.evaluation.quality.problem import Draws, Problem
from thompsonlab.evaluation.quality.reference import Reference
from thompsonlab.evaluation.quality.verdict import Verdict
from thompsonlab.evaluation.quality.versions import inference_data
from thompsonlab.reports.netcdf import Variables, dataset, write_netcdf
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import FORMAT, Result, output_folder


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Audit(Result):
    """Samplers judged against a reference.

    Attributes:
        problem: The posterior.
        reference: The draws taken for the truth.
        verdicts: Each sampler's, the passing ones first and the fastest first among them.
        settings: What `audit` needs to repeat the run.
    """

    problem: Problem
    reference: Reference
    verdicts: Mapping[str, Verdict]
    settings: Mapping[str, Any]

    @property
    def recommended(self) -> str | None:
        """The passing sampler with the most effective draws a second, if any passed."""
        name, verdict = next(iter(self.verdicts.items()))
        return name if verdict.passed else None

    def draws(self, sampler: str) -> Any:
        """One sampler's draws, or those of the "reference", for ArviZ.

        It is an `InferenceData` under ArviZ 0.23, and a `DataTree` under 1.x. Its `posterior` has
        one variable, "value", with the dimensions chain, draw and parameter.
        """
        variables = self._posterior(look_up("sampler", sampler, self._drawn))
        return inference_data({"posterior": dataset(variables)})

    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`, bar its format."""
        reference = self.reference
        return {
            "problem": self.problem.name,
            "parameters": list(self.problem.names),
            "samplers": {name: self.figures(name) for name in self.verdicts},
            "recommended": self.recommended,
            "reference": {
                **{"method": reference.method, "ess": reference.ess, "fault": reference.fault},
                **_moments(reference.draws),
            },
        }

    def figures(self, sampler: str) -> dict[str, Any]:
        """One sampler's entry in the summary. What could not be measured is NaN."""
        verdict = look_up("sampler", sampler, self.verdicts)
        mixed = verdict.mixing
        draws = verdict.draws or Draws(np.full((1, 1, len(self.problem.names)), np.nan))
        figures = {
            "verdict": "pass" if verdict.passed else "fail",
            "reasons": list(verdict.reasons),
            **_moments(draws),
            "ess_bulk_min": float(mixed.ess_bulk.min()) if mixed else np.nan,
            "ess_tail_min": float(mixed.ess_tail.min()) if mixed else np.nan,
            "rhat_max": float(mixed.rhat.max()) if mixed else np.nan,
            "mcse": mixed.mcse.tolist() if mixed else [],
            "diverged": draws.diverged,
            "seconds": draws.seconds,
            "compile_seconds": draws.compile_seconds,
            "ess_per_second": verdict.ess_per_second,
            "errors": {kind: gap._asdict() for kind, gap in verdict.errors.items()},
        }
        if verdict.ranks is not None:
            figures["calibrated"] = verdict.ranks.calibrated
        return figures

    def table(self) -> pd.DataFrame:
        """A row for each sampler: its verdict, largest errors, mixing and speed."""
        return pages.overview(self)

    def finding(self) -> list[str]:
        """Who passed, which to use, and who failed, in plain sentences."""
        return pages.finding(self)

    def warnings(self) -> list[str]:
        """The passes that say less than they seem to."""
        return pages.warnings(self)

    def report(self) -> Report:
        """The page with the figures, tables and method."""
        title = f"Samplers audited on {self.problem.name}"
        return Report(title, self.finding(), pages.sections(self), self.warnings())

    def save(self, out: str | Path) -> Path:
        """Write the folder, with a NetCDF file of draws for each sampler that ArviZ can open."""
        folder, taken = output_folder(out), set()
        for name, draws in self._drawn.items():
            stem = re.sub(r"[^\w-]+", "-", name)[:60]
            while stem.casefold() in taken:
                stem += "_"
            taken.add(stem.casefold())
            path = folder / f"draws-{stem}.nc"
            write_netcdf(path, self._posterior(draws), "posterior", format=FORMAT, sampler=name)
        return super().save(folder)

    def __repr__(self) -> str:
        failed = [f"{name}: {v.reasons[0]}" for name, v in self.verdicts.items() if not v.passed]
        told = len(failed) < 2  # by the finding
        return super().__repr__() + ("" if told else "\n\n" + "\n".join(failed))

    @property
    def _drawn(self) -> dict[str, Draws]:
        own = {name: v.draws for name, v in self.verdicts.items() if v.draws is not None}
        return {"reference": self.reference.draws, **own}

    def _posterior(self, draws: Draws) -> Variables:
        chains, length, _ = draws.values.shape
        names = np.array(self.problem.names, object)
        labels = {"chain": np.arange(chains), "draw": np.arange(length), "parameter": names}
        values = {"value": (tuple(labels), np.asarray(draws.values))}
        return values | {name: ((name,), part) for name, part in labels.items()}


def _moments(draws: Draws) -> dict[str, list[float]]:
    with np.errstate(all="ignore"):
        return {"mean": draws.pooled.mean(0).tolist(), "sd": draws.pooled.std(0).tolist()}
