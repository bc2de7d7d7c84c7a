"""An agent for real traffic. One that a store holds already is opened without loading JAX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from thompsonlab.errors import InputError

if TYPE_CHECKING:
    from thompsonlab.agents.base import Agent
    from thompsonlab.data.table import Source
    from thompsonlab.models.items.item_prior import ItemPrior
    from thompsonlab.models.sequence.past_arms import PastArms
    from thompsonlab.serving.agent import LiveAgent
    from thompsonlab.serving.store.agent import StoredAgent


@overload
def live(  # type: ignore[overload-overlap]
    arms: Any,
    agent: str | Mapping[str, Any] | Agent | None = None,
    *,
    store: str | Path,
    **options: Any,
) -> StoredAgent: ...


@overload
def live(
    arms: Any,
    agent: str | Mapping[str, Any] | Agent | None = None,
    *,
    model: Any = None,
    prior: ItemPrior | str | Path | None = None,
    variants: bool = False,
    past: PastArms | Source | None = None,
    family: str | None = None,
    values: Sequence[float] | None = None,
    store: None = None,
    name: str | None = None,
    **options: Any,
) -> LiveAgent: ...


def live(
    arms: Any,
    agent: str | Mapping[str, Any] | Agent | None = None,
    *,
    model: Any = None,
    prior: ItemPrior | str | Path | None = None,
    variants: bool = False,
    past: PastArms | Source | None = None,
    family: str | None = None,
    values: Sequence[float] | None = None,
    store: str | Path | None = None,
    name: str | None = None,
    **options: Any,
) -> LiveAgent | StoredAgent:
    """An agent for real traffic, with no data yet.

    Args:
        arms: As for `LiveAgent`. With a prior: texts, a dict from id to text, or a DataFrame
            indexed by id with the columns that the prior was learned from. With a store: also a
            `LiveAgent`, to move into it.
        agent: A name from the catalogue, settings such as `{"agent": "pg-ts", "scale": 0.5}`, or
            an `Agent`. By default, Thompson sampling in bounded memory.
        model: What a named agent believes, used as stated: a `Model`, a NumPyro function or a PyMC
            model. By default, a regression that takes its scales from the data, and whose weights
            the arms share if they have features.
        prior: A learned prior, or its folder. Agents then take the settings that its backtest
            tuned. The default one is "ps-ar-mixture"; another choice is `prior.recommended`.
        variants: With a prior: all the arms are variants of one story.
        past: Past arms to train the agent's network on: `PastArms` with the same attributes as
            `arms`, or with a prior a log like its own.
        family: The default model's family of rewards, by its name in the catalogue.
        values: For rewards that are categories, what each pays.
        store: The path of an SQLite file, or a PostgreSQL URL, through which processes share the
            agent. It is made there at the first call, and later ones open it without JAX.
        name: The agent's name in the store. By default, "default".
        **options: As for `LiveAgent`, such as `context`, `outcome`, `horizon` and `seed`.

    Returns:
        The agent, ready to choose: a `LiveAgent`, or with a store a `StoredAgent`.

    Raises:
        InputError: If the agent does not fit the rewards, lacks a prior, past arms or a horizon
            that it needs, or would ignore an argument; or if the store has another of this name.

    Examples:
        >>> agent = tl.live(["red", "green"])
        >>> agent.record(["red", "green"], [10, 90], trials=[1000, 1000])
        >>> agent.choose().arm
        'green'
    """
    if options.get("seed") is None:
        options.pop("seed", None)
    given = {"model": model, "prior": prior, "variants": variants, "past": past, "family": family}
    given |= {"values": values, "agent": agent, **options}

    def build() -> LiveAgent:
        from thompsonlab.commands.live_building import built

        return built(arms, **given)

    if store is None:
        if name is not None:
            raise InputError("name is for an agent in a store; give store, or leave it out.")
        return build()
    from thompsonlab.commands.live_store import in_store

    return in_store(store, "default" if name is None else name, arms, given, build)
