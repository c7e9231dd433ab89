"""One scenario of the matrix, or one story, run through the user's own ledger."""

import asyncio
import inspect
import ssl
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from .._client import AsyncClient, Client
from .._decision import Cause, Decision
from .._deposit import Deposit
from .hooks import Hooks
from .injector import FaultInjector
from .matrix import SCENARIOS, Scenario
from .runner import Runner
from .sandbox import Sandbox
from .server import LONGEST_STALL
from .stall_detector import StallDetector
from .stories import STORIES, Story
from .stories.answers import one_scenario
from .transcript import Transcript

Hook = Callable[[Deposit], object]
HOOK_LIMIT = 30.0  # Seconds for one call of a hook.


class _DrillClient(Client):
    injector: FaultInjector

    def decide(self, deposit: Deposit, *, round: int = 0) -> Decision:
        with self.injector.deciding(self, deposit) as observe:
            return observe(super().decide(deposit, round=round))


class _AsyncDrillClient(AsyncClient):
    injector: FaultInjector

    async def decide(self, deposit: Deposit, *, round: int = 0) -> Decision:
        with self.injector.deciding(self, deposit) as observe:
            return observe(await super().decide(deposit, round=round))


_C = TypeVar("_C", _DrillClient, _AsyncDrillClient)


class Drill:
    """Puts your ledger through one scenario or one story, and checks what it credited.

    The fixture `foreshock_drill` makes one for each. Build your ledger on `client()`, and pass
    its hooks to `run()`. A client of your own needs `url`, `api_key`, `ssl_context` and `timeout`.
    `deposit` is the first deposit, `scenario` is what it meets, and `story` is a name or None.

    To make one yourself, give it a running sandbox. `play` is a `Scenario` from `MATRIX`, or the
    name of a story. An unknown name raises ValueError.
    """

    def __init__(self, sandbox: Sandbox, play: Scenario | str) -> None:
        self.story: str | None = None
        if isinstance(play, Scenario):
            self._story = Story(one_scenario, play.name, times_out=play.cause is Cause.TIMEOUT)
            title = f"scenario {play.name!r}"
        elif play in STORIES:
            self.story = play
            self._story = STORIES[play]
            title = f"story {play!r}"
        else:
            raise ValueError(f"no story is named {play!r}: choose from {', '.join(STORIES)}")
        self.scenario = SCENARIOS[self._story.first_scenario]
        self.api_key = sandbox.api_key
        self.timeout = self._choose_timeout()
        name = self.scenario.name
        self.url = sandbox.url_for(name) if self.scenario.before_request else sandbox.url
        self._sandbox = sandbox
        self._transcript = Transcript(title)
        self._injector = FaultInjector(
            sandbox, self._transcript, self.scenario, in_story=self.story is not None
        )
        self.deposit = self._injector.add(name).deposit
        self._has_run = False

    @property
    def ssl_context(self) -> ssl.SSLContext:
        """The context that a client of your own needs if `url` is https, as in a TLS fault."""
        return self._sandbox.ssl_context

    def client(self, **options: Any) -> Client:
        """Return a new Client for your ledger, which closes with the sandbox.

        It makes one attempt in each call. It waits long enough for a busy machine, so it times
        out only where the scenario is a timeout. `options` are passed to Client.
        """
        return self._connect(_DrillClient, options)

    def async_client(self, **options: Any) -> AsyncClient:
        """Return a new AsyncClient like `client()`. Hooks may be coroutine functions."""
        return self._connect(_AsyncDrillClient, options)

    def run(
        self,
        *,
        handle: Hook,
        credits: Callable[[Deposit], int | Awaitable[int]],
        blind_spots: Hook | None = None,
        redrive: Hook | None = None,
        rejected: Hook | None = None,
        amount: Hook | None = None,
        sweep: Callable[[], object] | None = None,
        restart: Callable[[], object] | None = None,
    ) -> None:
        """Play the scenario or story through your ledger, by calling these hooks.

        `handle` takes one delivery, as from a queue. It may raise to ask for another.
        `credits` counts every credit ever posted for the deposit, reversed ones included.
        `blind_spots` returns a true value if degraded coverage was ever recorded for it.
        `redrive` asks again about a held deposit now, as if its due time had come.
        `rejected` returns a true value if the deposit is rejected.
        `amount` returns the amount that was credited.
        `sweep` runs your scheduled job, which asks again only about holds that are due.
        `restart` builds the ledger again on the same database.

        Raises AssertionError if the ledger broke a rule, with what happened and what to fix.
        Raises TypeError if a hook isn't callable, and RuntimeError if this drill has run before.
        The test is skipped if a story needs a hook that wasn't given.
        """
        __tracebackhide__ = True
        acting = {"handle": handle, "redrive": redrive, "sweep": sweep, "restart": restart}
        reading = {"blind_spots": blind_spots, "rejected": rejected, "amount": amount}
        self._run({**acting, **reading, "credits": credits}, None)

    async def arun(self, **hooks: Callable[..., object] | None) -> None:
        """Do what `run` does, in an async test whose ledger is tied to the test's event loop.

        Hooks that are coroutine functions run on that loop, and the others on another thread.
        """
        __tracebackhide__ = True
        inspect.signature(self.run).bind(**hooks)
        await asyncio.to_thread(self._run, hooks, asyncio.get_running_loop())

    def _choose_timeout(self) -> float:
        if not self._story.times_out:
            return 3.0  # Long enough for a busy machine.
        # The test has to wait for this timeout, so it is short. A story gets a longer one, because
        # its many healthy answers must also arrive within it.
        return 0.5 if self.story is None else 1.0

    def _run(
        self,
        given: Mapping[str, Callable[..., object] | None],
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        __tracebackhide__ = True
        if self._has_run:
            raise RuntimeError("a drill runs once: write a test for each ledger")
        self._has_run = True
        limit = HOOK_LIMIT
        if self._story.times_out and not self._injector.clients:
            # A hand-written client may wait for the sandbox to drop a stalled response, repeatedly.
            limit += 3 * LONGEST_STALL
            # If its timeout applies to each read, an endless response would never trigger it.
            self._sandbox._service.longest_drip = 2 * self.timeout
        with Hooks(given, limit, loop) as hooks, StallDetector() as detector:
            self._transcript.machine_stalled = lambda: self._may_have_timed_out(detector)
            try:
                Runner(self._transcript, self._injector, hooks).run(self._story.steps)
            finally:
                self._injector.restore_clock()

    def _may_have_timed_out(self, detector: StallDetector) -> bool:
        """Whether a stall of the machine may have made the ledger's client miss an answer."""
        if self._injector.clients:
            return False  # The drill's own client waits long enough.
        return detector.longest_gap > min(self.timeout, 1.0) / 2

    def _connect(self, kind: type[_C], options: dict[str, Any]) -> _C:
        usual = {"base_url": self.url, "timeout": self.timeout, "max_attempts": 1}
        client = self._sandbox._connect(kind, usual | options)
        client.injector = self._injector
        self._injector.clients.append(client)
        return client
