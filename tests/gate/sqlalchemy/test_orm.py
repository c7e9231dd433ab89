"""Callbacks that use the ORM. A case is credited only if its posting was written."""

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker

from foreshock.gate import ReadBackFailed
from tests.gate.service import ANN, BOB, FAILED, REJECT, REVIEW, UnhurriedGate, deposit, standing
from tests.gate.suite.test_callers import DriverError


class Base(DeclarativeBase):
    pass


class Entry(Base):
    """The indexer writes each row when it sees the transfer, or else `credit` does."""

    __tablename__ = "entries"
    id: Mapped[int] = mapped_column(primary_key=True)
    ref: Mapped[str | None]
    amount: Mapped[str] = mapped_column(default="7351.25")


@pytest.fixture
def make_gate(books, service):
    def make(credit, route=None):
        return UnhurriedGate(service, books.store, credit=credit, posted=posted, route=route)

    Base.metadata.create_all(books.engine)
    books.query("INSERT INTO entries VALUES (1, NULL, '7351.25')")
    return make


def posted(db, deposit):
    with Session(db) as session:
        return session.scalars(sa.select(Entry.amount).filter_by(ref=deposit.deposit_ref)).all()


def booked(books):
    return [ref for (ref,) in books.query("SELECT ref FROM entries WHERE ref IS NOT NULL")]


def add(session, ref):
    session.add(Entry(id=2, ref=ref))


def change(session, ref):
    session.get(Entry, 1).ref = ref


def update(session, ref):
    session.execute(sa.update(Entry).values(ref=ref))


def raw_sql(session, ref):
    session.execute(sa.text("UPDATE entries SET ref = :ref"), {"ref": ref})


def add_or_else_change(session, ref):
    with pytest.raises(sa.exc.IntegrityError), session.begin_nested():
        session.add(Entry(id=1, ref=ref))
    update(session, ref)


def left_open(db, work):
    work(Session(bind=db))


def closed(db, work):
    with sessionmaker(db.engine)(bind=db) as session:
        work(session)


def closed_elsewhere(db, work):
    with Session(db.engine) as session:
        work(session)


def savepoint_rolled_back(db, work):
    with Session(db, join_transaction_mode="create_savepoint") as session:
        work(session)
        session.flush()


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


def callback(use, work):
    return lambda db, deposit, *_: use(db, lambda session: work(session, deposit.deposit_ref))


def test_work_that_a_session_never_wrote_is_no_credit(make_gate, books):
    for use in (left_open, closed, closed_elsewhere, savepoint_rolled_back):
        for work in (add, change):
            ref = f"{use.__name__} {work.__name__}"
            gate = make_gate(callback(use, work))

            assert standing(gate.handle(deposit(ref))) == FAILED, ref
            assert gate.history(ref)[-1].record["error"] == "ReadBackFailed"
    assert booked(books) == []


def test_work_that_a_session_wrote_is_a_credit(make_gate, books):
    for use in (flushed, committed, begun):
        for work in (add, change, update, add_or_else_change):
            ref = f"{use.__name__} {work.__name__}"

            assert make_gate(callback(use, work)).handle(deposit(ref)).state == "CREDITED", ref
            assert booked(books) == [ref]
            books.query("DELETE FROM entries WHERE id > 1")
            books.query("UPDATE entries SET ref = NULL")


def test_a_callback_may_read_through_the_applications_own_session(make_gate, books):
    def credit(db, deposit):
        assert own.get(Entry, 1).ref is None
        callback(begun, change)(db, deposit)

    with Session(books.engine, autoflush=False) as own:
        add(own, "the caller's own work")
        assert make_gate(credit).handle(deposit()).state == "CREDITED"
        own.commit()
    assert sorted(booked(books)) == ["a", "the caller's own work"]


def test_a_route_and_a_release_are_read_back_too(make_gate, service):
    gate = make_gate(credit=callback(closed, add), route=callback(closed, add))
    service.answers = {"a": REVIEW, "b": REJECT}
    gate.handle(deposit())
    gate.release("a", **ANN)

    with pytest.raises(ReadBackFailed, match="found 0 entries"):
        gate.release("a", **BOB)
    assert standing(gate.handle(deposit("b"))) == "REJECTED ROUTE RISK"


@pytest.mark.parametrize("work", [update, raw_sql])
def test_the_applications_own_session_cannot_take_the_posting(make_gate, books, work):
    with Session(books.engine) as own:
        gate = make_gate(lambda db, deposit: work(own, "a"))

        assert standing(gate.handle(deposit())) == FAILED
        assert gate.history("a")[-1].record["error"] == "RuntimeError"
        own.commit()
        assert booked(books) == []
        work(own, "b")  # Outside a callback, it works as ever.
        own.commit()
    assert booked(books) == ["b"]


@pytest.mark.parametrize("where", ["already in use", "on a second engine"])
def test_a_posting_that_waits_in_another_session_is_no_credit(make_gate, books, where):
    engine = sa.create_engine(books.engine.url) if "second" in where else books.engine
    with Session(engine) as own:
        entry = own.get(Entry, 1)
        gate = make_gate(lambda db, deposit: setattr(entry, "ref", "a"))

        assert (standing(gate.handle(deposit())), booked(books)) == (FAILED, [])

        own.commit()  # Its owner may yet post it.
    engine.dispose()
    gate.sweep(early=True)
    assert (gate.get("a").cause, booked(books)) == ("ALREADY_POSTED", ["a"])


@pytest.mark.parametrize("use", [flushed, committed, begun])
@pytest.mark.parametrize("error", ["a lock timeout", "a duplicate key"])
def test_a_notice_whose_flush_fails_does_not_end_the_transaction_of_a_stop(
    make_gate, books, service, use, error
):
    def work(session):
        tries.append(len(writes))
        session.add(Entry(id=2, ref="the notice"))
        session.flush()
        if len(tries) == 1:
            session.add(Entry(id=1))

    def count(mode):
        writes.append(mode)
        return transaction(mode)

    def as_a_lock_timeout(context):
        if error == "a lock timeout":
            raise DriverError("55P03")

    tries, writes, transaction = [], [], books.store.transaction
    service.answer = REVIEW
    make_gate(books.credit).handle(deposit())
    sa.event.listen(books.engine, "handle_error", as_a_lock_timeout)
    books.store.transaction = count
    gate = UnhurriedGate(
        service, books.store, **books.callbacks, on_change=lambda db, case: use(db, work)
    )

    gate.void("a", **ANN)

    assert set(tries) == {len(writes)}
    failures = [
        each.record["error"] for each in gate.history("a") if each.kind == "callback_failed"
    ]
    expected = (["the notice"], []) if error == "a lock timeout" else ([], ["IntegrityError"])
    assert (booked(books), failures) == expected
    assert gate.get("a").state == "VOID"


@pytest.mark.parametrize("is_a_typo", [False, True])
def test_a_result_that_a_failed_notice_left_unread_stops_no_rejection(books, service, is_a_typo):
    def on_change(db, case):
        result = db.execute(sa.insert(Entry).values(ref="notice").returning(Entry.id))
        raise KeyError(result.inserted_id if is_a_typo else "a bug")

    Base.metadata.create_all(books.engine)
    gate = UnhurriedGate(service, books.store, **books.callbacks, on_change=on_change)
    service.answers["a"] = 503
    UnhurriedGate(service, books.store, **books.callbacks).handle(deposit())

    assert gate.reject("a", pool="refunds", **ANN).state == "REJECTED"
    assert booked(books) == []


def test_a_notice_that_fails_does_not_close_the_generator_that_its_error_came_from(books, service):
    def reporting():
        while True:
            try:
                raise ConnectionError("one blip")
            except ConnectionError as error:
                yield error

    def on_change(db, case):
        raise next(worker)

    worker = reporting()
    UnhurriedGate(service, books.store, **books.callbacks, on_change=on_change).handle(deposit())

    assert isinstance(next(worker), ConnectionError)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # The refusal.
def test_the_cleanup_of_a_failed_credit_cannot_commit_its_posting(make_gate, books):
    def unit_of_work(db):
        try:
            yield
        finally:
            db.commit()

    def credit(db, deposit):
        work = unit_of_work(db)
        next(work)
        db.execute(sa.update(Entry).values(ref="a"))
        raise KeyError("a bug")

    assert (standing(make_gate(credit).handle(deposit())), booked(books)) == (FAILED, [])
