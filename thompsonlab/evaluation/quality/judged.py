"""The figures of an audit, from which its report is written."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thompsonlab.errors import look_up
from thompsonlab.evaluation.quality.problem import Draws, Problem
from thompsonlab.evaluation.quality.reference import Reference
from thompsonlab.evaluation.quality.verdict import Verdict


@dataclass(frozen=True, repr=False, eq=False)
class JudgedSamplers:
    """A verdict on each sampler. `Audit` describes the attributes."""

    problem: Problem
    reference: Reference
    verdicts: Mapping[str, Verdict]
    settings: Mapping[str, Any]

    def figures(self, sampler: str) -> dict[str, Any]:
        """One sampler's entry in the summary. What could not be measured is NaN."""
        verdict = look_up("sampler", sampler, self.verdicts)
        mixed = verdict.mixing
        draws = verdict.draws or Draws(np.full((1, 1, len(self.problem.names)), np.nan))
        figures = {
            "verdict": "pass" if verdict.passed else "fail",
            "reasons": list(verdict.reasons),
            **mean_and_sd(draws),
            "ess_bulk_min": float(mixed.ess_bulk.min()) if mixed else np.nan,
            "ess_tail_min": float(mixed.ess_tail.min()) if mixed else np.nan,
            "rhat_max": float(mixed.rhat.max()) if mixed else np.nan,
            "mcse": mixed.mcse.tolist() if mixed else [],
            "diverged": draws.diverged,
            "seconds": draws.seconds,
            "compile_seconds": draws.compile_seconds,
            "ess_per_second": verdict.ess_per_second,
            "ess_per_gradient": float(mixed.ess_bulk.min() / draws.gradients) if mixed else np.nan,
            "errors": {kind: gap._asdict() for kind, gap in verdict.errors.items()},
        }
        if verdict.ranks is not None:
            figures["calibrated"] = verdict.ranks.calibrated
        return figures


def mean_and_sd(draws: Draws) -> dict[str, list[float]]:
    """Each quantity's posterior mean and standard deviation, for the summary."""
    with np.errstate(all="ignore"):
        return {"mean": draws.pooled.mean(0).tolist(), "sd": draws.pooled.std(0).tolist()}
