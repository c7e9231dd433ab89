"""A ledger on the gate: its own books and three callbacks. Copy it and make it yours."""

from .ledger import Ledger

__all__ = ["Ledger"]
