"""What every command returns, and the folder that it writes."""

import abc
import functools
import html
import itertools
import json
import math
import platform
import tempfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from thompsonlab.errors import InputError, look_up
from thompsonlab.reports.latex import tabular
from thompsonlab.reports.netcdf import Variables, dataset, write_netcdf
from thompsonlab.reports.own_axes import draw_into
from thompsonlab.reports.page import Report, number, without_empty_columns
from thompsonlab.runtime.storage import replacing

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

FORMAT = 1
SETTINGS_FORMAT = 3


class Settings(dict[str, Any]):
    """A command's arguments. Those named in `not_stored` were objects, and are recorded as None."""

    not_stored: tuple[str, ...] = ()


class Result(abc.ABC):
    """A result that prints as a table, shows its report in Jupyter, and saves as a folder.

    Attributes:
        settings: The resolved settings, from which the run can be repeated.
    """

    settings: Mapping[str, Any]
    _command: ClassVar[str]

    @abc.abstractmethod
    def summary(self) -> dict[str, Any]:
        """The figures that scripts rely on: the contents of `summary.json`, without its format."""

    @abc.abstractmethod
    def table(self) -> pd.DataFrame:
        """The main table, as it is printed."""

    def _printed(self) -> pd.DataFrame:
        """The main table for a reader, if that differs from the one for programs."""
        return self.table()

    @abc.abstractmethod
    def finding(self) -> list[str]:
        """What was found, in two or three plain sentences."""

    def warnings(self) -> list[str]:
        """What a reader must know before trusting the finding."""
        return []

    @abc.abstractmethod
    def report(self) -> Report:
        """The page with the figures, tables and method."""

    @functools.cached_property
    def _report(self) -> Report:
        """The report, drawn once however often it is saved and shown."""
        return self.report()

    def plots(self) -> dict[str, "Figure"]:
        """The report's figures by name, as matplotlib objects that are yours to change."""
        return _figures(self.report())

    def plot(self, name: str, ax: Any = None) -> "Figure":
        """One of `plots`, such as "regret", drawn on `ax` if given: an Axes for each panel."""
        if ax is None:
            return look_up("plot", name, self.plots())
        return draw_into(look_up("plot", name, _figures(self._report)), ax)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The report's tables by their section's heading, as in "Ranking" and "Ranking 2"."""
        tables: dict[str, pd.DataFrame] = {}
        for section in self._report.sections:
            for table in (each for each in section.tables if not each.frame.empty):
                numbered = (f"{section.heading} {count}" for count in itertools.count(2))
                names = itertools.chain([section.heading], numbered)
                tables[next(name for name in names if name not in tables)] = table.frame.copy()
        return tables

    def to_latex(self, table: str | pd.DataFrame | None = None) -> str:
        """The main table, one of `tables` or your own cut of one, as a `tabular` for booktabs."""
        if not isinstance(table, pd.DataFrame):
            table = self._printed() if table is None else look_up("table", table, self.tables())
        return tabular(table)

    def arrays(self) -> Mapping[str, "xr.Dataset"]:
        """The full curves or draws, by the name of their NetCDF file."""
        return {name: dataset(variables) for name, variables in self._variables().items()}

    def _variables(self) -> Mapping[str, Variables]:
        return {}

    def save(self, out: str | Path) -> Path:
        """Write the folder, and give the path of its report."""
        folder = output_folder(out)
        versions = {name: version(name) for name in ("thompsonlab", "jax", "numpy")}
        versions["python"] = platform.python_version()
        settings = {"format": SETTINGS_FORMAT, "command": self._command, **self.settings}
        if not_stored := getattr(self.settings, "not_stored", ()):
            settings["not_stored"] = not_stored
        settings["versions"] = versions
        texts = {
            "summary.json": to_json({"format": FORMAT, **self.summary()}),
            "settings.json": to_json(settings),
            "report.html": self._report.html(),
            "table.tex": self.to_latex(),
        }
        for name, variables in self._variables().items():
            write_netcdf(folder / f"{name}.nc", variables, format=FORMAT)
        for name, text in texts.items():
            with replacing(folder / name) as scratch:
                scratch.write_text(text, encoding="utf-8")
        return folder / "report.html"

    def __repr__(self) -> str:
        shown = without_empty_columns(self._printed())
        table = shown.to_string(index=False, float_format=number, na_rep="–")
        return "\n\n".join([table, " ".join(self.finding()), *self.warnings()])

    def _repr_html_(self) -> str:
        page = html.escape(self._report.html())  # framed, so that the notebook's styles stay apart
        return f'<iframe srcdoc="{page}" style="width:100%;height:48rem;border:0"></iframe>'


def _figures(report: Report) -> dict[str, "Figure"]:
    return {each.name: each.figure for section in report.sections for each in section.figures}


def output_folder(out: str | Path) -> Path:
    """Make the folder and test writing. Commands call this first, so as to fail early."""
    folder = Path(out).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder} ({error.strerror}); choose another --out."
        ) from error
    return folder


def to_json(value: Any) -> str:
    """Strict JSON: NumPy's values become Python's, and NaN becomes null."""

    def plain(part: Any) -> Any:
        if isinstance(part, np.ndarray | np.generic):
            return plain(part.tolist())
        if isinstance(part, Mapping):
            return {str(key): plain(item) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return [plain(item) for item in part]
        if isinstance(part, float) and not math.isfinite(part):
            return None
        return str(part) if isinstance(part, Path) else part

    return json.dumps(plain(value), indent=2, ensure_ascii=False) + "\n"
