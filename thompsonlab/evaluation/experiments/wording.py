"""Names and numbers as the sentences about an experiment write them."""

import math

from thompsonlab.reports.page import number
from thompsonlab.reports.plots import shortened


def quoted(name: str) -> str:
    """A user's text, on one line."""
    return f"“{shortened(name, 60)}”"


def change(effect: float, absolute: bool = False) -> str:
    """A lift as a percentage, or a difference in the metric's own units."""
    if math.isnan(effect):
        return "–"
    if math.isinf(effect):
        return "any rise" if effect > 0 else "any fall"
    if absolute:
        return "+" * int(effect >= 0) + number(float(effect))
    return f"{effect:+.2%}" if 0 < abs(effect) < 0.01 else f"{effect:+.1%}"


def between(low: float, high: float, absolute: bool = False) -> str:
    """An interval of changes."""
    return f"{change(low, absolute)} to {change(high, absolute)}"


def limit(tolerance: float | None, both_ways: float) -> str:
    """A guardrail's limit."""
    return f"±{both_ways:.0%}" if tolerance is None else change(tolerance)
