"""A user's function, identified by a digest of its lowered program."""

import hashlib
from collections.abc import Callable
from typing import Any, Self

import jax
from jax import Array
from jax.extend.core import jaxprs_in_params

LOOP_OVERHEAD = 200


class Traced:
    """A function of one array, traced once. Two with the same program are equal.

    So a program that calls it is found in the cache as one of the package's own is, and any edit to
    the function or to its data makes it another.

    Args:
        function: Its code.
        example: An argument of the shape and type that it takes.
        twice_differentiated: Its first two derivatives count too, as they may have rules of their
            own that its values do not show.

    Attributes:
        digest: None if the program's text does not identify it, as when it calls back into Python.
    """

    def __init__(
        self, function: Callable[[Array], Any], example: Any, twice_differentiated: bool = False
    ) -> None:
        self._jitted = jitted = jax.jit(lambda at: function(at))  # a new lambda is traced afresh

        def to_second_order(at: Array) -> Any:
            return jax.jvp(jax.value_and_grad(jitted), (at,), (at,))

        self.digest: str | None = None
        try:
            lowered = (jax.jit(to_second_order) if twice_differentiated else jitted).lower(example)
        except (TypeError, ValueError, NotImplementedError):
            return  # it lacks a derivative, and a sampler that needs one will say so
        if "callback" not in (text := lowered.as_text()):
            self.digest = hashlib.sha256(text.encode()).hexdigest()

    @classmethod
    def known_by(cls, digest: str | None, function: Callable[[Array], Any]) -> Self:
        """A function whose `fingerprint` is known, so that only a new program has to trace it."""
        known = cls.__new__(cls)
        known._jitted, known.digest = jax.jit(lambda at: function(at)), digest
        return known

    def work(self, example: Any) -> float:
        """Roughly how many numbers one call reads. Each loop iteration adds an overhead."""
        return _work(self._jitted.trace(example).jaxpr.jaxpr)

    def __call__(self, at: Array) -> Any:
        return self._jitted(at)

    def __eq__(self, other: object) -> bool:
        same_digest = self.digest is not None and self.digest == getattr(other, "digest", None)
        return self is other or (isinstance(other, Traced) and same_digest)

    def __hash__(self) -> int:
        return hash(self.digest)


def _work(program: Any) -> float:
    total = 0.0
    for step in program.eqns:
        if inner := list(jaxprs_in_params(step.params)):
            iterations = step.params.get("length", 1)
            total += iterations * (sum(map(_work, inner)) + LOOP_OVERHEAD * (iterations > 1))
        else:
            total += max((getattr(part.aval, "size", 1) for part in step.invars), default=1) / 4
    return total
