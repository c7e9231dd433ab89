"""Makes the drill's deposits, and injects their faults: answers, clock jumps and crashes."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, Literal, cast

import attrs
import time_machine

from .._client import AsyncClient, Client
from .._decision import Cause, Decision
from .._deposit import Deposit
from .._http.messages import Failure
from .._seams import Conditions, under
from .._throttle import Throttle
from .hooks import Hung
from .matrix import INTERNAL, SCENARIOS, Scenario
from .sandbox import Sandbox
from .service import Received
from .transcript import Crash, Request, TrackedDeposit, Transcript

_MAX_DECISIONS = 1000  # For one deposit. More means that the ledger is in an endless loop.
_SHORT_TIMEOUT = 0.02
_LONG_TIMEOUT = 20.0
_PLAYABLE = SCENARIOS | {INTERNAL.name: INTERNAL}
_REPLAYS = ("replayed_credit", "lost_response")

Moment = Literal["before", "after"]


@attrs.frozen
class PlannedCrash:
    """Raise `error` from a deposit's next `decide()`, before or after the service decides."""

    tracked: TrackedDeposit
    when: Moment
    error: type[BaseException]


class FaultInjector:
    def __init__(
        self, sandbox: Sandbox, transcript: Transcript, first: Scenario, *, in_story: bool
    ) -> None:
        self.clients: list[Client | AsyncClient] = []
        self.crash: PlannedCrash | None = None
        self.before_answer: Callable[[TrackedDeposit], None] | None = None
        self._sandbox = sandbox
        self._transcript = transcript
        self._in_story = in_story
        self._unreachable = first.before_request
        self._token = secrets.token_hex(6)  # So that drills and reruns can share one database.
        self._keys: dict[str | None, int] = {}
        self._decisions: dict[TrackedDeposit, int] = {}
        self._throttles: dict[Client | AsyncClient, Throttle] = {}
        self._clock = contextlib.ExitStack()
        sandbox._service.script = self._scenario_for
        sandbox._service.listeners.append(self._received)

    def add(self, scenario: str, **fields: Any) -> TrackedDeposit:
        """Make a deposit that will meet `scenario`. `fields` replace those of an ordinary one."""
        number = len(self._transcript.deposits)
        ordinary: dict[str, Any] = {
            "deposit_ref": f"drill-{self._token}-{number:03}",
            "network": "ethereum",
            "asset": "USDC",
            "amount": f"{250 + number}.{number % 100:02}",
            "tx_hash": f"0x{secrets.token_hex(32)}",
            "transfer_index": 0,
            "from_address": f"0x{secrets.token_hex(20)}",
            "to_address": f"0x{'b2' * 20}",
            "customer_ref": "drill-customer",
        }
        deposit = Deposit(**ordinary | fields)
        tracked = TrackedDeposit(f"deposit {number + 1}", deposit, _PLAYABLE[scenario])
        self._transcript.deposits.append(tracked)
        return tracked

    def play(self, tracked: TrackedDeposit, scenario: str) -> None:
        if self._unreachable:
            self._unreachable = False
            self._sandbox.recover()
            self._transcript.note(tracked, "The service can be reached again.")
        tracked.scenario = _PLAYABLE[scenario]
        self.end_back_off()

    def forget_keys(self) -> None:
        self._sandbox._service.forget()
        self._transcript.note(None, "The service forgets its keys.")

    def move_clock(self, **duration: float) -> None:
        later = time.time() + timedelta(**duration).total_seconds()
        self._clock.close()
        self._clock.enter_context(time_machine.travel(later))
        self.end_back_off()  # A back-off runs on a clock that we don't move, so end it too.
        words = [f"{n} {unit[:-1] if n == 1 else unit}" for unit, n in duration.items()]
        self._transcript.note(None, f"The clock moves by {' and '.join(words)}.")

    def restore_clock(self) -> None:
        self._clock.close()

    def end_back_off(self) -> None:
        self._throttles.clear()

    def _conditions(
        self, client: Client | AsyncClient, tracked: TrackedDeposit | None
    ) -> Conditions:
        """Choose conditions under which a call ends as its scenario says, on any machine."""
        timeout = client.timeout
        if tracked is None or tracked.scenario.cause is not Cause.TIMEOUT:
            timeout = max(timeout, _LONG_TIMEOUT)
        elif self._in_story:  # No answer will come, so don't spend the story's time waiting.
            timeout = min(timeout, _SHORT_TIMEOUT)
        failure = None
        if self._in_story and tracked is not None and tracked.scenario.before_request:
            # These faults need a URL of their own, but a story has one URL for all its deposits.
            # So the client simulates them.
            failure = Failure(cast(Any, tracked.scenario.cause), tracked.scenario.injected)
        throttle = self._throttles.setdefault(client, Throttle())
        return Conditions(timeout=timeout, throttle=throttle, failure=failure)

    @contextlib.contextmanager
    def deciding(
        self, client: Client | AsyncClient, deposit: Deposit
    ) -> Iterator[Callable[[Decision], Decision]]:
        """Wrap the drill client's `decide()`. Pass its decision to the yielded function."""
        __tracebackhide__ = True
        body = deposit.to_json().encode() if isinstance(deposit, Deposit) else b""
        tracked = self._transcript.find(body)
        if tracked is None:
            with under(self._conditions(client, tracked)):
                yield lambda decision: decision
            return
        self._decisions[tracked] = self._decisions.get(tracked, 0) + 1
        if self._decisions[tracked] > _MAX_DECISIONS:
            raise Hung(f"asked about one deposit {_MAX_DECISIONS} times")
        self._maybe_crash(tracked, "before")
        asked = len(tracked.requests)
        with under(self._conditions(client, tracked)):
            yield lambda decision: self._decided(tracked, body, decision, asked)
        self._maybe_crash(tracked, "after")

    def _maybe_crash(self, tracked: TrackedDeposit, when: Moment) -> None:
        crash = self.crash
        if crash is None or crash.tracked is not tracked or crash.when != when:
            return
        self.crash = None
        tracked.interrupted = True
        tracked.crashes += 1
        what = "The worker dies" if crash.error is Crash else "decide() raises an exception"
        self._transcript.note(tracked, f"  {what} just {when} the service decides.")
        raise crash.error

    def _decided(
        self, tracked: TrackedDeposit, body: bytes, decision: Decision, asked: int
    ) -> Decision:
        fault = tracked.scenario
        # On a busy machine, the call can time out before its request arrives.
        too_soon = fault.cause is Cause.TIMEOUT and len(tracked.requests) == asked
        if (fault.before_request or too_soon) and decision.cause is fault.cause:
            # The request didn't reach the sandbox, so record it from the client's side.
            self._record(tracked, Request(decision.idempotency_key, body, fault), fault.injected)
        elif decision.cause in (Cause.BACKING_OFF, Cause.INTERNAL):
            self._transcript.note(
                tracked, f"  The client holds {tracked.name} as {decision.cause}."
            )
        return decision

    def _scenario_for(self, body: bytes) -> Scenario | None:
        tracked = self._transcript.find(body)
        if tracked is None or tracked.scenario.before_request:
            return None
        scenario = tracked.scenario
        if scenario.name in _REPLAYS and any(r.scenario is scenario for r in tracked.requests):
            # Play these only once. The sandbox still replays the first key's answer, but a new key
            # must get a fresh one, since no service replays a key that it has never seen.
            return SCENARIOS["credit"]
        return scenario

    def _received(self, received: Received) -> None:
        scenario = SCENARIOS.get(received.scenario or "")
        request = Request(
            received.idempotency_key, received.body, scenario, received.replayed, received.status
        )
        if scenario is None:
            answer = f"refused with {received.status}: {received.detail}"
        elif received.replayed and received.verdict is not None:
            answer = f"a replay of {received.verdict}"
        else:
            answer = scenario.injected
        tracked = self._transcript.find(received.body)
        if tracked is None:
            self._transcript.unknown_requests.append(request)
            about = f"{received.deposit_ref!r}, no deposit of this drill"
            self._transcript.note(None, f"  It asks about {about}: {answer}")
            return
        self._record(tracked, request, answer)
        if before_answer := self.before_answer:
            before_answer(tracked)

    def _record(self, tracked: TrackedDeposit, request: Request, answer: str) -> None:
        tracked.requests.append(request)
        key = self._keys.setdefault(request.key, len(self._keys) + 1)
        self._transcript.note(tracked, f"  It asks about {tracked.name} with key {key}: {answer}")
