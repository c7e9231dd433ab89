"""The commands of `foreshock gate` by which a person acts on a case."""

from collections.abc import Callable
from typing import Any

import click

from ..._decision import NextStep
from ...gate import Case, Gate, State
from ..common import printable
from . import output as output
from . import show
from .common import json_option, with_gate

_ref = click.argument("ref")


def _ref_or_cause(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--cause", help="Every hold with this cause, in place of REF.")(command)
    return click.argument("ref", required=False)(command)


def _operator_options(command: Callable[..., None]) -> Callable[..., None]:
    operator = click.option("--operator", required=True, metavar="NAME", help="Who is acting.")
    reason = click.option("--reason", required=True, metavar="TEXT", help="Why, for the history.")
    return operator(reason(json_option(with_gate(command))))


@click.command()
@_ref_or_cause
@_operator_options
def requeue(gate: Gate, ref: str | None, cause: str | None, as_json: bool, **who: Any) -> None:
    """Make holds due now, in the same round."""
    _require_one_of(ref, cause)
    count = gate.requeue(ref, cause=cause, **who)
    if as_json:
        output.as_json({"requeued": count})
    elif count:
        click.echo(f"Requeued {count:,} for the next sweep.")
        if ref is not None and (case := gate.get(ref)) is not None:
            show.twins_of(case, gate.twins(ref))
    else:
        click.echo("Requeued 0: no hold with that cause can be requeued.")


@click.command()
@_ref_or_cause
@_operator_options
def rescreen(gate: Gate, ref: str | None, cause: str | None, as_json: bool, **who: Any) -> None:
    """Approve a fresh screening, in the next round.

    With --cause, it skips each hold that has a note, a withdrawal or another action's approval.
    It also skips a hold whose twin was credited or rejected, or has a note or a withdrawal.
    """
    _require_one_of(ref, cause)
    if ref is not None:
        case = gate.rescreen(ref, **who)
        _report(gate, case, _describe_approval(case, gate.approvals), as_json)
        return
    assert cause is not None
    count = gate.rescreen(cause=cause, **who)
    if as_json:
        output.as_json({"approved": count})
    elif count:
        waiting = sum(1 for case in gate.holds(cause=cause) if _waits_for(case, "rescreen"))
        rest = f" Someone else must run the same command to finish {waiting:,}." if waiting else ""
        click.echo(f"Approved {count:,} for a fresh screening.{rest}")
    else:
        click.echo("Approved 0: no hold with that cause is open to your approval in bulk.")


@click.command()
@_ref
@_operator_options
def release(gate: Gate, ref: str, as_json: bool, **who: Any) -> None:
    """Approve the credit of a deposit that is held for review."""
    case = gate.release(ref, **who)
    _report(gate, case, _describe_approval(case, gate.approvals), as_json)


@click.command()
@_ref
@click.option("--pool", required=True, help="Where the money goes.")
@_operator_options
def reject(gate: Gate, ref: str, pool: str, as_json: bool, **who: Any) -> None:
    """Reject a hold for good, and route it."""
    case = gate.reject(ref, pool=pool, **who)
    _report(gate, case, _describe_approval(case, gate.approvals), as_json)


@click.command()
@_ref
@_operator_options
def void(gate: Gate, ref: str, as_json: bool, **who: Any) -> None:
    """Close a hold that has no money behind it.

    If its twins are void already, this takes as many people as a release.
    """
    case = gate.void(ref, **who)
    if case.state is State.VOID:
        _report(gate, case, "VOID.", as_json)
        return
    outcome = (
        f"{len(case.approvals)} of {gate.approvals} approvals to void. "
        "A twin is void already, so this transfer may never be booked."
    )
    advice = (
        "The case is in doubt: nothing credits it, and any release has ended.\n"
        "To void it, someone else runs the same command. "
        f"To book it, {gate.approvals} people rescreen it."
    )
    _report(gate, case, outcome, as_json, advice)


@click.command()
@_ref
@_operator_options
def withdraw(gate: Gate, ref: str, as_json: bool, **who: Any) -> None:
    """Cancel the approvals that wait, or a release that isn't confirmed yet."""
    case = gate.withdraw(ref, **who)
    _report(gate, case, f"withdrawn. It is {case.state}, as {case.cause}.", as_json)


@click.command()
@_ref
@_operator_options
def note(gate: Gate, ref: str, as_json: bool, **who: Any) -> None:
    """Add --reason to the history of a case in any state."""
    _report(gate, gate.note(ref, **who), "noted.", as_json)


ACTIONS = [requeue, rescreen, release, reject, void, withdraw, note]


def _require_one_of(ref: str | None, cause: str | None) -> None:
    if (ref is None) == (cause is None):
        raise click.UsageError("Give either REF or --cause.")


def _waits_for(case: Case, action: str) -> bool:
    return any(approval.action == action for approval in case.approvals)


def _report(gate: Gate, case: Case, outcome: str, as_json: bool, advice: str = "") -> None:
    if as_json:
        output.as_json(case)
    else:
        click.echo(printable(f"{case.deposit.deposit_ref}: {outcome}"))
        if advice:
            click.echo(advice)
        show.twins_of(case, gate.twins(case.deposit.deposit_ref))


def _describe_approval(case: Case, needed: int) -> str:
    """Say what came of an approval."""
    if case.approvals:
        return (
            f"{len(case.approvals)} of {needed} approvals to {case.approvals[0].action}. "
            "Nothing changes until someone else runs the same command."
        )
    if case.next_step is NextStep.ROUTE and case.due_at is None:
        return "REJECTED, but not routed: the books already have an entry for it."
    if case.next_step is NextStep.ROUTE:
        return "REJECTED, but routing failed. A sweep tries again in a minute."
    if case.release_pending:
        return "still HELD. A sweep credits it once a fresh screening confirms the release."
    if case.state is State.HELD:
        return f"due now, in round {case.round}."
    return f"{case.state}, to {case.pool}." if case.pool else f"{case.state}."
