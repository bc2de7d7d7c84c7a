import pytest

from tests.click_logs import SAVED_PRIOR
from thompsonlab.models.items.item_prior import ItemPrior


@pytest.fixture(scope="session")
def prior():
    """A prior that needs neither torch nor training, as a category says what the text does."""
    return ItemPrior.load(SAVED_PRIOR)
