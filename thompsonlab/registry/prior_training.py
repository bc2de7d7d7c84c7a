"""PS-AR as one more sampler of a model's posterior: a sequence model trained on its prior."""

import dataclasses
import functools
from typing import Any

import numpy as np

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Model, Spec, widest_outcome
from thompsonlab.models.sequence import prior_draws
from thompsonlab.models.sequence.contextual import MOST_FEATURES
from thompsonlab.models.sequence.networks import BetaMixtureNN
from thompsonlab.models.sequence.regression import RegressionNN
from thompsonlab.models.sequence.training import Trained, held_out
from thompsonlab.registry.trainers import NetworkTrainer
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.generative.ps_ar import PSAR
from thompsonlab.samplers.generative.regression_ps_ar import USUAL_USERS, RegressionPSAR

PAST_ARMS, EPOCHS = 2500, 60
FEWEST_ARMS, MOST_ARMS = 10, 20_000
GENERATED = 10**8  # clicks in a draw, which a mixture of Betas makes as one beta-binomial variate
REGRESSION_SCHEDULE: dict[str, Any] = {"batch": 50, "patience": 6, "length": 128}


@dataclasses.dataclass(frozen=True)
class PriorTraining:
    """A prior that has passed the checks for PS-AR, which take far less time than `sampler`."""

    model: Model
    spec: Spec
    contexts: np.ndarray
    structure: prior_draws.PriorStructure
    seed: int

    @classmethod
    def of(cls, model: Model, spec: Spec, contexts: np.ndarray, seed: int) -> "PriorTraining":
        """For rounds like those of `spec`, whose arms have features like these rows."""
        require_range("The number of features for PS-AR", spec.features, 0, MOST_FEATURES)
        model = model.sized(spec)
        if not getattr(model, "proper", True):
            raise InputError("PS-AR is trained on draws of the prior; give each variable one.")
        spec = dataclasses.replace(spec, attributes=None, single=True, repeats=False)
        spec = widest_outcome(model, dataclasses.replace(spec, horizon=1, capacity=1))
        if spec.outcome == "category":
            raise InputError("PS-AR generates clicks, counts and numbers, and not categories.")
        key = root_key(seed, "structure of the prior")
        return cls(
            model, spec, contexts, prior_draws.structure_of(model, spec, contexts, key), seed
        )

    def sampler(
        self,
        past_arms: int = PAST_ARMS,
        epochs: int = EPOCHS,
        users: int = USUAL_USERS,
        training: dict[str, Trained] | None = None,
        checking: bool = False,
    ) -> Sampler:
        """Draw so many arms from the prior, and train on them as a `NetworkTrainer` does."""
        require_range("past_arms", past_arms, FEWEST_ARMS, MOST_ARMS)
        past_arms = FEWEST_ARMS if checking else past_arms
        found, key = self.structure, root_key(self.seed, "draws of the prior")
        past = prior_draws.past_arms(self.model, self.spec, self.contexts, found, past_arms, key)
        trainer = NetworkTrainer(
            history=lambda: held_out(past, self.seed),
            epochs=epochs,
            seed=self.seed,
            training={} if training is None else training,
            checking=checking,
        )
        attributes = np.zeros((1, 0)) if found.alike else np.eye(self.spec.arms)
        name = "on the model's prior"
        if past.contexts is None:
            mixture = trainer.trained(name, BetaMixtureNN, batch=50, learning_rate=3e-3)
            return PSAR(mixture, GENERATED, attributes)
        build = functools.partial(RegressionNN, hinges=found.hinges, outcome=self.spec.outcome)
        network = trainer.trained(name, build, **REGRESSION_SCHEDULE)
        return RegressionPSAR(network, users, found.shared, attributes)
