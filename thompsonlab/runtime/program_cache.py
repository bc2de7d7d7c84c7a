"""The folder of compiled programs. Whatever goes wrong with it costs only a recompile.

An entry is machine code, so it is read only from a folder that nobody else can write to, and only
if it matches the checksum that ties it to its name.
"""

import contextlib
import hashlib
import os
import zlib
from pathlib import Path

import jax

from thompsonlab.errors import InputError
from thompsonlab.runtime.storage import cache_folder, replacing

LIMIT_SETTING, USUAL_LIMIT = "THOMPSONLAB_PROGRAM_CACHE_MB", 1024
CHECKSUM_BYTES = 32


def in_use() -> bool:
    """Whether entries would be kept."""
    return _folder() is not None


def read(name: str) -> bytes | None:
    """The entry of this name, unless it is absent or damaged."""
    if (folder := _folder()) is None:
        return None
    try:
        stored = (folder / name).read_bytes()
    except OSError:
        return None
    checksum, packed = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
    if checksum != _checksum(name, packed):
        return None
    with contextlib.suppress(OSError):
        os.utime(folder / name)  # the entries unused for longest are the first to go
    return zlib.decompress(packed)


def write(name: str, entry: bytes) -> None:
    """Keep an entry if that can be done, and bring the folder back within its limit."""
    if (folder := _folder()) is None:
        return
    packed = zlib.compress(entry, 1)
    with contextlib.suppress(OSError):
        with replacing(folder / name, durable=False) as scratch:
            scratch.write_bytes(_checksum(name, packed) + packed)
        _trim(folder)


def _folder() -> Path | None:
    """None if it is turned off or cannot be trusted, or if the user has set up JAX's own cache."""
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return None
    if not _limit():
        return None
    try:
        status = (folder := cache_folder("programs")).stat()
    except OSError:
        return None
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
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


def _checksum(name: str, packed: bytes) -> bytes:
    return hashlib.sha256(name.encode() + packed).digest()


def _trim(folder: Path) -> None:
    entries = []
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):  # another process has just removed it
            if entry.is_file():
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.name))
    room = _limit()
    for _, size, name in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            (folder / name).unlink(missing_ok=True)
