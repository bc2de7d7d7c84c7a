"""The sheets of a workbook, as tables of text."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from thompsonlab.data.layout import SAMPLE_ROWS, header_position
from thompsonlab.errors import InputError
from thompsonlab.runtime.progress import notice


def is_workbook(path: Path) -> bool:
    """Whether it is a file that starts as those of Excel and OpenDocument do."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheets(path: Path) -> dict[str, pd.DataFrame]:
    """Each visible sheet that has rows below a header. Formulas give their saved values."""
    import python_calamine as calamine

    try:
        with path.open("rb") as file, calamine.load_workbook(file) as book:
            sheets = {
                sheet.name: book.get_sheet_by_name(sheet.name).to_python()
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
            }
    except calamine.CalamineError as error:
        raise InputError(
            f"{path} is not a workbook that can be read ({error}); save the table as CSV."
        ) from error
    found = {}
    for name, cells in sheets.items():
        rows = [[*map(_text, row)] for row in cells]
        if (top := header_position(rows[:SAMPLE_ROWS])) is not None and rows[top + 1 :]:
            found[name] = pd.DataFrame(rows[top + 1 :], columns=rows[top], dtype=object)
    if not found:
        raise InputError(f"The workbook {path} is empty; it needs a header and at least one row.")
    return found


def largest_sheet(path: Path, sheets: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The sheet with the most cells, with a notice if there are others."""
    name = max(sheets, key=lambda name: sheets[name].size)
    if len(sheets) > 1:
        notice(f"Of the {len(sheets)} sheets of {path}, the largest is read: {name!r}.")
    return sheets[name]


def _text(cell: object) -> str:
    """A workbook holds every number as a float, so the id 7 would otherwise become "7.0"."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
