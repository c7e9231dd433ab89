"""A case is final only if the books show its money once, and no entry is ever booked over."""

import pytest

from foreshock.gate import ReadBackFailed, Refused, State
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    FAILED,
    REJECT,
    REVIEW,
    TRANSFER,
    UnhurriedGate,
    by_two,
    deposit,
    failing,
    kinds,
    standing,
)

ALREADY_POSTED = "HELD ALERT ALREADY_POSTED"


def post_by_hand(books, ref="a", amount="7351.25"):
    books.query(f"INSERT INTO postings VALUES ('{ref}', '{amount}')")


def detail(gate, ref="a"):
    failure = gate.history(ref)[-1]
    assert (failure.kind, failure.record["error"]) == ("callback_failed", "ReadBackFailed")
    return failure.record["detail"]


def test_an_update_that_matches_no_row_is_no_credit(make_gate, gate, books):
    def credit(db, deposit):
        books.execute(db, "UPDATE postings SET amount = '1' WHERE ref = 'no such account'")

    assert standing(make_gate(credit=credit).handle(deposit())) == FAILED
    assert "found 0 entries" in detail(gate)

    gate.sweep(early=True)
    assert books.credited == ["a"]


@pytest.mark.parametrize(
    ("amounts", "found"),
    [
        (["7351.25", "7351.25"], "found 2 entries for this ref, and there must be one: 7351.25, 7"),
        (["7351250000"], "it is 7351250000, and the gross amount in the main unit is 7351.25"),
        (["-7351.25"], "it is -7351.25"),
        (["NaN"], "it is NaN"),
        ([None], "it is None"),
    ],
    ids=["twice", "base units", "the other side", "not a number", "no amount"],
)
def test_a_wrong_booking_is_undone_and_named(make_gate, books, caplog, amounts, found):
    def credit(db, deposit):
        for amount in amounts:
            books.execute(db, "INSERT INTO postings VALUES ('a', %s)", [amount])

    gate = make_gate(credit=credit)

    assert (standing(gate.handle(deposit())), books.postings) == (FAILED, [])
    assert found in detail(gate)
    assert "credit failed: posted found" in caplog.text
    assert "7351" not in caplog.text


def test_a_deposit_with_no_amount_needs_one_entry_of_any_amount(make_gate, books):
    def credit(db, deposit):
        books.execute(db, "INSERT INTO postings VALUES ('a', '5')")

    gate = make_gate(credit=credit)

    assert [gate.handle(deposit(ref, amount=None)).state for ref in "ab"] == [
        State.CREDITED,
        State.HELD,
    ]
    assert books.postings == [("a", "5")]


@pytest.mark.parametrize(
    ("amount", "step"), [("7351.25", "NONE"), ("1", "ROUTE"), (None, "ROUTE")], ids=str
)
def test_a_routing_is_read_back_too(make_gate, service, books, amount, step):
    def route(db, deposit, pool):
        if amount:
            books.execute(db, "INSERT INTO postings VALUES ('a', %s)", [amount])

    service.answer = REJECT

    assert standing(make_gate(route=route).handle(deposit())) == f"REJECTED {step} RISK"
    assert len(books.postings) == (step == "NONE")


def test_a_release_that_posts_nothing_raises_and_changes_nothing(make_gate, gate, deliver):
    deliver(REVIEW)
    before = gate.release("a", **ANN)

    with pytest.raises(ReadBackFailed, match="found 0 entries"):
        make_gate(credit=lambda db, deposit: None).release("a", **BOB)
    assert gate.get("a") == before


# Mistakes in `posted`


def test_a_posted_that_does_not_return_the_books_amounts_credits_nothing(make_gate, books):
    def rows(db, deposit):
        return books.execute(db, "SELECT amount FROM postings")

    def nothing(db, deposit):
        rows(db, deposit)

    async def later():
        pass

    in_memory = []
    mistakes = {
        "ran no statement on db": lambda db, deposit: in_memory,
        "must return amounts, and it returned": rows,
        "a set, which hides a second booking": lambda db, deposit: set(books.posted(db, deposit)),
        "an iterable of amounts, not NoneType": nothing,
        "an iterable of amounts, not int": lambda db, deposit: len(rows(db, deposit)),
        "an iterable of amounts, not str": lambda db, deposit: "".join(map(str, rows(db, deposit))),
    }
    for message, posted in mistakes.items():
        gate = make_gate(posted=posted)

        assert standing(gate.handle(deposit(message))) == FAILED
        assert message in detail(gate, message)
    assert standing(make_gate(posted=lambda db, deposit: later()).handle(deposit())) == FAILED
    assert books.postings == []


def test_a_posted_that_raises_counts_as_a_failed_credit(make_gate, books):
    gate = make_gate(posted=failing(books.posted))

    assert (standing(gate.handle(deposit())), books.postings) == (FAILED, [])
    assert gate.history("a")[-1].record == {"callback": "credit", "error": "OSError"}


def test_posted_may_be_a_generator(make_gate, books):
    def posted(db, deposit):
        yield from books.posted(db, deposit)

    assert make_gate(posted=posted).handle(deposit()).state is State.CREDITED


# Callbacks that end the gate's transaction


@pytest.mark.parametrize("then_raises", [True, False])
def test_a_credit_that_commits_on_the_driver_is_held_and_never_repeated(
    make_gate, books, then_raises
):
    def credit(db, deposit):
        books.credit(db, deposit)
        books.driver(db).commit()

    gate = make_gate(credit=failing(credit) if then_raises else credit)

    assert standing(gate.handle(deposit())) == FAILED
    gate.sweep(early=True)
    assert (standing(gate.get("a")), books.credited) == (ALREADY_POSTED, ["a"])
    assert list(gate.reconcile(books.postings)) == [("a", "NOT_CLEARED")]


def test_a_credit_that_commits_and_raises_before_it_posts_is_held(make_gate, books):
    gate = make_gate(credit=failing(lambda db, deposit: books.driver(db).commit()))

    assert (standing(gate.handle(deposit())), books.postings) == (FAILED, [])


@pytest.mark.parametrize("how", ["commit", "rollback"])
def test_a_posted_that_gives_up_the_cases_lock_leaves_it_held(make_gate, books, how):
    ends = [how]

    def posted(db, deposit):
        entries = books.posted(db, deposit)
        if ends:
            getattr(books.driver(db), ends.pop())()
        return entries

    gate = make_gate(posted=posted)

    assert standing(gate.handle(deposit())) == FAILED
    # On Django's SQLite, what runs after the end of a transaction commits by itself.
    expected = ALREADY_POSTED if books.postings else "CREDITED NONE None"
    gate.sweep(early=True)
    assert (standing(gate.get("a")), books.credited) == (expected, ["a"])


def test_a_credit_that_commits_elsewhere_and_raises_posts_once_at_most(
    open_books, postgres_url, service
):
    books, second = open_books(postgres_url), open_books(postgres_url, create=False)
    credit = failing(lambda db, deposit: post_by_hand(second))
    gate = UnhurriedGate(service, books.store, credit=credit, posted=books.posted, route=None)

    gate.handle(deposit())
    for _ in range(2):
        gate.sweep(early=True)

    assert len(books.postings) <= 1
    assert standing(gate.get("a")) == (ALREADY_POSTED if books.postings else FAILED)


def test_a_credit_that_writes_to_another_database_is_held(make_gate, open_books, tmp_path):
    other = open_books(f"sqlite:///{tmp_path}/other.db")

    case = make_gate(credit=lambda db, deposit: post_by_hand(other)).handle(deposit())

    assert standing(case) == FAILED


# An entry that was there before


def test_a_hand_posting_is_never_booked_over(gate, deliver, books, caplog):
    post_by_hand(books)

    case = deliver(CREDIT)

    assert (standing(case), case.due_at, books.credited) == (ALREADY_POSTED, None, ["a"])
    assert kinds(gate) == ["unposted_decision", "already_posted"]
    errors = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert errors == ["'a' waits as ALREADY_POSTED: the books have an entry under 'a'."]
    assert gate.sweep(early=True) == 0
    gate.requeue("a", **ANN)
    gate.sweep()
    assert (standing(gate.get("a")), books.credited) == (ALREADY_POSTED, ["a"])

    books.query("DELETE FROM postings")
    assert gate.requeue(cause="ALREADY_POSTED", **ANN) == 1
    gate.sweep()
    assert (gate.get("a").state, books.credited) == (State.CREDITED, ["a"])


def test_an_entry_is_adopted_only_once_it_reads_back(gate, deliver, books):
    post_by_hand(books, amount="1")
    deliver(CREDIT)

    with pytest.raises(Refused, match="it is 1, and the gross amount"):
        gate.adopt(deposit(), State.CREDITED)
    with pytest.raises(Refused, match="only as CREDITED or REJECTED"):
        gate.adopt(deposit(), State.VOID)
    books.query("UPDATE postings SET amount = '7351.25'")

    case = gate.adopt(deposit(), State.CREDITED)
    assert standing(case) == "CREDITED NONE ADOPTED"
    assert gate.adopt(deposit(), State.CREDITED) == case
    assert (books.credited, list(gate.reconcile(books.postings))) == (["a"], [])


def test_an_entry_is_not_adopted_by_a_posted_that_gives_up_the_lock(make_gate, deliver, books):
    def posted(db, deposit):
        entries = books.posted(db, deposit)
        books.driver(db).rollback()
        return entries

    post_by_hand(books)
    case = deliver(CREDIT)
    gate = make_gate(posted=posted)

    with pytest.raises(Exception, match=r"(?i)savepoint"):
        gate.adopt(deposit(), State.CREDITED)
    assert gate.get("a") == case


def test_a_rejection_is_not_routed_over_an_entry(gate, deliver, books):
    post_by_hand(books)

    case = deliver(REJECT)

    assert (standing(case), case.due_at) == ("REJECTED ROUTE ALREADY_POSTED", None)
    assert books.routed == []
    with pytest.raises(Refused, match="only as REJECTED"):
        gate.adopt(deposit(), State.CREDITED)

    books.query("DELETE FROM postings")
    gate.requeue("a", **ANN)
    gate.sweep()
    assert (gate.get("a").next_step, books.routed) == ("NONE", [("a", "quarantine")])


def test_a_release_that_meets_an_entry_parks_the_case_and_raises(gate, deliver, books):
    deliver(REVIEW)
    post_by_hand(books)

    with pytest.raises(Refused, match="nothing was credited, and it now waits as ALREADY_POSTED"):
        by_two(gate.release)
    assert (standing(gate.get("a")), books.credited) == (ALREADY_POSTED, ["a"])

    books.query("DELETE FROM postings")
    gate.requeue("a", **ANN)
    gate.sweep()
    assert (standing(gate.get("a")), books.postings) == ("HELD REVIEW RISK", [])


def test_an_entry_under_a_void_twin_stops_its_correction(gate, deliver, books):
    deliver(400, "a", **TRANSFER)
    post_by_hand(books, "a")
    gate.void("a", **ANN)
    deliver(CREDIT, "b", **TRANSFER)
    by_two(gate.rescreen, "b")

    gate.sweep()

    assert (standing(gate.get("b")), books.credited) == (ALREADY_POSTED, ["a"])
    assert gate.history("b")[-1].record == {"posted_under": "a"}
