"""Each item's text, from a table of items or from a column beside their ids."""

from collections.abc import Sequence

import pandas as pd

from thompsonlab.data import click_log
from thompsonlab.data.table import Source, Table, open_table
from thompsonlab.errors import InputError

USUAL_NAMES = (*click_log.USUAL_NAMES["text"], "description")


def read_item_texts(source: Source, ids: pd.Index, text: str | None) -> tuple[pd.Series, list[str]]:
    """The texts of these items, "" for any not listed, and the table's unused columns.

    The items' ids are in the column that holds most of them.
    """
    with open_table(source) as table:
        text = table.require(*USUAL_NAMES if text is None else [text], flag="--text")
        matches = {name: ids.isin(table.values(name, "text")).sum() for name in table.columns}
        # The texts may be the ids themselves, but another column that is as good comes first.
        key = max(matches, key=lambda name: (matches[name], name != text))
        if len(ids) and not matches[key]:
            raise InputError(
                f"No column of {table.name} holds the items' ids, such as {ids[0]!r}; add one."
            )
        texts = texts_beside(table, key, text, ())
        ignored = [name for name in table.columns if name not in (key, text)]
    assert texts is not None
    return texts.reindex(ids, fill_value=""), ignored


def texts_beside(table: Table, arm: str, text: str | None, free: Sequence[str]) -> pd.Series | None:
    """Texts by id, named for their column: `text`, or one of `free` that has a usual name.

    A column that varies within an item, as users' reviews do, would give outcomes away. It is
    refused if it was named, and is otherwise passed over.
    """
    column = table.choose(
        text, [name for name in USUAL_NAMES if table.find(name) in free], "--text"
    )
    if column is None:
        return None
    ids, cells = table.values(arm, "text"), pd.Series(table.values(column, "text"), name=column)
    first = cells.mask(cells == "").groupby(ids).first().fillna("")
    differs = (cells != "").to_numpy() & (cells.to_numpy() != first.loc[ids].to_numpy())
    if text is None and differs.any():
        return None
    table.refuse_where(column, differs, "differs from this item's earlier text; give it only one")
    return first
