"""What `decide()` returns."""

from datetime import datetime
from enum import StrEnum
from typing import Any, NoReturn

import attrs

from ._redact import storable
from ._version import __version__

_NO_TRUTH_VALUE = "has no truth value, or a HOLD would pass an `if`: compare the verdict with `is`"


class Verdict(StrEnum):
    """Whether money may move."""

    CREDIT = "CREDIT"
    HOLD = "HOLD"
    REJECT = "REJECT"

    def __bool__(self) -> NoReturn:
        raise TypeError(f"a Verdict {_NO_TRUTH_VALUE}")


class Cause(StrEnum):
    """Why the SDK made a HOLD of its own. A verdict of the service has no cause."""

    UNRECOGNIZED = "UNRECOGNIZED"
    MALFORMED = "MALFORMED"
    RATE_LIMITED = "RATE_LIMITED"
    SERVER_ERROR = "SERVER_ERROR"
    BAD_STATUS = "BAD_STATUS"
    TIMEOUT = "TIMEOUT"
    DNS = "DNS"
    TLS = "TLS"
    CONNECTION = "CONNECTION"
    BACKING_OFF = "BACKING_OFF"
    INTERNAL = "INTERNAL"


class NextStep(StrEnum):
    """What the ledger does next with the deposit."""

    NONE = "NONE"  # Credit it, once.
    ROUTE = "ROUTE"  # Send it to `pool`. This is final.
    REDECIDE = "REDECIDE"  # Ask afresh, in `next_round`, after `retry_after`.
    RETRY = "RETRY"  # Ask again, in the same round, after `retry_after`.
    REVIEW = "REVIEW"  # A person judges the deposit.
    ALERT = "ALERT"  # A person fixes the integration.


@attrs.frozen(kw_only=True)
class Decision:
    """The result of one `decide()` call. Money moves on `verdict` and on nothing else."""

    verdict: Verdict
    cause: Cause | None
    next_step: NextStep
    next_round: int
    retry_after: float | None
    reason_codes: tuple[str, ...]
    risk_level: str | None
    pool: str | None
    coverage_degraded: bool
    replayed: bool
    releasable: bool = False
    service: str | None = None
    deposit_ref: str
    round: int
    idempotency_key: str
    status_code: int | None
    request_id: str | None
    detail: str
    attempts: int
    elapsed: float
    decided_at: datetime
    _request_body: bytes = attrs.field(repr=False)
    _response_excerpt: str | None = attrs.field(repr=False)

    def __bool__(self) -> NoReturn:
        raise TypeError(f"a Decision {_NO_TRUTH_VALUE}")

    def __getstate__(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        added_later = {"service": None, "releasable": False}  # Older pickles lack these.
        for name, value in (added_later | state).items():
            object.__setattr__(self, name, value)

    def to_dict(self) -> dict[str, Any]:
        """Return the audit record: plain JSON values that fit a PostgreSQL jsonb column."""
        record = {name.lstrip("_"): value for name, value in self.__getstate__().items()}
        return {"schema": 1, "sdk_version": __version__, **record} | {
            "verdict": self.verdict.value,
            "cause": self.cause and self.cause.value,
            "next_step": self.next_step.value,
            "reason_codes": list(self.reason_codes),
            "deposit_ref": storable(self.deposit_ref),
            "decided_at": self.decided_at.isoformat(timespec="microseconds"),
            "request_body": self._request_body.decode(),
        }
