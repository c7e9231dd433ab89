"""A stand-in for the service, the fault matrix, and a drill for your own ledger."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._errors import needs_extra

if TYPE_CHECKING:
    from .drill import Drill
    from .matrix import MATRIX, Scenario
    from .sandbox import Sandbox
    from .service import Received

__all__ = ["MATRIX", "Drill", "Received", "Sandbox", "Scenario"]

_HOMES = {
    "MATRIX": ".matrix",
    "Drill": ".drill",
    "Received": ".service",
    "Sandbox": ".sandbox",
    "Scenario": ".matrix",
}


def __getattr__(name: str) -> Any:
    # Lazy, since pytest imports this package for its plugin, with or without the extra.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("testing"):
        return getattr(import_module(_HOMES[name], __name__), name)
