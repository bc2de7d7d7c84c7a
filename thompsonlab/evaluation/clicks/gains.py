"""The numbers of a backtest, from which its report is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from thompsonlab.evaluation.clicks.held_out import HeldOut
from thompsonlab.evaluation.clicks.period_study import PeriodSlates
from thompsonlab.evaluation.clicks.recount import Recount
from thompsonlab.evaluation.comparison.result import Comparison
from thompsonlab.evaluation.statistics import Difference, paired_difference
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.items.prior_fitting import Fit

PER = 10_000  # gains are in clicks for this many impressions


@dataclass(frozen=True, repr=False)
class Gains:
    """What each agent lost in each period. `Backtest` describes the attributes."""

    recommended: str
    prior: ItemPrior
    test: Comparison
    validation: Comparison
    held_out: HeldOut
    fit: Fit
    deals: Sequence[PeriodSlates]
    settings: Mapping[str, Any]
    floor: Difference
    recount: Recount | None

    def gain(self, agent: str, over: str) -> Difference | None:
        """Clicks gained per 10,000 test impressions, with a 95% interval, if both were played."""
        if not {agent, over} <= set(self.test.agents):
            return None
        scale = PER / self.test.study.horizon
        return paired_difference(*(scale * self.test.agents[name].regret for name in (over, agent)))

    def sources(self) -> dict[str, Difference]:
        """The steps from `uniform-ts` to the recommended agent, and what each gained."""
        plain = "ps-ar-mixture-no-text" if self.prior.reads_text else "ps-ar-mixture"
        thompson = "ps-ar-story" if "ps-ar-story" in self.test.agents else "ps-ar-mixture"
        explore_less = ("ps-ar-mixture-tuned", "horizon-aware", "gittins")
        least_regret = next((name for name in self.validation.agents if name in explore_less), "")
        steps = {
            "history": (plain, "uniform-ts"),
            "text": ("ps-ar-mixture", "ps-ar-mixture-no-text"),
            "story": ("ps-ar-story", "ps-ar-mixture"),
            "exploring_less": (least_regret, thompson),
        }
        return {name: gain for name, pair in steps.items() if (gain := self.gain(*pair))}

    @property
    def text_helps(self) -> bool:
        """Whether text clearly improved predictions, and clicks too where those were compared."""
        gain = self.sources().get("text")
        return self.held_out.text_helps and (gain is None or gain.low > 0)
