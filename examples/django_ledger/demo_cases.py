"""The demo's deposits: a case of every cause that the desk explains."""

import contextlib
import secrets
import time
from itertools import count

import attrs
from ledger.gate import credit, posted, route
from ledger.models import Entry

from foreshock import Client, Deposit
from foreshock.gate import ConflictingDeposit, Gate
from foreshock.gate.django.models import Case
from foreshock.testing import Sandbox

PUT_OFF = 3000  # Seconds.

# The sandbox's faults that need nothing but a request.
SCENARIOS = [
    *("screening_degraded", "budget_exhausted", "list_stale", "registry_entry_stale"),
    *("coverage_blind_spot", "decision_timeout"),
    *("bad_request", "unauthorized", "forbidden", "conflict", "not_found"),
    *("unavailable", "replayed_error", "html_page"),
]


def transfer(ref: str, amount: str, asset: str = "USDC") -> Deposit:
    return Deposit(
        ref,
        network="ethereum",
        asset=asset,
        amount=amount,
        customer_ref=f"cus_{int(ref[-4:]) * 263 % 900 + 100}",
        tx_hash=f"0x{secrets.token_hex(32)}",
        transfer_index=0,
        from_address=f"0x{secrets.token_hex(20)}",
        to_address=f"0x{secrets.token_hex(20)}",
    )


def add_cases(gate: Gate, sandbox: Sandbox) -> None:
    def deliver(scenario: str, deposit: Deposit) -> Deposit:
        sandbox.play(scenario)
        with contextlib.suppress(ConflictingDeposit):  # The gate has recorded it.
            gate.handle(deposit)
        return deposit

    # Verdicts. The two with a new reason code can be rescreened together.
    credited = deliver("credit", transfer("dep_1001", "250"))
    deliver("risk_hold", transfer("dep_1002", "48000"))
    gate.release("dep_1002", operator="alice", reason="The sale contract is on file.")
    deliver("risk_hold", transfer("dep_1003", "12.5", "ETH"))
    deliver("unknown_reason_hold", transfer("dep_1004", "9900", "USDT"))
    deliver("unknown_reason_hold", transfer("dep_1005", "410", "USDT"))
    deliver("unknown_verdict", transfer("dep_1006", "730.25"))
    deliver("reject", transfer("dep_1007", "125000", "USDT"))
    gate.note("dep_1007", operator="bob", reason="Report 2291 was filed.")

    # Someone else asked first, so the screening is undated, and a release must be confirmed.
    # A scenario in a ref is played for good.
    undated = transfer("risk_hold:dep_1008", "15000")
    sandbox.client().decide(undated)
    gate.handle(undated)
    withdrawn = transfer("dep_1009", "7200")
    sandbox.play("risk_hold")
    sandbox.client().decide(withdrawn)
    gate.handle(withdrawn)
    for name in ("alice", "bob"):
        gate.release("dep_1009", operator=name, reason="A known customer.")
    gate.withdraw("dep_1009", operator="bob", reason="That was another customer's file.")

    # The service passes this one, but it names no sender.
    deliver("credit", attrs.evolve(transfer("dep_1010", "2750"), from_address=None))

    # Money in doubt: the same transfer, perhaps the same, a correction, a conflict and a re-org.
    deliver("credit", attrs.evolve(credited, deposit_ref="dep_1015", network="eth-mainnet"))
    deliver("credit", attrs.evolve(credited, deposit_ref="dep_1016", transfer_index=37))
    refused = deliver("bad_request", transfer("dep_1017", "640", "usd coin"))
    gate.void("dep_1017", operator="alice", reason="The asset is misspelled.")
    deliver("credit", attrs.evolve(refused, deposit_ref="dep_1018", asset="USDC"))
    in_base_units = deliver("risk_hold", transfer("dep_1019", "250000000"))
    deliver("credit", attrs.evolve(in_base_units, amount="250"))
    mined_again = deliver("risk_hold", transfer("dep_1020", "3.1", "ETH"))
    gate.void("dep_1020", operator="bob", reason="Its block was dropped in a re-org.")
    deliver("credit", mined_again)

    gate.adopt(transfer("risk_hold:dep_1021", "5100"), "HELD")
    add_faults(gate, sandbox)
    sandbox.recover()

    # The demo's sweeper would soon resolve the faults. They wait, so that you can look at them and
    # requeue them. Only a demo may write to the gate's tables.
    Case.objects.filter(due_at__isnull=False).exclude(next_step="REVIEW").update(
        due_at=time.time() + PUT_OFF
    )


def add_faults(gate: Gate, sandbox: Sandbox) -> None:
    """Hold a deposit for each fault of the service, of the way to it, and of our own ledger."""
    deposits = (transfer(f"dep_{number}", str(number * 7 % 4000)) for number in count(1022))
    unreachable = [sandbox.url_for(name) for name in ("dns_failure", "tls_expired", "refused")]

    def new_client(**options) -> Client:
        # Each fault has a client of its own, since one client would pause after a few of them.
        return sandbox.client(max_attempts=1, **options)

    def deliver(scenario: str, client=None, deposit=None, **broken) -> str:
        callbacks = {"credit": credit, "route": route, "posted": posted} | broken
        worker = Gate(client or new_client(), gate.store, former_urls=unreachable, **callbacks)
        sandbox.play(scenario)
        return worker.handle(deposit or next(deposits)).deposit.deposit_ref

    def fail(db, deposit, *pool):
        raise LookupError("there is no such account")

    for url in unreachable:
        deliver("credit", new_client(base_url=url))
    for scenario in SCENARIOS:
        deliver(scenario)
    deliver("hang", new_client(timeout=0.5))
    limited = new_client()
    deliver("rate_limited", limited)
    deliver("credit", limited)  # It is not sent, as the client waits after a 429.
    closed = new_client()
    closed.close()
    deliver("credit", closed)

    deliver("credit", credit=fail)
    deliver("reject", route=fail)
    booked = next(deposits)
    Entry.objects.create(
        deposit_ref=booked.deposit_ref, account="by hand", asset="USDC", amount=booked.amount
    )
    deliver("credit", deposit=booked)

    # Someone else has asked in two rounds, so the gate gets two answers of unknown age.
    asked_before = next(deposits)
    for round in (0, 1):
        new_client().decide(asked_before, round=round)
    deliver("credit", deposit=asked_before)
    rescreened = deliver("risk_hold")
    for name in ("alice", "bob"):
        gate.rescreen(rescreened, operator=name, reason="The vendor has corrected its list.")
