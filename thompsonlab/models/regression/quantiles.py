"""Raw features on a common scale from 0 to 1, which mixes each value's rank with its size."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from thompsonlab.models.elementwise import ratio

SEGMENTS, SAMPLE = 16, 256
LINEAR_SHARE = 0.3  # ranks alone would squeeze a long tail into nothing


class Quantiles(NamedTuple):
    """(features, SEGMENTS + 1) Each feature's least value, quantiles and greatest value."""

    knots: Array

    @classmethod
    def none(cls, features: int) -> Self:
        """Before any rows."""
        return cls(jnp.zeros((features, SEGMENTS + 1)))

    @classmethod
    def of(cls, rows: Array, count: Array) -> Self:
        """From the first so many of (rows, features). Missing values are left out."""
        sample = jnp.sort(rows[jnp.arange(SAMPLE) * count // SAMPLE], axis=0)  # NaN goes last
        known = jnp.maximum((~jnp.isnan(sample)).sum(0) - 1, 0)
        inner = jnp.take_along_axis(sample, jnp.arange(1, SEGMENTS)[:, None] * known // SEGMENTS, 0)
        seen = (jnp.arange(len(rows)) < count)[:, None] & ~jnp.isnan(rows)
        low = rows.min(0, where=seen, initial=jnp.inf)
        high = rows.max(0, where=seen, initial=-jnp.inf)
        knots = jnp.vstack([low, jnp.where(jnp.isnan(inner), low, inner), high])
        return cls(jnp.where(seen.any(0), knots, 0).T)

    def __call__(self, features: Array) -> Array:
        """(..., features) Values from about 0 to 1. A missing one becomes 0.5."""
        gaps, widths = features[..., None] - self.knots[:, :-1], jnp.diff(self.knots)
        side = (1 + jnp.sign(gaps)) / 2
        passed = jnp.where(widths > 0, jnp.clip(ratio(gaps, widths), 0, 1), side)
        size = jnp.clip(ratio(gaps[..., 0], self.knots[:, -1] - self.knots[:, 0]), -1, 2)
        return jnp.nan_to_num((1 - LINEAR_SHARE) * passed.mean(-1) + LINEAR_SHARE * size, nan=0.5)
