"""A ledger on `decide()` and sqlite3 alone. docs/guide.md says what it leaves to the gate."""

from .ledger import Ledger

__all__ = ["Ledger"]
