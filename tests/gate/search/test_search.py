"""No state that the real rules can reach breaks one of the five invariants in `truth.py`."""

import sys

import pytest

from .explore import explore
from .scenarios import QUICK, WIDE

SCENARIOS = [
    *(pytest.param(scenario, id=name) for name, scenario in QUICK.items()),
    *(pytest.param(scenario, id=name, marks=pytest.mark.slow) for name, scenario in WIDE.items()),
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_reachable_state_breaks_an_invariant(scenario):
    # Coverage would make the search much slower, and would hide a rule that has no unit test.
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        outcome = explore(scenario)
    finally:
        sys.settrace(tracer)

    if outcome.violation:
        pytest.fail(outcome.violation, pytrace=False)
    assert outcome.states > 100
