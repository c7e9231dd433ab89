"""`on_change` hears of each change once, and can never stop one."""

from functools import partial

import pytest

from foreshock.gate import ConflictingDeposit, State
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DEGRADED,
    DUPLICATE,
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


class Outbox:
    """Its key refuses a second notice of one version, and only a commit checks its customer."""

    def __init__(self, books):
        self.books = books
        self.unknown = set()  # Refs whose notice names a customer that doesn't exist.
        books.query("CREATE TABLE customers (id INTEGER PRIMARY KEY)")
        books.query("""
            CREATE TABLE outbox (
                ref TEXT, version INTEGER, standing TEXT,
                customer INTEGER REFERENCES customers DEFERRABLE INITIALLY DEFERRED,
                PRIMARY KEY (ref, version)
            )
        """)

    def write(self, db, case):
        ref = case.deposit.deposit_ref
        values = ref, case.version, standing(case), 1 if ref in self.unknown else None
        self.books.execute(db, "INSERT INTO outbox VALUES (%s, %s, %s, %s)", values)

    def of(self, ref="a"):
        sql = f"SELECT standing FROM outbox WHERE ref = '{ref}' ORDER BY version"
        return [each for (each,) in self.books.query(sql)]


@pytest.fixture
def outbox(books):
    yield Outbox(books)
    books.query("DROP TABLE outbox")


@pytest.fixture
def make_gate(books, service, outbox):
    def make(**options):
        callbacks = books.callbacks | {"on_change": outbox.write}
        return UnhurriedGate(service, books.store, **callbacks | options)

    return make


def test_each_first_result_is_one_notice(gate, deliver, outbox):
    results = [
        (CREDIT, "CREDITED NONE None"),
        (REJECT, "REJECTED ROUTE RISK"),
        (REVIEW, "HELD REVIEW RISK"),
        (DEGRADED, "HELD REDECIDE LIST_STALE"),
        (503, "HELD RETRY SERVER_ERROR"),
        (400, "HELD ALERT HTTP_400"),
    ]
    for number, (answer, expected) in enumerate(results):
        for _ in range(2):
            deliver(answer, str(number))

        assert outbox.of(str(number)) == [expected]


def test_a_hold_is_heard_of_again_only_when_it_needs_people_or_ends(gate, deliver, service, outbox):
    deliver(503)
    for service.answer in (503, 408, DEGRADED, 401, 401):
        gate.sweep(early=True)
    gate.requeue("a", **ANN)
    service.answer = REVIEW
    gate.sweep()
    gate.release("a", **ANN)
    gate.note("a", **ANN)
    gate.withdraw("a", **ANN)
    by_two(gate.rescreen)
    gate.sweep()
    case = by_two(gate.release)

    assert outbox.of() == [
        "HELD RETRY SERVER_ERROR",
        "HELD ALERT HTTP_401",
        "HELD REVIEW RISK",
        "HELD REVIEW RISK",
        "CREDITED NONE RISK",
    ]
    assert outbox.books.query("SELECT max(version) FROM outbox") == [(case.version,)]
    assert "callback_failed" not in kinds(gate)


def test_duplicates_conflicts_voids_and_redeliveries_are_heard_of(gate, deliver, outbox):
    for ref in "ab":
        deliver(503, ref, **TRANSFER)
    with pytest.raises(ConflictingDeposit):
        gate.handle(deposit(**TRANSFER, amount="1"))
    gate.void("a", **ANN)
    gate.handle(deposit(**TRANSFER))
    by_two(gate.reject, pool="refunds")

    assert outbox.of("b") == [DUPLICATE]
    assert outbox.of("a") == [
        "HELD RETRY SERVER_ERROR",
        "HELD REVIEW CONFLICT",
        "VOID NONE CONFLICT",
        "HELD REVIEW REDELIVERED",
        "REJECTED ROUTE REDELIVERED",
    ]


def test_adoption_and_bulk_actions_send_no_notice(make_gate, gate, books, outbox):
    for state in State:
        gate.adopt(deposit(state.value), state)
    gate.sweep()
    quiet = make_gate(on_change=None, credit=failing(books.credit))
    quiet.handle(deposit("c"))

    assert gate.requeue(cause="CALLBACK_FAILED", **ANN) == 1
    assert [gate.rescreen(cause="ADOPTED", **person) for person in (ANN, BOB)] == [1, 1]
    assert books.query("SELECT * FROM outbox") == []


def test_a_notice_runs_after_the_credit_and_commits_with_it(make_gate, books):
    seen = []

    def on_change(db, case):
        seen.append((case, books.posted(db, case.deposit)))
        raise KeyboardInterrupt

    gate = make_gate(on_change=on_change)
    with pytest.raises(KeyboardInterrupt):
        gate.handle(deposit())

    assert [(case.state, entries) for case, entries in seen] == [(State.CREDITED, ["7351.25"])]
    assert (gate.get("a").state, books.postings) == (State.HELD, [])


@pytest.mark.parametrize("fault", ["raises", "fails the commit", "rolls back", "calls the gate"])
def test_a_notice_that_fails_is_lost_and_the_change_is_not(
    make_gate, service, books, outbox, caplog, fault
):
    def on_change(db, case):
        outbox.write(db, case)
        if fault == "raises":
            raise OSError(f"no broker for {case.deposit.amount}")
        if fault == "rolls back":
            books.driver(db).rollback()
        if fault == "calls the gate":
            gate.note("a", **ANN)

    outbox.unknown = set("abc") if fault == "fails the commit" else set()
    service.answers = {"b": REJECT, "c": REVIEW}
    gate = make_gate(on_change=on_change)

    cases = [gate.handle(deposit(ref)) for ref in "ab"]
    gate.handle(deposit("c"))
    cases.append(by_two(gate.release, "c"))

    assert [case.state for case in cases] == ["CREDITED", "REJECTED", "CREDITED"]
    assert cases == [gate.get(ref) for ref in "abc"]
    assert (books.credited, books.routed) == (["a", "c"], [("b", "quarantine")])
    assert books.query("SELECT * FROM outbox") == []
    assert kinds(gate) == ["decision", "callback_failed"]
    assert gate.history("a")[-1].record["callback"] == "on_change"
    assert (caplog.text.count("on_change failed"), "7351" in caplog.text) == (4, False)


@pytest.mark.parametrize("sql", ["INSERT INTO postings VALUES ('a', '1')", "DELETE FROM postings"])
def test_a_notice_that_alters_the_credit_is_lost(make_gate, books, sql):
    gate = make_gate(on_change=lambda db, case: books.execute(db, sql))

    assert (gate.handle(deposit()).state, books.postings) == (State.CREDITED, [("a", "7351.25")])
    failure = gate.history("a")[-1].record
    assert (failure["callback"], failure["error"]) == ("on_change", "ReadBackFailed")


def test_a_notice_that_commits_the_credit_by_itself_leads_to_no_second_one(make_gate, books):
    def on_change(db, case):
        if case.state is State.CREDITED:
            books.driver(db).commit()

    case = make_gate(on_change=on_change).handle(deposit())

    assert (standing(case), books.credited) == ("HELD ALERT ALREADY_POSTED", ["a"])


def test_a_credit_that_fails_the_commit_costs_no_notice(make_gate, books, outbox, caplog):
    def credit(db, deposit):
        books.credit(db, deposit)
        books.execute(db, "INSERT INTO outbox VALUES ('orphan', 0, '', 1)")

    gate = make_gate(credit=credit)

    assert (standing(gate.handle(deposit())), outbox.of()) == (FAILED, [FAILED])
    assert kinds(gate) == ["unposted_decision", "callback_failed"]
    assert "on_change" not in caplog.text


def test_a_credit_and_its_notice_may_both_fail(make_gate, books, outbox):
    outbox.unknown = {"a"}
    gate = make_gate(credit=failing(books.credit))

    assert (standing(gate.handle(deposit())), books.postings) == (FAILED, [])
    assert [event.record.get("callback") for event in gate.history("a")[1:]] == [
        "credit",
        "on_change",
    ]


@pytest.mark.parametrize("fault", ["raises", "fails the commit"])
def test_in_a_block_a_notice_that_fails_costs_no_other(make_gate, outbox, fault):
    def on_change(db, case):
        outbox.write(db, case)
        if fault == "raises" and case.deposit.deposit_ref in outbox.unknown:
            raise OSError

    outbox.unknown = {"c", "e"}
    gate = make_gate(on_change=on_change)

    cases = gate.handle_many(deposit(ref, **TRANSFER) for ref in "abcdef")

    assert [standing(case) for case in cases] == ["CREDITED NONE None", *[DUPLICATE] * 5]
    assert [ref for ref in "abcdef" if outbox.of(ref)] == list("abdf")
    assert [ref for ref in "abcdef" if "callback_failed" in kinds(gate, ref)] == list("ce")


def test_a_hold_that_a_block_never_sent_is_heard_of_once(gate, service, outbox, monkeypatch):
    monkeypatch.setattr("foreshock.gate._work.threads.MAX_CALLS", 1)
    service.answer = 401
    gate.handle_many(map(deposit, "ab"))
    service.answer = 503

    assert gate.sweep() == 1
    assert (outbox.of("a"), outbox.of("b")) == (["HELD ALERT HTTP_401"], ["HELD RETRY UNDECIDED"])


def test_forty_threads_send_each_notice_once(open_books, postgres_url, service):
    books = open_books(postgres_url)
    outbox = Outbox(books)
    gate = UnhurriedGate(service, books.store, **books.callbacks, on_change=outbox.write)
    refs = [str(number) for number in range(10)]
    service.answer = 503

    def release(ref, operator):
        return gate.release(ref, operator=operator, reason="checked")

    books.at_once(*[partial(gate.handle, deposit(ref)) for ref in refs * 4])
    service.answer = REVIEW
    books.pass_time(60)
    books.at_once(*[partial(gate.sweep, per_second=1000)] * 40)
    books.at_once(*[partial(release, ref, name) for ref in refs for name in "wxyz"])

    for ref in refs:
        assert outbox.of(ref) == [
            "HELD RETRY SERVER_ERROR",
            "HELD REVIEW RISK",
            "CREDITED NONE RISK",
        ]
        assert "callback_failed" not in kinds(gate, ref)
    assert books.credited == refs
