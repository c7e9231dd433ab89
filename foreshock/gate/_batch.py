"""The claims that a sweep or a block holds, from their calls until their results are stored."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from .._decision import Decision
from .._telemetry import describe_error
from ._calls import Calls
from ._rules.answers import Claim
from ._screening import Screener
from ._writer import Patience, log

ERRORS_TO_STOP = 20  # So many are no longer the trouble of single deposits.
LONGEST_WAIT = 0.25  # Seconds between two looks at the clock.

Result = tuple[Claim, Decision]


class Batch:
    """One case's error costs no other case its result. The first is raised at the end."""

    def __init__(self, screener: Screener, decide: Callable[[Claim], Decision]) -> None:
        self._screener = screener
        self._claims: dict[str, Claim] = {}
        self._renewed_at = time.monotonic()
        self._errors: list[BaseException] = []
        self.calls = Calls(decide, screener.writer.store, longest=screener.policy.lease)
        self.patience = Patience.in_a_batch()

    @property
    def is_failing(self) -> bool:
        return len(self._errors) >= ERRORS_TO_STOP

    def hold(self, claim: Claim) -> None:
        """Keep a claim's lease from running out while it waits for its turn."""
        self._claims[claim.row.deposit_ref] = claim

    def ask(self, claim: Claim) -> None:
        self.hold(claim)
        self.calls.start(claim)

    def results(self, wait: float) -> list[Result]:
        results = []
        for claim, outcome in self.calls.take(wait):
            if isinstance(outcome, BaseException):
                self._let_go(claim)
                self._note(claim.row.deposit_ref, outcome)
            else:
                results.append((claim, outcome))
        return results

    @contextmanager
    def finishing(self, claim: Claim) -> Iterator[None]:
        """Store what came of a claim. After an error, the case is due when its lease ends."""
        # Results may pile up behind slow callbacks, and another worker would ask for them again.
        if time.monotonic() - self._renewed_at > self._screener.policy.lease / 4:
            self._renew()
        self._let_go(claim)
        try:
            yield
        except Exception as error:  # noqa: BLE001 - it is raised at the end
            self.outlive(claim.row.deposit_ref, error)

    def outlive(self, ref: str, error: Exception) -> None:
        """Go on after a write has failed, unless the database takes no other write either."""
        self._renew()
        self._note(ref, error)

    def _let_go(self, claim: Claim) -> None:
        # It is gone already if the case was claimed a second time.
        self._claims.pop(claim.row.deposit_ref, None)

    def _note(self, ref: str, error: BaseException) -> None:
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
