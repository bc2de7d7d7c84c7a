"""The result of auditing several samplers on one posterior."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.errors import look_up
from thompsonlab.evaluation.quality import report as pages
from thompsonlab.evaluation.quality.arviz_groups import as_arviz
from thompsonlab.evaluation.quality.problem import Draws
from thompsonlab.evaluation.quality.verdict import JudgedSamplers, mean_and_sd
from thompsonlab.reports.netcdf import Variables, dataset, write_netcdf
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import FORMAT, Result, output_folder
from thompsonlab.runtime.versions import inference_data


class Audit(JudgedSamplers, Result):
    """Samplers judged against a reference.

    Attributes:
        problem: The posterior.
        reference: The draws taken for the truth.
        verdicts: Each sampler's, the passing ones first and the fastest first among them.
        settings: What `audit` needs to repeat the run.
    """

    _command = "audit"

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

    def to_arviz(self, sampler: str | None = None) -> Any:
        """A sampler's draws in the model's own variables, for ArviZ.

        Beside the `posterior` are `sample_stats`, and if the model has observations,
        `observed_data`, `log_likelihood` and `posterior_predictive`.
        By default, those of the recommended sampler, or failing that of the "reference".
        """
        name = sampler or self.recommended or "reference"
        return as_arviz(self.problem, look_up("sampler", name, self._drawn))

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
                "unmixed": [self.problem.names[place] for place in sorted(reference.unmixed)],
                **mean_and_sd(reference.draws),
            },
        }

    def table(self) -> pd.DataFrame:
        """A row for each sampler: its verdict, largest errors, mixing and speed."""
        return pages.overview(self)

    def finding(self) -> list[str]:
        """Who passed, which to use, and who failed, in plain sentences."""
        return pages.finding(self)

    def warnings(self) -> list[str]:
        """What limits a pass, and which samplers the problem was too large for."""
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
