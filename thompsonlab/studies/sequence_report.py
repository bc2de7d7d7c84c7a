"""What a report says of learned priors: coverage of new arms, training, and the regret bound."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from thompsonlab.agents.thompson import Thompson
from thompsonlab.evaluation.comparison import sequence_measures as measures
from thompsonlab.evaluation.comparison.scored import Scored
from thompsonlab.evaluation.comparison.study import Appendix
from thompsonlab.evaluation.simulation import pools
from thompsonlab.evaluation.simulation.plan import LEVELS
from thompsonlab.evaluation.statistics import standard_error
from thompsonlab.reports.page import ReportTable, Section, listed
from thompsonlab.reports.plots import GUIDE, Canvas, canvas, styles
from thompsonlab.runtime.keys import root_key
from thompsonlab.studies.learning_study import LearningStudy

MOST_NEW_ARMS = 1000  # measured on; a short study takes two for each run
DRAWS = 250  # behind each interval

THEORY = (
    "The PS-AR paper's equation 4 counts regret against the best arm in the whole table of "
    "outcomes, and not against mean rewards. Its Proposition 1 bounds that, for K arms and T "
    "trials, by T·√(K ln K / 2T) + T·√(K·excess / 2). The excess is how much the model's sequence "
    "loss over T outcomes passes the true model's. The proposition is about Algorithm 1 in full: "
    "for truncated generation and for draws of the rate itself, the bound is only a guide."
)


def appendix(study: LearningStudy, agents: Mapping[str, Scored]) -> Appendix:
    """Measures of every Thompson agent that rests on a sequence model."""
    samplers = {
        name: scored.agent.sampler
        for name, scored in agents.items()
        if isinstance(scored.agent, Thompson) and scored.agent.sampler.sequence_model is not None
    }
    if not samplers:
        return Appendix(sections=training(study))
    arms = min(2 * study.runs, MOST_NEW_ARMS)
    rows = _models(study, agents, samplers, arms)
    intervals, coverage = _coverage(study, samplers, arms) if study.seen else ({}, [])
    summary = {name: rows[name] | intervals.get(name, {}) for name in samplers}
    sections = [*coverage, _theory(study, rows, arms), *training(study)]
    return Appendix(sections=sections, summary={"sequence_models": summary})


def training(study: LearningStudy) -> list[Section]:
    """The loss curves of the networks that the study trained."""
    networks = {name: each for name, each in study.training.items() if len(each.curve)}
    if not networks:
        return []
    with canvas("epoch", "loss above its least (nats an arm)") as plot:
        for name, trained in networks.items():
            above = trained.curve.validation - trained.curve.validation.min()
            plot.curve(name, above.index.to_numpy(), above.to_numpy())
        plot.axes.set_yscale("symlog", linthresh=0.01)
        plot.axes.set_ylim(bottom=0)
        caption = "On validation arms. A network is kept where its curve touches zero."
        figure = plot.finish("training", caption)
    history = (
        f"The history has {study.past_arms:,} training and {study.validation_arms:,} validation "
        f"arms of {study.outcomes:,} outcomes each. Networks see only those outcomes, never an "
        "arm's true mean, and are scored on other arms."
    )
    return [Section("Pre-training", [history], [figure])]


def _coverage(
    study: LearningStudy, samplers: dict[str, Any], arms: int
) -> tuple[dict[str, Any], list[Section]]:
    seen = [count for count in study.seen if count < study.horizon]
    key, tasks = root_key(study.seed, "coverage"), -(-arms // study.plan().spec.arms)
    sizes = {"tasks": tasks, "horizon": study.horizon, "draws": DRAWS}
    measured = pools.side_by_side(
        lambda each: measures.coverage_after(each, study.environment, key, seen, **sizes), samplers
    )
    covered, widths = ({name: pair[part] for name, pair in measured.items()} for part in (0, 1))
    levels, ninety = np.array(LEVELS), LEVELS.index(0.9)
    before = {name: part[:, 0] for name, part in covered.items()}
    covered_90 = {name: part[..., ninety] for name, part in covered.items()}
    widths_90 = {name: part[..., ninety] for name, part in widths.items()}
    calibrated = "A calibrated model stays on the thin line."
    with canvas("stated level", "coverage") as plot:
        _mean_curves(plot, levels, before)
        plot.axes.plot(levels, levels, **GUIDE)
        figures = [plot.finish("prior-coverage", f"Before any outcome. {calibrated}")]
    with canvas("outcomes of the arm", "coverage of 90% intervals") as plot:
        _mean_curves(plot, np.array(seen), covered_90)
        plot.axes.plot(seen, np.full(len(seen), 0.9), **GUIDE)
        caption = f"As each arm's outcomes accrue. {calibrated}"
        figures.append(plot.finish("new-arm-coverage", caption))
    with canvas("outcomes of the arm", "width of 90% intervals") as plot:
        _mean_curves(plot, np.array(seen), widths_90)
        caption = "Narrow is good only where intervals also cover."
        figures.append(plot.finish("new-arm-width", caption))
    summary = {
        name: {
            measure: {
                count: dict(zip(LEVELS, row, strict=True))
                for count, row in zip(seen, parts[name].mean(0), strict=True)
            }
            for measure, parts in (("coverage_after", covered), ("width_after", widths))
        }
        for name in samplers
    }
    about = (
        f"Here no agent chooses: each of {arms:,} new arms gets the same number of outcomes, and "
        f"then an interval for its true mean from {DRAWS} draws."
    )
    return summary, [Section("Intervals for new arms", [about], figures)]


def _mean_curves(plot: Canvas, x: np.ndarray, runs: dict[str, np.ndarray]) -> None:
    for agent, style in styles(runs).items():
        plot.curve(agent, x, runs[agent].mean(0), standard_error(runs[agent]), marker=".", **style)


def _models(
    study: LearningStudy, agents: Mapping[str, Scored], samplers: dict[str, Any], arms: int
) -> dict[str, dict[str, Any]]:
    arms_key = root_key(study.seed, "new arms")
    new = measures.sample_sequences(study.environment, arms_key, arms, study.horizon)
    key, slate, rows = root_key(study.seed, "orders"), study.plan().spec.arms, {}
    measured = pools.side_by_side(
        lambda each: jax.device_get(measures.losses(each.sequence_model, study.truth, new, key)),
        samplers,
    )
    for name, (loss, sensitivity, excess) in measured.items():
        curves = agents[name].played.curves
        regret = curves["best_arm_reward"] - curves["reward"][:, -1]
        row = rows[name] = {
            "loss": float(loss.mean()),
            "order_sensitivity": float(sensitivity),
            "table_regret": float(regret.mean()),
            "table_regret_se": float(standard_error(regret)),
        }
        if excess is not None:
            excess = excess.astype(float)
            bound = study.horizon * measures.regret_bound(slate, study.horizon, excess.mean())
            random_reward = np.mean(np.asarray(new.rewards)) * study.horizon
            random_regret = curves["best_arm_reward"].mean() - random_reward
            row["excess_loss"], row["excess_loss_se"] = excess.mean(), float(standard_error(excess))
            row["bound"], row["vacuous"] = bound, bool(bound >= random_regret)
    return rows


def _theory(study: LearningStudy, rows: dict[str, dict[str, Any]], arms: int) -> Section:
    headings = {
        "loss": "loss",
        "excess_loss": "excess loss",
        "order_sensitivity": "order sensitivity",
        "table_regret": "regret by equation 4",
        "table_regret_se": "± se",
        "bound": "bound",
    }
    frame = pd.DataFrame.from_dict(rows, orient="index").filter(headings).rename(columns=headings)
    frame["order sensitivity"] = frame["order sensitivity"].round(3)
    caption = (
        f"Losses are in nats an arm, over {study.horizon:,} outcomes of {arms:,} new arms. Order "
        "sensitivity is the standard deviation of that loss over orders of the same outcomes: "
        f"zero for an exchangeable model. Regret and its bound are in {study.unit}."
    )
    paragraphs = [THEORY] if study.truth is not None else []
    if vacuous := [name for name, row in rows.items() if row.get("vacuous")]:
        paragraphs.append(
            f"The bound is vacuous for {listed(vacuous)}: playing at random would also meet it."
        )
    table = ReportTable(frame.reset_index(names="agent"), caption)
    return Section("Sequence loss and regret", paragraphs, tables=[table])
