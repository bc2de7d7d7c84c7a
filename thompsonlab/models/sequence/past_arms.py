"""The history that a sequence model learns from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.rates.counts import Counts

MOST_LEVELS = 101


class PastArms(NamedTuple):
    """Past arms' attributes and outcomes. Make it with `from_counts` or `from_sequences`.

    Without contexts, the order of an arm's outcomes is not kept, because training resamples them.

    Attributes:
        attributes: (arms, any) What was known of each arm before it was played.
        tallies: (arms, levels) How often it paid each level: its misses, and then its clicks.
        contexts: (arms, longest, features) Each user's context, if known, and then padding.
        outcomes: (arms, longest) With contexts, what each of those users paid.

    Raises:
        InputError: From either constructor, if a count is impossible or the rows differ in number.

    Examples:
        >>> tl.PastArms.from_counts(clicks=[3, 9], impressions=[100, 100]).tallies.tolist()
        [[97.0, 3.0], [91.0, 9.0]]
    """

    attributes: Any
    tallies: Any
    contexts: Any = None
    outcomes: Any = None

    @classmethod
    def from_counts(
        cls, clicks: ArrayLike, impressions: ArrayLike, attributes: ArrayLike | None = None
    ) -> "PastArms":
        """From each arm's clicks and impressions. Messages count rows from 1."""
        clicked, shown = _numbers("clicks", clicks), _numbers("impressions", impressions)
        if clicked.ndim != 1 or clicked.shape != shown.shape:
            raise InputError("clicks and impressions must each hold one number for each past arm.")
        _refuse(~np.isfinite(clicked + shown), "has a missing count; fill it in or drop the row")
        _refuse((clicked < 0) | (shown < 0), "has a negative count; counts start at 0")
        _refuse(clicked > shown, "has more clicks than impressions; are the two swapped?")
        tallies = np.stack([shown - clicked, clicked], axis=1)
        if not tallies.any():
            rows = f"rows 1 to {len(tallies):,} have no outcomes" if len(tallies) else "no row 1"
            raise InputError(f"The history is empty ({rows}); give past arms that were played.")
        table = tallies[:, :0] if attributes is None else _numbers("attributes", attributes)
        table = table[:, None] if table.ndim == 1 else table
        if table.ndim != 2 or len(table) != len(tallies):
            raise InputError(
                f"attributes must have one row for each of {len(tallies):,} past arms."
            )
        _refuse(~(np.abs(table) < 1e18).all(1), "has a missing or infinite attribute; fill it in")
        return cls(table.astype(np.float32), tallies.astype(np.float32))

    @classmethod
    def from_sequences(
        cls,
        sequences: Sequence[ArrayLike],
        attributes: ArrayLike | None = None,
        *,
        levels: int = 2,
        contexts: Sequence[ArrayLike] | None = None,
    ) -> "PastArms":
        """From each arm's outcomes, in lists of any lengths.

        Args:
            sequences: Clicks, as 0 or 1. With more than two `levels`, any rewards from 0 to 1.
            attributes: A row for each arm.
            levels: Rewards are tallied at this many evenly spaced values. One that falls between
                two is shared out so as to keep its mean.
            contexts: For each arm, a table with the user's features for each of its outcomes.
        """
        require_range("levels", levels, 2, MOST_LEVELS)
        rows = [_numbers(f"Row {row}", part).ravel() for row, part in enumerate(sequences, 1)]
        outside = [not ((row >= 0) & (row <= 1)).all() for row in rows]
        _refuse(outside, "has an outcome that is not from 0 to 1; scale it, or see from_counts")
        if levels == 2:
            _refuse([(row % 1).any() for row in rows], "has an outcome not 0 or 1; raise levels")
        past = cls.from_counts([row.sum() for row in rows], [len(row) for row in rows], attributes)
        tallies = np.array([level_shares(row, levels).sum(0) for row in rows], np.float32)
        visits = () if contexts is None else _padded_contexts(contexts, rows)
        return cls(past.attributes, tallies, *visits)

    @property
    def arms(self) -> int:
        """The number of past arms."""
        return len(self.tallies)

    @property
    def counts(self) -> Counts:
        """Each arm's total reward and trials: for clicks, its clicks and impressions."""
        values = np.linspace(0, 1, self.levels, dtype=np.float32)
        return Counts((self.tallies * values).sum(-1), self.tallies.sum(-1))

    @property
    def levels(self) -> int:
        """The number of values that rewards are tallied at."""
        return self.tallies.shape[-1]

    def require_clicks(self) -> None:
        """Refuse graded rewards, for a model of clicks."""
        if self.levels > 2:
            raise InputError("A model of clicks cannot learn from graded rewards; use GradedNN.")

    def rows(self, chosen: np.ndarray | Array | slice) -> "PastArms":
        """The past arms at these positions."""
        return jax.tree.map(lambda part: part[chosen], self)


def level_shares(rewards: Any, levels: int) -> Any:
    """(..., levels) Each reward shared between its two nearest levels, so as to keep its mean."""
    return (1 - abs(rewards[..., None] * (levels - 1) - np.arange(levels))).clip(0)


def _padded_contexts(
    contexts: Sequence[ArrayLike], rows: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The contexts and outcomes, padded to one length."""
    tables = [_numbers(f"Row {row} of contexts", part) for row, part in enumerate(contexts, 1)]
    if len(tables) != len(rows):
        raise InputError(f"contexts must have one table for each of {len(rows):,} past arms.")
    longest = max(tables, key=np.size)
    features = longest.shape[1] if longest.ndim == 2 else -1
    pairs = list(zip(tables, rows, strict=True))
    _refuse(
        [len(row) and table.shape != (len(row), features) for table, row in pairs],
        "needs a context for each outcome; give rows with the same features for every arm",
    )
    _refuse([not (abs(t) < 1e18).all() for t in tables], "has a missing context; fill it in")
    outcomes = np.zeros((len(rows), max(map(len, rows))), np.float32)
    padded = np.zeros((*outcomes.shape, features), np.float32)
    for arm, (table, row) in enumerate(pairs):
        if len(row):
            padded[arm, : len(row)], outcomes[arm, : len(row)] = table, row
    return padded, outcomes


def _numbers(name: str, given: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers, in rows of equal length.") from error


def _refuse(wrong: ArrayLike, fault: str) -> None:
    if np.any(wrong):
        ending = "" if fault.endswith("?") else "."
        raise InputError(f"Row {np.argmax(wrong) + 1:,} of the history {fault}{ending}")
