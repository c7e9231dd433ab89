"""A fail-closed deposit-decision SDK: CREDIT comes only from a parsed 200 that says so."""

from ._amount import from_base_units
from ._client import AsyncClient, Client
from ._decision import Cause, Decision, NextStep, Verdict
from ._deposit import Deposit, idempotency_key
from ._errors import InvalidDeposit
from ._version import __version__ as __version__

__all__ = [
    "AsyncClient",
    "Cause",
    "Client",
    "Decision",
    "Deposit",
    "InvalidDeposit",
    "NextStep",
    "Verdict",
    "from_base_units",
    "idempotency_key",
]
