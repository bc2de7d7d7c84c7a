"""Starting a learner from a worker. It is a new interpreter, as JAX cannot be forked."""

import json
import os
import secrets
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from pathlib import Path

from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.lease import FIRST_SECONDS, Lease

MODULE = "thompsonlab.serving.store.learner"

_RUNNING: list[subprocess.Popen[bytes]] = []  # kept until they end, though their agent is closed


class Launched:
    """A learner that this process started. It outlives the process until all is learned."""

    def __init__(self, lease: Lease, classes: str) -> None:
        """The URL and the `packed_classes` go through a pipe: any user can read a command line."""
        self.lease, self._began = lease, time.monotonic()
        self.process = subprocess.Popen(
            [interpreter(), "-P", "-m", MODULE],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": _search_path()},
            start_new_session=True,
        )
        _RUNNING[:] = [each for each in _RUNNING if each.poll() is None] + [self.process]
        assert self.process.stdin is not None
        line = json.dumps([lease.database.source, lease.classes, lease.token, classes])
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def has_had_time(self) -> bool:
        """Whether it should have started by now."""
        return time.monotonic() >= self._began + FIRST_SECONDS

    def has_ended(self) -> bool:
        """A killed one's lease is freed. One that failed counts for a while, to slow retries."""
        code = self.process.poll()
        if code is None or (code > 0 and not self.has_had_time()):
            return False
        self.dismiss()
        self.lease.release()
        return True

    def dismiss(self, wait: float = 0) -> None:
        """Tell it to leave once all is learned, and wait so many seconds for that."""
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(wait)


def launch(database: Database, names: str, classes: str) -> Launched | None:
    """A new learner, unless another process has the lease."""
    if not (lease := Lease(database, names, secrets.token_hex(8))).claim():
        return None
    try:
        return Launched(lease, classes)
    except OSError:
        lease.release()
        raise


def interpreter() -> str:
    """This environment's Python. In a server that embeds it, `sys.executable` is the server."""
    if Path(sys.executable or "").name.lower().startswith("python"):
        return sys.executable
    name = "python.exe" if os.name == "nt" else f"python{sysconfig.get_python_version()}"
    scripts, base = Path(sysconfig.get_path("scripts")), Path(sys.base_exec_prefix)
    found = (folder / name for folder in (scripts, base / "bin", base))
    return str(next((path for path in found if path.is_file()), name))


def _search_path() -> str:
    """This process's own, so that the learner runs the same code."""
    return os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
