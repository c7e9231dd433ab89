"""Every sentence on a case's page is true in each state that can show it.

Seeded walks take a deposit and its twin through the real gate. Each sentence of the summary and
of the actions must be in `CLAIMS`, beside what has to be so in the books, at the service or in the
gate's behaviour. So a new sentence fails here until someone has said when it is true.
"""

import contextlib
import random
import re

import pytest

from foreshock.gate import ConflictingDeposit, Refused
from tests.gate.django import project
from tests.gate.django.desk.conftest import text_of
from tests.gate.service import (
    ANN,
    BOB,
    CREDIT,
    DAY,
    DEGRADED,
    LOST,
    REJECT,
    REVIEW,
    TRANSFER,
    by_two,
    deposit,
)
from tests.support import wire

pytestmark = pytest.mark.slow

WALKS, STEPS = 150, 9
ANSWERS = [
    *(CREDIT, REJECT, LOST, REJECT | {"lost": True}, DEGRADED, {"verdict": "MAYBE"}),
    *(REVIEW, REVIEW, REVIEW, REVIEW, REVIEW | {"reason_codes": ["TIMEOUT"]}),
    *(400, 403, 503, wire.response({}, 500, Idempotency_Replayed="true")),
]
ANSWER_KINDS = ("decision", "late_decision", "kept_decision", "stale_decision", "unposted_decision")


class Facts:
    """What is so of one deposit, from other sources than the desk."""

    def __init__(self, walk, ref):
        self.walk, self.ref, gate = walk, ref, walk.gate
        self.case, self.twins, self.events = gate.get(ref), gate.twins(ref), gate.history(ref)
        self.allows = {name for name, each in gate.options(ref).items() if not each.refusal}
        self.kinds = [event.kind for event in self.events]
        self.answers = [event.record for event in self.events if event.kind in ANSWER_KINDS]
        self.last = self.answers[-1] if self.answers else {}
        self.is_credited = ref in walk.credited()
        self.is_routed = ref in dict(walk.books.routed)
        self.is_due = self.case.due_at is not None
        self.is_released = self.case.release_pending
        self.has_sender = self.case.deposit.from_address is not None
        self.given = [approval.action for approval in self.case.approvals]

    def __repr__(self):
        return f"{self.ref}: {self.case.state} {self.case.next_step} {self.case.cause} {self.kinds}"

    def of(self, ref):
        return Facts(self.walk, ref)

    def got(self, **fields):
        """Say whether the service has given this deposit such an answer."""
        return any(fields.items() <= answer.items() for answer in self.answers)

    def was_rejected(self):
        return self.got(verdict="REJECT") or self.case.state == "REJECTED"

    def has_entry(self):
        return self.ref in self.walk.by_hand

    def is_unread(self):
        """Say whether a request of this round, ours or an earlier ledger's, lacks its answer."""
        mine = [answer for answer in self.answers if answer["round"] == self.case.round]
        was_asked = bool(mine) or "adopt" in self.kinds
        is_read = mine and (mine[-1]["status_code"] in (200, 400) or mine[-1]["replayed"])
        return was_asked and not is_read

    def can(self, action):
        """Say whether advice to take this action can be followed, now or after the stated wait."""
        waits = action == "rescreen" and "A rescreen must wait" in self.walk.page
        return action in self.allows or waits


def always(facts, *groups):
    """The sentence gives a general rule or an instruction, and claims nothing about this case."""
    return True


def no_other_is_booked(f):
    return not any(f.of(twin.deposit.deposit_ref).is_credited for twin in f.twins)


REF = "“(\\w+)”"
CLAIMS = {
    # Where it stands
    "This deposit has not been credited": lambda f: not f.is_credited,
    "The money has reached the customer": lambda f: f.is_credited or "adopt" in f.kinds,
    "This deposit will not be credited": lambda f: (
        not f.is_credited and f.allows <= {"reject", "requeue", "withdraw"}
    ),
    "This is final": lambda f: f.case.state in ("CREDITED", "REJECTED"),
    "It was closed as having no money of its own": lambda f: "void" in f.kinds,
    "That moved no money": lambda f: not f.is_credited and not f.is_routed,
    "It waits for people to decide": lambda f: "requeue" not in f.allows and bool(f.allows),
    "A fault must be fixed first": lambda f: f.last["cause"] or "callback_failed" in f.kinds,
    "The ledger has yet to move the money to its pool": lambda f: not f.is_routed,
    "It is (?:tried|screened) (?:again|once more) automatically": lambda f: f.is_due,
    # Why
    "The screening service flagged it, and gave no reason": lambda f: f.got(
        verdict="HOLD", cause=None, reason_codes=[]
    ),
    f"The screening service gave the reason {REF}": lambda f, code: f.got(reason_codes=[code]),
    "The screening service gave an unknown verdict, or passed it with a caveat": lambda f: f.got(
        cause="UNRECOGNIZED"
    ),
    "A list that must be checked was out of date": lambda f: (
        f.last["reason_codes"] == ["LIST_STALE"]
    ),
    "The screening service failed, and gave no verdict": lambda f: f.last["status_code"] >= 500,
    "The service did not accept this deposit's details": lambda f: f.last["status_code"] == 400,
    "Our access key may not ask for this|It is no verdict on the deposit": lambda f: (
        f.last["status_code"] == 403
    ),
    "The screening is under way, or about to start": lambda f: f.is_due,
    "The service's last answer may have been old, so a new screening is needed": lambda f: (
        f.kinds.count("stale_decision") > 1
    ),
    "Another deposit may be the same transfer, so this one is held": lambda f: bool(f.twins),
    "This ref came again, and the details were not the same": lambda f: "conflict" in f.kinds,
    "It was voided as having no money, and then delivered again": lambda f: (
        "redelivered" in f.kinds
    ),
    "Its release was stopped before it took effect": lambda f: (
        {"release_approved", "withdraw"} <= set(f.kinds)
    ),
    "It was imported from the books or an earlier ledger": lambda f: "adopt" in f.kinds,
    "The books had an entry for this deposit or its twin, so nothing more .*": lambda f: (
        "already_posted" in f.kinds and not f.is_credited and not f.is_routed
    ),
    "The service passed it, but our ledger failed to post the money": lambda f: (
        f.last["verdict"] == "CREDIT" and "callback_failed" in f.kinds
    ),
    "People released it, but our ledger failed to post the money": lambda f: (
        f.is_released and "callback_failed" in f.kinds
    ),
    "People released it, but its screening was old or undated": lambda f: f.is_released,
    "The service passed it, but the deposit names no sender, .*": lambda f: (
        f.got(verdict="CREDIT") and not f.has_sender
    ),
    # Advice
    "Look the transaction up.*|Only the first details can be booked under this ref": always,
    "If the later details are those of a real payment .*|Tell compliance": always,
    "For each real payment, go on with just one deposit, and void the rest": lambda f: (
        "void" in f.allows or f.case.state == "VOID"
    ),
    "If (?:they are wrong|it did not arrive), void (?:this deposit|it)": lambda f: f.can("void"),
    f"The same transfer is already recorded as {REF}, so void this one.*": lambda f, ref: (
        f.can("void") and f.of(ref).case.state != "VOID"
    ),
    f"If this is the same payment as {REF}, void this one.*": lambda f, ref: f.can("void"),
    f"If {REF} has wrong details, tell an engineer too": lambda f, ref: not f.of(ref).can("void"),
    f"In that case void {REF}, and then come back to this one": lambda f, ref: f.of(ref).can(
        "void"
    ),
    "(?:Only if it is a separate payment|If the money arrived).*, (rescreen) it": Facts.can,
    ".*, reject it: the service has rejected this transfer, so it can't be credited": lambda f: (
        f.can("reject") and not f.allows & {"rescreen", "release"}
    ),
    "No other deposit books this money: each that may be it is void.*": no_other_is_booked,
    f"The service rejected {REF}": lambda f, ref: f.of(ref).got(verdict="REJECT"),
    "If this is that payment, (reject) it too": Facts.can,
    "This matters only if the void was a mistake": lambda f: f.case.state == "VOID",
    "It can't be released, as there is no complete verdict that still counts": lambda f: (
        "release" not in f.allows
    ),
    "A rescreen asks for a new one|Once the cause is fixed, a rescreen asks afresh": lambda f: (
        f.can("rescreen")
    ),
    "The service has stored this fault, and a requeue will probably get it again": lambda f: (
        f.last["replayed"] and f.last["status_code"] == 500
    ),
    f"The service may have saved an answer for {REF}.*": lambda f, ref: f.of(ref).is_unread(),
    "A rescreen must wait until it has been read, or .*": lambda f: "rescreen" not in f.allows,
    f"To have it read, requeue {REF}": lambda f, ref: (
        f.of(ref).can("requeue") and not f.of(ref).is_due
    ),
    f"The ledger has long tried and failed to read .*? for {REF}.*": lambda f, ref: f.of(
        ref
    ).is_unread(),
    "That answer may be a rejection, and a rescreen would pass it by": lambda f: (
        "rescreen" in f.allows
    ),
    "Release the deposit only if that sender is acceptable": lambda f: f.can("release"),
    "The credit is tried again automatically, and succeeds once the ledger is fixed": lambda f: (
        f.is_due
    ),
    "The customer is credited if the service passes it, or flags it again .*": lambda f: (
        f.is_released or f.walk.gate.options(f.ref)["release"].confirms
    ),
    "A new gap in coverage does not stop that": always,
    "This deposit names no sender, so the service may not have checked one": lambda f: (
        not f.has_sender
    ),
    "A rejection or any other flag cancels the release": lambda f: f.is_released,
    "Until then, one person can (withdraw) it": Facts.can,
    "Its release was cancelled, because (.*)": lambda f, why: (
        "release_approved" in f.kinds
        and not f.is_released
        and ("twin" in why) <= ("twin_changed" in f.kinds)
    ),
    "People must decide again": lambda f: not f.is_released and "requeue" not in f.allows,
    "An engineer must check that entry|If it is right, they record it .*": lambda f: (
        "already_posted" in f.kinds
    ),
    "If it is a mistake.* remove.* it and then requeue.* this deposit": lambda f: f.can("requeue"),
    f"The entry is under its twin {REF}": lambda f, ref: ref in f.walk.ever_by_hand,
    f"If it is right, void this deposit and rescreen {REF}": lambda f, ref: f.can("void"),
    "A requeue alone changes nothing": lambda f: "already_posted" in f.kinds,
    # Warnings
    "This ref also came with other details|Nothing is booked for those": lambda f: (
        "conflict" in f.kinds
    ),
    f"The screening service rejected this same transfer as {REF}": lambda f, ref: f.of(ref).got(
        verdict="REJECT"
    ),
    f"The screening service rejected this transfer, but it was credited as {REF}": lambda f, ref: (
        f.got(verdict="REJECT") and f.of(ref).is_credited
    ),
    # What an action does
    "Try again now(?: to credit it)?": lambda f: f.can("requeue"),
    "Try to book it again, once an engineer has removed the entry": lambda f: (
        "already_posted" in f.kinds
    ),
    "If (?:the service passes it|it passes), it is credited": lambda f: (
        f.has_sender or f.is_released
    ),
    "As it has no sender, people must still release it": lambda f: (
        not f.has_sender and not f.is_released
    ),
    "Ask for a new screening": lambda f: f.can("rescreen"),
    "Credit the customer": lambda f: (
        f.can("release") and not f.walk.gate.options(f.ref)["release"].confirms
    ),
    "Screen it once more": lambda f: f.walk.gate.options(f.ref)["release"].confirms,
    "(?:This|The credit) cannot be undone|Only if it has no money of its own": always,
    "Refuse it, and move the money to a pool": lambda f: (
        f.walk.routes and f.case.state != "REJECTED"
    ),
    "Refuse it": lambda f: not f.walk.routes,
    "Move the money to another pool instead": lambda f: (
        f.case.state == "REJECTED" and not f.is_routed
    ),
    "Close it, and book nothing": lambda f: f.can("void"),
    "Its twin is void already, so make sure that no real payment is left unbooked": lambda f: (
        any(twin.state == "VOID" for twin in f.twins)
        and f.walk.gate.options(f.ref)["void"].people == 2
    ),
    "Your approval stops any credit or release at once|It is voided only when .*": lambda f: (
        f.walk.gate.options(f.ref)["void"].people == 2 and "void" not in f.given
    ),
    "Withdrawing the approval won't undo that: the deposit would need a rescreen": lambda f: (
        f.walk.gate.options(f.ref)["void"].people == 2
    ),
    "An approval to void it stopped .*|It needs a rescreen before it can be credited"
    "|because someone began to void it, so it needs a rescreen first": lambda f: (
        any(event.record.get("action") == "void" for event in f.events)
        and not f.allows & {"release", "requeue"}
        and not f.is_released
    ),
    "because the deposit itself is in doubt, and a release can't settle that": lambda f: (
        f.case.cause in ("DUPLICATE_TRANSFER", "CONFLICT", "REDELIVERED")
    ),
    "The deposit stays held": lambda f: f.given == ["void"] and f.case.next_step == "REVIEW",
    "Cancel the approvals so far, whoever gave them": lambda f: bool(f.given),
    "Stop the release|The deposit then waits for people again": lambda f: f.is_released,
    "Keep a fact with the case|It moves no money, and stops none": always,
    "Nothing happens until someone else approves too": always,
    "Yours is the last approval that it needs.*": lambda f: len(f.given) == 1,
    "(\\d) of 2 approvals to (\\w+).*": lambda f, count, action: f.given == [action] * int(count),
    "Any other action but a note cancels it": lambda f: bool(f.given),
    "(?:The same|Perhaps the same) transfer": lambda f: bool(f.twins),
    # Why an action is not possible
    "because it waits for people, and not for the service": lambda f: f.case.next_step == "REVIEW",
    "because only a deposit that the service screened in full.*": lambda f: not f.is_released,
    "because its release was withdrawn: it must be rescreened.*": lambda f: (
        f.case.cause == "WITHDRAWN"
    ),
    "because people have released it already": lambda f: f.is_released,
    "because a screening is on its way already": lambda f: f.is_due,
    "because the last request is being tried again automatically": lambda f: (
        f.is_due and bool(f.answers)
    ),
    "because the last request got no verdict, and a requeue sends it again": lambda f: (
        f.last["status_code"] != 200 and f.can("requeue")
    ),
    "because the books have an entry for it: .*": lambda f: "already_posted" in f.kinds,
    "because the service has rejected it, so it is never screened again": lambda f: f.got(
        verdict="REJECT"
    ),
    "because the service may have stored a verdict for this round: a sweep .*": Facts.is_unread,
    "because the service may have stored a verdict for its twin '(\\w+)': .*": lambda f, ref: f.of(
        ref
    ).is_unread(),
    "because the same transfer was rejected as '(\\w+)'": lambda f, ref: f.of(ref).was_rejected(),
    "because the same transfer is (?:still )?(\\w+) as '(\\w+)'.*": lambda f, state, ref: (
        f.of(ref).case.state == state.upper()
    ),
}


class Walk:
    """A deposit and its twin, and whatever may happen to them."""

    def __init__(self, number, make_gate, books, service):
        self.random = random.Random(number)
        self.books, self.service = books, service
        self.routes = number % 5 > 0
        options = {} if self.routes else {"route": None}
        self.gate = make_gate(**options)
        self.broken = make_gate(**{"credit": self.fail, "route": self.fail} | options)
        self.by_hand, self.ever_by_hand, self.page = set(), set(), ""
        fields = TRANSFER | {"tx_hash": f"0xab{number:04}"}
        if number % 4 == 0:
            fields["from_address"] = None
        other = {"transfer_index": self.random.choice([0, 37])}
        self.deposits = {f"a{number}": fields, f"b{number}": fields | other}

    def fail(self, *arguments):
        raise LookupError("there is no such account")

    def credited(self):
        return set(self.books.credited) - self.by_hand

    def known(self):
        return [ref for ref in self.deposits if self.gate.get(ref) is not None]

    def begin(self, number):
        """Start some walks in states that chance would seldom reach."""
        (ref, fields), (twin, twins_fields) = self.deposits.items()
        if number % 3 == 0:
            self.service.answer = REVIEW
            self.gate.handle(deposit(ref, **fields))
            self.books.pass_time(2 * DAY)
            by_two(self.gate.release, ref)
        elif number % 3 == 1:
            self.service.answer = self.random.choice([REJECT | {"lost": True}, 400])
            self.gate.handle(deposit(ref, **fields))
            self.gate.void(ref, **ANN)
            self.gate.handle(deposit(twin, **twins_fields))
            self.gate.sweep(early=True)
            if self.random.random() < 0.3:
                self.toggle_entry(ref)

    def step(self):
        choose = self.random.choice
        self.service.answer = choose(ANSWERS)
        gate = choose([self.gate, self.gate, self.broken])
        ref = choose(self.known() or list(self.deposits)[:1])
        moves = self.arrivals(gate, ref)
        if ref in self.known():
            moves = [*moves[:2], *self.troubles(gate, ref), *self.actions(gate, ref)]
        with contextlib.suppress(ConflictingDeposit, Refused, LookupError):
            choose(moves)()

    def arrivals(self, gate, ref):
        delivery = deposit(ref, **self.deposits[ref])
        any_ref, fields = self.random.choice(list(self.deposits.items()))

        def after_someone_else_asked():
            for round in range(self.random.choice([1, 2])):
                self.service.client.decide(delivery, round=round)
            gate.handle(delivery)

        def after_an_entry_by_hand():
            self.toggle_entry(ref)
            self.service.answer = self.random.choice([CREDIT, REJECT, REVIEW])
            gate.handle(delivery)

        return [
            lambda: gate.handle(delivery),
            lambda: gate.handle(deposit(any_ref, **fields)),
            lambda: gate.adopt(delivery, "HELD"),
            after_someone_else_asked,
            after_an_entry_by_hand,
        ]

    def troubles(self, gate, ref):
        def sweep(answer):
            self.service.answer = answer
            gate.sweep(early=True, per_second=1000)

        moves = [
            lambda: gate.handle(deposit(ref, **self.deposits[ref], memo="corrected")),
            lambda: self.books.pass_time(2 * DAY),
            lambda: self.toggle_entry(ref),
        ]
        if gate.get(ref).due_at is not None:
            answers = self.service.answer, self.service.answer, CREDIT, REVIEW
            moves += [lambda answer=answer: sweep(answer) for answer in answers * 2]
        return moves

    def actions(self, gate, ref):
        moves = []
        for name, option in gate.options(ref).items():
            action, pool = getattr(gate, name), {"pool": "returns"} if name == "reject" else {}
            if not option.refusal:
                moves.append(lambda action=action, pool=pool: action(ref, **BOB, **pool))
            if not option.refusal and option.people > 1:
                both = lambda action=action, pool=pool: by_two(action, ref, **pool)  # noqa: E731
                moves += [both] * (6 if option.confirms else 2)
        return [*moves, lambda: gate.note(ref, **ANN)]

    def toggle_entry(self, ref):
        if ref in self.by_hand:
            self.books.query(f"DELETE FROM postings WHERE ref = '{ref}'")
            self.by_hand.remove(ref)
        elif ref not in self.credited():
            self.books.query(f"INSERT INTO postings VALUES ('{ref}', '7351.25')")
            self.by_hand.add(ref)
            self.ever_by_hand.add(ref)


def sentences(page):
    """List the sentences of a case's summary and actions, without labels and people's own words."""
    parts = re.findall(
        r'<section class="desk-card desk-(?:summary|actions).*?</section>', page.html, re.S
    )
    labels = "h2|h3|dl|strong|label|textarea|select|button|blockquote|a|bdi|span"
    prose = re.sub(
        rf'<p class="desk-approver">.*?</p>|<({labels})\b.*?</\1>|<b>\w[\w ]*</b>, ',
        "",
        "".join(parts),
        flags=re.S,
    )
    return [each.strip() for each in re.split(r"\.(?: |$)", text_of(prose)) if each.strip()]


@pytest.fixture
def alias():
    return "default"  # The words don't depend on the database.


def test_every_sentence_is_true_in_each_state_that_shows_it(make_gate, books, service, ann, caplog):
    caplog.set_level("CRITICAL", "foreshock")
    untrue, used, visited = {}, set(), set()

    def check(walk, ref):
        facts = Facts(walk, ref)
        twins = [(twin.state, twin.next_step, twin.cause) for twin in facts.twins]
        state = repr(
            (
                facts.case.cause,
                facts.kinds[-2:],
                sorted(facts.allows),
                twins,
                facts.is_due,
                facts.has_sender,
            )
        )
        if state in visited:
            return
        visited.add(state)
        page = ann.open(ref)
        walk.page = page.text
        assert not re.findall(r"</time>\s*<strong>([a-z_]+)<", page.html)  # An event has no words.
        history = page.text.rpartition("History")[2]
        assert (", and credited" in history) == facts.is_credited, facts
        assert ("Money moved to" in history) == facts.is_routed, facts
        assert not re.search("Approvals cancelled That ended", history), facts  # It has no cause.
        for sentence in sentences(page):
            matches = {claim: found for claim in CLAIMS if (found := re.fullmatch(claim, sentence))}
            used.update(matches)
            if not (
                matches
                and all(CLAIMS[claim](facts, *found.groups()) for claim, found in matches.items())
            ):
                untrue.setdefault(
                    re.sub(r"\b[ab]\d+", "REF", sentence), (bool(matches), facts, twins)
                )

    for number in range(WALKS):
        walk = Walk(number, make_gate, books, service)
        project.gate = walk.gate
        walk.begin(number)
        for _ in range(STEPS):
            walk.step()
            for ref in walk.known():
                check(walk, ref)
        books.query("DELETE FROM foreshock_gate_cases")  # So that later sweeps have less to do.

    assert untrue == {}
    assert len(used) > 0.9 * len(CLAIMS)  # The walks still reach nearly every sentence.
