"""Training an agent's network on past arms, and the cache of what was learned."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.items.prior_fitting import LONGEST_SEQUENCE, reading, schedule_for
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.saving import filled, read_weights, write_weights
from thompsonlab.models.sequence.training import Trained, as_built, held_out, train
from thompsonlab.runtime.fingerprint import fingerprint
from thompsonlab.runtime.storage import cache_folder

TEXT, FEATURES = "text", "features"  # the blocks of an item's attributes
CHECKED_ARMS = 50  # that a network is built from when it is only checked


@dataclass(frozen=True, kw_only=True)
class NetworkTrainer:
    """Past arms, and how networks are trained on them.

    Attributes:
        history: Gives the arms that are trained on, and those that stop training.
        epochs: The most passes over them.
        seed: Of the starting weights, and of training.
        training: What has been trained so far, by a name for reports.
        checking: Networks stay as they were built, which is enough to check their agents.
    """

    history: Callable[[], tuple[PastArms, PastArms]]
    epochs: int = 1000
    seed: int = 0
    training: dict[str, Trained] = field(default_factory=dict)
    checking: bool = False

    def trained(
        self,
        name: str,
        build: Callable[..., Any],
        past_arms: int | None = None,
        fit: Callable[..., Trained] = train,
        reads: str | None = None,
        **schedule: Any,
    ) -> Any:
        """A network trained on the history, or the one cached for the same data and settings.

        Args:
            name: What reports call it.
            build: Makes the untrained network from the past arms and a seed.
            past_arms: Use only so many arms in all, a fifth of them for validation.
            fit: Trains it, and is called as `train` is.
            reads: The block of the attributes that it reads, where they come in blocks.
            **schedule: Settings for `fit`.
        """
        past, validation = self.history()
        if past_arms is not None:
            if type(past_arms) is not int:
                raise InputError(f"past_arms is {past_arms!r}; it must be a whole number.")
            require_range("past_arms", past_arms, 2, past.arms)
            name = f"{name}, {past_arms:,} arms"
            past, validation = held_out(past.rows(slice(past_arms)), self.seed)
        if self.checking:
            self.training[name] = as_built(build(past.rows(slice(CHECKED_ARMS)), seed=self.seed))
            return self.training[name].model
        began = time.perf_counter()
        untrained = build(past, seed=self.seed)
        schedule = {"epochs": self.epochs, "seed": self.seed, **schedule}
        stamp = fingerprint(fit, untrained, past, validation, schedule)
        # A user's own network has no stamp, and is trained every time.
        if stamp is None or (result := _cached(stamp, untrained)) is None:
            result = fit(untrained, past, validation, **schedule)
            result = dataclasses.replace(result, seconds=time.perf_counter() - began)
            if stamp is not None:
                _keep(stamp, result)
        self.training[name] = result
        return result.model


@dataclass(frozen=True, kw_only=True)
class HeadTrainer(NetworkTrainer):
    """For attributes with a text's embedding among them, on which deep networks overfit.

    Attributes:
        blocks: The width of each block of the attributes, in order.
        usual: The blocks that a head reads unless it names one.
        length: Of the sequences that it is trained on.
    """

    blocks: Mapping[str, int]
    usual: tuple[str, ...]
    length: int

    def trained(
        self,
        name: str,
        build: Callable[..., Any],
        past_arms: int | None = None,
        fit: Callable[..., Trained] = train,
        reads: str | None = None,
        **schedule: Any,
    ) -> Any:
        """A head with one hidden layer of 100."""
        read = self.usual if reads is None else (reads,)

        def head(past: PastArms, seed: int) -> Any:
            blocks = [(width, block in read) for block, width in self.blocks.items()]
            return reading(build(past, width=100, depth=1, seed=seed), blocks)

        usual = vars(schedule_for(self.history()[0].arms, 500, self.seed))
        usual |= {"learning_rate": 1e-3, "length": self.length}
        return super().trained(name, head, past_arms, fit, **usual | schedule)


def item_trainer(
    history: Callable[[], tuple[PastArms, PastArms]],
    widths: tuple[int, int],
    seed: int,
    length: int = LONGEST_SEQUENCE,
) -> HeadTrainer:
    """For a click log's items, whose heads read the text and the features, of these widths."""
    blocks = dict(zip((TEXT, FEATURES), widths, strict=True))
    return HeadTrainer(history=history, seed=seed, blocks=blocks, usual=(*blocks,), length=length)


def _path(stamp: str) -> Path:
    return cache_folder("models") / f"{stamp}.safetensors"


def _keep(stamp: str, trained: Trained) -> None:
    stored = {"curve": trained.curve.to_dict("list"), "epoch": trained.epoch}
    stored["seconds"] = trained.seconds
    with contextlib.suppress(OSError):  # a full or read-only cache costs only training again
        write_weights(trained.model, _path(stamp), stored)


def _cached(stamp: str, untrained: Any) -> Trained | None:
    try:
        stored, arrays = read_weights(_path(stamp))
        curve = pd.DataFrame(stored["curve"], dtype=float).rename_axis("epoch")
        return Trained(filled(untrained, arrays), curve, stored["epoch"], stored["seconds"])
    except (KeyError, ValueError, OSError):  # not there, or damaged
        return None
