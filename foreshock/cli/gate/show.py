"""What `foreshock gate show` prints."""

import json
from collections.abc import Iterator
from typing import Any

import click

from ..._deposit import Deposit
from ...gate import Case, Event, EventKind, Option
from ...gate._repeats import fold
from ...gate._rules.transfers import likeness, transfer_of
from .output import approvals, moment, money, plain, table


def case(case: Case, twins: list[Case], options: dict[str, Option], history: list[Event]) -> None:
    table(("CASE", ""), ((name, value) for name, value in _facts(case).items() if value))
    click.echo()
    table(("DEPOSIT", ""), ((name, _text(value)) for name, value in plain(case.deposit).items()))
    twins_of(case, twins)
    if any(option.refusal is None for option in options.values()):
        click.echo()
        table(("ACTION", "ALLOWED"), ((name, _allowed(each)) for name, each in options.items()))
    click.echo()
    table(("TIME", "EVENT", ""), _history(case.deposit, history), "No events yet.")


def twins_of(case: Case, twins: list[Case]) -> None:
    """Print a table of the case's twins, if it has any."""
    if twins:
        click.echo()
        head = "TWIN", "STATE", "CAUSE", "AMOUNT", "IT IS"
        table(head, (_twin(case.deposit, twin) for twin in twins))


def _facts(case: Case) -> dict[str, object]:
    return {
        "deposit_ref": case.deposit.deposit_ref,
        "state": case.state,
        "next_step": case.next_step,
        "cause": case.cause,
        "round": str(case.round),
        "risk_level": case.risk_level,
        "pool": case.pool,
        "coverage_degraded": case.coverage_degraded and "yes",
        "approvals": approvals(case),
        "duplicate_of": case.duplicate_of,
        "received_at": moment(case.received_at),
        "screened_at": case.screened_at and moment(case.screened_at),
        "due_at": case.due_at and moment(case.due_at),
    }


def _twin(deposit: Deposit, twin: Case) -> tuple[object, ...]:
    alike = likeness(transfer_of(deposit), transfer_of(twin.deposit))
    return twin.deposit.deposit_ref, twin.state, twin.cause, money(twin.deposit), alike.value


def _allowed(option: Option) -> str:
    if option.refusal:
        return f"no: {option.refusal}"
    allowed = "yes" if option.people == 1 else f"yes, by {option.people} people"
    return f"{allowed}, and a fresh screening must confirm it" if option.confirms else allowed


def _history(deposit: Deposit, events: list[Event]) -> Iterator[tuple[str, str, str]]:
    for run in fold(events, lambda event: _summary(deposit, event)):
        summary = _summary(deposit, run.first)
        if run.times > 1:
            summary = f"{run.times:,} times, the last at {moment(run.last.at)}: {summary}"
        yield moment(run.first.at), run.first.kind, summary


def _summary(deposit: Deposit, event: Event) -> str:
    record = event.record
    if "verdict" in record:
        codes = ",".join(record["reason_codes"])
        replayed = "replayed" if record["replayed"] else None
        facts = f"round {record['round']}", record["cause"], codes, record["risk_level"], replayed
        # A verdict's detail is advice for a ledger with no gate, such as "credit it once".
        detail = f" {record['detail']}" if record["cause"] else ""
        return f"{record['verdict']} ({', '.join(filter(None, facts))}).{detail}"
    if event.kind == EventKind.CONFLICT:
        return _differences(plain(deposit), json.loads(record["request_body"]))
    shown = ((name, value) for name, value in record.items() if name != "request_body")
    return " ".join(f"{name}={_quoted(value)}" for name, value in shown)


def _differences(first: dict[str, Any], later: dict[str, Any]) -> str:
    changes = [
        f"{name}: {_quoted(first.get(name))} came again as {_quoted(later.get(name))}"
        for name in first | later
        if _quoted(first.get(name)) != _quoted(later.get(name))
    ]
    return "; ".join(changes)


def _text(value: object) -> str:
    return value if isinstance(value, str) and value else _quoted(value)


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
