from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.db import connections
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from foreshock import Cause
from foreshock._verdict import TRANSIENT_CODES
from foreshock.gate.django.desk import queue, words
from tests.gate.service import ANN, BOB, CREDIT, DEGRADED, REJECT, REVIEW, by_two, deposit


@pytest.fixture
def backlog(deliver, gate):
    deliver(503, "outage")
    deliver(403, "denied")
    for level in ("low", "severe", "odd", "high", None):
        deliver(REVIEW | {"risk_level": level}, f"risk_{level}")
    deliver(REVIEW, "risk_high_later")
    deliver(DEGRADED, "stale")
    deliver(CREDIT, "0xAB%12")
    deliver(REJECT, "rejected")
    deliver(REVIEW, "voided")
    gate.void("voided", **ANN)


def test_the_queue_is_in_the_gates_order_across_pages(backlog, gate, ann, monkeypatch):
    monkeypatch.setattr(queue, "PAGE", 4)
    pages = [ann.queue(page=number) for number in (1, 2, 3)]

    refs = [ref for page in pages for ref in page.refs]
    assert refs == [case.deposit.deposit_ref for case in gate.holds()]
    assert refs[:4] == ["risk_odd", "risk_None", "risk_severe", "risk_high"]
    assert ['rel="next"' in page.html for page in pages] == [True, True, False]
    assert "There are no more deposits." in ann.queue(page=4).text


def test_filters_and_search_find_what_they_say(backlog, ann):
    found = {
        "next_step=ALERT": ["denied"],
        "cause=SERVER_ERROR": ["outage"],
        "cause=TLS": [],
        "state=REJECTED": ["rejected"],
        "state=VOID&cause=RISK": ["voided"],
        "state=CREDITED&next_step=RETRY": [],
        "state=HELD&q=high": ["risk_high", "risk_high_later"],
        "q= 0xab ": ["0xAB%12"],
        "q=%": ["0xAB%12"],
        "q=ed": ["voided", "rejected", "denied"],
        "q=ed&state=WAITING": ["denied"],
    }
    for query, refs in found.items():
        assert ann.queue(**dict(pair.split("=") for pair in query.split("&"))).refs == refs, query
    assert len(ann.queue(state="ANY").refs) == 12


def test_a_search_puts_the_very_ref_first(deliver, ann, monkeypatch):
    monkeypatch.setattr(queue, "PAGE", 2)
    for ref in ("1", "10", "11", "12"):
        deliver(CREDIT, ref)

    assert [ann.queue(q="1", page=number).refs for number in (1, 2)] == [["1", "12", "11"], ["10"]]
    assert ann.queue(q="1", state="HELD").refs == []


@pytest.mark.parametrize(
    "query", [{"state": "held"}, {"page": "0"}, {"page": "9" * 30}, {"q": "\0"}, {"cause": "\0"}]
)
def test_a_bad_filter_is_named(deliver, ann, query):
    deliver(REVIEW)
    page = ann.queue(**query)
    assert (page.status, page.refs, "desk-note alert" in page.html) == (200, [], True)


def test_the_queue_says_what_waits_for_how_long_and_when_no_sweeper_runs(backlog, books, ann):
    assert "Automatic retries" not in ann.queue().text
    books.pass_time(3 * 3600 + 600)
    text = ann.queue().text
    assert "6 Needs review It stays held until people decide. Longest wait: 3 hours" in text
    assert "denied 7,351.25 Access denied Needs an engineer 3 hours" in text
    assert "Automatic retries are 3 hours behind" in text


def test_an_empty_queue_and_an_unknown_case_say_so(ann):
    assert "Nothing is waiting." in ann.queue().text
    assert ann.post(f"{ann.QUEUE}12345/", action="void", version=0).status == 404
    assert ann.browser.get(f"{ann.QUEUE}{'9' * 30}/").status_code == 404


def test_the_queue_makes_the_same_queries_for_one_case_as_for_many(deliver, gate, ann, request):
    def count(**query):
        with ExitStack() as stack:
            each = [stack.enter_context(CaptureQueriesContext(db)) for db in connections.all()]
            assert ann.queue(**query).status == 200
        return sum(map(len, each))

    deliver(REVIEW, "first")
    few = count()
    request.getfixturevalue("backlog")
    gate.release("risk_low", **ANN)

    assert {count(), count(state="ANY"), count(cause="RISK")} == {few}
    assert count(q="risk") == few + 1  # To look for the very ref.
    assert few == 8  # The session, the user, two for permissions, and four of ours.


def test_ids_and_versions_are_not_written_with_thousands_separators(deliver, gate, books, ann):
    deliver(403)
    books.query("UPDATE foreshock_gate_cases SET id = 123456, version = 7890")
    assert (ann.queue().boxes, ann.open().version) == (["123456:7890"], "7890")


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
        'senders ["bc1q", {"n": 1}] tag é'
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
        "Cleared by screening Risk level: low. Nothing was credited.",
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
    assert "Voided." in ann.post(link, action="void", version=ann.open().version).text


def test_the_admin_can_link_from_a_foreign_key_to_a_case():
    # Its widget asks for this URL, and a script then puts the chosen id in.
    link = reverse("admin:foreshock_gate_case_change", args=["__fk__"])
    assert link == "/admin/foreshock_gate/case/__fk__/"


def test_an_adopted_hold_says_where_it_came_from(gate, ann):
    gate.adopt(deposit(), "HELD")
    assert "Taken over from an earlier ledger It was held there." in ann.open().text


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
    deliver(CREDIT, **fields)
    deliver(answer | {"verdict": "HOLD"}, "held")
    deliver(403, f"denied{mark}")
    gate.reject("a", operator=mark, reason=mark, pool=mark)
    boxes = ann.queue().boxes
    gate.requeue(f"denied{mark}", **ANN)

    pages = [
        ann.queue(),
        ann.queue(q=mark[:-1], cause=mark[:-1], state=mark),
        ann.open("held"),
        ann.act("release", mark, reason=mark),
        ann.act("rescreen", reason=mark[:-1]),
        ann.post(ann.QUEUE, action="requeue", selected=boxes),
    ]

    for page in pages:
        assert '"><img src=x>\\u202e' in page.text
        assert "<img src=x" not in page.html
        assert "\u202e" not in page.text
