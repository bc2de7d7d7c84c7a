"""Figures in one style, in which an agent or a sampler always looks the same."""

import base64
import functools
import io
import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from thompsonlab.registry.names import AGENTS, SAMPLERS
from thompsonlab.reports.page import ReportFigure

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.axes import Axes

# Eleven colours and four dashes share no factor, so 44 consecutive styles are all different.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00", "#7b52ab", "#56b4e9"),
    *("#8c564b", "#cc79a7", "#7f7f7f", "#9aa500", "#222222"),
)
DASHES = "-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2))
GUIDE: Any = {"color": "#555555", "linewidth": 0.8}  # a thin line to read the others against
STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.color": "#e6eaf0",
    "svg.fonttype": "none",  # the browser sets the text, so every writing system has its glyphs
    "svg.hashsalt": "thompsonlab",
    "text.parse_math": False,  # a "$" in a user's text is a dollar sign
}


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and dash for each name: fixed for the catalogue's, and spare ones for others."""
    indices = {name: index for known in (SAMPLERS, AGENTS) for index, name in enumerate(known)}
    names = list(names)
    taken = {indices[name] % len(COLOURS) for name in names if name in indices}
    unused = [index for index in range(len(COLOURS)) if index not in taken]
    spare = itertools.chain(unused, itertools.count(len(indices)))
    chosen = {name: indices[name] if name in indices else next(spare) for name in names}
    return {
        name: {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}
        for name, index in chosen.items()
    }


@dataclass(frozen=True)
class Canvas:
    """A figure being drawn. `axes` is its first panel, and `figure.axes` all of them."""

    figure: "matplotlib.figure.Figure"
    axes: "Axes"

    def curve(self, label: str, x: Any, y: Any, error: Any = 0, **style: Any) -> None:
        """A line with a band of ± `error`."""
        (line,) = self.axes.plot(x, y, linewidth=1.8, **style)
        line.set_label(" " + shortened(label))  # a legend would skip a label that starts with "_"
        self.band(x, y - error, y + error, line.get_color())

    def band(self, x: Any, low: Any, high: Any, colour: Any) -> None:
        """The pale interval around a line."""
        self.axes.fill_between(x, low, high, color=colour, alpha=0.13, lw=0)

    def label_rows(self, labels: Sequence[str], **font: Any) -> None:
        """Put a label on each of the rows 0, 1 and so on, the first on top."""
        self.axes.set_yticks(range(len(labels)), labels, **font)
        self.axes.set_ylim(len(labels) - 0.4, -0.6)
        self.axes.grid(axis="y", visible=False)

    def finish(self, name: str, caption: str) -> ReportFigure:
        """Add a legend of the first panel's labels below the figure, and make the picture."""
        for axis in (axis for panel in self.figure.axes for axis in (panel.xaxis, panel.yaxis)):
            if axis.get_scale() in ("log", "symlog"):  # the default labels need mathtext
                axis.set_major_formatter(lambda value, _: f"{value:,g}")
                axis.set_ticks([], minor=True)
        handles, labels = self.axes.get_legend_handles_labels()
        if handles:
            columns = 3 if max(map(len, labels)) < 16 else 2
            rows = -(-len(labels) // columns)
            self.figure.set_figheight(self.figure.get_figheight() + 0.2 * rows)
            style: Any = {"frameon": False, "fontsize": 9, "handlelength": 2.8, "columnspacing": 1}
            self.figure.legend(handles, labels, loc="outside lower center", ncols=columns, **style)
        # Without pyplot, Jupyter would show the figure as a line of text.
        self.figure._repr_svg_ = functools.partial(_svg, self.figure)  # type: ignore[attr-defined]
        encoded = base64.b64encode(_svg(self.figure).encode()).decode()
        return ReportFigure(name, self.figure, f"data:image/svg+xml;base64,{encoded}", caption)


def _svg(figure: "matplotlib.figure.Figure") -> str:
    import matplotlib

    picture = io.StringIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()


@contextmanager
def canvas(
    xlabel: str, ylabel: str = "", *, height: float = 3.4, panels: tuple[int, int] = (1, 1)
) -> Iterator[Canvas]:
    """A new figure in the reports' style. Finish it inside the block."""
    import matplotlib.figure
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.rcsetup import cycler

    with matplotlib.rc_context({**STYLE, "axes.prop_cycle": cycler(color=COLOURS)}):
        figure = matplotlib.figure.Figure(figsize=(5.2, height), dpi=72, layout="constrained")
        FigureCanvasSVG(figure)
        grid = figure.subplots(*panels, squeeze=False)
        grid[-1, 0].set_xlabel(xlabel)
        grid[0, 0].set_ylabel(ylabel)
        yield Canvas(figure, grid[0, 0])


def shortened(text: str, length: int = 34) -> str:
    """A user's text on one line, short enough to be a label."""
    line = "".join(character if character.isprintable() else " " for character in text)
    return line if len(line) <= length else line[: length - 1] + "…"
