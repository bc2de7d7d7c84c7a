"""A table with a column of rewards, as the design matrix and the rewards of a regression."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from thompsonlab.data.features import Features
from thompsonlab.data.table import Kind, Source, Table, open_table
from thompsonlab.errors import InputError, look_up

MAX_CATEGORIES = 500
MAX_CELLS = 250_000_000
ID_NAME = r"(?i)(?!context_)(.*[\s_])?id"  # a logged context was declared to be a feature

_OUTCOMES: dict[str, Kind] = {
    "binary": "binary",
    "count": "count",
    "real": "number",
    "category": "category",
}


@dataclass(frozen=True, eq=False)
class Labelled:
    """Features, with a last column of ones, and each row's reward out of its trials.

    For categorical rewards, `classes` holds its values and `rewards` the index of each row's.
    """

    features: np.ndarray
    names: tuple[str, ...]
    rewards: np.ndarray
    trials: np.ndarray
    classes: tuple[str, ...] = ()


def read_labelled(
    source: Source,
    reward: str,
    *,
    trials: str | None = None,
    positive: str | float | None = None,
    features: Sequence[str] | None = None,
    standardize: bool = True,
    outcome: str = "binary",
) -> Labelled:
    """Read a path or a DataFrame whose column `reward` holds the rewards.

    `outcome` is "binary", "count", "real" or "category". A binary reward is 0/1, true/false or
    yes/no, or anything if `positive` names the value that pays; with `trials` it counts successes.
    `features` defaults to all other columns: numbers as they are or standardised, and categories
    as one indicator each. A missing number becomes its column's mean, and sets an indicator.
    """
    kind = look_up("outcome", outcome, _OUTCOMES)
    if kind != "binary" and (trials is not None or positive is not None):
        raise InputError(f"--trials and --positive are for binary outcomes, not {outcome} ones.")
    if trials is not None and positive is not None:
        raise InputError("With --trials the reward counts successes; leave out --positive.")
    with open_table(source) as table:
        reward = table.require(reward, flag="--reward")
        attempts = np.ones(table.rows)
        classes: tuple[str, ...] = ()
        if trials is not None:
            trials = table.require(trials, flag="--trials")
            rewards, attempts = table.values(reward, "count"), table.values(trials, "count")
            table.refuse_where(
                reward, rewards > attempts, f"is more than {trials!r}; correct the row"
            )
        elif positive is not None:
            rewards = _matches(table, reward, str(positive).strip())
        elif kind == "category":
            rewards, classes = levels(table, reward)
        elif kind == "binary":
            remedy = "name the value that pays with --positive, or the trials with --trials"
            rewards = table.values(reward, kind, remedy)
        else:
            rewards = table.values(reward, kind)
        if features is None:
            chosen = [column for column in table.columns if column not in (reward, trials)]
        else:
            chosen = table.require_all(features, "--features")
        if reward in chosen:
            raise InputError(f"The reward {reward!r} cannot also be a feature; leave it out.")
        matrix, names = design(table, chosen, standardize)
    return Labelled(matrix, names, rewards.astype(np.float64), attempts, classes)


def standardized(values: np.ndarray) -> np.ndarray:
    """A column with mean 0 and standard deviation 1, or zeros if it is constant. NaN stays."""
    known = values[~np.isnan(values)]
    if not len(known) or known.min() == known.max():
        return 0 * np.abs(values)
    size = np.abs(known).max()  # squares of huge values would overflow
    return (values / size - (known / size).mean()) / (known / size).std()


def _matches(table: Table, reward: str, positive: str) -> np.ndarray:
    """Which rows equal `positive`, compared as numbers if both are numeric."""
    if table.kind_of(reward) == "number" and re.fullmatch(r"[+-]?\d+(\.\d*)?", positive):
        found = table.values(reward, "number") == float(positive)
    else:
        texts = pd.Series(table.values(reward, "category"))
        found = (texts.str.casefold() == positive.casefold()).to_numpy()
    if not found.any():
        seen = ", ".join(map(repr, pd.unique(table.values(reward, "text"))[:10]))
        raise InputError(f"Column {reward!r} never holds {positive!r}; it holds {seen}.")
    return found


def levels(table: Table, column: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's index among the column's sorted values, whatever their case, and those values."""
    if table.kind_of(column) == "number":
        codes, numbers = pd.factorize(table.values(column, "number"), sort=True)
        found = tuple(f"{number:.15g}" for number in numbers)
    else:
        texts = pd.Series(table.values(column, "category"))
        codes, _ = pd.factorize(texts.str.casefold(), sort=True)
        found = tuple(texts.groupby(codes).first())
    if len(found) > min(MAX_CATEGORIES, max(10, table.rows // 2)):
        raise _identifier_error(table, column, len(found))
    return codes, found


def _identifier_error(table: Table, column: str, distinct: int) -> InputError:
    return InputError(
        f"Column {column!r} has {distinct:,} different values in {table.rows:,} rows, like an "
        "identifier or free text; remove it, or name the columns to use."
    )


def design(
    table: Table, columns: list[str], standardize: bool
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The design matrix, with a last column of ones, and its columns' names."""
    features, encoded = read_features(table, columns, standardize)
    if "intercept" in features.names:
        raise InputError("An intercept is always added; remove the column called 'intercept'.")
    names = *features.names, *features.flag_names, "intercept"
    return np.column_stack([features.complete(encoded), np.ones(table.rows)]), names


def read_features(
    table: Table, columns: list[str], standardize: bool = False
) -> tuple[Features, np.ndarray]:
    """A feature encoder fitted to these columns, and the encoded rows."""
    _require_size(table.rows, len(columns))
    frame = pd.DataFrame(
        {column: table.feature_column(column) for column in columns}, range(table.rows)
    )
    for column in columns:
        numeric, distinct = frame[column].dtype.kind == "f", frame[column].nunique()
        named_as_id = re.fullmatch(ID_NAME, column) and distinct == table.rows
        if distinct > max(10, table.rows // 2) and (named_as_id or not numeric):
            raise _identifier_error(table, column, distinct)
        if numeric and standardize:
            frame[column] = standardized(frame[column].to_numpy())
    features = Features.of(frame, MAX_CATEGORIES)
    _require_size(table.rows, len(features.names))
    return features, features.encoded(frame)[0]


def _require_size(rows: int, width: int) -> None:
    if rows * width > MAX_CELLS:
        raise InputError(
            f"The features are over the limit of {MAX_CELLS:,} numbers; use fewer rows or columns."
        )
