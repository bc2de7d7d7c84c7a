"""From columns of numbers and categories, with values missing, to a matrix."""

import datetime
import functools
import math
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from thompsonlab.errors import InputError

if TYPE_CHECKING:  # an exported policy reads contexts too, and must start quickly
    import pandas as pd

LARGEST = 1e15  # the square of a larger number would overflow single precision in sums
MISSING = "(missing)"  # the category of a blank
MISSING_NUMBERS = "", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"
COMMONEST, BUCKETS = 64, 64  # of very many categories, some keep a column and the rest are hashed
MOST_SPARE_FLAGS = 8


@dataclass(frozen=True)
class Features:
    """How columns become numbers. It is plain data, and is saved with an agent.

    A category is matched whatever its case or spacing. One that is not known is hashed if its
    column has buckets, and otherwise sets none of the column's indicators.

    Attributes:
        columns: Each name, with its categories or with None for a number.
        buckets: For a column of very many categories, the indicators that the unlisted ones share.
        means: What stands in for a missing number.
        flags: For each indicator of missingness, the numbers that set it.
    """

    columns: Mapping[str, Sequence[Any] | None]
    buckets: Mapping[str, int] = field(default_factory=dict)
    means: Mapping[str, float] = field(default_factory=dict)
    flags: Sequence[Sequence[str]] = ()

    @classmethod
    def of(cls, sample: "pd.DataFrame", most: int = COMMONEST + BUCKETS) -> Self:
        """From a sample. A column is hashed if it has over `most` categories."""
        if not sample.columns.is_unique:
            raise InputError("Two columns have the same name; rename one.")
        columns: dict[str, list[Any] | None] = {}
        buckets, means, flags = {}, {}, []
        for label, cells in sample.items():
            if _holds_numbers(cells):
                values = numbers_or_nan(f"column {label!r}", cells)
                columns[name := str(label)], known = None, values[~np.isnan(values)]
                means[name] = float(known.mean()) if len(known) else 0.0
                flags += [[name]] * (len(known) < len(values))
                continue
            counts = _category_counts(cells)
            if len(counts) > most:
                buckets[str(label)] = BUCKETS
                counts = Counter({k: n for k, n in counts.most_common(COMMONEST) if n > 1})
            columns[str(label)] = sorted(counts, key=category_key)
        return cls(columns, buckets, means, flags)

    def with_spare_flags(self) -> Self:
        """With indicators for the numbers that were never missing too. Very many share a few."""
        flagged = {name for flag in self.flags for name in flag}
        others = [n for n, levels in self.columns.items() if levels is None and n not in flagged]
        spare = [others[first::MOST_SPARE_FLAGS] for first in range(MOST_SPARE_FLAGS)]
        return replace(self, flags=[*self.flags, *filter(None, spare)])

    @functools.cached_property
    def names(self) -> list[str]:
        """A name for each number that `encoded` gives."""
        return [each for name in self.columns for each in self._names_of(name)]

    @functools.cached_property
    def only_numbers(self) -> bool:
        """Whether no column has categories."""
        return all(levels is None for levels in self.columns.values())

    @property
    def flag_names(self) -> list[str]:
        """A name for each number that `flagged` adds."""
        return [f"{' or '.join(flag)} missing" for flag in self.flags]

    def encoded(self, given: Any) -> tuple[np.ndarray, Counter[str]]:
        """(rows, names) From a table or dict, with NaN for missing numbers; and unknown categories.

        Those are counted by their column.
        """
        blocks, unknown = [], Counter[str]()
        for name, levels in self.columns.items():
            if levels is None:
                blocks.append(numbers_or_nan(f"column {name!r}", given[name]).reshape(-1, 1))
                continue
            places = self._places(name, several(given[name]))
            blocks.append(places[:, None] == np.arange(len(levels) + self.buckets.get(name, 0)))
            if places.min(initial=0) < 0:
                unknown[name] = int((places < 0).sum())
        if len({len(block) for block in blocks}) > 1:
            lengths = ", ".join(f"{n} {len(b)}" for n, b in zip(self.columns, blocks, strict=True))
            raise InputError(f"The columns differ in length ({lengths}); give one value a row.")
        return np.hstack(blocks, dtype=float) if blocks else np.zeros((len(given), 0)), unknown

    def unknown(self, encoded: np.ndarray) -> Counter[str]:
        """The same counts, from rows that are encoded already."""
        ends = np.cumsum([len(self._names_of(name)) for name in self.columns], dtype=int)
        blocks = zip(self.columns.items(), np.split(encoded, ends, axis=1), strict=False)
        return +Counter({n: int((~b.any(1)).sum()) for (n, levels), b in blocks if levels})

    def flagged(self, encoded: np.ndarray, means: np.ndarray | None = None) -> np.ndarray:
        """These rows, followed by their indicators of missingness. `means` fill the gaps first."""
        if means is not None and any_missing(encoded):
            encoded = np.where(np.isnan(encoded), means, encoded)
        if not self.flags:
            return encoded
        flagged = np.zeros((*encoded.shape[:-1], len(self.names) + len(self.flags)))
        flagged[..., : len(self.names)] = encoded
        if any_missing(encoded):
            flagged[..., len(self.names) :] = np.isnan(encoded) @ self._flag_members
        return flagged

    def complete(self, encoded: np.ndarray) -> np.ndarray:
        """As `flagged`, with each missing number replaced by its mean."""
        flagged = self.flagged(encoded)
        means = [self.means.get(name, 0) for name in (*self.names, *self.flag_names)]
        return np.where(np.isnan(flagged), means, flagged)

    def _names_of(self, name: str) -> list[str]:
        if (levels := self.columns[name]) is None:
            return [name]
        hashed = [f"#{bucket}" for bucket in range(self.buckets.get(name, 0))]
        return [f"{name}={level}" for level in (*levels, *hashed)]

    def _places(self, name: str, values: Sequence[Any]) -> np.ndarray:
        known, buckets = self._known[name], self.buckets.get(name, 0)
        found, listed = dict[Any, int](), len(self.columns[name] or ())
        try:
            for value in dict.fromkeys(values):
                if (place := known.get(value)) is None:
                    key = category_key(value)
                    hashed = listed + zlib.crc32(key.encode(errors="replace")) % (buckets or 1)
                    place = known.get(key, hashed if buckets else -1)
                found[value] = place
        except TypeError as error:
            raise InputError(f"The column {name!r} must hold one category a row.") from error
        return np.array([found[value] for value in values], int)

    @functools.cached_property
    def _known(self) -> dict[str, dict[Any, int]]:
        """Each category's place, by its key and by its own spelling, which comes first."""
        return {
            name: {category_key(level): place for place, level in enumerate(levels or ())}
            | {level: place for place, level in enumerate(levels or ())}
            for name, levels in self.columns.items()
        }

    @functools.cached_property
    def _flag_members(self) -> np.ndarray:
        return np.array([[name in flag for flag in self.flags] for name in self.names])


def as_pandas(frame: Any) -> Any:
    """A Polars frame as a pandas one, and anything else as it is."""
    if hasattr(frame, "get_columns"):
        import pandas as pd

        return pd.DataFrame({column.name: _from_polars(column) for column in frame.get_columns()})
    return frame


def _from_polars(column: Any) -> Any:
    """NumPy would round long ids that have gaps, and spread a record over several columns."""
    if column.dtype.is_nested() or (column.dtype.is_integer() and column.null_count()):
        return np.fromiter(column.to_list(), object)
    return column.to_numpy()


def any_missing(values: np.ndarray) -> bool:
    """Whether there is a NaN. A NumPy reduction would cost a live decision more."""
    return math.isnan(sum(values.ravel().tolist()) if values.size < 100 else values.sum())


def several(given: Any) -> list[Any]:
    """The things in a collection, or the one thing that is not."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def is_blank(value: Any) -> bool:
    """Whether this is None, a NaN, or a missing value of pandas, which is then loaded already."""
    if (pandas := sys.modules.get("pandas")) is not None:
        return pandas.isna(value) is True
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def category_key(value: Any) -> str:
    """The same text for 3, 3.0 and "3", for "Red" and " red", and for every kind of blank."""
    if is_blank(value):
        return MISSING
    whole = isinstance(value, float | np.floating) and value.is_integer()
    text = str(int(value) if whole else value).strip().casefold()
    return MISSING if text in ("", "?") else text


def with_ones(matrix: np.ndarray) -> np.ndarray:
    """The same rows, each with a 1 at its end."""
    padded = np.empty((len(matrix), matrix.shape[1] + 1))
    padded[:, :-1], padded[:, -1] = matrix, 1
    return padded


def numbers(name: str, given: Any, largest: float = LARGEST) -> np.ndarray:
    """Finite numbers of a sane size, as a new array."""
    try:
        values = np.array(given, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {name} must be numbers ({error}).") from error
    if np.count_nonzero(np.abs(values) <= largest) < values.size:
        raise InputError(f"The {name} must be finite and within ±{largest:g}, with none missing.")
    return values


def numbers_or_nan(name: str, given: Any) -> np.ndarray:
    """Numbers of a sane size as a new array, with NaN for those missing. A time is in seconds."""
    try:
        if (values := np.asarray(given)).dtype.kind in "mM":
            since = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
            values = np.asarray(since / np.timedelta64(1, "s"))
        elif values.dtype.kind not in "biuf":
            values = np.vectorize(_number, [float])(np.array(given, object))
        values = values.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {name} must hold numbers ({error}).") from error
    if np.count_nonzero(np.abs(values) > LARGEST):
        raise InputError(f"The {name} must hold finite numbers, within ±10^15.")
    return values


def _number(cell: Any) -> float:
    if is_blank(cell) or _marks_missing(cell):
        return np.nan
    if hasattr(cell, "total_seconds"):
        return float(cell.total_seconds())
    if not isinstance(cell, datetime.date):
        return float(cell)
    if not isinstance(cell, datetime.datetime):
        cell = datetime.datetime.combine(cell, datetime.time())
    return (cell if cell.tzinfo else cell.replace(tzinfo=datetime.UTC)).timestamp()


def _marks_missing(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().casefold() in MISSING_NUMBERS


def _holds_numbers(cells: "pd.Series") -> bool:
    """Digits kept as text, such as postcodes, are categories, unless a mark made them text."""
    if cells.dtype.name == "category":
        return False
    if cells.dtype.kind in "biufmM":
        return True
    try:
        distinct = cells.dropna().unique()
        known = ~np.isnan(numbers_or_nan("column", np.array(distinct, object)))
    except (InputError, TypeError):
        return False
    texts = any(isinstance(cell, str) for cell in distinct)
    return not texts or (known.any() and not known.all())


def _category_counts(cells: "pd.Series") -> Counter[Any]:
    """How often each category occurs, under its first spelling."""
    try:
        counted = cells.value_counts(dropna=False, sort=False)
    except TypeError as error:
        raise InputError(f"The column {cells.name!r} must hold one value a row.") from error
    spellings, counts = {MISSING: MISSING}, Counter[Any]()
    for value, count in counted.items():
        key = category_key(value)
        counts[spellings.setdefault(key, value.strip() if isinstance(value, str) else key)] += count
    return counts
