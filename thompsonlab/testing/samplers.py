"""Assertions that a sampler's draws are those of its posterior."""

from typing import Any

import jax
import numpy as np

from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.quality.audited import read_samplers
from thompsonlab.evaluation.quality.chains import Effort
from thompsonlab.evaluation.quality.own_draws import read_draws
from thompsonlab.evaluation.quality.ranks import DRAWS, Ranks, require_prior, simulate_ranks
from thompsonlab.evaluation.quality.reference import find_reference, given_reference
from thompsonlab.evaluation.quality.verdict import Judge, Verdict
from thompsonlab.runtime.keys import root_key
from thompsonlab.testing.setting import FALSE_ALARM, problem_for, require_rate

NARROW = "a likelihood counted twice, a reused key, or a wrong acceptance ratio"
WIDE = "a dropped prior, rows left out, or a missing Metropolis test"
SHIFTED = "a missing Jacobian, a wrong prior, or a wrong likelihood"
STUCK = "a chain that hardly moves, from a reused key or a step of the wrong size"


def assert_matches_reference(
    sampler: Any,
    problem: Any = None,
    *,
    reference: Any = None,
    false_alarm: float = FALSE_ALARM,
    seed: int = 0,
    **options: Any,
) -> None:
    """Fail unless the sampler would pass `audit`, whose tolerances it shares.

    Args:
        sampler: Any one that `audit` takes: a name, a `Sampler`, a function, or finished draws.
        problem: As for `audit`. By default, rows simulated from the sampler's own model.
        reference: Draws to take for the truth. By default one is built.
        false_alarm: The most often that exact, well mixed draws fail.
        seed: The root of all randomness.
        **options: With a problem, those of `audit` that describe it. With none: `model`, the true
            one; `arms` (3); `features` (1), which a 1 follows; and `rows` (12).

    Raises:
        AssertionError: With each error past its limit.
        InputError: If no trustworthy reference can be built.

    Examples:
        >>> from thompsonlab.testing import assert_matches_reference
        >>> assert_matches_reference(tl.ConjugateLinear(tl.GLM(tl.Gaussian())))
    """
    __tracebackhide__ = True
    require_rate(false_alarm)
    with jax.enable_x64():
        posed = problem_for(sampler, problem, options, seed)
        (audited,) = read_samplers({"sampler": sampler}, posed, seed, Effort()).values()
        if reference is None:
            truth = find_reference(posed, root_key(seed, "audit's reference"))
        else:
            truth = given_reference(read_draws(reference, posed))
        if truth.fault is not None:
            raise InputError(f"The reference cannot be trusted, since {truth.fault}.")
        verdict = Judge(posed, truth, false_alarm)(audited.run())
    if not verdict.passed:
        raise AssertionError(
            f"The draws differ from the reference ({truth.method}). {' '.join(verdict.reasons)} "
            f"The likely cause is {_cause(verdict)}."
        )


def assert_calibrated(
    sampler: Any,
    problem: Any = None,
    *,
    simulations: int = 1000,
    false_alarm: float = FALSE_ALARM,
    seed: int = 0,
    **options: Any,
) -> None:
    """Fail unless the truth ranks uniformly among the draws, in data simulated from the prior.

    This is simulation-based calibration. A chain must forget its position within 12 steps.

    Args:
        sampler: A `Sampler`, or a name.
        simulations: Data sets, each on up to 64 of the problem's rows.
        problem, false_alarm, seed, **options: As for `assert_matches_reference`.

    Raises:
        AssertionError: With the quantity whose ranks stray furthest.

    Examples:
        >>> from thompsonlab.testing import assert_calibrated
        >>> assert_calibrated(tl.ConjugateLinear(tl.GLM(tl.Gaussian())))
    """
    __tracebackhide__ = True
    require_rate(false_alarm)
    require_range("simulations", simulations, 20, 1_000_000)
    with jax.enable_x64():
        require_prior(posed := problem_for(sampler, problem, options, seed))
        (audited,) = read_samplers({"sampler": sampler}, posed, seed, Effort()).values()
        if audited.sampler is None:
            raise InputError("Calibration runs a sampler on new data, so it must be a Sampler.")
        ranks = simulate_ranks(audited.sampler, posed, root_key(seed, "calibration"), simulations)
    if not (ranks := ranks._replace(false_alarm=false_alarm)).calibrated:
        raise AssertionError(_miscalibration(ranks))


def _cause(verdict: Verdict) -> str:
    exceeded = {kind: gap for kind, gap in verdict.errors.items() if gap.exceeded}
    if verdict.mixing is None:
        return "an overflow, or a density that is not finite where the chain starts"
    if verdict.mixing.stuck.any() or not exceeded.keys() - {"stein"}:
        return STUCK
    spread = exceeded.get("sd") or exceeded.get("joint_sd")
    return SHIFTED if spread is None else WIDE if spread.error > 0 else NARROW


def _miscalibration(ranks: Ranks) -> str:
    own, name = ranks.ranks[:, ranks.worst], ranks.names[ranks.worst]
    outside, expected = np.isin(own, (0, DRAWS)).mean(), 2 / (DRAWS + 1)
    below = own.mean() / DRAWS
    if name == "the log likelihood":
        cause = WIDE if below > 0.5 else NARROW
    elif abs(below - 0.5) > abs(outside - expected):
        cause = SHIFTED
    else:
        cause = f"{NARROW}; or {STUCK}" if outside > expected else WIDE
    return (
        f"The ranks of {name} are not uniform: the truth lay outside all {DRAWS} draws in "
        f"{outside:.0%} of {len(own):,} simulations, for an expected {expected:.0%}, and above "
        f"{below:.0%} of them on average. The likely cause is {cause}."
    )
