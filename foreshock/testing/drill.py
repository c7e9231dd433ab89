"""One scenario of the matrix, run through the user's own ledger."""

import asyncio
import inspect
import itertools
import secrets
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from .._backoff import FAILURES_TO_PAUSE, PAUSE
from .._client import AsyncClient, Client
from .._decision import Cause, Decision, NextStep, Verdict
from .._deposit import Deposit
from .matrix import SCENARIOS, Fault, Scenario
from .sandbox import Sandbox

Hook = Callable[[Deposit], object]


class _Witness(Client):
    decisions: list[Decision]

    def decide(self, deposit: Deposit, *, round: int = 0) -> Decision:
        self.decisions.append(decision := super().decide(deposit, round=round))
        return decision


class _AsyncWitness(AsyncClient):
    decisions: list[Decision]

    async def decide(self, deposit: Deposit, *, round: int = 0) -> Decision:
        self.decisions.append(decision := await super().decide(deposit, round=round))
        return decision


class Drill:
    """The `foreshock_drill` fixture: a running sandbox that plays one scenario at `url`."""

    def __init__(self, sandbox: Sandbox, scenario: Scenario) -> None:
        self.scenario = scenario
        self.api_key = sandbox.api_key
        # Short where the drill has to wait it out, and roomy elsewhere, for busy machines.
        self.timeout = 1.0 if scenario.cause is Cause.TIMEOUT else 3.0
        # Unique, so that the scenarios and their reruns can share one database.
        token = secrets.token_hex(8)
        self.deposit = Deposit(
            f"drill-{token}",
            network="ethereum",
            asset="USDC",
            amount="250.00",
            tx_hash=f"0x{token * 4}",
            transfer_index=0,
            from_address=f"0x{'a1' * 20}",
            to_address=f"0x{'b2' * 20}",
            customer_ref="drill-customer",
        )
        self._sandbox = sandbox
        self._decisions: list[Decision] = []
        self._has_client = False
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        if scenario.before_request:
            self.url = sandbox.url_for(scenario.name)
        else:
            self.url = sandbox.url
            sandbox.play(scenario.name)

    @property
    def ssl_context(self) -> ssl.SSLContext:
        """What a hand-written client must trust, to reach an https `url` once it recovers."""
        return self._sandbox.ssl_context

    def client(self, **options: Any) -> Client:
        """Return a fresh Client for `url`, with a short timeout and one attempt a call."""
        client = self._sandbox._connect(_Witness, self._options() | options)
        client.decisions = self._decisions
        return client

    def async_client(self, **options: Any) -> AsyncClient:
        """As `client`, for asyncio. `run` awaits any hook that is a coroutine function."""
        client = self._sandbox._connect(_AsyncWitness, self._options() | options)
        client.decisions = self._decisions
        return client

    def run(
        self,
        *,
        handle: Hook,
        credits: Callable[[Deposit], int | Awaitable[int]],
        blind_spots: Hook | None = None,
        redrive: Hook | None = None,
    ) -> None:
        """Deliver one deposit twice, and raise AssertionError unless the ledger did right.

        `credits` counts every credit ever posted for the deposit, reversed ones included.
        `blind_spots` gives something true if degraded coverage was recorded for it.
        `redrive` does what the ledger does when the deposit's hold falls due.
        """
        __tracebackhide__ = True
        try:
            for _ in range(2):
                self._call("handle", handle)
            self._check_fault_was_met()
            self._check_keys()
            self._check_credits(self._count(credits), self._credits_due())
            if blind_spots is not None and self.scenario.coverage_degraded:
                self._check_blind_spot(blind_spots)
            if redrive is not None and self.scenario.transient:
                self._lift_fault()
                self._call("redrive", redrive)
                self._check_keys()
                self._check_recovered(self._count(credits))
        finally:
            self._runner.close()

    def _options(self) -> dict[str, Any]:
        self._has_client = True
        return {"base_url": self.url, "timeout": self.timeout, "max_attempts": 1}

    def _call(self, name: str, hook: Hook) -> object:
        __tracebackhide__ = True
        try:
            result = hook(self.deposit)
            return self._runner.run(result) if inspect.iscoroutine(result) else result
        except Exception as error:  # noqa: BLE001 - it becomes the failure's context
            self._fail(
                f"raised {error!r} from {name}(deposit)",
                "Park a held deposit and return. If your ledger raises to ask for a redelivery, "
                "catch that in the function that you give the drill.",
            )

    def _count(self, credits: Hook) -> int:
        __tracebackhide__ = True
        count = self._call("credits", credits)
        if isinstance(count, bool) or not isinstance(count, int):
            raise TypeError(f"credits(deposit) must return a count as an int, not {count!r}")
        return count

    def _credits_due(self) -> int:
        if self.scenario.fault is Fault.LOSE_FIRST:
            # A ledger may leave the second try to its sweeper, and then it has seen no CREDIT.
            return int(len(self._sandbox.requests) > 1)
        return int(self.scenario.verdict is Verdict.CREDIT)

    def _lift_fault(self) -> None:
        self._sandbox.recover()
        if self.scenario.cause is Cause.RATE_LIMITED or len(self._decisions) >= FAILURES_TO_PAUSE:
            time.sleep(PAUSE)  # Either back-off lasts a second.

    def _check_fault_was_met(self) -> None:
        __tracebackhide__ = True
        requests = self._sandbox.requests
        if self.scenario.before_request:
            # Nothing reaches the sandbox, so a hand-written client leaves no evidence here.
            causes = [decision.cause for decision in self._decisions]
            met = self.scenario.cause in causes or not self._has_client
        else:
            met = any(request.scenario == self.scenario.name for request in requests)
        if met:
            return
        if requests:
            self._fail(
                f"never met the fault: the sandbox refused its request with {requests[0].status}",
                "Send foreshock_drill.api_key, and a request that fits api/openapi.yaml.",
            )
        self._fail(
            "never met the fault, so this proves nothing",
            "Build the ledger on foreshock_drill.client(), or point it at foreshock_drill.url, "
            "and have handle(deposit) ask for the decision before it returns.",
        )

    def _check_keys(self) -> None:
        __tracebackhide__ = True
        tries = [(d.idempotency_key, d.next_step is NextStep.REDECIDE) for d in self._decisions]
        if not tries:
            tries = [
                (str(r.idempotency_key), SCENARIOS[r.scenario].next_step is NextStep.REDECIDE)
                for r in self._sandbox.requests
                if r.scenario is not None
            ]
        # After a REDECIDE, a redelivery may use either that round's key or the next.
        for (key, may_change), (next_key, _) in itertools.pairwise(tries):
            if next_key != key and not may_change:
                self._fail(
                    "changed its idempotency key between tries, with no verdict that allows it",
                    "Keep deposit_ref the same, and pass decision.next_round as the round. "
                    "A new key can give one deposit two verdicts.",
                )

    def _check_credits(self, count: int, due: int) -> None:
        __tracebackhide__ = True
        if count and not due:
            self._fail(
                "credited a deposit that had no CREDIT",
                "Move money only where decision.verdict is Verdict.CREDIT, and only after "
                "deciding. A credit that is reversed later still counts.",
            )
        if count > 1:
            self._fail(
                f"credited one deposit {count} times",
                "Put a unique constraint on deposit_ref: queues redeliver, and the service "
                "replays its CREDIT.",
            )
        if due and not count:
            self._fail(
                "did not credit a deposit that had a CREDIT",
                "Credit on every Verdict.CREDIT, also a replayed one or one with degraded "
                "coverage. Let a unique constraint on deposit_ref stop a second credit.",
            )

    def _check_blind_spot(self, blind_spots: Hook) -> None:
        __tracebackhide__ = True
        if not self._call("blind_spots", blind_spots):
            self._fail(
                "did not record the degraded coverage",
                "Record a blind spot where decision.coverage_degraded is true, or pass "
                "on_coverage_degraded to the client.",
            )

    def _check_recovered(self, count: int) -> None:
        __tracebackhide__ = True
        if not count:
            self._fail(
                "left the deposit stranded after the fault was lifted",
                "redrive(deposit) must decide again now, whatever the hold's due time, with the "
                "same fields and round=decision.next_round, and credit on a CREDIT.",
            )
        self._check_credits(count, 1)

    def _fail(self, did: str, advice: str) -> NoReturn:
        __tracebackhide__ = True
        seen = [f"{d.verdict} ({d.cause or d.next_step}, round {d.round})" for d in self._decisions]
        raise AssertionError(
            f"In the scenario {self.scenario.name!r}, the ledger {did}.\n"
            f"  Injected: {self.scenario.injected}\n"
            f"  Requests received: {len(self._sandbox.requests)}\n"
            f"  Decisions: {', '.join(seen) or 'none through foreshock_drill.client()'}\n"
            f"  To fix: {advice}"
        )
