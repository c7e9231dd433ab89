"""Tools for testing your ledger without the real screening service.

`fake_decision` makes a Decision for a unit test. `Sandbox` is a stand-in for the service, and
`MATRIX` lists the answers and faults that it can play. `Drill` runs them all through your ledger.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._errors import needs_extra

if TYPE_CHECKING:
    from .drill import Drill
    from .fake import fake_decision
    from .matrix import MATRIX, Scenario
    from .sandbox import Sandbox
    from .service import Received

__all__ = ["MATRIX", "Drill", "Received", "Sandbox", "Scenario", "fake_decision"]

_HOMES = {
    "MATRIX": ".matrix",
    "Drill": ".drill",
    "Received": ".service",
    "Sandbox": ".sandbox",
    "Scenario": ".matrix",
    "fake_decision": ".fake",
}


def __getattr__(name: str) -> Any:
    # Import on first use, because pytest loads this package even if its extra isn't installed.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("testing"):
        return getattr(import_module(_HOMES[name], __name__), name)
