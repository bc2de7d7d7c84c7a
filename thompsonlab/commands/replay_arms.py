"""Describing a log's arms as a learned prior, or past arms, have them."""

import dataclasses

import jax
import numpy as np
import pandas as pd

from thompsonlab.data.click_log import Columns
from thompsonlab.data.events import Events, item_features, item_rows
from thompsonlab.data.table import Source, open_table
from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.serving.inputs.priors import PriorDescriber


def with_attributes(spec: Spec, log: Events, items: Source | None, prior: ItemPrior | None) -> Spec:
    """The spec with the arms described for a prior, or else as past arms are."""
    if prior is None and items is None:
        return spec
    return dataclasses.replace(spec, attributes=jax.device_put(_attributes(log, items, prior)))


def _attributes(log: Events, items: Source | None, prior: ItemPrior | None) -> np.ndarray:
    arm = str(log.columns["arm"])
    if prior is None:
        assert items is not None
        return item_features(items, arm, log.arms)[:, :-1]
    if items is None:
        if prior.features.kinds:
            raise InputError("This prior reads the arms' features; give their table as --items.")
        return PriorDescriber.of(prior)(pd.DataFrame(index=list(log.arms)))
    with open_table(items) as table:
        column, _ = item_rows(table, arm, log.arms)
    read = prior.read(items, Columns(arm=column))
    return prior.attributes(read.take(pd.Index(read["item"]).get_indexer(log.arms)))
