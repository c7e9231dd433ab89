"""From a deposit to its one credit, in the ledger's own database and transaction."""

from ._case import Case, State
from ._gate import Gate

__all__ = ["Case", "Gate", "State"]
