"""Where the drill catches each wrong ledger, and what it must say that the ledger did."""

import time

from foreshock import NextStep

WRONG = []

NO_CREDIT = "credited a deposit that had no CREDIT"
NO_SENDER = "credited a deposit that has no sender"
NOT_FINAL = "credited a deposit after a REJECT or a risk hold"
TWICE = "credited one deposit 2 times"
NOT_CREDITED = "did not credit a deposit that had a CREDIT"
STRANDED = "left the deposit stranded"
NEW_KEY = "changed its idempotency key"
TWO_BODIES = "sent two different bodies under one idempotency key"
NO_REJECT = "rejected a deposit that had no REJECT"
NOT_RECORDED = "did not record the degraded coverage"
EARLY = "asked again before the hold was due"
LATE = "did not ask again"


def caught(play, did):
    def register(kind):
        WRONG.append((kind, play, did))
        return kind

    return register


def age(row):
    return time.time() - row.received_at


def transient(decision):
    return decision.next_step in (NextStep.RETRY, NextStep.REDECIDE)
