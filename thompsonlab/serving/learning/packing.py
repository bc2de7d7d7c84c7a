"""A state's small arrays as one, since a compiled call pays for each that it takes or gives."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np

LARGEST_PACKED = 2048  # numbers; copying a larger array twice would cost more than passing it


class Packing(NamedTuple):
    """For each of a state's leaves, its shape if it is packed. The packed array comes last."""

    shapes: tuple[tuple[int, ...] | None, ...]

    @classmethod
    def of(cls, leaves: Sequence[Any]) -> Self:
        """For leaves like these. Only those in double precision are packed."""
        small = [leaf.dtype == np.float64 and leaf.size <= LARGEST_PACKED for leaf in leaves]
        worth = sum(small) > 4
        return cls(
            tuple(x.shape if s and worth else None for x, s in zip(leaves, small, strict=True))
        )

    def packed(self, leaves: Sequence[Any], numpy: Any = jnp) -> list[Any]:
        """The arrays that hold these leaves."""
        pairs = list(zip(leaves, self.shapes, strict=True))
        small = [leaf.ravel() for leaf, shape in pairs if shape is not None]
        others = [leaf for leaf, shape in pairs if shape is None]
        return [*others, numpy.concatenate(small)] if small else others

    def unpacked(self, arrays: Sequence[Any]) -> list[Any]:
        """The leaves that these arrays hold."""
        others, leaves, first = iter(arrays), [], 0
        for shape in self.shapes:
            if shape is None:
                leaves.append(next(others))
            else:
                leaves.append(arrays[-1][first : first + math.prod(shape)].reshape(shape))
                first += math.prod(shape)
        return leaves
