"""A log of items and their clicks, from one row per item or one row per impression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from thompsonlab.data.table import Kind, Source, Table, notice_near_duplicates, open_table
from thompsonlab.errors import InputError
from thompsonlab.runtime.progress import notice

MAX_ITEMS = 1_000_000

USUAL_NAMES = {
    "text": ("headline", "title", "text", "subject", "subject_line", "headline_text"),
    "reward": ("clicks", "click", "clicked", "is_click", "successes", "conversions"),
    "trials": ("impressions", "impression_count", "views", "shown", "trials"),
    "arm": ("item_id", "item", "article_id", "news_id", "product_id", "sku"),
    "time": (
        *("test_week", "time", "timestamp", "datetime", "date"),
        *("published_at", "published", "created_at", "day", "week", "month"),
    ),
    "group": (
        *("clickability_test_id", "group", "group_id", "story", "story_id"),
        *("test_id", "test", "experiment_id", "experiment"),
    ),
    "within": ("eyecatcher_id",),
}
USUAL_FEATURES = ("category", "subcategory", "section", "topic")


@dataclass(frozen=True)
class Columns:
    """Which of a log's columns holds what. A column left as None is found by its usual names.

    "none" leaves a role empty, even if a column has one of its usual names.

    Attributes:
        text: The headline or description.
        reward: The number of clicks, or whether the row's impression was clicked.
        trials: The number of impressions. Without it, each row is one impression.
        arm: What identifies an item. Rows of the same item and group are added up.
        time: When the item ran.
        group: The story or test of which the item is a variant.
        within: What variants must also share to be compared, such as their image.
        features: Other numbers and categories known before the item ran. Only those named here or
            with a usual name are used, as a log's other columns often give the outcome away.
    """

    text: str | None = None
    reward: str | None = None
    trials: str | None = None
    arm: str | None = None
    time: str | None = None
    group: str | None = None
    within: str | None = None
    features: Sequence[str] | None = None

    def as_arguments(self) -> dict[str, Any]:
        """The arguments that select exactly these columns, for `settings.json`."""
        return {role: "none" if name is None else name for role, name in vars(self).items()}

    def labels(self) -> dict[str, str | None]:
        """The columns that tell one item from another, by their names in `ClickLog.items`."""
        return {"item": self.arm, "text": self.text, "group": self.group, "within": self.within}

    def found_in(self, table: Table) -> Self:
        """Resolve each role to a column of the table, by the given name or a usual one."""
        found = table.roles({role: getattr(self, role) for role in USUAL_NAMES}, USUAL_NAMES)
        if not (self.arm or found["arm"]) and (found["trials"] or not found["text"]):
            found["arm"] = table.find("id")  # otherwise it may name the impression
        if self.features is None:
            features = [name for name in map(table.find, USUAL_FEATURES) if name]
            features = [name for name in features if name not in found.values()]
        else:
            features = table.require_all(self.features, "--features")
        if leaked := {found["reward"], found["trials"]}.intersection(features):
            raise InputError(f"{leaked.pop()!r} is an outcome; leave it out of --features.")
        return replace(self, **found, features=tuple(features))


@dataclass(frozen=True, eq=False)
class ClickLog:
    """Items and their clicks.

    Attributes:
        items: A row for each item: `item`, `text`, `group` and `within` (each "" if unknown),
            `time` (NaN if unknown), `clicks` and `impressions`.
        features: The same rows' other features: floats, or strings for categories.
        columns: The columns that all this came from.
    """

    items: pd.DataFrame
    features: pd.DataFrame
    columns: Columns

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.items[column].to_numpy()

    @property
    def rates(self) -> np.ndarray:
        """Each item's logged click rate."""
        return self["clicks"] / self["impressions"]

    @property
    def stories(self) -> np.ndarray:
        """A number for each item's group. An item without a group is a story by itself."""
        codes, _ = pd.factorize(self["group"])
        return pd.factorize(np.where(self["group"] == "", -1 - np.arange(len(self)), codes))[0]

    def take(self, rows: np.ndarray) -> Self:
        """The items at these positions, or under this mask."""
        items, features = (t.iloc[rows].reset_index(drop=True) for t in (self.items, self.features))
        return replace(self, items=items, features=features)

    def rescaled(self) -> Self:
        """The paper's rescaling: every rate's logit is moved so that their mean is zero."""
        clicks, impressions = self["clicks"], self["impressions"]
        logits = empirical_logits(clicks, impressions)
        rates = 1 / (1 + np.exp(logits.mean() - logits))
        return replace(self, items=self.items.assign(clicks=np.round(rates * impressions)))


def empirical_logits(clicks: np.ndarray, impressions: np.ndarray) -> np.ndarray:
    """The logit of each rate, with half a click and half a miss added so that it is finite."""
    return np.log((clicks + 0.5) / (impressions - clicks + 0.5))


def read_history(source: Source, columns: Columns) -> ClickLog:
    """Read past items, leaving out any that were never shown."""
    with open_table(source) as table:
        columns = columns.found_in(table)
        reward = table.require(columns.reward or "clicks", flag="--reward")
        columns = replace(columns, reward=reward)
        coded = filter(None, map(table.find, USUAL_FEATURES))  # categories, even if numeric
        log = read_items(table, columns, dict.fromkeys(coded, "category"))
    log = log.take(log["impressions"] > 0)
    if not 0 < log["clicks"].sum() < log["impressions"].sum():
        raise InputError(
            f"Column {columns.reward!r} shows no clicks, or nothing but clicks, so there is "
            "nothing to learn; check --reward and --trials."
        )
    return log


def read_items(table: Table, columns: Columns, kinds: dict[str, Kind]) -> ClickLog:
    """Add up a table's rows by item, out of core. `kinds` fixes how features are read.

    `columns` has been found in the table. Without clicks, every item has no impressions yet.
    """
    clicks, impressions = _counts(table, columns)
    labels = columns.labels()
    cells = {key: table.sql(name, "text") if name else "''" for key, name in labels.items()}
    time = table.sql(columns.time, "time") if columns.time else "NULL::DOUBLE"
    features, categories = [], []
    for name in columns.features or ():
        kind = kinds.get(name) or table.kind_of(name)
        if kind == "category":
            categories.append(f"lower({table.sql(name, 'text')})")
            features.append(f"max({categories[-1]})")
        else:
            features.append(f"avg({table.sql(name, kind, missing=True)})")

    if columns.arm:
        keys = [table.sql(columns.arm, "category"), cells["group"]]
    elif columns.trials or not columns.reward:
        keys = ["rowid"]
    else:
        keys = [cells["text"], cells["group"], cells["within"], *categories]
    selected = [
        *(f'max({cell}) AS "{key}"' for key, cell in cells.items()),
        f"min({time}) AS time, sum({clicks}) AS clicks, sum({impressions}) AS impressions",
        *(f"{feature} AS feature{index}" for index, feature in enumerate(features)),
    ]
    grouped = ", ".join(key for key in keys if key != "''") or "()"
    frame = table.query(
        f"""SELECT {", ".join(selected)} FROM cells
            GROUP BY {grouped} ORDER BY min(rowid) LIMIT {MAX_ITEMS + 1}"""
    )
    if len(frame) > MAX_ITEMS:
        raise InputError(
            f"{table.name} is over the limit of {MAX_ITEMS:,} items; name the column that "
            "identifies an item with --arm, or keep only recent ones."
        )
    first_feature = len(frame.columns) - len(features)
    others = frame.iloc[:, first_feature:].set_axis(list(columns.features or ()), axis=1)
    if columns.arm:
        notice_near_duplicates("items", pd.Index(frame["item"].unique()))
    items = frame.iloc[:, :first_feature].astype({"clicks": float, "impressions": float})
    return ClickLog(items, _fill_missing(others, table.name), columns)


def _fill_missing(features: pd.DataFrame, source: str) -> pd.DataFrame:
    """Replace each missing number with its column's mean."""
    for name, missing in features.isna().sum().items():
        if missing == len(features):
            raise InputError(f"Column {name!r} of {source} is empty; give at least one value.")
        if missing:
            notice(f"{missing:,} item(s) of {source} have no {name!r}, and get the others' mean.")
    return features.fillna(features.mean(numeric_only=True))


def _counts(table: Table, columns: Columns) -> tuple[str, str]:
    """The SQL for a row's clicks and impressions."""
    if columns.reward is None:
        if columns.trials:
            table.require("clicks", flag="--reward")
        return "0", "0"
    if columns.trials is None:
        remedy = "for counts, name the column of impressions with --trials"
        clicked = table.sql(columns.reward, "binary", remedy)
        if not (columns.arm or columns.text):
            table.require("item_id", flag="--arm or --text")
        return clicked, "1"
    clicks, impressions = (table.sql(c, "count") for c in (columns.reward, columns.trials))
    problem = f"is more than {columns.trials!r}; correct or remove the row"
    table.refuse(columns.reward, f"{clicks} > {impressions}", problem)
    return clicks, impressions
