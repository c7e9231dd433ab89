"""The steps that stories are made of. Each acts on the ledger, and then asks the oracle."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, NoReturn

import pytest

from .._decision import NextStep
from .._throttle import PAUSE
from .hooks import Hooks, Hung, describe
from .oracle import Oracle
from .scene import Scene
from .trail import Crash, Track, Trail

# A second worker that hasn't asked or finished by then is taken to be waiting for a lock.
_TURN = 0.2
_TURN_ONCE_ASKED = 1.0
_PROBE_LIMIT = 5.0


class Stage:
    def __init__(self, trail: Trail, scene: Scene, hooks: Hooks) -> None:
        self.scene = scene
        self.trail = trail
        self.hooks = hooks
        self.oracle = Oracle(trail, hooks)
        self._focus = trail.tracks[0]

    def perform(self, story: Callable[["Stage", Track], None]) -> None:
        __tracebackhide__ = True
        try:
            story(self, self._focus)
            for track in self.trail.tracks:
                self._check_safety(track)
                self.oracle.check_records(track)
        except Hung as hung:
            self.trail.fail(
                self._focus,
                f"hung in a hook, which {hung}",
                "Decide once, park a held deposit and return: a sweep asks again later. Give a "
                "hand-written client a deadline, and free each lock in a `finally`.",
            )
        if not any(track.requests for track in self.trail.tracks):
            self.skip("no request arrived: give run() the hook `redrive`, or use drill.client()")

    def skip(self, reason: str) -> NoReturn:
        __tracebackhide__ = True
        pytest.skip(reason)

    def needs(self, *hooks: str) -> None:
        __tracebackhide__ = True
        if missing := [f"`{hook}`" for hook in hooks if hook not in self.hooks]:
            self.skip(f"to check this, give run() the hook {' and '.join(missing)}")

    def deposit(self, scenario: str, *, optional: bool = False, **fields: Any) -> Track:
        """Make a deposit. A careful ledger may hold or decline an `optional` one."""
        # All are one customer's, whom a careful ledger may freeze after a REJECT.
        optional |= any(track.got(NextStep.ROUTE) for track in self.trail.tracks)
        track = self.scene.add(scenario, **fields)
        track.may_hold = track.may_decline = optional
        return track

    def play(self, track: Track, scenario: str) -> None:
        """Have the service give this deposit another answer from now on."""
        __tracebackhide__ = True
        self._check_safety(track)  # A credit from before must not pass for one of this answer's.
        self.scene.play(track, scenario)

    def call(self, hook: str, track: Track) -> None:
        """Call `handle`, `redrive` or `sweep` once."""
        __tracebackhide__ = True
        self._focus = track
        was_credited, error = track.credited, self._act(hook, track)
        if hook == "handle":
            track.unacknowledged = error is not None
        self._check_safety(track)
        if hook != "handle" or error is None:
            return
        if was_credited:
            self.trail.fail(
                track,
                f"raised {describe(error)} from handle(deposit), after it had credited it",
                "Return quietly when a settled deposit comes again, or the queue never stops.",
            )
        if isinstance(error, AssertionError) and not track.may_decline:
            raise error  # The test's own check, which must not pass for a call to redeliver.

    def deliver(self, track: Track) -> Track:
        """Deliver a deposit, and see that the ledger asks about it."""
        __tracebackhide__ = True
        self.call("handle", track)
        if not self._has_met_answer(track):
            self.insist(track, lambda: self.retry(track), lambda: self._has_met_answer(track))
        if not (self._has_met_answer(track) or track.may_hold):
            self._fail_unmet(track)
        return track

    def retry(self, track: Track) -> None:
        """Do what brings a hold back: its redrive, and a redelivery if the queue owes one."""
        __tracebackhide__ = True
        if track.unacknowledged or "redrive" not in self.hooks:
            self.call("handle", track)
        if "redrive" in self.hooks:
            self.call("redrive", track)

    def ask_again(self, track: Track, scenario: str) -> None:
        """Have a held deposit meet another answer."""
        __tracebackhide__ = True
        self.play(track, scenario)
        tries = track.tries

        def retry_once() -> None:  # A ledger that counts its tries mustn't be charged for two.
            __tracebackhide__ = True
            if track.unacknowledged or "redrive" not in self.hooks:
                self.call("handle", track)
            if track.tries == tries and "redrive" in self.hooks:
                self.call("redrive", track)

        self.insist(track, retry_once, lambda: track.tries > tries)

    def recover(self, *tracks: Track) -> None:
        """Lift the faults, and require the credits that are now due."""
        __tracebackhide__ = True
        for track in tracks:
            self.play(track, "credit")
        self.settle(*tracks)

    def settle(self, *tracks: Track) -> None:
        """Redrive each deposit up to three times, and require what is due by then."""
        __tracebackhide__ = True
        waiting = list(tracks)

        def retry_each() -> None:
            __tracebackhide__ = True
            asked = [len(track.requests) for track in waiting]
            for track, count in zip(waiting, asked, strict=True):
                if len(track.requests) == count:  # Or else another's redrive has swept it up.
                    self.retry(track)
            for track in waiting:
                self._check_safety(track)
            oracle = self.oracle
            waiting[:] = [
                t for t in waiting if oracle.awaits_credit(t) or oracle.awaits_rejection(t)
            ]

        self.insist(None, retry_each, lambda: not waiting)
        self.expect_outcome(*tracks)

    def expect_outcome(self, *tracks: Track) -> None:
        __tracebackhide__ = True
        for track in tracks:
            self.oracle.check_not_stranded(track)
            self.oracle.check_records(track)

    def insist(
        self, track: Track | None, step: Callable[[], None], done: Callable[[], bool]
    ) -> None:
        """Take a step up to three times. Before the third, leases and back-offs run out."""
        __tracebackhide__ = True
        for _ in range(2):
            step()
            if done():
                return
        if "redrive" in self.hooks and not (track and track.may_hold):
            time.sleep(PAUSE)
            self.scene.move_clock(hours=1)
            step()

    def restart(self) -> None:
        __tracebackhide__ = True
        self.trail.note(None, "restart()")
        self.hooks.call("restart")

    @contextlib.contextmanager
    def crashing(
        self, track: Track, when: str, error: type[BaseException] = Crash
    ) -> Iterator[None]:
        """Meanwhile, stop the first worker to ask, just "before" or "after" the service decides."""
        self.scene.crash = track, when, error
        yield
        self.scene.crash = None

    def sees_credit_from_second_thread(self, track: Track) -> bool:
        probe = self.hooks.start(lambda: self.hooks.call("credits", track.deposit))
        try:
            return self.hooks.join(probe, _PROBE_LIMIT) == 1
        except (Exception, Hung):  # noqa: BLE001 - each library refuses a thread in its own way
            return False

    def race(self, first: tuple[str, Track], second: tuple[str, Track], answer: str) -> None:
        """Withhold the first worker's answer until the second, who gets `answer`, had its turn."""
        __tracebackhide__ = True
        (hook, track), (second_hook, second_track) = first, second
        started: list[futures.Future[object]] = []
        began = time.monotonic()

        def second_worker() -> object:
            if second_hook != "credits":
                return self._act(second_hook, second_track, "A second worker: ")
            self.trail.note(track, f"A second worker: credits({track.name})")
            with contextlib.suppress(Exception):  # The deposit may be locked, or not yet stored.
                return self.hooks.call("credits", track.deposit)
            return 0

        def withhold(asked_about: Track) -> None:
            if asked_about is not track:
                return
            self.scene.before_answer = None
            self.trail.note(track, "  That answer is withheld.")
            self.scene.play(second_track, answer)
            asked = len(second_track.requests)
            # Where the first worker was slow to ask, the second will be too.
            turn = _TURN + min(2 * (time.monotonic() - began), _TURN_ONCE_ASKED)
            started.append(self.hooks.start(second_worker))
            if not futures.wait(started, turn).done and len(second_track.requests) > asked:
                futures.wait(started, _TURN_ONCE_ASKED)
            self.trail.note(track, "The first worker gets its answer.")

        self._focus = track
        track.interrupted = second_track.interrupted = True
        self.scene.before_answer = withhold
        if self._act(hook, track) is not None and hook == "handle":
            track.unacknowledged = True
        self.scene.before_answer = None
        if not started:  # The first worker didn't ask, so the second can only follow it.
            started.append(self.hooks.start(second_worker))
        result = self.hooks.join(started[0], self.hooks.limit)
        if second_hook == "credits":
            self.oracle.check_credits(track, result)
        elif second_hook == "handle" and result is not None:
            second_track.unacknowledged = True
        self._check_safety(track)
        self._check_safety(second_track)

    def _act(self, hook: str, track: Track, worker: str = "") -> BaseException | None:
        """Call a hook that acts, and return what it raised. A ledger may raise to be retried."""
        __tracebackhide__ = True
        arguments = () if hook == "sweep" else (track.deposit,)
        self.trail.note(track, f"{worker}{hook}({track.name if arguments else ''})")
        doomed = self.scene.crash is not None
        raised = None
        try:
            self.hooks.call(hook, *arguments)
        except Exception as error:  # noqa: BLE001 - a failure retells it
            self.trail.note(track, f"  {hook} raised {describe(error)}")
            raised = error
        except Crash:
            pass
        except BaseExceptionGroup as group:  # From a task group.
            if hung := group.subgroup(Hung):
                raise Hung("did not return") from hung
            if not group.subgroup(Crash):
                raise
        if doomed and self.scene.crash is None:
            return Crash()  # A dead worker acknowledges nothing, even if the ledger caught this.
        track.delivered = True
        return raised

    def _check_safety(self, track: Track) -> None:
        __tracebackhide__ = True
        if track.delivered:
            self._focus = track
            self.oracle.check_safety(track)

    def _has_met_answer(self, track: Track) -> bool:
        if track.playing.before_request and not self.scene.clients:
            return True  # A hand-written client leaves no sign of it.
        return any(request.scenario is not None for request in track.requests)

    def _fail_unmet(self, track: Track) -> NoReturn:
        __tracebackhide__ = True
        refused = [r for r in [*track.requests, *self.trail.strays] if r.scenario is None]
        if refused:
            self.trail.fail(
                track,
                f"never met the fault: the sandbox refused its request with {refused[0].status}",
                "Send foreshock_drill.api_key, and a request that fits api/openapi.yaml.",
            )
        if any(other.requests for other in self.trail.tracks):
            self.trail.fail_unless_paused(
                track,
                "never asked about a deposit, though it asked about others",
                "Decide each deposit_ref by itself. One transaction can carry several transfers, "
                "and one sender can send the same amount twice.",
            )
        self.trail.fail_unless_paused(
            track,
            "never met the fault, so this proves nothing",
            "Build the ledger on foreshock_drill.client(), or point it at foreshock_drill.url. "
            "Have handle(deposit) ask about the deposit that it is given, with its deposit_ref, "
            "or with its tx_hash and transfer_index.",
        )
