import importlib.util

import pytest

from tests.postgres import Server, programs
from tests.serving.store.helpers import give_up
from thompsonlab.serving.store import hurried


@pytest.fixture(scope="session")
def server():
    if not (programs() and importlib.util.find_spec("psycopg")):
        give_up("PostgreSQL or psycopg is not installed, so stores are tested on SQLite alone")
    with Server() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "shop.db")
    return request.getfixturevalue("server").database()


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """So that a loaded machine is not taken for a slow store."""
    monkeypatch.setattr(hurried, "PATIENCE", 5.0)
