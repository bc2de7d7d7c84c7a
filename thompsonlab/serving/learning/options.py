"""What stays the same through a live agent's life, and the spec that follows from it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from thompsonlab.agents.base import Agent
from thompsonlab.data.features import Features, numbers, with_ones
from thompsonlab.errors import InputError, WrongOutcome, look_up, require_range
from thompsonlab.models.base import Spec
from thompsonlab.models.outcomes import WIDEST_FIRST
from thompsonlab.samplers.base import Sampler
from thompsonlab.serving.inputs.features import MOST_FEATURES, TEXTS, arm_numbers
from thompsonlab.serving.inputs.schema import InputSchema
from thompsonlab.serving.learning.learner import FIRST_CAPACITY
from thompsonlab.serving.learning.shapes import outline
from thompsonlab.serving.learning.slots import ArmSlots

Describe = Callable[[pd.DataFrame], np.ndarray]

USUAL_DRAWS = 64
DECISION_CELLS = 2**15  # draws times arms, unless the user sets the draws


@dataclass(frozen=True)
class Options:
    """The user's settings.

    Attributes:
        context: What is known of a user.
        columns: The columns that describe an arm.
        as_features: An arm's numbers are features of every round, and not its fixed attributes.
        explore: The share of traffic that is spread evenly.
        draws: The draws behind a decision, if the user set them.
        arm_features: How an arm's columns become features, if it has any.
        period_effect: As agents of format 2 did, it becomes period-ts once it is given a time or a
            late reward.
    """

    context: Features
    columns: list[str]
    as_features: bool
    explore: float
    draws: int | None
    arm_features: Features | None = None
    period_effect: bool = False

    def descriptions(self, table: pd.DataFrame, describe: Describe | None) -> np.ndarray:
        """(arms, any) The numbers for these arms."""
        if describe is not None:
            return numbers("arms' descriptions", describe(table))
        return arm_numbers(table, self.columns, self.arm_features)

    def items(self, descriptions: np.ndarray) -> np.ndarray:
        """The arms' side of a round's features."""
        return with_ones(descriptions if self.as_features else descriptions[:, :0])

    def sized(self, spec: Spec, descriptions: np.ndarray) -> Spec:
        """The spec for these slots."""
        described = descriptions.shape[1] and not self.as_features
        attributes = jnp.asarray(descriptions) if described else None
        return dataclasses.replace(spec, arms=len(descriptions), attributes=attributes)

    def sides(self, descriptions: np.ndarray) -> tuple[int, int]:
        """How many features an arm and a user have, each with a last 1."""
        arm, user = self.items(descriptions[:1]).shape[1], len(self.context.names) + 1
        require_range("The number of features", arm * user, 1, MOST_FEATURES)
        return arm, user + len(self.context.flags)

    def schema(self, slots: ArmSlots, items: np.ndarray, **takes: Any) -> InputSchema:
        """What an agent with these arms accepts. `takes` are the fields about its rewards."""
        columns = self.columns if self.as_features else None
        arms = slots.slots, items, slots.retired, columns, self.arm_features
        return InputSchema(self.context, *arms, **takes)

    def decision_draws(self, sampler: Sampler | None, slots: int) -> int:
        """How many draws a decision's probabilities are estimated from."""
        quick = USUAL_DRAWS if sampler is None else sampler.quick_draws
        return self.draws or max(1, min(quick, DECISION_CELLS // slots))


def arm_features(table: pd.DataFrame) -> Features | None:
    """How a table of arms becomes features. Free text is not a category."""
    for name, cells in table.items():
        words = [len(cell.split()) for cell in cells if isinstance(cell, str)]
        if words and cells.is_unique and (name in ("0", "text") or np.mean(words) >= 3):
            raise InputError(TEXTS)
    return None if table.columns.empty else Features.of(table)


def first_spec(
    agent: Agent, options: Options, descriptions: np.ndarray, horizon: int, outcome: Any
) -> Spec:
    """The spec for this kind of reward, or with None for the widest kind that the agent takes."""
    if outcome is not None:
        look_up("outcome", outcome, dict.fromkeys(WIDEST_FIRST))
    arm, user = options.sides(descriptions)
    size, refusals = arm * user, []
    for kind in [outcome] if outcome else WIDEST_FIRST:
        blank = Spec(0, size, horizon, FIRST_CAPACITY, outcome=kind, single=True, context=user)
        try:
            outline(agent, spec := options.sized(blank, descriptions))
        except InputError as error:
            refusals.append(error)
        else:
            return spec
    # A refusal that speaks of a kind of reward which was only tried is not the one to report.
    telling = (error for error in refusals if not isinstance(error, WrongOutcome))
    raise next(telling, refusals[0])
