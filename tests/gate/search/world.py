"""Everything that can happen to a few refs. It reaches the rules only through `adapter.py`.

The world is finite, since a time is only recent or old, rounds are relative, one request at most
is slow, and people are interchangeable: whoever approved first is called ann. They pass no
`version`, as on the command line, so they may act on a case that has changed since they saw it.
"""

import enum
from typing import NamedTuple

from . import answers, truth
from .adapter import Gate
from .answers import CREDIT, GATEWAY_TIMEOUT, KEY_IN_USE, REJECT, REVIEW
from .truth import NOTHING, Answer, Failing, Rejection, Reopened, Truth, Violation


class Event(enum.Enum):
    LOST = "an answer is lost, before or after the service has stored it"
    CRASH = "a worker dies after it has sent its request"
    UNSENT = "a case is stored or claimed, and its request isn't sent"
    RUNNING = "the service is still at work on the first request"
    STRANGER = "someone else asked first, months ago"
    SLOW = "a result comes after anything else has happened"
    ALWAYS_SLOW = "each fresh screening outlasts the timeout, so only a replay brings its answer"
    CLOCK = "months pass"
    LONG_FAULT = "months pass while a round keeps failing"
    CLOCK_SET_BACK = "months pass, and the clock is set back by more"
    CALLBACK_FAILS = "credit or route raises"
    BY_HAND = "someone posts an entry by hand"
    ADOPT = "an earlier ledger hands a case over"
    REDELIVERY = "a deposit comes again"
    CONFLICT = "a ref comes again with other fields"
    PAUSE = "anything happens between two approvals"


# What a move is, for the fifth invariant.
FAULT = 0
IF_CREDITING, IF_REVIEWING = 1, 2  # It is a way on while the service always answers so.
NO_FAULT = 4  # Neither the service nor the clock misbehaves, and two people don't act.
BUYS = 8  # The service screens afresh.
WAY_ON = IF_CREDITING | IF_REVIEWING
CALM = WAY_ON | NO_FAULT

_FRESH = {CREDIT: IF_CREDITING | NO_FAULT, REVIEW: IF_REVIEWING | NO_FAULT, REJECT: NO_FAULT}


class Slow(NamedTuple):
    """A request under way. With no `answer` yet, the service screens it apart from any repeat."""

    ref: int
    answer: Answer | None
    old: bool = False
    round_was_left: bool = False
    passed: frozenset = NOTHING


class State(NamedTuple):
    gate: int  # Opaque.
    truths: tuple
    slow: Slow | None = None
    told_apart: frozenset = NOTHING  # Pairs of refs that two people said are different money.


class World:
    """Each move is `(label, kind, state)`, with a `Violation` for the state if it is one."""

    def __init__(self, scenario):
        self.scenario, self.events = scenario, scenario.events
        deposits = [ref.deposit for ref in scenario.refs]
        self.gate = Gate(deposits, scenario.routes, Event.LONG_FAULT in self.events)
        self.refs = range(len(scenario.refs))
        self.start = State(self.gate.empty, (Truth(),) * len(self.refs))

    def is_settled(self, state):
        """Say whether each transfer that was delivered is in the books, and no case is open."""
        cases = self.gate.cases(state.gate)
        known = [ref for ref in self.refs if cases[ref]]
        transfers = [self.scenario.refs[ref].transfer for ref in self.refs]
        booked = {transfers[ref] for ref in known if state.truths[ref].entry}
        return all(transfers[ref] in booked and not cases[ref].step for ref in known)

    def moves(self, state):
        for ref, case in enumerate(self.gate.cases(state.gate)):
            if case is None or Event.REDELIVERY in self.events:
                yield from self._deliveries(state, ref, case)
            if Event.ADOPT in self.events or state.truths[ref].entry == "by hand":
                yield from self._adoptions(state, ref, case)
            if Event.BY_HAND in self.events:
                yield from self._hand_postings(state, ref, case)
            if case is None:
                continue
            if Event.CONFLICT in self.events:
                yield (ref, "comes with other fields"), FAULT, _judged(self._conflict, state, ref)
            if case.due:
                yield from self._sweeps(state, ref, case)
            yield from self._actions(state, ref, case)
        if state.slow:
            yield from self._slow_results(state)
        if self.events & {Event.CLOCK, Event.LONG_FAULT}:
            # To wait is a way on only where nothing else ends a fault.
            kind = WAY_ON if self.scenario.endless_fault else FAULT
            yield (None, "months pass"), kind, self._later(state, False)
        if Event.CLOCK_SET_BACK in self.events:
            yield (None, Event.CLOCK_SET_BACK.value), FAULT, self._later(state, True)

    # Deliveries

    def _deliveries(self, state, ref, case):
        if Event.UNSENT in self.events and case is None:
            unasked = self.gate.deliver(state.gate, ref, False)
            yield (ref, "is only stored"), FAULT, _judged(self._delivered, state, ref, unasked)
        result = self.gate.deliver(state.gate, ref, True)
        after = _judged(self._delivered, state, ref, result)
        if result.asks and not isinstance(after, Violation):
            yield from self._requests(after, ref, "is delivered")
        else:
            yield (ref, "is delivered"), CALM if case is None else NO_FAULT, after

    def _delivered(self, state, ref, result):
        before, cases = self.gate.cases(state.gate), self.gate.cases(result.gate)
        twins = [other for other in self.scenario.twins(ref) if before[other]]
        active = [t for t in twins if cases[t].state != "VOID" and not state.truths[t].in_doubt]
        if cases[ref] is None or (cases[ref].state == "VOID" and not active):
            raise Violation("4: a delivery is dropped")
        own = state.truths[ref]
        if twins and before[ref] is None:
            own = truth.doubted(own)
        return self._after(state, ref, own, result)

    def _conflict(self, state, ref):
        result, own = self.gate.contradict(state.gate, ref), state.truths[ref]
        if "conflict" not in result.events:
            raise Violation("4: a delivery with other fields leaves no trace")
        if self.gate.cases(state.gate)[ref].state == "HELD":
            own = truth.doubted(own)
        return self._after(state, ref, own, result)

    # The service

    def _sweeps(self, state, ref, case):
        own = state.truths[ref]
        if case.waits_a_lease and own.stored and own.stored.running:
            own = own._replace(stored=own.stored._replace(running=False))
        result = self.gate.claim(state.gate, ref)
        claimed = State(result.gate, _with(state.truths, ref, own), state.slow, state.told_apart)
        if result.asks and Event.UNSENT in self.events:
            unsent = _judged(self._after, claimed, ref, own, self.gate.unclaim(claimed.gate))
            yield (ref, "is claimed, and given back"), FAULT, unsent
        if result.asks:
            yield from self._requests(claimed, ref, "is swept")
            return
        for fails, result in self._tries(self.gate.route, claimed, ref):
            after = _judged(self._after, claimed, ref, own, result)
            yield (ref, "is routed", fails), NO_FAULT if fails else CALM, after

    def _requests(self, state, ref, why):
        """The gate has claimed the case, and sends its request."""
        own = truth.after_sending(state.truths[ref])
        may_be_slow = Event.SLOW in self.events and not state.slow
        if may_be_slow and own.stored is None:
            truths = _with(state.truths, ref, own)
            slowed = State(self.gate.delay(state.gate), truths, Slow(ref, None), state.told_apart)
            yield (ref, why, "and the service is slow"), FAULT, slowed
        if Event.UNSENT in self.events:
            label = ref, why, "but not sent, and gets", answers.BACKING_OFF
            yield from self._results(state, ref, label, FAULT, Answer(answers.BACKING_OFF))
        never_works = ref == 0 and self.scenario.endless_fault
        outcomes = self._endless_faults(own.stored) if never_works else self._answers(own.stored)
        for how, kind, stored, answer in outcomes:
            asked = own._replace(stored=stored)
            if stored and stored.says == REJECT and not (own.stored and own.refused):
                asked = truth.with_unread_reject(asked)
            truths = _with(state.truths, ref, asked)
            sent = State(state.gate, truths, state.slow, state.told_apart)
            yield from self._results(sent, ref, (ref, why, how, answer.says), kind, answer)
            if answer.says == GATEWAY_TIMEOUT:
                if Event.CRASH in self.events:
                    crashed = sent._replace(gate=self.gate.forget(state.gate))
                    yield (ref, why, how, "nothing, as the worker dies"), FAULT, crashed
            elif may_be_slow and stored:
                slowed = sent._replace(gate=self.gate.delay(state.gate), slow=Slow(ref, answer))
                yield (ref, why, how, answer.says, "which is slow to come"), FAULT, slowed

    def _answers(self, stored):
        """Yield how it goes, the kind of move, what the key then has, and what the gate gets."""
        lost = Answer(GATEWAY_TIMEOUT)
        if Event.LOST in self.events:
            yield "and an outage gives", FAULT, stored, lost
        for says in self.scenario.refusals:
            # A request that the service can't take has never been screened.
            if says != answers.BAD_REQUEST or stored is None:
                yield "and gets", FAULT, stored, Answer(says)
        if stored:
            if stored.running:
                yield "and, as the first still runs, gets", FAULT, stored, Answer(KEY_IN_USE)
            done = stored._replace(running=False)
            yield "and the service replays", CALM, done, _replay(done)
            return
        for says in self.scenario.answers:
            fresh, old = Answer(says), Answer(says, old=True)
            kind = _FRESH.get(says, FAULT) | BUYS
            too_late = f"and the service stores {says}, but the gate gets"
            if Event.ALWAYS_SLOW in self.events:
                yield too_late, kind, fresh, lost
                yield "and the client's retry gets", kind, fresh, _replay(fresh, retried=True)
            else:
                yield "and gets", kind, fresh, fresh
            if Event.LOST in self.events:
                yield too_late, FAULT, fresh, lost
            if Event.RUNNING in self.events:
                running = Answer(says, running=True)
                yield f"and the service works on {says}, while the gate gets", FAULT, running, lost
            if Event.STRANGER in self.events:
                yield "and, as someone asked months ago, gets", FAULT, old, _replay(old)

    def _endless_faults(self, stored):
        """Yield the same as `_answers`, for the deposit whose answer never comes."""
        fault = Answer(self.scenario.endless_fault)
        yield "and, as always, gets", WAY_ON, stored, fault
        if stored is None and fault.says == GATEWAY_TIMEOUT:
            yield "and the service stores REJECT, but the gate gets", FAULT, Answer(REJECT), fault

    def _slow_results(self, state):
        slow, ref = state.slow, state.slow.ref
        own = state.truths[ref]
        state = state._replace(gate=self.gate.resume(state.gate), slow=None)
        lost = state._replace(gate=self.gate.forget(state.gate))
        yield (ref, "loses its slow request"), FAULT, lost
        if slow.answer:
            label = ref, "has its slow request return", slow.answer.says
            yield from self._results(state, ref, label, CALM, slow.answer, slow)
            return
        for says in self.scenario.answers:
            answer = Answer(says, old=slow.old)
            if own.stored is None and not slow.round_was_left:
                state = state._replace(truths=_with(state.truths, ref, own._replace(stored=answer)))
            label = ref, "has its slow request return", says
            yield from self._results(state, ref, label, _FRESH.get(says, FAULT), answer, slow)

    def _results(self, state, ref, label, kind, answer, slow=None):
        result_of_the_call = answer.says, answer.replayed, answer.retried
        for fails, result in self._tries(self.gate.record, state, *result_of_the_call):
            after = _judged(self._read, state, ref, answer, slow, result)
            yield (*label, fails), kind & ~WAY_ON if fails else kind, after

    def _read(self, state, ref, answer, slow, result):
        own = state.truths[ref]
        dated = truth.as_the_gate_may_date_it(own, answer)
        own = truth.after_reading(own, dated, slow.passed if slow else NOTHING)
        if not self._has_sender(ref):
            own = truth.after_reading_with_no_sender(own, dated)
        if own.reopened is Reopened.ASKED_ONCE and dated.old and not slow:
            own = own._replace(reopened=None)  # The very first request got someone else's answer.
        if Event.LONG_FAULT in self.events and answer.says not in answers.SCREENINGS:
            own = own._replace(failing=own.failing or Failing.LATELY)
        if result.leaves_round:
            if slow and slow.round_was_left:
                raise Violation("3: an answer to an earlier round buys a fresh screening")
            truth.check_new_round(own, answer)
        if own.hurried and result.asks_again:
            raise Violation("5: screening follows screening without a wait")
        own = own._replace(hurried=result.asks_again)
        was, now = self.gate.cases(state.gate)[ref], self.gate.cases(result.gate)[ref]
        if now.state == "REJECTED" != was.state:
            own = truth.after_rejection_by_the_service(own)
        return self._after(state, ref, own, result, dated)

    def _later(self, state, is_clock_set_back):
        truths = tuple(
            truth.after_months(own)._replace(stored=_aged(own.stored)) for own in state.truths
        )
        slow = state.slow and state.slow._replace(answer=_aged(state.slow.answer), old=True)
        return State(self.gate.age(state.gate, is_clock_set_back), truths, slow, state.told_apart)

    # People

    def _actions(self, state, ref, case):
        for action, pool in self.scenario.actions:
            if case.has_approval:
                yield from self._action(state, ref, action, pool, "bob")
            for label, kind, after in self._action(state, ref, action, pool, "ann"):
                if Event.PAUSE in self.events or not _awaits_bob(after, ref):
                    yield label, kind, after
                    continue
                for second, its_kind, last in self._action(after, ref, action, pool, "bob"):
                    yield (*label, "and", *second[1:]), its_kind, last

    def _action(self, state, ref, action, pool, who):
        for _, result in self._tries(self.gate.act, state, ref, action, pool, who):
            approved = state.truths[ref].approved
            two_people = who == "bob" and approved == (action.removeprefix("bulk "), pool)
            kind = FAULT if two_people else NO_FAULT
            if self._is_a_way_on(state, ref, action):
                kind |= WAY_ON
            after = _judged(self._acted, state, ref, action, pool, two_people, result)
            yield (ref, f"gets {who}'s", action, pool and f"to {pool}"), kind, after

    def _acted(self, state, ref, action, pool, two_people, result):
        own = state.truths[ref]
        is_in_bulk = action == "bulk rescreen"
        if is_in_bulk:
            truth.check_bulk_approval(own)
            action = "rescreen"
        if action in ("note", "withdraw") and ("bulk rescreen", None) in self.scenario.actions:
            own = own._replace(noted=True)
        if action == "void":
            own = truth.doubted(own)  # One person stops the money, even if closing takes two.
        if "approval" in result.events:
            own = own._replace(approved=(action, pool))
        elif two_people and action != "void":
            if state.slow and state.slow.ref == ref:
                passed = state.slow.passed | (own.stops & answers.REVIEWS)
                state = state._replace(slow=state.slow._replace(passed=passed))
            if not is_in_bulk:
                state = self._vouched_for(state, ref)
            if action == "rescreen" and not is_in_bulk:
                truths = tuple(map(truth.past_an_unreadable_round, state.truths))
                state, own = state._replace(truths=truths), truths[ref]
            own = truth.after_two_people(own, action)._replace(approved=None)
        elif action == "requeue":
            own = own._replace(failing=None)
        elif action == "withdraw":
            own = truth.stopped(own, action) if own.released else own._replace(approved=None)
        if result.leaves_round and not (two_people and action in ("rescreen", "release")):
            raise Violation("3: one person buys a fresh screening")
        after = self._after(state, ref, own, result)
        return after if two_people else self._after_one_person(state, ref, after)

    def _after_one_person(self, state, ref, after):
        before, cases = self.gate.cases(state.gate), self.gate.cases(after.gate)
        refs = [each for each in (ref, *self.scenario.aliases(ref)) if cases[each]]
        if before[ref].step and not any(cases[each].step for each in refs):
            truth.check_last_closing([after.truths[each] for each in refs])
        return after

    def _vouched_for(self, state, ref):
        """Two people who pass a case in doubt, or past a twin's REJECT, say that it is another."""
        cases = self.gate.cases(state.gate)
        pairs = {
            frozenset((ref, twin))
            for twin in self.scenario.twins(ref)
            if cases[twin] and (cases[ref].in_doubt or state.truths[twin].refused)
        }
        return state._replace(told_apart=state.told_apart | (pairs & self.scenario.perhaps))

    def _hand_postings(self, state, ref, case):
        own = state.truths[ref]
        if own.entry == "by hand":
            truths = _with(state.truths, ref, own._replace(entry=None))
            yield (ref, "has its hand posting removed"), CALM, state._replace(truths=truths)
        elif not any(other.entry for other in self._of_transfer(state, ref)):
            truths = _with(state.truths, ref, own._replace(entry="by hand"))
            yield (ref, "is posted by hand"), FAULT, state._replace(truths=truths)

    # An earlier ledger

    def _adoptions(self, state, ref, case):
        own = state.truths[ref]
        if own.entry == "by hand" or not any(t.entry for t in self._of_transfer(state, ref)):
            booked = own._replace(entry="booked", in_doubt=False)
            yield from self._adoption(state, ref, "CREDITED", booked)
            yield from self._adoption(state, ref, "REJECTED", booked)
        if Event.ADOPT not in self.events:
            return
        yield from self._adoption(state, ref, "VOID", truth.doubted(own))
        if case and own.refused:
            return  # No ledger goes on to a later round after a REJECT.
        held = truth.stopped(own, "adoption")._replace(stored=None, failing=None)
        cases = self.gate.cases(state.gate)
        if any(cases[twin] for twin in self.scenario.twins(ref)):
            held = truth.doubted(held)
        yield from self._adoption(state, ref, "HELD", held)
        for says in self.scenario.answers:
            asked = held._replace(stored=Answer(says, old=True))
            if says == REJECT:
                asked = truth.with_unread_reject(asked)
            yield from self._adoption(state, ref, "HELD", asked)

    def _adoption(self, state, ref, as_state, own):
        """A hold that is handed over again has gone on to a later round."""
        was = self.gate.cases(state.gate)[ref]
        is_later = as_state == "HELD" and was is not None
        result = self.gate.adopt(state.gate, ref, as_state, is_later)
        if result is None or (result.gate == state.gate and not result.events):
            return
        after = _judged(self._after, state, ref, own, result._replace(leaves_round=False))
        stored = as_state == "HELD" and own.stored and f"with {own.stored.says} under its key"
        label = ref, "is adopted as", as_state, is_later and "in a later round", stored
        yield label, FAULT, after

    # What every move shares

    def _tries(self, step, state, *arguments):
        """Take a step of the gate's, and again with a failing callback if it called one."""
        entries = _entries(state.truths)
        result = step(state.gate, *arguments, entries, False)
        if result is None:
            return
        yield None, result
        may_fail = result.books and Event.CALLBACK_FAILS in self.events
        if may_fail and (failed := step(state.gate, *arguments, entries, True)):
            yield "but the callback fails", failed

    def _after(self, state, ref, own, result, answer=None):
        """Judge what the gate did, and return the state that follows."""
        was, case = self.gate.cases(state.gate)[ref], self.gate.cases(result.gate)[ref]
        if result.books:
            same_money = self._same_money(state, ref)
            truth.check_booking(own, same_money)
            if result.books == "credit":
                truth.check_credit(own, same_money, answer, self._has_sender(ref))
            else:
                truth.check_routing(own, case.pool)
            own = own._replace(entry="booked")
        elif case.state == "REJECTED" and not self.scenario.routes and not own.entry:
            # With no `route`, the ledger books a rejection in its own way.
            truth.check_booking(own, self._same_money(state, ref))
            own = own._replace(entry="booked")
        _check_case(was, case, own)
        slow = state.slow
        if result.leaves_round:
            for_its_date = answer and answer.says != answers.DEGRADED
            reopened = Reopened.UNASKED if for_its_date and Event.STRANGER in self.events else None
            own = own._replace(stored=None, failing=None, round_was_passed=False, reopened=reopened)
            if slow and slow.ref == ref:
                slow = slow._replace(round_was_left=True)
        truths = _with(state.truths, ref, _tidied(own, case))
        if _matters_to_twins(was, case, state.truths[ref], own) or "rescreen" in result.events:
            for twin in self.scenario.twins(ref):
                truths = _with(truths, twin, truth.after_a_twin_changed(truths[twin]))
        return State(result.gate, truths, slow, state.told_apart)

    def _has_sender(self, ref):
        return self.scenario.refs[ref].deposit.from_address is not None

    def _of_transfer(self, state, ref):
        return [state.truths[other] for other in (ref, *self.scenario.aliases(ref))]

    def _is_a_way_on(self, state, ref, action):
        """To reject good money, or to void its only ref, is no way to unblock it."""
        if action == "reject":
            return any(other.refused for other in self._of_transfer(state, ref))
        cases = self.gate.cases(state.gate)
        return action != "void" or any(cases[other] for other in self.scenario.aliases(ref))

    def _same_money(self, state, ref):
        """The gate can't answer for a ref that it has never been given."""
        cases = self.gate.cases(state.gate)
        return [
            state.truths[other]
            for other in self.scenario.aliases(ref)
            if cases[other] and frozenset((ref, other)) not in state.told_apart
        ]


def _check_case(was, case, own):
    if was and was.state in ("CREDITED", "REJECTED") and case.state != was.state:
        raise Violation(f"1: a case that was {was.state} is reopened")
    if case.state == "CREDITED" and not own.entry:
        raise Violation("4: a case is CREDITED with nothing in the books")
    if case.state == "HELD" and not case.due and case.step not in ("REVIEW", "ALERT"):
        raise Violation("4: a hold waits for neither a sweep nor a person")


def _matters_to_twins(was, case, truth_before, truth_now):
    if was is None or case.state == "REJECTED" != was.state:
        return True
    return truth_now.refused is Rejection.KNOWN and truth_before.refused is not Rejection.KNOWN


def _tidied(own, case):
    """Forget what has ended or can no longer matter, so that equal states are found equal."""
    if own.approved and not case.has_approval:
        own = own._replace(approved=None)
    if own.released and not case.has_release:
        own = own._replace(released=None)
    if own.failing and not case.due:
        own = own._replace(failing=None)
    if case.state not in ("CREDITED", "REJECTED"):
        return own
    return Truth(
        entry=own.entry,
        refused=Rejection.KNOWN if case.state == "REJECTED" else own.refused,
        in_doubt=own.in_doubt,
        approved=own.approved,
        pool=own.pool if case.step else None,
    )


def _awaits_bob(state, ref):
    return not isinstance(state, Violation) and state.truths[ref].approved is not None


def _judged(step, *arguments):
    try:
        return step(*arguments)
    except Violation as violation:
        return violation


def _with(truths, ref, own):
    return (*truths[:ref], own, *truths[ref + 1 :])


def _entries(truths):
    return tuple([own.entry is not None for own in truths])


def _replay(stored, retried=False):
    # A key that someone used for another request gives each repeat a 409 of its own.
    return stored._replace(replayed=stored.says != KEY_IN_USE, retried=retried)


def _aged(answer):
    return answer and answer._replace(old=True, running=False)
