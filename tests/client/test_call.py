"""A deposit gets only the answer that was given for it."""

import pytest

from foreshock import Client, Deposit
from foreshock.invocations import Caller
from tests.client.calls import CREDITED, REJECTED, deposits, rows
from tests.client.service import Service, anonymous, echoing
from tests.support import KEY, eventually, row
from tests.support.wire import response, tls_pair


def with_a_copy(answer, early):
    """Follow a CREDIT with `early` bytes of a copy. The rest follows the next request."""
    owed = {}

    def answer_twice(request):
        reply = answer(request)
        if request.reused:
            return owed.pop(request.connection, b"") + reply
        owed[request.connection] = reply[early:]
        return reply + reply[:early]

    return answer_twice


@pytest.mark.parametrize("early", [0, 9, 45, 10_000], ids="{} bytes early".format)
@pytest.mark.parametrize("answer", [anonymous, echoing])
@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_a_copy_of_a_credit_does_not_answer_the_next_deposit(either_client, secure, answer, early):
    tls, trust = tls_pair() if secure else (None, None)
    with Service(with_a_copy(answer, early), tls) as service:
        with either_client(service.url, KEY, ssl_context=trust, max_attempts=1) as client:
            assert row(client.decide(Deposit("good"))) == CREDITED
            assert row(client.decide(Deposit("bad"))) == REJECTED


@pytest.mark.parametrize("name", [{}, {"deposit_ref": None}], ids=["absent", "null"])
@pytest.mark.parametrize("first", [200, 400, 503])
def test_an_unnamed_credit_never_counts_on_a_reused_connection(service, first, name):
    def answer(request):
        if request.reused:
            return response({"verdict": "CREDIT", **name})
        if request.ref == "first" and first != 200:
            return response({}, first)
        return echoing(request)

    service.answer = answer
    with Client(service.url, KEY, max_attempts=1) as client:
        assert client.decide(Deposit("first")).status_code == first
        assert row(client.decide(Deposit("bad"))) == REJECTED


@pytest.mark.parametrize("between", [0, 1, 20], ids="{} deposits between".format)
@pytest.mark.parametrize(
    ("amount", "round"), [("1", 1), ("9000", 0)], ids=["another round", "another amount"]
)
def test_an_old_credit_does_not_answer_a_new_question_about_its_deposit(
    service, amount, round, between
):
    def answer(request):
        first, *later = service.sent(request.ref)
        if not later:
            return echoing(request)
        copy = echoing(first) if request.connection == first.connection else b""
        return copy + response({"verdict": "REJECT", "deposit_ref": request.ref})

    service.answer = answer
    with Client(service.url, KEY, max_attempts=1) as client:
        earlier = [Deposit("dep", amount="1"), *deposits(between)]
        assert set(rows(map(client.decide, earlier))) == {CREDITED}
        assert row(client.decide(Deposit("dep", amount=amount), round=round)) == REJECTED


def test_a_service_that_echoes_needs_one_connection(service, either_client):
    with either_client(service.url, KEY) as client:
        assert rows(map(client.decide, deposits(5))) == [CREDITED] * 5

    assert service.accepted == 1


def test_a_connection_is_closed_after_a_200_that_names_no_deposit(service, either_client):
    service.answer = anonymous
    with either_client(service.url, KEY) as client:
        decisions = list(map(client.decide, deposits(5)))
        eventually(lambda: not service.open, seconds=10)

    assert [(row(decision), decision.attempts) for decision in decisions] == [(CREDITED, 1)] * 5
    assert service.accepted == 5


def test_the_invocation_caller_never_reuses_a_connection(service):
    service.answer = lambda request: response({"status": "ok"}, 400 if request.body else 200)
    with Caller(service.url, KEY) as caller:
        for n in range(2):
            caller.live()
            caller.invoke("/v1/query", {}, invocation_id=f"inv-{n}")

    assert [request.reused for request in service.requests] == [False] * 4
