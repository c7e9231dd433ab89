"""The world around a drilled ledger: its deposits, the service's answers, the clock and crashes."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, cast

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
from .trail import Crash, Request, Track, Trail

_MOST_DECISIONS = 1000  # No story asks a tenth as often about one deposit.
_HURRIED_TIMEOUT = 0.02
_PATIENT_TIMEOUT = 20.0
_PLAYABLE = SCENARIOS | {INTERNAL.name: INTERNAL}


class Scene:
    def __init__(self, sandbox: Sandbox, trail: Trail, first: Scenario, *, in_story: bool) -> None:
        self.clients: list[Client | AsyncClient] = []
        # Whose decision ends, "before" or "after" the service decides, and in what.
        self.crash: tuple[Track, str, type[BaseException]] | None = None
        self.before_answer: Callable[[Track], None] | None = None
        self._sandbox = sandbox
        self._trail = trail
        self._in_story = in_story
        self._unreachable = first.before_request
        self._token = secrets.token_hex(6)  # So that drills and reruns can share one database.
        self._keys: dict[str | None, int] = {}
        self._decisions: dict[Track, int] = {}
        self._throttles: dict[Client | AsyncClient, Throttle] = {}
        self._clock = contextlib.ExitStack()
        sandbox._service.script = self._scenario_for
        sandbox._service.listeners.append(self._received)

    def add(self, scenario: str, **fields: Any) -> Track:
        """Make a deposit that will meet `scenario`. `fields` replace those of an ordinary one."""
        number = len(self._trail.tracks)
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
        track = Track(f"deposit {number + 1}", deposit, _PLAYABLE[scenario])
        self._trail.tracks.append(track)
        return track

    def play(self, track: Track, scenario: str) -> None:
        if self._unreachable:
            self._unreachable = False
            self._sandbox.recover()
            self._trail.note(track, "The service can be reached again.")
        track.playing = _PLAYABLE[scenario]
        self.end_back_off()

    def forget_keys(self) -> None:
        self._sandbox._service.forget()
        self._trail.note(None, "The service forgets its keys.")

    def move_clock(self, **duration: float) -> None:
        later = time.time() + timedelta(**duration).total_seconds()
        self._clock.close()
        self._clock.enter_context(time_machine.travel(later))
        self.end_back_off()  # It runs on the monotonic clock, which doesn't move.
        words = [f"{n} {unit[:-1] if n == 1 else unit}" for unit, n in duration.items()]
        self._trail.note(None, f"The clock moves by {' and '.join(words)}.")

    def restore_clock(self) -> None:
        self._clock.close()

    def end_back_off(self) -> None:
        self._throttles.clear()

    def _conditions(self, client: Client | AsyncClient, track: Track | None) -> Conditions:
        """Have a call of the drill's client end as its scenario says, on a machine of any speed."""
        timeout = client.timeout
        if track is None or track.playing.cause is not Cause.TIMEOUT:
            timeout = max(timeout, _PATIENT_TIMEOUT)
        elif self._in_story:  # No answer is going to come.
            timeout = min(timeout, _HURRIED_TIMEOUT)
        failure = None
        if self._in_story and track is not None and track.playing.before_request:
            # A story has one URL for all its deposits, so the client itself plays these faults.
            failure = Failure(cast(Any, track.playing.cause), track.playing.injected)
        throttle = self._throttles.setdefault(client, Throttle())
        return Conditions(timeout=timeout, throttle=throttle, failure=failure)

    @contextlib.contextmanager
    def deciding(
        self, client: Client | AsyncClient, deposit: Deposit
    ) -> Iterator[Callable[[Decision], Decision]]:
        """Wrap a `decide()` of the drill's client, which passes its decision through."""
        __tracebackhide__ = True
        body = deposit.to_json().encode() if isinstance(deposit, Deposit) else b""
        track = self._trail.find(body)
        if track is None:
            with under(self._conditions(client, track)):
                yield lambda decision: decision
            return
        self._decisions[track] = self._decisions.get(track, 0) + 1
        if self._decisions[track] > _MOST_DECISIONS:
            raise Hung(f"asked about one deposit {_MOST_DECISIONS} times")
        self._maybe_crash(track, "before")
        asked = len(track.requests)
        with under(self._conditions(client, track)):
            yield lambda decision: self._decided(track, body, decision, asked)
        self._maybe_crash(track, "after")

    def _maybe_crash(self, track: Track, when: str) -> None:
        crash = self.crash
        if crash is not None and crash[:2] == (track, when):
            self.crash, track.interrupted = None, True
            track.crashes += 1
            what = "The worker dies" if crash[2] is Crash else "decide() raises an exception"
            self._trail.note(track, f"  {what} just {when} the service decides.")
            raise crash[2]

    def _decided(self, track: Track, body: bytes, decision: Decision, asked: int) -> Decision:
        fault = track.playing
        # On a busy machine, time can run out before the request is in.
        too_soon = fault.cause is Cause.TIMEOUT and len(track.requests) == asked
        if (fault.before_request or too_soon) and decision.cause is fault.cause:
            # The request didn't reach the sandbox, so only the client can tell of it.
            self._record(track, Request(decision.idempotency_key, body, fault), fault.injected)
        elif decision.cause in (Cause.BACKING_OFF, Cause.INTERNAL):
            self._trail.note(track, f"  The client holds {track.name} as {decision.cause}.")
        return decision

    def _scenario_for(self, body: bytes) -> Scenario | None:
        track = self._trail.find(body)
        return None if track is None or track.playing.before_request else track.playing

    def _received(self, received: Received) -> None:
        scenario = SCENARIOS.get(received.scenario or "")
        request = Request(
            received.idempotency_key, received.body, scenario, received.replayed, received.status
        )
        if scenario is None:
            answer = f"refused with {received.status}: {received.detail}"
        else:
            answer = (
                f"a replay of {received.verdict}" if _is_replay(received) else scenario.injected
            )
        track = self._trail.find(received.body)
        if track is None:
            self._trail.strays.append(request)
            about = f"{received.deposit_ref!r}, no deposit of this drill"
            self._trail.note(None, f"  It asks about {about}: {answer}")
            return
        self._record(track, request, answer)
        if before_answer := self.before_answer:
            before_answer(track)

    def _record(self, track: Track, request: Request, answer: str) -> None:
        track.requests.append(request)
        key = self._keys.setdefault(request.key, len(self._keys) + 1)
        self._trail.note(track, f"  It asks about {track.name} with key {key}: {answer}")


def _is_replay(received: Received) -> bool:
    return received.replayed and received.verdict is not None
