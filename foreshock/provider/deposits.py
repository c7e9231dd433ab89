"""The deposit gate as a provider, for ledgers in other languages."""

import functools
import threading
from typing import Any

from starlette.applications import Starlette

from .._client import Client
from .._decision import Cause
from .._deposit import FIELDS
from .._deposit_json import deposit_from_json
from .._http.endpoint import check_credential
from .app import app_for
from .executor import Executor, Unfinished, logger
from .outcomes import DefinedFailure
from .store import Store, StoreError

# A second past the client's timeout, so that a request under way is seldom repeated.
FINISH_AFTER = 6.0
_AFTER_AN_ALERT = 60.0

# By the first word of the error, since an envelope has no room for a message.
_ERROR_CODES = {name: f"INVALID_{name.upper()}" for name in (*FIELDS, "extra", "round")}
_ERROR_CODES["unknown"] = "UNKNOWN_DEPOSIT_FIELD"


def deposit_app(client: Client, *, token: str, database_url: str, create: bool) -> Starlette:
    """Return the app of `foreshock serve`, and start finishing its unknown executions."""
    token = check_credential("token", token)
    store = Store(database_url, create=create)
    executor = Executor(functools.partial(_decide, client), store, token, FINISH_AFTER)
    threading.Thread(target=_keep_finishing, args=[executor], daemon=True).start()
    return app_for(executor, token)


def _decide(client: Client, payload: dict[str, Any], key: str) -> dict[str, Any]:
    try:
        deposit, round = deposit_from_json(payload)
    except ValueError as error:
        logger.warning("The payload of %r is no deposit: %s", key, error)
        code = _ERROR_CODES.get(str(error).split()[0], "INVALID_DEPOSIT")
        raise DefinedFailure(code, 422) from None
    decision = client.decide(deposit, round=round)
    if decision.cause in (None, Cause.UNRECOGNIZED):
        return decision.to_dict()
    if decision.cause is Cause.BAD_STATUS and decision.status_code in range(400, 500):
        raise DefinedFailure("SCREENING_REFUSED", 502)
    # An outage is neither billed nor passed off as a decision.
    raise Unfinished(_AFTER_AN_ALERT if decision.retry_after is None else decision.retry_after)


def _keep_finishing(executor: Executor) -> None:
    """Ask again under the same key and round: safe only because decide() is idempotent."""
    pause = 0.0
    while not executor.closed.wait(pause):
        try:
            pause = _finish_one(executor)
        except StoreError as error:
            logger.error("Unknown executions must wait, as %s", error)
            pause = 2.0


def _finish_one(executor: Executor) -> float:
    """Return the seconds to pause before the next."""
    execution = executor.store.claim_due(lease=FINISH_AFTER)
    if execution is None:
        return 1.0
    try:
        executor.store.settle(execution.key, executor.run(execution), by="finisher")
    except Unfinished as unfinished:
        executor.store.postpone(execution.key, unfinished.retry_after)
        return 0.2  # The service is likely still down: don't run the whole backlog against it.
    return 0.0
