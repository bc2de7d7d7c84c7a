"""Keeping a returning user on one arm, from any process."""

from collections import OrderedDict

import sqlalchemy as sa

from thompsonlab.errors import StoreError
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.store.rows import from_text, to_text
from thompsonlab.serving.store.schema import USERS
from thompsonlab.serving.store.worker import BUFFER, Worker

_OWN = (USERS.c.agent == sa.bindparam("own_agent")) & (USERS.c.user_id == sa.bindparam("own_user"))
_FIND = sa.select(USERS.c.arm).where(_OWN)
_MOVE = USERS.update().where(_OWN, USERS.c.arm == sa.bindparam("retired")).returning(USERS.c.arm)


class Users:
    """While the store is away, a process knows only the users whom it has lately seen itself."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._add = worker, worker.database.insert(USERS).returning(USERS.c.arm)
        self._recent: OrderedDict[str, ArmId] = OrderedDict()

    def earlier(self, user: str, drawn: ArmId) -> ArmId | None:
        """The user's arm. One who is new, or whose arm was retired, gets `drawn`, and None."""
        known = self._recent.pop(user, None)
        if known is not None and known not in self._worker.policy.schema.slots:
            known = None
        if self._worker.outage is None:
            try:
                known = self._stored(user, drawn if known is None else known, known)
            except StoreError as error:
                self._worker.outage = error
        self._recent[user] = drawn if known is None else known
        if len(self._recent) > BUFFER:
            self._recent.popitem(last=False)
        return known

    def _stored(self, user: str, wanted: ArmId, if_new: ArmId | None) -> ArmId | None:
        worker, arm = self._worker, {"arm": to_text(wanted)}
        own = {"own_agent": worker.agent, "own_user": to_text(user)}
        while True:  # again only if another process has placed the user meanwhile
            if not (found := worker.database.rows(_FIND, own)):
                placed = {"agent": worker.agent, "user_id": to_text(user), **arm}
                if worker.database.rows(self._add, placed):
                    return if_new
                continue
            if (stored := from_text(found[0].arm)) not in worker.policy.schema.slots:
                worker.poll()  # it may be an arm that is new to this process
            if stored in worker.policy.schema.slots or worker.outage is not None:
                return stored
            if worker.database.rows(_MOVE, own | arm | {"retired": found[0].arm}):
                return None
