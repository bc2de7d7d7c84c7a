"""A policy that a release exported opens, and splits traffic as it did."""

import pytest

import thompsonlab as tl
from tests.released.pinned import PINNED, SAMPLES, assert_as_released


@pytest.mark.parametrize("name", PINNED["policies"])
def test_an_exported_policy_splits_traffic_as_it_did(name, tmp_path):
    case = PINNED["policies"][name]
    released = tl.Policy.load(SAMPLES / "policies" / f"{name}.safetensors", seed=0)
    released.save(tmp_path / "policy")
    for policy in (released, tl.Policy.load(tmp_path / "policy", seed=1)):
        assert policy.arms == case["arms"]
        assert_as_released(policy, case["context"], case["shares"])
        decision = policy.choose(case["context"], eligible=["b", 7])
        assert decision.arm in ("b", 7)
        assert 0 < decision.propensity <= 1
