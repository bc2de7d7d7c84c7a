"""Statistical assertions for your own test suite.

Each takes `false_alarm`, the most often that it fails a right implementation, and raises
`AssertionError` with the figure and its likely cause.
"""

from thompsonlab.testing.agents import assert_agent_contract, assert_no_worse
from thompsonlab.testing.geweke import assert_geweke, assert_keeps_prior
from thompsonlab.testing.samplers import assert_calibrated, assert_matches_reference

__all__ = [
    "assert_agent_contract",
    "assert_calibrated",
    "assert_geweke",
    "assert_keeps_prior",
    "assert_matches_reference",
    "assert_no_worse",
]
