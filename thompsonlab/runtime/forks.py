"""JAX's threads do not survive a fork, and a child that waited for them would hang."""

import os

from jax._src import xla_bridge  # JAX has no public way to ask without starting them

from thompsonlab.errors import InputError

_forked = False


def refuse_if_forked() -> None:
    """Refuse to compute in a process that was forked from one that had."""
    if _forked:
        raise InputError(
            "This process was forked after JAX had started, and would hang; share the agent with "
            "live(..., store=...) or agent.export(), both made before the fork, or start "
            "processes with spawn."
        )


def _note_fork() -> None:
    global _forked
    _forked = bool(getattr(xla_bridge, "_backends", True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
