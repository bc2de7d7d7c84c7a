"""Items' numbers and categories as a matrix, with the columns that the training items had."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from thompsonlab.data.table import Kind

MOST_CATEGORIES = 500


@dataclass(frozen=True)
class ItemFeatures:
    """An encoder of items' features, fitted to the training items.

    Attributes:
        numbers: The range of each numeric column. A value outside counts as the nearer end, as
            the history says nothing of what lies beyond.
        categories: The values of each categorical column that have an indicator.
    """

    numbers: dict[str, list[float]]
    categories: dict[str, list[str]]

    @classmethod
    def fit(cls, features: pd.DataFrame) -> Self:
        """Note the ranges, and the commonest categories that occur more than once."""
        numbers, categories = {}, {}
        for name, column in features.items():
            if pd.api.types.is_numeric_dtype(column):
                numbers[str(name)] = [float(column.min()), float(column.max())]
            else:
                counts = column.value_counts().head(MOST_CATEGORIES)
                categories[str(name)] = sorted(counts.index[counts > 1])
        return cls(numbers, categories)

    @property
    def kinds(self) -> dict[str, Kind]:
        """How each column must be read."""
        numbers: dict[str, Kind] = dict.fromkeys(self.numbers, "number")
        return numbers | dict.fromkeys(self.categories, "category")

    def unseen(self, features: pd.DataFrame) -> dict[str, list[str]]:
        """The values that have no indicator, for each categorical column with any."""
        unseen = {
            n: sorted(set(features[n]) - {*known, ""}) for n, known in self.categories.items()
        }
        return {name: values for name, values in unseen.items() if values}

    def matrix(self, features: pd.DataFrame) -> np.ndarray:
        """Numbers from 0 to 1, then indicators. An unseen category has none set."""
        blocks = [np.zeros((len(features), 0))]
        for name, (low, high) in self.numbers.items():
            blocks.append((features[name].to_numpy().clip(low, high) - low) / (high - low or 1))
        for name, values in self.categories.items():
            codes = pd.Index(values).get_indexer(features[name])
            blocks.append(codes[:, None] == np.arange(len(values)))
        return np.column_stack(blocks).astype(np.float32)
