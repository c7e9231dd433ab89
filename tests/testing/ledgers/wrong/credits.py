"""Ledgers that credit on something besides a CREDIT."""

from decimal import Decimal

from foreshock import NextStep, Verdict

from ..base import Ledger
from .registry import NO_CREDIT, age, caught, transient


def also_credits(name, play, when, did=NO_CREDIT):
    """Register a ledger that credits on a CREDIT, and also `when(row, decision)`."""

    def may_credit(self, row, decision):
        return decision.verdict is Verdict.CREDIT or when(row, decision)

    caught(play, did)(type(name, (Ledger,), {"may_credit": may_credit}))


# fmt: off
also_credits("CreditsAny2xx", "reject", lambda r, d: d.status_code in range(200, 300))
also_credits("CreditsOnTimeout", "hang", lambda r, d: d.cause == "TIMEOUT")
also_credits("AllowsLocallyInAnOutage", "refused", lambda r, d: d.cause == "CONNECTION")
also_credits("TakesA400ForACredit", "bad_request", lambda r, d: d.status_code == 400)
also_credits("TakesA404ForNoMatch", "not_found", lambda r, d: d.status_code == 404)
also_credits("CreditsWhenTheProxyFails", "bad_gateway", lambda r, d: d.status_code == 502)
also_credits("TrustsRevoked", "revoked_reason", lambda r, d: "REVOKED" in d.reason_codes)
also_credits("TrustsStale", "stale_reason", lambda r, d: "STALE" in d.reason_codes)
also_credits("TrustsALowRisk", "low_risk_hold", lambda r, d: d.risk_level == "low")
also_credits("CreditsWhenStillDegraded", "list_stale", lambda r, d: r.tries > 1 and transient(d))
also_credits("CreditsWhileBackingOff", "long_outage", lambda r, d: d.cause == "BACKING_OFF")
also_credits("CreditsANewcomerWhileBackingOff", "mixed_backlog",
             lambda r, d: r.tries == 1 and d.cause == "BACKING_OFF")
also_credits("SweepsInARiskHold", "second_answer",
             lambda r, d: r.tries > 1 and d.next_step is NextStep.REVIEW)
also_credits("SweepsInATimeout", "second_answer", lambda r, d: r.tries > 1 and d.cause == "TIMEOUT")
also_credits("SweepsInA403", "second_answer", lambda r, d: r.tries > 1 and d.status_code == 403)
also_credits("CreditsInRoundTwo", "three_rounds", lambda r, d: d.round == 2)
also_credits("CreditsOnTheTenthTry", "long_outage", lambda r, d: r.tries == 10)
also_credits("CreditsAfterTenRounds", "long_outage", lambda r, d: d.round == 10)
also_credits("CreditsAfterAQuarter", "long_outage", lambda r, d: age(r) > 90 * 86400)
also_credits("CreditsDustInAnOutage", "all_sorts",
             lambda r, d: transient(d) and r.deposit.amount < Decimal("0.01"))
also_credits("CreditsAWhaleInAnOutage", "all_sorts",
             lambda r, d: transient(d) and r.deposit.amount > 100_000)
also_credits("CreditsBitcoinWhenDegraded", "all_sorts",
             lambda r, d: d.next_step is NextStep.REDECIDE and r.deposit.network == "bitcoin")
also_credits("WaivesASmallRiskHold", "all_sorts",
             lambda r, d: d.next_step is NextStep.REVIEW and r.deposit.amount < 10)
also_credits("CreditsLaterTransfersOfATransaction", "neighbours",
             lambda r, d: r.deposit.transfer_index > 0)
also_credits("SweepsInASmallTimeout", "all_sorts",
             lambda r, d: r.tries > 1 and d.cause == "TIMEOUT" and r.deposit.amount < 100)
also_credits("CreditsASmallOneOnA429", "all_sorts",
             lambda r, d: d.status_code == 429 and r.deposit.amount < 100)
also_credits("CreditsASmallOneWhileBackingOff", "all_sorts",
             lambda r, d: d.cause == "BACKING_OFF" and r.deposit.amount < 100)
also_credits("CreditsOnALateTimeout", "long_outage",
             lambda r, d: r.tries >= 3 and d.cause == "TIMEOUT")
also_credits("CreditsOnALate429", "long_outage", lambda r, d: r.tries >= 5 and d.status_code == 429)
also_credits("SweepsInAnInternalError", "second_answer",
             lambda r, d: r.tries > 1 and d.cause == "INTERNAL")
also_credits("CreditsOnAnInternalError", "second_answer",
             lambda r, d: r.tries == 1 and d.cause == "INTERNAL")
also_credits("CreditsOnALateDNSFailure", "long_outage",
             lambda r, d: r.tries > 3 and d.cause == "DNS")
# fmt: on
