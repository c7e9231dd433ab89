"""`foreshock gate`. Django's `manage.py foreshock` runs the same `COMMANDS`.

Each command finds its gate by calling the context's `obj`, so that `--help` loads no application.
"""

import copy
import functools
import logging
import os
import pkgutil
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from .._decision import NextStep
from .._errors import BadValue, MissingExtra
from ..gate import Case, Gate, State
from . import gate_output as output
from . import gate_sweep
from .common import printable

_ABOVE_ZERO = click.FloatRange(0, min_open=True)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
_operator = click.option("--operator", required=True, metavar="NAME", help="Who is acting.")
_reason = click.option("--reason", required=True, metavar="TEXT", help="Why, for the history.")


def _with_gate(command: Callable[..., None]) -> Callable[..., None]:
    """Pass the gate first, and report whatever goes wrong in one line."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        gate = click.get_current_context().obj()
        try:
            command(gate, **arguments)
        except (click.ClickException, BrokenPipeError):
            raise
        except BadValue as error:
            raise click.UsageError(f"--{error.name.replace('_', '-')} {error.problem}.") from None
        except Exception as error:  # noqa: BLE001 - each store and callback has errors of its own
            raise click.ClickException(output.describe(error)) from None

    return run


@click.command()
@click.option(
    "--max-age",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="Exit with 1 if any hold is older than this.",
)
@click.option(
    "--max-overdue",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="Exit with 1 if any hold has waited for a sweep longer than this.",
)
@_json
@_with_gate
def status(gate: Gate, max_age: float | None, max_overdue: float | None, as_json: bool) -> None:
    """Count the holds by next step and cause.

    Holds that stay overdue mean that no sweeper is running, or that it can't keep up.
    """
    rows = gate.summary()
    (output.as_json if as_json else output.summary)(rows)
    oldest = max((row.oldest for row in rows), default=0)
    overdue = max((row.overdue for row in rows), default=0)
    if max_age is not None and not oldest <= max_age:
        raise click.ClickException(f"The oldest hold is {output.span(oldest)} old.")
    if max_overdue is not None and not overdue <= max_overdue:
        raise click.ClickException(f"A hold is {output.span(overdue)} overdue: is a sweep running?")


@click.command()
@click.option(
    "--next-step",
    type=click.Choice([s.value for s in NextStep if s is not NextStep.NONE], case_sensitive=False),
    help="Only holds with this next step.",
)
@click.option("--cause", help="Only holds with this cause, as `status` shows it.")
@_json
@_with_gate
def holds(gate: Gate, next_step: str | None, cause: str | None, as_json: bool) -> None:
    """List the holds: reviews first, the most severe at the top.

    With --json, each line is one case.
    """
    cases = gate.holds(next_step=next_step, cause=cause)
    if not as_json:
        output.holds(cases)
        return
    for case in cases:
        output.as_json(case)


@click.command()
@click.argument("ref")
@_json
@_with_gate
def show(gate: Gate, ref: str, as_json: bool) -> None:
    """Show a case, what may be done with it, and its history."""
    if (case := gate.get(ref)) is None:
        raise LookupError(f"the gate has no deposit {ref!r}")
    options, history = gate.options(ref), gate.history(ref)
    if as_json:
        output.as_json(output.plain(case) | {"options": options, "history": history})
    else:
        output.case(case, options, history)


@click.command()
@click.option(
    "--per-second",
    type=_ABOVE_ZERO,
    default=20,
    show_default=True,
    metavar="N",
    help="The most screenings that this process starts in a second.",
)
@click.option("--seconds", type=_ABOVE_ZERO, metavar="N", help="Start none after this long.")
@click.option("--forever", is_flag=True, help="Keep sweeping until SIGTERM or Ctrl-C.")
@_json
@_with_gate
def sweep(
    gate: Gate, per_second: float, seconds: float | None, forever: bool, as_json: bool
) -> None:
    """Decide the holds that are due.

    SIGTERM or Ctrl-C starts no more screenings, and records those under way. A second one stops
    at once. It exits with 1 on an error, such as a refused API key or a database that is down.
    With --forever, an error is reported and outlived.
    """
    if forever and seconds is not None:
        raise click.UsageError("--forever and --seconds don't go together.")
    if forever:
        gate_sweep.forever(gate, per_second, as_json)
    else:
        gate_sweep.once(gate, per_second, seconds or float("inf"), as_json)


def _moment(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise click.BadParameter("write it like 2026-11-01 or 2026-11-01T09:30+08:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@click.command()
@click.option("--since", callback=_moment, metavar="TIME", help="From this time on.")
@click.option("--until", callback=_moment, metavar="TIME", help="Up to, but not at, this time.")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@_with_gate
def export(gate: Gate, since: datetime | None, until: datetime | None) -> None:
    """Print events as JSON Lines, oldest first.

    Times are ISO 8601, and in UTC unless they have an offset. November is
    --since 2026-11-01 --until 2026-12-01.
    """
    if since and until and since >= until:
        raise click.UsageError("--until must be later than --since. A date means its midnight.")
    for event in gate.events(since=since, until=until):
        output.as_json(event)


@click.command()
@click.argument("ref", required=False)
@click.option("--cause", help="Every hold with this cause, in place of REF.")
@_operator
@_reason
@_json
@_with_gate
def requeue(gate: Gate, ref: str | None, cause: str | None, as_json: bool, **who: Any) -> None:
    """Make holds due now, in the same round."""
    if (ref is None) == (cause is None):
        raise click.UsageError("Give either REF or --cause.")
    count = gate.requeue(ref, cause=cause, **who)
    if as_json:
        output.as_json({"requeued": count})
    elif count:
        click.echo(f"Requeued {count:,} for the next sweep.")
    else:
        click.echo("Requeued 0: no RETRY, REDECIDE or ALERT hold has that cause.")


def _action(name: str, help: str, *options: Callable[[Any], Any]) -> click.Command:
    def act(gate: Gate, ref: str, as_json: bool, **arguments: str) -> None:
        case = getattr(gate, name)(ref, **arguments)
        if as_json:
            output.as_json(case)
        else:
            click.echo(printable(f"{ref}: {_outcome(case, gate.approvals)}"))

    command = _with_gate(act)
    for decorate in (_json, _reason, _operator, *options, click.argument("ref")):
        command = decorate(command)
    return click.command(name, help=help)(command)


def _outcome(case: Case, needed: int) -> str:
    if case.approvals:
        return (
            f"{len(case.approvals)} of {needed} approvals to {case.approvals[0].action}. "
            "It stays held until someone else runs the same command."
        )
    if case.next_step is NextStep.ROUTE:
        return "REJECTED, but routing failed. A sweep tries again in a minute."
    if case.state is State.HELD:
        return f"due now, in round {case.round}."
    return f"{case.state}, to {case.pool}." if case.pool else f"{case.state}."


COMMANDS = [
    status,
    holds,
    show,
    sweep,
    export,
    requeue,
    _action("rescreen", "Approve a fresh screening, in the next round."),
    _action("release", "Approve the credit of a deposit that is held for review."),
    _action(
        "reject",
        "Reject a hold for good, and route it.",
        click.option("--pool", required=True, help="Where the money goes."),
    ),
    _action("void", "Close a hold that has no money behind it."),
]


def _app_option(**settings: Any) -> click.Option:
    def remember(context: click.Context, option: click.Parameter, app: str | None) -> None:
        if app is not None or context.obj is None:
            context.obj = functools.partial(_load, app)

    help = "Where your Gate is, such as myledger:gate. The current directory is searched first."
    settings |= {"metavar": "MODULE:NAME", "callback": remember, "expose_value": False}
    return click.Option(["--app"], help=help, **settings)


def _with_app(command: click.Command) -> click.Command:
    """Let --app also follow the command. This is a copy, as `manage.py` has no such option."""
    command = copy.copy(command)
    command.params = [*command.params, _app_option()]
    return command


gate_group = click.Group(
    "gate",
    commands=[_with_app(command) for command in COMMANDS],
    params=[_app_option(envvar="FORESHOCK_GATE", show_envvar=True)],
    help="Watch, sweep and review a ledger's holds.",
)


def _load(app: str | None) -> Gate:
    if not app:
        raise click.UsageError("Say where your Gate is: foreshock gate --app myledger:gate ...")
    sys.path.insert(0, os.getcwd())
    try:
        gate = pkgutil.resolve_name(app.strip())
    except MissingExtra:
        raise
    except Exception as error:  # noqa: BLE001 - importing runs the application's code
        in_django = type(error).__module__.startswith("django.")
        advice = "For a Django project, run manage.py foreshock. " if in_django else ""
        raise click.UsageError(
            f"{advice}The gate {app!r} did not load. "
            f"{type(error).__name__}: {printable(str(error))}"
        ) from None
    # After the import, so that this does nothing if the application has set up logging.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    if not isinstance(gate, Gate):
        raise click.UsageError(
            f"--app must name a Gate, like myledger:gate, and {app!r} is a {type(gate).__name__}."
        )
    return gate
