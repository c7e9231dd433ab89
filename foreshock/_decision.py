"""What `decide()` returns."""

from datetime import datetime
from enum import StrEnum
from typing import Any, NoReturn

import attrs

from ._redact import storable
from ._version import __version__

_NO_TRUTH_VALUE = "has no truth value, or a HOLD would pass an `if`: compare the verdict with `is`"


class Verdict(StrEnum):
    """Whether money may move.

    CREDIT: The service approved the deposit. Credit the customer, once.
    HOLD: Don't credit it yet. The decision's `next_step` says what ends the hold.
    REJECT: The service refused the deposit. Never credit it.

    Compare with `is`. A bare `if verdict:` raises TypeError, since a HOLD would pass it.
    """

    CREDIT = "CREDIT"
    HOLD = "HOLD"
    REJECT = "REJECT"

    def __bool__(self) -> NoReturn:
        raise TypeError(f"a Verdict {_NO_TRUTH_VALUE}")


class Cause(StrEnum):
    """Why the client held a deposit. The cause is None where the verdict is the service's own.

    UNRECOGNIZED: The verdict is an unknown word, or a CREDIT that comes with reasons.
    MALFORMED: The body of a 200 is not a strict JSON verdict about this deposit.
    RATE_LIMITED: The service answered 429.
    SERVER_ERROR: The service answered with a 5xx.
    BAD_STATUS: The service answered with any other status but 200.
    TIMEOUT: No complete response came within the client's `timeout`.
    DNS: The host name did not resolve.
    TLS: The handshake failed, or the certificate is not trusted.
    CONNECTION: The connection was refused, reset or cut short.
    BACKING_OFF: Nothing was sent, as the client is pausing after a 429 or in an outage.
    INTERNAL: The client is closed, or could not make the call for a reason that `detail` gives.
    """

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
    """What the ledger does next with the deposit.

    NONE: The verdict is CREDIT. Credit the deposit once. If it is `replayed`, check its age first.
    ROUTE: The verdict is REJECT. Book the money to the decision's `pool`, and never ask again.
    REDECIDE: The screening was incomplete. After `retry_after`, ask again in `next_round`.
    RETRY: No verdict arrived. After `retry_after`, ask again in the same round.
    REVIEW: A person must judge the deposit. Don't ask again automatically.
    ALERT: An engineer must fix something, such as the API key. After `retry_after`, ask again in
        the same round. If there is no `retry_after`, a person must look at the deposit first.
    """

    NONE = "NONE"
    ROUTE = "ROUTE"
    REDECIDE = "REDECIDE"
    RETRY = "RETRY"
    REVIEW = "REVIEW"
    ALERT = "ALERT"


@attrs.frozen(kw_only=True)
class Decision:
    """The result of one `decide()` call. Credit the deposit only if its `verdict` is CREDIT.

    It is frozen and can be pickled. A bare `if decision:` raises TypeError, since a HOLD would
    pass it. Store `to_dict()` as the evidence for what you did.

    Attributes:
        verdict: CREDIT, HOLD or REJECT.
        cause: Why the client held the deposit, or None if the verdict is the service's own.
        next_step: What the ledger does next.
        next_round: The `round` to pass when you ask about this deposit again.
        retry_after: The seconds to wait before that. None means that the ledger must not ask
            again by itself: the deposit is decided, or a person must look at it first.
        reason_codes: The service's reason codes, from any depth of its answer.
        risk_level: The service's word for the risk, or None.
        pool: Where the service says that rejected money goes, or None.
        coverage_degraded: Whether the service reported a gap in what it could check.
        replayed: Whether the service repeated a saved answer. It can't prevent a second credit.
        releasable: Whether the screening finished, so that people may decide to release a hold.
        service: The base URL that was asked.
        deposit_ref, round, idempotency_key: What was asked.
        status_code, request_id: Those of the last attempt's response, or None.
        detail: One line for a person. Its wording may change.
        attempts: How many requests may have reached the service.
        elapsed: The seconds that the call took.
        decided_at: When the call ended, in UTC.
    """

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
        """Return the audit record, as plain JSON values that fit a PostgreSQL jsonb column.

        It has every attribute, the exact `request_body`, and the first 4 KiB of the response as
        `response_excerpt`. So it holds the deposit's addresses and amount, but never the API key.
        """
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
