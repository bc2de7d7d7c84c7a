"""What keeps two agents from one file apart, and one's saving from erasing another's."""

import os
import shutil
import sys
import weakref
from pathlib import Path

from thompsonlab.errors import warn
from thompsonlab.serving.files.archive import read_archive, write_archive

REPLICA = (
    "Another agent is already choosing from {path}, so this one has a new seed. Each "
    "learns by itself; to learn together, use live(..., store=...)."
)


class SharedFile:
    """The files that one agent has read and written. `source` is unclaimed until it chooses."""

    def __init__(self) -> None:
        self._seen: dict[Path, tuple[int, ...] | None] = {}
        self.source: tuple[Path, int] | None = None

    def read(self, path: Path, claims: bool) -> bytes:
        """The file's bytes. If the agent `claims` to go on from them, it is held open."""
        stamp, data = _stamp(path), read_archive("live agent", path)
        self._seen[path.resolve()] = stamp
        if claims and sys.platform != "win32":
            self.source = path, (descriptor := os.open(path, os.O_RDONLY))
            weakref.finalize(self, os.close, descriptor)
        return data

    def taken(self) -> bool:
        """At the first choice since reading: whether another agent goes on from the same bytes."""
        if self.source is None:
            return False
        import fcntl

        (path, descriptor), self.source = self.source, None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            warn(REPLICA.format(path=path))
            return True
        except OSError:  # a file system without locks
            pass
        return False

    def write(self, path: Path, data: bytes) -> None:
        """Write the file. If another has saved there since this agent did, its file is kept."""
        place, stamp = path.resolve(), _stamp(path)
        if stamp is not None and self._seen.get(place, stamp) != stamp:
            aside = path.with_name(f"{path.name}.replaced-by-{os.getpid()}")
            shutil.copy2(path, aside)
            warn(
                f"Another agent has saved to {path} since this one did, and its file is now "
                f"{aside.name}; give each its own file, or share one with live(..., store=...)."
            )
        write_archive(path, data)
        self._seen[place] = _stamp(path)


def _stamp(path: Path) -> tuple[int, ...] | None:
    if not path.is_file():
        return None
    found = path.stat()
    return found.st_ino, found.st_mtime_ns, found.st_size
