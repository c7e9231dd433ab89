"""The class `Gate`. It checks arguments, and hands each job to `_work`.

There, `_rules` decides what changes, and `_commit` writes the change through `_db`.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from datetime import datetime
from typing import overload

from .._client import Client
from .._decision import NextStep
from .._deposit import Deposit
from .._errors import check_count
from . import _arguments, _reconcile
from ._case import Backlog, Case, Event, Option, case_of, event_of
from ._commit.callbacks import Callbacks, Credit, OnChange, Posted, Route
from ._commit.retries import LockWaits
from ._commit.same_service import ServiceCheck
from ._commit.writer import CaseWriter
from ._db import queries
from ._db.queries import get_or_raise, reading
from ._db.store import Store
from ._db.twins import find_twins
from ._errors import Refused
from ._reconcile import Finding, Posting
from ._row import State
from ._rules import actions
from ._rules.actions import Action, ActionRequest
from ._rules.transitions import Policy
from ._work.handle_many import HandleMany
from ._work.intake import Intake
from ._work.operators import Operators, TwinCheck
from ._work.screener import Screener
from ._work.sweep import Sweep
from ._work.threads import close_at_exit


class Gate:
    """Screens deposits, credits each one once, and keeps each hold until it is resolved.

    The gate stores a *case* for each deposit in your ledger's database, and moves money only
    through your callbacks. Call `handle` for each delivery, and run `sweep` to ask about holds
    again. Threads may share one gate.

    People resolve the other holds with actions, such as `release` and `void`. Each action records
    its `operator` and `reason`. If you pass `version=case.version`, it is refused when the case or
    one of its possible duplicates has changed since you read it. An action raises `ValueError` if
    `operator` or `reason` is blank.

    Any method may raise the database's own errors. It raises `RuntimeError` if the set-up is wrong,
    for example if the tables are missing. Call the methods that write outside any transaction of
    your own, because the gate must commit its work.
    """

    def __init__(  # noqa: PLR0913 - all but two are keywords, and most have a default
        self,
        client: Client,
        store: Store,
        *,
        credit: Credit,
        posted: Posted,
        route: Route | None,
        on_change: OnChange | None = None,
        approvals: int = 2,
        lease: float = 60,
        max_verdict_age: float = 86400,
        risk_levels: Iterable[str] = ("low", "medium", "high", "severe"),
        pools: Iterable[str] | None = None,
        former_urls: Iterable[str] = (),
        require_sender: bool = True,
    ) -> None:
        """Check the configuration, and raise `TypeError` or `ValueError` if it is wrong.

        Nothing is read or sent yet. The callbacks run inside the gate's transaction, and must
        neither commit nor roll back.

        - `credit(db, deposit)` posts a credit.
        - `posted(db, deposit)` returns the amount of each entry that your books have for the ref.
        - `route(db, deposit, pool)` books a rejected deposit. Pass `None` only if your ledger books
          rejections elsewhere, since the gate then books them nowhere.
        - `on_change(db, case)` writes a notice about a case.
        - `approvals` is how many people it takes to let money through.
        - `lease` is the seconds after which a sweep takes a case over from a dead worker.
        - `max_verdict_age` is the seconds after which a screening is too old to credit.
        - `risk_levels` are the service's levels, lowest first. They only order the queue.
        - `pools` are the pools that a person may name. `None` allows any.
        - `former_urls` are the service's earlier base URLs.
        - `require_sender` holds a CREDIT for review if the deposit has no `from_address`. Turn it
          off only if the service finds the sender on the chain.
        """
        _arguments.lease(lease)
        _arguments.client(client, lease)
        _arguments.store(store)
        _arguments.callback("credit", credit, "db", "deposit")
        _arguments.callback("posted", posted, "db", "deposit", may_yield=True)
        if route is not None:
            _arguments.callback("route", route, "db", "deposit", "pool")
        if on_change is not None:
            _arguments.callback("on_change", on_change, "db", "case")
        check_count("approvals", approvals, least=1)
        _arguments.positive("max_verdict_age", max_verdict_age)
        _arguments.flag("require_sender", require_sender)

        self._store = store
        self._risk_levels = _arguments.levels(risk_levels)
        self._pools = None if pools is None else _arguments.pools(pools)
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
            service=ServiceCheck(_arguments.urls(former_urls)),
            base_url=_arguments.base_url(client),
        )
        self._intake = Intake(writer, self._policy)
        self._screener = Screener(client, writer, self._policy)
        self._operators = Operators(writer, self._policy)

    @property
    def store(self) -> Store:
        """The store that has the gate's tables."""
        return self._store

    @property
    def approvals(self) -> int:
        """How many people it takes to let money through."""
        return self._policy.approvals

    @property
    def lease(self) -> float:
        """The seconds after which a sweep takes a case over from a dead worker."""
        return self._policy.lease

    @property
    def risk_levels(self) -> tuple[str, ...]:
        """The service's risk levels, lowest first."""
        return self._risk_levels

    @property
    def pools(self) -> tuple[str, ...] | None:
        """The pools that a person may name, or None if any is allowed."""
        return self._pools

    @property
    def require_sender(self) -> bool:
        """Whether a CREDIT for a deposit with no `from_address` waits for people."""
        return self._policy.require_sender

    # Deposits

    def handle(self, deposit: Deposit) -> Case:
        """Store a deposit, screen it, book the result, and return its case.

        Acknowledge the delivery once this returns. It is safe to deliver a deposit again: the
        service is not asked, and nothing is booked twice. A fault of the service raises nothing,
        and gives a held case.

        Raises `InvalidDeposit` if the ref can't be stored, and its subclass `ConflictingDeposit` if
        the ref came before with other fields. After a database error, deliver the deposit again.
        """
        _arguments.deposit(deposit)
        lock_waits = LockWaits()
        (outcome,) = self._intake.receive([deposit], ask=True, lock_waits=lock_waits)
        if outcome.conflict:
            raise outcome.conflict
        row = outcome.row
        claim = outcome.claim
        while claim is not None:
            decision = self._screener.decide(claim)
            change = self._screener.record(claim, decision, lock_waits)
            row = change.new
            claim = self._screener.claim_again(change)
        return case_of(row)

    def handle_many(self, deposits: Iterable[Deposit]) -> list[Case]:
        """Handle many deposits, screening up to 64 at once, and return their cases in order.

        If some are invalid, the rest are handled, and then an `ExceptionGroup` of their
        `InvalidDeposit` errors is raised. After any other error, deliver them all again.
        """
        given = _arguments.deposits(deposits)
        work = HandleMany(self._intake, self._screener, given)
        work.run()
        if work.errors:
            raise ExceptionGroup("some deposits are invalid; the rest were handled", work.errors)
        return [case_of(work.rows[deposit.deposit_ref]) for deposit in given]

    def sweep(self, *, per_second: float = 20, seconds: float = 5, early: bool = False) -> int:
        """Ask the service again about the holds that are due, and return how many it asked about.

        It starts `per_second` holds a second, longest due first. After `seconds` it starts no more,
        and returns once the calls under way are recorded. `early` is for tests: it takes every
        scheduled case, due or not.

        If one case's result can't be stored, the others still are, and then that error is raised.
        A fault of the service raises nothing. Raises `ValueError` unless both numbers are above 0.
        """
        return sum(1 for _ in self._sweep(per_second, seconds, early=early).run())

    def iter_sweep(
        self, *, per_second: float = 20, seconds: float = 5, early: bool = False
    ) -> Generator[Case, None, None]:
        """Do what `sweep` does, and yield each case once its result is stored.

        If you close the iterator early, it first records the calls that are under way.
        """
        cases = _cases_of(self._sweep(per_second, seconds, early=early))
        close_at_exit(cases)
        return cases

    def _sweep(
        self,
        per_second: float,
        seconds: float,
        *,
        early: bool = False,
        should_continue: Callable[[], bool] = lambda: True,
    ) -> Sweep:
        """`should_continue` is for `foreshock gate sweep`. The sweep calls it at each step."""
        return Sweep(
            self._screener,
            per_second=_arguments.positive("per_second", per_second),
            seconds=_arguments.positive("seconds", seconds),
            early=early,
            should_continue=should_continue,
        )

    def adopt(self, deposit: Deposit, state: State | str, *, round: int = 0) -> Case:
        """Record a deposit in the state that an earlier ledger gave it, and return its case.

        No money moves, and the call can be repeated. For a hold, `round` is the last round that the
        earlier ledger used. Use this also to close an ALREADY_POSTED case, if the entry in
        your books is the right one.

        Raises `Refused` if the gate has itself worked on this deposit or a possible duplicate, and
        `ConflictingDeposit` if the ref came before with other fields.
        """
        _arguments.deposit(deposit)
        check_count("round", round)
        if state not in tuple(State):
            raise ValueError(f"state must be one of {', '.join(State)}, not {state!r}")
        return case_of(self._intake.adopt(deposit, State(state), round))

    # Reading

    def get(self, ref: str) -> Case | None:
        """Return the case with this `deposit_ref` as it is now, or None if there is none.

        Test the result with `is None`, because a `Case` has no truth value.
        """
        if not _arguments.can_be_stored(ref):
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
        """Iterate over the cases in any state that match every argument given, newest first.

        A hash or an address in hex matches in any letter case. `customer_ref` must match exactly.
        Raises `ValueError` if no argument is given, or one is blank.
        """
        probe = queries.search_probe(tx_hash, customer_ref, from_address)
        return map(case_of, queries.find(self.store, probe))

    def twins(self, ref: str) -> list[Case]:
        """Return the other cases that are, or may be, the same transfer, oldest first.

        Raises `LookupError` if the ref is unknown.
        """
        with reading(self.store) as tx:
            return [case_of(twin.row) for twin in find_twins(tx, get_or_raise(tx, ref))]

    def history(self, ref: str) -> list[Event]:
        """Return a list of a case's events, oldest first. It is empty if the ref is unknown."""
        if not _arguments.can_be_stored(ref):
            return []
        with reading(self.store) as tx:
            return [event_of(row) for row in tx.history(ref)]

    def holds(
        self, *, next_step: NextStep | str | None = None, cause: str | None = None
    ) -> Iterator[Case]:
        """Iterate over the open cases, or over those with this next step or cause.

        Reviews come first, from the highest risk level down, and otherwise the oldest comes first.
        You may act on each case as you go. A case is open while it has a next step. Raises
        `ValueError` if `next_step` is not a value of `NextStep`.
        """
        step = None if next_step is None else NextStep(next_step)
        parts = queries.queue_parts(self.risk_levels, step, _arguments.cause(cause))
        return map(case_of, queries.holds(self.store, parts))

    def summary(self) -> list[Backlog]:
        """Return a `Backlog` for each pair of next step and cause that the open cases have.

        Each gives the number of those cases, and the age of the oldest. Reviews come first. The
        list is empty if no case is open.
        """
        return queries.summary(self.store)

    def events(
        self, *, since: datetime | None = None, until: datetime | None = None
    ) -> Iterator[Event]:
        """Iterate over all events from `since` up to but not including `until`, oldest first.

        Raises `ValueError` if a time has no time zone, or if `until` is less than `lease` seconds
        in the past. A range that ends later than that can still gain events.
        """
        queries.check_range(self.store, since, until, self.lease)
        return queries.events(self.store, since, until)

    def reconcile(self, postings: Iterable[Posting]) -> Iterator[Finding]:
        """Compare your books with the gate's events, and yield a `Finding` for each difference.

        `postings` must have every credit in your books, as `(deposit_ref, amount)`. Raises
        `ValueError` at an amount that is not a number.
        """
        # The books may have been read by now, so a later credit must not count as missing.
        events = queries.events_so_far(self.store)
        return _reconcile.reconcile(postings, events, self.history)

    def options(self, ref: str, *, operator: str | None = None) -> dict[str, Option]:
        """Return an `Option` for each action: whether it is allowed, and how many people it takes.

        The keys are "requeue", "rescreen", "release", "reject", "void" and "withdraw".
        With `operator`, an action that this person has already approved counts as refused. Raises
        `LookupError` if the ref is unknown.
        """
        with reading(self.store) as tx:
            row = get_or_raise(tx, ref)
            return actions.options(row, find_twins(tx, row), operator, tx.now(), self._policy)

    # What people may do

    def requeue(
        self,
        ref: str | None = None,
        *,
        cause: str | None = None,
        operator: str,
        reason: str,
        version: int | None = None,
    ) -> int:
        """Make one hold, or each hold with a cause, due now. Return how many were requeued.

        The next sweep repeats the same request, so this pays for no new screening.

        Raises `ValueError` unless either `ref` or `cause` is given. With a ref, it raises `Refused`
        if the case doesn't allow it, and `LookupError` if the ref is unknown.
        """
        _arguments.ref_or_cause("requeue", ref, cause, version)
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
        """Approve a fresh screening. Once `approvals` people have, the case is due in a new round.

        With a ref, it returns the case. Raises `Refused` if the case doesn't allow it, and
        `LookupError` if the ref is unknown.

        With a cause, it approves each such hold and returns how many. It skips a hold that someone
        must look at, such as one with a note or a credited twin. It raises `Refused` for a cause
        whose holds all need that, such as RISK.
        """
        _arguments.ref_or_cause("rescreen", ref, cause, version)
        request = _request(operator, reason, cause=cause)
        if ref is not None:
            return case_of(self._operators.act(ref, Action.RESCREEN, request, version))
        if cause in actions.NEVER_RESCREENED_IN_BULK:
            raise Refused("rescreen", str(cause), "each such hold needs a judgement of its own")
        return self._operators.rescreen_all(request)

    def release(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Approve the credit of a deposit that is held for review, and return its case.

        The last of `approvals` people credits it. If its screening is old or of unknown age, it
        stays held until a sweep has confirmed it with a fresh one.

        Raises `Refused` if the case doesn't allow it, or if a twin or an entry in your books stops
        the credit. Raises `LookupError` if the ref is unknown. If `credit` raises, that error is
        raised and nothing changes. The same goes for `ReadBackFailed`.
        """
        request = _request(operator, reason)
        return case_of(self._operators.act(ref, Action.RELEASE, request, version))

    def reject(
        self, ref: str, *, pool: str, operator: str, reason: str, version: int | None = None
    ) -> Case:
        """Reject a hold for good, route it to `pool`, and return its case.

        One person can do this, unless the money may not exist or the service named another pool.
        Then it takes `approvals` people. If `route` fails, the case is still rejected, and a sweep
        tries again.

        Raises `Refused` if the case doesn't allow it or `pool` is not among `pools`, and
        `LookupError` if the ref is unknown.
        """
        request = _request(operator, reason, pool=_arguments.text("pool", pool))
        return self._reject(ref, request, version)

    def _reject(
        self, ref: str, request: ActionRequest, version: int | None, check: TwinCheck | None = None
    ) -> Case:
        if self.pools is not None and request.pool not in self.pools:
            raise Refused("reject", ref, f"the pool must be one of {', '.join(self.pools)}")
        row = self._operators.act(ref, Action.REJECT, request, version, check)
        case = case_of(row)
        if case.approvals:
            return case  # Routing now would use the very pool that this person wants to change.
        return case_of(self._screener.route_if_pending(row, LockWaits()))

    def void(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Close a hold that has no money behind it, and return its case. Nothing is booked.

        One person can do this, unless the case's twins are void already, so that no case would be
        left to book the transfer. Then it takes `approvals` people. The first approval returns a
        case that is still held, but in doubt: nothing credits it, and a release that waits ends.

        Raises `Refused` if the case doesn't allow it, and `LookupError` if the ref is unknown.
        """
        return case_of(self._operators.act(ref, Action.VOID, _request(operator, reason), version))

    def withdraw(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Cancel a case's approvals, or its release that isn't confirmed yet. Return the case.

        Raises `Refused` if it has neither, and `LookupError` if the ref is unknown.
        """
        return case_of(self._operators.withdraw(ref, _request(operator, reason), version))

    def note(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Add `reason` to the history of a case in any state, and return the case.

        It cancels no approval. Raises `Refused` if `version` is out of date, and `LookupError` if
        the ref is unknown.
        """
        return case_of(self._operators.note(ref, _request(operator, reason), version))

    def _submit(
        self,
        action: str,
        ref: str,
        request: ActionRequest,
        version: int | None,
        check: TwinCheck | None = None,
    ) -> None:
        """Carry out a form of the review desk. Its `request` also has the id of the form."""
        if action == "note":
            self._operators.note(ref, request, version)
        elif action == "withdraw":
            self._operators.withdraw(ref, request, version)
        elif action == Action.REJECT:
            self._reject(ref, request, version, check)
        else:
            self._operators.act(ref, Action(action), request, version, check)


def _cases_of(sweep: Sweep) -> Generator[Case, None, None]:
    with closing(sweep.run()) as rows:
        for row in rows:
            yield case_of(row)


def _request(
    operator: str, reason: str, *, pool: str | None = None, cause: str | None = None
) -> ActionRequest:
    return ActionRequest(
        operator=_arguments.text("operator", operator),
        reason=_arguments.text("reason", reason),
        pool=pool,
        cause=_arguments.cause(cause),
    )
