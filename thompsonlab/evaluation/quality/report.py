"""The words and tables of an audit's report."""

import numpy as np
import pandas as pd

from thompsonlab.evaluation.quality import figures, gaps, ranks
from thompsonlab.evaluation.quality.audited import too_costly
from thompsonlab.evaluation.quality.chains import MOST_DIVERGED
from thompsonlab.evaluation.quality.choices import CHOICE_TOLERANCE
from thompsonlab.evaluation.quality.reference import MOST_RHAT, variables_among
from thompsonlab.evaluation.quality.verdict import LEAST_ESS, JudgedSamplers, Verdict
from thompsonlab.reports.page import ReportTable, Section, listed, number

CLEAR_LEAD = 1.3  # below this ratio, one short timing cannot rank two samplers
MEASURES = {
    "mean": "mean (sd)",
    "sd": "sd (share)",
    "distribution": "KS distance",
    "stein": "Stein discrepancy",
    "choice": "choices (TV)",
}


def finding(result: JudgedSamplers) -> list[str]:
    """Who passed, which to use, and who failed."""
    if result.reference.fault is not None:
        return [
            f"No sampler can be vouched for: the reference ({result.reference.method}) failed its "
            f"own checks, since {result.reference.fault}.",
            "The posterior has several peaks; tell them apart, as by ordering a mixture's means, "
            "or give draws of your own as reference."
            if result.reference.several_peaks
            else "Narrow the priors, or give var_names the variables that matter.",
        ]
    passed = [name for name, verdict in result.verdicts.items() if verdict.passed]
    failed = [name for name in result.verdicts if name not in passed]
    against = f"against the reference ({result.reference.method})"
    sentences = [f"Passed {against}: {listed(passed)}." if passed else f"Nothing passed {against}."]
    if unmixed := result.reference.unmixed:
        cause = ", perhaps as the posterior has several peaks" * result.reference.several_peaks
        sentences.append(
            f"That holds for {len(result.judge.names):,} of the {len(result.problem.names):,} "
            f"parameters. The reference itself mixed badly on the rest{cause}, so no sampler is "
            f"vouched for on {variables_among(result.problem.names, unmixed)}."
        )
    speeds = [result.verdicts[name].ess_per_second for name in passed]
    if speeds and np.isfinite(speeds[0]):
        lead = ""
        if len(speeds) > 1 and np.isfinite(speeds[1]):
            ratio = speeds[0] / speeds[1]
            many = "about" if ratio < CLEAR_LEAD else f"{ratio:,.1f} times"
            lead = f", {many} as many as {passed[1]}"
        raised = result.figures(passed[0]).get("acceptance")
        how = f" with acceptance={raised}" if raised else ""
        sentences.append(
            f"Use {passed[0]}{how}: it gave {number(speeds[0])} effective draws a second{lead}."
        )
    if len(failed) == 1:
        sentences.append(f"{failed[0]} failed. {result.verdicts[failed[0]].reasons[0]}")
    elif failed:
        sentences.append(f"Failed: {listed(failed)}.")
    return sentences


def warnings(result: JudgedSamplers) -> list[str]:
    """What limits a pass, and which samplers the problem was too large for."""
    passed = {name: verdict for name, verdict in result.verdicts.items() if verdict.passed}
    coarse = [
        f"The draws of {name} are too few to show an error in a mean below "
        f"{verdict.errors['mean'].limit:.2f} sd; more of them would make its pass say more."
        for name, verdict in passed.items()
        if verdict.errors["mean"].limit > 1.5 * gaps.MEAN_TOLERANCE
    ]
    miscalibrated = [
        f"{name} passed on these data but is not calibrated on simulated ones, so audit it again "
        "when the data change."
        for name, verdict in passed.items()
        if verdict.ranks is not None and not verdict.ranks.calibrated
    ]
    raised = [
        f"{name} passed with acceptance={verdict.draws.acceptance}; at its default it diverged."
        for name, verdict in passed.items()
        if verdict.draws is not None and verdict.draws.acceptance
    ]
    others = []
    if result.reference.several_peaks and not result.reference.fault:
        others.append("The posterior has several peaks, and there may be more than were found.")
    if left_out := [name for name in too_costly(result.problem) if name not in result.verdicts]:
        others.append(
            f"Left out, as their memory grows with the square of the {result.problem.shape[1]:,} "
            f"parameters: {listed(left_out)}."
        )
    return raised + coarse + miscalibrated + others


def overview(result: JudgedSamplers) -> pd.DataFrame:
    """A row for each sampler."""

    def size(verdict: Verdict, kind: str) -> float:
        return abs(verdict.errors[kind].error) if kind in verdict.errors else np.nan

    return pd.DataFrame(
        {
            "sampler": name,
            "verdict": (own := result.figures(name))["verdict"],
            "mean error (sd)": size(verdict, "mean"),
            "sd error (%)": 100 * size(verdict, "sd"),
            "choice TV (%)": 100 * size(verdict, "choice"),
            "ESS": own["ess_bulk_min"],
            "R-hat": own["rhat_max"],
            "ESS a second": own["ess_per_second"],
        }
        for name, verdict in result.verdicts.items()
    )


def sections(result: JudgedSamplers) -> list[Section]:
    """The figures, the tables, and the method."""
    reasons = pd.DataFrame(
        {
            "sampler": name,
            "verdict": "pass" if verdict.passed else "fail",
            "why": " ".join(verdict.reasons) or "Within every limit.",
        }
        for name, verdict in result.verdicts.items()
    )
    kinds = {kind for verdict in result.verdicts.values() for kind in verdict.errors}
    errors = (
        "The largest error over the parameters, with its noise floor in brackets: what exact draws "
        "with the same effective sample size would show."
    )
    if "choice" in kinds:
        errors += (
            " “Choices” is the total variation from exact Thompson sampling's arm probabilities."
        )
    if "stein" in kinds:
        errors += " The Stein discrepancy is not judged."
    chains = (
        "The worst over the parameters. These describe how chains mix, and say nothing of whether "
        "an approximation is right. Seconds include warm-up, and leave out compiling and training."
    )
    return [
        Section("Verdicts", figures=figures.accuracy(result), tables=[ReportTable(reasons)]),
        Section("Distance from the reference", tables=[ReportTable(_errors(result), errors)]),
        Section(
            "Chains", figures=figures.chains(result), tables=[ReportTable(_chains(result), chains)]
        ),
        _calibration(result),
        _method(result),
    ]


def _errors(result: JudgedSamplers) -> pd.DataFrame:
    def cell(gap: gaps.Gap | None) -> str:
        return "–" if gap is None else f"{abs(gap.error):,.3f} ({gap.noise_floor:,.3f})"

    return pd.DataFrame(
        {"sampler": name, **{title: cell(verdict.errors.get(k)) for k, title in MEASURES.items()}}
        for name, verdict in result.verdicts.items()
    )


def _chains(result: JudgedSamplers) -> pd.DataFrame:
    rows = []
    for name, verdict in result.verdicts.items():
        if verdict.draws is None or verdict.mixing is None:
            continue
        own, draws = result.figures(name), verdict.draws
        with np.errstate(all="ignore"):
            mcse = float((verdict.mixing.mcse / result.judge.of_judged(draws.pooled).std(0)).max())
        rows.append(
            {
                "sampler": name,
                "draws": len(draws.pooled),
                "steps a draw": draws.thinning,
                "bulk ESS": own["ess_bulk_min"],
                "tail ESS": own["ess_tail_min"],
                "R-hat": f"{own['rhat_max']:.3f}" if np.isfinite(own["rhat_max"]) else "–",
                "MCSE (sd)": mcse,
                "diverged (%)": 100 * draws.diverged,
                "seconds": draws.seconds,
                "compiling": draws.compile_seconds,
                "training": draws.training_seconds,
                "ESS a gradient": own["ess_per_gradient"],
                "ESS a second": own["ess_per_second"],
            }
        )
    return pd.DataFrame(rows)


def _calibration(result: JudgedSamplers) -> Section:
    heading = "Simulation-based calibration"
    if not result.settings["calibrate"]:
        return Section(heading, ["Not run. For a table or a built-in problem, add --calibrate."])
    ranked = {name: v.ranks for name, v in result.verdicts.items() if v.ranks is not None}
    notes = []
    if left_out := [name for name in result.verdicts if name not in ranked]:
        notes.append(
            f"Left out: {listed(left_out)}. Only a working Sampler can be run on new data."
        )
    if not ranked:
        return Section(heading, notes)
    failed = [name for name, found in ranked.items() if not found.calibrated]
    text = (
        f"{ranks.SIMULATIONS} data sets were simulated from the prior, on up to {ranks.MOST_ROWS} "
        f"of the problem's rows, and the truth was ranked among {ranks.DRAWS} draws taken "
        f"{ranks.THINNING} steps apart. This tests a sampler on the model, not on your rewards, so "
        f"it is no part of the verdict. Outside the band: {listed(failed or ['none'])}."
    )
    return Section(heading, [text, *notes], [figures.calibration(result, ranked)])


def _method(result: JudgedSamplers) -> Section:
    reference, slates = result.reference, result.problem.slates
    paragraphs = [
        result.problem.about,
        f"The reference is {reference.method}, with draws worth {reference.ess:,.0f} independent "
        f"ones (seed {result.settings['seed']}). A pass means that no error was found above these "
        f"tolerances: {gaps.MEAN_TOLERANCE} sd in a mean and {gaps.SD_TOLERANCE:.0%} in an sd, for "
        "each parameter alone and given those before it; "
        f"{gaps.CORRELATION_TOLERANCE} in a correlation; {gaps.DISTRIBUTION_TOLERANCE} in a "
        f"distribution function; {CHOICE_TOLERANCE} in the total variation of the choices; and "
        f"{MOST_RHAT} for R-hat. Where chance could explain more, the limit rises to match, so "
        f"that exact draws fail at most {gaps.FALSE_ALARM:.0%} of the time. A sampler also needs "
        f"{LEAST_ESS} effective draws, and at most {MOST_DIVERGED:.1%} of its transitions may "
        "diverge. A pass holds for this posterior alone.",
    ]
    if reference.fault is None and (ranked := result.judge.whitening.marginally.ranked).any():
        paragraphs.append(
            "Where tails are heavy a mean or an sd may not exist, so these are judged by their "
            "ranks among the reference's draws, as normal scores: "
            f"{variables_among(result.judge.names, np.flatnonzero(ranked).tolist())}."
        )
    if slates is not None:
        count, arms = slates.available.shape
        paragraphs.append(
            f"Choices are averaged over {count} slates of {arms} random rows as arms."
        )
    about = pd.DataFrame(
        {"sampler": name, "what it is": verdict.about} for name, verdict in result.verdicts.items()
    )
    return Section("Method and assumptions", paragraphs, tables=[ReportTable(about)])
