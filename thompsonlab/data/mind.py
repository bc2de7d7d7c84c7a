"""The Microsoft News Dataset (Wu et al., 2020), read from the user's own copy of its folder."""

from pathlib import Path

import pandas as pd

from thompsonlab.data.click_log import ClickLog, Columns
from thompsonlab.data.layout import Layout
from thompsonlab.data.table import open_table
from thompsonlab.errors import InputError
from thompsonlab.runtime.progress import notice

# Neither file has a header, and titles hold bare quotation marks.
_NEWS = ("item", "category", "subcategory", "title", "abstract", "url", "entities", "more entities")
MAX_UNKNOWN_SHARE = 0.05  # of the impressions; above it, the files are of different splits
_BEHAVIORS = ("impression", "user", "time", "history", "displayed")


def read_mind(folder: Path, min_impressions: int = 1) -> ClickLog:
    """Each displayed article, with its title, categories, counts and first showing."""
    if not all((folder / name).is_file() for name in ("news.tsv", "behaviors.tsv")):
        raise InputError(
            f"{folder} is a folder without MIND's news.tsv and behaviors.tsv; give a log's file."
        )
    with open_table(folder / "news.tsv", Layout("\t", _NEWS, skip=0, quoted=False)) as table:
        news = pd.DataFrame({name: table.values(name, "text") for name in _NEWS[:4]})
    with open_table(folder / "behaviors.tsv", Layout("\t", _BEHAVIORS, 0, quoted=False)) as table:
        displayed = table.sql("displayed", "category")
        table.refuse(
            "displayed",
            rf"NOT regexp_full_match({displayed}, '\S+-[01]( +\S+-[01])*')",
            "lacks the -0 and -1 that mark clicks; use MIND's training or validation folder",
        )
        time = f"try_strptime({table.sql('time', 'text')}, '%m/%d/%Y %I:%M:%S %p')"
        table.refuse("time", f"{time} IS NULL", "is not like 11/13/2019 8:36:57 AM; correct it")
        counts = table.query(
            f"""SELECT shown[:-3] AS item, epoch(min(time)) / 86400 AS time,
                    count(*) FILTER (shown[-1] = '1')::DOUBLE AS clicks,
                    count(*)::DOUBLE AS impressions
                FROM (SELECT unnest(string_split({displayed}, ' ')) AS shown, {time} AS time
                      FROM cells)
                WHERE shown != '' GROUP BY 1 ORDER BY 1"""
        )
    joined = counts.merge(news.drop_duplicates("item"), on="item", how="left")
    if len(unknown := joined[joined["title"].isna()]):
        share = unknown["impressions"].sum() / joined["impressions"].sum()
        found = (
            f"behaviors.tsv shows {len(unknown):,} article(s) that news.tsv lacks, such as "
            f"{unknown['item'].iloc[0]!r}, in {share:.1%} of its impressions"
        )
        most = int(unknown["impressions"].max())
        if most >= min_impressions and share > MAX_UNKNOWN_SHARE:
            raise InputError(
                f"{found}; use one split's files, or drop them with --min-impressions {most + 1}."
            )
        notice(f"{found}. They are left out.")
        joined = joined.dropna(subset="title").reset_index(drop=True)
    features = ("category", "subcategory")
    items = joined[list(counts.columns)].assign(text=joined["title"], group="", within="")
    columns = Columns(text="title", arm="item", time="time", features=features)
    return ClickLog(items, joined[list(features)], columns)
