"""`foreshock gate`. Django's `manage.py foreshock` runs the same `COMMANDS`."""

import copy
import functools
import heapq
import logging
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import click

from ..._decision import NextStep
from ..._errors import MissingExtra
from ...gate import Case, Gate
from ..common import printable
from . import output as output
from . import show as gate_show
from . import sweep as gate_sweep
from .actions import ACTIONS
from .common import json_option, with_gate
from .watchdog import exits_if_stuck

STATUS_SECONDS = 30.0

_SEARCHED = (
    "Searched: whole refs, transaction hashes and senders, and a customer in the same upper and "
    "lower case. Not searched: receiving addresses, memos and extra fields, such as "
    "further senders."
)

_ABOVE_ZERO = click.FloatRange(0, min_open=True)


def _with_deadline(command: Callable[..., None]) -> Callable[..., None]:
    """Limit a command's time, including the application's import, which may use the database."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        message = f"The database hasn't answered in {STATUS_SECONDS:g} s."
        with exits_if_stuck(STATUS_SECONDS, message):
            command(**arguments)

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
@json_option
@_with_deadline
@with_gate
def status(gate: Gate, max_age: float | None, max_overdue: float | None, as_json: bool) -> None:
    """Count the holds by next step and cause.

    Holds that stay overdue mean that no sweeper is running, or that it can't keep up.
    It exits with 1 if the database hasn't answered in 30 s.
    """
    rows = gate.summary()
    (output.as_json if as_json else output.summary)(rows)
    oldest = max((row.oldest for row in rows), default=0)
    overdue = max((row.overdue for row in rows), default=0)
    if max_age is not None and not oldest <= max_age:
        raise click.ClickException(f"The oldest hold is {output.duration(oldest)} old.")
    if max_overdue is not None and not overdue <= max_overdue:
        raise click.ClickException(
            f"A hold is {output.duration(overdue)} overdue: is a sweep running?"
        )


@click.command()
@click.option(
    "--next-step",
    type=click.Choice([s.value for s in NextStep if s is not NextStep.NONE], case_sensitive=False),
    help="Only holds with this next step.",
)
@click.option("--cause", help="Only holds with this cause, as `status` shows it.")
@json_option
@with_gate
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
@click.argument("text")
@json_option
@with_gate
def find(gate: Gate, text: str, as_json: bool) -> None:
    """Find cases by ref, transaction hash, customer or sender.

    TEXT must be the whole value. Receiving addresses, memos and extra fields are not searched.
    It lists cases in any state, newest first. With --json, each line is one case.
    """
    if not text.strip():
        raise click.UsageError("TEXT is blank.")
    cases = _search(gate, text)
    if not as_json:
        output.matches(cases)
        click.echo(_SEARCHED, err=True)
        return
    for case in cases:
        output.as_json(case)


def _search(gate: Gate, text: str) -> Iterator[Case]:
    searches = [gate.find(tx_hash=text), gate.find(from_address=text)]
    # These two match exactly, and pasted text often has a space at one end.
    for spelling in dict.fromkeys([text, text.strip()]):
        searches.append(gate.find(customer_ref=spelling))
        if (case := gate.get(spelling)) is not None:
            searches.append(iter([case]))
    seen = set()
    for case in heapq.merge(*searches, key=lambda case: case.received_at, reverse=True):
        if case.deposit.deposit_ref not in seen:
            seen.add(case.deposit.deposit_ref)
            yield case


@click.command()
@click.argument("ref")
@json_option
@with_gate
def show(gate: Gate, ref: str, as_json: bool) -> None:
    """Show a case, its twins, what may be done with it, and its history."""
    if (case := gate.get(ref)) is None:
        raise LookupError(f"the gate has no deposit {ref!r}")
    twins = gate.twins(ref)
    options = gate.options(ref)
    history = gate.history(ref)
    if as_json:
        more = {"twins": twins, "options": options, "history": history}
        output.as_json(output.plain(case) | more)
    else:
        gate_show.case(case, twins, options, history)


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
@json_option
@with_gate
def sweep(
    gate: Gate, per_second: float, seconds: float | None, forever: bool, as_json: bool
) -> None:
    """Decide the holds that are due.

    SIGTERM or Ctrl-C starts no more screenings, and records those under way. A second one stops
    at once. It exits with 1 on an error, such as a refused API key or a database that is down.
    With --forever, it reports an error and goes on, and exits with 1 only if it has been stuck
    for two leases.
    """
    if forever and seconds is not None:
        raise click.UsageError("--forever and --seconds don't go together.")
    if forever:
        gate_sweep.forever(gate, per_second, as_json)
    else:
        gate_sweep.once(gate, per_second, seconds or float("inf"), as_json)


def _parse_time(
    context: click.Context, option: click.Parameter, text: str | None
) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise click.BadParameter("write it like 2026-11-01 or 2026-11-01T09:30+08:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@click.command()
@click.option("--since", callback=_parse_time, metavar="TIME", help="From this time on.")
@click.option("--until", callback=_parse_time, metavar="TIME", help="Up to, but not at, this time.")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@with_gate
def export(gate: Gate, since: datetime | None, until: datetime | None) -> None:
    """Print events as JSON Lines, oldest first.

    Times are ISO 8601, and in UTC unless they have an offset. November is
    --since 2026-11-01 --until 2026-12-01. --until must be at least a lease in the past, since a
    later range can still grow.
    """
    if since and until and since >= until:
        raise click.UsageError("--until must be later than --since. A date means its midnight.")
    for event in gate.events(since=since, until=until):
        output.as_json(event)


COMMANDS = [status, holds, find, show, sweep, export, *ACTIONS]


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
