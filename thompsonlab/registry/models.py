"""The families of rewards by name, and the model that each kind of reward gets by default."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from thompsonlab.errors import InputError, look_up
from thompsonlab.models.outcomes import OUTCOMES, Outcome
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Bernoulli, Family, Gaussian, Poisson
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.links import Probit
from thompsonlab.models.regression.unknown_noise import UnknownNoise


class NamedFamily(NamedTuple):
    """The kind of reward that a family is for, and the family given the categories' values."""

    outcome: Outcome
    build: Callable[[Sequence[float]], Family]


def _categorical(values: Sequence[float]) -> Family:
    if not len(values):
        raise InputError("Categories need the values that they pay; give them as values.")
    return Categorical(tuple(values))


FAMILIES = {
    "bernoulli": NamedFamily("binary", lambda _: Bernoulli()),
    "probit": NamedFamily("binary", lambda _: Bernoulli(Probit())),
    "poisson": NamedFamily("count", lambda _: Poisson()),
    "gaussian": NamedFamily("real", lambda _: UnknownNoise()),
    "categorical": NamedFamily("category", _categorical),
}
DEFAULT_FAMILIES: dict[Outcome, Callable[[Sequence[float]], Family]] = {
    "binary": lambda _: Bernoulli(),
    "unit": lambda _: Gaussian(1.0),
    "count": lambda _: Poisson(),
    "real": lambda _: Gaussian(1.0),
    "category": _categorical,
}


def outcome_of(outcome: str | None, family: str | None, values: object = None) -> Outcome | None:
    """The kind of reward that these arguments state, if they state one."""
    if outcome is not None:
        return look_up("outcome", outcome, {str(kind): kind for kind in OUTCOMES})
    if family is not None:
        return look_up("family", family, FAMILIES).outcome
    return None if values is None else "category"


def default_model(
    outcome: Outcome, per_arm: bool, family: str | None = None, values: Sequence[float] = ()
) -> GLM:
    """What a named agent believes when it is given no model, in standard units.

    Args:
        outcome: The kind of reward.
        per_arm: Each arm has weights of its own.
        family: A name in `FAMILIES`, in place of the outcome's usual family.
        values: What each category pays.
    """
    if family is not None:
        return GLM(look_up("family", family, FAMILIES).build(values), per_arm=per_arm)
    return GLM(DEFAULT_FAMILIES[outcome](values), per_arm=per_arm)
