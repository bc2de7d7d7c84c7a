"""The variants of a click log that can be compared with one another."""

from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.data.click_log import ClickLog
from thompsonlab.data.periods import normalised_texts

# The weeks that touch 2013-06-25 to 2014-01-10, in days since 1970.
UNRANDOMISED = 15_875, 16_080
UPWORTHY_GROUP = "clickability_test_id"


def unrandomised(log: ClickLog) -> np.ndarray:
    """Which items ran while, by its authors' account, Upworthy's archive was not randomised."""
    return (log.columns.group == UPWORTHY_GROUP) & in_unrandomised_weeks(log["time"])


def in_unrandomised_weeks(days: np.ndarray) -> np.ndarray:
    """Which of these times, in days since 1970, fall in those weeks."""
    return (days >= UNRANDOMISED[0]) & (days <= UNRANDOMISED[1])


def contests(log: ClickLog) -> np.ndarray:
    """Each item's contest: a number shared by items of the same story and `within` value."""
    return pd.MultiIndex.from_arrays([log.stories, log["within"]]).factorize()[0]


def variants_of(log: ClickLog) -> tuple[np.ndarray, Any]:
    """Each item's contest, and the items grouped by the variant that they show."""
    texts = np.where(log["text"] == "", np.arange(len(log)).astype(str), normalised_texts(log))
    contest = contests(log)
    return contest, log.items.groupby([contest, texts, *(log.features[n] for n in log.features)])


def contrasts(log: ClickLog) -> pd.DataFrame:
    """The `contest`, first `row` and pooled counts of each text that was tested against another."""
    texts, rows = normalised_texts(log), np.arange(len(log))
    items = log.items.assign(contest=contests(log), text=texts, row=rows)
    sums = {"row": "first", "clicks": "sum", "impressions": "sum"}
    pooled = items[~unrandomised(log)].groupby(["contest", "text"], as_index=False).agg(sums)
    return pooled[pooled["contest"].duplicated(keep=False)].reset_index(drop=True)
