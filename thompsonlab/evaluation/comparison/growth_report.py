"""The section of a comparison's report on how fast regret grows."""

import numpy as np
import pandas as pd

from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.comparison.regret_growth import (
    RegretBound,
    growth_exponent,
    regret_bound,
)
from thompsonlab.evaluation.statistics import standard_error
from thompsonlab.reports.page import ReportFigure, ReportTable, Section, number
from thompsonlab.reports.plots import canvas, styles

NO_BOUND = (
    "No bound is drawn. The one in docs/results/regret.md needs tasks drawn from the prior of a "
    "logistic or softmax regression, feedback after every trial, and no costs."
)


def section(result: Ranking) -> Section:
    """Each agent's fitted exponent, and the bound on exact Thompson sampling if it applies."""
    trials, bound = result.study.plan().trials_at_points, regret_bound(result.study.plan())
    rows = [
        (name, *growth_exponent(trials, agent.played.curves["regret"]))
        for name, agent in result.agents.items()
    ]
    exponents = pd.DataFrame(rows, columns=["agent", "growth exponent", "± se"])
    caption = (
        "The slope of log mean regret on log trials, over the last three quarters of the horizon. "
        "At 1 an agent has stopped improving, and 0.5 is growth like a square root. It describes "
        "these trials and does not predict later ones."
    )
    words = NO_BOUND if bound is None else _in_words(result, bound)
    lost = any(agent.regret.mean() > 0 for agent in result.agents.values())
    figures = [_figure(result, bound)] if lost and len(trials) > 1 else []
    return Section("Growth of regret", [words], figures, [ReportTable(exponents, caption)])


def _in_words(result: Ranking, bound: RegretBound) -> str:
    study = result.study
    limit = float(bound.at(np.array(study.horizon)))
    worst = max(agent.regret.mean() for agent in result.agents.values())
    if limit >= bound.reward_range * study.horizon:
        verdict = "That is vacuous here: no agent could lose so much."
    elif limit >= worst:
        verdict = "It is loose at this horizon: every agent here lost less."
    else:
        verdict = "It does not cover agents that choose in other ways."
    return (
        f"Exact Thompson sampling with the tasks' own prior loses at most {number(limit)} "
        f"{study.unit} in {study.horizon:,} trials, on average over tasks "
        f"(docs/results/regret.md proves it). {verdict} "
        "A sampler that is off by ε in total variation in every round can add "
        f"{number(bound.reward_range * study.horizon)} × ε to the bound."
    )


def _figure(result: Ranking, bound: RegretBound | None) -> ReportFigure:
    trials = result.study.plan().trials_at_points
    with canvas("trials", f"cumulative regret ({result.study.unit})") as plot:
        for name, style in styles(result.agents).items():
            runs = result.agents[name].played.curves["regret"]
            mean = np.where(runs.mean(0) > 0, runs.mean(0), np.nan)
            plot.curve(name, trials, mean, np.minimum(standard_error(runs), mean / 2), **style)
        if bound is not None:
            plot.curve("bound", trials, bound.at(trials), color="black", linestyle=":")
        plot.axes.set(xscale="log", yscale="log", xlim=(trials[0], trials[-1]))
        caption = "Mean regret on logarithmic axes, where a power is a straight line."
        return plot.finish("growth", caption)
