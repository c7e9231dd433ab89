import base64
from contextlib import ExitStack

import pytest
from django.db import connections
from django.test.utils import CaptureQueriesContext

from foreshock.gate.django.desk import search
from tests.gate.service import ANN, CREDIT, DEGRADED, REJECT, REVIEW, by_two

pytestmark = pytest.mark.slow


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


def every_page(reviewer, **query):
    pages = [reviewer.queue(**query)]
    while 'rel="next"' in pages[-1].html:
        pages.append(reviewer.visit(pages[-1].link("Next")))
    return pages


def test_the_queue_is_in_the_gates_order_across_pages(backlog, gate, ann, monkeypatch):
    monkeypatch.setattr(search, "PAGE", 4)
    pages = every_page(ann)

    refs = [ref for page in pages for ref in page.refs]
    assert refs == [case.deposit.deposit_ref for case in gate.holds()]
    assert refs[:4] == ["risk_odd", "risk_None", "risk_severe", "risk_high"]
    assert [len(page.refs) for page in pages] == [4, 4, 1]
    assert ann.visit(pages[2].link("First page")).refs == pages[0].refs
    assert len({ref for page in every_page(ann, state="ANY") for ref in page.refs}) == 12


def test_next_skips_nothing_when_the_first_page_has_left_the_queue(deliver, gate, ann):
    refs = [f"hold_{number}" for number in range(82)]
    for ref in refs:
        deliver(403, ref)
    page = ann.send(ann.queue().form("requeue", tick=refs[:50]))
    assert "1 to 50 of 82 deposits." in page.text
    assert gate.sweep(per_second=1000) == 50

    page = ann.visit(page.link("Next"))

    assert (page.refs, "32 deposits." in page.text) == (refs[50:], True)


def test_next_starts_again_when_the_later_pages_have_left(deliver, gate, ann, monkeypatch):
    monkeypatch.setattr(search, "PAGE", 2)
    for ref in "abc":
        deliver(403, ref)
    link = ann.queue().link("Next")
    gate.void("c", **ANN)
    assert ann.visit(link).refs == ["a", "b"]


def test_a_total_is_exact_for_what_waits_and_bounded_for_the_rest(backlog, ann, monkeypatch):
    monkeypatch.setattr(search, "PAGE", 2)
    monkeypatch.setattr(search, "MOST_COUNTED", 3)
    assert "1 to 2 of 9 deposits." in ann.queue().text
    assert "1 to 2 of 6 deposits." in ann.queue(next_step="REVIEW", cause="RISK").text
    assert "1 to 2 of more than 3 deposits." in ann.queue(state="ANY").text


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


def test_a_search_finds_a_customer_a_hash_or_a_sender_in_any_state(deliver, ann):
    digest = bytes(range(224, 256))
    deliver(CREDIT, "paid", customer_ref="cus_7", tx_hash=f"0x{digest.hex()}")
    deliver(REVIEW, "held", customer_ref="cus_7", from_address="0xAbCd")
    deliver(REVIEW, "other", customer_ref="cus_77")

    assert ann.queue(q="cus_7").refs == ["held", "paid"]
    assert ann.queue(q=" ABCD\t").refs == ["held"]
    for spelling in (digest.hex().upper(), base64.urlsafe_b64encode(digest).decode()):
        assert ann.queue(q=spelling).refs == ["paid"]
    assert "must be given in full" in ann.queue(q="cus_").text


def test_a_search_shows_exact_matches_and_offers_the_partial_ones(deliver, ann):
    for ref in ("1", "10", "11"):
        deliver(CREDIT, ref)
    page = ann.queue(q="1")
    assert page.refs == ["1"]
    assert ann.visit(page.link("Search inside refs")).refs == ["11", "10", "1"]


def test_a_search_that_a_filter_empties_offers_to_drop_the_filter(deliver, ann):
    deliver(CREDIT)
    page = ann.queue(q="a", next_step="REVIEW")
    assert (page.refs, ann.visit(page.link("Search all deposits")).refs) == ([], ["a"])


@pytest.mark.parametrize(
    "query",
    [{"state": "held"}, {"after": "0"}, {"after": "0-" + "9" * 30}, {"q": "\0"}, {"cause": "\0"}],
)
def test_a_bad_filter_is_named(deliver, ann, query):
    deliver(REVIEW)
    page = ann.queue(**query)
    assert (page.status, page.refs, "desk-note alert" in page.html) == (200, [], True)


def test_the_queue_says_what_waits_for_how_long_and_when_no_sweeper_runs(backlog, books, ann):
    assert "Automatic retries" not in ann.queue().text
    books.pass_time(3 * 3600 + 600)
    text = ann.queue().text
    assert "6 Needs review It waits for people to decide. Longest wait: 3 hours" in text
    assert "denied 7,351.25 Access denied Needs an engineer 3 hours" in text
    assert "Automatic retries are 3 hours behind" in text


def test_an_empty_queue_and_an_unknown_case_say_so(ann):
    assert "Nothing is waiting." in ann.queue().text
    assert ann.visit(f"{ann.QUEUE}12345/").status == 404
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
    assert count(q="risk") == few + 1  # To look for exact matches first.
    assert few == 11  # The session, the user, two for permissions, and seven of ours.


def test_ids_and_versions_are_not_written_with_thousands_separators(deliver, gate, books, ann):
    deliver(403)
    books.query("UPDATE foreshock_gate_cases SET id = 123456, version = 7890")
    assert ann.send(ann.queue().form("requeue", tick="a")).messages == ["Requeued 1 deposit."]
    assert f'href="{ann.QUEUE}123456/"' in ann.queue().html


def test_a_filter_says_what_it_hides_of_a_search(deliver, ann):
    deliver(CREDIT, "dep_77")
    deliver(REVIEW, "dep_771")

    page = ann.queue(q="dep_77", next_step="REVIEW")

    assert page.refs == []
    assert "The filters hide 1 deposit" in page.text
    assert ann.visit(page.link("Search all deposits")).refs == ["dep_77"]
    assert "The filters may hide other matches" in ann.queue(q="dep_7", next_step="REVIEW").text


@pytest.mark.parametrize("text", ["0xsecond", "0xours", "CUS_7", "cus_7"])
def test_a_search_says_what_it_searched_and_what_it_did_not(deliver, ann, text):
    deliver(REVIEW, customer_ref="cus_7", to_address="0xours", extra={"senders": ["0xsecond"]})
    page = ann.queue(q=text)
    assert "a customer in the same upper and lower case" in page.text
    assert "Not searched: receiving addresses, memos and extra fields" in page.text


def test_a_page_gives_its_position_and_the_way_back(deliver, ann, monkeypatch):
    monkeypatch.setattr(search, "PAGE", 2)
    for number in range(9):
        deliver(REVIEW | {"risk_level": ["low", "high"][number % 2]}, f"hold_{number}")

    for query in ({}, {"state": "ANY"}, {"q": "hold"}):
        pages = every_page(ann, **query)
        assert "5 to 6 of 9 deposits." in pages[2].text
        page = pages[-1]
        for earlier in reversed(pages[:-1]):
            page = ann.visit(page.link("Previous"))
            assert page.text == earlier.text
        assert "Previous" not in page.text


def test_a_search_that_is_too_long_is_refused_in_plain_words(ann):
    assert "Search: Shorten the text to 2000 characters." in ann.queue(q="x" * 2001).text


def test_each_risk_level_has_a_count_and_a_filter(backlog, deliver, ann):
    deliver(REVIEW | {"risk_level": ""}, "blank")
    page = ann.queue()
    assert "Reviews by risk: Unrated 2 Odd 1 Severe 1 High 2 Medium 0 Low 1" in page.text

    listed = {
        "Unrated": ["risk_None", "blank"],
        "Odd": ["risk_odd"],
        "Severe": ["risk_severe"],
        "High": ["risk_high", "risk_high_later"],
        "Medium": [],
    }
    for level, refs in listed.items():
        assert ann.visit(page.link(f"{level} <b>")).refs == refs
    assert ann.queue(risk="severe", state="ANY").refs == ["rejected", "risk_severe"]
    assert "The filters hide 1 deposit" in ann.queue(risk="low", q="risk_severe").text


def test_a_deposit_that_people_have_closed_says_how_it_ended(deliver, gate, ann):
    for ref in "abcd":
        deliver(REVIEW | {"reason_codes": ["MIXER"]}, ref)
    by_two(gate.release, "a")
    gate.reject("b", pool="returns", **ANN)
    gate.void("c", **ANN)
    gate.void("d", **ANN)
    by_two(gate.rescreen, "d")
    gate.sweep()

    endings = {
        "a": "Released by ann and bob",
        "b": "Rejected by ann",
        "c": "Voided by ann",
        "d": "Passed screening",
    }
    for ref, ending in endings.items():
        row = ann.queue(q=ref).text.partition("These match exactly")[2]
        assert (ending in row, "MIXER" in row) == (True, False), row
