"""What no report's figure may do. conftest.py checks each one that a test draws."""


def has_bars_on_a_logarithmic_axis(figure):
    """Whether some bar's length lies along one."""
    return any(
        {"horizontal": axes.get_xscale(), "vertical": axes.get_yscale()}[bars.orientation]
        != "linear"
        for axes in figure.axes
        for bars in axes.containers
        if hasattr(bars, "orientation")
    )
