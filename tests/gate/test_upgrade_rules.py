"""The rarer states of 0.2.0. `test_upgraded_cases.py` has those that it really wrote."""

import attrs
import pytest

from foreshock.gate._rules.upgrade import OldCase, OtherCase, among_twins, classified

NOW = 1000.0
DUE = OldCase(
    version=1,
    claim=2,
    state="HELD",
    next_step="RETRY",
    cause="TIMEOUT",
    basis=None,
    due_at=5.0,
    round=0,
    asked_at=1.0,
    rescreened_round=0,
    ever_rejected=False,
    approvals="[]",
    duplicate_of=None,
    adopted_as=None,
)
VOID = attrs.evolve(DUE, state="VOID", next_step=None, due_at=None)
UNASKED_VOID = attrs.evolve(VOID, asked_at=None)
UNROUTED = attrs.evolve(DUE, state="REJECTED", next_step="ROUTE")
CREDITED = attrs.evolve(VOID, state="CREDITED")
REJECT = {"verdict": "REJECT", "next_step": "ROUTE", "status_code": 200, "pool": None}


def upgraded(old, *events):
    def history(kinds):
        return (event for event in reversed(events) if event[0] in kinds)

    return classified(old, history, NOW)[0]


@pytest.mark.parametrize(
    ("case", "twin", "is_earlier", "waits_as"),
    [
        (DUE, UNASKED_VOID, True, "IN_DOUBT"),
        (DUE, UNASKED_VOID, False, "DUE"),
        (DUE, attrs.evolve(UNASKED_VOID, round=1), False, "IN_DOUBT"),
        (UNROUTED, CREDITED, False, "IN_DOUBT"),
        (UNROUTED, DUE, True, "UNROUTED"),
        (VOID, CREDITED, True, "VOID"),
        (CREDITED, CREDITED, True, None),
    ],
)
def test_which_twins_put_a_case_in_doubt(case, twin, is_earlier, waits_as):
    twins = [OtherCase("twin", is_earlier, upgraded(twin))]

    assert among_twins(upgraded(case), twins, NOW)[0].hold_kind == waits_as


def test_a_replayed_401_is_about_the_client_and_no_answer():
    alert = attrs.evolve(DUE, next_step="ALERT", cause="HTTP_401")
    record = {"next_step": "ALERT", "status_code": 401, "replayed": True}

    new = upgraded(attrs.evolve(alert, state="VOID", next_step=None), ("decision", record))

    assert (new.answer, new.due_at) == ("UNREAD", 5.0)


def test_a_reject_with_no_pool_leaves_the_pool_to_one_person():
    new = upgraded(attrs.evolve(UNROUTED, ever_rejected=True), ("decision", REJECT))

    assert (new.answer, new.service_named_pool) == ("REJECT", False)


def test_going_back_to_the_adopted_round_never_forgets_a_reject():
    old = attrs.evolve(VOID, adopted_as="HELD", round=1, rescreened_round=1, ever_rejected=True)

    new = upgraded(old, ("adopt", {"state": "HELD", "round": 0}), ("late_decision", REJECT))

    assert (new.answer, new.round, new.due_at) == ("REJECT", 1, None)
