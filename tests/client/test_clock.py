"""An application's tests may freeze the clock. The client's waits and deadlines stay real."""

import time

import pytest
from freezegun import freeze_time

from foreshock import Client
from tests.client.calls import CREDITED, TIMED_OUT, deposits, rows
from tests.client.service import echoing, failing, hang_up
from tests.support import DEPOSIT, KEY, row, run_python

# freezegun gives the seconds since 1970 as the monotonic time, so these lie on either side of it.
frozen_dates = pytest.mark.parametrize("date", ["1970-01-01", "2027-01-01"])


@pytest.mark.parametrize(
    ("fault", "cause"), [(hang_up, "CONNECTION"), (failing(429, Retry_After=1), "RATE_LIMITED")]
)
def test_a_back_off_that_began_in_frozen_time_ends_as_usual(service, fault, cause):
    service.answer = fault
    with Client(service.url, KEY, max_attempts=1) as client:
        with freeze_time("2027-01-01"):
            held = [client.decide(deposit) for deposit in deposits(5)]
        service.answer = echoing
        held.append(client.decide(DEPOSIT))
        time.sleep(1.05)
        assert row(client.decide(DEPOSIT)) == CREDITED

    assert held[0].cause == cause
    assert max(decision.retry_after or 0 for decision in held) <= 6
    assert all(0 < decision.elapsed < 10 for decision in held)


@frozen_dates
def test_in_frozen_time_only_the_date_of_a_decision_is_frozen(service, either_client, date):
    with either_client(service.url, KEY) as client, freeze_time(date):
        decisions = [client.decide(deposit) for deposit in deposits(2)]

    assert rows(decisions) == [CREDITED] * 2
    assert all(0 < decision.elapsed < 10 for decision in decisions)
    assert {decision.decided_at.date().isoformat() for decision in decisions} == {date}


def test_the_deadline_passes_in_frozen_time(service):
    with Client(service.url, KEY, timeout=0.2) as client, freeze_time("2027-01-01"):
        decision = client.decide(*deposits(1, "hang"))

    assert row(decision) == TIMED_OUT
    assert 0.19 < decision.elapsed < 10


def test_the_package_may_first_be_imported_in_frozen_time(service):
    source = """
        import sys
        from freezegun import freeze_time
        with freeze_time("2027-01-01"):
            from foreshock import Client, Deposit
        decision = Client(*sys.argv[1:]).decide(Deposit("good"))
        print(decision.verdict, 0 < decision.elapsed < 10)
    """
    assert run_python(source, service.url, KEY) == "CREDIT True"
