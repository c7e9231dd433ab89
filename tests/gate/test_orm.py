"""Callbacks that use the ORM. A case is credited only if its posting was written."""

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker

from tests.gate.service import ANN, BOB, REJECT, REVIEW, deposit, standing


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"
    id: Mapped[int] = mapped_column(primary_key=True)
    balance: Mapped[int]


@pytest.fixture(autouse=True)
def accounts(books):
    Base.metadata.create_all(books.engine)
    books.query("INSERT INTO accounts VALUES (1, 0)")


def total(books):
    return books.query("SELECT sum(balance) FROM accounts")[0][0]


def add(session):
    session.add(Account(id=2, balance=5))


def change(session):
    session.get(Account, 1).balance += 5


def update(session):
    session.execute(sa.update(Account).values(balance=5))


def add_and_then_change(session):
    session.add(Account(id=2, balance=2))
    session.get(Account, 1).balance += 3  # This query flushes what was added.


def add_or_else_change(session):
    with pytest.raises(sa.exc.IntegrityError), session.begin_nested():
        session.add(Account(id=1, balance=5))
    update(session)


def think_again(session):
    session.add(mistake := Account(id=3, balance=1))
    session.expunge(mistake)
    add(session)


def left_open(db, work):
    work(Session(bind=db))


def closed(db, work):
    with sessionmaker(db.engine)(bind=db) as session:
        work(session)


def closed_elsewhere(db, work):
    with Session(db.engine) as session:
        work(session)


def flushed(db, work):
    with Session(db) as session:
        work(session)
        session.flush()


def committed(db, work):
    session = Session(db)
    work(session)
    session.commit()


def begun(db, work):
    with Session(db) as session, session.begin():
        work(session)


def test_work_that_a_session_never_wrote_is_no_credit(make_gate, books):
    for use in (left_open, closed):
        for work in (add, change, add_and_then_change):
            ref = f"{use.__name__} {work.__name__}"
            gate = make_gate(credit=lambda db, _, use=use, work=work: use(db, work))

            assert standing(gate.handle(deposit(ref))) == "HELD ALERT CALLBACK_FAILED", ref
            assert gate.history(ref)[-1].record["error"] == "UnflushedSession"
    gate = make_gate(credit=lambda db, _: closed_elsewhere(db, change))
    assert (gate.handle(deposit()).cause, total(books)) == ("CALLBACK_FAILED", 0)


def test_work_that_a_session_wrote_is_a_credit(make_gate, books):
    for use in (flushed, committed, begun):
        for work in (add, change, add_and_then_change, add_or_else_change, think_again):
            ref = f"{use.__name__} {work.__name__}"
            gate = make_gate(credit=lambda db, _, use=use, work=work: use(db, work))

            assert (gate.handle(deposit(ref)).state, total(books)) == ("CREDITED", 5), ref
            books.query("DELETE FROM accounts WHERE id > 1")
            books.query("UPDATE accounts SET balance = 0")


def test_a_session_that_changes_nothing_needs_no_flush(make_gate, books):
    def credit(db, deposit):
        with Session(db) as session, Session() as unbound:
            account = session.get(Account, 1)
            account.balance += 0
            add(unbound)
        books.credit(db, deposit)

    assert make_gate(credit=credit).handle(deposit()).state == "CREDITED"


def test_a_callback_may_read_through_the_applications_own_session(make_gate, books):
    def credit(db, deposit):
        assert own.get(Account, 1).balance == 0
        books.credit(db, deposit)

    with Session(books.engine, autoflush=False) as own:
        add(own)  # The caller's own work, which must outlive the callback.
        assert make_gate(credit=credit).handle(deposit()).state == "CREDITED"
        own.commit()
    assert total(books) == 5


def test_a_route_and_a_release_are_guarded_too(make_gate, deliver, service):
    def forgetful(db, *rest):
        closed(db, add)

    gate = make_gate(credit=forgetful, route=forgetful)
    deliver(REVIEW)
    gate.release("a", **ANN)
    service.answer = REJECT

    with pytest.raises(RuntimeError, match=r"never written: use `with Session\(db\)"):
        gate.release("a", **BOB)
    assert standing(gate.handle(deposit("b"))) == "REJECTED ROUTE RISK"


@pytest.mark.parametrize("work", [add, change, update])
def test_the_applications_own_session_cannot_take_the_posting(make_gate, books, work):
    with Session(books.engine) as own:
        gate = make_gate(credit=lambda db, deposit: work(own))

        assert standing(gate.handle(deposit())) == "HELD ALERT CALLBACK_FAILED"
        gate.sweep(early=True)
        assert standing(gate.get("a")) == "HELD ALERT CALLBACK_FAILED"
        assert gate.history("a")[-1].record["error"] in ("RuntimeError", "UnflushedSession")
        own.commit()
        assert total(books) == 0
        add(own)  # Outside a callback, it works as ever.
        own.commit()
    assert total(books) == 5
