"""A choice, as its caller gets it and as it is logged, and why its reward may be refused."""

import secrets
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.serving.inputs.features import ArmId

NOT_LATE = (
    "This agent cannot add a reward to a visit that it has learned from; the default can, and so "
    "can one made with exposure=True."
)
NO_EXPOSURE = "This agent cannot {}; the default can, and so can one made with exposure=True."
LISTED_TWICE = "A decision is listed twice; give one correction for each."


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
        position: Its place in a top list, from 1.
    """

    id: int
    arm: ArmId
    propensity: float
    position: int = 1


class LoggedDecision(NamedTuple):
    """All that is kept of a decision.

    `above` holds the arms before it in a top list, and `features` a row for each eligible arm if
    the decision had features of its own. A `repeat` keeps its `user` on an earlier arm. One that
    `expired` with no reward may still get one, and `converted` is the time at which it did.
    `serial` counts the decisions that a live agent made before it, and `order` those before its
    call. `latest` is the clock's time then, or NaN. Delays go by these if it was given no time.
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
    order: float = 0.0
    latest: float = np.nan

    @property
    def position(self) -> int:
        """Its place in a top list, from 1."""
        return len(self.above) + 1

    def paying(self, reward: float) -> Self:
        """With this reward. It is `_replace`, in a third of the time."""
        fields = list(self)
        fields[REWARD] = reward
        return type(self)._make(fields)


REWARD = LoggedDecision._fields.index("reward")


def user_at(user: str, position: int) -> str:
    """The name under which a user's arm for one position of a top list is kept."""
    return user if position == 1 else f" {position} {user}"  # no user's id starts with a space


def user_and_position(name: str) -> tuple[str, int]:
    """What `user_at` was given."""
    position, user = name.split(" ", 2)[1:] if name.startswith(" ") else ("1", name)
    return user, int(position)


def no_decision(number: object) -> InputError:
    """The error for an id that the agent does not know."""
    return InputError(f"This agent made no decision {number!r}; give one, or its id.")


def waiting_decision(number: int) -> InputError:
    """The error for a correction of a decision that has nothing to correct."""
    return InputError(f"Decision {number} has had no reward yet; give it one instead.")


def closed_decision(number: int, expired: bool = False) -> InputError:
    """The error for a decision that takes no further reward."""
    return InputError(
        f"Decision {number} has had its reward already, or has expired, as the oldest beyond "
        "keep_waiting do; a reward counts once, so leave it out, or change it with correct."
        + f" {NOT_LATE}"
        * expired
    )
