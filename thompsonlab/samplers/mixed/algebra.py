"""Linear algebra for a precision matrix with a block for each arm, bordered by shared weights."""

import itertools
from typing import NamedTuple, Self

import numpy as np

JITTER = 1e-13  # of each diagonal entry, so that a prior is not lost in rounding


def by_arm(arm: np.ndarray, left: np.ndarray, right: np.ndarray, arms: int) -> np.ndarray:
    """(arms, left's columns, right's) Each arm's `left.T @ right`. The rows are sorted by arm."""
    products = np.zeros((arms, left.shape[1], right.shape[1]))
    edges = arm.searchsorted(np.arange(arms + 1))
    present = np.flatnonzero(edges[1:] > edges[:-1])
    if left.shape[1] == 1 and len(present) > 16:
        products[present, 0] = np.add.reduceat(left * right, edges[present])
        return products
    spans = itertools.pairwise([*edges[present].tolist(), len(arm)])
    for each, (first, last) in zip(present.tolist(), spans, strict=True):
        products[each] = left[first:last].T @ right[first:last]
    return products


class Solution(NamedTuple):
    """A Newton step, and the covariance as `Mixed` describes it."""

    own_step: np.ndarray
    shared_step: np.ndarray
    decrement: float
    root: np.ndarray
    coupling: np.ndarray
    shared_root: np.ndarray

    @classmethod
    def of(
        cls,
        blocks: np.ndarray,
        border: np.ndarray,
        corner: np.ndarray,
        own_score: np.ndarray,
        shared_score: np.ndarray,
    ) -> Self:
        """From the precision's (arms, own, own), (arms, own, shared) and (shared, shared) parts."""
        (arms, own, shared), eye = border.shape, np.eye(blocks.shape[1])
        sides = np.concatenate([border, own_score[..., None], 0 * blocks + eye], 2)
        blocks = blocks * (1 + JITTER * eye)
        if own == 1:
            sides /= np.sqrt(blocks)
        else:
            sides = np.linalg.solve(np.linalg.cholesky(blocks), sides)
        white, score = sides[..., :shared], sides[..., shared]
        root, flat = sides[..., shared + 1 :].transpose(0, 2, 1), white.reshape(arms * own, shared)
        reduced = corner * (1 + JITTER * np.eye(shared)) - flat.T @ flat
        shared_root = np.linalg.inv(np.linalg.cholesky(reduced)).T if shared else reduced
        shared_white = (shared_score - score.ravel() @ flat) @ shared_root
        coupling = -(root @ (flat @ shared_root).reshape(white.shape))
        own_step = (root @ score[..., None])[..., 0] + coupling @ shared_white
        decrement = float((score**2).sum() + shared_white @ shared_white)
        return cls(own_step, shared_root @ shared_white, decrement, root, coupling, shared_root)

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each (arms, own) weight, and of each shared one."""
        return (self.root**2).sum(2) + (self.coupling**2).sum(2), (self.shared_root**2).sum(1)
