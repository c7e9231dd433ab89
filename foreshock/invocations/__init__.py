"""Calls to a metered data service that never pay twice by accident."""

from .caller import Caller
from .invocation import Execution, Invocation, Outcome, Retry, Unit, Usage

__all__ = ["Caller", "Execution", "Invocation", "Outcome", "Retry", "Unit", "Usage"]
