"""Studies whose agents learn from past arms first, and the cache of what they learn."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.comparison.sequence_measures import sample_sequences
from thompsonlab.evaluation.comparison.study import Appendix, Study
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.saving import filled, read_weights, write_weights
from thompsonlab.models.sequence.training import Trained, held_out, train
from thompsonlab.runtime.fingerprint import fingerprint
from thompsonlab.runtime.storage import cache_folder
from thompsonlab.samplers.base import Sampler
from thompsonlab.studies import sequence_report as sequence_models

if TYPE_CHECKING:
    from thompsonlab.evaluation.comparison.result import Comparison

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
        attributes, rewards, contexts = map(
            np.asarray, sample_sequences(self.environment, key, arms, self.outcomes)
        )
        users = list(contexts) if contexts.size else None
        past = PastArms.from_sequences(
            list(rewards), attributes, levels=self.levels, contexts=users
        )
        return past.rows(slice(self.past_arms)), past.rows(slice(self.past_arms, None))

    def trained(
        self,
        name: str,
        build: Callable[..., Any],
        past_arms: int | None = None,
        fit: Callable[..., Trained] = train,
        **schedule: Any,
    ) -> Any:
        """A network trained on the history, or the one cached for the same data and settings.

        Args:
            name: What reports call it.
            build: Makes the untrained network from the past arms and a seed.
            past_arms: Use only so many arms in all, a fifth of them for validation.
            fit: Trains it, and is called as `train` is.
            **schedule: Settings for `fit`.
        """
        past, validation = self.history()
        if past_arms is not None:
            if type(past_arms) is not int:
                raise InputError(f"past_arms is {past_arms!r}; it must be a whole number.")
            require_range("past_arms", past_arms, 2, self.past_arms)
            name = f"{name}, {past_arms:,} arms"
            past, validation = held_out(past.rows(slice(past_arms)), self.seed)
        untrained = build(past, seed=self.seed)
        schedule = {"epochs": self.epochs, "seed": self.seed, **schedule}
        stamp = fingerprint(fit, untrained, past, validation, schedule)
        # A user's own network has no stamp, and is trained every time.
        if stamp is None or (result := _cached(stamp, untrained)) is None:
            result = fit(untrained, past, validation, **schedule)
            if stamp is not None:
                _keep(stamp, result)
        self.training[name] = result
        return result.model

    def appendix(self, result: "Comparison") -> Appendix:
        return sequence_models.appendix(self, result)


def _path(stamp: str) -> Path:
    return cache_folder("models") / f"{stamp}.safetensors"


def _keep(stamp: str, trained: Trained) -> None:
    stored = {"curve": trained.curve.to_dict("list"), "epoch": trained.epoch}
    with contextlib.suppress(OSError):  # a full or read-only cache costs only training again
        write_weights(trained.model, _path(stamp), stored)


def _cached(stamp: str, untrained: Any) -> Trained | None:
    try:
        stored, arrays = read_weights(_path(stamp))
        curve = pd.DataFrame(stored["curve"], dtype=float).rename_axis("epoch")
        return Trained(filled(untrained, arrays), curve, stored["epoch"])
    except (KeyError, ValueError, OSError):  # not there, or damaged
        return None
