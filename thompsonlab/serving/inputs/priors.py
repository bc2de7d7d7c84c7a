"""Describing arms by their texts, through a learned prior."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import jax
import numpy as np
import pandas as pd

from thompsonlab.data.click_log import Columns
from thompsonlab.errors import InputError
from thompsonlab.models.items.item_prior import ItemPrior

ROW = "row of this table"


@dataclass
class PriorDescriber:
    """Turns a table of arms into a prior's attributes. It reads the folder only when needed.

    Attributes:
        folder: Where the prior is kept, if anywhere.
        stamp: A digest of its head, by which a prior trained again since is told apart.
        prior: The prior, once read.
    """

    folder: str | None
    stamp: str
    prior: ItemPrior | None = None

    @classmethod
    def of(cls, prior: ItemPrior | str | Path) -> Self:
        """From a prior, or its folder."""
        if isinstance(prior, ItemPrior):
            return cls(None, _stamp(prior), prior)
        loaded = ItemPrior.load(prior)
        return cls(str(Path(prior).expanduser().resolve()), _stamp(loaded), loaded)

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        prior = self._prior()
        text = prior.columns.text or "text"
        if table.columns.empty:
            if prior.reads_text and not all(isinstance(arm, str) for arm in table.index):
                raise InputError("This prior reads texts; give a list of them, or {id: text}.")
            table = table.assign(**{text: table.index.astype(str)})
        elif list(table.columns) == ["0"]:
            table = table.set_axis([text], axis=1)
        numbered = table.reset_index(drop=True).assign(**{ROW: np.arange(len(table))})
        return prior.attributes(prior.read(numbered, Columns(arm=ROW)))

    def _prior(self) -> ItemPrior:
        if self.prior is None:
            if self.folder is None:
                raise InputError("New arms need this agent's prior; pass it to load as prior.")
            self.prior = ItemPrior.load(self.folder)
        if _stamp(self.prior) != self.stamp:
            self.prior = None
            raise InputError(
                "The prior is not the one that this agent was made with; pass that one to load as "
                "prior, or make a new agent."
            )
        return self.prior


def _stamp(prior: ItemPrior) -> str:
    weights = (np.asarray(leaf, np.float32).tobytes() for leaf in jax.tree.leaves(prior.head))
    return hashlib.sha256(b"".join(sorted(weights))).hexdigest()
