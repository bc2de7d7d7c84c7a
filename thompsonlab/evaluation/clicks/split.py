"""The numbers of a traffic split, from which its report is written."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.data.click_log import ClickLog
from thompsonlab.models.items.item_prior import ItemPrior


@dataclass(frozen=True, repr=False)
class TrafficSplit:
    """Each item's posterior and share. `Allocation` describes the attributes."""

    items: pd.DataFrame
    contests: np.ndarray
    today: ClickLog
    prior: ItemPrior
    settings: Mapping[str, Any]

    @property
    def stopping_loss(self) -> float:
        """Clicks per 10,000 impressions lost by stopping now, on average over the contests."""
        return float(self.items["stopping_loss"].groupby(self.contests).first().mean())
