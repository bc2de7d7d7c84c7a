"""The kinds of reward."""

from typing import Literal

Outcome = Literal["binary", "unit", "count", "real", "category"]

# What each kind of outcome is called, and a model that takes it.
OUTCOMES: dict[Outcome, tuple[str, str]] = {
    "binary": ("0 or 1", "a GLM of the Bernoulli family (pg-ts)"),
    "unit": ("anywhere from 0 to 1", "GradedNN (ps-ar-graded) or a Gaussian GLM (linear-ts)"),
    "count": ("counts", "a GLM of the Poisson family (laplace-ts)"),
    "real": ("real numbers", "a GLM of the UnknownNoise family (linear-ts-unknown-noise)"),
    "category": ("the values of categories", "a GLM of the Categorical family (pg-ts)"),
}
WIDEST_FIRST: tuple[Outcome, ...] = "real", "unit", "count", "category", "binary"
