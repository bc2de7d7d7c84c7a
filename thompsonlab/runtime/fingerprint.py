"""A digest of everything that a result depends on, so that a stale one is never reused."""

import functools
import hashlib
import pickle
from importlib.metadata import version
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

import jax
import numpy as np

KNOWN_CODE = {"builtins", "copyreg", "equinox", "jax", "jaxlib", "numpy", "thompsonlab"}


def fingerprint(*parts: Any) -> str | None:
    """A digest of the parts' values and of this package's code.

    None if they hold a user's class or function, whose code could change unseen.
    """
    digest = hashlib.sha256(_code_digest())
    hasher = _Hasher(SimpleNamespace(write=digest.update))
    hasher.fast = True  # equal values digest alike, whether or not they are the same object
    try:
        hasher.dump(parts)
    except (pickle.PicklingError, AttributeError):
        return None
    return digest.hexdigest()


class _Hasher(pickle.Pickler):
    """Pickle walks the objects. Its bytes go into the digest, and are never stored or loaded."""

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, jax.Array):
            is_key = jax.dtypes.issubdtype(part.dtype, jax.dtypes.prng_key)
            return tuple, (
                [str(part.dtype), np.asarray(jax.random.key_data(part) if is_key else part)],
            )
        if (
            isinstance(part, type | FunctionType)
            and part.__module__.split(".")[0] not in KNOWN_CODE
        ):
            raise pickle.PicklingError(part)
        return NotImplemented


@functools.cache
def _code_digest() -> bytes:
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return hashlib.sha256(b"".join([version("jax").encode(), *sources])).digest()
