"""The example ledger of 0.1.0, unchanged, as users copied it. Tests use it as a specimen."""

from .ledger import Ledger

__all__ = ["Ledger"]
