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
    """An action or an adoption was not carried out, because the case doesn't allow it.

    `deposit_ref` names the case, and `reason` says why, in words that a reviewer can be shown.
    """

    def __init__(self, verb: str, deposit_ref: str, reason: str) -> None:
        super().__init__(verb, deposit_ref, reason)
        self.deposit_ref = deposit_ref
        self.reason = reason

    def __str__(self) -> str:
        return "can't {} {!r}: {}".format(*self.args)


class ConflictingDeposit(InvalidDeposit, ValueError):
    """A deposit has the ref of an earlier one, but other fields.

    The gate keeps the first deposit. Delivering the second again won't help, so acknowledge it.
    """


class ReadBackFailed(RuntimeError):
    """After `credit` or `route`, `posted` didn't return exactly one entry of the right amount.

    The gate then undoes the booking. Only `release` raises this error: other calls record it in
    the case's history, and a sweep tries again.

    `problem` names no amount, so that it can be logged. The message adds the amounts.
    """

    def __init__(self, problem: str, amounts: str = "") -> None:
        super().__init__(problem, amounts)
        self.problem = problem

    def __str__(self) -> str:
        return ": ".join(part for part in self.args if part)
