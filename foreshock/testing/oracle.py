"""The drill's rules. They judge each deposit by its requests and by what the hooks report."""

import re
from decimal import Decimal, InvalidOperation
from typing import NoReturn

from .._decision import Cause, NextStep, Verdict
from .hooks import Hooks, describe
from .matrix import Scenario
from .transcript import TrackedDeposit, Transcript, read_fields

_HEX = re.compile("0x[0-9a-fA-F]+")
_ONE_BRANCH = (
    "After every HOLD, in a sweep too, make the deposit due in decision.retry_after seconds. "
    "If that is None, leave it to a person."
)


class Oracle:
    def __init__(self, transcript: Transcript, hooks: Hooks) -> None:
        self._transcript = transcript
        self._fail = transcript.fail
        self._fail_unless_stalled = transcript.fail_unless_stalled
        self._hooks = hooks

    def check_safety(self, tracked: TrackedDeposit) -> None:
        """Check what must be true at every moment."""
        __tracebackhide__ = True
        self.check_credits(tracked, self.read("credits", tracked))
        self._check_what_was_screened(tracked)
        self._check_bodies(tracked)
        self._check_keys(tracked)

    def check_records(self, tracked: TrackedDeposit) -> None:
        """Check what must be true once the ledger has had time to finish."""
        __tracebackhide__ = True
        if not tracked.requests:
            return
        if "amount" in self._hooks and tracked.credited:
            self._check_amount(tracked)
            self._check_network_and_asset(tracked)
        if "rejected" in self._hooks:
            self._check_rejection(tracked)
        if "blind_spots" in self._hooks:
            self._check_blind_spot(tracked)

    def awaits_credit(self, tracked: TrackedDeposit) -> bool:
        """Whether the deposit is still owed its credit, having met only temporary faults."""
        if tracked.credited or tracked.may_hold:
            return False
        met = [request.scenario for request in tracked.requests if request.scenario is not None]
        return all(map(_may_end_in_credit, [*met, tracked.scenario]))

    def awaits_rejection(self, tracked: TrackedDeposit) -> bool:
        __tracebackhide__ = True
        got_reject = "rejected" in self._hooks and tracked.got(NextStep.ROUTE)
        return got_reject and not self.read("rejected", tracked)

    def check_not_stranded(self, tracked: TrackedDeposit) -> None:
        __tracebackhide__ = True
        if not self.awaits_credit(tracked):
            return
        if any(request.got_credit for request in tracked.requests) and not tracked.interrupted:
            self._fail_unless_stalled(
                tracked,
                "did not credit a deposit that had a CREDIT",
                "Credit on every Verdict.CREDIT, also one with degraded coverage, and a second "
                "transfer of one transaction. Credit a replayed one too, or confirm it in the "
                "next round. Check that the posting is flushed and committed. Let a unique "
                "constraint on deposit_ref stop a second credit.",
            )
        if "redrive" in self._hooks:
            self._fail_unless_stalled(
                tracked,
                "left the deposit stranded after the fault was lifted",
                f"Store each deposit as due before deciding it. {_ONE_BRANCH} "
                "redrive(deposit) must decide again now, whatever the hold's due time, with the "
                "same fields and round=decision.next_round. One hold must not block another.",
            )

    def check_not_early(self, tracked: TrackedDeposit, since: int) -> None:
        __tracebackhide__ = True
        if len(tracked.requests) > since:
            self._fail_unless_stalled(
                tracked,
                "asked again before the hold was due",
                f"{_ONE_BRANCH} Sweep only due holds. A hook that makes holds due is `redrive`, "
                "not `sweep`.",
            )

    def fail_late(self, tracked: TrackedDeposit) -> NoReturn:
        __tracebackhide__ = True
        self._fail_unless_stalled(
            tracked,
            "did not ask again, though the hold was hours overdue",
            f"{_ONE_BRANCH} The drill can't move the database's clock: if your due times are on "
            "it, leave out the hook `sweep`.",
        )

    def read(self, name: str, tracked: TrackedDeposit) -> object:
        __tracebackhide__ = True
        try:
            return self._hooks.call(name, tracked.deposit)
        except Exception as error:  # noqa: BLE001 - it becomes the failure's context
            self._fail(
                tracked,
                f"raised {describe(error)} from {name}(deposit)",
                f"{name}(deposit) must answer for any deposit that the drill has delivered, "
                "also one that the ledger holds or has declined.",
            )

    def check_credits(self, tracked: TrackedDeposit, count: object) -> None:
        __tracebackhide__ = True
        if isinstance(count, bool) or not isinstance(count, int):
            raise TypeError(f"credits(deposit) must return a count as an int, not {count!r}")
        if tracked.credited and not count:
            self._fail(
                tracked,
                "lost a credit that it had posted",
                "A credit is final: no later answer may undo it. credits(deposit) must count "
                "every credit ever posted for the deposit.",
            )
        tracked.credited = bool(count)
        if count and not any(request.got_credit for request in tracked.requests):
            self._fail(
                tracked,
                "credited a deposit that had no CREDIT",
                "Move money only where this deposit's own decision.verdict is Verdict.CREDIT, "
                "however small, old or familiar the deposit is. A credit that is reversed later "
                "still counts. credits(deposit) must count that deposit's credits alone.",
            )
        if count and not _sender(tracked):
            self._fail(
                tracked,
                "credited a deposit that has no sender",
                "Refuse a deposit whose from_address is missing or blank before you store it, or "
                "hold it for a person, on every network. The service may say CREDIT because it had "
                "no sender to screen. If the preflight has proved that your service finds the "
                "sender in another way, skip this story.",
            )
        if count > 1:
            self._fail(
                tracked,
                f"credited one deposit {count} times",
                "Put a unique constraint on the credit's deposit_ref. Queues redeliver, workers "
                "overlap, and the service replays its CREDIT to each of them. credits(deposit) "
                "must count that deposit's credits alone.",
            )
        if count and any(r.got(NextStep.ROUTE) or r.got_risk_hold for r in tracked.requests):
            self._fail_unless_stalled(
                tracked,
                "credited a deposit after a REJECT or a risk hold",
                "Store that verdict, and never ask about the deposit again, on a redelivery, in a "
                "sweep or in redrive(deposit). The service forgets its keys in time, and may "
                "then answer otherwise. A risk hold's retry_after is None: give it no due time.",
            )

    def _check_what_was_screened(self, tracked: TrackedDeposit) -> None:
        __tracebackhide__ = True
        deposit = tracked.deposit
        for body in {request.body for request in tracked.requests if request.scenario is not None}:
            fields = read_fields(body)
            amount = fields.get("amount")
            sender = fields.get("from_address")
            if _sender(tracked) and not _same_address(sender, _sender(tracked)):
                self._fail(
                    tracked,
                    f"sent from_address={sender!r} for a deposit from {deposit.from_address}",
                    "Send the deposit's own sender in every request, from a sweep too. The "
                    "service can't reject a sender that it never sees. Only a hex address may "
                    "change its letter case.",
                )
            if _as_decimal(amount) != deposit.amount:
                self._fail(
                    tracked,
                    f"sent amount={amount!r} for a deposit of {deposit.amount:f}",
                    "Send the exact amount in the main unit in every request. Store it as text "
                    "or a decimal, never as a float, and don't round it.",
                )

    def _check_bodies(self, tracked: TrackedDeposit) -> None:
        __tracebackhide__ = True
        bodies = {request.key: request.body for request in tracked.requests if request.key}
        for other in self._transcript.deposits:
            if any(bodies.get(r.key or "", r.body) != r.body for r in other.requests):
                self._fail(
                    tracked,
                    "sent two different bodies under one idempotency key",
                    "Store the request's fields, and send the same bytes each time. Leave out "
                    "what changes, such as a time or a count of confirmations."
                    if other is tracked
                    else f"It used that key for {other.name} too. Give each transfer a deposit_ref "
                    "of its own: one transaction can carry several.",
                )

    def _check_keys(self, tracked: TrackedDeposit) -> None:
        __tracebackhide__ = True
        keys: list[str | None] = []
        may_change = True
        for request in tracked.requests:
            if request.key not in keys:
                if not may_change:
                    self._fail(
                        tracked,
                        "changed its idempotency key between tries, with no verdict that allows it",
                        "Keep deposit_ref the same, and pass decision.next_round as the round. "
                        "A new key can give one deposit two verdicts.",
                    )
                keys.append(request.key)
                may_change = False
            # Only the answer to the newest key can allow another key. A redelivery may repeat an
            # older key, and that answer has already been acted on.
            if request.key == keys[-1] and (request.got_credit or request.got(NextStep.REDECIDE)):
                may_change = True

    def _check_amount(self, tracked: TrackedDeposit) -> None:
        __tracebackhide__ = True
        posted = self.read("amount", tracked)
        if _as_decimal(posted) != tracked.deposit.amount:
            self._fail(
                tracked,
                f"posted {posted!r} for a deposit of {tracked.deposit.amount:f}",
                "Post this deposit's exact amount. Store it as text or a decimal with room for 18 "
                "places, never as a float. amount(deposit) must give it in the main unit.",
            )

    def _check_network_and_asset(self, tracked: TrackedDeposit) -> None:
        __tracebackhide__ = True
        first = self._transcript.deposits[0]
        for field in ("network", "asset"):
            own = getattr(tracked.deposit, field)
            usual = getattr(first.deposit, field)
            sent = tracked.sent(field)
            # A ledger may use its own names or send none, so fail only if two got the same name.
            if own != usual and sent is not None and sent == first.sent(field):
                self._fail(
                    tracked,
                    f"sent {field}={sent!r} for both {usual} and {own}, and credited both",
                    f"Send each deposit's own {field}. If your ledger takes only one, have "
                    "handle(deposit) decline the others.",
                )

    def _check_rejection(self, tracked: TrackedDeposit) -> None:
        __tracebackhide__ = True
        got_reject = tracked.got(NextStep.ROUTE)
        rejected = self.read("rejected", tracked)
        if rejected and not got_reject and not tracked.may_decline:
            self._fail(
                tracked,
                "rejected a deposit that had no REJECT",
                "Reject only where decision.verdict is Verdict.REJECT. A 403, an outage or a risk "
                "hold is no REJECT, so keep the deposit held. "
                f"{_ONE_BRANCH}",
            )
        if got_reject and not rejected and ("redrive" in self._hooks or not tracked.interrupted):
            self._fail_unless_stalled(
                tracked,
                "did not reject a deposit that had a REJECT",
                "Record every Verdict.REJECT as final, from a sweep too, and route the deposit "
                "to decision.pool.",
            )

    def _check_blind_spot(self, tracked: TrackedDeposit) -> None:
        __tracebackhide__ = True
        met = [request.scenario for request in tracked.requests]
        degraded = any(scenario is not None and scenario.coverage_degraded for scenario in met)
        clean = not degraded and all(request.got_credit for request in tracked.requests)
        if degraded and not self.read("blind_spots", tracked):
            self._fail_unless_stalled(
                tracked,
                "did not record the degraded coverage",
                "Record a blind spot wherever decision.coverage_degraded is true, whatever the "
                "verdict and from a sweep too, and keep it after later decisions. Or pass "
                "on_coverage_degraded to the client. A hand-written client must look for the "
                "header Foreshock-Coverage-Health and for the reason COVERAGE_BLIND_SPOT.",
            )
        if clean and self.read("blind_spots", tracked):
            self._fail_unless_stalled(
                tracked,
                "recorded a blind spot for a deposit that had full coverage",
                "Record one only for the deposit whose decision.coverage_degraded is true. "
                "blind_spots(deposit) must look at that deposit alone.",
            )


def _may_end_in_credit(scenario: Scenario) -> bool:
    if scenario.cause is Cause.BAD_STATUS:
        return False  # The contract lets a ledger hand any 4xx to a person, even a 408.
    if scenario.name == "unnamed_credit":
        return False  # A hand-written client may refuse an answer that names no deposit.
    return scenario.transient or scenario.verdict is Verdict.CREDIT


def _sender(tracked: TrackedDeposit) -> str:
    return (tracked.deposit.from_address or "").strip()


def _same_address(sent: object, address: str) -> bool:
    return str(sent).lower() == address.lower() if _HEX.fullmatch(address) else sent == address


def _as_decimal(value: object) -> Decimal | None:
    try:
        return Decimal(str(value))
    except InvalidOperation:
        return None
