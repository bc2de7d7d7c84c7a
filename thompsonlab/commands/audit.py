"""Which sampler can I trust on this posterior, and what does it cost?"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from pathlib import Path
from typing import Any

import jax
import numpy as np

from thompsonlab.commands.repeating import repeatable, saved, stored
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.quality.audited import (
    AuditedSampler,
    Samplers,
    finished,
    look_up_samplers,
    read_samplers,
)
from thompsonlab.evaluation.quality.chains import Effort
from thompsonlab.evaluation.quality.own_draws import read_draws
from thompsonlab.evaluation.quality.problem import Problem
from thompsonlab.evaluation.quality.ranks import require_prior, simulate_ranks
from thompsonlab.evaluation.quality.reference import (
    LONG,
    Reference,
    find_reference,
    given_reference,
)
from thompsonlab.evaluation.quality.result import Audit
from thompsonlab.evaluation.quality.verdict import LEAST_ESS, Judge, Verdict
from thompsonlab.evaluation.simulation import pools
from thompsonlab.registry.lineup import blaming
from thompsonlab.reports.result import output_folder
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import forget_users_code, make_room
from thompsonlab.runtime.progress import notice, one_line, progress_bar
from thompsonlab.studies.given_problem import pose
from thompsonlab.studies.problems import PROBLEMS

MOST_NUMBERS = 40_000_000  # in one sampler's draws, before a slow chain is lengthened
LEAST_WANTED_ESS = 1000  # from which the stated false-alarm rate holds


@repeatable
def audit(
    problem: Any,
    *,
    reward: str | None = None,
    trials: str | None = None,
    positive: Any = None,
    features: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
    family: str | None = None,
    prior_sd: float | None = None,
    standardize: bool | None = None,
    arms: str | None = None,
    model: Any = None,
    arm: str | None = None,
    basis: str | None = None,
    var_names: Sequence[str] | str | None = None,
    samplers: Samplers | None = None,
    draws: Any = None,
    reference: Any = None,
    calibrate: bool = False,
    chains: int = 4,
    length: int = 1000,
    seed: int = 0,
    out: str | Path | None = None,
) -> Audit:
    """Run samplers on one posterior, and judge each against a reference. All in double precision.

    Args:
        problem: A built-in problem's name; a table, as a path or DataFrame; a NumPyro model with
            its data bound, as in `functools.partial(model, x, y)`; a PyMC model; or the
            `settings.json` of a run to repeat.
        reward: The table's column of rewards.
        trials: Its column of trials, if the reward counts successes.
        positive: The value in the reward column that pays, if that is not 0 or 1.
        features: Its features. By default, all other columns. An intercept is added.
        names: Names for the columns of a text file that has no header.
        family: "bernoulli" (the default), "probit", "poisson", "gaussian" or "categorical".
        prior_sd: Of each weight. By default 1, or the built-in problem's own.
        standardize: Give the table's numeric features mean 0 and sd 1. By default, yes.
        arms: In a NumPyro or PyMC model, the variable that holds the arms' mean rewards.
        model: For a table, a bandit's `Model`, NumPyro function or PyMC model, in place of the
            regression. It sees the features unscaled, as a live agent's does.
        arm: With a model, the table's column of arms.
        basis: For a table of clicks, "gp" audits a Gaussian process in place of the regression.
        var_names: The variables to judge and show, which may be deterministic. By default, all
            continuous latent ones. `to_arviz` keeps every variable.
        samplers: Names from the catalogue or "pymc"; or a dict from labels to any of: a name; a
            `Sampler` or its class; a function of (problem, rng) that returns draws; draws. By
            default, those of the catalogue that fit the model, or none if `draws` is given.
        draws: Finished draws to judge: an array (chains, draws, parameters), a dict of arrays, an
            ArviZ object, a DataFrame, or a NetCDF or CSV file. Their label is "draws".
        reference: Draws to take for the truth, in any of those forms. By default one is built.
        calibrate: Also run simulation-based calibration of each `Sampler`, on a table or a
            built-in problem. It takes about as long again.
        chains: How many each sampler runs.
        length: Draws from each chain, at first. A `Sampler` runs on, up to 32 times as long, until
            its draws are worth half of `chains * length` independent ones, and at least 1,000.
        seed: The root of all randomness.
        out: A folder to save the result in.

    Returns:
        Each sampler's verdict and draws, and the one recommended.

    Raises:
        InputError: If the problem cannot be read, or a named sampler does not fit its model.

    Examples:
        >>> result = tl.audit("separation", samplers=["laplace"])
        >>> result.summary()["samplers"]["laplace"]["verdict"]
        'fail'
    """
    options: dict[str, Any] = {"reward": reward, "trials": trials, "positive": positive}
    options |= {"features": features, "family": family, "prior_sd": prior_sd, "arms": arms}
    options |= {"standardize": standardize, "names": names, "arm": arm, "basis": basis}
    if var_names is not None:
        options["var_names"] = [var_names] if isinstance(var_names, str) else list(var_names)
        if not options["var_names"]:
            raise InputError("var_names is empty; name a variable, or leave it out.")
    options = {name: value for name, value in options.items() if value is not None}
    require_range("chains", chains, 2, 1024)
    require_range("length", length, 20, MOST_NUMBERS)
    wanted = max(chains * length / 2, LEAST_WANTED_ESS)
    effort = Effort(chains, length, wanted_ess=wanted, needed_ess=LEAST_ESS)
    if samplers is not None:
        look_up_samplers(samplers)  # a mistake in a name is refused before the model compiles
    forget_users_code()
    with jax.enable_x64():
        posed = pose(problem, options if model is None else options | {"model": model})
        require_range("chains × length", chains * length, 1, MOST_NUMBERS // len(posed.names))
        if calibrate:
            require_prior(posed)
        truth = None if reference is None else given_reference(read_draws(reference, posed))
        if samplers is None and draws is not None:
            samplers = []
        lineup = read_samplers(samplers, posed, seed, effort)
        settings = stored(problem=problem, draws=draws, reference=reference, model=model)
        settings |= options
        if isinstance(problem, str) and problem in PROBLEMS:
            settings["problem"] = problem
        if isinstance(samplers, Mapping) and not all(_is_name(n, samplers[n]) for n in lineup):
            settings.not_stored += ("samplers",)
        own = samplers is None and posed.samplers is not None
        settings |= {"samplers": None if own else list(lineup), "calibrate": calibrate}
        settings |= {"chains": chains, "length": length, "seed": seed}
        if draws is not None:
            if "draws" in lineup:
                raise InputError('"draws" is the label of the draws given; choose another.')
            lineup["draws"] = finished(draws, posed)
        if not lineup:
            raise InputError("No sampler is named; `thompsonlab list` shows them.")
        if out is not None:
            output_folder(out)
        result = _judge_all(posed, lineup, settings, truth)
    return saved(result, out)


def _judge_all(
    problem: Problem,
    lineup: Mapping[str, AuditedSampler],
    settings: Mapping[str, Any],
    reference: Reference | None,
) -> Audit:
    seed, verdicts = settings["seed"], {}
    with progress_bar("Auditing", 1 + len(lineup)) as advance:
        make_room()
        # The samplers compile beside the reference, and then run alone, as they are timed.
        with pools.threads() as pool:
            compiling = [pool.submit(_prepare, audited) for audited in lineup.values()]
            key, effort = root_key(seed, "audit's reference"), LONG._replace(patient=True)
            reference = reference or find_reference(problem, key, effort)
            judge = Judge(problem, reference)
            wait(compiling)
        advance(1)
        for name, audited in lineup.items():
            with blaming(name):
                verdict = _verdict(judge, audited)
            ranks = None
            if settings["calibrate"] and audited.sampler is not None and verdict.draws is not None:
                ranks = simulate_ranks(audited.sampler, problem, root_key(seed, "calibration"))
            verdicts[name] = dataclasses.replace(verdict, about=audited.about, ranks=ranks)
            notice(_first_word(name, verdict))
            advance(1)

    def order(name: str) -> tuple[bool, float]:
        return not verdicts[name].passed, -np.nan_to_num(verdicts[name].ess_per_second)

    ranked = {name: verdicts[name] for name in sorted(verdicts, key=order)}
    return Audit(problem, judge.reference, ranked, settings)


def _prepare(audited: AuditedSampler) -> None:
    """An error here shows again when the sampler is run."""
    with jax.enable_x64():
        audited.prepare()


def _verdict(judge: Judge, audited: AuditedSampler) -> Verdict:
    try:
        draws = audited.run()
    except InputError:
        raise
    except Exception as error:  # one sampler's failure spares the others
        return Verdict([f"It stopped with {one_line(error)}"])
    return judge(draws)


def _first_word(name: str, verdict: Verdict) -> str:
    """A sampler's result, to show while the others run."""
    if not verdict.passed:
        return f"{name} fails. {verdict.reasons[0]}"
    rate = verdict.ess_per_second
    return f"{name} passes{f', at {rate:,.0f} effective draws a second' * math.isfinite(rate)}."


def _is_name(label: str, sampler: Any) -> bool:
    return isinstance(sampler, str) and sampler == label
