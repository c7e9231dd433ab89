import copy
import pickle
import random
import socket
import threading
import time
import traceback
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from foreshock.invocations import Caller, Outcome, Retry, Unit, Usage
from tests.invocations.stand_in import PATH, REFUSALS, StandIn, record
from tests.support import KEY, run_python
from tests.support.wire import always, relay, response, serve, tls_pair

YEAR = {"year": 2027}


@pytest.fixture(autouse=True)
def patient_health_checks(monkeypatch):
    monkeypatch.setattr("foreshock.invocations.caller._HEALTH_TIMEOUT", 60)


@pytest.fixture
def service():
    stand_in = StandIn()
    with serve(stand_in) as server, Caller(server.url, KEY) as stand_in.caller:
        stand_in.url = server.url
        yield stand_in


def invoke(caller, id_="id-1"):
    return caller.invoke(PATH, YEAR, invocation_id=id_)


def answered(reply, **options):
    with serve(always(reply)) as server, Caller(server.url, KEY, **options) as caller:
        return invoke(caller)


def success(execution, **data):
    return response({"code": 0, "data": {"execution": execution, **data}})


def test_a_success_has_its_result_and_a_typed_record(service):
    invocation = invoke(service.caller)

    assert (invocation.result, invocation.status_code) == ({"days": 8}, 200)
    assert invocation.request_id.startswith("req_")
    assert invocation.execution.usage == Usage(0, (Unit("days", 8, "measured"),))
    assert invocation.execution.started_at == datetime(2027, 1, 4, 9, tzinfo=UTC)
    assert pickle.loads(pickle.dumps(invocation)) == invocation
    with pytest.raises(TypeError, match="no truth value"):
        bool(invocation)


@pytest.mark.parametrize(
    ("outcome", "first", "as_duplicate"),
    [
        (Outcome.SUCCEEDED, Retry.NO, Retry.NO),
        (Outcome.FAILED, Retry.NEW_ID, Retry.NO),
        (Outcome.EXPIRED, Retry.NEW_ID, Retry.NO),
        (Outcome.ACCEPTED, Retry.CHECK_LATER, Retry.CHECK_LATER),
        (Outcome.IN_PROGRESS, Retry.CHECK_LATER, Retry.CHECK_LATER),
        (Outcome.UNKNOWN, Retry.RECONCILE, Retry.RECONCILE),
    ],
)
def test_each_outcome_has_its_advice(service, outcome, first, as_duplicate):
    service.next = outcome.value

    one, two = invoke(service.caller), invoke(service.caller)

    assert (one.outcome, one.retry, one.duplicate) == (outcome, first, False)
    assert (two.outcome, two.retry, two.duplicate, two.result) == (
        outcome,
        as_duplicate,
        True,
        None,
    )
    assert service.runs == [outcome]


@pytest.mark.parametrize("code", REFUSALS)
def test_a_call_that_never_started_keeps_its_id(service, code):
    service.next = code
    refused = invoke(service.caller)
    service.next = "succeeded"

    assert (refused.retry, refused.retry_after) == (Retry.SAME_ID, 2)
    assert (refused.error_code, refused.outcome, refused.execution) == (code, None, None)
    assert invoke(service.caller).outcome is Outcome.SUCCEEDED


@pytest.mark.parametrize(
    ("key", "path", "params", "status"),
    [
        (KEY, PATH, {"yaer": 2027}, 400),
        ("wrong", PATH, YEAR, 401),
        (KEY, "/v1/other", YEAR, 404),
        (KEY, PATH, {"year": "next"}, 422),
    ],
)
def test_a_bad_request_must_be_fixed(service, key, path, params, status):
    with Caller(service.url, key) as caller:
        invocation = caller.invoke(path, params, invocation_id="id-1")
    assert (invocation.retry, invocation.status_code, service.runs) == ("FIX_REQUEST", status, [])


def error(status, code, **more):
    return response({"code": status, "error_code": code, **more}, status)


@pytest.mark.parametrize(
    ("reply", "retry"),
    [
        *[(error(status, "ANY"), Retry.FIX_REQUEST) for status in (403, 413, 415)],
        (response(b"<html>", 413), Retry.FIX_REQUEST),
        (error(500, "COMMON.INTERNAL"), Retry.RECONCILE),
        (error(429, "PROVIDER.RATE_LIMITED"), Retry.RECONCILE),
        (error(409, "EXECUTION.DUPLICATE_INVOCATION"), Retry.RECONCILE),
        (success(record("id-1", "refunded")), Retry.RECONCILE),
        (success(record("id-1", ["failed"])), Retry.RECONCILE),
        (success(record("id-2", "succeeded"), result={"a": 1}), Retry.SAME_ID),
        (error(400, "ANY", execution=record("id-2", "failed")), Retry.SAME_ID),
        (success("succeeded"), Retry.SAME_ID),
        (success({"outcome": "failed"}), Retry.SAME_ID),
        *[(response(body), Retry.SAME_ID) for body in (b"", b"[]", b"{}", b"\xff", b"[" * 99_999)],
        (response(b"<html>", 502), Retry.SAME_ID),
        (response(b"", 302, Location="/"), Retry.SAME_ID),
        (b"garbage\r\n\r\n", Retry.SAME_ID),
    ],
    ids=lambda value: ascii(value)[-40:],
)
def test_a_response_with_no_known_outcome_never_advises_a_new_id(reply, retry):
    invocation = answered(reply)
    assert (invocation.retry, invocation.outcome, invocation.result) == (retry, None, None)
    assert "INTERNAL" not in invocation.detail


def test_an_unknown_outcome_in_the_error_code_overrules_a_failed_record():
    reply = error(502, "EXECUTION.OUTCOME_UNKNOWN", execution=record("id-1", "failed"))
    assert answered(reply).retry is Retry.RECONCILE


@pytest.mark.parametrize(
    "reply",
    [
        *[
            error(502, "EXECUTION.OUTCOME_UNKNOWN", execution=execution)
            for execution in (
                {"outcome": "unknown"},
                record(None, "failed"),
                record("id-2", ""),
                "?",
            )
        ],
        error(400, "EXECUTION.OUTCOME_UNKNOWN"),
        success({"outcome": "unknown"}),
        error(409, "EXECUTION.DUPLICATE_INVOCATION", execution={"outcome": "failed"}),
    ],
    ids=range(7),
)
def test_an_unknown_outcome_is_never_retried_however_poor_its_record(reply):
    assert answered(reply).retry is Retry.RECONCILE


@pytest.mark.parametrize(("size", "retry"), [(2**25, Retry.NO), (2**25 + 1, Retry.SAME_ID)])
def test_a_response_may_have_32_mib(size, retry):
    body = success(record("id-1", "succeeded")).partition(b"\r\n\r\n")[2]
    assert answered(response(body.ljust(size))).retry is retry


def test_a_dripped_response_ends_at_the_deadline():
    all_sent = threading.Event()  # After more than a minute.

    def drip(peer):
        peer.request()
        for byte in success(record("id-1", "succeeded")):
            peer.send(bytes([byte]))
            time.sleep(0.2)
        all_sent.set()

    started = time.monotonic()
    with serve(drip) as server, Caller(server.url, KEY, timeout=0.5) as caller:
        invocation = invoke(caller)

    assert (invocation.retry, "TIMEOUT" in invocation.detail) == (Retry.SAME_ID, True)
    assert time.monotonic() - started >= 0.5
    assert not all_sent.is_set()


def test_what_the_service_left_out_stays_absent_and_costs_no_result():
    usage = {"units": [{"name": "works"}, {"name": "mb", "value": 0.1}, 7]}
    sparse = {"invocation_id": "id-1", "outcome": "succeeded", "usage": usage, "started_at": "?"}

    invocation = answered(success(sparse, result=["a\0", 1.5]))

    units = Unit("works", None, None), Unit("mb", Decimal("0.1"), None)
    assert invocation.execution.usage == Usage(None, units)
    assert (invocation.execution.started_at, invocation.result) == (None, ["a\0", Decimal("1.5")])


def test_an_echoed_key_shows_nowhere():
    execution = dict.fromkeys(record("", ""), KEY) | {"invocation_id": "id-1"}
    envelope = {"error_code": KEY, "data": {"execution": execution, "result": {KEY: [KEY]}}}

    invocation = answered(response(envelope, X_Request_ID=KEY))

    assert invocation.result == {"[redacted]": ["[redacted]"]}
    assert b"sk_live" not in pickle.dumps(invocation)


@pytest.mark.parametrize("in_header", [True, False])
def test_a_short_key_is_redacted_everywhere_but_in_the_result(in_header):
    key = "k3y/9z"
    usage = {"units": [{"name": key, "source": key}]}
    execution = dict.fromkeys(record("", ""), key) | {"invocation_id": "id-1", "usage": usage}
    data = {"execution": execution, "result": [key]}
    envelope = {"error_code": f"BAD_KEY {key}", "request_id": "k3y%2F9z", "data": data}
    reply = response(envelope, **({"X_Request_ID": key} if in_header else {}))

    with serve(always(reply)) as server, Caller(server.url, key) as caller:
        invocation = invoke(caller)

    assert "k3y" not in repr(invocation)
    assert (invocation.error_code, invocation.request_id) == ("BAD_KEY [redacted]", "[redacted]")
    assert invocation.result == [key]


def test_a_short_key_that_is_part_of_an_error_code_does_not_change_the_advice():
    with serve(always(error(429, "COMMON.RATE_LIMITED"))) as server:
        with Caller(server.url, "RATE") as caller:
            assert invoke(caller).retry is Retry.SAME_ID


def test_a_short_key_that_happens_to_match_leaves_the_result_alone():
    result = {"latest": ["the latest test"]}
    reply = success(record("id-1", "succeeded"), result=result)
    with serve(always(reply)) as server, Caller(server.url, "test") as caller:
        assert invoke(caller).result == result


def test_a_proxys_user_name_leaves_the_result_alone():
    result, (tls, trusting) = {"team": "compliance_quarantine"}, tls_pair()

    def tunnel(peer):
        peer.request()
        with socket.create_connection(("127.0.0.1", server.port)) as upstream:
            peer.send(b"HTTP/1.1 200 OK\r\n\r\n")
            relay(peer.socket, upstream)

    reply = success(record("id-1", "succeeded"), result=result)
    with serve(always(reply), tls) as server, serve(tunnel) as proxy:
        options = {"ssl_context": trusting, "proxy": proxy.url.replace("//", "//compliance@")}
        with Caller(server.url, KEY, **options) as caller:
            assert invoke(caller).result == result


def test_no_connection_is_used_twice():
    reply = success(record("id-1", "succeeded"))
    with serve(always(reply)) as server, Caller(server.url, KEY) as caller:
        assert caller.live()
        assert [invoke(caller).retry for _ in range(2)] == [Retry.NO] * 2
    assert server.accepted == 3


def test_auth_header_carries_the_bare_key():
    seen = []

    def script(peer):
        peer.request()
        seen.append((peer.headers["X-API-Key"], peer.headers["Authorization"]))

    with serve(script) as server, Caller(server.url, KEY, auth_header="X-API-Key") as caller:
        invoke(caller)
    assert seen == [(KEY, None)]


@pytest.mark.parametrize("options", [{"timeout": "5"}, {"proxy": f"socks://u:{KEY}@"}])
def test_a_failed_construction_leaves_no_secret_in_a_frame(options):
    with pytest.raises((TypeError, ValueError)) as caught:
        Caller("https://data.example", KEY, **options)

    below_the_test = caught.type, caught.value, caught.tb.tb_next
    report = traceback.TracebackException(*below_the_test, capture_locals=True)
    assert KEY not in "".join(report.format())


@pytest.mark.parametrize(
    ("path", "params", "id_", "kind", "message"),
    [
        *[
            (PATH, YEAR, bad, ValueError, "invocation_id")
            for bad in ("", "a b", "a\n", "x" * 129, 7)
        ],
        *[(bad, YEAR, "a", ValueError, "path") for bad in ("v1", "//h/x", "/a/../b", "/a?b", "/é")],
        (PATH, {"a": "x" * 65_536}, "a", ValueError, "64 KiB"),
        (PATH, {"invocation_id": "b"}, "a", ValueError, "must not hold invocation_id"),
        (PATH, {"a": {1}}, "a", TypeError, "params holds a set"),
        (PATH, [], "a", TypeError, "params must be a mapping"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_the_callers_own_mistakes_raise_before_anything_is_sent(path, params, id_, kind, message):
    with serve(always(response())) as server, Caller(server.url, KEY) as caller:
        with pytest.raises(kind, match=message):
            caller.invoke(path, params, invocation_id=id_)
    assert server.accepted == 0


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_a_caller_cannot_be_pickled_or_copied_and_says_what_to_do(service, duplicate):
    with pytest.raises(TypeError, match="one caller in each process"):
        duplicate(service.caller)


def test_a_closed_caller_raises(service):
    service.caller.close()
    with pytest.raises(RuntimeError, match="closed"):
        invoke(service.caller)


def test_an_exit_hook_that_was_registered_first_can_still_call(service):
    program = """
        import atexit, sys
        atexit.register(lambda: print(caller.invoke(path, {"year": 1}, invocation_id="a").outcome))
        from foreshock.invocations import Caller
        url, key, path = sys.argv[1:]
        caller = Caller(url, key)
    """
    assert run_python(program, service.url, KEY, PATH) == "succeeded"


def test_health_checks_carry_no_credential(sandbox):
    seen = []

    def script(peer):
        while peer.request():
            seen.append((peer.line, peer.headers["Authorization"]))
            peer.send(response(status=200 if "live" in peer.line else 503))

    with serve(script) as server, Caller(f"{server.url}/api/", KEY) as caller:
        assert (caller.live(), caller.ready()) == (True, False)
    assert seen == [(f"GET /api/health/{name} HTTP/1.1", None) for name in ("live", "ready")]
    with Caller(sandbox.url_for("refused"), KEY) as caller:
        assert caller.live() is False


@pytest.mark.slow
def test_a_caller_that_follows_the_advice_never_pays_twice(service):
    advised = set()

    class Orders(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            service.records, self.order, self.stored_try = {}, 1, 1
            self.runs = {1: []}

        @rule(seed=st.integers())
        def attempt(self, seed):
            chance = random.Random(seed)  # Even odds: Hypothesis favours each list's first item.
            service.next = str(chance.choice([*Outcome, "failed", "failed", "crash", *REFUSALS]))
            service.delivery = chance.choice(["whole", "whole", "lost", "garbled"])
            service.runs = self.runs[self.order]
            retry = invoke(service.caller, f"order-{self.order}-{self.stored_try}").retry
            if chance.random() < 0.25:
                return  # The caller crashed, and starts again from the id that it had stored.
            advised.add(retry)
            if retry is Retry.NEW_ID:
                self.stored_try += 1
            elif retry in (Retry.NO, Retry.RECONCILE):
                self.order += 1
                self.runs[self.order] = []

        @rule(outcome=st.sampled_from(["succeeded", "failed", "expired", "unknown"]))
        def background_work_ends(self, outcome):
            runs = self.runs[self.order]
            if runs[-1:] in (["accepted"], ["in_progress"]):
                runs[-1] = [*service.records.values()][-1]["outcome"] = outcome

        @invariant()
        def only_a_certain_failure_is_followed_by_another_run(self):
            assert all(set(runs[:-1]) <= {"failed", "expired"} for runs in self.runs.values())

    run_state_machine_as_test(Orders, settings=settings(max_examples=100, stateful_step_count=30))
    assert advised == set(Retry) - {Retry.FIX_REQUEST}
