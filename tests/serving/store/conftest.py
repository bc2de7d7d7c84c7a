import importlib.util
import os

import pytest

from tests.postgres import Server, programs


@pytest.fixture(scope="session")
def server():
    if not (programs() and importlib.util.find_spec("psycopg")):
        give_up = pytest.fail if os.environ.get("THOMPSONLAB_NEEDS_POSTGRES") else pytest.skip
        give_up("PostgreSQL or psycopg is not installed, so stores are tested on SQLite alone")
    with Server() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "shop.db")
    return request.getfixturevalue("server").database()
