from unittest import mock

import pytest

from thompsonlab.commands.compare import compare
from thompsonlab.errors import InputError
from thompsonlab.registry import trainers


@pytest.mark.parametrize(
    "unfit", ["pg-ts", {"agent": "ps-ar-beta", "generated": 0}, {"agent": "ucb", "scale": -1.0}]
)
def test_an_unfit_agent_is_refused_before_any_network_is_trained(unfit, monkeypatch):
    trained = mock.Mock(side_effect=AssertionError("a network was trained"))
    monkeypatch.setattr(trainers, "_cached", trained)  # which all real training asks first
    with pytest.raises(InputError, match=r"^last: "):
        compare("beta-mixture", agents={"ps-ar-flexible": {}, "last": unfit}, past_arms=10)
    trained.assert_not_called()
