"""The numbers of the audit within a comparison, and which samplers they clear."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.statistics import standard_error

if TYPE_CHECKING:
    from thompsonlab.evaluation.comparison.common_histories import DrawScores
    from thompsonlab.evaluation.comparison.own_histories import Choices

MOST_VARIATION = 0.02  # over the noise floor
MOST_EXCESS = 0.05  # nats of joint log loss, at two standard errors above its estimate
MOST_RHAT = 1.05
FROM_RANKING = "regret", "regret_se", "coverage", "seconds_per_decision", "training_seconds"


@dataclass
class SampleQuality:
    """What was measured, by agent.

    Attributes:
        result: The comparison.
        trials, tasks: The lengths of the histories that all agents share, and how many there are.
        dyadic: The held-out sets repeat two contexts, which takes known mean rewards.
        scores, exact: On those histories: each agent's, and an exact sampler's if there is one.
        choices: On each agent's own history.
        skipped, no_choices: Why an agent has no figures at all, or none for its choices.
    """

    result: Ranking
    trials: np.ndarray
    tasks: int
    dyadic: bool
    scores: dict[str, "DrawScores"] = field(default_factory=dict)
    exact: "DrawScores | None" = None
    choices: dict[str, "Choices"] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    no_choices: dict[str, str] = field(default_factory=dict)

    def figures(self, name: str) -> dict[str, Any]:
        """One agent's entry under the summary's "sample_quality". NaN where there is no figure."""
        own, ranked = self.scores[name], self.result.figures(name)
        figures: dict[str, Any] = {"total_variation": math.nan, "noise_floor": math.nan}
        if (choices := self.choices.get(name)) is not None:
            figures = {
                "total_variation": float(np.nanmean(choices.variation)),
                "noise_floor": float(np.nanmean(choices.floor)),
                "reference": "own model" if choices.own_model else "true prior",
                "trials": choices.trials,
                "by_run_and_checkpoint": choices.variation,
            }
        least = min(self.scores.values(), key=lambda each: np.nanmean(each.joint))
        for kind in ("joint", "marginal"):
            key, losses = f"{kind}_log_loss", getattr(own, kind)
            figures[key] = float(np.nanmean(losses))
            gap = f"{key}_over_best" if self.exact is None else f"excess_{key}"
            gaps = (losses - getattr(self.exact or least, kind)).mean(1)
            gaps = gaps[~np.isnan(gaps)]
            figures[gap], figures[f"{gap}_se"] = float(gaps.mean()), float(standard_error(gaps))
        figures |= {"ess_bulk": own.ess, "rhat": own.rhat, "coherence": own.coherence}
        return figures | {key: ranked[key] for key in FROM_RANKING if key in ranked}

    def shortfall(self, name: str) -> str | None:
        """Why its draws are not shown to be as good as exact ones, if they are not."""
        own = self.figures(name)
        if own["total_variation"] > own["noise_floor"] + MOST_VARIATION:
            return f"{own['total_variation']:.1%} of choices unlike exact ones"
        if own["rhat"] > MOST_RHAT:
            return f"an R-hat of {own['rhat']:.2f}"
        if self.exact is None or name not in self.choices:
            return "no exact posterior to check it against"
        excess, error = own["excess_joint_log_loss"], own["excess_joint_log_loss_se"]
        if excess - 2 * error > MOST_EXCESS:
            return f"an excess joint log loss of {excess:.2f}"
        if not excess + 2 * error <= MOST_EXCESS:
            return f"too few runs to judge an excess joint log loss of {excess:.3f} ± {error:.3f}"
        return None
