"""What only Django's transactions can get wrong. `suite/` has the rest."""

import random

import django.test
import pytest
from django.db import IntegrityError, connections, transaction

from foreshock.gate import Gate
from foreshock.gate.django import DjangoStore
from foreshock.gate.django.models import Case
from tests.gate.django.books import books_at
from tests.gate.django.project.models import Officer
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    FAILED,
    REJECT,
    REVIEW,
    Service,
    deposit,
    kinds,
    standing,
)


def test_under_atomic_requests_a_view_is_told_how_to_opt_out(gate, books, service, alias):
    browser = django.test.Client()
    with pytest.raises(RuntimeError, match=rf"non_atomic_requests\(using='{alias}'\)"):
        browser.post("/webhook/")
    assert (gate.get("a"), service.requests) == (None, [])

    assert browser.post("/exempt/").content == b"CREDITED"
    assert books.credited == ["a"]


def test_inside_atomic_the_gate_reads_but_writes_only_on_commit(gate, books, alias):
    with transaction.atomic(alias):
        with pytest.raises(RuntimeError, match="outside atomic"):
            gate.handle(deposit())
        transaction.on_commit(lambda: gate.handle(deposit()), alias)
        assert list(gate.holds()) == []
        if books.is_postgres:
            assert books.query("SHOW enable_sort") == [("on",)]

    assert books.credited == ["a"]


def test_with_autocommit_turned_off_nothing_is_screened(gate, service, alias):
    transaction.set_autocommit(False, alias)
    try:
        with pytest.raises(RuntimeError, match="must commit its own work"):
            gate.handle(deposit())
    finally:
        transaction.rollback(alias)
        transaction.set_autocommit(True, alias)
    assert service.requests == []


def test_a_forgotten_migration_is_named(database_url, django_db_blocker, service):
    with django_db_blocker.unblock(), books_at(database_url) as books:
        gate = Gate(service, books.store, **books.callbacks)
        for call in (gate.summary, lambda: gate.handle(deposit())):
            with pytest.raises(RuntimeError, match=r"Run: manage\.py migrate --database other"):
                call()


def swallow_an_error(db):
    with pytest.raises(IntegrityError):
        Case.objects.using(db).create()


@pytest.mark.parametrize(
    "spoil",
    [
        swallow_an_error,
        transaction.commit,
        transaction.rollback,
        lambda db: transaction.set_rollback(True, db),
        lambda db: connections[db].close(),
    ],
)
def test_a_callback_that_spoils_the_transaction_posts_nothing(make_gate, books, spoil):
    def credit(db, deposit):
        books.credit(db, deposit)
        spoil(db)

    assert standing(make_gate(credit=credit).handle(deposit())) == FAILED
    assert books.credited == []


def test_a_callback_may_catch_an_error_around_an_atomic_block_of_its_own(make_gate, books):
    def credit(db, deposit):
        with pytest.raises(IntegrityError), transaction.atomic(db):
            Case.objects.using(db).create()
        books.credit(db, deposit)

    assert make_gate(credit=credit).handle(deposit()).state == "CREDITED"
    assert books.credited == ["a"]


def test_an_on_commit_hook_that_fails_does_not_pass_for_a_failed_credit(
    make_gate, books, service, caplog
):
    def notify():
        raise ConnectionError(f"no broker for {deposit().amount}")

    def credit(db, deposit):
        books.credit(db, deposit)
        transaction.on_commit(notify, db)

    gate = make_gate(credit=credit)
    assert gate.handle(deposit()).state == "CREDITED"
    service.answer = REVIEW
    gate.handle(deposit("b"))
    gate.release("b", **ANN)
    assert gate.release("b", **BOB).state == "CREDITED"

    assert (books.credited, kinds(gate)) == (["a", "b"], ["decision"])
    assert caplog.text.count("an on_commit() hook raised ConnectionError") == 2
    assert "7351" not in caplog.text


def test_a_queryset_is_read_back_but_not_from_its_cache(make_gate, books, alias):
    def credit(db, deposit):
        Officer.objects.using(db).create(email=deposit.amount)

    amounts = Officer.objects.using(alias).filter(email="7351.25").values_list("email", flat=True)
    cached = make_gate(credit=credit, posted=lambda db, deposit: amounts)
    fresh = make_gate(credit=credit, posted=lambda db, deposit: amounts.all())

    assert standing(cached.handle(deposit())) == FAILED
    assert "ran no statement on db" in cached.history("a")[-1].record["detail"]
    fresh.sweep(early=True)
    assert fresh.get("a").state == "CREDITED"
    assert books.query("DELETE FROM project_officer RETURNING email") == [("7351.25",)]


def test_a_callback_may_read_through_another_alias_but_not_write(
    make_gate, books, open_books, tmp_path
):
    other = open_books(f"sqlite:///{tmp_path}/other.db")

    def reading(db, deposit):
        assert other.postings == []
        books.credit(db, deposit)

    def writing(db, deposit):
        books.credit(db, deposit)
        other.credit(other.store.using, deposit)

    assert standing(make_gate(credit=writing).handle(deposit("a"))) == FAILED
    assert make_gate(credit=reading).handle(deposit("b")).state == "CREDITED"
    assert (books.credited, other.credited) == (["b"], [])


def test_a_task_that_a_notice_queues_runs_only_after_its_own_commit(make_gate, books, service):
    sent = []

    def on_change(db, case):
        transaction.on_commit(lambda: sent.append(gate.get(case.deposit.deposit_ref).state), db)
        if case.state == "REJECTED":
            raise OSError

    gate = make_gate(on_change=on_change)
    service.answers["b"] = REJECT

    assert [gate.handle(deposit(ref)).state for ref in "ab"] == ["CREDITED", "REJECTED"]
    assert sent == ["CREDITED"]


@pytest.mark.parametrize("alias", ["postgres"], indirect=True)
def test_a_callback_keeps_the_isolation_level_and_other_writes_read_committed(books):
    books.query("SET default_transaction_isolation = 'serializable'")
    levels = []
    for mode in ("write", "callback"):
        with books.store.transaction(mode):
            levels += books.query("SHOW transaction_isolation")[0]
    books.query("RESET default_transaction_isolation")
    assert levels == ["read committed", "serializable"]


def test_an_answer_too_long_for_an_index_is_still_held(deliver):
    noise = "".join(map(chr, random.Random(1).choices(range(0x10000, 0x20000), k=3000)))
    case = deliver({"verdict": "HOLD", "risk_level": noise, "reason_codes": [noise]})
    assert (case.state, case.next_step) == ("HELD", "REVIEW")


class TestAUsersOrdinaryTestCase(django.test.TestCase):
    databases = "__all__"

    def test_it_can_handle_and_sweep(self):
        def credit(db, deposit):
            Officer.objects.using(db).create(email=deposit.deposit_ref)

        def posted(db, deposit):
            officers = Officer.objects.using(db).filter(email=deposit.deposit_ref)
            return [deposit.amount for _ in officers]

        for alias in connections:
            with Service() as service:
                gate = Gate(
                    service.client, DjangoStore(alias), credit=credit, posted=posted, route=None
                )
                service.answer = 503
                assert standing(gate.handle(deposit())) == "HELD RETRY SERVER_ERROR"
                service.answer = CREDIT
                assert gate.sweep(early=True) == 1
            assert Officer.objects.using(alias).get().email == "a"
