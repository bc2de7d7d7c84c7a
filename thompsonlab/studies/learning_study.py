"""Studies whose agents learn from past arms first."""

import dataclasses
import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thompsonlab.errors import require_range
from thompsonlab.evaluation.comparison.sequence_measures import sample_sequences
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.training import Trained
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.trainers import NetworkTrainer
from thompsonlab.samplers.base import Sampler

MOST_PAST_ARMS = 100_000


@dataclass(frozen=True, kw_only=True)
class LearningStudy(Study):
    """A study with a history of other arms from the same environment.

    Attributes:
        past_arms, validation_arms: The arms that are trained on, and those that stop training.
        outcomes: The length of each one's history.
        levels: The values from 0 to 1 that its rewards are tallied at.
        epochs: The most passes over the history.
        oracle: The sampler that knows the true prior, if that is known.
        truth: The sequence model that the environment follows, if that is known.
        seen: Coverage is also measured once every arm has had so many outcomes.
        training: What has been trained so far, by a name for reports.
    """

    past_arms: int = 2500
    validation_arms: int = 1000
    outcomes: int = 500
    levels: int = 2
    epochs: int = 1000
    oracle: Sampler | None = None
    truth: SequenceModel | None = None
    seen: tuple[int, ...] = (0, 1, 5, 10, 25)
    training: dict[str, Trained] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def __post_init__(self) -> None:
        require_range("past_arms", self.past_arms, 2, MOST_PAST_ARMS)

    def history(self) -> tuple[Any, Any]:
        """The past arms and the validation arms. Neither is among those that agents play."""
        key, arms = self._key("history"), self.past_arms + self.validation_arms
        sequences = sample_sequences(self.environment, key, arms, self.outcomes)
        attributes, rewards, contexts = map(np.asarray, sequences)
        users = list(contexts) if contexts.size else None
        past = PastArms.from_sequences([*rewards], attributes, levels=self.levels, contexts=users)
        return past.rows(slice(self.past_arms)), past.rows(slice(self.past_arms, None))

    def trainer(self) -> NetworkTrainer:
        """What trains networks on the history, and notes each in `training`."""
        history = functools.cache(self.history)
        return NetworkTrainer(
            history=history, epochs=self.epochs, seed=self.seed, training=self.training
        )

    def problem(self) -> BanditProblem:
        return dataclasses.replace(super().problem(), trainer=self.trainer(), oracle=self.oracle)
