"""Learning how variants of one story differ, and how much they share."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy
from jax import Array

from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.rates.shared_effect import STORY_POINTS, effect_grid, given_effect
from thompsonlab.models.sequence.layers import Fixed
from thompsonlab.models.sequence.networks import BetaMixtureNN
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.training import Schedule, minimise
from thompsonlab.runtime.programs import light_program, quick_program

VARIANTS_A_ROW = 6  # a larger story is trained on as several, which wastes a little information
FEWEST_STORIES = 20  # with variants; fewer cannot separate within- and between-story variance
VARIANCE_STORIES = 1500  # stories used to fit the level and the two variances


class StoryModel(eqx.Module):
    """A variant's prior given its story's effect, and that effect's sd in logits."""

    head: BetaMixtureNN
    sd: Fixed

    def variant_sd(self) -> float:
        """The sd of the log rates of one story's variants, under the head's baseline prior."""
        log_weights, logit, log_size = np.asarray(self.head.anchor.value, float)
        weights, size = scipy.special.softmax(log_weights), np.exp(log_size)
        alpha = size * scipy.special.expit(logit)
        means = scipy.special.digamma(alpha) - scipy.special.digamma(size)
        variances = scipy.special.polygamma(1, alpha) - scipy.special.polygamma(1, size)
        return float(np.sqrt(weights @ (variances + (means - weights @ means) ** 2)))


def by_story(past: PastArms, stories: np.ndarray) -> PastArms:
    """The same arms with a further axis, a story to a row. Padding has no outcomes."""
    place = pd.Series(stories).groupby(stories).cumcount().to_numpy()
    rows = pd.MultiIndex.from_arrays([stories, place // VARIANTS_A_ROW]).factorize()[0]

    def arranged(part: np.ndarray) -> np.ndarray:
        table = np.zeros((rows.max() + 1, VARIANTS_A_ROW, part.shape[1]), part.dtype)
        table[rows, place % VARIANTS_A_ROW] = part
        return table

    return jax.tree.map(arranged, past)


def story_loss(model: StoryModel, stories: PastArms, key: Array | None = None) -> Array:
    """(stories,) The sequence loss of all of a story's outcomes together."""
    priors = jax.vmap(jax.vmap(model.head.encode))(jnp.asarray(stories.attributes))
    tallies = jnp.asarray(stories.tallies)[..., None, :]
    counts = Counts(tallies[..., 1], tallies.sum(-1))
    evidence = given_effect(priors, model.sd.value, STORY_POINTS).log_evidence(counts)
    return -jax.nn.logsumexp(evidence.sum(1) + effect_grid(STORY_POINTS)[1], axis=-1)


def train_story(
    head: BetaMixtureNN, stories: PastArms, validation: PastArms, schedule: Schedule
) -> StoryModel:
    """Train an untrained head, and fit the variances before and after."""
    subset = stories.rows(slice(None, None, -(-stories.arms // VARIANCE_STORIES)))
    model = _fit_variances(StoryModel(head, Fixed(jax.device_put(np.asarray(0.4)))), subset)
    return _fit_variances(minimise(story_loss, model, stories, validation, schedule).model, subset)


def _fit_variances(model: StoryModel, stories: PastArms) -> StoryModel:
    """Fit the level and the within- and between-story variances, by L-BFGS: Adam is too slow."""
    stories = jax.device_put(stories)
    (_, baseline), _ = _changed_loss(np.zeros(3), model, stories, np.zeros(stories.arms))

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        (value, _), gradient = _changed_loss(change, model, stories, baseline)
        return float(value), np.asarray(gradient, float)

    bounds, options = [(-2, 2), (-3, 3), (-3, 1.2)], {"maxfun": 25, "gtol": 0.01}
    best = scipy.optimize.minimize(objective, np.zeros(3), jac=True, bounds=bounds, options=options)
    return _changed(model, best.x)


@quick_program
def _changed(model: StoryModel, change: Array) -> StoryModel:
    anchor = model.head.anchor.value.at[1:].add(change[:2, None])  # its logit, and log(α + β)
    sd = jnp.minimum(model.sd.value * jnp.exp(change[2]), 3)
    return eqx.tree_at(lambda m: (m.head.anchor.value, m.sd.value), model, (anchor, sd))


@light_program
@functools.partial(jax.value_and_grad, has_aux=True)
def _changed_loss(
    change: Array, model: StoryModel, stories: PastArms, baseline: Array
) -> tuple[Array, Array]:
    # Losses are in the thousands, so float32 needs them taken from a baseline before averaging.
    losses = story_loss(_changed(model, change), stories)
    return (losses - baseline).mean(), losses
