"""`--resume` leaves out the tests that have already passed on the very same code."""

import hashlib

import pytest


def pytest_addoption(parser):
    parser.addoption("--resume", action="store_true", help=__doc__)


def pytest_configure(config):
    if config.getoption("resume"):
        config.pluginmanager.register(Passed(config))


class Passed:
    def __init__(self, config):
        root, digest = config.rootpath, hashlib.sha256()
        for path in sorted([*root.glob("thompsonlab/**/*.py"), *root.glob("tests/**/*.py")]):
            digest.update(path.read_bytes())
        self.cache, self.key = config.cache, f"passed/{digest.hexdigest()}"
        self.names = self.cache.get(self.key, [])

    def pytest_collection_modifyitems(self, items):
        for item in items:
            if item.nodeid in self.names:
                item.add_marker(pytest.mark.skip(reason="it has passed on this code"))

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self.names.append(report.nodeid)
            self.cache.set(self.key, self.names)
