"""`--sample N` runs a fixed Nth of the cases of each long test that has many, as CI does."""

import collections
import zlib

LONG = {"thorough", "everything"}
MANY = 8  # cases


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, default=1, help=__doc__)


def pytest_collection_modifyitems(config, items):
    def test_of(item):
        return item.nodeid.partition("[")[0]

    def marks(item):
        return {mark.name for mark in item.iter_markers()}

    cases = collections.Counter(test_of(item) for item in items if marks(item) & LONG)

    def runs(item):
        if cases[test_of(item)] < MANY or not marks(item) & LONG or "always" in marks(item):
            return True
        return zlib.crc32(item.nodeid.encode()) % config.getoption("sample") == 0

    config.hook.pytest_deselected(items=[item for item in items if not runs(item)])
    items[:] = filter(runs, items)
