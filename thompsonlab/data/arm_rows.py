"""A table of arms and rewards, as the `Feedback` that a live agent's model would get."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thompsonlab.data.events import CONTEXT_PREFIXES, USUAL_NAMES
from thompsonlab.data.labelled import read_features
from thompsonlab.data.table import Source, open_table


class ArmRows(NamedTuple):
    """The arms' sorted ids, the features' names, and the columns of `Feedback`."""

    arms: Sequence[str]
    names: Sequence[str]
    columns: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def read_arm_rows(
    source: Source,
    arm: str | None,
    reward: str | None,
    trials: str | None,
    features: Sequence[str] | None,
) -> ArmRows:
    """Features are unscaled and end in a 1. By default they are a log's context, or all others."""
    with open_table(source) as table:
        arm = table.choose(arm, USUAL_NAMES["arm"], "--arm")
        reward = table.require(*[reward] if reward else USUAL_NAMES["reward"], flag="--reward")
        trials = table.choose(trials, ("trials",), "--trials")
        if features is not None:
            chosen = table.require_all(features, "--features")
        elif table.find(*USUAL_NAMES["propensity"]):
            chosen = [name for name in table.columns if name.lower().startswith(CONTEXT_PREFIXES)]
        else:
            chosen = [name for name in table.columns if name not in (arm, reward, trials)]
        pipeline, encoded = read_features(table, chosen)
        ones = np.ones(table.rows)
        ids = np.full(table.rows, "all") if arm is None else table.values(arm, "category")
        rewards = table.values(reward, table.reward_kind(reward))
        counts = ones if trials is None else table.values(trials, "count")
    arms, played = np.unique(ids, return_inverse=True)
    design = np.column_stack([pipeline.complete(encoded)[:, : encoded.shape[1]], ones])
    return ArmRows(arms.tolist(), [*pipeline.names, "intercept"], (played, design, rewards, counts))
