import functools
import inspect
import math
import pickle
from datetime import date, datetime

import pytest
import sqlalchemy as sa

import foreshock.gate
from foreshock import AsyncClient, Client, InvalidDeposit
from foreshock.gate import ConflictingDeposit, Gate, ReadBackFailed, Refused, State
from foreshock.gate.sqlalchemy import SQLAlchemyStore
from tests.gate.service import ANN, deposit
from tests.support import KEY, URL, run_python


def make(**options):
    store = SQLAlchemyStore(sa.create_engine("sqlite://"))
    callbacks = {"credit": print, "posted": print, "route": None}
    return Gate(**{"client": Client(URL, KEY), "store": store} | callbacks | options)


async def coroutine(db, deposit, pool=None):
    pass


def generator(db, deposit):
    yield


class AsyncCallable:
    async def __call__(self, db, deposit):
        pass


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"client": AsyncClient(URL, KEY)}, TypeError, "not an AsyncClient"),
        ({"client": URL}, TypeError, "client must be a Client"),
        ({"store": sa.create_engine("sqlite://")}, TypeError, "store must be a SQLAlchemyStore"),
        ({"store": SQLAlchemyStore}, TypeError, "store must be a SQLAlchemyStore"),
        ({"credit": coroutine}, TypeError, "credit must be a plain function"),
        ({"credit": functools.partial(coroutine)}, TypeError, "plain function"),
        ({"credit": AsyncCallable()}, TypeError, "plain function"),
        ({"credit": generator}, TypeError, "plain function"),
        ({"route": coroutine}, TypeError, "route must be a plain function"),
        ({"credit": None}, TypeError, r"callable as credit\(db, deposit\)"),
        ({"credit": lambda deposit: None}, TypeError, r"callable as credit\(db, deposit\)"),
        ({"route": lambda db, deposit: None}, TypeError, r"route\(db, deposit, pool\)"),
        ({"posted": None}, TypeError, r"callable as posted\(db, deposit\)"),
        ({"posted": coroutine}, TypeError, "posted must be a plain function"),
        ({"on_change": generator}, TypeError, "on_change must be a plain function"),
        ({"on_change": lambda case: None}, TypeError, r"on_change\(db, case\)"),
        ({"pools": "refunds"}, TypeError, "pools must be a list of names"),
        ({"pools": []}, ValueError, "nobody could reject"),
        ({"pools": ["refunds", " "]}, ValueError, "each of pools is blank"),
        ({"former_urls": URL}, TypeError, "former_urls must be a list of URLs"),
        ({"former_urls": ["screening.example"]}, ValueError, "must hold whole URLs"),
        ({"lease": 5}, ValueError, "longer than the client's timeout of 5 s"),
        ({"lease": math.inf}, ValueError, "at most 86,400"),
        ({"lease": "60"}, TypeError, "lease must be a number"),
        ({"approvals": 0}, ValueError, "approvals must be from 1"),
        ({"approvals": True}, TypeError, "approvals must be an int"),
        ({"max_verdict_age": math.nan}, ValueError, "max_verdict_age must be above 0"),
        ({"risk_levels": "high"}, TypeError, "a sequence of strings"),
        ({"risk_levels": {"low", "high"}}, TypeError, "from the lowest to the highest"),
        ({"risk_levels": ["low", "low"]}, ValueError, "a level twice"),
    ],
)
def test_a_gate_that_could_not_work_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        make(**options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda gate: gate.handle({"deposit_ref": "a"}), TypeError, "must be a Deposit"),
        (lambda gate: gate.get(deposit()), TypeError, "ref must be a str"),
        (lambda gate: gate.sweep(per_second=0), ValueError, "per_second must be above 0"),
        (lambda gate: gate.sweep(seconds=None), TypeError, "seconds must be a number"),
        (lambda gate: gate.adopt(deposit(), "paid"), ValueError, "one of HELD, CREDITED"),
        (lambda gate: gate.adopt(deposit(), State.HELD, round=-1), ValueError, "round must be"),
        (lambda gate: gate.requeue(cause="DNS", version=1, **ANN), ValueError, "goes with a ref"),
        (lambda gate: gate.void("a", version="1", **ANN), TypeError, "version must be an int"),
        (lambda gate: gate.rescreen(**ANN), ValueError, "either a ref or a cause"),
        (lambda gate: gate.rescreen(cause=["DNS"], **ANN), TypeError, "cause must be a str"),
        (lambda gate: gate.holds(cause=400), TypeError, "cause must be a str"),
        (lambda gate: gate.handle_many(deposit()), TypeError, "an iterable of Deposits"),
        (lambda gate: gate.handle_many([deposit(), {}]), TypeError, "each of deposits must be"),
        (lambda gate: gate.find(), ValueError, "find needs a tx_hash"),
        (lambda gate: gate.find(tx_hash="ab", customer_ref=" "), ValueError, "customer_ref is bl"),
        (lambda gate: gate.find(customer_ref=17), TypeError, "customer_ref must be a str"),
        (lambda gate: gate.events(until=date.min), TypeError, "until must be a datetime, not date"),
        (lambda gate: gate.events(since="2026"), TypeError, "since must be a datetime, not str"),
        (lambda gate: gate.holds(next_step="HELD"), ValueError, "not a valid NextStep"),
        (lambda gate: list(gate.events(since=datetime.min)), ValueError, "need a time zone"),  # noqa: DTZ901
    ],
)
def test_a_bad_argument_is_named_before_the_database_is_touched(call, error, message):
    with pytest.raises(error, match=message):
        call(make())


@pytest.mark.parametrize(("missing", "given"), [("posted", "route"), ("route", "posted")])
def test_posted_and_route_are_required(missing, given):
    with pytest.raises(TypeError, match=f"required keyword-only argument: '{missing}'"):
        Gate(Client(URL, KEY), make().store, credit=print, **{given: print})


def test_a_callback_whose_signature_cannot_be_read_is_accepted():
    with pytest.raises(ValueError, match="no signature"):
        inspect.signature(max)

    assert make(credit=max).approvals == 2


def test_the_settings_can_be_read_back():
    gate = make(approvals=3, lease=90, risk_levels=["a", "b"], pools=["p"])

    assert (gate.approvals, gate.lease, gate.risk_levels, gate.pools) == (3, 90, ("a", "b"), ("p",))


def test_the_public_names():
    visible = [name for name in vars(foreshock.gate) if name[0].isupper()]

    assert sorted(foreshock.gate.__all__) == sorted(visible)
    assert [state.value for state in State] == ["HELD", "CREDITED", "REJECTED", "VOID"]


@pytest.mark.parametrize(
    ("error", "kind", "is_final", "text"),
    [
        (Refused("void", "a", "it is final"), ValueError, False, "can't void 'a': it is final"),
        (ConflictingDeposit("it differs", deposit_ref="a"), ValueError, True, "it differs"),
        (ReadBackFailed("two entries", "1, 2"), RuntimeError, False, "two entries: 1, 2"),
    ],
)
def test_an_error_says_whether_to_deliver_again_and_can_leave_a_worker(error, kind, is_final, text):
    copy = pickle.loads(pickle.dumps(error))

    assert (isinstance(copy, kind), isinstance(copy, InvalidDeposit)) == (True, is_final)
    assert (str(copy), vars(copy)) == (text, vars(error))


def test_the_gate_and_its_commands_need_neither_sqlalchemy_nor_django():
    program = """
        import sys
        sys.modules["sqlalchemy"] = sys.modules["django"] = None
        from foreshock.cli.app import app
        app(["gate", "status", "--help"], standalone_mode=False)
        try:
            import foreshock.gate.sqlalchemy
        except ImportError as error:
            print(error)
    """
    printed = run_python(program)

    assert "--max-age" in printed
    assert "pip install '.[sqlalchemy]'" in printed
