"""The cases that a sweep or `handle_many` has claimed, until their results are stored.

A claim reserves a case for one worker until its lease ends.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from ..._decision import Decision
from ..._telemetry import describe_error
from .._commit.retries import LockWaits
from .._commit.writer import log
from .._rules.answers import Claim
from .screener import Screener
from .threads import CallThreads

ERRORS_TO_STOP = 20  # This many errors point to a general fault, and not to single deposits.
POLL_INTERVAL = 0.25  # Seconds to wait for a result, before checking deadlines and signals again.

Result = tuple[Claim, Decision]


class InFlight:
    """Keeps the claims' leases from running out, and collects errors.

    If work on one case fails, the others go on. The first error is raised when the `with` ends.
    """

    def __init__(self, screener: Screener, decide: Callable[[Claim], Decision]) -> None:
        self._screener = screener
        self._claims: dict[str, Claim] = {}
        self._renewed_at = time.monotonic()
        self._errors: list[BaseException] = []
        self.calls = CallThreads(decide, screener.writer.store, longest=screener.policy.lease)
        self.lock_waits = LockWaits.for_many_cases()

    @property
    def is_failing(self) -> bool:
        return len(self._errors) >= ERRORS_TO_STOP

    def track(self, claim: Claim) -> None:
        """Keep a claim's lease from running out while it waits for its turn."""
        self._claims[claim.row.deposit_ref] = claim

    def ask(self, claim: Claim) -> None:
        self.track(claim)
        self.calls.start(claim)

    def results(self, wait: float) -> list[Result]:
        results = []
        for claim, outcome in self.calls.take(wait):
            if isinstance(outcome, BaseException):
                self._untrack(claim)
                self._keep_error(claim.row.deposit_ref, outcome)
            else:
                results.append((claim, outcome))
        return results

    @contextmanager
    def finishing(self, claim: Claim) -> Iterator[None]:
        """Wrap the storing of a result. If that fails, the case is due when its lease ends."""
        # Results may pile up behind slow callbacks. If their leases ran out meanwhile, another
        # worker would ask the service again.
        if time.monotonic() - self._renewed_at > self._screener.policy.lease / 4:
            self._renew()
        self._untrack(claim)
        try:
            yield
        except Exception as error:  # noqa: BLE001 - it is raised at the end
            self.go_on_after(claim.row.deposit_ref, error)

    def go_on_after(self, ref: str, error: Exception) -> None:
        """Keep the error of a failed write for the end, or raise if the database is down."""
        self._renew()  # This is a write too, so it raises if the database takes none.
        self._keep_error(ref, error)

    def _untrack(self, claim: Claim) -> None:
        # If we have claimed the case twice, the first result has removed it already.
        self._claims.pop(claim.row.deposit_ref, None)

    def _keep_error(self, ref: str, error: BaseException) -> None:
        log(logging.ERROR, ref, "The work on %r failed: %s", describe_error(error))
        self._errors.append(error)

    def _renew(self) -> None:
        self._renewed_at = time.monotonic()
        self._screener.renew(list(self._claims.values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.calls.close()
        if self._errors and kind in (None, GeneratorExit):
            raise self._errors[0]
