"""A choice, as its caller gets it and as it is logged, and why its reward may be refused."""

import secrets
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.serving.inputs.features import ArmId

NOT_LATE = (
    "This agent cannot add a reward to a visit that it has learned from; period-ts, revenue-ts and "
    "the default for arms with no features can."
)


def first_id() -> int:
    """A random start for a run of ids, so that no other run meets it. JavaScript holds them all.

    Those below 2^40 were issued by earlier versions, and those from 2^52 are a store's spare ones.
    """
    return 2**40 + secrets.randbelow(2**51)


@dataclass(frozen=True)
class Decision:
    """One choice.

    Attributes:
        id: What `reward` needs to know it by, as a number that fits a URL or a database.
        arm: The arm to show.
        propensity: The very probability with which that arm was drawn.
    """

    id: int
    arm: ArmId
    propensity: float


class LoggedDecision(NamedTuple):
    """All that is kept of a decision.

    `above` holds the arms before it in a top list, and `features` a row for each eligible arm if
    the decision had features of its own. A `repeat` keeps its `user` on an earlier arm. One that
    `expired` with no reward may still get one, and `converted` is the time at which it did.
    `serial` counts the decisions that a live agent made before it.
    """

    id: int
    arm: ArmId
    propensity: float
    time: float
    eligible: tuple[ArmId, ...]
    above: tuple[ArmId, ...]
    context: np.ndarray
    item: np.ndarray
    reward: float = np.nan
    features: np.ndarray | None = None
    user: str | None = None
    repeat: bool = False
    expired: bool = False
    converted: float = np.nan
    serial: int = 0


def no_decision(number: object) -> InputError:
    """The error for an id that the agent does not know."""
    return InputError(f"This agent made no decision {number!r}; give one, or its id.")


def closed_decision(number: int, expired: bool = False) -> InputError:
    """The error for a decision that takes no further reward."""
    return InputError(
        f"Decision {number} has had its reward already, or has expired; a reward counts once, so "
        f"leave it out.{f' {NOT_LATE}' * expired}"
    )
