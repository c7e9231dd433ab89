"""Runs a story. Each step calls the ledger's hooks, and has the oracle check the result."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, NoReturn

import pytest

from .._decision import NextStep
from .._throttle import PAUSE_BETWEEN_PROBES
from .hooks import Hooks, Hung, describe
from .injector import FaultInjector, Moment, PlannedCrash
from .oracle import Oracle
from .transcript import Crash, TrackedDeposit, Transcript

# If a second worker hasn't asked or finished after this many seconds, we assume that it is waiting
# for the first worker's lock, and let the first go on.
_WAIT_FOR_SECOND_WORKER = 0.2
_WAIT_AFTER_ITS_REQUEST = 1.0
_PROBE_LIMIT = 5.0


class Runner:
    def __init__(self, transcript: Transcript, injector: FaultInjector, hooks: Hooks) -> None:
        self.injector = injector
        self.transcript = transcript
        self.hooks = hooks
        self.oracle = Oracle(transcript, hooks)
        self._current = transcript.deposits[0]

    def run(self, story: Callable[["Runner", TrackedDeposit], None]) -> None:
        __tracebackhide__ = True
        try:
            story(self, self._current)
            for tracked in self.transcript.deposits:
                self._check_safety(tracked)
                self.oracle.check_records(tracked)
        except Hung as hung:
            self.transcript.fail(
                self._current,
                f"hung in a hook, which {hung}",
                "Decide once, park a held deposit and return: a sweep asks again later. Give a "
                "hand-written client a deadline, and free each lock in a `finally`.",
            )
        if not any(tracked.requests for tracked in self.transcript.deposits):
            self.skip("no request arrived: give run() the hook `redrive`, or use drill.client()")

    def skip(self, reason: str) -> NoReturn:
        __tracebackhide__ = True
        pytest.skip(reason)

    def needs(self, *hooks: str) -> None:
        __tracebackhide__ = True
        if missing := [f"`{hook}`" for hook in hooks if hook not in self.hooks]:
            self.skip(f"to check this, give run() the hook {' and '.join(missing)}")

    def new_deposit(
        self, scenario: str, *, optional: bool = False, **fields: Any
    ) -> TrackedDeposit:
        """Make a deposit. A careful ledger may hold or decline an `optional` one."""
        # All deposits have one customer, whom a careful ledger may freeze after a REJECT.
        if any(earlier.got(NextStep.ROUTE) for earlier in self.transcript.deposits):
            optional = True
        tracked = self.injector.add(scenario, **fields)
        tracked.may_hold = optional
        tracked.may_decline = optional
        return tracked

    def play(self, tracked: TrackedDeposit, scenario: str) -> None:
        """Have the service give this deposit another answer from now on."""
        __tracebackhide__ = True
        self._check_safety(tracked)  # Check first, or a new CREDIT could hide a wrong credit.
        self.injector.play(tracked, scenario)

    def call(self, hook: str, tracked: TrackedDeposit) -> None:
        """Call `handle`, `redrive` or `sweep` once."""
        __tracebackhide__ = True
        self._current = tracked
        was_credited = tracked.credited
        error = self._call_hook(hook, tracked)
        if hook == "handle":
            tracked.unacknowledged = error is not None
        self._check_safety(tracked)
        if hook != "handle" or error is None:
            return
        if was_credited:
            self.transcript.fail(
                tracked,
                f"raised {describe(error)} from handle(deposit), after it had credited it",
                "Return quietly when a credited deposit comes again, or the queue never stops.",
            )
        if isinstance(error, AssertionError) and not tracked.may_decline:
            raise error  # The test's own assertion failed, so don't deliver the deposit again.

    def deliver(self, tracked: TrackedDeposit) -> TrackedDeposit:
        """Deliver a deposit, and see that the ledger asks about it."""
        __tracebackhide__ = True
        self.call("handle", tracked)
        if not self._has_asked(tracked):
            self.try_three_times(
                tracked, lambda: self.retry(tracked), lambda: self._has_asked(tracked)
            )
        if not (self._has_asked(tracked) or tracked.may_hold):
            self._fail_never_asked(tracked)
        return tracked

    def retry(self, tracked: TrackedDeposit) -> None:
        """Redeliver the deposit if the queue would, and then redrive it."""
        __tracebackhide__ = True
        if tracked.unacknowledged or "redrive" not in self.hooks:
            self.call("handle", tracked)
        if "redrive" in self.hooks:
            self.call("redrive", tracked)

    def ask_again(self, tracked: TrackedDeposit, scenario: str) -> None:
        """Have a held deposit meet another answer."""
        __tracebackhide__ = True
        self.play(tracked, scenario)
        tries = tracked.tries

        def retry_once() -> None:  # One request only, since a ledger may limit its tries.
            __tracebackhide__ = True
            if tracked.unacknowledged or "redrive" not in self.hooks:
                self.call("handle", tracked)
            if tracked.tries == tries and "redrive" in self.hooks:
                self.call("redrive", tracked)

        self.try_three_times(tracked, retry_once, lambda: tracked.tries > tries)

    def recover(self, *deposits: TrackedDeposit) -> None:
        """Lift the faults, and require the credits that are now due."""
        __tracebackhide__ = True
        for tracked in deposits:
            self.play(tracked, "credit")
        self.drain(*deposits)

    def drain(self, *deposits: TrackedDeposit) -> None:
        """Redrive each deposit up to three times, and require what is due by then."""
        __tracebackhide__ = True
        waiting = list(deposits)

        def retry_each() -> None:
            __tracebackhide__ = True
            asked = [len(tracked.requests) for tracked in waiting]
            for tracked, count in zip(waiting, asked, strict=True):
                if len(tracked.requests) == count:  # An earlier redrive may have asked about it.
                    self.retry(tracked)
            for tracked in waiting:
                self._check_safety(tracked)
            waiting[:] = filter(self._is_unfinished, waiting)

        self.try_three_times(None, retry_each, lambda: not waiting)
        self.expect_outcome(*deposits)

    def expect_outcome(self, *deposits: TrackedDeposit) -> None:
        __tracebackhide__ = True
        for tracked in deposits:
            self.oracle.check_not_stranded(tracked)
            self.oracle.check_records(tracked)

    def try_three_times(
        self, tracked: TrackedDeposit | None, step: Callable[[], None], done: Callable[[], bool]
    ) -> None:
        """Take a step up to three times. Let time pass before the third, so that waits end."""
        __tracebackhide__ = True
        for _ in range(2):
            step()
            if done():
                return
        if "redrive" in self.hooks and not (tracked and tracked.may_hold):
            time.sleep(PAUSE_BETWEEN_PROBES)
            self.injector.move_clock(hours=1)
            step()

    def restart(self) -> None:
        __tracebackhide__ = True
        self.transcript.note(None, "restart()")
        self.hooks.call("restart")

    @contextlib.contextmanager
    def crashing(
        self, tracked: TrackedDeposit, when: Moment, error: type[BaseException] = Crash
    ) -> Iterator[None]:
        """In this block, raise `error` from the first `decide()` about the deposit."""
        self.injector.crash = PlannedCrash(tracked, when, error)
        yield
        self.injector.crash = None

    def sees_credit_from_second_thread(self, tracked: TrackedDeposit) -> bool:
        probe = self.hooks.start(lambda: self.hooks.call("credits", tracked.deposit))
        try:
            return self.hooks.join(probe, _PROBE_LIMIT) == 1
        except (Exception, Hung):  # noqa: BLE001 - each library refuses a thread in its own way
            return False

    def race(
        self, first: tuple[str, TrackedDeposit], second: tuple[str, TrackedDeposit], answer: str
    ) -> None:
        """Withhold the first worker's answer while a second worker runs and gets `answer`."""
        __tracebackhide__ = True
        hook, tracked = first
        second_hook, second_tracked = second
        started: list[futures.Future[object]] = []
        began = time.monotonic()

        def second_worker() -> object:
            if second_hook != "credits":
                return self._call_hook(second_hook, second_tracked, "A second worker: ")
            self.transcript.note(tracked, f"A second worker: credits({tracked.name})")
            with contextlib.suppress(Exception):  # The deposit may be locked, or not yet stored.
                return self.hooks.call("credits", tracked.deposit)
            return 0

        def withhold(asked_about: TrackedDeposit) -> None:
            if asked_about is not tracked:
                return
            self.injector.before_answer = None
            self.transcript.note(tracked, "  That answer is withheld.")
            self.injector.play(second_tracked, answer)
            asked = len(second_tracked.requests)
            # If the first worker was slow to ask, give the second more time too.
            slowness = min(2 * (time.monotonic() - began), _WAIT_AFTER_ITS_REQUEST)
            started.append(self.hooks.start(second_worker))
            finished = futures.wait(started, _WAIT_FOR_SECOND_WORKER + slowness).done
            if not finished and len(second_tracked.requests) > asked:
                futures.wait(started, _WAIT_AFTER_ITS_REQUEST)
            self.transcript.note(tracked, "The first worker gets its answer.")

        self._current = tracked
        tracked.interrupted = True
        second_tracked.interrupted = True
        self.injector.before_answer = withhold
        if self._call_hook(hook, tracked) is not None and hook == "handle":
            tracked.unacknowledged = True
        self.injector.before_answer = None
        if not started:  # The first worker didn't ask, so the second can only follow it.
            started.append(self.hooks.start(second_worker))
        result = self.hooks.join(started[0], self.hooks.limit)
        if second_hook == "credits":
            self.oracle.check_credits(tracked, result)
        elif second_hook == "handle" and result is not None:
            second_tracked.unacknowledged = True
        self._check_safety(tracked)
        self._check_safety(second_tracked)

    def _call_hook(
        self, hook: str, tracked: TrackedDeposit, worker: str = ""
    ) -> BaseException | None:
        """Call a hook that acts, and return what it raised. A ledger may raise to be retried."""
        __tracebackhide__ = True
        arguments = () if hook == "sweep" else (tracked.deposit,)
        self.transcript.note(tracked, f"{worker}{hook}({tracked.name if arguments else ''})")
        crash_was_planned = self.injector.crash is not None
        raised = None
        try:
            self.hooks.call(hook, *arguments)
        except Exception as error:  # noqa: BLE001 - a failure prints it
            self.transcript.note(tracked, f"  {hook} raised {describe(error)}")
            raised = error
        except Crash:
            pass
        except BaseExceptionGroup as group:  # From a task group.
            if hung := group.subgroup(Hung):
                raise Hung("did not return") from hung
            if not group.subgroup(Crash):
                raise
        if crash_was_planned and self.injector.crash is None:
            return Crash()  # A dead worker acknowledges nothing, even if the ledger caught this.
        tracked.delivered = True
        return raised

    def _check_safety(self, tracked: TrackedDeposit) -> None:
        __tracebackhide__ = True
        if tracked.delivered:
            self._current = tracked
            self.oracle.check_safety(tracked)

    def _is_unfinished(self, tracked: TrackedDeposit) -> bool:
        __tracebackhide__ = True
        return self.oracle.awaits_credit(tracked) or self.oracle.awaits_rejection(tracked)

    def _has_asked(self, tracked: TrackedDeposit) -> bool:
        if tracked.scenario.before_request and not self.injector.clients:
            return True  # The sandbox can't see a hand-written client meet this fault.
        return any(request.scenario is not None for request in tracked.requests)

    def _fail_never_asked(self, tracked: TrackedDeposit) -> NoReturn:
        __tracebackhide__ = True
        requests = tracked.requests + self.transcript.unknown_requests
        refused = [request for request in requests if request.scenario is None]
        if refused:
            self.transcript.fail(
                tracked,
                f"never met the fault: the sandbox refused its request with {refused[0].status}",
                "Send foreshock_drill.api_key, and a request that fits api/openapi.yaml.",
            )
        if any(other.requests for other in self.transcript.deposits):
            self.transcript.fail_unless_stalled(
                tracked,
                "never asked about a deposit, though it asked about others",
                "Decide each deposit_ref by itself. One transaction can carry several transfers, "
                "and one sender can send the same amount twice.",
            )
        self.transcript.fail_unless_stalled(
            tracked,
            "never met the fault, so this proves nothing",
            "Build the ledger on foreshock_drill.client(), or point it at foreshock_drill.url. "
            "Have handle(deposit) ask about the deposit that it is given, with its deposit_ref, "
            "or with its tx_hash and transfer_index.",
        )
