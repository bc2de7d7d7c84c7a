"""What every reading of a table shares, and the sentence that says what became of each column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thompsonlab.data.experiments.experiment import Reading, Unit
from thompsonlab.data.experiments.metrics import Cells
from thompsonlab.data.experiments.sums import ExperimentColumns


class ReadingOptions(NamedTuple):
    """What the user said of the rows, and whether their times are dates."""

    cumulative: bool | None
    binary: bool
    dated: bool


def quoted(names: Sequence[str]) -> str:
    """Up to twelve columns' names, for a sentence."""
    shown = [f"“{name}”" for name in names]
    return ", ".join(shown[:12]) + f" and {len(shown) - 12} more" * (len(shown) > 12)


def shared_fields(cells: Cells, columns: ExperimentColumns, options: ReadingOptions) -> dict:
    """The fields of an `Experiment` that do not depend on what a row is."""
    weights = None
    if "weights" in cells:
        weights = np.array([cells[name].sum(0) for name in ("weights", "weights2")])
    return {
        "arms": cells.arms,
        "times": cells.times,
        "dated": options.dated,
        "segments": cells.segments,
        "counts": cells["counts"],
        "weights": weights,
        "columns": columns.roles,
    }


def described(unit: Unit, what: str, columns: ExperimentColumns, means: bool) -> Reading:
    """The reading whose sentence starts with `what` a row is."""
    segments = columns.segments
    roles = dict.fromkeys(columns.header, "ignored") | dict.fromkeys(segments.checked, "checked")
    roles |= dict.fromkeys(segments.used, "segment")
    roles |= dict.fromkeys(columns.stacks, "experiment")
    roles |= dict.fromkeys(filter(None, [columns.measure]), "metric")
    roles |= dict.fromkeys(columns.metrics[1:], "guardrail")
    roles |= dict.fromkeys(filter(None, columns.squares), "sum_of_squares")
    roles |= dict.fromkeys(filter(None, [columns.repeat]), "repeat")
    roles |= dict.fromkeys(filter(None, [columns.other_ids]), "user_where_blank")
    roles |= {name: role for role, name in columns.roles.items() if name}
    roles[columns.metrics[0]] = "mean" if means else "reward"
    aside = {"checked": "Checked for balance", "ignored": "Ignored"}
    used = [
        f"“{name}” as {role.replace('_', ' ')}" for name, role in roles.items() if role not in aside
    ]
    sentence = f"{what} Used: {', '.join(used)}."
    for role, label in aside.items():
        if names := [name for name in roles if roles[name] == role]:
            sentence += f" {label}: {quoted(names)}."
    notes = list(columns.notes)
    if segments.uneven and not columns.roles["propensity"]:
        notes.append(
            f"The arms differ in their mix of {quoted(segments.uneven)}, so they are compared "
            "within each segment. That is right if a visitor's segment was fixed before they saw "
            "an arm; otherwise give --segments none."
        )
    if segments.doubtful:
        notes.append(
            f"The arms differ in {quoted(segments.doubtful)}, which may be their effect, so the "
            "figures do not adjust for it."
        )
    return Reading(unit, sentence, roles, notes)
