"""No state that the real rules can reach breaks one of the five invariants in `truth.py`."""

import sys

import attrs
import pytest

from foreshock.gate._row import HoldKind
from foreshock.gate._rules import actions, answers, bookings, deliveries, transitions
from foreshock.gate._rules.actions import Action

from .explore import explore
from .scenarios import QUICK, WIDE

SCENARIOS = [
    *(pytest.param(scenario, id=name) for name, scenario in QUICK.items()),
    *(pytest.param(scenario, id=name, marks=pytest.mark.slow) for name, scenario in WIDE.items()),
]
VOIDING = "operators void twins, and pass no version"


def search(scenario):
    # Coverage would make the search much slower, and would hide a rule that has no unit test.
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        return explore(scenario)
    finally:
        sys.settrace(tracer)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_reachable_state_breaks_an_invariant(scenario):
    outcome = search(scenario)

    if outcome.violation:
        pytest.fail(outcome.violation, pytrace=False)
    assert outcome.states > 40


# The search can fail. Each test below makes one mistake in the rules, and the search finds it.


def broken_in(world):
    return (search(QUICK[world]).violation or "nothing").splitlines()[0]


def test_it_finds_a_transfer_that_is_booked_twice(monkeypatch):
    monkeypatch.setattr(bookings, "refs_to_check", lambda row, twins: [])

    assert broken_in("hand postings") == "Invariant 1: a transfer is booked twice"


def test_it_finds_a_credit_on_an_old_screening(monkeypatch):
    monkeypatch.setattr(transitions, "is_recent", lambda row, now, policy: True)

    assert broken_in("old screenings").startswith("Invariant 2: a credit rests on no recent")


def test_it_finds_a_release_by_one_person(monkeypatch):
    monkeypatch.setitem(actions.ALLOWED[HoldKind.REVIEW], Action.RELEASE, actions.ONE)

    assert broken_in("two customers").startswith("Invariant 3: a credit passes a stop")


def test_it_finds_a_delivery_that_is_dropped(monkeypatch):
    monkeypatch.setattr(deliveries, "delivered_again", lambda row, *_: transitions.Change(row, row))

    assert broken_in("another index") == "Invariant 4: a delivery is dropped"


def test_it_finds_money_that_is_stuck(monkeypatch):
    monkeypatch.setattr(transitions, "is_unreadable", lambda row, now, policy: False)

    assert broken_in("a firewall refuses one deposit").startswith("Invariant 5: money is stuck")


def test_the_first_limit_does_not_excuse_a_time_in_which_nobody_asked(monkeypatch):
    is_unreadable = transitions.is_unreadable

    def by_the_clock_alone(row, now, policy):
        return is_unreadable(attrs.evolve(row, due_at=now), now, policy)

    monkeypatch.setattr(transitions, "is_unreadable", by_the_clock_alone)

    assert broken_in("one answer never comes") == "Invariant 2: a credit follows a REJECT"


def test_the_second_limit_does_not_excuse_a_replay_to_the_first_request(monkeypatch):
    dated = answers._dated

    def as_if_it_were_a_retry(row, claim, decision):
        return dated(row, claim, attrs.evolve(decision, attempts=2))

    monkeypatch.setattr(answers, "_dated", as_if_it_were_a_retry)

    assert broken_in("screenings are always slow").startswith("Invariant 2: a credit rests on no")


def test_it_finds_a_deposit_that_is_lost_when_each_twin_is_voided(monkeypatch):
    monkeypatch.setattr(actions, "is_the_last_to_void", lambda twins: False)

    assert broken_in(VOIDING).startswith("Invariant 4: a transfer is in no book")


def test_it_finds_a_credit_after_the_first_approval_of_a_void(monkeypatch):
    def only_recorded(row, action, event, twins, now):
        return transitions.Change(row, row, (event,))

    monkeypatch.setattr(actions, "_begun", only_recorded)

    assert broken_in(VOIDING).startswith("Invariant 3: money that is in doubt is booked")
