"""The gate's public face. It checks arguments: `_rules.py` decides, and `_work.py` writes."""

import functools
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from .._client import Client
from .._decision import NextStep
from .._deposit import Deposit
from .._errors import check_count
from .._redact import storable
from . import _checks, _reconcile, _reports, _rules, _work
from ._case import Backlog, Case, Event, Option, State, case_of, event_of, utc
from ._reconcile import Finding, Posting
from ._store import Row, Selection, Store
from ._sweep import Sweep

_LONGEST_LEASE = 86400


class Gate:
    """Credits each deposit once, and clears each hold. Share one between threads."""

    def __init__(
        self,
        client: Client,
        store: Store,
        *,
        credit: Callable[[Any, Deposit], object],
        route: Callable[[Any, Deposit, str | None], object] | None = None,
        approvals: int = 2,
        lease: float = 60,
        max_verdict_age: float = 86400,
        risk_levels: Iterable[str] = ("low", "medium", "high", "severe"),
    ) -> None:
        """Check the configuration. Nothing is read or sent yet.

        `credit(db, deposit)` and `route(db, deposit, pool)` run inside the gate's transaction,
        and must neither commit nor roll back.
        """
        if _checks.positive("lease", lease) > _LONGEST_LEASE:
            raise ValueError(f"lease is in seconds, and at most {_LONGEST_LEASE:,}")
        _checks.client(client, lease)
        if isinstance(store, type) or not hasattr(store, "transaction"):
            raise TypeError("store must be a SQLAlchemyStore(engine) or a DjangoStore()")
        _checks.callback("credit", credit, "db", "deposit")
        if route is not None:
            _checks.callback("route", route, "db", "deposit", "pool")
        check_count("approvals", approvals, least=1)
        _checks.positive("max_verdict_age", max_verdict_age)
        levels = _checks.levels(risk_levels)
        policy = _rules.Policy(approvals, lease, max_verdict_age, levels, route is not None)
        self._work = _work.Work(client, store, policy, credit, route)

    @property
    def store(self) -> Store:
        return self._work.store

    @property
    def approvals(self) -> int:
        return self._work.policy.approvals

    @property
    def risk_levels(self) -> tuple[str, ...]:
        return self._work.policy.risk_levels

    def handle(self, deposit: Deposit) -> Case:
        """Take in one delivery. Acknowledge it once this returns: a redelivery is safe."""
        _checks.deposit(deposit)
        row, is_new = self._work.receive(deposit)
        if is_new and not row.duplicate_of:
            row = self._work.record(row, self._work.decide(row))  # No transaction is open.
        return case_of(row)

    def sweep(self, *, per_second: float = 20, seconds: float = 5, early: bool = False) -> int:
        """Decide the holds that are due, longest due first, and return how many.

        None is started after `seconds`. `early` takes every scheduled case, due or not, for tests.
        """
        return sum(1 for _ in self._sweeping(per_second, seconds, early=early))

    def _sweeping(
        self,
        per_second: float,
        seconds: float,
        *,
        early: bool = False,
        go_on: Callable[[], bool] = lambda: True,
    ) -> Iterator[Row]:
        _checks.positive("per_second", per_second)
        _checks.positive("seconds", seconds)
        work = self._work
        if early:
            rows = _reports.open_cases(self.store, Selection(next_steps=_reports.OPEN_STEPS))
            due = sorted((r.due_at, r.id, r.deposit_ref) for r in rows if r.due_at is not None)
            claim = functools.partial(work.claim_next, [ref for _, _, ref in reversed(due)])
        else:
            # What falls due from now on is the next sweep's, so no case is taken twice.
            with self.store.transaction("read") as tx:
                claim = functools.partial(work.claim_due, tx.now())
        sweep = Sweep(claim=claim, decide=work.decide, record=work.record, route=work.send_on)
        return sweep.run(per_second, seconds, go_on)

    def adopt(self, deposit: Deposit, state: State | str, *, round: int = 0) -> Case:
        """Take a deposit over from an earlier ledger. No callback runs, and it can be repeated."""
        _checks.deposit(deposit)
        check_count("round", round)
        if state not in tuple(State):
            raise ValueError(f"state must be one of {', '.join(State)}, not {state!r}")
        return case_of(self._work.adopt(deposit, State(state), round))

    # Reading

    def get(self, ref: str) -> Case | None:
        if not _checks.can_be_stored(ref):
            return None
        with self.store.transaction("read") as tx:
            row = tx.get(ref)
        return None if row is None else case_of(row)

    def history(self, ref: str) -> list[Event]:
        """Return a case's events, oldest first."""
        if not _checks.can_be_stored(ref):
            return []
        with self.store.transaction("read") as tx:
            return [event_of(row) for row in tx.history(ref)]

    def holds(
        self, *, next_step: NextStep | str | None = None, cause: str | None = None
    ) -> Iterator[Case]:
        """Iterate over the open cases: reviews first, most severe first, and then by age."""
        step = None if next_step is None else NextStep(next_step)
        return map(
            case_of, _reports.holds(self.store, _reports.ranks(self.risk_levels, step, cause))
        )

    def summary(self) -> list[Backlog]:
        """Count the open cases by next step and cause."""
        return _reports.summary(self.store)

    def events(
        self, *, since: datetime | None = None, until: datetime | None = None
    ) -> Iterator[Event]:
        """Iterate over all events from `since` up to but not including `until`, oldest first."""
        return _reports.events(self.store, since, until)

    def reconcile(self, postings: Iterable[Posting]) -> Iterator[Finding]:
        """Compare all the books' `(deposit_ref, amount)` credits with the stored events."""
        # The books may have been read by now, so a later credit must not count as missing.
        with self.store.transaction("read") as tx:
            until = utc(tx.now()) + timedelta(microseconds=1)
        return _reconcile.reconcile(postings, self.events(until=until), self.history)

    def options(self, ref: str, *, operator: str | None = None) -> dict[str, Option]:
        """Say for each action whether the case allows it now, and how many people it takes.

        With `operator`, an action that they have already approved is refused.
        """
        with self.store.transaction("read") as tx:
            row = _work.found(tx, ref)
            twins = _work.twins(tx, row) if row.duplicate_of else []
        return _rules.options(row, twins, operator, self._work.policy)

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
        request = _request("requeue", operator, reason)
        if ref is not None and cause is None:
            self._work.act(ref, request, version)
            return 1
        if ref is not None or cause is None:
            raise ValueError("requeue takes either a ref or a cause")
        if version is not None:
            raise ValueError("version goes with a ref, not with a cause")
        return self._work.requeue_all(storable(cause), request)

    def rescreen(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Approve a fresh screening, in the next round."""
        return case_of(self._work.act(ref, _request("rescreen", operator, reason), version))

    def release(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Approve the credit of a deposit that the service screened and held for review."""
        return case_of(self._work.act(ref, _request("release", operator, reason), version))

    def reject(
        self, ref: str, *, pool: str, operator: str, reason: str, version: int | None = None
    ) -> Case:
        """Reject a hold for good, and route it to `pool`."""
        request = _request("reject", operator, reason, _checks.text("pool", pool))
        return case_of(self._work.act(ref, request, version))

    def void(self, ref: str, *, operator: str, reason: str, version: int | None = None) -> Case:
        """Close a hold that has no money behind it. No callback runs."""
        return case_of(self._work.act(ref, _request("void", operator, reason), version))


def _request(action: str, operator: str, reason: str, pool: str | None = None) -> _rules.Request:
    who, why = _checks.text("operator", operator), _checks.text("reason", reason)
    return _rules.Request(action, who, why, pool)
