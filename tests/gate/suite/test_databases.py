"""PostgreSQL as applications really set it up."""

from functools import partial

import pytest
import sqlalchemy as sa

from foreshock import InvalidDeposit
from tests.gate.service import REVIEW, UnhurriedGate, deposit
from tests.support.postgres import sql


def set_default(url, setting):
    sql(url, f"ALTER DATABASE {sa.make_url(url).database} SET {setting}")


@pytest.mark.slow
def test_a_crash_loses_no_acknowledged_deposit_though_commits_are_asynchronous(
    open_books, postgres_cluster, service
):
    url = postgres_cluster.url
    books = open_books(url)
    set_default(url, "synchronous_commit = off")
    sql(url, "ALTER SYSTEM SET wal_writer_delay = '10s'")  # So that a crash always finds a gap.
    books.leave_thread()
    postgres_cluster.restart()
    gate = UnhurriedGate(service, books.store, **books.callbacks)
    refs = [f"{number:02}" for number in range(90)]
    service.answers = dict.fromkeys(refs[::2], REVIEW)
    acknowledged = []

    for start in (0, 30, 60):
        acknowledged += [gate.handle(deposit(ref)) for ref in refs[start : start + 30]]
        books.leave_thread()
        postgres_cluster.restart(crash=True)

    assert [gate.get(ref) for ref in refs] == acknowledged
    assert books.credited == refs[1::2]


@pytest.mark.parametrize(("theirs", "ours"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_only_the_gates_own_commits_are_made_synchronous(
    open_books, postgres_url, service, theirs, ours
):
    set_default(postgres_url, f"synchronous_commit = {theirs}")
    books, seen = open_books(postgres_url), []

    def credit(db, deposit):
        seen.extend(books.execute(db, "SHOW synchronous_commit")[0])
        books.credit(db, deposit)

    UnhurriedGate(service, books.store, credit=credit, posted=books.posted, route=None).handle(
        deposit()
    )

    assert (seen, books.query("SHOW synchronous_commit")) == ([ours], [(theirs,)])


def test_text_that_the_database_cannot_hold_is_no_fault_of_the_deposit(
    postgres_url, open_books, service, request
):
    url = sa.make_url(postgres_url)
    name = f"{url.database}_latin1"
    sql(url, f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    request.addfinalizer(partial(sql, url, f"DROP DATABASE {name} WITH (FORCE)"))
    books = open_books(url.set(database=name).render_as_string(hide_password=False))
    gate = UnhurriedGate(service, books.store, **books.callbacks)

    for handle in (gate.handle, lambda each: gate.handle_many([deposit("b"), each])):
        with pytest.raises(RuntimeError, match=r"encoding of the database .* use UTF8") as raised:
            handle(deposit(memo="充值"))
        assert not isinstance(raised.value, InvalidDeposit | ValueError)

    gate.handle(deposit("c", memo="café"))
    assert books.credited == ["c"]


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
@pytest.mark.parametrize("count", [64, pytest.param(304, marks=pytest.mark.slow)])
def test_clean_deposits_on_threads_are_all_credited_at_any_isolation_level(
    open_books, postgres_url, service, level, count
):
    set_default(postgres_url, f"default_transaction_isolation = '{level}'")
    books = open_books(postgres_url)
    gate = UnhurriedGate(service, books.store, **books.callbacks)
    refs = [f"{number:03}" for number in range(count)]

    def work(share):
        return {gate.handle(deposit(ref, tx_hash=ref)).cause for ref in share}

    causes = books.at_once(*[partial(work, refs[start::16]) for start in range(16)])

    assert causes == [{None}] * 16
    assert books.credited == refs
