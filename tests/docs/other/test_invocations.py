from types import SimpleNamespace

import attrs
import pytest

from foreshock import invocations
from foreshock.invocations import Caller, Outcome, Retry
from tests.invocations.stand_in import StandIn, record
from tests.support import KEY
from tests.support.docs import PAGES, blocks
from tests.support.wire import always, response, serve

PAGE = "docs/other/invocations.md"


def run_example(url, monkeypatch, between_calls=lambda: None):
    """Run the page's program, and return its order and its last invocation."""
    order = SimpleNamespace(id=17, attempt=1, holidays=None, save=lambda: None)
    monkeypatch.setattr("time.sleep", lambda seconds: between_calls())
    names = {"base_url": url, "api_key": KEY, "order": order}
    exec("\n".join(blocks(PAGE, "python")), names)
    return order, names["invocation"]


@pytest.mark.parametrize(
    ("first", "delivery", "runs", "result"),
    [
        ("succeeded", "whole", ["succeeded"], {"days": 8}),
        ("COMMON.RATE_LIMITED", "whole", ["succeeded"], {"days": 8}),
        ("failed", "whole", ["failed", "succeeded"], {"days": 8}),
        ("failed", "lost", ["failed", "succeeded"], {"days": 8}),
        ("expired", "garbled", ["expired", "succeeded"], {"days": 8}),
        ("succeeded", "lost", ["succeeded"], None),
        ("unknown", "whole", ["unknown"], None),
        ("crash", "lost", ["crash"], None),
        ("accepted", "whole", ["accepted"], None),
    ],
)
def test_the_example_takes_a_new_id_after_a_certain_failure_and_only_then(
    monkeypatch, first, delivery, runs, result
):
    def recover():
        service.next, service.delivery = "succeeded", "whole"

    service = StandIn()
    service.next, service.delivery = first, delivery
    with serve(service) as server:
        order, invocation = run_example(server.url, monkeypatch, recover)

    assert (service.runs, order.attempt, invocation.result) == (runs, len(runs), result)


def test_the_example_keeps_the_result_that_came_with_accepted(monkeypatch):
    service = StandIn()
    service.next, service.results = "accepted", {"accepted": {"job": "job_1"}}
    with serve(service) as server:
        order, invocation = run_example(server.url, monkeypatch)

    assert invocation.result == order.holidays == {"job": "job_1"}


def test_the_example_takes_no_new_id_when_a_failed_record_is_in_doubt(monkeypatch):
    execution = record("order-17-1", "failed")
    reply = response({"error_code": "EXECUTION.OUTCOME_UNKNOWN", "execution": execution}, 502)
    with serve(always(reply)) as server:
        order, invocation = run_example(server.url, monkeypatch)

    assert (order.attempt, invocation.retry, server.accepted) == (1, Retry.RECONCILE, 1)


def test_the_page_has_every_public_name():
    values = [getattr(invocations, name) for name in invocations.__all__]
    names = [*invocations.__all__, *Outcome.__members__, *Retry.__members__]
    names += [name for name in vars(Caller) if not name.startswith("_")]
    names += [field.name for value in values if attrs.has(value) for field in attrs.fields(value)]
    assert [name for name in names if f"`{name}" not in PAGES[PAGE]] == []
