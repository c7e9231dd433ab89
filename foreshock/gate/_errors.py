"""The gate's own errors."""

from .._errors import InvalidDeposit


class Refused(ValueError):
    """The case doesn't allow this. `reason` says why."""

    def __init__(self, verb: str, deposit_ref: str, reason: str) -> None:
        super().__init__(verb, deposit_ref, reason)
        self.deposit_ref = deposit_ref
        self.reason = reason

    def __str__(self) -> str:
        return "can't {} {!r}: {}".format(*self.args)


class ConflictingDeposit(InvalidDeposit, ValueError):
    """The ref came before with other fields."""


class ReadBackFailed(RuntimeError):
    """`posted` didn't find what the callback should have booked.

    `problem` names no amount, so that it can be logged. The message adds the amounts.
    """

    def __init__(self, problem: str, amounts: str = "") -> None:
        super().__init__(problem, amounts)
        self.problem = problem

    def __str__(self) -> str:
        return ": ".join(part for part in self.args if part)
