"""What the gate must do, written from its manual. It shares no code with the gate."""

import attrs

LEASE, MINUTE, MAX_VERDICT_AGE = 90, 60, 86400


@attrs.frozen
class Answer:
    """What the service sends, and the next step that it stands for."""

    step: str
    status: int = 200
    body: dict = attrs.field(factory=dict)
    wait: int | None = None  # Its Retry-After.


def _hold(*codes, level="high"):
    return {"verdict": "HOLD", "reason_codes": list(codes), "risk_level": level}


ANSWERS = {
    "credit": Answer("NONE", body={"verdict": "CREDIT"}),
    "risk": Answer("REVIEW", body=_hold()),
    "reject": Answer("ROUTE", body={"verdict": "REJECT", "pool": "quarantine"}),
    "degraded": Answer("REDECIDE", body=_hold("LIST_STALE"), wait=3000),
    "half screened": Answer("REVIEW", body=_hold("LIST_STALE", "MIXER")),
    "stored fault": Answer("ALERT", 500),  # It is marked as replayed.
    "outage": Answer("RETRY", 503, wait=7),
    "bad key": Answer("ALERT", 401),
    "bad request": Answer("ALERT", 400),
}


@attrs.define
class Expected:
    """One case. `call` is the only call whose answer is not late."""

    transfer: str
    state: str = "HELD"
    step: str = "RETRY"
    due: float | None = None
    round: int = 0
    call: object = None
    answer: str | None = None  # The answer that the hold rests on.
    first_asked: dict = attrs.field(factory=dict)  # By round.
    rescreened: int = 0
    is_duplicate: bool = False
    got_reject: bool = False
    words: list = attrs.field(factory=list)  # Each approval so far: (action, pool, person).
    pool: str | None = None

    def move(self, step, due=None, *, state="HELD", answer=None):
        self.state, self.step, self.due, self.answer, self.call = state, step, due, answer, None


class Model:
    def __init__(self):
        self.now = 1_800_000_000.0
        self.cases, self.credited, self.routed = {}, [], []

    def twins(self, case):
        return [c for c in self.cases.values() if c.transfer == case.transfer and c is not case]

    def due(self):
        """The refs that a sweep may take first."""
        times = {ref: c.due for ref, c in self.cases.items() if c.due and c.due <= self.now}
        return [ref for ref, due in times.items() if due == min(times.values())]

    def adopted(self, ref, transfer, state, round):
        step = "REVIEW" if state == "HELD" else "NONE"
        self.cases[ref] = Expected(transfer, state, step, round=round)

    def delivered(self, ref, transfer):
        """Return whether the deposit must be screened."""
        if ref in self.cases:
            return False
        case = self.cases[ref] = Expected(transfer)
        if self.twins(case):
            case.step, case.is_duplicate = "REVIEW", True
        return not case.is_duplicate

    def asked(self, ref, call):
        case = self.cases[ref]
        case.call, case.due = call, self.now + LEASE
        case.first_asked.setdefault(case.round, self.now)

    def heard(self, ref, call, round, name, *, replayed, callback_works):
        case, answer = self.cases[ref], ANSWERS[name]
        case.words = []
        case.got_reject |= name == "reject"
        if case.state != "HELD":
            return
        if name == "reject":
            self._reject(case, "quarantine")
        elif answer.step == "REVIEW":
            if case.step != "REVIEW" and round >= case.rescreened:
                case.move("REVIEW", answer=name)
        elif call is not case.call:
            return
        elif name != "credit":
            wait = MINUTE if name == "bad key" else answer.wait
            case.round += name == "degraded"
            case.move(answer.step, wait and self.now + wait, answer=name)
        elif replayed and self.now - case.first_asked[round] > MAX_VERDICT_AGE:
            case.round += 1
            case.move("RETRY", self.now)
        elif callback_works:
            self._credit(ref)
        else:
            case.move("ALERT", self.now + MINUTE)

    def route(self, ref, callback_works):
        """Try the routing of a rejection that waits for it."""
        case = self.cases[ref]
        if case.step == "ROUTE":
            case.due = self.now + MINUTE
            if callback_works:
                self.routed.append((ref, case.pool))
                case.move("NONE", state="REJECTED")

    def allows(self, ref, action):
        case = self.cases[ref]
        if case.state != "HELD":
            return action == "reject" and case.step == "ROUTE"
        twin_forbids = case.is_duplicate and any(
            twin.state == "REJECTED"
            or twin.got_reject
            or (twin.state == "HELD" and not twin.is_duplicate)
            for twin in self.twins(case)
        )
        return {
            "requeue": case.step != "REVIEW",
            "rescreen": (case.step == "REVIEW" or case.answer == "stored fault")
            and not twin_forbids,
            "release": case.answer == "risk",
        }.get(action, True)

    def acted(self, ref, action, operator, pool, callback_works):
        """Return the error that the gate must raise, if any."""
        case, word = self.cases[ref], (action, pool, operator.strip().lower())
        if not self.allows(ref, action) or word in case.words:
            return ValueError
        is_doubtful = action == "reject" and case.state == "HELD" and case.is_duplicate
        if action in ("rescreen", "release") or is_doubtful:
            if not any(earlier[:2] == word[:2] for earlier in case.words):
                case.words = [word]
                return None
            if action == "release" and not callback_works:
                return OSError
        case.words = []
        if action == "release":
            self._credit(ref)
        elif action == "reject":
            self._reject(case, pool)
            self.route(ref, callback_works)
        elif action == "void":
            case.move("NONE", state="VOID")
        else:
            case.move("RETRY", self.now)
        if action == "rescreen":
            case.round = case.rescreened = case.round + 1
            case.is_duplicate = False
        return None

    def _credit(self, ref):
        self.credited.append(ref)
        self.cases[ref].move("NONE", state="CREDITED")

    def _reject(self, case, pool):
        case.pool = pool
        case.move("ROUTE", self.now + MINUTE, state="REJECTED")
