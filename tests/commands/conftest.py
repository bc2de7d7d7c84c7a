import pytest

from tests.click_logs import SAVED_PRIOR, tiny_encoder
from thompsonlab.models.item_prior import ItemPrior


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    return tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def prior():
    """A prior that needs neither torch nor training, as a category says what the text does."""
    return ItemPrior.load(SAVED_PRIOR)
