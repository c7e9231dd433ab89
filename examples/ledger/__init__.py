"""A ledger that credits each deposit once, and strands none. Copy it and make it yours."""

from .ledger import Ledger

__all__ = ["Ledger"]
