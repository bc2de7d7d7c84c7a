"""Made-up exports of an experiment, with any mix of the traits that real ones have.

`export(rng, lift, "ramp running")` gives a function from a day to the table as it then stood.
"""

import numpy as np
import pandas as pd

DAYS, DAILY, RATE = 14, 400, 0.25
START = pd.Timestamp("2025-03-03")

TRAITS = {
    "sessions": "A row for each session, with a few heavy users",
    "device": "A mix of devices that differs by arm",
    "ramp": "A ramp from 70/30 to 50/50 while the rate rises, under `event_date`",
    "noon": "A ramp from 80/20 to 20/80 at noon, with better evenings",
    "uneven": "A split of 75/25",
    "thompson": "A Thompson log with propensities, while the rate triples",
    "context": "Propensities that follow a context which is not logged",
    "delays": "Mean delays of 4 and 2 days, with `converted_at`",
    "skewed": "The same with lognormal delays",
    "lag": "Conversions that come 2 days late in both arms",
    "fade": "A lift of 40% that fades to −4% after two days",
    "lost": "15% of the variant's visitors who do not convert are lost",
    "crossed": "One user in ten is in both arms",
    "revenue": "Lognormal revenue",
    "outlier": "One order of 100,000",
    "margin": "A metric near −8",
    "daily": "Daily totals under `signups`",
    "running": "Running totals",
    "rates": "`conversion_rate` beside `visitors`",
    "moments": "`visitors`, `mean` and `variance`",
}
TOTALS = {"daily", "running", "rates", "moments"}


def export(rng, lift, traits, daily=DAILY):
    traits = set(traits.split())
    assert traits <= TRAITS.keys()
    rows = _visitors(rng, lift, traits, DAYS * daily)

    def on(day):
        seen = rows[rows["time"] < day]
        return _totals(seen, traits, day) if traits & TOTALS else _rows(seen, traits, day)

    return on


def _visitors(rng, lift, traits, count):
    time = np.sort(rng.uniform(0, DAYS, count))
    share, rate = np.full(count, 0.25 if "uneven" in traits else 0.5), np.full(count, RATE)
    extra, lifts = {}, np.where(time < 2, 0.4, -0.04) if "fade" in traits else np.full(count, lift)
    if "ramp" in traits:
        share, rate = np.where(time < 5, 0.3, 0.5), rate * np.where(time < 5, 0.6, 1.2)
    if "noon" in traits:
        share, rate = np.where(time < 3.5, 0.2, 0.8), rate * np.where(time % 1 < 0.5, 2, 4) / 3
    if "context" in traits:
        keen = rng.random(count) < 0.5
        share, rate = np.where(keen, 0.7, 0.3), rate * np.where(keen, 1.5, 0.5)
    luck, draw = rng.random((2, count))
    if "thompson" in traits:
        rate, counts = rate * (0.5 + time / DAYS), np.ones((2, 2))
        for batch in np.array_split(np.arange(count), 10 * DAYS):
            beliefs = rng.beta(counts[:, 1], counts[:, 0], (200, 2))
            share[batch] = np.clip(beliefs.argmax(1).mean(), 0.1, 0.9)
            shown = draw[batch] < share[batch]
            np.add.at(counts, (1 * shown, 1 * (luck[batch] < rate[batch] * (1 + lift * shown))), 1)
    new = draw < share
    if traits & {"thompson", "context"}:
        extra["propensity"] = np.where(new, share, 1 - share)
    if "device" in traits:
        desktop = rng.random(count) < np.where(new, 0.7, 0.3)
        rate = rate * np.where(desktop, 1.5, 0.5)
        extra["device"] = np.where(desktop, "desktop", "phone")
    value = 1.0 * (luck < rate * (1 + lifts * new))
    wait = np.where(new, 2, 4) if traits & {"delays", "skewed"} else 2 * ("lag" in traits)
    shape = rng.lognormal(-0.5, 1, count) if "skewed" in traits else rng.exponential(1, count)
    if traits & {"revenue", "outlier"}:
        value *= rng.lognormal(3.5, 1, count)
    if "outlier" in traits:
        value[count // 3] = 100_000
    if "margin" in traits:
        value = 10 * value - 10.5 + rng.normal(0, 1, count)
    rows = pd.DataFrame({"time": time, "variant": np.where(new, "B", "A"), "value": value, **extra})
    rows = rows.assign(paid=time + wait * shape, user_id=np.arange(count))
    if "lost" in traits:
        rows = rows[~(new & (value == 0) & (rng.random(count) < 0.15))]
    if "crossed" in traits:
        again = rows.sample(frac=0.1, random_state=rng)
        swapped = again["variant"].map({"A": "B", "B": "A"})
        rows = pd.concat([rows, again.assign(variant=swapped, time=again["time"] + 0.01)])
    if "sessions" in traits:
        again = rows.loc[rows.index.repeat(np.where(rng.random(len(rows)) < 0.01, 40, 0))]
        rows = pd.concat([rows, again.assign(time=again["time"] + rng.random(len(again)))])
    return rows


def _rows(seen, traits, day):
    def dates(days):
        return START + pd.to_timedelta((days * 86_400).round(), unit="s")

    timed = bool(traits & {"delays", "skewed", "lag"})
    value = seen["value"] * ((seen["paid"] < day) | (not timed))
    table = seen.drop(columns=["value", "paid"]).assign(time=dates(seen["time"]), reward=value)
    if timed:
        table["converted_at"] = dates(seen["paid"]).where(value != 0)
    if not traits & {"sessions", "crossed"}:
        del table["user_id"]
    return table.rename(columns={"time": "event_date"} if "ramp" in traits else {})


def _totals(seen, traits, day):
    segments = ["device"] * ("device" in traits)
    labels, codes = zip(
        *(pd.factorize(seen[c], sort=True)[::-1] for c in ("variant", *segments)), strict=True
    )
    shape, running = (day, *map(len, labels)), "running" in traits

    def added(days, values):
        cell = np.ravel_multi_index((np.minimum(days, day - 1).astype(int), *codes), shape)
        sums = np.bincount(cell, values, np.prod(shape)).reshape(shape)
        return (sums.cumsum(0) if running else sums).ravel()

    value, when = (
        (seen["value"] * (seen["paid"] < day)).to_numpy(),
        seen["paid" if running else "time"],
    )
    visitors, totals = added(seen["time"], None), added(when, value)
    names = ["event_date" if "ramp" in traits else "date", "variant", *segments]
    index = pd.MultiIndex.from_product([pd.date_range(START, periods=day), *labels], names=names)
    table = pd.DataFrame({"visitors": visitors}, index)
    if "moments" in traits:
        variance = (added(when, value**2) - totals**2 / visitors) / (visitors - 1)
        table = table.assign(mean=totals / visitors, variance=variance)
    elif "rates" in traits:
        table["conversion_rate"] = (totals / visitors).round(4)
    else:
        table["revenue" if traits & {"revenue", "outlier"} else "signups"] = totals
    return table.reset_index()
