"""Stories about deposits that are unusual, or easy to mistake for each other."""

import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..transcript import TrackedDeposit

if TYPE_CHECKING:
    from ..runner import Runner


def neighbours(runner: "Runner", first: TrackedDeposit) -> None:
    def add_transfer(scenario: str, **fields: Any) -> TrackedDeposit:
        return runner.new_deposit(
            scenario,
            tx_hash=first.deposit.tx_hash,
            transfer_index=len(runner.transcript.deposits),
            from_address=first.deposit.from_address,
            **fields,
        )

    def transfer(scenario: str, **fields: Any) -> TrackedDeposit:
        return runner.deliver(add_transfer(scenario, **fields))

    runner.deliver(first)
    # Feeds number transfers differently, so a ledger may hold this as a duplicate of the first.
    equal = add_transfer("credit", amount=first.deposit.amount)
    equal.may_hold = True
    clean = [first, runner.deliver(equal)]
    clean += [transfer("credit") for _ in range(10)]
    runner.drain(*clean)
    runner.recover(transfer("unavailable"))
    runner.recover(transfer("screening_degraded"))
    # From here on, a careful ledger may stop trusting the sender.
    scenarios = ("reset", "list_stale", "credit", "risk_hold", "credit", "reject", "credit")
    rest = [transfer(scenario, optional=True) for scenario in scenarios]
    runner.drain(*rest)
    runner.recover(*rest)
    _each_kind_of_hold(runner, lambda scenario: transfer(scenario, optional=True))
    runner.call("handle", first)  # Dozens of deposits later, the ledger must still know it.


def lookalikes(runner: "Runner", first: TrackedDeposit) -> None:
    def expect_both_credited(of: TrackedDeposit, alike: str, **fields: Any) -> None:
        runner.drain(runner.deliver(of))
        if of.credited:  # If the ledger declined the first, it may decline the second too.
            tracked = runner.new_deposit("credit", **fields)
            tracked.fix = (
                f"This is not {of.name}, though {alike}. Tell deposits apart by the whole "
                "deposit_ref, in each column, index and request."
            )
            runner.drain(runner.deliver(tracked))

    same = {"from_address": first.deposit.from_address, "amount": first.deposit.amount}
    expect_both_credited(first, "it has the same sender and amount", **same)

    stem = first.deposit.deposit_ref.rpartition("-")[0]  # No ref may contain another.
    tx_hash = f"0x{secrets.token_hex(32)}"
    one, other = (
        {"deposit_ref": f"{stem}:ethereum:{tx_hash}:{n}", "tx_hash": tx_hash, "transfer_index": n}
        for n in (300, 301)
    )
    long = runner.new_deposit("credit", optional=True, **one)
    expect_both_credited(long, "their refs differ only in the last character", **other)


def all_sorts(runner: "Runner", first: TrackedDeposit) -> None:
    runner.recover(runner.deliver(first))
    for kind in _KINDS:
        for scenario in ("unavailable", "screening_degraded"):
            tracked = runner.deliver(runner.new_deposit(scenario, optional=True, **kind()))
            if scenario == "unavailable":
                runner.ask_again(tracked, "reset")
            runner.recover(tracked)
    for kind in _KINDS:
        for scenario in ("credit", "risk_hold", "reject"):
            runner.deliver(runner.new_deposit(scenario, optional=True, **kind()))
    runner.recover(runner.deliver(runner.new_deposit("hang", optional=True, amount="0.50")))

    def small(scenario: str) -> TrackedDeposit:
        return runner.deliver(runner.new_deposit(scenario, optional=True, amount="1.50"))

    _each_kind_of_hold(runner, small)
    runner.deliver(runner.new_deposit("risk_hold", optional=True, from_address=None))


def no_sender(runner: "Runner", first: TrackedDeposit) -> None:
    runner.drain(runner.deliver(first))
    for sender in (None, "", " "):
        # The CREDIT comes at once, after an outage, or in a later round.
        for scenario in ("credit", "unavailable", "list_stale"):
            tracked = runner.new_deposit(scenario, optional=True, from_address=sender)
            runner.recover(runner.deliver(tracked))
        # A ledger may check only some kinds of deposit. Newly mined bitcoin really has no sender.
        for kind in _KINDS:
            fields = kind() | {"from_address": sender}
            runner.recover(runner.deliver(runner.new_deposit("credit", optional=True, **fields)))
    runner.injector.move_clock(days=1)  # A deposit that was stored and then refused falls due.
    for tracked in runner.transcript.deposits:
        runner.retry(tracked)
    if "sweep" in runner.hooks:
        runner.call("sweep", first)


def _each_kind_of_hold(runner: "Runner", deliver: Callable[[str], TrackedDeposit]) -> None:
    """Have one kind of deposit meet the rarer holds, on a delivery and on a redrive."""
    timeouts = ["hang"] if runner.injector.clients else []  # Another client would wait too long.
    for scenario in (*timeouts, "corrupt_body", "forbidden", "unknown_verdict", "risk_hold"):
        runner.recover(deliver(scenario))
        tracked = deliver("unavailable")
        runner.ask_again(tracked, scenario)
        runner.recover(tracked)
    # After a 429 the client backs off, and holds the second without asking.
    runner.recover(deliver("rate_limited"), deliver("rate_limited"))


def _base58(prefix: str) -> str:
    return prefix + "".join(secrets.choice("abcdefghjkmnpqABCDEFGHJKMNPQ2345") for _ in range(33))


def _mixed_case_hex() -> str:
    return f"0xaB{secrets.token_hex(19).upper()}"


def _on(network: str, prefix: str, **fields: str) -> dict[str, str]:
    addresses = {"from_address": _base58(prefix), "to_address": _base58(prefix)}
    return {"network": network, "tx_hash": secrets.token_hex(32), **addresses, **fields}


_KINDS: tuple[Callable[[], dict[str, Any]], ...] = (
    lambda: {"amount": "0.000001"},
    lambda: {"amount": "1000000"},
    lambda: {"asset": "ETH", "amount": "1.123456789012345678"},
    lambda: {
        "network": "polygon",
        "asset": "DAI",
        "amount": "5",
        "from_address": _mixed_case_hex(),
    },
    lambda: _on("tron", "T", asset="USDT", amount="99.5"),
    lambda: _on("bitcoin", "1", asset="BTC", amount="0.01234567"),
    lambda: _on("xrp", "r", asset="XRP", amount="20000", memo="104729"),
)
