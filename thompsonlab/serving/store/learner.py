"""The process that learns for a stored agent. A worker starts it, and it ends with that worker."""

import json
import os
import sys
import threading
import time
import warnings
from contextlib import suppress

from thompsonlab.errors import StoreError
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.lease import SECONDS, Lease
from thompsonlab.serving.store.own_classes import register_packed

REST = 0.2  # seconds between two batches


def main() -> None:
    """Learn until the lease is lost or the worker is gone."""
    source, agent, token, classes = json.loads(sys.stdin.readline())
    lease = Lease(Database(source), agent, token)
    for task in (_keep, _end_with_worker):
        threading.Thread(target=task, args=[lease], daemon=True).start()
    from thompsonlab.serving.store.publishing import Publisher  # JAX, with the lease now kept

    register_packed(classes)
    warnings.simplefilter("ignore")  # they are published with the policy
    publisher = None
    while True:
        with suppress(StoreError):
            publisher = publisher or Publisher(lease._replace(database=Database(source)))
            if not publisher.step():
                return
        time.sleep(REST)


def _keep(lease: Lease) -> None:
    while True:
        with suppress(StoreError):
            if not lease.renew():
                os._exit(0)
        time.sleep(SECONDS / 5)


def _end_with_worker(lease: Lease) -> None:
    sys.stdin.read()
    with suppress(StoreError):
        lease.renew(-1)
    os._exit(0)


if __name__ == "__main__":
    main()
    os._exit(0)
