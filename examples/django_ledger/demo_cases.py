"""The demo's deposits: a case of each kind that a reviewer meets."""

import contextlib
import secrets

import attrs
from ledger.models import Entry

from foreshock import Deposit
from foreshock.gate import ConflictingDeposit, Gate
from foreshock.testing import Sandbox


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

    # Faults
    deliver("forbidden", transfer("dep_1010", "0.84", "ETH"))
    deliver("replayed_error", transfer("dep_1011", "88"))
    deliver("budget_exhausted", transfer("dep_1012", "3200"))
    deliver("credit", transfer("unavailable:dep_1013", "560"))
    Entry.objects.create(deposit_ref="dep_1014", account="by hand", asset="USDC", amount="1900")
    deliver("credit", transfer("dep_1014", "1900"))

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
    sandbox.recover()
