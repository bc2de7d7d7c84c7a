"""Learning an item prior from a click log."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np
import scipy

from thompsonlab.data.click_log import ClickLog
from thompsonlab.data.periods import split_at_random
from thompsonlab.data.variants import unrandomised
from thompsonlab.errors import look_up
from thompsonlab.models.items.drift import Drift, fit_drift, steady
from thompsonlab.models.items.fine_tuning import FineTuning, fine_tune
from thompsonlab.models.items.item_features import ItemFeatures
from thompsonlab.models.items.item_prior import ItemPrior, embedded
from thompsonlab.models.items.story import FEWEST_STORIES, StoryModel, by_story, train_story
from thompsonlab.models.items.text_encoder import TextEncoder
from thompsonlab.models.items.wording import SCORES, Wording
from thompsonlab.models.sequence.networks import BetaBernoulliNN, BetaMixtureNN, FlexibleNN
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.training import Schedule, Trained, train

# On a few thousand stories, hidden layers over an embedding predict worse than none.
HEADS: dict[str, Callable[..., Any]] = {
    "beta-mixture": functools.partial(BetaMixtureNN, components=3, depth=0),
    "beta-bernoulli": functools.partial(BetaBernoulliNN, depth=0),
    "flexible": functools.partial(FlexibleNN, width=100, depth=1),
}
HELD_OUT = 0.15  # the share of the items held out for early stopping
LONGEST_SEQUENCE = 10_000


@dataclass(frozen=True)
class PriorLearner:
    """How priors are learned.

    Attributes:
        encoder: Embeds the text, unless it is None.
        head: A name in `HEADS`.
        fine_tuning: How to train the encoder too, unless it is None.
        drift: Follow the level over time.
        seed: The random seed.
        reads_text: Score the wording, beside any embedding.
    """

    encoder: TextEncoder | None
    head: str = "beta-mixture"
    fine_tuning: FineTuning | None = None
    drift: bool = True
    seed: int = 0
    reads_text: bool = False


class Fit:
    """One log's prior, and its variants without text and with a story effect, trained lazily."""

    def __init__(self, learner: PriorLearner, log: ClickLog) -> None:
        self.learner, self.log = learner, log
        self._make = look_up("head", learner.head, HEADS)
        self._split = split_at_random(log, 1 - HELD_OUT)
        drift = fit_drift(log) if learner.drift else steady(log)
        features, encoder = ItemFeatures.fit(log.features), learner.encoder
        wording = self._build_attributes(encoder, features, drift)
        self.trained = self._train(text=True)
        self.tuned: Trained | None = None
        if encoder is not None and learner.fine_tuning is not None:
            start = encoder, self.trained.model, self._past, list(log["text"]), self._split
            encoder, self.tuned = fine_tune(
                *start, learner.fine_tuning, learner.seed, LONGEST_SEQUENCE
            )
            wording = self._build_attributes(encoder, features, drift)
        head = (self.tuned or self.trained).model
        self.prior = ItemPrior(head, None, encoder, features, drift, log.columns, wording=wording)

    @functools.cached_property
    def without_text(self) -> ItemPrior:
        """The prior whose head takes the same attributes, and ignores the text."""
        if not self.prior.reads_text:
            return self.prior
        return dataclasses.replace(self.prior, head=self._train(text=False).model)

    @functools.cached_property
    def with_story(self) -> ItemPrior:
        """The prior with a story effect, if the log has enough stories with variants."""
        return dataclasses.replace(self.prior, story=self._story())

    @property
    def widths(self) -> tuple[int, int]:
        """How many of the attributes come from the text, and how many follow those."""
        return sum(self._blocks[:-1]), self._blocks[-1]

    def history(self) -> tuple[PastArms, PastArms]:
        """The items that are trained on, and those held out for early stopping."""
        return self._past.rows(self._split[0]), self._past.rows(self._split[1])

    def _build_attributes(
        self, encoder: TextEncoder | None, features: ItemFeatures, drift: Drift
    ) -> Wording | None:
        """Build the past items' attributes. Their wording scores are out of fold."""
        log, wording = self.log, None
        embeddings, scores = embedded(encoder, log), np.zeros((len(log), 0))
        if self.learner.reads_text:
            wording, scores = Wording.fit(log, drift.level(log["time"]), embeddings)
        overall, within_story = scores[:, : SCORES - 1], scores[:, SCORES - 1 :]
        blocks = embeddings, overall, within_story, features.matrix(log.features)
        self._blocks = [block.shape[1] for block in blocks]
        self._past = at_last_level(log, drift, np.hstack(blocks, dtype=np.float32))
        return wording

    def _train(self, text: bool) -> Trained:
        past, held_out = self.history()
        head = self._masked(self._make(past, seed=self.learner.seed), text, text, text)
        return train(head, past, held_out, **vars(schedule_for(past.arms, 500, self.learner.seed)))

    def _story(self) -> StoryModel | None:
        """Fit the story effect. Its head uses only the text's within-story score."""
        stories, randomised = self.log.stories, ~unrandomised(self.log)
        with_variants = (np.bincount(stories[randomised]) > 1).sum()
        if with_variants < FEWEST_STORIES or self.learner.head == "flexible":
            return None
        split = [rows[randomised[rows]] for rows in self._split]
        if not all(map(len, split)):
            return None
        head = HEADS["beta-bernoulli"](self._past.rows(split[0]))
        head = self._masked(head, not self.learner.reads_text, False, True)
        past, held_out = (by_story(self._past.rows(rows), stories[rows]) for rows in split)
        schedule = schedule_for(past.arms, 100, self.learner.seed, 500)
        return train_story(head, past, held_out, schedule)

    def _masked(self, head: Any, *read: bool) -> Any:
        """A head that uses the embedding and each text score where `read` says so."""
        return reading(head, list(zip(self._blocks, (*read, True), strict=True)))


def reading(head: Any, blocks: Sequence[tuple[int, bool]]) -> Any:
    """An untrained head that reads only some blocks of its attributes, each given by its width.

    A block that is read is shrunk to a length of about one. With many inputs at full size, Adam
    overfits them before the Betas' widths have settled.
    """
    scales = [np.full(width, read / math.sqrt(width or 1)) for width, read in blocks]
    scaled = np.asarray(head.standardiser.inverse_sd.value) * np.concatenate(scales)
    return eqx.tree_at(lambda h: h.standardiser.inverse_sd.value, head, jax.device_put(scaled))


def schedule_for(rows: int, batch: int, seed: int, steps: int = 2000) -> Schedule:
    """A schedule counted in steps, so that a small log is trained as far as a large one."""
    steps_per_epoch = max(rows // batch, 1)
    return Schedule(
        epochs=max(steps // steps_per_epoch, 3),
        patience=max(120 // steps_per_epoch, 2),
        batch=batch,
        learning_rate=3e-3,
        weight_decay=0.1,
        length=LONGEST_SEQUENCE,
        seed=seed,
    )


def at_last_level(log: ClickLog, drift: Drift, attributes: np.ndarray) -> PastArms:
    """The items with the counts that they would have had at the log's last level.

    Each item's odds move by the change in level, and the precision of its logit stays.
    """
    then, now = scipy.special.expit(drift.level(log["time"])), scipy.special.expit(drift.levels[-1])
    clicks = log["clicks"] * (1 - then) / (1 - now)
    misses = (log["impressions"] - log["clicks"]) * then / now
    return PastArms.from_counts(clicks, clicks + misses, attributes)
