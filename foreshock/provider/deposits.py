"""Deposit decisions as a provider, for ledgers in other languages."""

import functools
import threading
from typing import Any

from starlette.applications import Starlette

from .._client import Client
from .._decision import Cause, Decision, NextStep
from .._deposit import Deposit
from .._deposit_json import UnknownField, deposit_from_json
from .._errors import BadValue, hides_secrets
from .._http.endpoint import check_credential
from .api_key import ApiKeyMonitor
from .app import app_for
from .executor import Executor, Refused, Unfinished
from .finisher import keep_finishing
from .outcomes import DefinedFailure
from .store import Store

LEASE = 12.0  # Seconds. A run must fit in half of the lease, and decide() takes 5 s at most.

_NO_SENDER = (
    "from_address is missing or blank, so the service might screen nobody. Pass "
    "--no-require-sender only if the service finds the sender on the chain by itself."
)


@hides_secrets
def deposit_app(
    client: Client, *, token: str, database_url: str, create: bool, require_sender: bool = True
) -> Starlette:
    """Return the app of `foreshock serve`, and start finishing its unknown executions."""
    token = check_credential("token", token)
    monitor = ApiKeyMonitor(client)
    decide_first = functools.partial(_decide, monitor, is_first_run=True)
    # The finisher repeats the same deposit and round, which is safe because decide() is idempotent.
    decide_again = functools.partial(_decide, monitor, is_first_run=False)
    check = functools.partial(_check_deposit, require_sender=require_sender)
    executor = Executor(decide_first, Store(database_url, create=create), token, LEASE, check)
    args = executor, decide_again, LEASE
    threading.Thread(target=keep_finishing, args=args, daemon=True).start()
    threading.Thread(target=monitor.keep_rechecking, args=[executor.closed], daemon=True).start()
    return app_for(executor, token, is_key_refused=lambda: monitor.is_refused)


def _check_deposit(payload: dict[str, Any], *, require_sender: bool) -> None:
    """Only a new key meets this check. One that was accepted may have been screened already."""
    deposit, _ = _read_deposit(payload)
    if require_sender and not (deposit.from_address or "").strip():
        raise Refused("NO_SENDER", _NO_SENDER)


def _decide(
    monitor: ApiKeyMonitor, payload: dict[str, Any], key: str, *, is_first_run: bool
) -> dict[str, Any]:
    deposit, round = _read_deposit(payload)
    decision = monitor.decide(deposit, round)
    if decision.cause in (None, Cause.UNRECOGNIZED):
        return decision.to_dict()
    # A refusal is a certain failure only if no request came before it, since an earlier request
    # may have been screened.
    if is_first_run and decision.attempts == 1 and _is_refusal(decision):
        raise DefinedFailure("SCREENING_REFUSED", 502)
    # SUCCEEDED would charge the caller for an outage, so leave the outcome unknown.
    # An ALERT's retry_after is minutes long, so the finisher uses its own, shorter waits.
    raise Unfinished(None if decision.next_step is NextStep.ALERT else decision.retry_after)


def _is_refusal(decision: Decision) -> bool:
    return decision.next_step is NextStep.ALERT and decision.status_code in range(400, 500)


def _read_deposit(payload: dict[str, Any]) -> tuple[Deposit, int]:
    try:
        return deposit_from_json(payload)
    except ValueError as error:
        raise Refused(_error_code(error), f"the payload is no deposit: {error}") from None


def _error_code(error: ValueError) -> str:
    if isinstance(error, BadValue):
        return f"INVALID_{error.name.upper()}"
    return "UNKNOWN_DEPOSIT_FIELD" if isinstance(error, UnknownField) else "INVALID_DEPOSIT"
