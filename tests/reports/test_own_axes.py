import copy

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import thompsonlab as tl
from tests.figures import has_bars_on_a_logarithmic_axis
from thompsonlab.reports.own_axes import draw_into
from thompsonlab.reports.plots import canvas

LABEL = r"_$\wrong$"


@pytest.fixture(scope="module")
def result():
    return tl.compare("logistic", agents={LABEL: "linear-ts", "random": {}}, runs=8, horizon=60)


def pixels(axes):
    """What is drawn inside the axes, at one size, without the frame, ticks and legend."""
    figure = axes.get_figure()
    figure.set(layout_engine="none", size_inches=(4, 3), dpi=50)
    for part in (*figure.legends, *figure.axes, *filter(None, [axes.get_legend()])):
        part.set_visible(part is axes)
    axes.set_position([0, 0, 1, 1])
    axes.set_axis_off()
    (picture := FigureCanvasAgg(figure)).draw()
    return np.array(picture.buffer_rgba(), int)


def assert_drawn_alike(figure, targets):
    FigureCanvasAgg(targets[0].get_figure()).draw()  # LABEL would fail as mathematics
    for source, target in zip(copy.deepcopy(figure).axes, targets, strict=True):
        assert (target.get_xlabel(), target.get_ylabel()) == (
            source.get_xlabel(),
            source.get_ylabel(),
        )
        expected = pixels(source)
        assert np.ptp(expected) > 0
        assert (np.abs(pixels(target) - expected) > 32).mean() < 1e-3


def test_every_plot_is_the_same_on_the_users_axes_and_leaves_the_report_whole(result):
    page = result._repr_html_()
    for name, figure in result.plots().items():
        other, axes = (own := Figure()).subplots(1, 2)
        assert result.plot(name, ax=axes) is own
        assert not other.has_data()
        assert_drawn_alike(figure, [axes])
    result.plot("regret", ax=(axes := Figure().subplots()))
    assert [text.get_text().strip() for text in axes.get_legend().get_texts()] == [*result.agents]
    assert result._repr_html_() == page


def test_panels_dates_categories_and_bars_go_over_too():
    with canvas("x", panels=(1, 3)) as plot:
        bars, dates, odd = plot.figure.axes
        bars.barh([LABEL, "b"], [1, 2], xerr=0.2, capsize=3, label="bars")
        dates.plot(pd.date_range("2024-01-01", periods=3), [1, 3, 2])
        dates.axhspan(1, 2, alpha=0.2)
        odd.stairs([-1, 0.001, 10], [0, 1, 2, 3])
        odd.set_yscale("symlog", linthresh=0.01)
        figure = plot.finish("", "").figure
    draw_into(figure, targets := Figure().subplots(3))
    assert [label.get_text() for label in targets[0].get_yticklabels()] == [LABEL, "b"]
    assert targets[0].get_legend().get_texts()[0].get_text() == "bars"
    assert_drawn_alike(figure, targets)
    with pytest.raises(tl.InputError, match="a list of 3 matplotlib Axes"):
        draw_into(figure, targets[0])

    assert not has_bars_on_a_logarithmic_axis(figure)
    bars.set_xscale("log")
    assert has_bars_on_a_logarithmic_axis(figure)


def test_a_results_tables_export_to_latex(result, tmp_path):
    result.save(tmp_path)
    assert (tmp_path / "table.tex").read_text() == result.to_latex()
    assert r"\_\$\textbackslash{}wrong\$ & " in result.to_latex()
    assert "over the leader" in result.to_latex("Ranking")
    assert result.to_latex(result.tables()["Ranking"][["agent"]]).count("&") == 0
    with pytest.raises(tl.InputError, match="did you mean Ranking"):
        result.to_latex("ranking")
