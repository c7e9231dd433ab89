"""Running the application's callbacks, and reading back what they booked."""

import contextvars
import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import attrs

from ..._deposit import Deposit
from .._case import Case, case_of
from .._db.faults import with_its_causes
from .._db.sql import Transaction
from .._db.store import Activity, Store
from .._errors import ReadBackFailed
from .._row import Row, State

Amount = Decimal | int | str | None
Credit = Callable[[Any, Deposit], object]
Route = Callable[[Any, Deposit, str | None], object]
Posted = Callable[[Any, Deposit], Iterable[Amount]]
OnChange = Callable[[Any, Case], object]

_running_on = contextvars.ContextVar[Store | None]("foreshock_gate_callback", default=None)
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@attrs.frozen(kw_only=True)
class Callbacks:
    store: Store
    credit: Credit
    posted: Posted
    route: Route | None
    on_change: OnChange | None

    def refuse_reentry(self) -> None:
        if _running_on.get() is self.store:
            raise RuntimeError("a callback can't write through the gate: it would wait for itself")

    def first_posted(self, tx: Transaction, rows: Iterable[Row]) -> Row | None:
        """Return the first of these cases that has an entry in the books."""
        return next((row for row in rows if self._entries(tx, _deposit(row), Activity())), None)

    def book(self, tx: Transaction, row: Row) -> None:
        """Move the money of a case that is now final, and raise unless the books show it once."""
        deposit = _deposit(row)
        with self._guarded(tx, Activity()):
            if row.state is State.CREDITED:
                _refuse_lazy_result(self.credit(tx.session.db, deposit))
            else:
                assert self.route is not None
                _refuse_lazy_result(self.route(tx.session.db, deposit, row.pool))
        self.read_back(tx, deposit, row.state)

    def read_back(
        self, tx: Transaction, deposit: Deposit, state: State, activity: Activity | None = None
    ) -> None:
        entries = self._entries(tx, deposit, activity or Activity())
        if len(entries) != 1:
            problem = f"posted found {len(entries)} entries for this ref, and there must be one"
            raise ReadBackFailed(problem, ", ".join(map(str, entries[:10])))
        is_routing_with_no_amount = entries[0] is None and state is State.REJECTED
        if deposit.amount not in (None, entries[0]) and not is_routing_with_no_amount:
            raise ReadBackFailed(
                "posted found an entry whose amount is not the deposit's",
                f"it is {entries[0]}, and the gross amount in the main unit is {deposit.amount}",
            )

    def notify(self, tx: Transaction, row: Row, activity: Activity, *, was_booked: bool) -> None:
        """Run `on_change`, and raise if it has altered the booking that came before it."""
        assert self.on_change is not None
        with self._guarded(tx, activity):
            _refuse_lazy_result(self.on_change(tx.session.db, case_of(row)))
        if was_booked:
            self.read_back(tx, _deposit(row), row.state, activity)

    def _entries(
        self, tx: Transaction, deposit: Deposit, activity: Activity
    ) -> list[Decimal | None]:
        statements_before = activity.statements
        with self._guarded(tx, activity):
            entries = _listed(self.posted(tx.session.db, deposit))
        if activity.statements == statements_before:
            raise ReadBackFailed("posted ran no statement on db, so it didn't read the books")
        try:
            return [exact(entry) for entry in entries]
        except ValueError:
            kinds = ", ".join(sorted({type(entry).__name__ for entry in entries}))
            raise ReadBackFailed(f"posted must return amounts, and it returned {kinds}") from None

    @contextmanager
    def _guarded(self, tx: Transaction, activity: Activity) -> Iterator[None]:
        token = _running_on.set(self.store)
        try:
            with tx.session.guarded(activity):
                try:
                    yield
                except Exception as error:
                    _free_locals(error)  # This can run the callback's cleanup, so it is guarded.
                    raise
        finally:
            _running_on.reset(token)


def exact(amount: object) -> Decimal | None:
    try:
        return None if amount is None else Decimal(str(amount))
    except InvalidOperation:
        raise ValueError("an amount must be a number") from None


def _deposit(row: Row) -> Deposit:
    return Deposit.from_json(row.request)


def _listed(result: object) -> list[object]:
    """Return the items of what `posted` returned. A lazy query runs here."""
    kind = type(result).__name__
    if isinstance(result, str | bytes) or not isinstance(result, Iterable):
        _refuse_lazy_result(result)
        raise ReadBackFailed(f"posted must return an iterable of amounts, not {kind}")
    if isinstance(result, Set | Mapping):
        raise ReadBackFailed(f"posted returned a {kind}, which hides a second booking")
    return list(result)


def _refuse_lazy_result(result: object) -> None:
    """Raise if a callback returned an awaitable or a generator, whose work would never run."""
    if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        if inspect.iscoroutine(result):
            result.close()
        raise TypeError("a callback must do its work, not return an awaitable or a generator")


def _free_locals(error: BaseException) -> None:
    """Let go of what a failed callback had in hand, which its error would keep alive.

    A cursor that is closed only later can keep SQLite locked, or abort the transaction of whoever
    has PostgreSQL's connection by then.
    """
    for each in with_its_causes(error):
        if isinstance(each, AttributeError):
            each.obj = None
        for frame, _ in traceback.walk_tb(each.__traceback__):
            # Clearing a generator or a coroutine would close it, and it may be the application's.
            # A generator expression can't catch an error, so it has ended already.
            code = frame.f_code
            if not code.co_flags & _RESUMABLE or code.co_name == "<genexpr>":
                with suppress(RuntimeError):  # The frame is still running.
                    frame.clear()
