"""What reaches the application's logs, in an application that has its own ideas about logging."""

import logging

import pytest

from foreshock import Client, Deposit
from tests.field.calls import CREDITED
from tests.field.service import Service, echoing, failing
from tests.support import DEPOSIT, KEY, row
from tests.support.wire import response, tls_pair


def degraded(request):
    return echoing(request, Foreshock_Coverage_Health="degraded")


def levels(caplog):
    return [record.levelname for record in caplog.records if record.name == "foreshock"]


@pytest.fixture(params=["request_id", "deposit_ref", "status_code"])
def record_factory(request):
    """Stamp every record with an attribute that the SDK's records have too."""
    original = logging.getLogRecordFactory()

    def factory(*args, **options):
        record = original(*args, **options)
        setattr(record, request.param, "the application's")
        return record

    logging.setLogRecordFactory(factory)
    yield
    logging.setLogRecordFactory(original)


@pytest.mark.parametrize(("answer", "level"), [(failing(401), "ERROR"), (degraded, "WARNING")])
def test_a_record_factory_loses_no_record(service, caplog, record_factory, answer, level):
    service.answer = answer
    with Client(service.url, KEY) as client:
        decision = client.decide(DEPOSIT)

    assert levels(caplog) == [level]
    assert caplog.records[-1].verdict == decision.verdict
    assert DEPOSIT.deposit_ref in caplog.records[-1].getMessage()


def test_a_failing_callback_is_logged_by_type_and_stack_alone(service, either_client, caplog):
    class UniqueViolation(Exception):
        pass

    def save_blind_spot(deposit, decision):
        raise UniqueViolation(message)

    message = "SQLSTATE 23505: (0xfeedc0de, 50) already exists"
    service.answer = degraded
    with either_client(service.url, KEY, on_coverage_degraded=save_blind_spot) as client:
        decision = client.decide(Deposit("good", amount="50", from_address="0xfeedc0de"))

    assert (row(decision), levels(caplog)) == (CREDITED, ["ERROR"])
    assert "UniqueViolation" in caplog.text
    assert "in save_blind_spot" in caplog.text
    assert [word for word in ("SQLSTATE", "0xfeedc0de", "redacted") if word in caplog.text] == []


def test_an_untrusted_certificate_is_logged_as_an_error(caplog):
    (tls, _), (_, another_ca) = tls_pair(), tls_pair()
    with Service(tls=tls) as service, Client(service.url, KEY, ssl_context=another_ca) as client:
        assert (client.decide(DEPOSIT).cause, levels(caplog)) == ("TLS", ["ERROR"])


def test_an_unknown_verdict_is_logged_as_an_error(service, caplog):
    service.answer = lambda request: response({"verdict": "ALLOW"})
    with Client(service.url, KEY) as client:
        assert (client.decide(DEPOSIT).cause, levels(caplog)) == ("UNRECOGNIZED", ["ERROR"])
