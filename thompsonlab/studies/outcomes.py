"""A real table of users by items: agents learn from some of each, and play the others."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from thompsonlab.data.outcome_split import OFTEN_MISSING, OutcomeSplit, split_outcomes
from thompsonlab.data.outcomes import UsersByItems, read_outcomes
from thompsonlab.data.table import Source
from thompsonlab.environments.outcomes import UserOutcomes
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.comparison.scored import Scored
from thompsonlab.evaluation.comparison.study import Appendix, Study
from thompsonlab.models.items.text_encoder import DEFAULT_ENCODER, TextEncoder, usual_prefix
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.reports.page import listed
from thompsonlab.runtime.progress import notice
from thompsonlab.studies import sequence_report
from thompsonlab.studies.learning_study import LearningStudy

AGENTS = "ps-ar-contextual", "empirical-bayes-ts", "autoscaled-ts", "random"
HORIZON, SHORTEST_HORIZON, LEVELS = 500, 10, 11
MOST_USERS_AN_ITEM, MOST_PAST_NUMBERS = 2000, 50_000_000
ITEMS_A_COMPONENT, MOST_COMPONENTS = 10, 32


@dataclass(frozen=True, kw_only=True)
class OutcomeStudy(LearningStudy):
    """New items for new users.

    Attributes:
        past: The past users' outcomes for the items that are trained on, and for those that stop
            training.
    """

    past: tuple[PastArms, PastArms]

    def history(self) -> tuple[PastArms, PastArms]:
        return self.past

    def appendix(self, agents: Mapping[str, Scored]) -> Appendix:
        history = (
            f"Networks are trained on {self.past_arms:,} past items and stopped by "
            f"{self.validation_arms:,} others, with up to {self.outcomes:,} past users each."
        )
        sections = sequence_report.training(self)
        return Appendix(sections=[dataclasses.replace(s, paragraphs=[history]) for s in sections])


def outcomes(
    data: Source | None = None,
    features: Sequence[str] | None = None,
    user: str | None = None,
    arm: str | None = None,
    reward: str | None = None,
    text: str | None = None,
    items: Source | None = None,
    encoder: str = DEFAULT_ENCODER,
    arms: int = 10,
    split: int = 0,
    epochs: int = 100,
) -> Study:
    """Learn from some users and items of a table, then play new items for new users. Needs --data.

    Args:
        data: A column for each item; or a row for each `user` and `arm`, with its `reward`.
        features: The columns, or a long table's items, that are the user's context.
        text: The column of items' texts, in the table `items` or else in a long table.
        encoder: Embeds those texts, unless it is "none".
        arms: New items in a task.
        split: The seed that divides the users and the items.
    """
    if data is None:
        raise InputError("The outcomes study needs --data, a table of users by items.")
    require_range("arms", arms, 2)
    require_range("split", split, 0)
    table = read_outcomes(data, features, user=user, arm=arm, reward=reward, text=text, items=items)
    if table.texts is not None and (encoder.lower() == "none" or not (table.texts != "").any()):
        ignored = *table.ignored, str(table.texts.name)
        table = dataclasses.replace(table, texts=None, ignored=ignored)
    parts = split_outcomes(table, arms, split)
    played, attributes = _played(parts, arms), _attributes(table.texts, encoder, parts)
    levels = 2 if parts.clicks else LEVELS
    past = _history(parts, attributes, levels)
    for sentence in _ignored(table):
        notice(sentence)
    training = len(parts.training_items)
    return OutcomeStudy(
        name="outcomes",
        about=" ".join([*_about(table, parts, arms), *_about_texts(table, encoder, attributes)]),
        environment=dataclasses.replace(played, attributes=attributes[parts.new_items]),
        agents=AGENTS,
        horizon=min(HORIZON, played.longest),
        unit="clicks" if parts.clicks else "units of reward",
        checkpoints=(),
        seen=(),
        past=(past.rows(slice(training)), past.rows(slice(training, None))),
        past_arms=training,
        validation_arms=len(parts.validation_items),
        outcomes=past.outcomes.shape[1],
        levels=levels,
        epochs=epochs,
    )


def _played(parts: OutcomeSplit, arms: int) -> UserOutcomes:
    """The new users and items, as yet with no attributes. Refuses a table that is too sparse."""
    rewards = parts.rewards[np.ix_(parts.new_users, parts.new_items)]
    if (~np.isnan(rewards)).sum(1).max() < 2:
        raise InputError(
            "No new user has outcomes for two new items, so there is no choice to make; give a "
            "fuller table, or use replay for a log of one item a visit."
        )
    contexts, none = parts.contexts[parts.new_users], np.zeros((len(parts.new_items), 0))
    played = UserOutcomes.of(rewards, contexts, none, arms, "binary" if parts.clicks else "unit")
    if played.longest < SHORTEST_HORIZON:
        raise InputError(
            f"The table has too few users to split: some tasks would have only {played.longest} "
            "new ones. Add users, or remove the items with the fewest outcomes."
        )
    return played


def _attributes(texts: pd.Series | None, encoder: str, parts: OutcomeSplit) -> np.ndarray:
    """(items, any) The embeddings' principal components, fitted to the training items.

    A whole embedding has more numbers than most tables have items. No text counts as the mean.
    """
    if texts is None:
        return np.zeros((parts.rewards.shape[1], 0), np.float32)
    written = (texts != "").to_numpy()
    fitted = parts.training_items[written[parts.training_items]]
    if texts.iloc[fitted].nunique() < 2:
        raise InputError(
            "Fewer than two of the items to learn from have texts of their own; add texts, or "
            "give --encoder none."
        )
    vectors = TextEncoder(encoder, prefix=usual_prefix(encoder)).embed(list(texts)).astype(float)
    centred = (vectors - vectors[fitted].mean(0)) * written[:, None]
    _, sizes, axes = np.linalg.svd(centred[fitted], full_matrices=False)
    count = np.clip(len(fitted) // ITEMS_A_COMPONENT, 1, MOST_COMPONENTS)
    kept = np.flatnonzero(sizes[:count] > 1e-4 * sizes[0])
    return (centred @ axes[kept].T * len(fitted) ** 0.5 / sizes[kept]).astype(np.float32)


def _history(parts: OutcomeSplit, attributes: np.ndarray, levels: int) -> PastArms:
    """The training items and then the validation items, each with its users in a random order."""
    items = np.r_[parts.training_items, parts.validation_items]
    most = min(MOST_USERS_AN_ITEM, MOST_PAST_NUMBERS // (len(items) * parts.contexts.shape[1]))
    generator, known = np.random.default_rng(0), ~np.isnan(parts.rewards[parts.past_users])
    users = [generator.permutation(parts.past_users[known[:, item]])[:most] for item in items]
    rewards = [parts.rewards[own, item] for own, item in zip(users, items, strict=True)]
    contexts = [parts.contexts[own] for own in users]
    return PastArms.from_sequences(rewards, attributes[items], levels=levels, contexts=contexts)


def _about(table: UsersByItems, parts: OutcomeSplit, arms: int) -> list[str]:
    (users, items), (low, high) = parts.rewards.shape, parts.scale
    sentences = [f"Your table: {users:,} users by {items:,} items.", *table.notes, *_ignored(table)]
    if (low, high) != (0, 1):
        sentences.append(
            f"Rewards are scaled so that the table's least, {low:g}, is 0 and its greatest, "
            f"{high:g}, is 1."
        )
    else:
        sentences.append(f"Rewards are {'clicks' if parts.clicks else 'from 0 to 1, as given'}.")
    if empty := np.isnan(parts.rewards).mean():
        sentences.append(
            f"{100 * empty:.3g}% of the cells are blank. Such an item is unavailable to that user, "
            "so the results hold for the items that users have outcomes for."
        )
    if table.context.shape[1]:
        sentences.append(f"The context is {_quoted(table.context)}, standardised on past users.")
    else:
        sentences.append("Users have no context; --features would name one.")
    if (categories := table.context.select_dtypes("category")).shape[1]:
        sentences.append(f"Read as categories: {_quoted(categories)}.")
    if table.context.select_dtypes(float).isna().any(axis=None):
        sentences.append(
            "A missing number becomes their mean, and sets an indicator if "
            f"{OFTEN_MISSING:.0%} or more of them lack it."
        )
    return [
        *sentences,
        f"Agents may learn from {len(parts.past_users):,} past users' outcomes for "
        f"{items - len(parts.new_items):,} past items. A task offers {arms} of the other "
        f"{len(parts.new_items):,} items to some of the other {len(parts.new_users):,} users, each "
        "once. Regret is against each user's best available item, which no agent can know. "
        "Standard errors are for this one split.",
    ]


def _about_texts(table: UsersByItems, encoder: str, attributes: np.ndarray) -> list[str]:
    if table.texts is None:
        return []
    blank = (table.texts == "").sum()
    return [
        f"An item's attributes are its “{table.texts.name}”, embedded by {encoder} and reduced to "
        f"the past items' first principal components ({attributes.shape[1]}).",
        *[f"Items with no text, which get the mean: {blank:,}."] * bool(blank),
    ]


def _ignored(table: UsersByItems) -> list[str]:
    return [f"Ignored columns: {_quoted(table.ignored)}."] if table.ignored else []


def _quoted(names: Sequence[str] | pd.DataFrame) -> str:
    return listed([f"“{name}”" for name in names])
