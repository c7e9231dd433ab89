"""Searching, withdrawing, noting, rescreening in bulk, and the list of pools."""

import attrs
import pytest

from foreshock.gate import Approval, Refused, State
from foreshock.gate._db import queries
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DAY,
    REJECT,
    REVIEW,
    TON_HASH,
    by_two,
    deposit,
    kinds,
    refs,
    standing,
)

UNKNOWN = {"verdict": "MAYBE"}


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr("foreshock.gate._db.queries.PAGE", 2)


def test_find_lists_the_cases_in_any_state_that_match_all_newest_first(gate, deliver):
    deliver(CREDIT, "a", customer_ref="u1", tx_hash=TON_HASH[0])
    deliver(REJECT, "b", customer_ref="u1", from_address="TXyz")
    deliver(REVIEW, "c", customer_ref="U1", tx_hash=TON_HASH[2])
    deliver(503, "d", customer_ref="u1", extra={"customer": "u2"})
    gate.void("d", **ANN)

    assert list(gate.find(customer_ref="u1")) == [gate.get(ref) for ref in "dba"]
    for query, expected in [
        *(({"tx_hash": spelling}, "c a") for spelling in TON_HASH),
        ({"from_address": " FEEDC0DE "}, "d c a"),
        ({"from_address": "TXyz"}, "b"),
        ({"from_address": "txyz"}, ""),
        ({"customer_ref": "u1", "from_address": "0xfeedc0de"}, "d a"),
        ({"customer_ref": "U1", "tx_hash": TON_HASH[0], "from_address": "0xfeedc0de"}, "c"),
        ({"customer_ref": "u2"}, ""),
        ({"customer_ref": "%"}, ""),
        ({"tx_hash": "\0\ud800"}, ""),
    ]:
        assert refs(gate.find(**query)) == expected, query


@pytest.mark.parametrize("person", [ANN, BOB], ids=["their own", "another's"])
def test_one_person_withdraws_an_approval(gate, deliver, books, person):
    deliver(REVIEW)
    gate.release("a", **ANN)
    assert gate.options("a")["withdraw"].refusal is None

    case = gate.withdraw("a", **person)

    assert (standing(case), case.approvals) == ("HELD REVIEW RISK", ())
    assert kinds(gate) == ["decision", "approval", "withdraw"]
    withdrawn = [{"action": "release", "operator": "ann"}]
    assert gate.history("a")[-1].record == person | {"approvals": withdrawn}
    with pytest.raises(Refused, match="no approval and no release is waiting"):
        gate.withdraw("a", **person)
    assert gate.release("a", **BOB).approvals == (Approval("release", "bob"),)
    assert books.postings == []


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_release_is_withdrawn_before_or_during_its_confirmation(
    gate, deliver, service, books, when
):
    def withdraw():
        gate.withdraw("a", **ANN)
        books.leave_thread()

    deliver(REVIEW)
    books.pass_time(2 * DAY)
    by_two(gate.release)
    if when == "before":
        gate.withdraw("a", **ANN)
    else:
        service.meanwhile = withdraw

    for _ in range(2):
        gate.sweep(early=True)

    case = gate.get("a")
    assert (standing(case), case.release_pending) == ("HELD REVIEW WITHDRAWN", False)
    (event,) = [event for event in gate.history("a") if event.kind == "withdraw"]
    assert [each["operator"] for each in event.record["approvals"]] == ["ann", "bob"]
    with pytest.raises(Refused, match="must be rescreened"):
        gate.release("a", **ANN)
    assert books.postings == []

    by_two(gate.rescreen)
    gate.sweep()
    assert books.credited == ["a"]


@pytest.mark.parametrize("answer", [CREDIT, REJECT, 503], ids=str)
def test_a_note_changes_nothing_but_the_version_in_any_state(gate, deliver, answer):
    before = deliver(answer)

    case = gate.note("a", **ANN, version=before.version)

    assert case == gate.get("a") == attrs.evolve(before, version=before.version + 1)
    assert (kinds(gate)[-1], gate.history("a")[-1].record) == ("note", ANN)


def test_a_note_keeps_an_approval_but_an_open_form_does_not_pass_it_by(gate, deliver):
    deliver(REVIEW)
    seen = gate.release("a", **ANN)

    case = gate.note("a", operator="cy", reason="the sender was listed today")

    with pytest.raises(Refused, match="changed since you read it"):
        gate.release("a", **BOB, version=seen.version)
    assert gate.release("a", **BOB, version=case.version).state is State.CREDITED


def test_a_note_does_not_spoil_the_answer_that_is_under_way(gate, deliver, service):
    service.meanwhile = lambda: gate.note("a", **ANN)

    assert deliver(CREDIT).state is State.CREDITED


def test_two_people_rescreen_each_hold_with_a_cause(gate, deliver, books):
    for ref in "abcde":
        deliver(UNKNOWN, ref)
    deliver(REVIEW, "another cause")

    assert [gate.rescreen(cause="UNRECOGNIZED", **ANN) for _ in range(2)] == [5, 0]
    assert gate.sweep() == 0
    deliver(UNKNOWN, "between")
    assert gate.rescreen(cause="UNRECOGNIZED", **BOB) == 6
    gate.sweep(per_second=1000)

    assert books.credited == list("abcde")
    assert gate.get("between").approvals == (("rescreen", "bob"),)
    expected = BOB | {"approvers": ["ann", "bob"], "cause": "UNRECOGNIZED"}
    assert gate.history("e")[2].record == expected


def test_a_bulk_rescreen_skips_what_someone_has_looked_at_or_must_not_be_rescreened(gate, deliver):
    for ref in ("plain", "approved", "noted", "withdrawn"):
        deliver(REVIEW | {"reason_code": "PEP"}, ref)
    gate.release("approved", **BOB)
    gate.note("noted", **BOB)
    gate.release("withdrawn", **BOB)
    gate.withdraw("withdrawn", **BOB)
    deliver(403, "unread")
    before = {case.deposit.deposit_ref: case for case in gate.holds()}

    assert [gate.rescreen(cause=cause, **ANN) for cause in ("PEP", "HTTP_403")] == [1, 0]

    assert [ref for ref, case in before.items() if case != gate.get(ref)] == ["plain"]


def test_a_bulk_rescreen_skips_a_hold_that_has_changed_since_it_was_listed(
    gate, deliver, monkeypatch
):
    for ref in "ab":
        deliver(UNKNOWN, ref)
    open_cases = queries.open_cases

    def then_void(*arguments):
        rows = list(open_cases(*arguments))
        gate.void("a", **BOB)
        return rows

    monkeypatch.setattr(queries, "open_cases", then_void)

    assert (gate.rescreen(cause="UNRECOGNIZED", **ANN), gate.get("a").approvals) == (1, ())


def test_holds_that_need_a_judgement_each_are_not_rescreened_in_bulk(gate, deliver):
    case = deliver(REVIEW)

    for cause in ("RISK", "DUPLICATE_TRANSFER", "CONFLICT", "REDELIVERED", "WITHDRAWN"):
        with pytest.raises(Refused, match=f"can't rescreen '{cause}': each such hold"):
            gate.rescreen(cause=cause, **ANN)
    assert gate.get("a") == case


def test_pools_bind_people_and_not_the_service(make_gate, gate, deliver, service, books):
    listed = make_gate(pools=["refunds", " frozen ", "refunds"])
    case = deliver(REVIEW)

    with pytest.raises(Refused, match="the pool must be one of refunds, frozen"):
        listed.reject("a", pool="Refunds", **ANN)
    assert (gate.get("a"), gate.pools, listed.pools) == (case, None, ("refunds", "frozen"))

    listed.reject("a", pool="frozen", **ANN)
    service.answer = REJECT
    listed.handle(deposit("b"))
    assert books.routed == [("a", "frozen"), ("b", "quarantine")]
