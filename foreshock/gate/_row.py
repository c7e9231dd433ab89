"""What the gate stores, a field for each column. Times are epoch seconds by the database."""

from enum import StrEnum
from typing import NewType

import attrs

from .._decision import NextStep


class State(StrEnum):
    """What has become of a deposit.

    - HELD: nothing is booked yet. The case waits for the service or for operators.
    - CREDITED: the customer has the money. This is final.
    - REJECTED: the customer will not get the money, which goes to a pool. This is final.
    - VOID: the case was closed with no booking. Operators can reopen it.
    """

    HELD = "HELD"
    CREDITED = "CREDITED"
    REJECTED = "REJECTED"
    VOID = "VOID"


class GateCause(StrEnum):
    """The causes that the gate itself gives a case. docs/gate/reference.md explains each.

    A case's cause may also be the client's, such as TIMEOUT, or the service's reason codes. So
    `Case.cause` is a plain string: compare it with `==`, as in `case.cause == GateCause.RISK`.
    """

    RISK = "RISK"
    UNDECIDED = "UNDECIDED"
    UNDATED = "UNDATED"
    NO_SENDER = "NO_SENDER"
    DUPLICATE_TRANSFER = "DUPLICATE_TRANSFER"
    CONFLICT = "CONFLICT"
    REDELIVERED = "REDELIVERED"
    ADOPTED = "ADOPTED"
    WITHDRAWN = "WITHDRAWN"
    CALLBACK_FAILED = "CALLBACK_FAILED"
    ALREADY_POSTED = "ALREADY_POSTED"


# A cause that comes from a decision: the client's cause, or the service's reason codes. It is a
# type of its own so that mypy refuses a bare string, which could be a misspelt `GateCause`.
DecisionCause = NewType("DecisionCause", str)
CaseCause = GateCause | DecisionCause


class EventKind(StrEnum):
    """What an event records. docs/gate/reference.md explains each kind, and lists its `record`.

    Each member is a string, and equals the text that is stored.
    """

    # A result from the service. The kind says what the gate did with it.
    DECISION = "decision"
    STALE_DECISION = "stale_decision"
    LATE_DECISION = "late_decision"
    KEPT_DECISION = "kept_decision"
    UNPOSTED_DECISION = "unposted_decision"

    # What an operator did.
    APPROVAL = "approval"
    RELEASE = "release"
    RELEASE_APPROVED = "release_approved"
    REJECT = "reject"
    VOID = "void"
    REQUEUE = "requeue"
    RESCREEN = "rescreen"
    WITHDRAW = "withdraw"
    NOTE = "note"

    # What the gate did or noticed by itself.
    ROUTED = "routed"
    DUPLICATE = "duplicate"
    TWIN_CHANGED = "twin_changed"
    APPROVALS_CANCELLED = "approvals_cancelled"
    CONFLICT = "conflict"
    REDELIVERED = "redelivered"
    ALREADY_POSTED = "already_posted"
    CALLBACK_FAILED = "callback_failed"
    ADOPT = "adopt"
    UPGRADE = "upgrade"


class HoldKind(StrEnum):
    """What an unfinished case waits for. This decides which actions the case allows.

    `cause` says why it waits. People read it, and a bulk action selects its holds by it, or is
    refused for it. No other rule decides anything by `cause`.
    """

    DUE = "DUE"  # It waits for the service's answer, or for someone to fix a fault.
    STORED_FAULT = "STORED_FAULT"  # The service will replay a fault while the round lasts.
    REVIEW = "REVIEW"  # The service screened it in full, and asked for a review.
    STOPPED = "STOPPED"  # It waits for operators, who can't release it without a new screening.
    IN_DOUBT = "IN_DOUBT"  # Its money may not exist, or may be another case's.
    VOID = "VOID"
    ALREADY_POSTED = "ALREADY_POSTED"  # The books had an entry that the gate didn't make.
    UNROUTED = "UNROUTED"  # Rejected, and `route` has yet to succeed.


class Answer(StrEnum):
    """What the gate knows of the service's answer in the case's round."""

    UNASKED = "UNASKED"
    UNREAD = "UNREAD"  # It was asked, so the service may have stored a verdict.
    ONE_409 = "ONE_409"  # Unread, and the last request got a 409.
    READ = "READ"
    REJECT = "REJECT"  # The service said REJECT, in any round. This is never forgotten.


@attrs.frozen(kw_only=True)
class Transfer:
    """A deposit's fields as they are compared: digests, with "" for a field that wasn't given."""

    tx_key: str | None = None
    transfer_index: int | None = None
    to_key: str = ""
    customer_key: str = ""
    from_key: str = ""
    amount_key: str = ""
    network_key: str = ""
    asset_key: str = ""


@attrs.frozen(kw_only=True)
class Row(Transfer):
    """A row of `foreshock_gate_cases`."""

    id: int = 0  # The database assigns it, so a row that isn't stored yet has 0.
    deposit_ref: str
    request: str  # The deposit's exact request text.
    received_at: float

    version: int = 0  # Incremented by each change that a person would want to see before acting.
    fencing_token: int = 0  # Raised by each claim, result and action, to detect late results.
    state: State = State.HELD
    hold_kind: HoldKind | None = None  # None once the case is final and nothing is left to do.
    next_step: NextStep | None = None  # While it has one, the case is *open*.
    cause: CaseCause | None = None  # It is read back as a plain str, so compare it with `==`.
    due_at: float | None = None
    failing_since: float | None = None  # When the tries that keep failing began.

    round: int = 0
    answer: Answer = Answer.UNASKED
    # The earliest that this round's verdict can date from, or None if that is unknown. It is the
    # time of the request that got it fresh, or the start of a round opened for an undated answer.
    screened_at: float | None = None
    was_undated: bool = False  # Since the last recent verdict, one was undated or too old.
    review_key: str | None = None  # A digest of the last review that people were shown.
    risk_level: str | None = None
    pool: str | None = None
    service_named_pool: bool = False
    coverage_degraded: bool = False

    approvals: str = "[]"  # JSON: [action, operator, pool] for each approval that waits.
    release: str | None = None  # JSON: the record of a release that waits for its confirmation.
    reviewed_at: float | None = None  # When people last took it out of REVIEW.
    is_flagged: bool = False  # It has a note or a withdrawal, so a bulk rescreen skips it.
    was_held: bool = False  # It has had to wait, so `on_change` has had its first notice.

    duplicate_of: str | None = None
    conflicts: str = ""  # Digests of the other requests that came under this ref, with spaces.
    adopted_as: str | None = None  # The state that an earlier ledger handed over.
    is_taken_over: bool = False  # An action or a REJECT has changed it, so it can't be readopted.


@attrs.frozen(kw_only=True)
class EventRow:
    """A row of `foreshock_gate_events`."""

    id: int  # The database assigns it, in rising order.
    deposit_ref: str
    at: float
    kind: str
    record: str  # JSON, in ASCII.
