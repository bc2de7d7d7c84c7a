"""How well priors predicted the clicks of later items that they had not seen."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from thompsonlab.data.click_log import ClickLog
from thompsonlab.evaluation.clicks.pairs import Pairs, ordered_pairs
from thompsonlab.evaluation.simulation.coverage import equal_tailed
from thompsonlab.evaluation.simulation.plan import LEVELS
from thompsonlab.evaluation.statistics import Difference, paired_difference
from thompsonlab.models.items.prior_fitting import Fit
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.rates.shared_effect import with_own_effect
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.runtime.executables import Optimisation
from thompsonlab.runtime.keys import root_key, split
from thompsonlab.runtime.programs import light_program

DRAWS = 199
# In nats an item: about 1% of the variance. Two heads that read nothing useful can differ by a
# fifth of this, steadily, just because their training stopped at different epochs.
LEAST_TEXT_GAIN = 0.005
# The most items, and impressions of each, for Betas and for a head that generates one by one.
EXACT_LIMITS = 20_000, 10**6
LITERAL_LIMITS = 500, 1000
FEW_ITEMS = 2000  # below this, faster code would not repay its compiling

LEARNED, NO_TEXT, UNIFORM = "learned", "no-text", "uniform"


@dataclass(frozen=True)
class Scores:
    """One prior's scores, with an entry for each item.

    Attributes:
        loss: The sequence loss of the item's outcomes, in nats.
        mean: Its predicted rate.
        rank: Where its logged clicks fell among predicted ones, from 0 to 1, ties split at random.
        width: The width of the 90% interval for its logged rate.
    """

    loss: np.ndarray
    mean: np.ndarray
    rank: np.ndarray
    width: np.ndarray

    def coverage(self) -> dict[str, float]:
        """The share of logged rates inside the interval of each level."""
        return {str(level): float(np.mean(abs(self.rank - 0.5) < level / 2)) for level in LEVELS}


@dataclass(frozen=True)
class HeldOut:
    """The later items, and each prior's scores on them. Without text there is no "no-text".

    `pairs` has how well variants of one story were ordered, by the p-value of their difference.
    """

    items: ClickLog
    scores: Mapping[str, Scores]
    pairs: Mapping[str, Pairs] = dataclasses.field(default_factory=dict)

    def gain(self, over: str, prior: str = LEARNED) -> Difference:
        """The nats an item by which `prior` beat `over`. The interval is clustered by story."""
        stories = self.items.stories
        size = len(stories) / (stories.max() + 1)
        first, second = (np.bincount(stories, self.scores[name].loss) for name in (over, prior))
        return paired_difference(first / size, second / size)

    @property
    def text_helps(self) -> bool:
        """Whether the text clearly improved the predictions."""
        return NO_TEXT in self.scores and self.gain(NO_TEXT).low > LEAST_TEXT_GAIN

    def summary(self) -> dict[str, Any]:
        """Each prior's loss and coverage, for `summary.json`."""
        priors = {
            name: {
                "loss": float(scored.loss.mean()),
                "loss_below_uniform": self.gain(UNIFORM, name)._asdict(),
                "coverage": scored.coverage(),
                "width": float(scored.width.mean()),
            }
            for name, scored in self.scores.items()
        }
        text = self.gain(NO_TEXT)._asdict() if NO_TEXT in self.scores else None
        pairs = {level: scored._asdict() for level, scored in self.pairs.items()}
        count = len(self.items)
        return {"items": count, "priors": priors, "loss_below_no_text": text, "pairs": pairs}


def hold_out(fit: Fit, later: ClickLog) -> HeldOut:
    """Score the fit's prior, the same without text, and the uniform prior."""
    prior, generator = fit.prior, np.random.default_rng(fit.learner.seed)
    exact = isinstance(prior.head, MixtureModel)
    later = _subsample(later, generator, *(EXACT_LIMITS if exact else LITERAL_LIMITS))
    heads = {LEARNED: prior.head}
    if prior.reads_text:
        heads[NO_TEXT] = fit.without_text.head
    clicks, impressions = later["clicks"], later["impressions"]
    keys = split(root_key(fit.learner.seed, "held out"), len(later))
    counts = Counts(*jax.device_put([np.asarray(part, float) for part in (clicks, impressions)]))
    attributes = prior.attributes(later)
    items = keys, attributes, prior.drift.error(later["time"]), counts
    scores = {}
    level: Optimisation = "light" if len(later) < FEW_ITEMS else "serial"
    for name, head in heads.items():
        predict = _predict.compiled(head, items, level=level)
        predictions = (np.asarray(part, float) for part in predict(head, items))
        scores[name] = _scored(later, generator, *predictions)
    # Under the uniform prior, every number of clicks is equally likely.
    draws = generator.integers(impressions.astype(int)[:, None] + 1, size=(len(later), DRAWS))
    loss = -scipy.special.betaln(clicks + 1, impressions - clicks + 1)
    scores[UNIFORM] = _scored(later, generator, loss, np.full(len(later), 0.5), draws)
    if prior.wording is None:
        return HeldOut(later, scores)
    return HeldOut(later, scores, ordered_pairs(later, attributes[:, fit.widths[0] - 1]))


def _scored(
    log: ClickLog, generator: np.random.Generator, loss: Any, mean: Any, draws: np.ndarray
) -> Scores:
    """Score a prior by its predictive draws of clicks, of shape (items, draws)."""
    clicks = log["clicks"][:, None]
    below, tied = (draws < clicks).sum(1), (draws == clicks).sum(1)
    rank = (below + generator.random(len(log)) * (tied + 1)) / (DRAWS + 1)
    low, high = equal_tailed(draws.T / log["impressions"], (0.9,))[:, 0]
    return Scores(loss, mean, rank, high - low)


def _subsample(log: ClickLog, generator: np.random.Generator, items: int, most: int) -> ClickLog:
    """A random sample of the items, and of each one's impressions."""
    log = log.take(np.sort(generator.permutation(len(log))[:items]))
    many = log["impressions"] > most
    # A sample without replacement, except from counts too large for NumPy's hypergeometric.
    hits = np.round(log["clicks"]).astype(int)
    misses = np.round(log["impressions"] - log["clicks"]).astype(int)
    finite = many & (log["impressions"] < 1e9)
    clicks = np.where(many, generator.binomial(most, log.rates), hits)
    clicks[finite] = generator.hypergeometric(hits[finite], misses[finite], most)
    counts = {"clicks": clicks.astype(float), "impressions": np.minimum(log["impressions"], most)}
    return dataclasses.replace(log, items=log.items.assign(**counts))


@light_program
def _predict(head: SequenceModel, items: Any) -> tuple[Array, ...]:
    """Each item's loss, expected rate, and draws of its clicks in as many impressions as it had."""

    def one(key: Array, attributes: Array, error: Array, counts: Counts) -> tuple[Array, ...]:
        prefix, (order_key, draw_key) = head.start(attributes, 0), jax.random.split(key)
        if isinstance(head, MixtureModel):
            prefix = prefix._replace(encoding=with_own_effect(prefix.encoding, error))
            loss = -prefix.encoding.log_evidence(counts)
        else:
            places = jnp.arange(LITERAL_LIMITS[1])
            shown = places < counts.trials
            shuffled = jnp.argsort(jnp.where(shown, jax.random.uniform(order_key, shown.shape), 2))
            outcomes = (shuffled < counts.rewards).astype(int)
            loss = -head.predictions(attributes, outcomes)[places, outcomes].sum(where=shown)
        draws = jax.vmap(lambda key: head.generate(key, prefix, counts.trials.astype(int)))
        return loss, head.next_mean(prefix), draws(jax.random.split(draw_key, DRAWS))

    return jax.vmap(one)(*jax.tree.map(jnp.asarray, items))
