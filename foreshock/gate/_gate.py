"""The gate's public face. It checks arguments: `_rules` decides, and `_writer.py` writes."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from datetime import datetime
from typing import overload

from .._client import Client
from .._decision import NextStep
from .._deposit import Deposit
from .._errors import check_count
from . import _checks, _reconcile, _reports, _twins
from ._block import Block
from ._callbacks import Callbacks, Credit, OnChange, Posted, Route
from ._case import Backlog, Case, Event, Option, case_of, event_of
from ._deliveries import Intake
from ._errors import Refused
from ._people import Operators
from ._reconcile import Finding, Posting
from ._reports import get_or_raise, reading
from ._row import State
from ._rules import actions
from ._rules.actions import Action, Request
from ._rules.steps import Policy
from ._screening import Screener
from ._service import ServiceCheck
from ._store import Store
from ._sweep import Sweep
from ._writer import CaseWriter, Patience


class Gate:
    """Credits each deposit once, and resolves each hold. Share one between threads."""

    def __init__(  # noqa: PLR0913 - all but two are keywords, and most have a default
        self,
        client: Client,
        store: Store,
        *,
        credit: Credit,
        posted: Posted,
        route: Route | None = None,
        on_change: OnChange | None = None,
        approvals: int = 2,
        lease: float = 60,
        max_verdict_age: float = 86400,
        risk_levels: Iterable[str] = ("low", "medium", "high", "severe"),
        pools: Iterable[str] | None = None,
        former_urls: Iterable[str] = (),
        require_sender: bool = True,
    ) -> None:
        """Check the configuration. Nothing is read or sent yet.

        `credit(db, deposit)`, `posted(db, deposit)`, `route(db, deposit, pool)` and
        `on_change(db, case)` run inside the gate's transaction, and must neither commit nor roll
        back.
        """
        _checks.lease(lease)
        _checks.client(client, lease)
        _checks.store(store)
        _checks.callback("credit", credit, "db", "deposit")
        _checks.callback("posted", posted, "db", "deposit", may_yield=True)
        if route is not None:
            _checks.callback("route", route, "db", "deposit", "pool")
        if on_change is not None:
            _checks.callback("on_change", on_change, "db", "case")
        check_count("approvals", approvals, least=1)
        _checks.positive("max_verdict_age", max_verdict_age)
        _checks.flag("require_sender", require_sender)

        self._store = store
        self._risk_levels = _checks.levels(risk_levels)
        self._pools = None if pools is None else _checks.pools(pools)
        self._policy = Policy(
            approvals,
            lease,
            max_verdict_age,
            routes=route is not None,
            require_sender=require_sender,
        )
        writer = CaseWriter(
            store=store,
            callbacks=Callbacks(
                store=store, credit=credit, posted=posted, route=route, on_change=on_change
            ),
            lease=lease,
            service=ServiceCheck(_checks.urls(former_urls)),
            base_url=_checks.base_url(client),
        )
        self._intake = Intake(writer, self._policy)
        self._screener = Screener(client, writer, self._policy)
        self._operators = Operators(writer, self._policy)

    @property
    def store(self) -> Store:
        return self._store

    @property
    def approvals(self) -> int:
        return self._policy.approvals

    @property
    def lease(self) -> float:
        return self._policy.lease

    @property
    def risk_levels(self) -> tuple[str, ...]:
        return self._risk_levels

    @property
    def pools(self) -> tuple[str, ...] | None:
        return self._pools

    @property
    def require_sender(self) -> bool:
        return self._policy.require_sender

    # Deposits

    def handle(self, deposit: Deposit) -> Case:
        """Take in one delivery. Acknowledge it once this returns: a redelivery is safe."""
        _checks.deposit(deposit)
        patience = Patience()
        (arrival,) = self._intake.receive([deposit], ask=True, patience=patience)
        if arrival.conflict:
            raise arrival.conflict
        row = arrival.row
        claim = arrival.claim
        while claim is not None:
            decision = self._screener.decide(claim)
            change = self._screener.record(claim, decision, patience)
            row = change.new
            claim = self._screener.claim_again(change)
        return case_of(row)

    def handle_many(self, deposits: Iterable[Deposit]) -> list[Case]:
        """Take in a block of deliveries, up to 64 at once, and return their cases in order.

        If some are invalid, the rest are handled, and an ExceptionGroup is raised.
        """
        given = _checks.deposits(deposits)
        block = Block(self._intake, self._screener, given)
        block.run()
        if block.errors:
            raise ExceptionGroup("some deposits are invalid; the rest were handled", block.errors)
        return [case_of(block.rows[deposit.deposit_ref]) for deposit in given]

    def sweep(self, *, per_second: float = 20, seconds: float = 5, early: bool = False) -> int:
        """Decide the holds that are due, longest due first, and return how many.

        None is started after `seconds`. `early` takes every scheduled case, due or not, for tests.
        """
        return sum(1 for _ in self._sweep(per_second, seconds, early=early).run())

    def iter_sweep(
        self, *, per_second: float = 20, seconds: float = 5, early: bool = False
    ) -> Generator[Case, None, None]:
        """Sweep, and yield each case. Closing the iterator records the calls under way."""
        return _cases_of(self._sweep(per_second, seconds, early=early))

    def _sweep(
        self,
        per_second: float,
        seconds: float,
        *,
        early: bool = False,
        should_continue: Callable[[], bool] = lambda: True,
    ) -> Sweep:
        """`should_continue` is for `foreshock gate sweep`. It is asked at each step of the loop."""
        return Sweep(
            self._screener,
            per_second=_checks.positive("per_second", per_second),
            seconds=_checks.positive("seconds", seconds),
            early=early,
            should_continue=should_continue,
        )

    def adopt(self, deposit: Deposit, state: State | str, *, round: int = 0) -> Case:
        """Take a deposit over from an earlier ledger, or the entry of an ALREADY_POSTED case.

        No money moves, and it can be repeated.
        """
        _checks.deposit(deposit)
        check_count("round", round)
        if state not in tuple(State):
            raise ValueError(f"state must be one of {', '.join(State)}, not {state!r}")
        return case_of(self._intake.adopt(deposit, State(state), round))

    # Reading

    def get(self, ref: str) -> Case | None:
        if not _checks.can_be_stored(ref):
            return None
        with reading(self.store) as tx:
            row = tx.get(ref)
        return None if row is None else case_of(row)

    def find(
        self,
        *,
        tx_hash: str | None = None,
        customer_ref: str | None = None,
        from_address: str | None = None,
    ) -> Iterator[Case]:
        """Iterate over the cases in any state that match all that is given, newest first."""
        probe = _reports.search_probe(tx_hash, customer_ref, from_address)
        return map(case_of, _reports.find(self.store, probe))

    def twins(self, ref: str) -> list[Case]:
        """Return the other cases that are, or may be, the same transfer, oldest first."""
        with reading(self.store) as tx:
            return [case_of(twin.row) for twin in _twins.twins(tx, get_or_raise(tx, ref))]

    def history(self, ref: str) -> list[Event]:
        """Return a case's events, oldest first."""
        if not _checks.can_be_stored(ref):
            return []
        with reading(self.store) as tx:
            return [event_of(row) for row in tx.history(ref)]

    def holds(
        self, *, next_step: NextStep | str | None = None, cause: str | None = None
    ) -> Iterator[Case]:
        """Iterate over the open cases: reviews first, most severe first, and then by age."""
        step = None if next_step is None else NextStep(next_step)
        passes = _reports.ranks(self.risk_levels, step, _checks.cause(cause))
        return map(case_of, _reports.holds(self.store, passes))

    def summary(self) -> list[Backlog]:
        """Count the open cases by next step and cause."""
        return _reports.summary(self.store)

    def events(
        self, *, since: datetime | None = None, until: datetime | None = None
    ) -> Iterator[Event]:
        """Iterate over all events from `since` up to but not including `until`, oldest first.

        `until` must be at least `lease` in the past, since a later range can still grow.
        """
        _reports.check_range(self.store, since, until, self.lease)
        return _reports.events(self.store, since, until)

    def reconcile(self, postings: Iterable[Posting]) -> Iterator[Finding]:
        """Compare all the books' `(deposit_ref, amount)` credits with the stored events."""
        # The books may have been read by now, so a later credit must not count as missing.
        events = _reports.events_so_far(self.store)
        return _reconcile.reconcile(postings, events, self.history)

    def options(self, ref: str, *, operator: str | None = None) -> dict[str, Option]:
        """Say for each action whether the case allows it now, and how many people it takes.

        With `operator`, an action that they have already approved is refused.
        """
        with reading(self.store) as tx:
            row = get_or_raise(tx, ref)
            return actions.options(row, _twins.twins(tx, row), operator, tx.now(), self._policy)

    # What people may do. With `version`, an action applies only if the case still has it.

    def requeue(
        self,
        ref: str | None = None,
        *,
        cause: str | None = None,
        operator: str,
        reason: str,
        version: int | None = None,
    ) -> int:
        """Make one hold, or all with a cause, due now in the same round. Return how many."""
        _checks.ref_or_cause("requeue", ref, cause, version)
        request = _request(operator, reason, cause=cause)
        if ref is None:
            return self._operators.requeue_all(request)
        self._operators.act(ref, Action.REQUEUE, request, version)
        return 1

    @overload
    def rescreen(
        self, ref: str, *, operator: str, reason: str, version: int | None = None
    ) -> Case: ...

    @overload
    def rescreen(self, *, cause: str, operator: str, reason: str) -> int: ...

    def rescreen(
        self,
        ref: str | None = None,
        *,
        cause: str | None = None,
        operator: str,
        reason: str,
        version: int | None = None,
    ) -> Case | int:
        """Approve a fresh screening of one case, or of each hold with a cause and count those."""
        _checks.ref_or_cause("rescreen", ref, cause, version)
        request = _request(operator, reason, cause=cause)
        if ref is not None:
            return case_of(self._operators.act(ref, Action.RESCREEN, request, version))
        if cause in actions.NEVER_RESCREENED_IN_BULK:
            raise Refused("rescreen", cause, "each such hold needs a judgement of its own")
        return self._operators.rescreen_all(request)

    def release(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Approve the credit of a deposit that the service screened and held for review.

        If that screening is undated or old, the case stays held until a sweep has confirmed it.
        """
        request = _request(operator, reason)
        return case_of(self._operators.act(ref, Action.RELEASE, request, version))

    def reject(
        self, ref: str, *, pool: str, operator: str, reason: str, version: int | None = None
    ) -> Case:
        """Reject a hold for good, and route it to `pool`."""
        request = _request(operator, reason, pool=_checks.text("pool", pool))
        return self._reject(ref, request, version)

    def _reject(self, ref: str, request: Request, version: int | None) -> Case:
        if self.pools is not None and request.pool not in self.pools:
            raise Refused("reject", ref, f"the pool must be one of {', '.join(self.pools)}")
        row = self._operators.act(ref, Action.REJECT, request, version)
        case = case_of(row)
        if case.approvals:
            return case  # Routing now would use the very pool that this person wants to change.
        return case_of(self._screener.route_if_pending(row, Patience()))

    def void(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Close a hold that has no money behind it. Nothing is booked."""
        return case_of(self._operators.act(ref, Action.VOID, _request(operator, reason), version))

    def withdraw(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Cancel the approvals that wait, or a release that waits for its confirmation."""
        return case_of(self._operators.withdraw(ref, _request(operator, reason), version))

    def note(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Add a note to the history of a case in any state."""
        return case_of(self._operators.note(ref, _request(operator, reason), version))

    def _submit(self, action: str, ref: str, request: Request, version: int) -> None:
        """Carry out a form of the review desk. Unlike the methods above, it records the form."""
        if action == "note":
            self._operators.note(ref, request, version)
        elif action == "withdraw":
            self._operators.withdraw(ref, request, version)
        elif action == Action.REJECT:
            self._reject(ref, request, version)
        else:
            self._operators.act(ref, Action(action), request, version)


def _cases_of(sweep: Sweep) -> Generator[Case, None, None]:
    with closing(sweep.run()) as rows:
        for row in rows:
            yield case_of(row)


def _request(
    operator: str, reason: str, *, pool: str | None = None, cause: str | None = None
) -> Request:
    return Request(
        operator=_checks.text("operator", operator),
        reason=_checks.text("reason", reason),
        pool=pool,
        cause=_checks.cause(cause),
    )
