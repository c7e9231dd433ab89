"""Stories about which deposits come."""

import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..trail import Track

if TYPE_CHECKING:
    from ..stage import Stage


def neighbours(stage: "Stage", first: Track) -> None:
    def add_transfer(scenario: str, **fields: Any) -> Track:
        return stage.deposit(
            scenario,
            tx_hash=first.deposit.tx_hash,
            transfer_index=len(stage.trail.tracks),
            from_address=first.deposit.from_address,
            **fields,
        )

    def transfer(scenario: str, **fields: Any) -> Track:
        return stage.deliver(add_transfer(scenario, **fields))

    stage.deliver(first)
    # Feeds number transfers differently, so a ledger may hold this as a duplicate of the first.
    equal = add_transfer("credit", amount=first.deposit.amount)
    equal.may_hold = True
    clean = [first, stage.deliver(equal)]
    clean += [transfer("credit") for _ in range(10)]
    stage.settle(*clean)
    stage.recover(transfer("unavailable"))
    stage.recover(transfer("screening_degraded"))
    # From here on, a careful ledger may stop trusting the sender.
    scenarios = ("reset", "list_stale", "credit", "risk_hold", "credit", "reject", "credit")
    rest = [transfer(scenario, optional=True) for scenario in scenarios]
    stage.settle(*rest)
    stage.recover(*rest)
    _each_kind_of_hold(stage, lambda scenario: transfer(scenario, optional=True))
    stage.call("handle", first)  # Dozens of deposits later, the ledger must still know it.


def lookalikes(stage: "Stage", first: Track) -> None:
    def twin(of: Track, alike: str, **fields: Any) -> None:
        stage.settle(stage.deliver(of))
        if of.credited:  # A ledger may decline the whole sort.
            track = stage.deposit("credit", **fields)
            track.fix = (
                f"This is not {of.name}, though {alike}. Tell deposits apart by the whole "
                "deposit_ref, in each column, index and request."
            )
            stage.settle(stage.deliver(track))

    same = {"from_address": first.deposit.from_address, "amount": first.deposit.amount}
    twin(first, "it has the same sender and amount", **same)

    stem = first.deposit.deposit_ref.rpartition("-")[0]  # No ref may contain another.
    tx_hash = f"0x{secrets.token_hex(32)}"
    one, other = (
        {"deposit_ref": f"{stem}:ethereum:{tx_hash}:{n}", "tx_hash": tx_hash, "transfer_index": n}
        for n in (300, 301)
    )
    long = stage.deposit("credit", optional=True, **one)
    twin(long, "their refs differ only in the last character", **other)


def all_sorts(stage: "Stage", first: Track) -> None:
    stage.recover(stage.deliver(first))
    for sort in _SORTS:
        for scenario in ("unavailable", "screening_degraded"):
            track = stage.deliver(stage.deposit(scenario, optional=True, **sort()))
            if scenario == "unavailable":
                stage.ask_again(track, "reset")
            stage.recover(track)
    for sort in _SORTS:
        for scenario in ("credit", "risk_hold", "reject"):
            stage.deliver(stage.deposit(scenario, optional=True, **sort()))
    stage.recover(stage.deliver(stage.deposit("hang", optional=True, amount="0.50")))

    def small(scenario: str) -> Track:
        return stage.deliver(stage.deposit(scenario, optional=True, amount="1.50"))

    _each_kind_of_hold(stage, small)
    stage.deliver(stage.deposit("risk_hold", optional=True, from_address=None))


def _each_kind_of_hold(stage: "Stage", deliver: Callable[[str], Track]) -> None:
    """Have one sort of deposit meet the rarer holds, on a delivery and on a redrive."""
    timeouts = ["hang"] if stage.scene.clients else []  # Only the drill's client can be hurried.
    for scenario in (*timeouts, "corrupt_body", "forbidden", "unknown_verdict", "risk_hold"):
        stage.recover(deliver(scenario))
        track = deliver("unavailable")
        stage.ask_again(track, scenario)
        stage.recover(track)
    # After a 429 the client backs off, and holds the second without asking.
    stage.recover(deliver("rate_limited"), deliver("rate_limited"))


def _base58(prefix: str) -> str:
    return prefix + "".join(secrets.choice("abcdefghjkmnpqABCDEFGHJKMNPQ2345") for _ in range(33))


def _mixed_case_hex() -> str:
    return f"0xaB{secrets.token_hex(19).upper()}"


def _on(network: str, prefix: str, **fields: str) -> dict[str, str]:
    addresses = {"from_address": _base58(prefix), "to_address": _base58(prefix)}
    return {"network": network, "tx_hash": secrets.token_hex(32), **addresses, **fields}


_SORTS: tuple[Callable[[], dict[str, Any]], ...] = (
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
