import os
from pathlib import Path

import pytest

from thompsonlab.runtime.compile_room import make_room


@pytest.fixture(scope="session")
def data_folder():
    if not (folder := os.environ.get("THOMPSONLAB_DATA")):
        pytest.skip("THOMPSONLAB_DATA does not name the folder of real data sets")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THOMPSONLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def room_to_compile():
    """Many tests compile for themselves, and so pass none of the package's own calls of this."""
    make_room()
