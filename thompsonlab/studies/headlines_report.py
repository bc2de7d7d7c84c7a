"""What the study of headlines adds to its report: PS-AR's intervals beside an ensemble's."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from thompsonlab.evaluation.comparison.scored import Scored
from thompsonlab.evaluation.comparison.study import Appendix
from thompsonlab.evaluation.simulation.coverage import coverage_and_width
from thompsonlab.evaluation.simulation.plan import LEVELS
from thompsonlab.models.items.ensemble import Ensemble, train_ensemble
from thompsonlab.models.sequence.training import Trained
from thompsonlab.reports.page import ReportTable, Section
from thompsonlab.reports.plots import GUIDE, canvas, styles
from thompsonlab.studies.learning_study import LearningStudy


def about(items: int, new: int, encoder: str, categories: str, tuned_items: int) -> str:
    """The set-up, in a few sentences."""
    tuned = f" One head was then trained with the encoder, in a pass over {tuned_items:,} items."
    return (
        "This follows section 6.2 of “Posterior Sampling via Autoregressive Generation”, which "
        f"used MIND; on another log its figures will differ. The logits of {items:,} items' rates "
        f"are centred on zero, and clicks are simulated from them. Slates are drawn from {new:,} "
        "items held out at random, which share no group or text with the rest. Heads read the "
        f"first token of {encoder}, frozen.{tuned * bool(tuned_items)} Categories are {categories}."
    )


def appendix(study: LearningStudy, agents: Mapping[str, Scored], tuned: Trained | None) -> Appendix:
    """Coverage and width before any outcome, and the course of any fine-tuning."""
    measured = {
        name: tuple(agent.played.curves[part][:, 0].mean(0) for part in ("coverage", "width"))
        for name, agent in agents.items()
        if name.startswith("ps-ar") and "coverage" in agent.played.curves
    }
    ensemble = study.trainer().trained("ensemble", Ensemble, fit=train_ensemble)
    items = study.environment
    rates = np.asarray(jax.nn.sigmoid(ensemble.logits(items.attributes)))  # type: ignore[attr-defined]
    truth = items.rates  # type: ignore[attr-defined]
    measured["ensemble"] = coverage_and_width(rates.T, truth, np.ones(len(truth), bool))

    with canvas("stated level", "coverage") as plot:
        for name, style in styles(measured).items():
            plot.curve(name, np.array(LEVELS), measured[name][0], marker=".", **style)
        plot.axes.plot(LEVELS, LEVELS, **GUIDE)
        caption = "Before any outcome. A calibrated model stays on the thin line."
        figure = plot.finish("headline-coverage", caption)
    at = LEVELS.index(0.95)
    rows = {name: {"coverage": c[at], "width": w[at]} for name, (c, w) in measured.items()}
    table = pd.DataFrame(rows).T.rename_axis("model").reset_index()
    words = [
        "The ensemble is 50 heads on the frozen encoder, each trained on a bootstrap of the items. "
        "Its members disagree about the mean of similar headlines, not about one headline's rate."
    ]
    summary: dict[str, Any] = {"intervals_95": rows}
    if tuned is not None:
        before, after = summary["fine_tuning_loss"] = tuned.curve["validation"].tolist()
        kept = "" if tuned.epoch else ", so the encoder was left as it was"
        words.append(f"Fine-tuning took the held-out loss from {before:.3f} to {after:.3f}{kept}.")
    tables = [ReportTable(table, "At 95%.")]
    section = Section("Intervals for new headlines", words, [figure], tables)
    finding = f"An ensemble's 95% intervals held {rows['ensemble']['coverage']:.0%} of rates."
    return Appendix([finding], [section], summary)
