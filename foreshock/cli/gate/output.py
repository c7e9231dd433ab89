"""What `foreshock gate` prints. Text from a deposit, the service or a person is always escaped."""

import itertools
import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import attrs
import click

from ..._deposit import Deposit
from ...gate import Backlog, Case, ReadBackFailed, Refused
from ..common import console, printable

PROGRESS_EVERY = 10.0  # Seconds between two lines of progress, where there is no terminal.
_ROWS_TO_MEASURE = 200


def as_json(value: object) -> None:
    click.echo(json.dumps(value, default=plain))


def plain(value: Any) -> Any:
    """Convert one of the gate's values for json.dumps, which calls this again for its parts."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, Deposit):
        return json.loads(value.to_json())
    fields = attrs.asdict(value, recurse=False)
    if isinstance(value, Case):
        waiting = [approval._asdict() for approval in value.approvals]
        return {"deposit_ref": value.deposit.deposit_ref} | fields | {"approvals": waiting}
    return fields


def summary(rows: list[Backlog]) -> None:
    cells = (
        (
            r.next_step,
            r.cause,
            f"{r.count:,}",
            duration(r.oldest),
            r.overdue and duration(r.overdue),
        )
        for r in rows
    )
    table(("NEXT STEP", "CAUSE", "COUNT", "OLDEST", "OVERDUE"), cells, "Nothing is held.")


def holds(cases: Iterable[Case]) -> None:
    now = datetime.now(UTC)

    def cells(case: Case) -> tuple[object, ...]:
        age = duration((now - case.received_at).total_seconds())
        why = case.next_step, case.cause, case.risk_level
        return case.deposit.deposit_ref, *why, money(case.deposit), age, approvals(case)

    head = "REF", "NEXT STEP", "CAUSE", "RISK", "AMOUNT", "AGE", "APPROVALS"
    table(head, map(cells, cases), "No holds found.")


def matches(cases: Iterable[Case]) -> None:
    def cells(case: Case) -> tuple[object, ...]:
        deposit = case.deposit
        what = money(deposit), deposit.customer_ref, moment(case.received_at)
        return deposit.deposit_ref, case.state, case.cause, *what

    head = "REF", "STATE", "CAUSE", "AMOUNT", "CUSTOMER", "RECEIVED"
    table(head, map(cells, cases), "No case was found.")


@contextmanager
def progress(tally: Counter[str]) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each result. It shows the tally so far on stderr."""
    screen = console(stderr=True)
    began = time.monotonic()
    next_line = began + PROGRESS_EVERY
    spinner = screen.status("")

    def advance() -> None:
        nonlocal next_line
        now = time.monotonic()
        line = f"So far {_tally(tally)}, at {tally.total() / (now - began):.1f} a second."
        if screen.is_terminal:
            spinner.update(line)
            spinner.start()
        elif now >= next_line:
            next_line = now + PROGRESS_EVERY
            click.echo(line, err=True)

    try:
        yield advance
    finally:
        spinner.stop()


def swept(tally: Counter[str], *, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"swept": tally.total(), "results": tally}))
    else:
        click.echo(f"Swept {_tally(tally)}." if tally else "Nothing was due.")


def describe(error: Exception) -> str:
    """Say what went wrong, without the SQL and the parameters that a database error quotes."""
    cause = getattr(error, "orig", None) or error
    message = " ".join([str(cause).strip().partition("\n")[0], *getattr(error, "__notes__", [])])
    ours = Refused, ReadBackFailed, ValueError, LookupError, RuntimeError
    is_refusal = type(error) in ours and message
    return printable(message if is_refusal else f"{type(error).__name__}: {message}")


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def _tally(tally: Counter[str]) -> str:
    return f"{tally.total():,}: " + ", ".join(f"{n:,} {name}" for name, n in sorted(tally.items()))


def money(deposit: Deposit) -> str:
    amount = "" if deposit.amount is None else f"{deposit.amount:f}"
    return f"{amount} {deposit.asset or ''}".strip()


def approvals(case: Case) -> str:
    waiting = [f"{action} by {operator}" for action, operator in case.approvals]
    if case.release_pending:
        waiting.append("released, and waits for a screening to confirm it")
    return ", ".join(waiting)


def moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S} UTC"


def table(head: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str = "") -> None:
    """Print rows as they come, and never cut or wrap a cell: operators copy refs from here."""
    lines = ([printable(str(cell or "-")) for cell in row] for row in rows)
    first = list(itertools.islice(lines, _ROWS_TO_MEASURE))
    if not first:
        click.echo(if_empty)
        return
    widths = [min(max(map(len, column)), 100) for column in zip(head, *first, strict=True)]
    for line in itertools.chain([head], first, lines):
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
