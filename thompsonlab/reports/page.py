"""The parts of a report, and its page. Every text is escaped."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class ReportFigure:
    """A figure with its name, its image as a data URI, and its caption."""

    name: str
    figure: "matplotlib.figure.Figure"
    image: str
    caption: str


@dataclass(frozen=True)
class ReportTable:
    """A table, shown without its index or any empty column, and its caption."""

    frame: pd.DataFrame
    caption: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "frame", without_empty_columns(self.frame))


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, then figures, then tables, and the path of any fuller report."""

    heading: str
    paragraphs: Sequence[str] = ()
    figures: Sequence[ReportFigure] = ()
    tables: Sequence[ReportTable] = ()
    link: str = ""
    tables_first: bool = False


@dataclass(frozen=True)
class Report:
    """The finding in a few plain sentences, any warnings, and sections that end with the method."""

    title: str
    finding: Sequence[str]
    sections: Sequence[Section]
    warnings: Sequence[str] = ()

    def html(self) -> str:
        """The whole page."""
        loader = jinja2.PackageLoader(__package__)
        templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        templates.filters["number"] = number
        return templates.get_template("report.html").render(report=self)


def without_empty_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The columns in which some cell shows something."""
    filled = [any(number(cell).strip(" –") for cell in column) for _, column in frame.items()]
    return frame.loc[:, filled]


def number(value: Any) -> str:
    """A float to three significant digits, or all of its integer part; anything else as it is."""
    if pd.isna(value) is True:
        return "–"
    if not isinstance(value, float):
        return f"{value:,}" if type(value) is int else str(value)
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def interval(ends: Iterable[float] | None) -> str:
    """A mean and its interval, as "1.2 (0.9 to 1.5)"."""
    return "–" if ends is None else "{} ({} to {})".format(*map(number, ends))


def listed(names: Sequence[str]) -> str:
    """Names as a phrase: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
