"""From a deposit to its one credit, in the ledger's own database and transaction."""

from ._case import Approval, Backlog, Case, Event, Option
from ._db.store import Store
from ._errors import ConflictingDeposit, ReadBackFailed, Refused
from ._gate import Gate
from ._reconcile import Finding, Posting
from ._row import EventKind, GateCause, State

__all__ = [
    "Approval",
    "Backlog",
    "Case",
    "ConflictingDeposit",
    "Event",
    "EventKind",
    "Finding",
    "Gate",
    "GateCause",
    "Option",
    "Posting",
    "ReadBackFailed",
    "Refused",
    "State",
    "Store",
]
