"""A table of past experiments, from which a prior is learned."""

import pandas as pd

from thompsonlab.data.experiments.roles import USUAL_NAMES
from thompsonlab.data.table import Source, open_table
from thompsonlab.data.variants import UPWORTHY_GROUP, in_unrandomised_weeks


def read_past_experiments(source: Source) -> pd.DataFrame:
    """The `experiment`, `visitors` and `conversions` of each variant of past tests."""
    with open_table(source) as table:
        names = "experiment", "experiment_id", "test", "test_id", "clickability_test_id"
        tests = table.values(table.require(*names), "category")
        if within := table.find("eyecatcher_id"):  # Upworthy's variants must also share their image
            tests = tests + "/" + table.values(within, "text")
        arm, week = table.find(*USUAL_NAMES["arm"]), table.find("test_week")
        frame = pd.DataFrame({"experiment": tests})
        frame["arm"] = table.values(arm, "category") if arm else range(table.rows)
        for role, name in (("trials", "visitors"), ("orders", "conversions")):
            frame[name] = table.values(table.require(*USUAL_NAMES[role]), "count")
        if week and table.find(UPWORTHY_GROUP):
            frame = frame[~in_unrandomised_weeks(table.values(week, "time"))]
    return frame.groupby(["experiment", "arm"], as_index=False).sum()
