"""Finding a log, and splitting it into periods that share no group and no text."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from thompsonlab.data import public
from thompsonlab.data.click_log import ClickLog, Columns, read_history
from thompsonlab.data.mind import read_mind
from thompsonlab.data.table import Source, is_path
from thompsonlab.errors import InputError


def open_log(
    source: Source, columns: Columns, min_impressions: int = 1, rescale: bool = False
) -> ClickLog:
    """Read a table, MIND's folder or "upworthy", in an order that does not depend on the file's.

    The paper's set-up for MIND is `min_impressions=100` and `rescale=True`.
    """
    if not is_path(source):
        log = read_history(source, columns)
    elif str(source) == "upworthy" and not Path(source).is_file():
        log = read_history(public.upworthy(), columns)
    elif (path := Path(source).expanduser()).is_dir() and not any(path.rglob("*.parquet")):
        log = read_mind(path, min_impressions)
    else:
        log = read_history(path, columns)
    if not (kept := log["impressions"] >= min_impressions).any():
        raise InputError(f"No item has {min_impressions:,} impressions; lower --min-impressions.")
    order = ["time", "group", "within", "text", "item", "impressions", "clicks"]
    log = log.take(log.items[kept].sort_values(order, kind="stable").index.to_numpy())
    return log.rescaled() if rescale else log


def normalised_texts(log: ClickLog) -> np.ndarray:
    """Each text in lower case with single spaces, so that copies compare equal."""
    return np.array([" ".join(text.casefold().split()) for text in log["text"]], dtype=object)


def split_by_time(log: ClickLog, cuts: Sequence[float]) -> list[np.ndarray]:
    """The positions of the items in each period, where `cuts` are cumulative shares of the items.

    A group stays whole, at the time of its first item. An item whose text (or, with none, whose
    identifier) ran in an earlier period is left out. Items of the same time, or of a log without
    times, fall in a fixed random order.
    """
    texts, stories = np.where(log["text"] == "", log["item"], normalised_texts(log)), log.stories
    time = log.items["time"].fillna(0).groupby(stories).transform("min").to_numpy()
    names = zip(log["group"], texts, strict=True)
    hashes = [
        zlib.crc32((group or text or str(n)).encode()) for n, (group, text) in enumerate(names)
    ]
    order = np.lexsort((stories, np.array(hashes), time))
    new_time = 1 + np.flatnonzero(np.diff(time[order]))
    new_story = 1 + np.flatnonzero(np.diff(stories[order]))

    def boundary(share: float) -> int:
        """The nearest change of time if one is close, or else the nearest change of story."""
        target = share * len(log)
        close = new_time[abs(new_time - target) <= 0.02 * len(log)]
        choices = close if len(close) else new_story
        return choices[abs(choices - target).argmin()] if len(choices) else len(log)

    periods, seen = [], set[str]()
    for rows in np.split(order, [boundary(share) for share in cuts]):
        periods.append(np.sort(rows[np.array([text not in seen for text in texts[rows]], bool)]))
        seen.update(text for text in texts[rows] if text)
    if min(map(len, periods)) < 2:
        raise InputError(
            f"The log's {len(log):,} items in {stories.max() + 1:,} groups are too few to hold out "
            "later ones with new texts; use a longer log, of about 20 groups or more."
        )
    return periods


def split_at_random(log: ClickLog, share: float) -> list[np.ndarray]:
    """Two parts that share no group and no text, whatever the items' times."""
    return split_by_time(replace(log, items=log.items.assign(time=np.nan)), [share])
