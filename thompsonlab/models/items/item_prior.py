"""A prior over new items' click rates, learned from a log, and the folder that keeps it."""

import dataclasses
import json
import shutil
import uuid
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import scipy

from thompsonlab.data.click_log import USUAL_NAMES, ClickLog, Columns, read_items
from thompsonlab.data.migration import migrate_prior, require_format
from thompsonlab.data.table import Source, open_table
from thompsonlab.errors import InputError
from thompsonlab.models.items.drift import Drift
from thompsonlab.models.items.item_features import ItemFeatures
from thompsonlab.models.items.story import StoryModel
from thompsonlab.models.items.text_encoder import TextEncoder
from thompsonlab.models.items.wording import Wording
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.sequence.base import SequenceModel, outcomes_needed
from thompsonlab.models.sequence.layers import Fixed
from thompsonlab.models.sequence.saving import load_model, save_model
from thompsonlab.runtime.storage import replacing
from thompsonlab.runtime.tensor_file import read_tensors, write_tensors

FORMAT = 3
WORDING_ARRAYS = "rarity", "centre", "scale", "weights"


@dataclass(frozen=True, repr=False)
class ItemPrior:
    """What a log says of the click rate of an item that has not yet run.

    Attributes:
        head: From an item's attributes to its outcomes, at the level that the log ended on.
        story: The same for variants of one story, if the log had enough of them.
        encoder: Embeds the text, if anything does.
        features: Reads the other features.
        drift: The general click rate over time, and the error of extrapolating it.
        columns: The log's columns. A table of new items is searched for these names first.
        recommended: The agent that a backtest chose, if one was run.
        settings: Agents' settings, as that backtest tuned them.
        wording: Scores the text and its embedding. A prior of format 1 has none.
    """

    head: SequenceModel
    story: StoryModel | None
    encoder: TextEncoder | None
    features: ItemFeatures
    drift: Drift
    columns: Columns
    recommended: str | None = None
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    wording: Wording | None = None

    @classmethod
    def of_beta(cls, alpha: float, beta: float) -> Self:
        """The same Beta for every item, learned from no log."""
        head = BetaBernoulli(BetaMixture.of(alpha, beta))
        drift = Drift([0.0], [float(np.log(alpha / beta))], [0.0])
        return cls(head, None, None, ItemFeatures({}, {}), drift, Columns())

    @property
    def rate(self) -> float:
        """The mean click rate as the log ended."""
        return float(scipy.special.expit(self.drift.levels[-1]))

    @property
    def reads_text(self) -> bool:
        """Whether an item's text is part of its attributes."""
        return self.encoder is not None or self.wording is not None

    @property
    def generated(self) -> int:
        """How many outcomes a PS-AR draw needs at this rate."""
        return outcomes_needed(self.rate)

    def read(self, source: Source, columns: Columns | None = None) -> ClickLog:
        """New items, with their counts so far if the table has any."""
        columns = columns or Columns()
        with open_table(source) as table:
            remembered: dict[str, Any] = {
                role: table.find(name)
                for role in USUAL_NAMES
                if getattr(columns, role) is None and (name := getattr(self.columns, role))
            }
            kinds = {table.require(name): kind for name, kind in self.features.kinds.items()}
            found = dataclasses.replace(columns, **remembered, features=list(kinds)).found_in(table)
            if self.reads_text and found.text is None:
                table.require(self.columns.text or "headline", flag="--text")
            if found.reward and found.trials:
                table.fill_blank([found.reward, found.trials], 0)
            items = read_items(table, found, kinds)
        features = items.features.set_axis(list(self.features.kinds), axis=1)
        return dataclasses.replace(items, features=features)

    def attributes(self, items: ClickLog | Source) -> np.ndarray:
        """(items, any) The head's input: the text's embedding and scores, then the others."""
        items = items if isinstance(items, ClickLog) else self.read(items)
        parts = [embeddings := embedded(self.encoder, items)]
        if self.wording is not None:
            parts.append(self.wording.scores(list(items["text"]), embeddings))
        return np.hstack([*parts, self.features.matrix(items.features)], dtype=np.float32)

    def save(self, folder: str | Path) -> None:
        """Write everything needed, the encoder included.

        The weights go into a new subfolder, and one rename of `prior.json` then switches to it, so
        an interruption leaves an earlier prior whole.
        """
        folder = Path(folder).expanduser()
        weights = folder / f"weights-{uuid.uuid4().hex}"
        save_model(self.head, weights / "head.safetensors")
        if self.story is not None:
            save_model(self.story.head, weights / "story.safetensors")
        if self.encoder is not None:
            self.encoder.save(weights / "encoder")
        if (wording := self.wording) is not None:
            arrays = {name: getattr(wording, name) for name in WORDING_ARRAYS}
            arrays["terms"] = np.frombuffer(json.dumps(wording.terms).encode(), np.uint8)
            write_tensors(weights / "wording.safetensors", arrays, {})
        description = {
            "format": FORMAT,
            "weights": weights.name,
            "pooling": self.encoder and self.encoder.pooling,
            "prefix": self.encoder and self.encoder.prefix,
            "wording": wording and {"letters": wording.letters},
            "story_sd": self.story and float(self.story.sd.value),
            "recommended": self.recommended,
            "settings": self.settings,
            **{n: dataclasses.asdict(getattr(self, n)) for n in ("features", "drift", "columns")},
        }
        with replacing(folder / "prior.json") as scratch:
            scratch.write_text(json.dumps(description, indent=1), encoding="utf-8")
        for stale in set(folder.glob("weights-" + "[0-9a-f]" * 32)) - {weights}:
            shutil.rmtree(stale, ignore_errors=True)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a prior's folder, or the output folder of `pretrain` or `backtest`."""
        if not isinstance(folder, str | PathLike):
            raise InputError(
                f"A {type(folder).__name__} is not a learned prior; give the .prior of what "
                "pretrain or backtest returned, or their folder."
            )
        given = Path(folder).expanduser()
        found = [place for place in (given, given / "prior") if (place / "prior.json").is_file()]
        if not found:
            raise InputError(f"There is no prior in {given}; give a folder that pretrain wrote.")
        try:
            saved = json.loads((found[0] / "prior.json").read_text(encoding="utf-8"))
            require_format(f"The prior in {given}", saved["format"], FORMAT)
            return cls._from(migrate_prior(saved), found[0] / Path(saved["weights"]).name)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, OSError) as error:
            raise InputError(
                f"The prior in {given} is damaged ({error}); run pretrain again."
            ) from error

    @classmethod
    def _from(cls, saved: dict[str, Any], weights: Path) -> Self:
        head, story, encoder = load_model(weights / "head.safetensors"), None, None
        if saved["story_sd"] is not None:
            sd = Fixed(jnp.asarray(saved["story_sd"]))
            story = StoryModel(load_model(weights / "story.safetensors"), sd)
        if saved["pooling"] is not None:
            folder = (weights / "encoder").resolve(strict=True)
            encoder = TextEncoder(folder, saved["pooling"], saved["prefix"])
        if (wording := saved["wording"]) is not None:
            arrays, _ = read_tensors(weights / "wording.safetensors")
            terms = json.loads(arrays["terms"].tobytes())
            wording = Wording(terms, wording["letters"], *(arrays[n] for n in WORDING_ARRAYS))
        features, drift = ItemFeatures(**saved["features"]), Drift(**saved["drift"])
        chosen = saved["recommended"], saved["settings"], wording
        return cls(head, story, encoder, features, drift, Columns(**saved["columns"]), *chosen)

    def __repr__(self) -> str:
        inputs = ["text"] * self.reads_text + list(self.features.kinds)
        return f"<ItemPrior around {self.rate:.2%}, from {', '.join(inputs) or 'counts alone'}>"


def backtest_choices(folder: Path) -> dict[str, Any]:
    """The `recommended` agent and the `settings` of the prior in a folder, if it has any."""
    try:
        saved = migrate_prior(json.loads((folder / "prior.json").read_text(encoding="utf-8")))
        return {key: saved[key] for key in ("recommended", "settings") if saved[key]}
    except (KeyError, TypeError, ValueError, OSError):
        return {}


def embedded(encoder: TextEncoder | None, items: ClickLog) -> np.ndarray:
    """(items, any) The embedding of each one's text, which is empty with no encoder."""
    return np.zeros((len(items), 0)) if encoder is None else encoder.embed(list(items["text"]))
