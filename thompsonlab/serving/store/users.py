"""Keeping a returning user on one arm, from any process."""

from collections import OrderedDict

from thompsonlab.errors import StoreError
from thompsonlab.serving.decision import user_at
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.store.outbox import BUFFER, insertion
from thompsonlab.serving.store.rows import from_text, hashed_user, to_text
from thompsonlab.serving.store.schema import USERS
from thompsonlab.serving.store.worker import Worker

FIND = f"SELECT arm FROM {USERS.name} WHERE agent = ? AND user_id = ?"
MOVE = f"UPDATE {USERS.name} SET arm = ? WHERE agent = ? AND user_id = ? AND arm = ?"
UNREAD = (
    "The store has not answered in time, so returning users whom this process has not seen may "
    "get another arm until it does."
)


class Users:
    """While the store is away, a process knows only the users whom it has lately seen itself."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._recent = worker, OrderedDict[str, ArmId]()

    def earlier(self, user: str, position: int, drawn: ArmId) -> ArmId | None:
        """The user's arm. One who is new, or whose arm was retired, gets `drawn`, and None."""
        worker = self._worker
        name = user_at(hashed := hashed_user(worker.key, user), position)
        known = self._recent.get(name)
        known = known if known in worker.policy.schema.slots else None
        try:
            known = self._stored(name, drawn)
        except StoreError:
            if known is None:
                worker.outbox.add(USERS, [self._row(name, drawn)], [hashed])
                if "read" in worker.hurried.stalled:
                    worker.warn_once("users", UNREAD)
        self._recent.pop(name, None)
        self._recent[name] = drawn if known is None else known
        if len(self._recent) > BUFFER:
            self._recent.popitem(last=False)
        return known

    def forget(self, hashed: str) -> None:
        """Drop a user from this process's memory, in all positions."""
        for name in [name for name in self._recent.copy() if name.endswith(hashed)]:
            self._recent.pop(name, None)

    def _stored(self, name: str, drawn: ArmId) -> ArmId | None:
        worker, run = self._worker, self._worker.hurried.run
        while True:  # again only if another process has placed the user meanwhile
            if (found := run("read", FIND, (worker.agent, name))[1]) is None:
                if run("write", *insertion(USERS, [self._row(name, drawn)]))[0]:
                    return None
                continue
            if (stored := from_text(found)) not in worker.policy.schema.slots:
                worker.catch_up()  # it may be an arm that is new to this process
            if stored in worker.policy.schema.slots or "read" in worker.hurried.stalled:
                return stored
            if run("write", MOVE, (to_text(drawn), worker.agent, name, found))[0]:
                return None

    def _row(self, name: str, arm: ArmId) -> dict[str, object]:
        return {"agent": self._worker.agent, "user_id": name, "arm": to_text(arm)}
