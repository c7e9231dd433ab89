"""`foreshock executions`"""

from contextlib import closing
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from .. import _strict_json
from .common import database_option, printable, usage_errors

if TYPE_CHECKING:
    from ..provider.store import Store


@click.command()
@database_option
@click.option("--settle", "key", metavar="KEY", help="Record this key's final outcome.")
@click.option("--result", metavar="JSON", help="Record SUCCEEDED, with this object.")
@click.option(
    "--failure",
    type=(str, click.IntRange(400, 599)),
    metavar="CODE STATUS",
    help="Record DEFINED_FAILURE, with this errorCode and HTTP status.",
)
def executions(
    database: str, key: str | None, result: str | None, failure: tuple[str, int] | None
) -> None:
    """List or resolve a provider's unknown executions.

    Lists the keys that have no outcome, oldest first, in tab-separated columns: key, time
    accepted, correlationId and payload. A recent one may still be running.

    Use --settle only once you know what became of the work. A recorded outcome never changes.
    For a deposit, the verdict in --result must be HOLD or REJECT.
    """
    if (result is not None) + (failure is not None) != (key is not None):
        raise click.UsageError("--settle goes with exactly one of --result and --failure.")
    from ..provider import StoreError
    from ..provider.store import Store

    names = {"database_url": "--database", "error_code": "CODE"}
    try:
        with usage_errors(**names), closing(Store(database)) as store:
            if key is None:
                _list(store)
            else:
                _record_outcome(store, key, result or "", failure)
    except StoreError as error:
        raise click.ClickException(str(error)) from None


def _list(store: "Store") -> None:
    count = 0
    for execution in store.unfinished():
        accepted = datetime.fromtimestamp(execution.accepted_at, UTC).isoformat(timespec="seconds")
        columns = execution.key, accepted, execution.correlation_id, execution.payload.decode()
        click.echo("\t".join(map(printable, columns)))
        count += 1
    click.echo(f"{count:,} with no outcome.", err=True)


def _record_outcome(store: "Store", key: str, text: str, failure: tuple[str, int] | None) -> None:
    from ..provider import outcomes

    # Escape the key, since a database raises on an argument that was not valid UTF-8.
    execution = store.find(printable(key))
    if execution is None:
        raise click.ClickException(f"The key {key!r} was never accepted.")
    if failure is not None:
        outcome = outcomes.failed(outcomes.DefinedFailure(*failure), execution.correlation_id)
    else:
        try:
            result = _strict_json.loads(text.encode())
            outcome = outcomes.succeeded(result, execution.correlation_id)
        except (ValueError, TypeError) as error:
            raise click.UsageError(f"--result must be a JSON object: {error}") from None
        is_deposit = execution.finish_at is not None  # Only `foreshock serve` sets that time.
        if is_deposit:
            _check_holds_or_rejects(result)
    if not store.record_outcome(key, outcome, by="operator"):
        raise click.ClickException(f"The key {key!r} already has an outcome, which can't change.")
    click.echo(printable(outcome.body.decode()))


def _check_holds_or_rejects(result: dict[str, Any]) -> None:
    """Refuse a deposit's result that a ledger could read as a CREDIT."""
    # Some JSON readers, such as Go's, ignore the letter case of a field's name.
    spellings = [name for name in result if name.casefold() == "verdict"]
    if spellings != ["verdict"] or result["verdict"] not in ("HOLD", "REJECT"):
        raise click.ClickException(
            'In the result of a deposit, "verdict" must be HOLD or REJECT, and must appear once, '
            "in lower case. Only the screening service can credit a deposit. Leave the key for "
            "`foreshock serve` to finish, or record a --failure and review it in your ledger."
        )
