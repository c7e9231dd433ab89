import json
import pickle
from datetime import datetime, timedelta

import attrs
import pytest
import sqlalchemy as sa

import foreshock
from foreshock import Cause, Deposit, NextStep, Verdict, idempotency_key
from tests.support import DEPOSIT, ROOT, URL
from tests.support.wire import always, response, serve


@pytest.mark.parametrize("scenario", ["credit", "risk_hold", "reject"])
def test_neither_a_decision_nor_a_verdict_passes_an_if(sandbox, scenario):
    sandbox.play(scenario)
    decision = sandbox.client().decide(DEPOSIT)

    for value in (decision, decision.verdict):
        with pytest.raises(TypeError, match="compare the verdict"):
            bool(value)


def test_enum_values_are_their_names():
    for member in (*Verdict, *Cause, *NextStep):
        assert member == member.name == str(member) == json.loads(json.dumps(member))


def test_a_decision_is_frozen_and_picklable(sandbox):
    decision = sandbox.client().decide(DEPOSIT)
    copy = pickle.loads(pickle.dumps(decision))

    assert copy.verdict is Verdict.CREDIT
    assert copy.to_dict() == decision.to_dict()
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        decision.verdict = Verdict.HOLD


def test_a_decision_that_0_1_0_pickled_opens_with_no_service():
    decision = pickle.loads((ROOT / "tests/fixtures/decision-0.1.0.pickle").read_bytes())

    assert (decision.verdict, decision.service, decision.releasable) == ("CREDIT", None, False)
    assert decision.to_dict()["request_body"] == '{"amount":"1.5","deposit_ref":"d"}'


def test_the_audit_record_keeps_its_stored_shape(client, httpx_mock):
    body = '{"verdict":"HOLD","reason_code":"LIST_STALE","risk_level":"low","pool":"p"}'
    headers = {"X-Request-ID": "req_1", "Retry-After": "9", "Idempotency-Replayed": "true"}
    httpx_mock.add_response(text=body, headers=headers)

    record = client.decide(Deposit("d", amount="1.50"), round=1).to_dict()

    assert datetime.fromisoformat(record.pop("decided_at")).utcoffset() == timedelta(0)
    assert record.pop("elapsed") > 0
    assert "next_round" in record.pop("detail")
    assert record == {
        "schema": 1,
        "sdk_version": foreshock.__version__,
        "verdict": "HOLD",
        "cause": None,
        "next_step": "REDECIDE",
        "next_round": 2,
        "retry_after": 60.0,
        "reason_codes": ["LIST_STALE"],
        "risk_level": "low",
        "pool": "p",
        "coverage_degraded": False,
        "replayed": True,
        "releasable": False,
        "service": URL,
        "deposit_ref": "d",
        "round": 1,
        "idempotency_key": idempotency_key("d", 1),
        "status_code": 200,
        "request_id": "req_1",
        "attempts": 1,
        "request_body": '{"amount":"1.5","deposit_ref":"d"}',
        "response_excerpt": body,
    }


def test_the_record_has_the_first_4_kib_of_a_gateways_page(client, httpx_mock):
    page = "<html>CREDIT" + "é" * 5000
    httpx_mock.add_response(html=page)

    record = client.decide(DEPOSIT).to_dict()

    assert record["cause"] == "MALFORMED"
    assert record["response_excerpt"].encode() == page.encode()[:4096]


def test_risk_level_and_pool_pass_through_an_unrecognized_verdict(client, httpx_mock):
    httpx_mock.add_response(json={"verdict": "MAYBE", "risk_level": "severe", "pool": "p"})

    decision = client.decide(DEPOSIT)

    assert (decision.cause, decision.risk_level, decision.pool) == ("UNRECOGNIZED", "severe", "p")


@pytest.mark.parametrize(
    "body",
    [
        rb'{"verdict":"\u0000","pool":"\u0000","risk_level":"\ud800","reason_codes":["\udfff",1]}',
        b'{"verdict":"HOLD","risk_level":1e999999,"pool":{"a":1}}',
        bytes(range(256)) * 40,
        '{"verdict":"CREDIT"}'.encode("utf-16"),
    ],
    ids=["escapes", "types", "binary", "utf-16"],
)
def test_a_hostile_response_fits_a_jsonb_column(postgres_url, body):
    reply = response(body, X_Request_ID="\x01é\x7f")
    with serve(always(reply)) as server, foreshock.Client(server.url, "key") as client:
        record = client.decide(Deposit("ref\0", memo="\0")).to_dict()

    with sa.create_engine(postgres_url, poolclass=sa.NullPool).connect() as db:
        db.exec_driver_sql("CREATE TABLE audit (record jsonb)")
        db.exec_driver_sql("INSERT INTO audit VALUES (%s)", (json.dumps(record),))
        assert db.exec_driver_sql("SELECT record FROM audit").scalar() == record
    assert record["status_code"] == 200
