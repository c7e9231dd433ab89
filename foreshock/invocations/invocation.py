"""What `invoke()` returns."""

from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, NoReturn

import attrs


class Outcome(StrEnum):
    """What became of an execution, in the service's own words."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"
    ACCEPTED = "accepted"
    EXPIRED = "expired"
    IN_PROGRESS = "in_progress"


class Retry(StrEnum):
    """Whether to call again, and under which id."""

    NO = "NO"  # This id has ended. Read `outcome`: a duplicate may report a failure.
    SAME_ID = "SAME_ID"  # Send this id again. That is safe, since an id runs only once.
    FIX_REQUEST = "FIX_REQUEST"  # Fix the request or the API key, and keep the id.
    NEW_ID = "NEW_ID"  # It certainly gave no result, and its id is used up.
    CHECK_LATER = "CHECK_LATER"  # It is still running. Store any result, and ask again later.
    RECONCILE = "RECONCILE"  # Don't retry. A person must check the service's call log.


@attrs.frozen
class Unit:
    """One metered quantity. `value` is None, never zero, where the service left it out."""

    name: str | None
    value: int | Decimal | None
    source: str | None


@attrs.frozen
class Usage:
    """What an execution used: requests to the data source, and quantities. It has no prices."""

    provider_requests: int | None
    units: tuple[Unit, ...]


@attrs.frozen(kw_only=True)
class Execution:
    """The service's record of one execution. What is absent or unreadable is None."""

    id: str | None
    invocation_id: str
    capability: str | None
    operation: str | None
    provider: str | None
    outcome: Outcome | None
    error_category: str | None
    error_code: str | None
    usage: Usage | None
    request_id: str | None
    started_at: datetime | None
    finished_at: datetime | None


@attrs.frozen(kw_only=True)
class Invocation:
    """What one call of `invoke()` found out.

    `retry` says what to do next, and `detail` explains it to a person. `outcome` and `execution`
    are None if the response had no record of this call. `duplicate` is True if the service had
    already seen the id. The service keeps no copy of `result`, so store it at once.

    Using an Invocation as a bool raises TypeError, so that a failure can't pass for a success.
    """

    retry: Retry
    detail: str
    outcome: Outcome | None = None
    retry_after: float | None = None
    duplicate: bool = False
    result: Any = attrs.field(default=None, repr=False)
    execution: Execution | None = None
    error_code: str | None = None
    status_code: int | None = None
    request_id: str | None = None

    def __bool__(self) -> NoReturn:
        raise TypeError("an Invocation has no truth value: look at its outcome and its retry")
