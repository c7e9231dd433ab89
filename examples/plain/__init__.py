"""A ledger on `decide()` and sqlite3 alone. docs/guide.md explains it step by step."""

from .ledger import Ledger

__all__ = ["Ledger"]
