"""The real rules, composed as the gate composes them, on rows in place of a database.

A state of the gate is a number. Before it gets one, each row is put in a normal form, so that
rows which differ only in a counter, a name or an exact time are one.
"""

import functools
import json
from typing import NamedTuple

import attrs

from foreshock.gate import Refused
from foreshock.gate._row import Answer, HoldKind, Row, State
from foreshock.gate._rules import actions, answers, bookings, deliveries, transfers, transitions
from foreshock.gate._rules import twins as twin_rules
from foreshock.gate._rules.transfers import Likeness
from foreshock.gate._rules.transitions import Change

from .answers import decision

LONG_AGO, NOW, FAR_AHEAD = 1e8, 1e9, 2e9
ROUND, TOKEN = 5, 9  # Every case is in this round, and has this fencing token.
LEASE = 300


class Case(NamedTuple):
    """What anyone can see of a case."""

    state: str
    step: str | None
    pool: str | None
    due: bool
    waits_a_lease: bool
    has_approval: bool
    has_release: bool
    in_doubt: bool


class Result(NamedTuple):
    gate: int
    events: frozenset
    books: str | None  # The callback that moved money.
    asks: bool  # A request is to be sent.
    leaves_round: bool
    asks_again: bool  # The worker is to ask in the new round, without a wait.


class _Request(NamedTuple):
    """What a worker remembers of its claim."""

    ref: int
    review_key: str | None
    before: Row | None  # Only a request that wasn't sent needs the row as it was.
    is_first: bool  # No request was sent in this round before it.
    at: float = NOW
    is_late: bool = False
    rounds_ago: int = 0


class _State(NamedTuple):
    rows: tuple  # Their numbers.
    request: _Request | None = None  # The one whose result comes next.
    slow: _Request | None = None


class _Numbered(list):
    """Values, each kept once. A number is much quicker to hash than a row."""

    def __init__(self):
        self._numbers = {}

    def number(self, value):
        number = self._numbers.setdefault(value, len(self))
        if number == len(self):
            self.append(value)
        return number


class Gate:
    """A step returns None if it is refused. `entries` says which refs are in the books."""

    def __init__(self, deposits, routes, times_faults=False):
        """`times_faults` keeps how long a round has been failing, which costs many states."""
        self._times_faults = times_faults
        self._policy = transitions.Policy(
            approvals=2, lease=LEASE, max_verdict_age=86400, routes=routes
        )
        self._unstored = [_unstored(deposit) for deposit in deposits]
        self._refs = {deposit.deposit_ref: ref for ref, deposit in enumerate(deposits)}
        self._states = _Numbered()
        self._rows = _Numbered()
        self.empty = self._states.number(_State((None,) * len(deposits)))
        public = [name for name in vars(Gate) if not name.startswith("_")]
        for name in (*public, "_stored", "_redated", "_case", "_twins", "_claimed", "_decided"):
            setattr(self, name, functools.cache(getattr(self, name)))

    def cases(self, gate):
        return tuple(self._case(row) for row in self._states[gate].rows)

    # As `Intake` does

    def deliver(self, gate, ref, ask):
        row = self._row(gate, ref)
        if row.id:
            return self._delivered_again(gate, ref, row.request)
        change = deliveries.received(row, self._twins(gate, ref), NOW, self._policy, ask=ask)
        return self._commit(gate, [change], asks=change.new.answer is Answer.UNREAD)

    def contradict(self, gate, ref):
        return self._delivered_again(gate, ref, "another request")

    def _delivered_again(self, gate, ref, request):
        row = self._row(gate, ref)
        if row.request == request and row.state is not State.VOID:
            return self._commit(gate, [Change(row, row)])
        twins = self._twins(gate, ref) if row.state is State.VOID else []
        return self._commit(gate, [deliveries.delivered_again(row, request, twins, NOW)])

    def adopt(self, gate, ref, state, rounds_on):
        row = self._row(gate, ref)
        twins = self._twins(gate, ref)
        try:
            if row.hold_kind is HoldKind.ALREADY_POSTED:
                changes = [deliveries.entry_adopted(row, State(state))]
            else:
                changes = deliveries.adopted(row, State(state), ROUND + rounds_on, twins, NOW)
        except Refused:
            return None
        return self._commit(gate, changes)

    # As `Screener` and `Sweep` do

    def claim(self, gate, ref):
        change = self._claimed(self._states[gate].rows[ref])
        return self._commit(gate, [change], asks=change.new.hold_kind is not HoldKind.UNROUTED)

    def _claimed(self, number):
        row = self._rows[number]
        return Change(row, answers.claimed(row, NOW, self._policy))

    def unclaim(self, gate):
        request = self._states[gate].request
        row = self._row(gate, request.ref)
        return self._commit(gate, [answers.unclaimed(row, _claim(row, request))])

    def record(self, gate, says, replayed, retried, entries, fails):
        rows, request, _ = self._states[gate]
        change = self._decided(rows[request.ref], request, says, replayed, retried)
        return self._with_money(gate, change, entries, fails)

    def _decided(self, number, request, says, replayed, retried):
        row = self._rows[number]
        claim = _claim(row, request)
        result = decision(says, replayed, claim.row.round, retried)
        return answers.decided(row, claim, result, NOW, self._policy)

    def route(self, gate, ref, entries, fails):
        return self._with_money(gate, bookings.routed(self._row(gate, ref)), entries, fails)

    # As `Operators` does

    def act(self, gate, ref, action, pool, who, entries, fails):
        if fails:
            return None  # A release whose callback raises changes nothing.
        change = self._action(self._row(gate, ref), self._twins(gate, ref), action, pool, who)
        return change and self._with_money(gate, change, entries, fails)

    def _action(self, row, twins, action, pool, who):
        request = actions.ActionRequest(who, "a reason", pool)
        if action == "note":
            return actions.noted(row, request)
        if action == "bulk rescreen":
            is_selected = row.state is State.HELD and row.next_step in ("REVIEW", "ALERT")
            if not is_selected or row.cause in actions.NEVER_RESCREENED_IN_BULK:
                return None
            if actions.is_skipped_in_bulk(row, who, twins):
                return None
            action = "rescreen"
        try:
            if action == "withdraw":
                return actions.withdrawn(row, request, NOW)
            return actions.acted(row, actions.Action(action), request, twins, NOW, self._policy)
        except Refused:
            return None

    # As `CaseWriter` does

    def _with_money(self, gate, change, entries, fails):
        old = change.old
        booking = change.booking
        if booking is None:
            return self._commit(gate, [change])
        if fails:
            return self._commit(gate, [bookings.failed(old, booking, ("failed", {}), NOW)])
        twins = self._twins(gate, self._refs[old.deposit_ref])
        if rival := bookings.rival(old, twins):
            return self._commit(gate, [bookings.stopped_by_rival(old, booking, rival, NOW)])
        for other in bookings.refs_to_check(old, twins):
            if entries[self._refs[other.deposit_ref]]:
                return self._commit(gate, [bookings.already_posted(old, booking, other)])
        return self._commit(gate, [change], books=booking.callback)

    def _commit(self, gate, changes, *, asks=False, books=None):
        rows, _, slow = self._states[gate]
        rows = list(rows)
        for change in self._with_twins(gate, changes):
            ref = self._refs[change.new.deposit_ref]
            rows[ref] = self._stored(change.new)
            if slow and slow.ref == ref:
                slow = slow._replace(
                    is_late=slow.is_late or change.new.fencing_token != TOKEN,
                    rounds_ago=min(slow.rounds_ago + change.new.round - ROUND, 1),
                )
        own = changes[0]
        ref = self._refs[own.new.deposit_ref]
        is_first = own.old.answer is Answer.UNASKED
        request = _Request(ref, own.new.review_key, own.old, is_first) if asks else None
        events = frozenset(kind for kind, _ in own.events)
        after = self._states.number(_State(tuple(rows), request, slow))
        return Result(after, events, books, asks, own.new.round != ROUND, own.ask_again)

    def _with_twins(self, gate, changes):
        own = changes[0]
        if twin_rules.news_of(own) is None:
            return changes
        changed = {change.new.deposit_ref: change.new for change in changes}
        refs = twin_rules.to_tell(own, self._twins(gate, self._refs[own.new.deposit_ref]))
        rows = [changed.get(ref) or self._row(gate, self._refs[ref]) for ref in refs]
        return [*changes, *(twin_rules.told(row, own, NOW) for row in rows)]

    # Time, and requests under way

    def age(self, gate, is_clock_set_back):
        then = FAR_AHEAD if is_clock_set_back else LONG_AGO
        rows, _, slow = self._states[gate]
        rows = tuple(self._redated(number, then) for number in rows)
        return self._states.number(_State(rows, slow=slow and slow._replace(at=then)))

    def _redated(self, number, then):
        if number is None:
            return None
        row = self._rows[number]
        times = {"screened_at": row.screened_at and then}
        if row.failing_since is not None:
            times |= {"failing_since": then, "due_at": row.due_at and then}
        return self._stored(attrs.evolve(row, **times))

    def delay(self, gate):
        rows, request, _ = self._states[gate]
        return self._states.number(_State(rows, slow=request._replace(before=None)))

    def resume(self, gate):
        rows, _, slow = self._states[gate]
        return self._states.number(_State(rows, request=slow))

    def forget(self, gate):
        return self._states.number(self._states[gate]._replace(request=None))

    # In place of the database

    def _stored(self, row):
        if not self._times_faults:
            row = attrs.evolve(row, failing_since=None)
        return self._rows.number(_normal(row))

    def _row(self, gate, ref):
        number = self._states[gate].rows[ref]
        return self._unstored[ref] if number is None else self._rows[number]

    def _twins(self, gate, ref):
        twins = []
        for other, number in enumerate(self._states[gate].rows):
            if number is not None and other != ref:
                likeness = transfers.likeness(self._unstored[ref], self._rows[number])
                if likeness is not Likeness.DISTINCT:
                    twins.append(transitions.Twin(self._rows[number], likeness is Likeness.SAME))
        return twins

    def _case(self, number):
        if number is None:
            return None
        row = self._rows[number]
        return Case(
            state=row.state.value,
            step=row.next_step,
            pool=row.pool,
            due=row.due_at is not None,
            waits_a_lease=row.due_at == NOW + LEASE,
            has_approval=row.approvals != "[]",
            has_release=row.release is not None,
            in_doubt=row.hold_kind in (HoldKind.IN_DOUBT, HoldKind.VOID),
        )


def _unstored(deposit):
    return Row(
        **attrs.asdict(transfers.transfer_of(deposit)),
        deposit_ref=deposit.deposit_ref,
        request="the first request",
        received_at=NOW,
        round=ROUND,
        fencing_token=TOKEN,
    )


def _claim(row, request):
    claimed = attrs.evolve(
        row,
        fencing_token=TOKEN - request.is_late,
        round=ROUND - request.rounds_ago,
        review_key=request.review_key,
    )
    answer = Answer.UNASKED if request.is_first else Answer.UNREAD
    return answers.Claim(claimed, request.before or attrs.evolve(row, answer=answer), request.at)


def _normal(row):
    """Drop what only counts, paces, or is shown. Each contradicting delivery is a new one."""
    waiting = transitions.approvals_of(row)
    row = attrs.evolve(
        row,
        id=1,
        version=0,
        fencing_token=TOKEN,
        round=ROUND,
        cause=row.cause if row.cause in actions.NEVER_RESCREENED_IN_BULK else None,
        due_at=row.due_at and max(at for at in (LONG_AGO, NOW, NOW + LEASE) if at <= row.due_at),
        reviewed_at=None,
        was_held=True,
        risk_level=None,
        duplicate_of=None,
        conflicts="",
        approvals=json.dumps([[action, "ann", pool] for action, _, pool in waiting]),
        is_taken_over=row.is_taken_over and row.adopted_as is not None,
    )
    if row.state in (State.CREDITED, State.REJECTED):
        return attrs.evolve(row, cause=None, screened_at=None, was_undated=False, review_key=None)
    return row
