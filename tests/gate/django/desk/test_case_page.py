import re
from datetime import timedelta

import pytest
from django.urls import reverse

from foreshock import Cause
from foreshock._verdict import TRANSIENT_CODES
from foreshock.gate import ConflictingDeposit
from foreshock.gate.django.desk import words
from tests.gate.service import ANN, BOB, CREDIT, DEGRADED, REJECT, REVIEW, TRANSFER, by_two, deposit


@pytest.mark.parametrize(("use_tz", "hours", "zone"), [(True, 8, "CST"), (False, 0, "UTC")])
def test_a_time_names_its_zone(deliver, ann, settings, use_tz, hours, zone):
    settings.USE_TZ = use_tz
    received = deliver(REVIEW).received_at + timedelta(hours=hours)
    assert f"{received:%H:%M:%S} {zone} Received" in ann.open().text


def test_a_case_shows_its_whole_deposit(deliver, ann):
    fields = {"amount": "1234.000000000000000001", "transfer_index": 0, "memo": "rent"}
    deliver(REVIEW, **fields, extra={"senders": ["bc1q", {"n": 1}], "tag": "é"})
    assert (
        "Ref a Amount 1,234.000000000000000001 From 0xfeedc0de Transfer no. 0 Memo rent "
        'Extra: senders ["bc1q", {"n": 1}] Extra: tag é'
    ) in ann.open().text


def test_the_history_is_told_in_words(deliver, make_gate, gate, service, ann):
    deliver(503)
    for service.answer in (b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", 503, 503, 400):
        gate.sweep(early=True)
    gate.requeue("a", **ANN)
    for service.answer in (DEGRADED, {"verdict": "MAYBE"}):
        gate.sweep(early=True)
    by_two(gate.rescreen)
    service.answer = CREDIT
    make_gate(credit=lambda db, deposit: 1 / 0).sweep(early=True)
    gate.reject("a", pool="returns", **BOB)

    text = ann.open().text
    for sentence in [
        "Received",
        "No verdict The screening service failed, and gave no verdict. This happened 3 times",
        "No verdict What came back was no verdict on this deposit.",
        "No verdict The service did not accept this deposit's details.",
        "Requeued by ann checked the source of funds",
        "The screening could not be completed A list that must be checked was out of date.",
        'with a caveat. Its exact answer was: {"verdict": "MAYBE"',
        "ann gave an approval to rescreen it",
        "Sent for a new screening by ann and bob agreed",
        "Passed screening Risk level: low. Nothing was credited.",
        "The ledger failed to post the credit The error was ZeroDivisionError.",
        "Rejected by bob, to the pool “returns”",
        "Money moved to the pool “returns”",
    ]:
        assert sentence in text
        text = text.partition(sentence)[2]


def test_a_rejection_after_the_credit_stands_out(gate, service, ann):
    def another_worker_gets_a_credit():
        service.answer, service.stored = CREDIT, {}
        gate.sweep(early=True)

    service.answer, service.meanwhile = REJECT, another_worker_gets_a_credit
    gate.handle(deposit())
    text = ann.open().text
    assert "rejected this deposit after it had been credited" in text
    assert "Rejected by screening Risk level: severe. This answer came late" in text


def test_the_desk_works_in_an_admin_site_of_the_projects_own(deliver, ann):
    deliver(REVIEW)
    link = ann.url().replace("/admin/", "/staff/")
    assert f'href="{link}"' in ann.browser.get("/staff/foreshock_gate/case/").text
    assert "Voided." in ann.send(ann.visit(link).form("void")).text


def test_the_admin_can_link_from_a_foreign_key_to_a_case():
    # Its widget asks for this URL, and a script then puts the chosen id in.
    link = reverse("admin:foreshock_gate_case_change", args=["__fk__"])
    assert link == "/admin/foreshock_gate/case/__fk__/"


def test_an_adopted_hold_says_where_it_came_from(gate, ann):
    gate.adopt(deposit(), "HELD")
    assert "Imported from the books or an earlier ledger It was held there." in ann.open().text


def test_every_cause_of_the_sdk_and_the_service_has_words():
    assert {*Cause, *TRANSIENT_CODES} - set(words.KNOWN_CAUSES) == {Cause.BAD_STATUS}
    assert words.cause("HTTP_302").title == "Unexpected reply (HTTP 302)"


@pytest.mark.parametrize("code", ["TIMEOUT", "DUPLICATE_TRANSFER", "ADOPTED"])
def test_a_reason_spelled_like_one_of_ours_is_still_the_services(deliver, ann, code):
    deliver(REVIEW | {"reason_codes": [code]})
    assert f"Flagged: {code} The screening service gave the reason" in ann.open().text


def test_markup_and_hidden_characters_show_as_text(deliver, gate, ann):
    mark = '"><img src=x>\u202e'
    answer = {"verdict": mark, "risk_level": mark, "reason_codes": [mark]}
    fields = dict.fromkeys(("memo", "asset", "network", "customer_ref", "tx_hash"), mark)
    deliver(answer, mark, **fields, extra={mark: [mark]})
    deliver(CREDIT, **fields, amount="1")
    with pytest.raises(ConflictingDeposit):
        deliver(CREDIT, **fields, extra={mark: mark})
    deliver(answer | {"verdict": "HOLD"}, "held")
    deliver(403, f"denied{mark}")
    gate.reject("a", operator=mark, reason=mark, pool=mark)
    form = ann.queue().form("requeue", tick=['denied[^ ]* [^"]*'], reason=mark[:-1])
    gate.requeue(f"denied{mark}", **ANN)

    pages = [
        ann.queue(),
        ann.queue(q=mark[:-1], cause=mark[:-1], state=mark),
        ann.open("held"),
        ann.force("release", mark, reason=mark[:-1]),
        ann.force("rescreen", reason=mark[:-1]),
        ann.send(form),
    ]

    for page in pages:
        assert '"><img src=x>\\u202e' in page.text
        assert "<img src=x" not in page.html
        assert "\u202e" not in page.text


def test_names_and_reasons_show_as_they_were_typed(deliver, gate, ann):
    deliver(REVIEW, customer_ref="نیک\u200cبخت")
    gate.release("a", operator="山田\u3000太郎", reason="pasted\tfrom a sheet")
    text = ann.open().text
    assert "Customer نیک\u200cبخت" in text
    assert "山田\u3000太郎 gave an approval to release it pasted\tfrom a sheet" in text


def approvals_in_history(page):
    found = re.findall(r"(\w+) gave an approval to (\w+) it( No longer counts)?", page.text)
    return [f"{name} {action}{' cancelled' * bool(mark)}" for name, action, mark in found]


@pytest.mark.parametrize("as_version_0_2", [False, True])
def test_the_history_marks_each_approval_that_no_longer_counts(
    deliver, gate, books, service, ann, as_version_0_2
):
    deliver(REVIEW)
    gate.release("a", **ANN)
    by_two(gate.rescreen)
    service.answer = REVIEW
    gate.sweep()
    gate.release("a", **BOB)
    gate.rescreen("a", **ANN)
    gate.release("a", operator="bob", reason="his second thoughts")
    if as_version_0_2:
        books.query("DELETE FROM foreshock_gate_events WHERE kind = 'approvals_cancelled'")

    page = ann.open()

    assert approvals_in_history(page) == [
        "ann release cancelled",
        "ann rescreen",
        "bob release cancelled",
        "ann rescreen cancelled",
        "bob release",
    ]
    assert re.findall(r"approved on [^:]*:\d\d \w+: (.*?) Reason", page.text) == [
        "his second thoughts"
    ]


def test_the_history_marks_a_release_that_its_confirmation_cancelled(
    deliver, gate, books, service, ann
):
    deliver(REVIEW)
    books.pass_time(2 * 86400)
    by_two(gate.release)
    assert "No longer counts" not in ann.open().text
    service.answer = REVIEW | {"risk_level": "severe"}
    gate.sweep()

    page = ann.open()

    assert approvals_in_history(page) == ["ann release cancelled"]
    assert "Release approved by ann and bob No longer counts" in page.text


def test_a_review_that_someone_else_asked_for_first_is_undated(gate, service, ann):
    service.answer = REVIEW
    service.client.decide(deposit())
    gate.handle(deposit())
    text = ann.open().text
    assert "Screened at an unknown time" in text
    assert "Screen it once more" in text


def test_the_approvals_the_notes_and_the_twins_stand_beside_the_button(deliver, gate, ann):
    deliver(REVIEW, **TRANSFER)
    deliver(CREDIT, "twin", **TRANSFER | {"transfer_index": 37})
    gate.note("a", operator="cat", reason="An early remark")
    gate.release("a", **BOB)
    gate.note("a", operator="cat", reason="Do not release")

    beside = ann.open().part("release")

    assert re.search("bob approved.*agreed.*cat added a note.*Do not release.*Release now", beside)
    assert "twin Needs review Perhaps the same transfer" in beside
    assert re.search("An early remark.*bob approved", beside)


@pytest.mark.parametrize("action", ["release", "rescreen", "reject", "void"])
def test_the_first_to_act_sees_notes_and_withdrawals_beside_the_button(deliver, gate, ann, action):
    deliver(REVIEW)
    gate.note("a", operator="cat", reason="Do not release")
    gate.release("a", **BOB)
    gate.withdraw("a", operator="dan", reason="The contract is forged")

    beside = ann.open().part(action)

    assert re.search("cat added a note.*Do not release.*dan withdrew.*is forged", beside)
    assert "bob approved" not in beside


def test_a_released_hold_whose_credit_fails_was_not_passed(
    deliver, make_gate, gate, books, service, ann
):
    deliver(REVIEW)
    books.pass_time(2 * 86400)
    by_two(gate.release)
    service.answer = REVIEW
    make_gate(credit=lambda db, deposit: 1 / 0).sweep()

    text = ann.open().text

    assert "The service passed it" not in text
    assert "People released it, but our ledger failed to post the money." in text
    assert "The credit is tried again automatically" in text


def test_a_release_that_a_new_screening_cancels_says_so(deliver, gate, books, service, ann):
    deliver(REVIEW)
    books.pass_time(2 * 86400)
    by_two(gate.release)
    service.answer = REVIEW | {"risk_level": "severe"}
    gate.sweep()

    page = ann.open()

    assert "Its release was cancelled, because the screening service gave a new" in page.advice
    assert "Approvals cancelled The screening service gave a new answer." in page.text


def test_a_case_that_was_just_rescreened_waits_for_that_screening(deliver, gate, ann):
    deliver(REVIEW)
    by_two(gate.rescreen)
    text = ann.open().text
    assert "requeue it to find out" not in text
    assert "Not screened yet" not in text
    assert "Rescreen , because a screening is on its way already." in text


CODES = [f"SANCTIONS_PROXIMITY_HOP_{number}" for number in range(40)]


@pytest.mark.parametrize("count", [5, 40])
def test_reason_codes_are_shown_whole(deliver, ann, count):
    deliver(REVIEW | {"reason_codes": CODES[:count]})
    for page in (ann.queue(), ann.open()):
        assert set(re.findall(r"[\w…]*[A-Z]_[\w…]*|SANC[\w…]*", page.text)) <= set(CODES[:count])
    assert all(f"“{code}”" in page.part("summary") for code in CODES[:count])


@pytest.mark.parametrize("fate", ["held", "rejected"])
@pytest.mark.parametrize("code", ["TIMEOUT", "ADOPTED", "RISK", "UNRECOGNIZED"])
def test_the_queue_gives_the_services_word_for_a_code_like_ours(deliver, ann, fate, code):
    deliver((REJECT if fate == "rejected" else REVIEW) | {"reason_codes": [code]})

    text = ann.queue(state="ANY").text

    assert f"a 7,351.25 {'Severe' if fate == 'rejected' else 'High'} Flagged: {code}" in text
    if (fate, code) == ("held", "TIMEOUT"):
        assert "Any Flagged: TIMEOUT (1)" in text


@pytest.mark.parametrize(
    ("first", "later", "shown"),
    [(1, "1", '1 "1"'), (True, "true", 'true "true"'), ([1], "[1]", '[1] "[1]"')],
)
def test_a_conflict_between_a_value_and_its_text_shows(deliver, ann, first, later, shown):
    deliver(REVIEW, extra={"n": first})
    with pytest.raises(ConflictingDeposit):
        deliver(REVIEW, extra={"n": later})
    assert ann.open().part("conflicts").endswith(f"Extra: n {shown}")
