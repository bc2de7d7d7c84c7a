"""The folder of exported and compiled programs. Whatever goes wrong with it costs a recompile.

JAX's persistent compilation cache keeps the machine code there. Loading an entry can run any code,
so the folder is used only if nobody else can write to it.
"""

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from thompsonlab.errors import InputError
from thompsonlab.runtime.storage import cache_folder, replacing

T = TypeVar("T")

LIMIT_SETTING, USUAL_LIMIT = "THOMPSONLAB_PROGRAM_CACHE_MB", 1024
CHECKSUM_BYTES = 32

_SETTINGS = threading.Condition()  # guards JAX's settings, and the list below
_COMPILING: list[dict[str, Any]] = []  # for each compilation under way, the settings that it found


def in_use() -> bool:
    """Whether entries would be kept."""
    return _folder() is not None


def read(name: str) -> bytes | None:
    """The entry of this name, unless it is absent or damaged."""
    with contextlib.suppress(OSError):
        stored = (folder / name).read_bytes() if (folder := _folder()) else b""
        if stored[:CHECKSUM_BYTES] == _checksum(name, entry := stored[CHECKSUM_BYTES:]):
            return entry
    return None


def write(name: str, entry: bytes) -> None:
    """Keep an entry if that can be done."""
    if folder := _folder():
        with contextlib.suppress(OSError), replacing(folder / name, durable=False) as scratch:
            scratch.write_bytes(_checksum(name, entry) + entry)


def with_jax_cache(compile_it: Callable[[], T]) -> T:
    """Compile with JAX's persistent cache in this folder, and keep the folder within its limit."""
    if (folder := _folder()) is None:
        return compile_it()
    try:
        before = folder.stat().st_mtime_ns
        with _jax_cache_in(folder):
            compiled = compile_it()
        if folder.stat().st_mtime_ns != before:
            _trim(folder, _limit())
    except Exception:  # the compiler's own errors are raised again here
        with _SETTINGS:
            _SETTINGS.wait_for(lambda: not _COMPILING)
            compiled = compile_it()
        _trim(folder, 0)  # JAX never replaces a damaged entry, nor says which it is
    return compiled


@contextlib.contextmanager
def _jax_cache_in(folder: Path) -> Iterator[None]:
    """JAX's settings are global, so they hold only while one of our programs compiles."""
    wanted = {
        "jax_compilation_cache_dir": str(folder),
        "jax_persistent_cache_min_compile_time_secs": 0,
        "jax_persistent_cache_min_entry_size_bytes": -1,
        "jax_raise_persistent_cache_errors": True,
    }
    with _SETTINGS:
        found = jax.config.values
        _COMPILING.append({name: found[name] for name in wanted})
        for name, value in wanted.items():
            jax.config.update(name, value)
    try:
        yield
    finally:
        with _SETTINGS:
            for name, value in _COMPILING.pop().items():
                jax.config.update(name, value)
            if not _COMPILING:
                reset_cache()
                _SETTINGS.notify_all()


def _folder() -> Path | None:
    """None if it is turned off or cannot be trusted, or if the user has set up JAX's cache."""
    with _SETTINGS:
        settings = jax.config.values | (_COMPILING[0] if _COMPILING else {})
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return None
    if not _limit() or not hasattr(os, "getuid"):  # on Windows, the owner cannot be checked
        return None
    try:
        status = (folder := cache_folder("programs")).stat()
    except OSError:
        return None
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        return None
    return folder


def _limit() -> int:
    """In bytes."""
    given = os.environ.get(LIMIT_SETTING, "").strip() or str(USUAL_LIMIT)
    if not given.isdecimal():
        raise InputError(
            f"{LIMIT_SETTING} is {given!r}; it must be a whole number of megabytes, or 0 to keep "
            "no compiled programs."
        )
    return int(given) * 10**6


def _checksum(name: str, entry: bytes) -> bytes:
    return hashlib.sha256(name.encode() + entry).digest()


def _trim(folder: Path, room: int) -> None:
    """Remove the entries unused for longest, until the rest fit in so many bytes."""
    with contextlib.suppress(OSError):  # as when another process has just removed one
        found = {path: path.stat() for path in folder.iterdir() if path.is_file()}
        for path in sorted(found, key=lambda path: -found[path].st_atime_ns):
            if (room := room - found[path].st_size) <= 0:
                path.unlink()
