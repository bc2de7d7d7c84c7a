"""Two scores of a text, by ridge regression on its n-grams, its shape and any embedding.

One is for the logit of its rate. The other is trained on contrasts between variants of one story,
and so is free of what the story itself is worth.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from thompsonlab.data.click_log import ClickLog, empirical_logits
from thompsonlab.data.periods import normalised_texts
from thompsonlab.data.variants import contrasts

SCORES, FOLDS = 2, 5
MAX_CHARACTERS, MOST_TERMS, MOST_ITEMS = 1000, 60_000, 100_000
TERMS_LENGTH, SHAPE_LENGTH = 1.4, 0.5  # norms of these blocks of a row; an embedding's is 1
# For each score: the weights' prior precision, and the variance of a logit that no text explains.
PRECISIONS, UNEXPLAINED = (10.0, 100.0), (0.3, 0.03)
TOLERANCE, MOST_ITERATIONS = 0.003, 200  # of conjugate gradients
WORD = re.compile(r"[\w'’]+|[^\w\s]")


@dataclass(frozen=True, eq=False)
class Wording:
    """A fitted pair of regressions.

    Attributes:
        terms, rarity: The n-grams found in two or more texts, and their inverse document
            frequencies, scaled to give a typical text a length of 1.
        letters: Whether character n-grams are used too, as they are without an embedding.
        centre, scale: Standardise the shape features and the embedding.
        weights: (terms + dense features, 2) The coefficients of each score.
    """

    terms: Sequence[str]
    letters: bool
    rarity: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(
        cls, log: ClickLog, levels: np.ndarray, embeddings: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """The regressions, and (items, 2) scores from folds that did not see the item's story."""
        codes, texts = pd.factorize(log["text"])
        letters = not embeddings.size
        found = [_terms(text, letters) for text in texts]
        common = Counter(term for each in found for term in each).most_common(MOST_TERMS)
        counts = {term: count for term, count in common if count > 1}
        dense = np.hstack([_shapes(texts)[codes], embeddings])
        sd, width = dense.std(0), embeddings.shape[1]
        shapes = len(sd) - width
        lengths = np.r_[[SHAPE_LENGTH / shapes**0.5] * shapes, [max(width, 1) ** -0.5] * width]
        rarity = 1 + np.log((1 + len(texts)) / (1 + np.array(list(counts.values()), float)))
        squares = dict(zip(counts, rarity**2, strict=True))
        rarity /= np.sqrt(np.median([sum(squares.get(t, 0) for t in each) for each in found]) or 1)
        scale = lengths * (sd > 1e-6) / np.maximum(sd, 1e-6)
        unfitted = cls(list(counts), letters, rarity, dense.mean(0), scale, np.zeros(0))
        design = unfitted._matrix(found)[codes], (dense - unfitted.centre) * scale
        folds, tables = _folds(log), (_overall(log, levels), _within(log))
        weights, scores = np.zeros((len(counts) + len(sd), SCORES)), np.zeros((len(log), SCORES))
        for score, table in enumerate(tables):
            table = table.tail(MOST_ITEMS)
            seen = folds[table["row"], None] != np.arange(FOLDS + 1)  # the last fit sees every row
            fits = _ridge(design, table, seen, score)
            weights[:, score] = fits[:, FOLDS]
            scores[:, score] = _predicted(design, fits)[np.arange(len(log)), folds]
        return replace(unfitted, weights=weights), scores

    def scores(self, texts: Sequence[str], embeddings: np.ndarray) -> np.ndarray:
        """Both scores of each text, of shape (texts, 2)."""
        codes, distinct = pd.factorize(np.array(texts, object))
        sparse = self._matrix([_terms(text, self.letters) for text in distinct])[codes]
        dense = (np.hstack([_shapes(distinct)[codes], embeddings]) - self.centre) * self.scale
        return _predicted((sparse, dense), self.weights)

    def _matrix(self, found: Sequence[Sequence[str]]) -> Any:
        places = {term: place for place, term in enumerate(self.terms)}
        known = [[places[term] for term in each if term in places] for each in found]
        rows = np.repeat(np.arange(len(known)), [len(each) for each in known])
        columns = np.array([place for each in known for place in each], int)
        values = self.rarity[columns]
        # Rows are only ever scaled down, or the words of a short text would get too much weight.
        values *= TERMS_LENGTH / np.sqrt(np.bincount(rows, values**2).clip(1))[rows]
        return scipy.sparse.csr_array((values, (rows, columns)), (len(known), len(places)))


def words(text: str) -> list[str]:
    """The text's words and punctuation marks, in lower case."""
    return WORD.findall(text[:MAX_CHARACTERS].casefold())


def _terms(text: str, letters: bool) -> list[str]:
    tokens = words(text)
    terms = tokens + [" ".join(pair) for pair in itertools.pairwise(tokens)]
    if letters:
        for word in (f"<{token}>" for token in tokens):
            terms += [f"#{word[at : at + n]}" for n in (3, 4) for at in range(len(word) - n + 1)]
    return list(dict.fromkeys(terms))


def _shapes(texts: Sequence[str]) -> np.ndarray:
    """log(1 + count) of characters, words, sentences, numbers and words in capitals."""
    patterns = r".", r"\S+", r"[.!?] ", r"\d+", r"\b[A-Z]{2,}\b"
    counts = [[len(re.findall(each, text[:MAX_CHARACTERS])) for each in patterns] for text in texts]
    return np.log1p(np.reshape(counts, (len(texts), len(patterns))))


def _folds(log: ClickLog) -> np.ndarray:
    """Items that share a story or a text share a fold."""
    stories, texts = log.stories, pd.factorize(normalised_texts(log))[0]
    texts = np.where(log["text"] == "", stories, len(log) + texts)
    links = scipy.sparse.coo_array((np.ones(len(log)), (stories, texts)), (2 * len(log),) * 2)
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1][stories] % FOLDS


def _overall(log: ClickLog, levels: np.ndarray) -> pd.DataFrame:
    """Rows for the overall score: one contest, with a story's n variants weighted 1/√n."""
    share = np.bincount(log.stories)[log.stories] ** -0.5
    return log.items.assign(row=np.arange(len(log)), contest=0, level=levels, share=share)


def _within(log: ClickLog) -> pd.DataFrame:
    return contrasts(log).assign(level=0.0, share=1.0)


def _ridge(
    design: tuple[Any, np.ndarray], table: pd.DataFrame, seen: np.ndarray, score: int
) -> np.ndarray:
    """The weights, with a fixed effect for each contest, from the rows in each column of `seen`."""
    sparse, dense = (part[table["row"].to_numpy()] for part in design)
    clicks, shown = table["clicks"].to_numpy(), table["impressions"].to_numpy()
    noise = 1 / (clicks + 0.5) + 1 / (shown - clicks + 0.5) + UNEXPLAINED[score]
    precision = seen * (table["share"].to_numpy() / noise)[:, None]
    contest, contests = pd.factorize(table["contest"])
    places = contest, np.arange(len(table))
    members = scipy.sparse.csr_array((np.ones(len(table)), places), (len(contests), len(table)))
    totals = (members @ precision).clip(1e-300)

    def project(values: np.ndarray) -> np.ndarray:
        means = members @ (precision * values) / totals
        residuals = precision * (values - means[contest])
        return np.vstack([sparse.T @ residuals, (residuals.T @ dense).T])

    def hessian_product(weights: np.ndarray) -> np.ndarray:
        return project(_predicted((sparse, dense), weights)) + PRECISIONS[score] * weights

    logits = empirical_logits(clicks, shown) - table["level"].to_numpy()
    return _conjugate_gradients(hessian_product, project(logits[:, None]))


def _conjugate_gradients(
    product: Callable[[np.ndarray], np.ndarray], targets: np.ndarray
) -> np.ndarray:
    """Solve a system for each column. Together they read the embeddings once, and not once each."""
    solutions, residuals, directions = np.zeros_like(targets), targets, targets
    first = squares = np.einsum("ij,ij->j", targets, targets)
    for _ in range(MOST_ITERATIONS):
        if not (unsolved := squares > TOLERANCE**2 * first).any():
            break
        moved, before = product(directions), np.where(unsolved, squares, 1)
        steps = squares / np.where(unsolved, np.einsum("ij,ij->j", directions, moved), np.inf)
        solutions, residuals = solutions + steps * directions, residuals - steps * moved
        squares = np.einsum("ij,ij->j", residuals, residuals)
        directions = residuals + unsolved * squares / before * directions
    return solutions


def _predicted(design: tuple[Any, np.ndarray], weights: np.ndarray) -> np.ndarray:
    terms = design[0].shape[1]
    return design[0] @ weights[:terms] + design[1] @ weights[terms:]
