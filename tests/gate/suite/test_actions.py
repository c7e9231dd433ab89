import pytest

from foreshock._verdict import TRANSIENT_CODES
from foreshock.gate import Refused, State
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DEGRADED,
    LOST,
    REJECT,
    REVIEW,
    TRANSFER,
    by_two,
    deposit,
    failing,
    kinds,
    standing,
)
from tests.support.wire import response

ARGUMENTS = {
    "requeue": {},
    "rescreen": {},
    "release": {},
    "reject": {"pool": "p"},
    "void": {},
    "withdraw": {},
    "note": {},
}
REPLAYED = {"Idempotency_Replayed": "true"}

# Any hold also allows reject and void.
HOLDS = {
    "risk": (REVIEW, "rescreen release"),
    "unknown verdict": ({"verdict": "MAYBE"}, "rescreen"),
    "a reason that imitates ours": (REVIEW | {"reason_code": "HTTP_401"}, "rescreen release"),
    **{code: (REVIEW | {"reason_codes": [code, "PEP"]}, "rescreen") for code in TRANSIENT_CODES},
    "degraded": (DEGRADED, "requeue"),
    "outage": (503, "requeue"),
    "lost response": (LOST, "requeue"),
    "revoked key": (401, "requeue"),
    "bad request": (400, "requeue"),
    "malformed": (response(b"{"), "requeue"),
    "replayed 409": (response({}, 409, **REPLAYED), "requeue"),
    "fresh 408": (408, "requeue"),
    **{
        f"replayed {status}": (response({}, status, **REPLAYED), "requeue rescreen")
        for status in (408, 421, 425)
    },
    "replayed 429": (response({}, 429, **REPLAYED), "requeue rescreen"),
    "replayed 400": (response({}, 400, **REPLAYED), "requeue"),
    "replayed malformed": (response(b"{", **REPLAYED), "requeue rescreen"),
    "replayed 500": (response({}, 500, **REPLAYED), "requeue rescreen"),
}


def allowed_actions(gate, ref):
    """Return what the case offers, having seen each other action refused for the stated reason."""
    before, options = (gate.get(ref), gate.history(ref)), gate.options(ref)
    for action, option in options.items():
        if option.refusal:
            with pytest.raises(Refused, match=f"can't {action} .*{option.refusal}"):
                getattr(gate, action)(ref, **ANN, **ARGUMENTS[action])
    assert (gate.get(ref), gate.history(ref)) == before
    return {action for action, option in options.items() if not option.refusal}


def test_each_hold_allows_only_its_own_actions(gate, deliver, books):
    for ref, (answer, expected) in HOLDS.items():
        deliver(answer, ref)
        assert allowed_actions(gate, ref) == {*expected.split(), "reject", "void"}, ref
    assert books.postings == []


def test_a_final_case_allows_nothing(gate, deliver):
    deliver(CREDIT, "credited")
    deliver(REJECT, "rejected")

    for ref in ("credited", "rejected"):
        assert allowed_actions(gate, ref) == set()


def test_it_takes_two_to_let_money_through_and_one_to_stop_it(gate, make_gate, deliver, books):
    deliver(503, "due")
    deliver(response({}, 500, **REPLAYED), "stored fault")
    deliver(REVIEW, "review")
    deliver({"verdict": "MAYBE"}, "stopped")
    deliver(REVIEW, "void", **TRANSFER)
    gate.void("void", **ANN)
    deliver(CREDIT, "in doubt", **TRANSFER)
    books.query("INSERT INTO postings VALUES ('already posted', '1')")
    deliver(CREDIT, "already posted")
    deliver(REVIEW, "our pool")
    make_gate(route=failing(books.route)).reject("our pool", pool="p", **ANN)
    expected = {
        "due": {"requeue": 1, "reject": 1, "void": 1},
        "stored fault": {"requeue": 1, "rescreen": 2, "reject": 1, "void": 1},
        "review": {"rescreen": 2, "release": 2, "reject": 1, "void": 1},
        "stopped": {"rescreen": 2, "reject": 1, "void": 1},
        "in doubt": {"rescreen": 2, "reject": 2, "void": 2},  # Its only twin is void.
        "void": {"rescreen": 2, "reject": 2},
        "already posted": {"requeue": 1},
        "our pool": {"reject": 1},
    }

    for ref, people in expected.items():
        options = gate.options(ref)
        assert {name: options[name].people for name in allowed_actions(gate, ref)} == people, ref


def test_two_people_can_undo_a_mistaken_void(gate, deliver, books):
    for ref in "ab":
        deliver(REVIEW, ref)
        gate.void(ref, **ANN)

    assert gate.rescreen("a", **ANN).state is State.VOID
    gate.rescreen("a", **BOB)
    by_two(gate.reject, "b", pool="refunds")
    gate.sweep()

    assert (books.credited, books.routed) == (["a"], [("b", "refunds")])


def test_an_action_needs_a_known_ref_an_operator_and_a_reason(gate, deliver):
    case = deliver(503)
    for action, arguments in ARGUMENTS.items():
        act = getattr(gate, action)
        for ref in ("b", "a\0"):
            with pytest.raises(LookupError, match="has no deposit"):
                act(ref, **ANN, **arguments)
        for name in ("operator", "reason", *arguments):
            with pytest.raises(ValueError, match=f"{name} is blank"):
                act("a", **ANN | arguments | {name: " \t"})
            with pytest.raises(TypeError, match=f"{name} must be a str"):
                act("a", **ANN | arguments | {name: None})
    with pytest.raises(ValueError, match="the limit is 10,000"):
        gate.void("a", operator="ann", reason="x" * 10_001)
    assert gate.get("a") == case


def test_a_release_takes_two_people_and_credits_once(gate, deliver, books):
    deliver(REVIEW)

    case = gate.release("a", **ANN)
    assert (case.state, case.approvals, books.postings) == (State.HELD, (("release", "ann"),), [])
    for same in ("ann", " ANN\n", "\uff41nn"):
        with pytest.raises(ValueError, match="has approved this already"):
            gate.release("a", operator=same, reason="again")
        assert "approved this already" in gate.options("a", operator=same)["release"].refusal
    assert gate.options("a", operator="ann")["rescreen"].refusal is None

    case = gate.release("a", **BOB)
    assert (standing(case), case.approvals) == ("CREDITED NONE RISK", ())
    assert books.postings == [("a", "7351.25")]
    _, approval, release = gate.history("a")
    assert (approval.kind, approval.record) == ("approval", ANN | {"action": "release"})
    assert release.record.items() > (BOB | {"approvers": ["ann", "bob"]}).items()


@pytest.mark.parametrize("approvals", [1, 3])
def test_the_number_of_approvers_can_be_set(make_gate, deliver, approvals):
    deliver(REVIEW)
    gate = make_gate(approvals=approvals)

    states = [gate.release("a", operator=f"p{n}", reason="ok").state for n in range(approvals)]

    assert states == [State.HELD] * (approvals - 1) + [State.CREDITED]


def test_another_action_cancels_earlier_approvals(gate, deliver, books):
    deliver(REVIEW)
    gate.release("a", **ANN)

    assert gate.rescreen("a", **BOB).approvals == (("rescreen", "bob"),)
    assert gate.release("a", **BOB).approvals == (("release", "bob"),)
    assert books.postings == []
    cancelled = [each.record for each in gate.history("a") if each.kind == "approvals_cancelled"]
    assert cancelled == [
        {"approvals": [{"action": "release", "operator": "ann"}]},
        {"approvals": [{"action": "rescreen", "operator": "bob"}]},
    ]


def test_a_requeue_cancels_an_approval_and_must_be_answered_before_a_rescreen(gate, deliver):
    deliver(response({}, 500, **REPLAYED))
    gate.rescreen("a", **ANN)
    gate.requeue("a", **ANN)

    assert gate.get("a").approvals == ()
    assert allowed_actions(gate, "a") == {"requeue", "reject", "void"}


def test_a_rescreen_takes_two_people_and_asks_in_the_next_round(gate, deliver, service, books):
    deliver(REVIEW)
    gate.rescreen("a", **ANN)
    assert gate.sweep(early=True) == 0

    case = gate.rescreen("a", **BOB)
    assert (standing(case), case.round) == ("HELD RETRY UNDECIDED", 1)
    assert allowed_actions(gate, "a") == {"requeue", "reject", "void"}
    assert gate.sweep() == 1
    assert (service.rounds(), books.credited) == ([0, 1], ["a"])


def test_a_requeue_asks_now_in_the_same_round(gate, deliver, service):
    deliver(400)

    assert gate.requeue("a", **ANN) == 1
    assert standing(gate.get("a")) == "HELD RETRY HTTP_400"
    assert gate.sweep() == 1
    assert (service.rounds(), kinds(gate)) == ([0, 0], ["decision", "requeue", "decision"])


def test_a_requeue_by_cause_takes_no_other_hold(gate, deliver, books, monkeypatch):
    monkeypatch.setattr("foreshock.gate._db.queries.PAGE", 2)
    for ref in "abcde":
        deliver(403, ref)
    deliver(400, "other")
    deliver(REVIEW | {"reason_code": "HTTP_403"}, "review")

    assert gate.requeue(cause="HTTP_403", **ANN) == 5
    assert gate.requeue(cause="\0", **ANN) == 0
    assert gate.sweep(per_second=1000) == 5
    assert books.credited == list("abcde")
    assert gate.history("e")[1].record == ANN | {"approvers": ["ann"], "cause": "HTTP_403"}
    for arguments in ({}, {"ref": "other", "cause": "HTTP_400"}):
        with pytest.raises(ValueError, match="either a ref or a cause"):
            gate.requeue(**arguments, **ANN)


def test_one_person_rejects_or_voids_a_hold(gate, deliver, service, books):
    deliver(503, "a")
    deliver(503, "b")

    assert standing(gate.reject("a", pool="refunds", **ANN)) == "REJECTED NONE SERVER_ERROR"
    assert standing(gate.void("b", operator="ann\0", reason="\ud800")) == "VOID NONE SERVER_ERROR"
    gate.sweep(early=True)  # It only reads the answer that the void case never got.
    assert (gate.get("b").state, gate.sweep(early=True)) == (State.VOID, 0)
    assert (books.routed, books.postings, service.rounds("a")) == ([("a", "refunds")], [], [0])
    for ref, closing in (("a", "reject"), ("b", "void")):
        (event,) = [event for event in gate.history(ref) if event.kind == closing]
        assert event.record["request_body"] == deposit(ref).to_json()


def test_an_action_applies_only_to_the_version_that_was_read(gate, deliver, service, books):
    seen = deliver(REVIEW)
    by_two(gate.rescreen)
    service.answer = REVIEW
    gate.sweep()

    for action, arguments in ARGUMENTS.items():
        with pytest.raises(ValueError, match="it has changed since you read it"):
            getattr(gate, action)("a", version=seen.version, **ANN, **arguments)
    assert gate.void("a", version=gate.get("a").version, **ANN).state is State.VOID


def test_a_retry_that_changes_nothing_keeps_the_version(gate, deliver, service):
    seen = deliver(503)
    service.answer = 503
    gate.sweep(early=True)

    assert gate.void("a", version=seen.version, **ANN).state is State.VOID
