"""Any two capabilities learn an easy problem together, or are refused at once with a reason."""

import itertools
import zlib

import pytest

import thompsonlab as tl
from tests.pairs.capabilities import CAPABILITIES
from tests.pairs.scenario import Scenario

PAIRS = [
    f"{one}+{other}"
    for (one, first), (other, second) in itertools.combinations(CAPABILITIES.items(), 2)
    if first.slot is None or first.slot != second.slot
]
REFUSED = {
    **{
        f"{kind}+prior": "A model of clicks cannot"
        for kind in ("count", "unit", "real", "category")
    },
    "user_features+prior": "would ignore the context",
    "model+prior": "With a model, prior and family have no use",
    "program+prior": "With a model, prior and family have no use",
    "ps-ar+prior": "With a model, prior and family have no use",
    "category+ps-ar": "and not categories",
    "user_features+ps-ar": "give train_on_prior some typical users",
    "arm_features+ps-ar": "give train_on_prior some typical users",
    "named+prior": "would ignore the prior",
    "prior+audit": "A prior learned from a log is for allocate and live",
    "program+store": "A store holds no code",
    "category+only_clicks": "cannot take rewards that are categories",
    "users+export": "A policy remembers no users",
}
QUICK = "real+user_features", "user_features+export", "slates+export", "users+save", *REFUSED


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "pair",
    [pytest.param(pair, marks=() if pair in QUICK else pytest.mark.everything) for pair in PAIRS],
)
def test_pair(pair, tmp_path):
    capabilities = [CAPABILITIES[name] for name in pair.split("+")]
    scenario = Scenario(capabilities, tmp_path, seed=zlib.crc32(pair.encode()))
    with scenario.closing:
        if pair in REFUSED:
            with pytest.raises(tl.InputError, match=REFUSED[pair]):
                scenario.start()
        else:
            scenario.start()
            scenario.learn()
            scenario.check()


def test_the_lists_name_only_pairs():
    assert set(QUICK) <= set(PAIRS)
