from datetime import UTC, datetime

from foreshock.gate import Event
from foreshock.gate._repeats import fold


def folded(*records):
    """Return the first second, the last and the count of each run."""
    events = [
        Event(deposit_ref="a", at=datetime.fromtimestamp(second, UTC), kind=kind, record=record)
        for second, (kind, record) in enumerate(records)
    ]
    runs = fold(events, lambda event: event.record.get("cause"))
    return [(run.first.at.second, run.last.at.second, run.times) for run in runs]


TIMEOUT = "decision", {"cause": "TIMEOUT"}
REQUEUE = "requeue", {"operator": "ann"}


def test_repeats_are_folded_though_other_events_come_between():
    others = ("decision", {"cause": "DNS"}), ("late_decision", {"cause": "TIMEOUT"})

    assert folded(TIMEOUT, *others, TIMEOUT, TIMEOUT) == [(0, 4, 3), (1, 1, 1), (2, 2, 1)]


def test_what_a_person_did_is_never_folded_and_ends_each_run():
    assert folded(TIMEOUT, REQUEUE, REQUEUE, TIMEOUT) == [(n, n, 1) for n in range(4)]
