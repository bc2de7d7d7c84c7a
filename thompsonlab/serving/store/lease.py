"""Which one process learns, and starting it."""

import json
import os
import secrets
import subprocess
import sys
from typing import NamedTuple, Self

from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.schema import AGENTS

SECONDS, FIRST_SECONDS = 5.0, 15.0  # a lease lasts; the first must cover the learner's start
MODULE = "thompsonlab.serving.store.learner"


class Lease(NamedTuple):
    """The right to number and publish an agent's batches, which each such write checks."""

    database: Database
    agent: int
    token: str

    @classmethod
    def claim(cls, database: Database, agent: int) -> Self | None:
        """A new one, if the last has run out."""
        token, free = secrets.token_hex(8), (AGENTS.c.id == agent) & (AGENTS.c.lease < database.now)
        until = database.now + FIRST_SECONDS
        taken = AGENTS.update().where(free).values(learner=token, lease=until)
        return cls(database, agent, token) if database.rows(taken.returning(AGENTS.c.id)) else None

    def renew(self, seconds: float = SECONDS, **columns: int) -> bool:
        """Extend it, and set these columns of the agent, unless another process has taken over."""
        own = AGENTS.update().where(AGENTS.c.id == self.agent, AGENTS.c.learner == self.token)
        changed = own.values(lease=self.database.now + seconds, **columns)
        return bool(self.database.rows(changed.returning(AGENTS.c.id)))

    def start_learner(self, classes: str) -> subprocess.Popen[bytes]:
        """A new interpreter, as JAX cannot be forked. It ends when its standard input closes.

        The URL goes through that pipe, since any user can read a command line. So do the
        `packed_classes`.
        """
        paths = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        process = subprocess.Popen(
            [sys.executable, "-m", MODULE],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=os.environ | paths,
            start_new_session=True,
        )
        assert process.stdin is not None
        line = json.dumps([self.database.source, self.agent, self.token, classes])
        process.stdin.write(line.encode() + b"\n")
        return process
