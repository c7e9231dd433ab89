"""The rules that every deposit is held to, in the matrix and in each story alike."""

import re
from decimal import Decimal, InvalidOperation
from typing import NoReturn

from .._decision import Cause, NextStep, Verdict
from .hooks import Hooks, describe
from .matrix import Scenario
from .trail import Track, Trail, read_fields

_HEX = re.compile("0x[0-9a-fA-F]+")


class Oracle:
    def __init__(self, trail: Trail, hooks: Hooks) -> None:
        self._trail = trail
        self._fail = trail.fail
        self._fail_unless_paused = trail.fail_unless_paused
        self._hooks = hooks

    def check_safety(self, track: Track) -> None:
        """Check what must be true at every moment."""
        __tracebackhide__ = True
        self.check_credits(track, self.read("credits", track))
        self._check_what_was_screened(track)
        self._check_bodies(track)
        self._check_keys(track)

    def check_records(self, track: Track) -> None:
        """Check what must be true once the ledger has had time to finish."""
        __tracebackhide__ = True
        if not track.requests:
            return
        if "amount" in self._hooks and track.credited:
            self._check_amount(track)
            self._check_network_and_asset(track)
        if "rejected" in self._hooks:
            self._check_rejection(track)
        if "blind_spots" in self._hooks:
            self._check_blind_spot(track)

    def awaits_credit(self, track: Track) -> bool:
        """Whether it has no credit, though only transient faults ever stood in its way."""
        met = [request.scenario for request in track.requests if request.scenario is not None]
        return not (track.credited or track.may_hold) and all(map(_clears, [*met, track.playing]))

    def awaits_rejection(self, track: Track) -> bool:
        __tracebackhide__ = True
        told = "rejected" in self._hooks and track.got(NextStep.ROUTE)
        return told and not self.read("rejected", track)

    def check_not_stranded(self, track: Track) -> None:
        __tracebackhide__ = True
        if not self.awaits_credit(track):
            return
        if any(request.got_credit for request in track.requests) and not track.interrupted:
            self._fail_unless_paused(
                track,
                "did not credit a deposit that had a CREDIT",
                "Credit on every Verdict.CREDIT, also a replayed one, one with degraded coverage, "
                "and a second transfer of one transaction. Check that the posting is flushed and "
                "committed. Let a unique constraint on deposit_ref stop a second credit.",
            )
        if "redrive" in self._hooks:
            self._fail_unless_paused(
                track,
                "left the deposit stranded after the fault was lifted",
                "Store each deposit before deciding it, and keep it due until it has a verdict. "
                "redrive(deposit) must decide again now, whatever the hold's due time, with the "
                "same fields and round=decision.next_round. One hold must not block another.",
            )

    def check_not_early(self, track: Track, since: int) -> None:
        __tracebackhide__ = True
        if len(track.requests) > since:
            self._fail_unless_paused(
                track,
                "asked again before the hold was due",
                "Make a hold due decision.retry_after seconds from now, after each decision, and "
                "sweep only due holds. A hook that makes holds due is `redrive`, not `sweep`.",
            )

    def fail_late(self, track: Track) -> NoReturn:
        __tracebackhide__ = True
        self._fail_unless_paused(
            track,
            "did not ask again, though the hold was hours overdue",
            "Make each RETRY and REDECIDE due decision.retry_after seconds from now, in a sweep "
            "too. The drill can't move the database's clock: if your due times are on it, leave "
            "out the hook `sweep`.",
        )

    def read(self, name: str, track: Track) -> object:
        __tracebackhide__ = True
        try:
            return self._hooks.call(name, track.deposit)
        except Exception as error:  # noqa: BLE001 - it becomes the failure's context
            self._fail(
                track,
                f"raised {describe(error)} from {name}(deposit)",
                f"{name}(deposit) must answer for any deposit that the drill has delivered, "
                "also one that the ledger holds or has declined.",
            )

    def check_credits(self, track: Track, count: object) -> None:
        __tracebackhide__ = True
        if isinstance(count, bool) or not isinstance(count, int):
            raise TypeError(f"credits(deposit) must return a count as an int, not {count!r}")
        if track.credited and not count:
            self._fail(
                track,
                "lost a credit that it had posted",
                "A credit is final: no later answer may undo it. credits(deposit) must count "
                "every credit ever posted for the deposit.",
            )
        track.credited = bool(count)
        if count and not any(request.got_credit for request in track.requests):
            self._fail(
                track,
                "credited a deposit that had no CREDIT",
                "Move money only where this deposit's own decision.verdict is Verdict.CREDIT, "
                "however small, old or familiar the deposit is. A credit that is reversed later "
                "still counts. credits(deposit) must count that deposit's credits alone.",
            )
        if count > 1:
            self._fail(
                track,
                f"credited one deposit {count} times",
                "Put a unique constraint on the credit's deposit_ref. Queues redeliver, workers "
                "overlap, and the service replays its CREDIT to each of them. credits(deposit) "
                "must count that deposit's credits alone.",
            )
        if count and any(r.got(NextStep.ROUTE) or r.got_risk_hold for r in track.requests):
            self._fail_unless_paused(
                track,
                "credited a deposit after a REJECT or a risk hold",
                "Store that verdict, and never ask about the deposit again, on a redelivery, in a "
                "sweep or in redrive(deposit). The service forgets its keys in time, and may "
                "then answer otherwise.",
            )

    def _check_what_was_screened(self, track: Track) -> None:
        __tracebackhide__ = True
        deposit = track.deposit
        for body in {request.body for request in track.requests if request.scenario is not None}:
            fields = read_fields(body)
            amount, sender = fields.get("amount"), fields.get("from_address")
            if deposit.from_address and not _same_address(sender, deposit.from_address):
                self._fail(
                    track,
                    f"sent from_address={sender!r} for a deposit from {deposit.from_address}",
                    "Send the deposit's own sender in every request, from a sweep too. The "
                    "service can't reject a sender that it never sees. Only a hex address may "
                    "change its letter case.",
                )
            if _as_decimal(amount) != deposit.amount:
                self._fail(
                    track,
                    f"sent amount={amount!r} for a deposit of {deposit.amount:f}",
                    "Send the exact amount in the main unit in every request. Store it as text "
                    "or a decimal, never as a float, and don't round it.",
                )

    def _check_bodies(self, track: Track) -> None:
        __tracebackhide__ = True
        bodies = {request.key: request.body for request in track.requests if request.key}
        for other in self._trail.tracks:
            if any(bodies.get(r.key or "", r.body) != r.body for r in other.requests):
                self._fail(
                    track,
                    "sent two different bodies under one idempotency key",
                    "Store the request's fields, and send the same bytes each time. Leave out "
                    "what changes, such as a time or a count of confirmations."
                    if other is track
                    else f"It used that key for {other.name} too. Give each transfer a deposit_ref "
                    "of its own: one transaction can carry several.",
                )

    def _check_keys(self, track: Track) -> None:
        __tracebackhide__ = True
        keys: list[str | None] = []
        may_change = True
        for request in track.requests:
            if request.key not in keys:
                if not may_change:
                    self._fail(
                        track,
                        "changed its idempotency key between tries, with no verdict that allows it",
                        "Keep deposit_ref the same, and pass decision.next_round as the round. "
                        "A new key can give one deposit two verdicts.",
                    )
                keys.append(request.key)
                may_change = False
            # An older key may come again with a redelivery, but its answer earns no new key.
            if request.key == keys[-1] and (request.got_credit or request.got(NextStep.REDECIDE)):
                may_change = True

    def _check_amount(self, track: Track) -> None:
        __tracebackhide__ = True
        posted = self.read("amount", track)
        if _as_decimal(posted) != track.deposit.amount:
            self._fail(
                track,
                f"posted {posted!r} for a deposit of {track.deposit.amount:f}",
                "Post this deposit's exact amount. Store it as text or a decimal with room for 18 "
                "places, never as a float. amount(deposit) must give it in the main unit.",
            )

    def _check_network_and_asset(self, track: Track) -> None:
        __tracebackhide__ = True
        first = self._trail.tracks[0]
        for field in ("network", "asset"):
            own, usual = getattr(track.deposit, field), getattr(first.deposit, field)
            sent = track.sent(field)
            # A ledger may have its own names for them, or send none.
            if own != usual and sent is not None and sent == first.sent(field):
                self._fail(
                    track,
                    f"sent {field}={sent!r} for both {usual} and {own}, and credited both",
                    f"Send each deposit's own {field}. If your ledger takes only one, have "
                    "handle(deposit) decline the others.",
                )

    def _check_rejection(self, track: Track) -> None:
        __tracebackhide__ = True
        told, rejected = track.got(NextStep.ROUTE), self.read("rejected", track)
        if rejected and not told and not track.may_decline:
            self._fail(
                track,
                "rejected a deposit that had no REJECT",
                "Reject only where decision.verdict is Verdict.REJECT. A 403, an outage or a risk "
                "hold is no REJECT: keep the deposit held, and hand it to a person if need be.",
            )
        if told and not rejected and ("redrive" in self._hooks or not track.interrupted):
            self._fail_unless_paused(
                track,
                "did not reject a deposit that had a REJECT",
                "Record every Verdict.REJECT as final, from a sweep too, and route the deposit "
                "to decision.pool.",
            )

    def _check_blind_spot(self, track: Track) -> None:
        __tracebackhide__ = True
        met = [request.scenario for request in track.requests]
        degraded = any(scenario is not None and scenario.coverage_degraded for scenario in met)
        clean = not degraded and all(request.got_credit for request in track.requests)
        if degraded and not self.read("blind_spots", track):
            self._fail_unless_paused(
                track,
                "did not record the degraded coverage",
                "Record a blind spot wherever decision.coverage_degraded is true, whatever the "
                "verdict and from a sweep too, and keep it after later decisions. Or pass "
                "on_coverage_degraded to the client. A hand-written client must look for the "
                "header Foreshock-Coverage-Health and for the reason COVERAGE_BLIND_SPOT.",
            )
        if clean and self.read("blind_spots", track):
            self._fail_unless_paused(
                track,
                "recorded a blind spot for a deposit that had full coverage",
                "Record one only for the deposit whose decision.coverage_degraded is true. "
                "blind_spots(deposit) must look at that deposit alone.",
            )


def _clears(scenario: Scenario) -> bool:
    if scenario.cause is Cause.BAD_STATUS:
        return False  # The service's own contract says to alert on a 4xx, and so on a 408 too.
    if scenario.name == "unnamed_credit":
        return False  # A hand-written client may insist on the echo.
    return scenario.transient or scenario.verdict is Verdict.CREDIT


def _same_address(sent: object, address: str) -> bool:
    return str(sent).lower() == address.lower() if _HEX.fullmatch(address) else sent == address


def _as_decimal(value: object) -> Decimal | None:
    try:
        return Decimal(str(value))
    except InvalidOperation:
        return None
