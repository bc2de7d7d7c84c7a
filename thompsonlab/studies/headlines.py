"""The PS-AR paper's news study (its section 6.2 and Figure 6), on any log of headlines."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.data.click_log import ClickLog, Columns
from thompsonlab.data.periods import open_log, split_at_random
from thompsonlab.environments.slates import Slates, random_slates
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.comparison.scored import Scored
from thompsonlab.evaluation.comparison.study import Appendix, Study
from thompsonlab.models.items.fine_tuning import FineTuning, fine_tune
from thompsonlab.models.items.item_features import ItemFeatures
from thompsonlab.models.items.prior_fitting import HELD_OUT
from thompsonlab.models.items.text_encoder import PAPER_ENCODER, TextEncoder
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.sequence.networks import FlexibleNN
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.training import Trained
from thompsonlab.registry.catalogue.networks import trainer_of
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import Recipe
from thompsonlab.registry.trainers import FEATURES, TEXT, HeadTrainer
from thompsonlab.samplers.generative.ps_ar import PSAR
from thompsonlab.studies import headlines_report as pages
from thompsonlab.studies.learning_study import LearningStudy

ARMS = 10
TOPICS = 18  # as many as MIND has categories
FEWEST_ITEMS = 200
TUNED = "fine-tuned text"  # a further block of the attributes
GENERATED = 500


@dataclass(frozen=True, kw_only=True)
class HeadlineStudy(LearningStudy):
    """Slates of held-out headlines, for heads that each read one block of the attributes.

    Attributes:
        past: The items that heads learn from, and those that stop their training.
        blocks: The width of each block of the attributes, in order.
        tuned: The head that was trained together with the encoder, if one was.
    """

    past: tuple[PastArms, PastArms]
    blocks: dict[str, int]
    tuned: Trained | None = None

    def history(self) -> tuple[PastArms, PastArms]:
        return self.past

    def trainer(self) -> HeadTrainer:
        shared = vars(super().trainer())
        return HeadTrainer(**shared, blocks=self.blocks, usual=(TEXT,), length=self.outcomes)

    def appendix(self, agents: Mapping[str, Scored]) -> Appendix:
        return pages.appendix(self, agents, self.tuned)


def _category(problem: BanditProblem) -> Agent:
    head = trainer_of(problem).trained("category", FlexibleNN, reads=FEATURES)
    return Thompson(PSAR(head, GENERATED))


AGENTS = {
    **{name: name for name in ("ps-ar-flexible", "ps-ar-beta", "ps-ar-mixture")},
    "ps-ar-category": {"agent": Recipe(_category, "PS-AR with a flexible network on a category.")},
    **{name: name for name in ("uniform-ts", "neural-linear", "ucb")},
}


def headlines(data: Any = None, encoder: str = PAPER_ENCODER, tuned_items: int = 0) -> Study:
    """Priors from headlines, at rescaled click rates: the PS-AR paper's Figure 6.

    Args:
        data: A log with the usual column names, or MIND's folder. By default, Upworthy's.
        encoder: Whose first token stands for a headline.
        tuned_items: Also fine-tune the encoder end to end, in one pass over so many items.
    """
    require_range("tuned_items", tuned_items, 0)
    data = "upworthy" if data is None else data
    log = open_log(data, Columns(), min_impressions=100, rescale=True)
    if log.columns.text is None or len(log) < FEWEST_ITEMS:
        raise InputError(
            f"This study needs {FEWEST_ITEMS} headlines with 100 impressions; add some."
        )
    known, new = split_at_random(log, 0.8)
    split = [known[rows] for rows in split_at_random(log.take(known), 1 - HELD_OUT)]
    reader, texts = TextEncoder(encoder, pooling="first"), list(log["text"])
    frozen = reader.embed(texts)
    categories, source = _categories(log, frozen, known)
    parts = {TUNED: frozen[:, : None if tuned_items else 0], TEXT: frozen, FEATURES: categories}
    items = PastArms.from_counts(log["clicks"], log["impressions"], np.hstack([*parts.values()]))
    attributes = np.array(items.attributes[new])
    slates = random_slates(np.arange(len(new)), ARMS, 0)
    study = HeadlineStudy(
        name="headlines",
        about=pages.about(len(log), len(new), encoder, source, min(tuned_items, len(split[0]))),
        environment=Slates(attributes, log.rates[new], slates),
        model=BetaBernoulli(),
        agents=AGENTS,
        runs=500,
        checkpoints=(0, 100, 1000),
        headline_coverage="first",
        draws=99,
        past=(items.rows(split[0]), items.rows(split[1])),
        blocks={name: part.shape[1] for name, part in parts.items()},
    )
    if not tuned_items:
        return study
    head = study.trainer().trained(TUNED, FlexibleNN, reads=TUNED)
    generator = np.random.default_rng(0)
    sizes = tuned_items, max(tuned_items // 4, 1)
    some = [generator.permutation(rows)[:size] for rows, size in zip(split, sizes, strict=True)]
    reader, tuned = fine_tune(reader, head, items, texts, some, FineTuning())
    attributes[:, : frozen.shape[1]] = reader.embed([texts[row] for row in new])
    environment = Slates(attributes, log.rates[new], slates)
    about = "PS-AR with a flexible network that was trained together with its encoder."
    recipe = Recipe(lambda _: Thompson(PSAR(tuned.model, GENERATED)), about)
    agents = {"ps-ar-fine-tuned": {"agent": recipe}, **AGENTS}
    return dataclasses.replace(study, environment=environment, agents=agents, tuned=tuned)


def _categories(log: ClickLog, embeddings: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, str]:
    """Indicators of the log's categories, or failing those of clusters of its headlines."""
    from sklearn.cluster import KMeans

    labels = log.features.iloc[:, :1]
    source = f"the column “{labels.columns[0]}”" if labels.shape[1] else ""
    if not source:
        clusters = KMeans(TOPICS, random_state=0).fit(embeddings[known]).predict(embeddings)
        labels = pd.DataFrame({"topic": clusters.astype(str)})
        source = f"{TOPICS} k-means clusters of the embeddings, as the log has no categories"
    return ItemFeatures.fit(labels.iloc[known]).matrix(labels), source
