"""`foreshock gate sweep`: once or for ever, and stopped cleanly by a signal."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from ..._decision import NextStep
from ..._errors import BadValue
from ...gate import Gate
from . import output as output
from .watchdog import exits_if_stuck

PAUSE_BETWEEN_SWEEPS = 1.0  # Seconds between two sweeps of --forever.
PAUSE_AFTER_AN_ERROR = 5.0  # Seconds before the next sweep, if the last one failed.

# The causes that end a sweep, and that would end the next one too.
_STOPPING_CAUSES = {
    "HTTP_401": "the service refused the API key",
    "INTERNAL": "the client can't send, and its log says why",
}


def once(gate: Gate, per_second: float, seconds: float, as_json: bool) -> None:
    with _until_signalled() as should_continue:
        if not _sweep(gate, per_second, seconds, should_continue, as_json):
            output.swept(Counter(), as_json=as_json)


def forever(gate: Gate, per_second: float, as_json: bool) -> None:
    limit = 2 * gate.lease
    stuck = f"The sweep hasn't moved for {limit:g} s: the database or a callback is stuck."
    with _until_signalled() as is_wanted, exits_if_stuck(limit, stuck) as report_progress:

        def should_continue() -> bool:
            report_progress()
            return is_wanted()

        while should_continue():
            pause = PAUSE_BETWEEN_SWEEPS
            try:
                _sweep(gate, per_second, float("inf"), should_continue, as_json)
            except BadValue:
                raise
            except Exception as error:  # noqa: BLE001 - each store has errors of its own
                problem = output.describe(error)
                click.echo(f"The sweep failed, and will be tried again. {problem}", err=True)
                pause = PAUSE_AFTER_AN_ERROR
            wake = time.monotonic() + pause
            while should_continue() and time.monotonic() < wake:
                time.sleep(0.1)


def _sweep(
    gate: Gate,
    per_second: float,
    seconds: float,
    should_continue: Callable[[], bool],
    as_json: bool,
) -> Counter[str]:
    """Print and return the count of each result. Raise if the client's own fault ended it."""
    tally: Counter[str] = Counter()
    stopped_on = None
    with output.progress(tally) as advance:
        for row in gate._sweep(per_second, seconds, should_continue=should_continue).run():
            tally[row.next_step or row.state] += 1
            advance()
            if row.next_step == NextStep.ALERT and row.cause in _STOPPING_CAUSES:
                stopped_on = row.cause
    if tally:
        output.swept(tally, as_json=as_json)
    if stopped_on:
        raise RuntimeError(f"The sweep stopped on {stopped_on}: {_STOPPING_CAUSES[stopped_on]}.")
    return tally


@contextmanager
def _until_signalled() -> Iterator[Callable[[], bool]]:
    caught: list[int] = []

    def catch(number: int, frame: object) -> None:
        caught.append(number)
        signal.signal(number, signal.SIG_DFL)

    is_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, catch) for n in (signal.SIGTERM, signal.SIGINT) if is_main}
    try:
        yield lambda: not caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
