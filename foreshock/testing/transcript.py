"""The record of a drill: each deposit's requests, and the steps that a failure prints."""

import json
from collections.abc import Callable
from typing import Any, NoReturn

import attrs
import pytest

from .._decision import NextStep, Verdict
from .._deposit import Deposit
from .matrix import Fault, Scenario

# How much of a long story a failure shows.
_FIRST_STEPS = 12
_LAST_STEPS = 28


class Crash(BaseException):
    """Simulates a worker's death. It isn't an Exception, so the ledger can't handle it."""


class Interruption(Exception):
    """Simulates an exception from `decide()` that the worker survives, such as a time limit."""


@attrs.frozen
class Request:
    """One request, and the scenario that it met: None if the sandbox refused it."""

    key: str | None
    body: bytes
    scenario: Scenario | None
    replayed: bool = False
    status: int | None = None

    @property
    def got_credit(self) -> bool:
        if self.scenario is None:
            return False
        if self.scenario.fault is Fault.LOSE_FIRST:
            return self.replayed
        return self.scenario.verdict is Verdict.CREDIT

    @property
    def got_risk_hold(self) -> bool:
        return self.scenario is not None and is_risk_hold(self.scenario)

    def got(self, step: NextStep) -> bool:
        return self.scenario is not None and self.scenario.next_step is step


def is_risk_hold(scenario: Scenario) -> bool:
    """Whether the service itself asks for a person."""
    return scenario.next_step is NextStep.REVIEW and scenario.cause is None


@attrs.define(eq=False)
class TrackedDeposit:
    """One deposit of a drill, the scenario that it meets now, and what has happened to it."""

    name: str
    deposit: Deposit
    scenario: Scenario
    # Whether a careful ledger may hold it for ever, or reject it, whatever the service says.
    may_hold: bool = False
    may_decline: bool = False
    requests: list[Request] = attrs.Factory(list)
    delivered: bool = False  # Until then the ledger may know nothing of it.
    unacknowledged: bool = False  # `handle` raised, so a queue would deliver it again.
    interrupted: bool = False  # By a crash or a race, which may have cost the ledger an answer.
    crashes: int = 0
    credited: bool = False
    fix: str | None = None  # A story's own advice, which replaces the oracle's in a failure.

    @property
    def tries(self) -> int:
        """How often the ledger has asked, or died trying."""
        return len(self.requests) + self.crashes

    def sent(self, field: str) -> object:
        """Return what its last request had in a field, if anything."""
        return read_fields(self.requests[-1].body).get(field) if self.requests else None

    def got(self, step: NextStep) -> bool:
        return any(request.got(step) for request in self.requests)


class Transcript:
    def __init__(self, title: str) -> None:
        self.deposits: list[TrackedDeposit] = []
        self.unknown_requests: list[Request] = []  # Those that name no deposit of this drill.
        self.machine_stalled: Callable[[], bool] = lambda: False
        self._title = title
        self._steps: list[tuple[TrackedDeposit | None, str]] = []

    def note(self, tracked: TrackedDeposit | None, step: str) -> None:
        self._steps.append((tracked, step))

    def find(self, body: bytes) -> TrackedDeposit | None:
        """Return the deposit that a request is about. A ledger may make its own ref."""
        fields = read_fields(body)
        ref = str(fields.get("deposit_ref"))
        for tracked in self.deposits:
            if tracked.deposit.deposit_ref in ref:
                return tracked
        text = body.decode(errors="replace").lower()
        # If the request has no transfer_index, the digits that end its ref may be the index.
        index = str(fields.get("transfer_index", ref[len(ref.rstrip("0123456789")) :]))

        def likeness(tracked: TrackedDeposit) -> tuple[bool, ...]:
            deposit = tracked.deposit
            return (
                deposit.deposit_ref.lower() in ref.lower(),
                str(deposit.tx_hash).removeprefix("0x").lower() in text,
                str(deposit.from_address).lower() in text,
                str(deposit.transfer_index) == index,
            )

        return max((t for t in self.deposits if any(likeness(t)[:2])), key=likeness, default=None)

    def fail_unless_stalled(self, tracked: TrackedDeposit, did: str, fix: str) -> NoReturn:
        """Fail the test, or skip it if a stall may have made a correct ledger miss an answer."""
        __tracebackhide__ = True
        if self.machine_stalled():
            pytest.skip(
                f"run this again: the ledger {did}, but the machine paused for so long that its "
                "client may have timed out"
            )
        self.fail(tracked, did, fix)

    def fail(self, tracked: TrackedDeposit, did: str, fix: str) -> NoReturn:
        __tracebackhide__ = True
        deposit = tracked.deposit
        met = [request.scenario for request in tracked.requests if request.scenario is not None]
        injected = dict.fromkeys(scenario.injected for scenario in met or [tracked.scenario])
        lines = [
            f"In the {self._title}, the ledger {did}.",
            f"  Deposit: {tracked.name}, {deposit.amount:f} {deposit.asset}, {deposit.deposit_ref}",
            f"  Injected: {'; then '.join(injected)}",
            "  What happened:",
            *(f"    {step}" for step in self._steps_since(tracked)),
            f"  To fix: {tracked.fix or fix}",
        ]
        raise AssertionError("\n".join(lines))

    def _steps_since(self, tracked: TrackedDeposit) -> list[str]:
        start = next((at for at, (about, _) in enumerate(self._steps) if about is tracked), 0)
        steps = [step for _, step in self._steps[start:]]
        left_out = len(steps) - _FIRST_STEPS - _LAST_STEPS
        if left_out > 1:
            steps[_FIRST_STEPS:-_LAST_STEPS] = [f"... {left_out} more lines ..."]
        return steps


def read_fields(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
