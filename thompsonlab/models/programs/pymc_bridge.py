"""A PyMC model whose arms, features and rewards are `pm.Data`."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError, look_up
from thompsonlab.models.programs.bridge import Bridge, ProgramRows
from thompsonlab.models.programs.hierarchy import Hierarchy, split_up
from thompsonlab.models.programs.pymc_graphs import (
    pymc_dimensions,
    pymc_labels,
    pymc_structure,
    require_continuous,
)
from thompsonlab.runtime.keys import threefry_key
from thompsonlab.runtime.versions import pymc_jax

PRIOR_DRAWS = 4000  # which stand in for the prior wherever it is drawn from


class PyMCBridge(Bridge):
    """A PyMC program. A variable counts as per-row if it depends on the rows' `pm.Data`."""

    def __init__(self, model: Any, mean: str | None, arms: int, features: int) -> None:
        super().__init__(arms, features)
        self._model, free = model, model.free_RVs
        require_continuous(model)
        self._data = {name: model[name] for name in ProgramRows._fields if name in model.named_vars}
        paid = [rv for rv in model.observed_RVs if self._reads(model.rvs_to_values[rv], "reward")]
        if not paid:
            raise InputError(
                'The model has no reward site; observe pm.Data("reward", ...), as a function of '
                'pm.Data("arm", ...) and pm.Data("features", ...).'
            )
        for variable in filter(self._reads, free):
            raise InputError(
                f"{variable.name!r} depends on the rows, so the parameters would grow with the "
                "data; integrate it out."
            )
        self._reward, others = paid[0], [*model.observed_RVs, *model.potentials]
        by_row = [each for each in others if each in paid or self._reads(each)]
        shown = [*free, *(each for each in model.deterministics if not self._reads(each))]
        means = look_up("variable", mean or "mean", model.named_vars)
        point = model.initial_point(0)
        self.latent = [variable.name for variable in free]
        self.shapes = {value.name: point[value.name].shape for value in model.value_vars}
        self._names = [variable.name for variable in shown]
        self.dimensions = pymc_dimensions(model, self._names)
        self.labels = pymc_labels(model)
        self.takes_trials = "trials" in self._data
        binary = type(self._reward.owner.op).__name__.endswith(("BernoulliRV", "BinomialRV"))
        binary &= "Neg" not in type(self._reward.owner.op).__name__
        self.outcome = "binary" if binary else "count" if "int" in self._reward.dtype else "real"
        self._types = {name: self._type(name) for name in self._data}
        factors = [each for each in others if each not in by_row]
        self.weighted = bool(factors)
        self._prior = self._in_jax([model.logp([*free, *factors])])
        self._likelihood = self._in_jax(model.logp(by_row, sum=False))
        self._mean = self._in_jax(model.replace_rvs_by_values([means]))
        self._variables = self._in_jax(model.replace_rvs_by_values(shown))
        self.hierarchy = Hierarchy.find(pymc_structure(model, self.shapes, factors))

    def log_prior(self, flat: Array, rows: ProgramRows) -> Array:
        return self._prior(flat, rows)[0]

    def log_likelihood(self, flat: Array, rows: ProgramRows) -> Array:
        total = sum(part.reshape(len(rows.arm)) for part in self._likelihood(flat, rows))
        return jnp.where(total > -jnp.inf, total, jnp.nan)

    def mean(self, flat: Array, rows: ProgramRows) -> Array:
        return jnp.broadcast_to(self._mean(flat, rows)[0], rows.arm.shape)

    def simulate(self, key: Array, flat: Array, rows: ProgramRows) -> Array:
        return self._simulate(flat, rows, {"jax_state": threefry_key(key)})[0]

    def variables(self, flat: Array) -> dict[str, Array]:
        return dict(zip(self._names, self._variables(flat, self.example()), strict=True))

    def prior_draws(self) -> np.ndarray:
        import pymc as pm

        def unconstrained(rv: Any) -> Any:
            transform = self._model.rvs_to_transforms[rv]
            return rv if transform is None else transform.forward(rv, *rv.owner.inputs)

        parts = [unconstrained(self._model.values_to_rvs[v]) for v in self._model.value_vars]
        flat = pm.math.concatenate([part.ravel() for part in parts])
        return pm.draw(flat, PRIOR_DRAWS, random_seed=0, mode="FAST_COMPILE")

    @functools.cached_property
    def _simulate(self) -> Callable[..., Any]:
        from pytensor.tensor.random.op import RandomVariable
        from pytensor.tensor.random.type import random_generator_type

        node, rng = self._reward.owner, random_generator_type()
        if not isinstance(node.op, RandomVariable):
            raise InputError(f"JAX cannot draw {self._reward.name!r}; write it in NumPyro.")
        given = self._model.replace_rvs_by_values(list(node.op.dist_params(node)))
        return self._in_jax([node.op.make_node(rng, None, *given).default_output()], rng)

    def _type(self, name: str) -> Any:
        """Whole numbers as a placeholder, as in `pm.Data("reward", [0])`, do not round the rows."""
        from pytensor.graph import ancestors

        data, model = self._data[name], self._model
        if name == "reward" and self.outcome == "real":
            return float
        if name != "features":
            return data.dtype
        nodes = (part.owner for part in ancestors([*model.basic_RVs, *model.potentials]))
        indexing = (node for node in nodes if node and "Subtensor" in type(node.op).__name__)
        indices = [index for node in indexing for index in node.inputs[1:]]
        values = ancestors(indices, [p for p in ancestors(indices) if _is_shape(p)])
        return data.dtype if data in set(values) else float

    def _reads(self, variable: Any, *names: str) -> bool:
        from pytensor.graph import ancestors

        data = {self._data.get(name) for name in names or self._data}
        return not data.isdisjoint(ancestors([variable]))

    def _in_jax(self, outputs: Sequence[Any], *extra: Any) -> Callable[..., Any]:
        from pytensor.graph import graph_replace

        symbols = {shared: shared.type() for shared in self._data.values()}
        outputs = graph_replace(list(outputs), symbols, strict=False)
        inputs = [*self._model.value_vars, *symbols.values(), *extra]
        with jax.ensure_compile_time_eval():  # its constants outlive any trace in progress
            function = pymc_jax().get_jaxified_graph(inputs, outputs)

        def call(flat: Array, rows: ProgramRows, *others: Any) -> Any:
            with warnings.catch_warnings():  # PyTensor asks for double precision everywhere
                warnings.filterwarnings("ignore", "Explicitly requested dtype")
                data = [getattr(rows, name).astype(kind) for name, kind in self._types.items()]
                return function(*split_up(flat, self.shapes).values(), *data, *others)

        return call


def _is_shape(variable: Any) -> bool:
    return variable.owner is not None and type(variable.owner.op).__name__.startswith("Shape")
