"""A shop's experiment, in which orders are rare and come late."""

from thompsonlab.environments.checkout import Checkout
from thompsonlab.errors import require_range
from thompsonlab.evaluation.comparison.study import Study

DAY, SERVED = 5000, 250


def checkout(arms: int = 4) -> Study:
    """Four weeks of variants that convert near 3%, with conversions three days late."""
    require_range("arms", arms, 1, 100)
    return Study(
        name="checkout",
        about=f"{arms} variants convert about 3% of {DAY:,} visitors a day, and differ by about "
        "15%. A conversion comes three days late on average, and agents learn once a day.",
        environment=Checkout(arms, False, trials=SERVED),
        agents={
            "period-ts": "period-ts",
            "not-yet-as-no": {"agent": "period-ts", "periods": 1},
            "uniform-ts": "uniform-ts",
        },
        horizon=28 * DAY,
        batch=DAY // SERVED,
        runs=400,
        unit="conversions",
        delay=3.0 * DAY,
    )


def checkout_revenue(arms: int = 4) -> Study:
    """Revenue from the same variants: 97% zeros, and skewed orders."""
    require_range("arms", arms, 1, 100)
    return Study(
        name="checkout-revenue",
        about=f"{arms} variants convert about 3% of their visitors, and differ by about 15%. An "
        "order is lognormal, with a mean near 60 that differs by about 10%.",
        environment=Checkout(arms, True),
        agents=("revenue-ts", "period-ts", "autoscaled-ts"),
        horizon=40_000,
        batch=20,
        unit="units of revenue",
    )
