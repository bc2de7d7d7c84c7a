"""A digest of everything that a result depends on, so that a stale one is never reused."""

import functools
import hashlib
import pickle
import sys
from importlib.metadata import version
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

import jax
import numpy as np

from thompsonlab.runtime.traced import Traced

LIBRARIES = "blackjax", "equinox", "jax", "jaxlib", "numpy", "numpyro", "optax", "scipy"
KNOWN_CODE = {"builtins", "copyreg", "equinox", "jax", "jaxlib", "numpy", "optax", "thompsonlab"}

_version = functools.cache(version)


def fingerprint(*parts: Any) -> str | None:
    """A digest of the parts' values, of this package's code and of its libraries' versions.

    None if they hold a user's class or function, whose code could change unseen.
    """
    versions = [sys.version, *map(_version, LIBRARIES)]
    digest = hashlib.sha256(_IMPORTED_SOURCES)
    hasher = _Hasher(SimpleNamespace(write=digest.update))
    hasher.fast = True  # equal values digest alike, whether or not they are the same object
    try:
        hasher.dump((versions, parts))
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return digest.hexdigest()


def sources_are_as_imported() -> bool:
    """False once the package's files have been edited or upgraded under a running process."""
    return _sources() == _IMPORTED_SOURCES


class _Hasher(pickle.Pickler):
    """Pickle walks the objects. Its bytes go into the digest, and are never stored or loaded."""

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, jax.Array):
            is_key = jax.dtypes.issubdtype(part.dtype, jax.dtypes.prng_key)
            values = np.asarray(jax.random.key_data(part) if is_key else part)
            return tuple, ([str(part.dtype), values],)
        if isinstance(part, Traced):
            if part.digest is None:
                raise pickle.PicklingError(part)
            return str, (part.digest,)
        if isinstance(part, type | FunctionType) and not _is_known(part):
            raise pickle.PicklingError(part)
        return NotImplemented


def _is_known(code: type | FunctionType) -> bool:
    """Whether it is a library's or ours, with no method that a user has put in place of our own."""
    package = code.__module__.split(".")[0]
    if package != "thompsonlab" or not isinstance(code, type):
        return package in KNOWN_CODE
    members = (m for kind in code.__mro__ for name, m in vars(kind).items() if name[0] != "_")
    methods = (getattr(member, "fget", member) for member in members)
    homes = (m.__globals__.get("__name__", "") for m in methods if isinstance(m, FunctionType))
    return all(home.split(".")[0] in KNOWN_CODE for home in homes)


def _sources() -> bytes:
    """The files are read again only if one's time or size has changed."""
    try:
        return _digest(tuple((at.st_mtime_ns, at.st_size) for at in map(Path.stat, _PATHS)))
    except FileNotFoundError:
        return b""


@functools.lru_cache(1)
def _digest(_stamps: Any) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in _PATHS)).digest()


_PATHS = sorted(Path(__file__).parents[1].rglob("*.py"))
_IMPORTED_SOURCES = _sources()
