"""All that the mixed-effects model keeps of its data: recent visits, and a summary of the rest."""

from typing import NamedTuple, Self

import numpy as np

from thompsonlab.errors import InputError, WrongOutcome
from thompsonlab.models.observation.curves import MOST_POWERS, MOST_STEPS, NO_CURVES, POWERS
from thompsonlab.models.observation.delays import Reports, Unrewarded
from thompsonlab.models.observation.outliers import UsualRange
from thompsonlab.models.observation.rows import FEATURES
from thompsonlab.models.outcomes import Outcome

LINKS = {"binary": "logit", "unit": "logit", "count": "log", "real": "identity"}
MOST_COUPLED = 2**23  # arms times own weights times shared weights
MOST_BYTES = 2**31


class Structure(NamedTuple):
    """What is fixed when the model is made.

    Attributes:
        items, users: How many features an arm and a user have, each with a last 1.
        own, shared: How many columns, from the last, have a weight for each arm, and a weight that
            the arms share. The columns are the curves, and then the products of those features.
        periods: Arms are compared within periods, once times are given.
        unrewarded: What a waiting decision is, or None to learn that.
        curves: How many curves of the user's numbers there is room for.
        discount: A half-life that is counted in later trials, and not in time.
    """

    outcome: Outcome
    items: int
    users: int
    own: int
    shared: int
    half_life: float | None
    periods: bool
    unrewarded: Unrewarded | None
    curves: int = 0
    discount: float | None = None

    @classmethod
    def of(
        cls,
        outcome: Outcome,
        shape: tuple[int, int, int],
        half_life: float | None = None,
        periods: bool = True,
        unrewarded: Unrewarded | None = None,
    ) -> Self:
        """For the numbers of arms, and of an arm's and a user's features with their 1."""
        if outcome not in LINKS:
            raise WrongOutcome(
                "A model of periods, positions and delays cannot take rewards that are categories; "
                "give what they pay with outcome='real', or use laplace-ts-stream."
            )
        arms, items, users = shape
        own, shared = users, items * users
        if arms * own * shared > MOST_COUPLED:
            own, shared = (1, shared) if items > 1 else (own, 1)
        curves = (
            min(POWERS * (users - 1), MOST_POWERS) + MOST_STEPS if min(users, shared) > 1 else 0
        )
        sizes = items, users, own, curves + shared
        structure = cls(outcome, *sizes, half_life, periods, unrewarded, curves)
        structure.require_fits(arms)
        return structure

    def require_fits(self, arms: int) -> None:
        """Refuse so many arms if their state would be too large."""
        if (size := 8 * arms * self.own * (self.own + self.shared + self.size)) > MOST_BYTES:
            raise InputError(
                f"The agent's state would take {size / 2**30:.1f} GiB, over the limit of 2; use "
                "fewer arms or features."
            )

    @property
    def size(self) -> int:
        """The number of columns."""
        return self.curves + self.items * self.users

    @property
    def link(self) -> str:
        """The name of the link function."""
        return LINKS[self.outcome]


class Scatter(NamedTuple):
    """What merged visits say of the weights, through how their features vary within a row.

    It is a quadratic log likelihood, whose gradient is `observed - expected - information @ θ`.
    Each part has a version for every arm's own weights, and one for the shared weights.

    Attributes:
        sums: The exposure and the visits of the merged rows when this was made. As visits
            mature or fade, `expected` and `information` follow the former, and `observed`
            the latter.
    """

    own_observed: np.ndarray
    own_expected: np.ndarray
    own_information: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    information: np.ndarray
    sums: np.ndarray

    def rescaled(self, sums: np.ndarray) -> Self:
        """Once the merged rows have these sums."""
        fitted, seen = np.divide(sums, self.sums, out=np.zeros(2), where=self.sums > 0)
        factors = (seen, fitted, fitted) * 2
        return type(self)._make([*(f * part for f, part in zip(factors, self, strict=False)), sums])


class Ledger(NamedTuple):
    """The data.

    Attributes:
        recent: A row for each visit, with the arm's raw features and then the user's.
        merged: A row for each arm, period, position and class of visit, with the means of the
            columns, whose features are in standard units.
        spans: (periods, 2) The first and last time of the merged rows' periods.
        units: (2, features) The centres and widths that the merged rows were measured in.
        extremes: Of the merged rewards, and then of each feature.
        arms: How many there are, with the retired ones that are kept.
        added: Some came later than the first.
        origin: The first reward, from which squares are measured to keep their digits.
        now: The latest time. Until times are given, it counts calls.
        timed: Times have been given.
        curves: Those that the merged rows were measured on.
        score_products: Of the merged visits, as the function of that name gives them.
    """

    structure: Structure
    recent: np.ndarray
    merged: np.ndarray
    spans: np.ndarray
    units: np.ndarray
    extremes: UsualRange
    reports: Reports
    arms: int
    added: bool = False
    scatter: Scatter | None = None
    origin: float | None = None
    now: float = 0.0
    timed: bool = False
    curves: np.ndarray = NO_CURVES
    score_products: np.ndarray | None = None

    @classmethod
    def empty(cls, structure: Structure, arms: int) -> Self:
        """Before any data."""
        raw = structure.items + structure.users - 2
        rows = (np.zeros((0, FEATURES.start + size)) for size in (raw, structure.size))
        units = np.array([np.full(raw, np.nan), np.zeros(raw)])
        known = np.zeros((0, 2)), units, UsualRange.none(1 + raw), Reports.none()
        return cls(structure, next(rows), next(rows), *known, arms)
