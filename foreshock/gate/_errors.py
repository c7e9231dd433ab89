"""The gate's own errors."""

from .._errors import InvalidDeposit

# A note on the database's own error. A new class would escape the `except` clause with which a
# consumer retries database errors, and the consumer might then drop the deposit.
MAY_HAVE_COMMITTED = (
    "The database did not confirm the commit, so the change may have been saved. "
    "A delivery or a sweep is safe to repeat. Before you repeat an action, look at the case."
)


def may_have_committed(error: BaseException) -> bool:
    """Say whether the gate raised `error` from a commit that may have taken effect."""
    return MAY_HAVE_COMMITTED in getattr(error, "__notes__", ())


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
