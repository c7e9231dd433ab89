import socket
from urllib.parse import urlsplit

import pytest

from foreshock import Cause, Deposit, NextStep, Verdict, _backoff, _call
from foreshock._verdict import Ruling
from foreshock.testing import MATRIX, fake_decision

DEPOSIT = Deposit("dep_é", asset="USDC", amount="250", from_address="0xfeed")


@pytest.mark.parametrize("scenario", MATRIX, ids=lambda scenario: scenario.name)
def test_it_agrees_with_the_real_client(sandbox, scenario, monkeypatch):
    monkeypatch.setattr(_backoff.jitter, "uniform", max)
    options = {"timeout": 1 if scenario.cause is Cause.TIMEOUT else 20, "max_attempts": 1}
    if scenario.before_request:
        options["base_url"] = sandbox.url_for(scenario.name)
    else:
        sandbox.play(scenario.name)

    real = sandbox.client(**options).decide(DEPOSIT, round=2).to_dict()
    fake = fake_decision(DEPOSIT, scenario.name, round=2).to_dict()

    for record in (real, fake):
        del record["service"], record["elapsed"], record["decided_at"]
        record["request_id"] = record["request_id"] is not None
        if record["status_code"] is None:  # The operating system's own words follow.
            record["detail"] = record["detail"].partition("(")[0]
    assert fake == real


@pytest.mark.parametrize("scenario", MATRIX, ids=lambda scenario: scenario.name)
def test_a_hold_has_a_wait_unless_a_person_must_look_at_it(scenario):
    needs_a_person = scenario.next_step is NextStep.REVIEW
    needs_a_person |= scenario.name in ("conflict", "unprocessable")
    has_a_wait = fake_decision(DEPOSIT, scenario.name).retry_after is not None
    assert has_a_wait is (scenario.verdict is Verdict.HOLD and not needs_a_person)


def test_it_opens_no_socket_and_logs_nothing(monkeypatch, caplog):
    used = []
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *arguments, **_: used.append(arguments))

    causes = [fake_decision(DEPOSIT, scenario.name).cause for scenario in MATRIX]

    assert causes == [scenario.cause for scenario in MATRIX]
    assert (used, caplog.records) == ([], [])


def test_its_credit_comes_from_the_clients_verdict_function(monkeypatch):
    assert fake_decision(DEPOSIT).verdict is Verdict.CREDIT

    def never_credit(*arguments):
        return Ruling(Verdict.HOLD, Cause.UNRECOGNIZED, NextStep.REVIEW)

    monkeypatch.setattr(_call, "read_verdict", never_credit)
    assert fake_decision(DEPOSIT).cause is Cause.UNRECOGNIZED


def test_its_service_has_a_name_that_no_real_host_can_have():
    assert urlsplit(fake_decision(DEPOSIT).service).hostname.endswith(".invalid")


@pytest.mark.parametrize(
    ("arguments", "round", "error", "message"),
    [
        ((DEPOSIT, "CREDIT"), 0, ValueError, "no scenario is named 'CREDIT': choose from credit, "),
        (("dep_1",), 0, TypeError, "takes a Deposit, not str"),
        ((DEPOSIT,), -1, ValueError, "round must be from 0"),
    ],
)
def test_a_bad_argument_is_named(arguments, round, error, message):
    with pytest.raises(error, match=message):
        fake_decision(*arguments, round=round)
