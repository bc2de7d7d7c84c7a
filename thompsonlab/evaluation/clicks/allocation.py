"""The result of splitting traffic."""

from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.evaluation.clicks import allocation_report as pages
from thompsonlab.evaluation.clicks.split import TrafficSplit
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import FORMAT, Result, output_folder, to_json
from thompsonlab.runtime.storage import replacing


class Allocation(TrafficSplit, Result):
    """A split of traffic.

    Attributes:
        items: A row for each item, in the table's order, with `expected_rate`, `low`, `high`,
            `probability_best` and `share`. `stopping_loss` is the clicks per 10,000 impressions
            expected to be lost by showing only the leader of the item's contest from now on.
        contests: Which items compete with which: one number for all, or one for each group.
        today: The table, as it was read.
        prior: The prior that was used.
        settings: What `allocate` needs to repeat the run.
    """

    _command = "allocate"

    def summary(self) -> dict[str, Any]:
        head = {"level": self.settings["level"], "stopping_loss": self.stopping_loss}
        return head | {"items": self.items.to_dict("records")}

    def to_json(self) -> str:
        """The same as `summary.json`."""
        return to_json({"format": FORMAT, **self.summary()})

    def to_csv(self) -> str:
        """The items. A text that a spreadsheet would run as a formula gets a leading apostrophe."""
        texts = self.items.columns.intersection(self.today.columns.labels().keys())
        safe = {
            name: self.items[name].str.replace(r"^([=+\-@＝＋－＠])", r"'\1", regex=True)
            for name in texts
        }
        return self.items.assign(**safe).to_csv(index=False, lineterminator="\r\n")

    def table(self) -> pd.DataFrame:
        return pages.table(self, 48)

    def finding(self) -> list[str]:
        return pages.finding(self)

    def warnings(self) -> list[str]:
        return pages.warnings(self)

    def report(self) -> Report:
        return Report(
            "Today's traffic split", self.finding(), pages.sections(self), self.warnings()
        )

    def save(self, out: str | Path) -> Path:
        with replacing(output_folder(out) / "allocation.csv") as scratch:
            scratch.write_bytes(self.to_csv().encode())
        return super().save(out)
