"""Pass or fail, with the reasons in plain words."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from thompsonlab.errors import look_up
from thompsonlab.evaluation.quality.chains import MOST_DIVERGED
from thompsonlab.evaluation.quality.choices import choice_probabilities, total_variation
from thompsonlab.evaluation.quality.gaps import FALSE_ALARM, TESTS, Gap, Noise, Whitening, gaps
from thompsonlab.evaluation.quality.mixing import Mixing, least_bulk_ess
from thompsonlab.evaluation.quality.problem import MOST_DENSE, Draws, Problem
from thompsonlab.evaluation.quality.ranks import Ranks
from thompsonlab.evaluation.quality.reference import MOST_RHAT, Reference
from thompsonlab.evaluation.quality.stein import stein_discrepancy

LEAST_ESS = 400

# A joint error is reported only if the marginal error of its kind is within its limit.
_SENTENCES = {
    "mean": "The mean of {where} is {size:.2f} sd too {high}.",
    "sd": "The spread of {where} is {size:.0%} too {wide}.",
    "joint_mean": "Given the parameters before it, {where} is {size:.2f} sd too {high}.",
    "joint_sd": "Given the parameters before it, {where} is {size:.0%} too {wide}.",
    "correlation": "The correlation of {where}, given earlier parameters, is off by {size:.2f}.",
    "distribution": "The distribution function of {where} is off by up to {size:.2f}.",
    "choice": "It would play another arm than exact Thompson sampling in {size:.1%} of decisions.",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Verdict:
    """One sampler, judged.

    Attributes:
        reasons: Why it fails, the simplest first. It passes if there are none.
        draws: What it gave, unless it stopped with an error.
        mixing: Its chains' own diagnostics of the judged quantities, if its draws are finite.
        errors: The largest of each kind that could be measured: "mean", "sd", "joint_mean",
            "joint_sd", "correlation", "distribution", "choice" and "stein".
        ranks: Its simulation-based calibration, if that was run.
        about: A line on what it is.
    """

    reasons: Sequence[str]
    draws: Draws | None = None
    mixing: Mixing | None = None
    errors: Mapping[str, Gap] = dataclasses.field(default_factory=dict)
    ranks: Ranks | None = None
    about: str = ""

    @property
    def passed(self) -> bool:
        """Whether nothing was found wrong."""
        return not self.reasons

    @property
    def ess_per_second(self) -> float:
        """The smallest bulk ESS over the time taken, warm-up included. NaN if unknown."""
        if self.mixing is None or self.draws is None:
            return np.nan
        return float(self.mixing.ess_bulk.min() / self.draws.seconds)


class Judge:
    """Judges any number of samplers' draws against one reference."""

    def __init__(
        self, problem: Problem, reference: Reference, false_alarm: float = FALSE_ALARM
    ) -> None:
        self.problem, self.reference, self.false_alarm = problem, reference, false_alarm
        self.judged = np.setdiff1d(np.arange(len(problem.names)), reference.unmixed)
        self.names = [problem.names[at] for at in self.judged]

    def __call__(self, draws: Draws) -> Verdict:
        with np.errstate(over="ignore"):
            if not np.isfinite(np.square(draws.values).sum()):
                return Verdict(["Some of its draws are infinite, or not numbers."], draws)
        mixed = Mixing(*(part[self.judged] for part in draws.mixing))
        ess, found = min(mixed.least_ess, len(draws.pooled)), {}
        if self.reference.fault is None:
            joint = self.whitening.jointly(self.of_judged(draws.values))
            ess = min(ess, least_bulk_ess(joint))
            found = self._gaps(draws, math.sqrt(1 / ess + 1 / self.reference.ess))
        small = draws.parameters is not None and draws.parameters.shape[-1] <= MOST_DENSE
        if draws.parameters is not None and small and not mixed.stuck.any():
            typical = None if self.reference.fault else self.reference.draws.parameters
            typical = draws.parameters if typical is None else typical
            found["stein"] = stein_discrepancy(self.problem, draws.parameters, typical)
        of_chains, of_gaps = [*self._chain_faults(draws, mixed, ess)], [*_gap_faults(found)]
        reasons = of_chains + of_gaps if mixed.stuck.any() else of_gaps + of_chains
        if self.reference.fault is not None:
            reasons.append("There is no trustworthy reference to check it against.")
        return Verdict(reasons, draws, _capped_ess(mixed, draws), found)

    def of_judged(self, values: np.ndarray) -> np.ndarray:
        """(..., quantities) without those on which the reference mixed badly."""
        return values[..., self.judged] if self.reference.unmixed else values

    @functools.cached_property
    def whitening(self) -> Whitening:
        """The reference's scale, for the quantities that are judged."""
        return Whitening(self.of_judged(self.reference.draws.pooled), self.names)

    @functools.cached_property
    def _exact_choices(self) -> np.ndarray | None:
        whole = not self.reference.unmixed  # a choice may turn on any quantity
        return choice_probabilities(self.problem, self.reference.draws) if whole else None

    def _gaps(self, draws: Draws, noise: float) -> dict[str, Gap]:
        found = gaps(self.of_judged(draws.pooled), self.whitening, Noise(noise, self.false_alarm))
        choices = choice_probabilities(self.problem, draws)
        if choices is not None and self._exact_choices is not None:
            found["choice"] = total_variation(choices, self._exact_choices, noise, self.false_alarm)
        return found

    def _chain_faults(self, draws: Draws, mixed: Mixing, ess: float) -> Iterator[str]:
        names = self.names
        if mixed.stuck.any():
            yield f"A chain is constant: it never changes {names[int(mixed.stuck.argmax())]}."
            return
        if ess < LEAST_ESS:
            where = f", on {names[int(mixed.ess.argmin())]}" * (mixed.least_ess < LEAST_ESS)
            yield (
                f"Where they mix worst{where}, its draws are worth only {ess:,.0f} independent "
                f"ones, and a pass takes {LEAST_ESS}."
            )
        # Among exact chains, 2 ESS (R-hat − 1) is about χ² on the number of half-chains less one.
        chance = self.false_alarm / TESTS / (2 * len(names))
        quantile = scipy.special.chdtri(2 * len(draws.values) - 1, chance)
        by_chance = quantile / (2 * max(ess, LEAST_ESS))
        if not mixed.rhat.max() <= max(MOST_RHAT, 1 + by_chance):
            worst = int(mixed.rhat.argmax())
            yield f"Its chains disagree on {names[worst]} (R-hat {mixed.rhat[worst]:.2f})."
        if draws.diverged > MOST_DIVERGED:
            yield f"{draws.diverged:.1%} of its transitions diverged."
        for event, count in draws.diagnostics.items():
            yield f"It had {count:,} {event}."


def _gap_faults(found: Mapping[str, Gap]) -> Iterator[str]:
    failed = {kind: gap for kind, gap in found.items() if kind in _SENTENCES and gap.exceeded}
    for kind, gap in failed.items():
        if kind.startswith("joint_") and kind.removeprefix("joint_") in failed:
            continue
        high, wide = ("high", "wide") if gap.error > 0 else ("low", "narrow")
        yield _SENTENCES[kind].format(where=gap.where, size=abs(gap.error), high=high, wide=wide)


def _capped_ess(mixed: Mixing, draws: Draws) -> Mixing:
    """Cap the ESS at the number of distinct draws, for draws resampled from a few particles."""
    distinct = len(np.unique(draws.pooled[:, :MOST_DENSE], axis=0))
    most = distinct if 10 * distinct < len(draws.pooled) else np.inf
    return mixed._replace(
        ess_bulk=np.minimum(mixed.ess_bulk, most), ess_tail=np.minimum(mixed.ess_tail, most)
    )


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class JudgedSamplers:
    """A verdict on each sampler. `Audit` describes the attributes."""

    problem: Problem
    reference: Reference
    verdicts: Mapping[str, Verdict]
    settings: Mapping[str, Any]

    @functools.cached_property
    def judge(self) -> Judge:
        """Tells which quantities were judged, and on what scale."""
        return Judge(self.problem, self.reference)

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
            "mcse": draws.mixing.mcse.tolist() if mixed else [],
            "diverged": draws.diverged,
            "seconds": draws.seconds,
            "compile_seconds": draws.compile_seconds,
            "ess_per_second": verdict.ess_per_second,
            "ess_per_gradient": float(mixed.ess_bulk.min() / draws.gradients) if mixed else np.nan,
            "errors": {kind: gap._asdict() for kind, gap in verdict.errors.items()},
        }
        if np.isfinite(draws.training_seconds):
            figures["training_seconds"] = draws.training_seconds
        if draws.acceptance is not None:
            figures["acceptance"] = draws.acceptance
        if verdict.ranks is not None:
            figures["calibrated"] = verdict.ranks.calibrated
        return figures


def mean_and_sd(draws: Draws) -> dict[str, list[float]]:
    """Each quantity's posterior mean and standard deviation, for the summary."""
    with np.errstate(all="ignore"):
        return {"mean": draws.pooled.mean(0).tolist(), "sd": draws.pooled.std(0).tolist()}
