"""A NumPyro function's joint density, with its discrete latent variables summed out.

All elements of a discrete variable take each of its values together. That gives every element's
own sum, provided that each term reads only the element in its own place, as within a plate.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import logsumexp

from thompsonlab.errors import InputError
from thompsonlab.models.programs import numpyro_sites as sites_of
from thompsonlab.models.programs.bridge import UNOPTIMISED, require_latent
from thompsonlab.models.programs.dependence import dependencies
from thompsonlab.models.programs.hierarchy import LocationScale, ProgramStructure, Values

MOST_COMBINATIONS = 4096

Bound = Callable[[], Any]  # the function with its data


class Joint:
    """The structure of a function, which holds for any number of rows that it is later given.

    Attributes:
        sites: Its sites, with shapes but no values.
        shapes: Of each continuous latent variable, unconstrained.
        counts: How many values each discrete latent variable has.
        reads: For each site, the discrete latent variables that its density or value depends on.
    """

    def __init__(self, model: Bound) -> None:
        self.sites: dict[str, Any] = {}
        jax.eval_shape(lambda: self.sites.update(sites_of.run(model)))  # so nothing compiles
        require_latent(latent := sites_of.latent(self.sites))
        self.shapes = {name: self.sites[name]["free"].shape for name in latent}
        self.counts = {n: len(self.sites[n]["values"]) for n in sites_of.discrete(self.sites)}
        self.terms = [*latent, *self.counts, *sites_of.observed(self.sites)]
        if math.prod(self.counts.values()) > MOST_COMBINATIONS:
            raise InputError(
                f"The discrete variables have over {MOST_COMBINATIONS:,} combinations of values; "
                "put those that are independent in one plate, or sum them out."
            )

        def results(chosen: Values) -> dict[str, Array]:
            sites = sites_of.run(model, None, chosen)
            values = {name: jnp.asarray(sites[name]["value"]) for name in sites_of.named(sites)}
            return values | {name: sites_of.log_probability(sites[name]) for name in self.terms}

        self.reads: Mapping[str, frozenset[str]] = dict.fromkeys(self.sites, frozenset())
        if self.counts:
            self.reads = {**self.reads, **dependencies(results, dict.fromkeys(self.counts, 0))}

    def log_density(self, model: Bound, free: Values, names: Collection[str]) -> Array:
        """The sum of these sites' terms, with their Jacobians."""
        sites = sites_of.run(model, free)
        plain = [name for name in names if not self.reads[name]]
        total = sum(sites_of.log_probability(sites[name]).sum() for name in plain)
        if len(plain) < len(names):
            total += logsumexp(self._tables(model, free, names)[()])
        return total + sites_of.log_jacobian(sites, names)

    def enumerated(
        self, model: Bound, free: Values, names: Collection[str], read: Callable[[Any], Any]
    ) -> Any:
        """`read(sites)` for each combination of these discrete variables, along a first axis."""
        if not names:
            return jax.tree.map(
                lambda part: jnp.asarray(part)[None], read(sites_of.run(model, free))
            )
        grid = np.indices([self.counts[name] for name in names]).reshape(len(names), -1)
        chosen = dict(zip(names, grid, strict=True))
        return jax.vmap(lambda each: read(sites_of.run(model, free, each)))(chosen)

    def drawn(self, key: Array, model: Bound, free: Values) -> sites_of.Sites:
        """The sites, with the discrete variables drawn given all else."""
        chosen: dict[str, Array] = {}
        tables = self._tables(model, free, self.terms) if self.counts else {}
        for number, shape in enumerate(sorted(tables, key=len)):  # scalars first
            # An earlier group's place matters only if it is a scalar's.
            at = tuple(
                slice(None) if self._shape(n) == shape else 0 if self._shape(n) else chosen[n]
                for n in self.counts
            )
            own = [name for name in self.counts if self._shape(name) == shape]
            table = tables[shape][at].reshape(-1, *shape)
            picked = jax.random.categorical(jax.random.fold_in(key, number), table, axis=0)
            places = jnp.unravel_index(picked, [self.counts[name] for name in own])
            chosen |= dict(zip(own, places, strict=True))
        return sites_of.run(model, free, chosen)

    def require_summable(self, model: Bound, names: Collection[str]) -> None:
        """Refuse a program in which one term reads several elements of a discrete variable."""
        if not (summed := [name for name in names if self.reads[name]]):
            return
        rng, counts = np.random.default_rng(0), self.counts
        free = {name: rng.uniform(-1, 1, shape) for name, shape in self.shapes.items()}
        chosen = {name: rng.integers(counts[name], size=(8, *self._shape(name))) for name in counts}

        def both_ways(free: Values, chosen: Values) -> tuple[Array, Any]:
            sites, picked = sites_of.run(model, free, chosen), jnp.zeros(())
            for shape, table in self._tables(model, free, names, eliminated=False).items():
                at = [chosen[n] if self._shape(n) in (shape, ()) else 0 for n in counts]
                picked += table[(*at, *np.indices(shape))].sum()
            return picked, sum(sites_of.log_probability(sites[name]).sum() for name in summed)

        compared = jax.jit(jax.vmap(both_ways, (None, 0)), compiler_options=UNOPTIMISED)
        tabled, direct = compared(free, chosen)
        if not np.allclose(tabled, direct, rtol=1e-4, atol=1e-3, equal_nan=True):
            raise _entangled(max(counts, key=lambda name: math.prod(self._shape(name))))

    def structure(self, model: Callable[[], Bound], names: Collection[str]) -> ProgramStructure:
        """Of the function that `model()` gives, whose terms outside a bandit's rows are named."""

        def priors(free: Values) -> dict[str, LocationScale]:
            sites = sites_of.run(model(), free)
            found = {n: sites_of.location_scale(sites[n]) for n in self.shapes if not self.reads[n]}
            return {name: prior for name, prior in found.items() if prior is not None}

        def others(free: Values, left_out: frozenset[str]) -> Array:
            return self.log_density(model(), free, [n for n in names if n not in left_out])

        bounded = [name for name in self.shapes if sites_of.is_bounded(self.sites[name])]
        return ProgramStructure(self.shapes, priors, others, bounded)

    def _shape(self, name: str) -> tuple[int, ...]:
        return jnp.shape(self.sites[name]["value"])

    def _tables(
        self, model: Bound, free: Values, names: Collection[str], eliminated: bool = True
    ) -> dict[tuple[int, ...], Array]:
        """For each shape of discrete variable, the sum of its terms: (*counts, *shape).

        If `eliminated`, the scalars' table includes the others, summed over their values, and is
        of length one along their axes.
        """
        summed, counts = [name for name in names if self.reads[name]], tuple(self.counts.values())
        terms = self.enumerated(
            model, free, self.counts, lambda at: [sites_of.log_probability(at[n]) for n in summed]
        )
        tables: dict[tuple[int, ...], Array] = {(): jnp.zeros(counts)}
        for name, term in zip(summed, terms, strict=True):
            parent = max(sorted(self.reads[name]), key=lambda n: len(self._shape(n)))
            shape = self._shape(parent)
            own = term.shape[term.ndim - len(shape) :]
            fits = term.ndim > len(shape) and all(
                s in (1, o) for s, o in zip(shape, own, strict=True)
            )
            if not fits or {self._shape(n) for n in self.reads[name]} - {shape, ()}:
                raise _entangled(parent)
            term = term.reshape(len(term), -1, *own).sum(1)
            term = term.sum(
                [1 + axis for axis, size in enumerate(shape) if size == 1], keepdims=True
            )
            tables[shape] = tables.get(shape, 0) + term.reshape(*counts, *shape)
        if eliminated:
            total = tables[()]
            for shape in filter(None, tables):
                axes = [axis for axis, n in enumerate(self.counts) if self._shape(n) == shape]
                total += logsumexp(tables[shape], axes, keepdims=True).sum(range(-len(shape), 0))
            scalars = tuple(slice(1 if self._shape(name) else None) for name in self.counts)
            tables[()] = total[scalars]
        return tables


def _entangled(name: str) -> InputError:
    return InputError(
        f"{name!r} is discrete, and cannot be summed out, as its elements are not used one by one; "
        "use it only within its own plate, or sum it out yourself."
    )
