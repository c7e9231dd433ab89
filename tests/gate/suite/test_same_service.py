"""A database has one service."""

import socket
from types import SimpleNamespace

import pytest

from foreshock import Client
from foreshock.gate import State
from tests.gate.service import ANN, BOB, REVIEW, Service, deposit, standing
from tests.support import KEY

HOST = "screening.example"


@pytest.fixture
def production(monkeypatch):
    """A service under a public name, which leads to loopback like every other name."""
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: real("127.0.0.1", *a, **k))
    with Service(HOST) as running:
        yield running


def test_a_shell_that_points_at_the_sandbox_writes_nothing(make_gate, production, service, books):
    gate, shell = make_gate(production), make_gate(service)
    production.answers = {"a": 503, "b": REVIEW}
    for ref in "ab":
        gate.handle(deposit(ref))
    gate.release("b", **ANN)
    books.pass_time(60)
    before = list(gate.holds()), list(gate.events())

    for write in (
        shell.sweep,
        lambda: shell.handle(deposit("c")),
        lambda: shell.handle_many([deposit("c")]),
        lambda: shell.adopt(deposit("c"), State.CREDITED),
        lambda: shell.release("b", **BOB),
        lambda: shell.requeue(cause="SERVER_ERROR", **ANN),
        lambda: shell.note("a", **ANN),
    ):
        with pytest.raises(RuntimeError, match=f"decisions come from {production.url}"):
            write()

    assert (list(shell.holds()), list(shell.events())) == before
    assert (books.postings, service.requests, shell.get("c")) == ([], [], None)


def test_a_wrapper_that_shows_no_url_credits_nothing_either(make_gate, production, service, books):
    production.answer = 503
    gate = make_gate(production)
    gate.handle(deposit())

    with pytest.raises(RuntimeError, match="decisions come from"):
        make_gate(SimpleNamespace(decide=service.decide)).sweep(early=True)

    assert (standing(gate.get("a")), books.postings) == ("HELD RETRY SERVER_ERROR", [])


def test_a_service_that_has_moved_is_named_once(make_gate, production, service, books):
    old = make_gate(production)
    old.handle(deposit("a"))

    former = f"HTTPS://{HOST.upper()}.:{production.port}/"
    make_gate(service, former_urls=[former]).handle(deposit("b"))
    make_gate(service).handle(deposit("c"))

    with pytest.raises(RuntimeError, match="former_urls"):
        old.handle(deposit("d"))
    assert books.credited == ["a", "b", "c"]


def test_another_port_or_path_is_another_service(make_gate, production):
    make_gate(production).handle(deposit())

    for url in (f"https://{HOST}", f"{production.url}/sandbox"):
        with Client(url, KEY) as client, pytest.raises(RuntimeError, match="decisions come from"):
            make_gate(client).sweep()


def test_all_loopback_urls_are_one_service(make_gate, gate):
    gate.handle(deposit())

    for url in ("http://localhost:1", "http://[::1]:2/v2"):
        with Client(url, KEY) as client:
            assert make_gate(client).note("a", **ANN).state is State.CREDITED
