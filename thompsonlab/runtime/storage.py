"""Where the cache lives, and writing so that an interruption never leaves half a file."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs


def cache_folder(topic: str) -> Path:
    """The private folder for one topic, under `THOMPSONLAB_CACHE` or the user's cache folder."""
    root = os.environ.get("THOMPSONLAB_CACHE") or platformdirs.user_cache_dir("thompsonlab")
    folder = Path(root).expanduser() / topic
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path to write, which takes the place of the file `path` only on success.

    Unless it is `durable`, a power cut may still leave the new file damaged. A link at `path` is
    followed, and an earlier file's permissions are kept.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        scratch = Path(folder) / path.name
        yield scratch
        if durable:
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, scratch)
        scratch.replace(path)
    if durable:
        with suppress(OSError):  # Windows and some file systems cannot sync a folder
            descriptor = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
