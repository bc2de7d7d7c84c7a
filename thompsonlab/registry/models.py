"""The families by the names that the command line gives them."""

from collections.abc import Callable
from typing import NamedTuple

from thompsonlab.models.base import Outcome
from thompsonlab.models.categorical import Categorical
from thompsonlab.models.families import Bernoulli, Family, Poisson
from thompsonlab.models.links import Probit
from thompsonlab.models.unknown_noise import UnknownNoise


class NamedFamily(NamedTuple):
    """How to read a table's label, and the family for it given the label's number of classes."""

    outcome: Outcome
    build: Callable[[int], Family]


FAMILIES = {
    "bernoulli": NamedFamily("binary", lambda _: Bernoulli()),
    "probit": NamedFamily("binary", lambda _: Bernoulli(Probit())),
    "poisson": NamedFamily("count", lambda _: Poisson()),
    "gaussian": NamedFamily("real", lambda _: UnknownNoise()),
    "categorical": NamedFamily("category", lambda classes: Categorical(tuple(range(classes)))),
}
