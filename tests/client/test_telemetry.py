import json
import logging
import pickle
from urllib.parse import quote

import httpx
import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from foreshock import Client, Deposit, Verdict
from tests.client.calls import CREDITED
from tests.client.service import Service, echoing, failing
from tests.support import DEPOSIT, KEY, URL, row, run_python
from tests.support.wire import always, response, serve, tls_pair

PRIVATE = ("7351", "feedc0de")


def everything_in(records):
    return repr([(record.getMessage(), vars(record)) for record in records])


@pytest.mark.parametrize(
    ("scenario", "levels"),
    [
        ("credit", []),
        ("reject", []),
        ("list_stale", []),
        ("degraded_credit", ["WARNING"]),
        ("risk_hold", ["WARNING"]),
        ("unknown_verdict", ["ERROR"]),
        ("unavailable", ["WARNING"]),
        ("unauthorized", ["ERROR"]),
        ("budget_exhausted", ["ERROR"]),
    ],
)
def test_logs_name_the_ref_and_never_an_address_or_amount(sandbox, caplog, scenario, levels):
    sandbox.play(scenario)
    decision = sandbox.client().decide(DEPOSIT)

    assert [(r.name, r.levelname) for r in caplog.records] == [("foreshock", n) for n in levels]
    for record in caplog.records:
        assert (record.deposit_ref, record.next_step) == ("dep_8f2c", decision.next_step)
        assert "dep_8f2c" in record.getMessage()
    assert "7351.25" not in everything_in(caplog.records)
    assert "feedc0de" not in everything_in(caplog.records)


def test_each_cause_has_a_template_of_its_own_for_error_trackers_to_group_by(sandbox, caplog):
    scenarios = ["unauthorized", "forbidden", "budget_exhausted", "unknown_verdict", "risk_hold"]
    scenarios += ["unavailable", "replayed_error", "reset", "html_page", "degraded_credit"]
    for scenario in scenarios:
        for number in (1, 2):
            sandbox.client(max_attempts=1).decide(Deposit(f"{scenario}:{number}"))

    templates = [record.msg for record in caplog.records]
    assert templates[::2] == templates[1::2]
    assert len(set(templates)) == len(scenarios)
    assert all(record.deposit_ref in record.args for record in caplog.records)


def test_an_errors_own_text_is_no_part_of_the_template(client, httpx_mock, caplog):
    for text in ("100%s full", "reset"):
        httpx_mock.add_exception(httpx.ReadError(text))
        client.decide(DEPOSIT)

    first, second = caplog.records
    assert first.msg == second.msg
    assert "(100%s full)" in first.getMessage()


def test_a_ref_cannot_forge_a_log_line(sandbox, caplog):
    sandbox.client().decide(Deposit("risk_hold:\n\x1b[2JERROR %s"))
    assert caplog.records[0].getMessage().isprintable()


@pytest.mark.parametrize("amount", ["7351.25", None])
def test_a_failing_callback_is_logged_without_the_deposits_values(sandbox, caplog, amount):
    def record_blind_spot(deposit, decision):
        raise OSError(f"INSERT failed for {deposit} with {sandbox.api_key}")

    deposit = Deposit("degraded_credit:1", amount=amount, from_address="0xfeedc0de")
    decision = sandbox.client(on_coverage_degraded=record_blind_spot).decide(deposit)

    (record,) = caplog.records
    assert (decision.verdict, record.levelname) == ("CREDIT", "ERROR")
    assert "raised OSError\n" in record.getMessage()
    assert "in record_blind_spot" in record.getMessage()
    assert not any(secret in caplog.text for secret in (*PRIVATE, sandbox.api_key))


def test_a_failing_log_handler_changes_nothing(sandbox, monkeypatch):
    class Broken(logging.Handler):
        def emit(self, record):
            raise OSError

    monkeypatch.setattr(logging.getLogger("foreshock"), "handlers", [Broken()])
    client = sandbox.client()

    assert client.decide(Deposit("degraded_credit:1")).verdict is Verdict.CREDIT
    assert client.decide(Deposit("unauthorized:1")).cause == "BAD_STATUS"


ESCAPED = "".join(f"\\u{ord(char):04X}" for char in KEY)


@pytest.mark.parametrize(
    "reply",
    [
        response({"verdict": KEY, "pool": KEY, "risk_level": KEY, "reason_code": KEY}),
        response(f'{{"verdict":"REJECT","pool":"{ESCAPED}"}}'.encode()),
        response(json.dumps({"got": KEY}).replace("/", "\\/").encode(), 401, X_Request_ID=KEY),
        response(f"?token={quote(KEY, safe='')}".encode(), 302),
        response(b"x" * (4096 - 12) + KEY.encode(), 500),
        f"HTTP/1.1 200 OK\r\nBearer {KEY}\r\n\r\n".encode(),
    ],
    ids=["fields", "escaped", "slashes", "url", "at the cut", "bad header"],
)
def test_an_echoed_key_shows_nowhere(caplog, reply):
    with serve(always(reply)) as server, Client(server.url, KEY) as client:
        decision = client.decide(DEPOSIT)

    shown = repr([client, vars(client), decision, decision.to_dict(), pickle.dumps(decision)])
    assert decision.cause != "INTERNAL"
    assert "sk_live" not in shown + everything_in(caplog.records)
    assert "u0073" not in shown


def test_the_key_is_redacted_from_an_errors_text(client, httpx_mock):
    httpx_mock.add_exception(httpx.LocalProtocolError(f"Illegal header value {KEY!r}"))
    assert "value '[redacted]'" in client.decide(DEPOSIT).detail


@pytest.fixture
def otel(monkeypatch):
    """The real OpenTelemetry SDK, without setting providers that can be set only once."""
    otel = TracerProvider(shutdown_on_exit=False)
    otel.spans, otel.reader = InMemorySpanExporter(), InMemoryMetricReader()
    otel.add_span_processor(SimpleSpanProcessor(otel.spans))
    meters = MeterProvider([otel.reader], shutdown_on_exit=False)
    monkeypatch.setattr(trace, "get_tracer", otel.get_tracer)
    monkeypatch.setattr(metrics, "get_meter", meters.get_meter)
    return otel


@pytest.mark.parametrize(
    ("scenario", "labels", "error"),
    [
        ("credit", {"verdict": "CREDIT", "next_step": "NONE"}, {}),
        ("risk_hold", {"verdict": "HOLD", "next_step": "REVIEW"}, {}),
        (
            "unknown_verdict",
            {"verdict": "HOLD", "next_step": "REVIEW", "cause": "UNRECOGNIZED"},
            {},
        ),
        (
            "reset",
            {"verdict": "HOLD", "next_step": "RETRY", "cause": "CONNECTION"},
            {"error.type": "CONNECTION"},
        ),
    ],
)
def test_each_call_gives_one_span_and_one_duration(sandbox, otel, scenario, labels, error):
    labels = {f"foreshock.{name}": value for name, value in labels.items()} | error
    sandbox.play(scenario)

    decision = sandbox.client().decide(DEPOSIT)

    (span,) = otel.spans.get_finished_spans()
    assert (span.name, span.status.is_ok) == ("foreshock.decide", not error)
    assert span.attributes == labels | {"foreshock.deposit_ref": "dep_8f2c", "foreshock.round": 0}
    (metric,) = otel.reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    (point,) = metric.data.data_points
    assert (metric.name, metric.unit) == ("foreshock.decide.duration", "s")
    assert (point.attributes, point.count, point.sum) == (labels, 1, decision.elapsed)


def test_the_request_runs_under_the_span_and_the_span_under_the_callers(otel, httpx_mock):
    current = []

    def answer(request):
        current.append(trace.get_current_span().name)
        return httpx.Response(200, json={"verdict": "CREDIT"})

    httpx_mock.add_callback(answer)
    with Client(URL, KEY) as client, otel.get_tracer("app").start_as_current_span("job") as job:
        client.decide(DEPOSIT)
        assert trace.get_current_span() is job

    assert current == ["foreshock.decide"]
    assert otel.spans.get_finished_spans()[0].parent == job.context


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_a_failing_exporter_changes_nothing(sandbox, otel, hook):
    otel.add_span_processor(type("Broken", (SpanProcessor,), {hook: lambda *a, **k: 1 / 0})())
    assert sandbox.client().decide(DEPOSIT).verdict is Verdict.CREDIT


def test_nothing_happens_without_opentelemetry(sandbox):
    source = """
        import sys
        sys.modules["opentelemetry"] = None
        from foreshock import Client, Deposit
        print(Client(*sys.argv[1:]).decide(Deposit("d")).verdict)
    """
    assert run_python(source, sandbox.url, sandbox.api_key) == "CREDIT"


def test_durations_are_recorded_where_only_metrics_are_set_up(sandbox, otel, monkeypatch):
    monkeypatch.setattr(trace, "get_tracer", trace.NoOpTracerProvider().get_tracer)

    sandbox.client().decide(DEPOSIT)

    (metric,) = otel.reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    assert metric.data.data_points[0].count == 1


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
