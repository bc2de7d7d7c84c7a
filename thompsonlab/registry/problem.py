"""All that an agent may be built from, in any command."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.models.base import Model, Spec
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.training import Trained
from thompsonlab.registry.learned_prior import LearnedPrior
from thompsonlab.registry.prior_training import PriorTraining
from thompsonlab.registry.trainers import NetworkTrainer
from thompsonlab.samplers.base import Sampler


@dataclass(frozen=True, kw_only=True)
class BanditProblem:
    """A problem as an agent's builder sees it.

    Attributes:
        spec: Its sizes, its horizon and its kind of reward.
        model: What a model-based agent believes.
        stated: The user or the study chose the model, or its family.
        autoscale: The model's prior is for standard units, so agents on it are `Standardised`.
        learned: A prior learned from a click log, if there is one.
        trainer: Trains networks on past arms, if there are any.
        oracle: The sampler that knows the true prior, in a simulation that has one.
        contexts: Gives (rows, features) a sample of the arms' features, if one is known.
        seed, training, checking: For training on the model's prior, as in `NetworkTrainer`.
        examined: The model's prior, once it has passed the checks for PS-AR. Copies share it.
    """

    spec: Spec
    model: Model
    stated: bool = True
    autoscale: bool = False
    learned: LearnedPrior | None = None
    trainer: NetworkTrainer | None = None
    oracle: Sampler | None = None
    contexts: Callable[[], np.ndarray] | None = None
    seed: int = 0
    training: dict[str, Trained] = field(default_factory=dict)
    checking: bool = False
    examined: list[PriorTraining] = field(default_factory=list)

    def noting(self, training: dict[str, Trained], checking: bool) -> "BanditProblem":
        """The problem whose training of any kind is noted here, or skipped if `checking`."""
        trainer = self.trainer and replace(self.trainer, training=training, checking=checking)
        return replace(self, trainer=trainer, training=training, checking=checking)

    def regression(self) -> GLM:
        """The model, for an agent that needs it to be a regression."""
        if not isinstance(self.model, GLM):
            raise InputError(
                f"It needs a regression model, and the model here is a {type(self.model).__name__}."
            )
        return self.model
